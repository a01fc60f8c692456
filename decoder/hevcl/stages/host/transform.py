"""Scaling and transformation (8.6.2 to 8.6.8) of a run of transform blocks."""

from typing import Any

import numpy as np

from hevcl.native.intrinsics import array_at, clear_bytes, clip3, size_of
from hevcl.native.marks import inlined, native
from hevcl.native.records import BYTE, INT32
from hevcl.plan.planes import bit_depth, plane_place
from hevcl.plan.records import (
    BYPASS,
    DST,
    HEADER,
    OF_COPY,
    OF_INTRA,
    PALETTE,
    POSITION_BITS,
    RDPCM_ACROSS,
    RDPCM_DOWN,
    ROTATED,
    ROW_RUN,
    SCALED,
    SKIP,
    TRANSFORM_BLOCK,
)
from hevcl.plan.tables import LEVEL_SCALE
from hevcl.stages.host.blocks import add_residual
from hevcl.stages.host.inverse_transform import (
    LONG_LIMIT,
    MATRIX_BYTES,
    PITCH,
    SHORT_LIMIT,
    inverse_transform,
)
from hevcl.stages.order import OPERANDS

_SCALED, _BETWEEN, _RESIDUAL, _OWN, _LUMA, SCRATCH_BYTES = range(0, 6 * MATRIX_BYTES, MATRIX_BYTES)
_SCALE_BY_QP = np.array([int(LEVEL_SCALE[qp % 6]) << qp // 6 for qp in range(128)], np.int32)


@inlined
def _residual(
    level: Any,
    coefficient: Any,
    work: Any,
    o: OPERANDS,
    h: HEADER,
    block: TRANSFORM_BLOCK,
    result: int,
    is_unclipped: bool,
    scratch: int,
) -> None:
    """8.6.2 and 8.6.3. A block with no transform `is_unclipped`."""
    log2_size, depth = block.log2_size + 0, bit_depth(h, block.plane + 0)
    size, log2_range = 1 << log2_size, max(15, depth + 6) if size_of(level) > 2 else 15
    shift, last_shift = depth + log2_size + 10 - log2_range, max(20 - depth, 11 if size_of(level) > 2 else 0)
    scale, rounding, limit = _SCALE_BY_QP[block.qp & 127] + 0, 1 << (shift - 1), 1 << log2_range
    first = o.plan + h.coefficients_offset + block.first_coefficient * size_of(coefficient)
    if block.first_coefficient + block.coefficient_count > h.coefficients_count:
        raise IndexError("a block has more coefficients than its plan")
    coefficients = array_at(first, block.coefficient_count + 0, coefficient)
    scaled, plain = array_at(scratch + _SCALED, PITCH * 32, level), array_at(result, size * size, INT32)

    if block.kind < SKIP and not block.flags & SCALED:
        for index in range(len(coefficients)):
            word = coefficients[index]
            value = ((word >> POSITION_BITS) * (16 * scale) + rounding) >> shift
            scaled[(word & 31) * PITCH + (word >> 5 & 31)] = clip3(-limit, limit - 1, value)
    else:
        factors = array_at(o.plan + h.scaling_factors_offset, h.scaling_factors_count + 0, BYTE)
        matrix_id = block.plane + (0 if block.flags & OF_INTRA else 3)
        matrix = 2 * (size * size - 16) + matrix_id * size * size  # six of each smaller size come first
        skip_shift = (min(5, last_shift - 2) if size_of(level) > 2 else 5) + log2_size
        if block.kind >= SKIP:
            clear_bytes(result, size * size * size_of(INT32))
        for index in range(len(coefficients)):
            x, y, value = (
                coefficients[index] & 31,
                coefficients[index] >> 5 & 31,
                coefficients[index] >> POSITION_BITS,
            )
            if block.kind != BYPASS:
                m = factors[matrix + y * size + x] + 0 if block.flags & SCALED else 16
                value = clip3(-limit, limit - 1, (value * m * scale + rounding) >> shift)
            if block.kind == SKIP:
                value = ((value << skip_shift) + (1 << (last_shift - 1))) >> last_shift
            if block.kind < SKIP:
                scaled[x * PITCH + y] = value
            else:
                plain[(y * size + x) ^ (15 if block.flags & ROTATED else 0)] = value

    if block.kind < SKIP:
        inverse_transform(
            level, work, scratch + _SCALED, scratch + _BETWEEN, result, log2_size, block.kind == DST,
            block.last_x & (size - 1), block.last_y & (size - 1), log2_range, last_shift, is_unclipped,
        )  # fmt: skip
    elif block.flags & (RDPCM_ACROSS | RDPCM_DOWN):  # 8.6.8
        step = 1 if block.flags & RDPCM_ACROSS else size
        for index in range(size * size):
            if index & (step * (size - 1)):
                plain[index] += plain[index - step]


@inlined
def _clip_with_luma(work: Any, h: HEADER, block: TRANSFORM_BLOCK, result: int, scratch: int) -> None:
    """8.6.6, which adds nothing with a scale of 0."""
    count, limit = 1 << 2 * block.log2_size, SHORT_LIMIT if size_of(work) == 2 else LONG_LIMIT
    own, luma = array_at(scratch + _OWN, count, INT32), array_at(scratch + _LUMA, count, INT32)
    residual, scale = array_at(result, count, work), block.res_scale + 0
    up, down = h.bit_depth_chroma & 31, h.bit_depth_luma & 31
    for index in range(count):
        residual[index] = clip3(-limit, limit, own[index] + ((scale * (luma[index] << up >> down)) >> 3))


@inlined
def add_to_picture(
    sample: Any, work: Any, o: OPERANDS, h: HEADER, block: TRANSFORM_BLOCK, residual: int
) -> None:
    origin, pitch = plane_place(h, block.plane + 0)
    target = o.target + (origin + block.y * pitch + block.x) * size_of(sample)
    add_residual(sample, work, target, pitch, residual, block.log2_size, bit_depth(h, block.plane + 0))


@native
def transform(
    sample: Any,
    work: Any,
    level: Any,
    coefficient: Any,
    o: OPERANDS,
    h: HEADER,
    run: ROW_RUN,
    adds: bool,
    scratch: int,
) -> None:
    """If it `adds`, the residual of an inter block goes straight into the picture."""
    blocks = array_at(o.plan + h.transform_blocks_offset, h.transform_blocks_count + 0, TRANSFORM_BLOCK)
    clear_bytes(scratch + _SCALED, PITCH * 32 * size_of(level))
    for index in range(run.transform_blocks[0], run.transform_blocks[1]):
        block = blocks[index]
        if block.kind >= PALETTE:
            continue
        is_added, is_unclipped = (
            adds and not block.flags & OF_INTRA,
            block.kind >= SKIP or block.res_scale != 0,
        )
        result = scratch + _RESIDUAL if is_added else o.residuals + block.residual * size_of(work)
        for is_luma in range(1 + (block.res_scale != 0)):
            place = scratch + (_LUMA if is_luma else _OWN) if is_unclipped else result
            source = blocks[index - is_luma * block.luma_distance]
            _residual(level, coefficient, work, o, h, source, place, is_unclipped, scratch)
        if is_unclipped:
            _clip_with_luma(work, h, block, result, scratch)
        if is_added:
            add_to_picture(sample, work, o, h, block, result)


@native
def add_inter_residuals(sample: Any, work: Any, o: OPERANDS, h: HEADER, run: ROW_RUN) -> None:
    blocks = array_at(o.plan + h.transform_blocks_offset, h.transform_blocks_count + 0, TRANSFORM_BLOCK)
    for index in range(run.transform_blocks[0], run.transform_blocks[1]):
        if not blocks[index].flags & (OF_INTRA | OF_COPY):
            add_to_picture(
                sample, work, o, h, blocks[index], o.residuals + blocks[index].residual * size_of(work)
            )
