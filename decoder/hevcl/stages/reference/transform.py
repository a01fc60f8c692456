"""Scaling and transformation (8.6.2 to 8.6.8): coefficients to packed residual blocks."""

from hevcl.native.intrinsics import clip3
from hevcl.native.marks import inlined, native
from hevcl.native.records import Records
from hevcl.plan.layout import Samples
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
    SCALED,
    SKIP,
    TRANSFORM_BLOCK,
)
from hevcl.plan.tables import DCT_MATRIX, DST_MATRIX, LEVEL_SCALE

SCRATCH_SHAPE = (3, 32, 32)  # of int64


@inlined
def residual_limit(residuals: Samples) -> int:
    """Anything past this gives the same sample, once it is added and clipped."""
    return (1 << 15) - 1 if residuals.itemsize == 2 else 1 << 20


@inlined
def _log2_range(header: HEADER, plane: int) -> int:
    return max(15, bit_depth(header, plane) + 6) if header.extended_precision else 15


@native
def _scale(
    header: HEADER, block: TRANSFORM_BLOCK, coefficients: Records, factors: Records, d: Samples
) -> None:
    """8.6.3, and the rotation of 8.6.2."""
    size, log2_range = 1 << block.log2_size, _log2_range(header, block.plane + 0)
    shift = bit_depth(header, block.plane + 0) + block.log2_size + 10 - log2_range
    matrix_id = block.plane + (0 if block.flags & OF_INTRA else 3)
    matrix = 2 * (size * size - 16) + matrix_id * size * size  # six of each smaller size come first
    for y in range(size):
        for x in range(size):
            d[y, x] = 0
    for coefficient in coefficients[
        block.first_coefficient : block.first_coefficient + block.coefficient_count
    ]:
        x, y = coefficient & 31, coefficient >> 5 & 31
        value = coefficient >> POSITION_BITS
        if block.kind != BYPASS:
            m = factors[matrix + y * size + x] + 0 if block.flags & SCALED else 16
            value = value * m * (LEVEL_SCALE[block.qp % 6] << (block.qp // 6))
            value = clip3(-(1 << log2_range), (1 << log2_range) - 1, (value + (1 << (shift - 1))) >> shift)
        if block.flags & ROTATED:
            x, y = 3 - x, 3 - y
        d[y, x] = value


@inlined
def _basis(block: TRANSFORM_BLOCK, frequency: int, position: int) -> int:
    if block.kind == DST:
        return DST_MATRIX[frequency, position] + 0
    return DCT_MATRIX[frequency << (5 - block.log2_size), position] + 0


@native
def _residual(
    header: HEADER, block: TRANSFORM_BLOCK, coefficients: Records, factors: Records, r: Samples, g: Samples
) -> None:
    """8.6.2. The result is in `r`; `g` holds the columns between the two passes of 8.6.4.2."""
    _scale(header, block, coefficients, factors, r)
    size, log2_range = 1 << block.log2_size, _log2_range(header, block.plane + 0)
    shift = max(20 - bit_depth(header, block.plane + 0), 11 if header.extended_precision else 0)
    rounding = 1 << (shift - 1)
    if block.kind < SKIP:
        for x in range(block.last_x + 1):
            for y in range(size):
                e = 0
                for k in range(block.last_y + 1):
                    e += _basis(block, k, y) * r[k, x]
                g[y, x] = clip3(-(1 << log2_range), (1 << log2_range) - 1, (e + 64) >> 7)
        for y in range(size):
            for x in range(size):
                total = rounding
                for k in range(block.last_x + 1):
                    total += _basis(block, k, x) * g[y, k]
                r[y, x] = total >> shift
        return
    skip_shift = (min(5, shift - 2) if header.extended_precision else 5) + block.log2_size
    for y in range(size):
        for x in range(size):
            if block.kind == SKIP:
                r[y, x] = ((r[y, x] << skip_shift) + rounding) >> shift
            if block.flags & RDPCM_ACROSS and x > 0:  # 8.6.8
                r[y, x] += r[y, x - 1]
            if block.flags & RDPCM_DOWN and y > 0:
                r[y, x] += r[y - 1, x]


@native
def transform(
    header: HEADER,
    blocks: Records,
    coefficients: Records,
    factors: Records,
    residuals: Samples,
    scratch: Samples,
) -> None:
    r, luma, between = scratch[0], scratch[1], scratch[2]
    limit = residual_limit(residuals)
    for index in range(len(blocks)):
        block = blocks[index]
        if block.kind >= PALETTE:
            continue
        size = 1 << block.log2_size
        _residual(header, block, coefficients, factors, r, between)
        if block.res_scale:
            _residual(header, blocks[index - block.luma_distance], coefficients, factors, luma, between)
        for y in range(size):
            for x in range(size):
                value = r[y, x]
                if block.res_scale:  # 8.6.6
                    value += (
                        block.res_scale * (luma[y, x] << header.bit_depth_chroma >> header.bit_depth_luma)
                    ) >> 3
                residuals[block.residual + y * size + x] = clip3(-limit, limit, value)


@native
def add_inter_residuals(header: HEADER, blocks: Records, residuals: Samples, picture: Samples) -> None:
    """Picture construction (8.6.7) for inter blocks. Intra prediction adds its own as it goes."""
    for block in blocks:
        if block.flags & (OF_INTRA | OF_COPY):
            continue
        origin, pitch = plane_place(header, block.plane + 0)
        size, largest = 1 << block.log2_size, (1 << bit_depth(header, block.plane + 0)) - 1
        for y in range(size):
            row = origin + (block.y + y) * pitch + block.x
            for x in range(size):
                picture[row + x] = clip3(
                    0, largest, picture[row + x] + residuals[block.residual + y * size + x]
                )
