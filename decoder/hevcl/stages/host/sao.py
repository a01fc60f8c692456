"""Sample adaptive offset (8.7.3) for a CTB row, in place, so that a CTB without offsets costs nothing.

A CTB must see its neighbours as they were before. So the two lines at the border between two CTB rows are
kept aside first, and a CTB's result is written back only after the next one's has been worked out.
"""

from typing import Any

import numpy as np

from hevcl.native.intrinsics import array_at, copy_bytes, field_address, size_of
from hevcl.native.marks import inlined, native
from hevcl.native.records import INT16
from hevcl.plan.planes import bit_depth, map_entry, plane_count, plane_place, plane_size, subsampling
from hevcl.plan.records import CTB, HEADER, SAO_BAND, SAO_OFF, UNFILTERED
from hevcl.stages.host.offsets import PITCH, band_offset, copy_block, edge_offset
from hevcl.stages.order import BORDER_MARGIN, OPERANDS

_RESULT_BYTES, _CORNER_PITCH, _MARGIN = 2 * PITCH * 64, 128, 64
_CORNER = 2 * _RESULT_BYTES + _MARGIN
SCRATCH_BYTES = _CORNER + 2 * _CORNER_PITCH * 64
# Table 8-13: hPos[0] and vPos[0] by SaoEoClass. The other neighbour lies opposite.
_DIRECTIONS = np.array([[-1, 0], [0, -1], [-1, -1], [1, -1]], np.int8)


@inlined
def _border(sample: Any, o: OPERANDS, h: HEADER, row: int, plane: int, is_below: int) -> int:
    """The kept line above the top of a CTB row, or below it."""
    return o.borders + BORDER_MARGIN + ((3 * row + plane) * 2 + is_below) * h.luma_pitch * size_of(sample)


@native
def keep_border(sample: Any, o: OPERANDS, h: HEADER, row: int) -> None:
    for plane in range(plane_count(h) if row else 0):
        origin, pitch = plane_place(h, plane)
        top = row << (h.ctb_log2 - subsampling(h, plane)[1])
        for is_below in range(2):
            line = o.target + (origin + (top - 1 + is_below) * pitch) * size_of(sample)
            copy_bytes(_border(sample, o, h, row, plane, is_below), line, pitch * size_of(sample))


@inlined
def _usable(neighbours: int, ctb_row: int, dx: int) -> int:
    """See `edge_offset`. The neighbour lies `dx` to the side, in row 0, 1 or 2 of `CTB.sao_neighbours`."""
    three = neighbours >> 3 * ctb_row
    middle = 7 * (three >> 1 & 1)
    return middle & 6 | three & 1 if dx < 0 else middle & 3 | three & 4 if dx > 0 else middle


@native
def _edge_offsets(
    sample: Any,
    o: OPERANDS,
    h: HEADER,
    ctb: CTB,
    plane: int,
    row: int,
    left: int,
    width: int,
    height: int,
    source: int,
    pitch: int,
    result: int,
) -> None:
    """The first line, those between, and the last differ in where their neighbours are."""
    dx, dy = _DIRECTIONS[ctb.sao_class[plane] & 3, 0] + 0, _DIRECTIONS[ctb.sao_class[plane] & 3, 1] + 0
    size, listed = size_of(sample), field_address(ctb, "sao_offsets") + 4 * plane * size_of(INT16)
    for part in range(3) if dy else range(1, 2):
        y, count = (0, height) if not dy else (1, height - 2) if part == 1 else (part // 2 * (height - 1), 1)
        line = source + y * pitch * size
        above = _border(sample, o, h, row, plane, 0) + left * size if part == 0 else line + dy * pitch * size
        below = (
            _border(sample, o, h, row + 1, plane, 1) + left * size if part == 2 else line - dy * pitch * size
        )
        usable = _usable(ctb.sao_neighbours, min(part, 1), dx) & _usable(
            ctb.sao_neighbours, max(part, 1), -dx
        )
        edge_offset(
            sample, result + y * PITCH * size, line, above + dx * size, below - dx * size, pitch,
            width, count, usable, listed, bit_depth(h, plane),
        )  # fmt: skip


@native
def _restore_unfiltered(
    sample: Any, o: OPERANDS, h: HEADER, plane: int, left: int, top: int, width: int, height: int, result: int
) -> None:
    origin, pitch = plane_place(h, plane)
    edges, size = array_at(o.edges, o.map_entries, INT16), size_of(sample)
    for y in range(0, height, 4):
        for x in range(0, width, 4):
            if map_entry(h, edges, plane, left + x, top + y) & UNFILTERED:
                source = o.target + (origin + (top + y) * pitch + left + x) * size
                copy_block(sample, result + (y * PITCH + x) * size, PITCH, source, pitch, 4, 4)


@native
def sao(sample: Any, o: OPERANDS, h: HEADER, row: int, scratch: int) -> None:
    """The borders above and below the row must have been kept."""
    ctbs, size = array_at(o.plan + h.ctbs_offset, h.ctbs_count + 0, CTB), size_of(sample)
    for plane in range(plane_count(h)):
        shift_x, shift_y = subsampling(h, plane)
        origin, pitch = plane_place(h, plane)
        plane_width, plane_height = plane_size(h, plane)
        ctb_width, top = 1 << (h.ctb_log2 - shift_x), row << (h.ctb_log2 - shift_y)
        height = min(1 << (h.ctb_log2 - shift_y), plane_height - top)
        due = due_width = 0  # the CTB before, if it is yet to be written back
        for column in range(h.width_in_ctbs + 1):
            left, result = column * ctb_width, scratch + (column & 1) * _RESULT_BYTES
            width, place = min(ctb_width, plane_width - left), o.target + (origin + top * pitch + left) * size
            ctb = ctbs[row * h.width_in_ctbs + min(column, h.width_in_ctbs - 1)]
            kind = ctb.sao_type[plane] if width > 0 else SAO_OFF
            if kind == SAO_BAND:
                listed = field_address(ctb, "sao_offsets") + 4 * plane * size_of(INT16)
                band_offset(
                    sample,
                    result,
                    place,
                    pitch,
                    width,
                    height,
                    ctb.sao_class[plane],
                    listed,
                    bit_depth(h, plane),
                )
            elif kind != SAO_OFF:
                source, source_pitch = place, pitch
                if place == o.target:  # the sample to its left would be outside the buffer
                    source, source_pitch = scratch + _CORNER, _CORNER_PITCH
                    copy_block(sample, source, source_pitch, place, pitch, width + 4, height)
                _edge_offsets(
                    sample, o, h, ctb, plane, row, left, width, height, source, source_pitch, result
                )
            if kind != SAO_OFF and h.has_unfiltered:
                _restore_unfiltered(sample, o, h, plane, left, top, width, height, result)
            if due:
                copy_block(
                    sample, due, pitch, scratch + (~column & 1) * _RESULT_BYTES, PITCH, due_width, height
                )
            due, due_width = place * (kind != SAO_OFF), width
