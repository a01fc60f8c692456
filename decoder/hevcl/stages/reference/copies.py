"""Inter prediction (8.5.3.3) from the current picture, before its filters: intra block copy."""

from typing import Any

from hevcl.native.intrinsics import clip3, numpy_at, size_of
from hevcl.native.marks import inlined, native
from hevcl.native.records import INT32, Records
from hevcl.plan.layout import Samples
from hevcl.plan.planes import bit_depth, plane_count, plane_place, subsampling
from hevcl.plan.records import (
    COPIED,
    HALF_OFFSET,
    HAS_HALF,
    HEADER,
    INTRA_BLOCK,
    PREDICTION_BLOCK,
    SLICE,
    STRAY,
)
from hevcl.stages.order import OPERANDS
from hevcl.stages.reference.inter import PITCH, SCRATCH_SHAPE, interpolate, weigh_row, weighting

Rectangle = tuple[int, int, int, int]  # left, top, right and bottom, of which the last two lie outside


@inlined
def rectangle(header: HEADER, block: PREDICTION_BLOCK, plane: int) -> Rectangle:
    """Of a prediction block."""
    shift_x, shift_y = subsampling(header, plane)
    return (
        block.x >> shift_x,
        block.y >> shift_y,
        block.x + block.width >> shift_x,
        block.y + block.height >> shift_y,
    )


@inlined
def unit_of(blocks: Records, copy: INTRA_BLOCK) -> tuple[int, int]:
    """Where the prediction blocks begin and end of the unit that an intra block of the mode COPY is in."""
    first = end = copy.top_right << 15 | copy.left
    area = 1 << 2 * blocks[first].cu_log2
    while area:
        area, end = area - blocks[end].width * blocks[end].height, end + 1
    return first, end


@native
def _keep_half(
    header: HEADER,
    block: PREDICTION_BLOCK,
    which: int,
    reference: Samples,
    residuals: Samples,
    scratch: Samples,
) -> None:
    for plane in range(plane_count(header)):
        (left, top, right, bottom), (origin, pitch) = (
            rectangle(header, block, plane),
            plane_place(header, plane),
        )
        interpolate(header, block, plane, block.mv[which] + 0, reference, scratch[0], scratch)
        for y in range(top, bottom):
            for x in range(left, right):
                value = scratch[0][(y - top) * PITCH + x - left]
                residuals[header.residual_samples + origin + y * pitch + x] = value - HALF_OFFSET


@native
def keep_halves(
    sample: Any, residual: Any, o: OPERANDS, h: HEADER, first: int, end: int, scratch: int
) -> None:
    """Of these prediction blocks. `o` is the OPERANDS."""
    blocks = numpy_at(o.plan + h.prediction_blocks_offset, h.prediction_blocks_count, PREDICTION_BLOCK)
    slices = numpy_at(o.plan + h.slices_offset, h.slices_count, SLICE)
    residuals = numpy_at(o.residuals, o.residual_bytes // size_of(residual), residual)
    for block in blocks[first:end]:
        if block.flags & HAS_HALF:
            which = int(block.slot[0] == slices[block.slice].own_slot)
            reference = numpy_at(o.references[block.slot[which]], o.picture_bytes // size_of(sample), sample)
            _keep_half(h, block, which, reference, residuals, numpy_at(scratch, SCRATCH_SHAPE, INT32))


@native
def predict_copy(
    header: HEADER,
    block: PREDICTION_BLOCK,
    plane: int,
    window: Rectangle,
    segment: SLICE,
    weights: Records,
    residuals: Samples,
    picture: Samples,
    scratch: Samples,
) -> None:
    """As much of a COPIED prediction block as lies in the window."""
    (left, top, right, bottom), (origin, pitch) = rectangle(header, block, plane), plane_place(header, plane)
    for which in range(0 if block.flags & STRAY else 2):
        if block.slot[which] == segment.own_slot:
            interpolate(header, block, plane, block.mv[which] + 0, picture, scratch[which], scratch)
        elif block.slot[which] >= 0:
            for y in range(top, bottom):
                for x in range(left, right):
                    half = residuals[header.residual_samples + origin + y * pitch + x]
                    scratch[which][(y - top) * PITCH + x - left] = half + HALF_OFFSET
    depth, factors = bit_depth(header, plane), weighting(header, block, plane, segment.weights + 0, weights)
    if block.flags & STRAY:
        factors = 0, 0, 0, 0, 1 << (depth - 1)
    first, end = max(left, window[0]), min(right, window[2])
    for y in range(max(top, window[1]), min(bottom, window[3]) if first < end else 0):
        at, row = (y - top) * PITCH + first - left, picture[origin + y * pitch :]
        weigh_row(row[first:end], scratch[0][at:], scratch[1][at:], factors, (1 << depth) - 1)


@native
def copy(
    header: HEADER,
    block: INTRA_BLOCK,
    unit: Records,
    slices: Records,
    weights: Records,
    residuals: Samples,
    picture: Samples,
    scratch: Samples,
) -> None:
    """Constructs an intra block of the mode COPY. Inter prediction has done the parts that are not COPIED."""
    size, plane, left, top = 1 << block.log2_size, block.plane + 0, block.x + 0, block.y + 0
    for each in unit:
        if each.flags & COPIED:
            window = left, top, left + size, top + size
            predict_copy(
                header, each, plane, window, slices[each.slice], weights, residuals, picture, scratch
            )
    (origin, pitch), largest = plane_place(header, plane), (1 << bit_depth(header, plane)) - 1
    for y in range(size if block.residual >= 0 else 0):
        for x in range(size):
            at = origin + (top + y) * pitch + left + x
            picture[at] = clip3(0, largest, picture[at] + residuals[block.residual + y * size + x])
