"""The table of explicit prediction weights in a slice header (7.3.6.3, 7.4.7.3)."""

from typing import NamedTuple

from hevcl.syntax.bits import BitReader
from hevcl.syntax.sps import Sps

# The offset that it gives is clipped, so a value past the standard's tighter range does no harm.
_MAX_DELTA_CHROMA_OFFSET = 1 << 17

Entry = tuple[int, int, int, int, int, int]


class Weights(NamedTuple):
    """entries[list][ref_idx] is (wY, oY, wCb, oCb, wCr, oCr), with offsets scaled to the bit depth."""

    luma_log2_denom: int
    chroma_log2_denom: int
    entries: tuple[tuple[Entry, ...], tuple[Entry, ...]]


def pred_weight_table(reader: BitReader, sps: Sps, num_ref_idx_active: tuple[int, int]) -> Weights:
    """7.3.6.3."""
    luma_denom = chroma_denom = reader.ue("luma_log2_weight_denom", 7)
    if sps.chroma_array_type:
        chroma_denom += reader.se("delta_chroma_log2_weight_denom", -luma_denom, 7 - luma_denom)
    list0 = _list_entries(reader, sps, num_ref_idx_active[0], luma_denom, chroma_denom)
    list1 = _list_entries(reader, sps, num_ref_idx_active[1], luma_denom, chroma_denom)
    return Weights(luma_denom, chroma_denom, (list0, list1))


def _list_entries(
    reader: BitReader, sps: Sps, count: int, luma_denom: int, chroma_denom: int
) -> tuple[Entry, ...]:
    if not count:
        return ()
    luma_flags = reader.u(count)
    chroma_flags = reader.u(count) if sps.chroma_array_type else 0
    default = (1 << luma_denom, 0, 1 << chroma_denom, 0, 1 << chroma_denom, 0)
    if not luma_flags | chroma_flags:
        return (default,) * count

    entries = []
    for bit in reversed(range(count)):
        luma, cb, cr = default[:2], default[2:4], default[4:]
        if luma_flags >> bit & 1:
            luma = _luma_weight(reader, sps, luma_denom)
        if chroma_flags >> bit & 1:
            cb = _chroma_weight(reader, sps, chroma_denom)
            cr = _chroma_weight(reader, sps, chroma_denom)
        entries.append(luma + cb + cr)
    return tuple(entries)


def _luma_weight(reader: BitReader, sps: Sps, denom: int) -> tuple[int, int]:
    half_range, shift = _offset_scale(sps, sps.bit_depth_luma)
    weight = (1 << denom) + reader.se("delta_luma_weight", -128, 127)
    return weight, reader.se("luma_offset", -half_range, half_range - 1) << shift


def _chroma_weight(reader: BitReader, sps: Sps, denom: int) -> tuple[int, int]:
    half_range, shift = _offset_scale(sps, sps.bit_depth_chroma)
    weight = (1 << denom) + reader.se("delta_chroma_weight", -128, 127)
    delta = reader.se("delta_chroma_offset", -_MAX_DELTA_CHROMA_OFFSET, _MAX_DELTA_CHROMA_OFFSET)
    offset = half_range + delta - (half_range * weight >> denom)
    return weight, max(-half_range, min(offset, half_range - 1)) << shift


def _offset_scale(sps: Sps, bit_depth: int) -> tuple[int, int]:
    """WpOffsetHalfRange and WpOffsetBdShift (7.4.3.2.2)."""
    precision = bit_depth if sps.high_precision_offsets_enabled_flag else 8
    return 1 << (precision - 1), bit_depth - precision
