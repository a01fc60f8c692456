"""Sample adaptive offset (8.7.3), from the deblocked picture into the frame."""

import numpy as np

from hevcl.native.intrinsics import clip3
from hevcl.native.marks import inlined, native
from hevcl.native.records import Records
from hevcl.plan.layout import Samples
from hevcl.plan.planes import (
    bit_depth,
    copy_row,
    map_entry,
    plane_count,
    plane_place,
    plane_size,
    subsampling,
)
from hevcl.plan.records import CTB, HEADER, SAO_BAND, SAO_OFF, UNFILTERED

# Table 8-13: hPos[0] and vPos[0] by SaoEoClass. The other neighbour lies opposite.
_DIRECTIONS = np.array([[-1, 0], [0, -1], [-1, -1], [1, -1]], np.int8)
# By 2 + the sum of both signs: which offset applies, if any.
_EDGE_OFFSET = np.array([0, 1, -1, 2, 3], np.int8)

Area = tuple[int, int, int, int]  # left, top, right, bottom


@inlined
def _is_readable(ctb: CTB, area: Area, x: int, y: int) -> bool:
    left, top, right, bottom = area
    column, row = 1 + (x >= right) - (x < left), 1 + (y >= bottom) - (y < top)
    return ctb.sao_neighbours >> (3 * row + column) & 1 != 0


@inlined
def _sign(value: int) -> int:
    return int(value > 0) - int(value < 0)


@native
def _offset_ctb(
    header: HEADER, ctb: CTB, plane: int, area: Area, edges: Samples, source: Samples, frame: Samples
) -> None:
    """8.7.3.2."""
    origin, pitch = plane_place(header, plane)
    depth, sao_class = bit_depth(header, plane), ctb.sao_class[plane]
    dx, dy = _DIRECTIONS[sao_class & 3, 0], _DIRECTIONS[sao_class & 3, 1]
    for y in range(area[1], area[3]):
        for x in range(area[0], area[2]):
            if header.has_unfiltered and map_entry(header, edges, plane, x, y) & UNFILTERED:
                continue
            index = origin + y * pitch + x
            sample = source[index] + 0
            if ctb.sao_type[plane] == SAO_BAND:
                which = ((sample >> (depth - 5)) - sao_class) & 31
            elif _is_readable(ctb, area, x + dx, y + dy) and _is_readable(ctb, area, x - dx, y - dy):
                step = dy * pitch + dx
                which = _EDGE_OFFSET[
                    2 + _sign(sample - source[index + step]) + _sign(sample - source[index - step])
                ]
            else:
                continue
            if 0 <= which < 4:
                frame[index] = clip3(0, (1 << depth) - 1, sample + ctb.sao_offsets[plane, which])


@native
def sao(
    header: HEADER,
    ctbs: Records,
    edges: Samples,
    source: Samples,
    frame: Samples,
) -> None:
    """`edges` is read only if the picture has lossless or unfiltered PCM blocks."""
    for address in range(len(ctbs)):
        ctb = ctbs[address]
        for plane in range(plane_count(header)):
            shift_x, shift_y = subsampling(header, plane)
            origin, pitch = plane_place(header, plane)
            width, height = plane_size(header, plane)
            ctb_width, ctb_height = 1 << (header.ctb_log2 - shift_x), 1 << (header.ctb_log2 - shift_y)
            left, top = (
                address % header.width_in_ctbs * ctb_width,
                address // header.width_in_ctbs * ctb_height,
            )
            area = left, top, min(left + ctb_width, width), min(top + ctb_height, height)
            for y in range(top, area[3]):
                row = origin + y * pitch
                copy_row(frame[row + left : row + area[2]], source[row + left :])
            if ctb.sao_type[plane] != SAO_OFF:
                _offset_ctb(header, ctb, plane, area, edges, source, frame)
