"""A palette's samples (8.4.4.2.7), and the adaptive colour transform (8.6.8), for a run of blocks."""

from typing import Any

from hevcl.native.intrinsics import array_at, size_of
from hevcl.native.marks import inlined, native
from hevcl.native.records import BYTE
from hevcl.native.routines import routine, steps
from hevcl.native.values import Value, clip, load
from hevcl.plan.planes import bit_depth, subsampling
from hevcl.plan.records import (
    BYPASS,
    ENDS_COLOUR_TRANSFORM,
    HEADER,
    PALETTE,
    POSITION_BITS,
    ROW_RUN,
    TRANSFORM_BLOCK,
)
from hevcl.plan.tables import LEVEL_SCALE
from hevcl.stages.host.blocks import LANES
from hevcl.stages.host.inverse_transform import LONG_LIMIT, SHORT_LIMIT
from hevcl.stages.order import OPERANDS


@routine
def _colour_transform(
    work: int, first: Value, count: Value, up_y: Value, up_c: Value, doubles: Value
) -> None:
    limit = SHORT_LIMIT if work == 16 else LONG_LIMIT
    for at in steps(0, count, LANES):
        places = [first + (at + plane * count) * (work // 8) for plane in range(3)]
        y, cg, co = (load(place, work, LANES).to(32) for place in places)
        y, cg, co = y << up_y, cg << up_c + doubles, co << up_c + doubles
        between = y - (cg >> 1)
        blue = between - (co >> 1)
        for place, value, shift in zip(
            places, (between + cg, blue, blue + co), (up_y, up_c, up_c), strict=True
        ):
            clip(-limit, limit, value + (1 << shift >> 1) >> shift).to(work).store(place)


@inlined
def _palette(
    work: Any, coefficient: Any, o: OPERANDS, h: HEADER, block: TRANSFORM_BLOCK, luma: TRANSFORM_BLOCK
) -> None:
    words = array_at(o.plan + h.coefficients_offset, h.coefficients_count + 0, coefficient)
    size, luma_log2, plane = 1 << block.log2_size, luma.log2_size + 0, block.plane + 0
    (shift_x, shift_y), first, word_size = (
        subsampling(h, plane),
        block.first_coefficient + 0,
        size_of(coefficient),
    )
    nbytes = word_size << 2 * luma_log2 - 2
    indices = array_at(
        o.plan + h.coefficients_offset + luma.first_coefficient * word_size - nbytes, nbytes, BYTE
    )
    samples, last = (
        array_at(o.residuals + block.residual * size_of(work), size * size, work),
        block.last_x - 1,
    )
    for y in range(size if last >= 0 else 0):
        line = (block.y + y << shift_y) - luma.y << luma_log2
        for x in range(size):
            place = line + (x << shift_x)
            samples[y * size + x] = words[
                first + min(indices[(place >> 2) * word_size + (place & 3)] + 0, last)
            ]
    scale = LEVEL_SCALE[block.qp % 6] << block.qp // 6 if block.kind == PALETTE else 64
    for index in range(first + block.last_x, first + block.last_x + block.coefficient_count):
        value = ((words[index] >> POSITION_BITS) * scale + 32) >> 6
        samples[(words[index] >> 5 & 31) * size + (words[index] & 31)] = min(
            value, (1 << bit_depth(h, plane)) - 1
        )


@native
def screen_residuals(work: Any, coefficient: Any, o: OPERANDS, h: HEADER, run: ROW_RUN) -> None:
    blocks = array_at(o.plan + h.transform_blocks_offset, h.transform_blocks_count + 0, TRANSFORM_BLOCK)
    for index in range(run.transform_blocks[0], run.transform_blocks[1]):
        block = blocks[index]
        if block.kind >= PALETTE:
            _palette(work, coefficient, o, h, block, blocks[index - block.luma_distance])
        elif block.flags & ENDS_COLOUR_TRANSFORM:
            luma = blocks[index - 2]
            is_lossy = int(
                (luma.kind != BYPASS) | (blocks[index - 1].kind != BYPASS) | (block.kind != BYPASS)
            )
            excess, first = (
                (h.bit_depth_chroma - h.bit_depth_luma) * is_lossy,
                o.residuals + luma.residual * size_of(work),
            )
            _colour_transform(
                work, first, 1 << 2 * block.log2_size, max(excess, 0), max(-excess, 0), is_lossy
            )
