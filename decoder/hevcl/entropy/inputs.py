"""What the headers hand to entropy decoding. Reading headers alone must not import Numba."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from hevcl.container.annexb import Unit
from hevcl.plan.layout import Layout, SampleFormat, layout_for
from hevcl.syntax.slice_header import SliceHeader
from hevcl.syntax.sps import Sps


class Segment(NamedTuple):
    header: SliceHeader
    unit: Unit
    slots: bytes  # RefPicList0 and RefPicList1 as reference slots, 16 of each


class References(NamedTuple):
    """What motion derivation needs to know of a picture's references."""

    poc: int
    slot_pocs: Sequence[int]
    long_term_slots: int  # a bit for each


@lru_cache(maxsize=32)
def layout_of(sps: Sps) -> Layout:
    sample_format = SampleFormat(
        sps.chroma_array_type,
        sps.bit_depth_luma,
        sps.bit_depth_chroma if sps.chroma_format_idc else sps.bit_depth_luma,
        bool(sps.extended_precision_processing_flag),
    )
    return layout_for(sps.width, sps.height, sample_format, bool(sps.separate_colour_plane_flag))
