"""The deblocking filter (8.7.2) for a CTB row, moved up by four lines.

The eight lines around a horizontal edge depend on no others, so such strips are filtered one at a time,
first across their vertical edges. The row's last lines stay as intra prediction of the next row needs them.
"""

from typing import Any

import numpy as np

from hevcl.native.intrinsics import array_at, copy_record, size_of, trailing_zeros
from hevcl.native.marks import inlined, native
from hevcl.native.records import INT16, INT32
from hevcl.plan.planes import bit_depth, plane_place, plane_size, subsampling
from hevcl.plan.records import (
    CTB,
    HEADER,
    LEFT_EDGE,
    LEFT_INNER,
    PREDICTION_BLOCK,
    SLICE,
    TOP_EDGE,
    TOP_INNER,
)
from hevcl.plan.tables import BETA, TC
from hevcl.stages.host.blocks import LANES
from hevcl.stages.host.edge_filters import (
    KEEPS_P,
    KEEPS_Q,
    SEGMENT,
    SEGMENTS_A_VECTOR,
    filter_segments,
    find_edges,
)
from hevcl.stages.order import OPERANDS
from hevcl.stages.reference.deblock import chroma_qp, is_kept

_CAPACITY = 256
SCRATCH_BYTES = _CAPACITY * SEGMENT.itemsize
# By Q before it is clipped, modulo 256.
_TC, _BETA = (each[np.clip(np.arange(256).astype("i1"), 0, len(each) - 1)] for each in (TC, BETA))
_ALL_LANES, _EVEN_LANES = (1 << LANES) - 1, 0x5555


@inlined
def _is_near(a: int, b: int) -> bool:
    """Of two vectors: less than a sample apart."""
    return (abs((a << 48 >> 48) - (b << 48 >> 48)) | abs((a >> 16) - (b >> 16))) < 4


@inlined
def _moves_apart(p: PREDICTION_BLOCK, q: PREDICTION_BLOCK) -> bool:
    """8.7.2.4. An unused list has a vector of 0."""
    straight = (p.slot[0] == q.slot[0]) & (p.slot[1] == q.slot[1])
    straight &= _is_near(p.mv[0] + 0, q.mv[0] + 0) & _is_near(p.mv[1] + 0, q.mv[1] + 0)
    crossed = (p.slot[0] == q.slot[1]) & (p.slot[1] == q.slot[0])
    crossed &= _is_near(p.mv[0] + 0, q.mv[1] + 0) & _is_near(p.mv[1] + 0, q.mv[0] + 0)
    return not (straight | crossed)


@native
def _filter(
    sample: Any, work: Any, o: OPERANDS, h: HEADER, plane: int, vertical: bool, count: int, scratch: int
) -> int:
    segments = array_at(scratch, _CAPACITY, SEGMENT)
    if count:
        for index in range(count, count + SEGMENTS_A_VECTOR - 1):
            copy_record(segments[index], segments[count - 1], SEGMENT)
        pitch = plane_place(h, plane)[1]
        filter_segments(sample, work, scratch, count, o.target, pitch, vertical, plane, bit_depth(h, plane))
    return 0


@native
def _list_segments(
    sample: Any,
    work: Any,
    o: OPERANDS,
    h: HEADER,
    plane: int,
    y: int,
    vertical: bool,
    count: int,
    scratch: int,
) -> int:
    """Those that start in line `y` of luma, or of both chroma planes. Returns the list's new length."""
    blocks = array_at(o.plan + h.prediction_blocks_offset, h.prediction_blocks_count + 0, PREDICTION_BLOCK)
    slices = array_at(o.plan + h.slices_offset, h.slices_count + 0, SLICE)
    ctbs = array_at(o.plan + h.ctbs_offset, h.ctbs_count + 0, CTB)
    edges, motion = array_at(o.edges, o.map_entries, INT16), array_at(o.motion, o.map_entries, INT32)
    segments = array_at(scratch, _CAPACITY, SEGMENT)
    shift_x, shift_y = subsampling(h, plane)
    origin, pitch = plane_place(h, plane)
    scale, ctb_log2, line = bit_depth(h, plane) - 8, h.ctb_log2 + 0, origin + y * pitch
    map_row, ctb_row = (y << shift_y >> 2) * h.map_pitch, (y << shift_y >> ctb_log2) * h.width_in_ctbs
    stride, across = (2, 1) if vertical else (1, h.map_pitch + 0)
    wanted = _ALL_LANES if not shift_x else _EVEN_LANES << vertical
    for start in range(2 * vertical, h.width >> 2, LANES * stride):
        first = map_row + start - across
        found = find_edges(
            o.edges + first * size_of(INT16), o.motion + first * size_of(INT32), h.map_pitch, vertical,
            LEFT_EDGE if vertical else TOP_EDGE, LEFT_INNER if vertical else TOP_INNER,
        )  # fmt: skip
        inside = wanted & ((1 << min(((h.width >> 2) - start) >> vertical, LANES)) - 1)
        strong = active = found & inside
        if not plane:
            active |= found >> LANES & inside
            doubtful = found >> 2 * LANES & inside
            while doubtful:
                lane = trailing_zeros(doubtful)
                doubtful &= doubtful - 1
                p = first + lane * stride
                active |= _moves_apart(blocks[motion[p]], blocks[motion[p + across]]) << lane
        while active:
            lane = trailing_zeros(active)
            active &= active - 1
            column = start + lane * stride
            p, q = edges[map_row + column - across], edges[map_row + column]
            offsets = slices[ctbs[ctb_row + (column << 2 >> ctb_log2)].slice]
            qp, tc_offset = ((p >> 8) + (q >> 8) + 1) >> 1, offsets.tc_offset + 2 * (strong >> lane & 1)
            for which in range(1 + plane):
                segment = segments[count]
                segment.place = line + (column << 2 >> shift_x) + which * (h.cr_origin - h.cb_origin)
                segment.kept = KEEPS_P * is_kept(p + 0) | KEEPS_Q * is_kept(q + 0)
                segment.beta = _BETA[(qp + offsets.beta_offset) & 255] << scale
                segment.tc = _TC[((chroma_qp(h, 1 + which, qp) if plane else qp) + tc_offset) & 255] << scale
                count += segment.tc > 0
        if count > _CAPACITY - 2 * LANES - SEGMENTS_A_VECTOR:
            count = _filter(sample, work, o, h, plane, vertical, count, scratch)
    return count


@native
def deblock(sample: Any, work: Any, o: OPERANDS, h: HEADER, row: int, scratch: int) -> None:
    for plane in range(2 if h.chroma_format else 1):
        height, lines = plane_size(h, plane)[1], 1 << (h.ctb_log2 - subsampling(h, plane)[1])
        end = height + 4 if row == h.height_in_ctbs - 1 else (row + 1) * lines
        for y in range(row * lines, end, 8):
            count = 0
            for part in range(3):
                line, vertical = y - 4 * (part == 0), part < 2
                if (0 if vertical else 1) <= line < height:
                    count = _list_segments(sample, work, o, h, plane, line, vertical, count, scratch)
                if part:
                    count = _filter(sample, work, o, h, plane, vertical, count, scratch)
