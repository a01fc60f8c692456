"""A picture's planes, as the plan's header describes them."""

from hevcl.native.marks import inlined, vectorised
from hevcl.plan.layout import Samples
from hevcl.plan.records import HEADER


@inlined
def subsampling(header: HEADER, plane: int) -> tuple[int, int]:
    """log2 of SubWidthC and SubHeightC, or zeros for luma."""
    return int(plane > 0 and header.chroma_format < 3), int(plane > 0 and header.chroma_format == 1)


@inlined
def plane_size(header: HEADER, plane: int) -> tuple[int, int]:
    shift_x, shift_y = subsampling(header, plane)
    return header.width >> shift_x, header.height >> shift_y


@inlined
def plane_place(header: HEADER, plane: int) -> tuple[int, int]:
    """The index of the plane's first sample, and its pitch."""
    if plane == 0:
        return header.luma_origin + 0, header.luma_pitch + 0
    return (header.cb_origin if plane == 1 else header.cr_origin) + 0, header.chroma_pitch + 0


@inlined
def plane_count(header: HEADER) -> int:
    return 3 if header.chroma_format else 1


@inlined
def bit_depth(header: HEADER, plane: int) -> int:
    return (header.bit_depth_chroma if plane else header.bit_depth_luma) + 0


@inlined
def map_entry(header: HEADER, entries: Samples, plane: int, x: int, y: int) -> int:
    """What a map of 4x4 luma blocks holds for a sample of this plane."""
    shift_x, shift_y = subsampling(header, plane)
    return entries[(y << shift_y >> 2) * header.map_pitch + (x << shift_x >> 2)] + 0


@vectorised
def copy_row(target: Samples, source: Samples) -> None:
    """Slice assignment would allocate."""
    for x in range(min(len(target), len(source))):
        target[x] = source[x]
