"""The vector routine for 8.6.4.2: two matrix products, which stop at the last coefficient.

Each broadcasts two neighbouring inputs and multiplies them with two rows of the matrix, so nothing is
transposed. Butterflies would save products only in dense blocks, and most blocks are sparse.
"""

import numpy as np

from hevcl.native.routines import Variable, both_ways, routine, steps, table
from hevcl.native.simd import interleaved, multiply_pairs
from hevcl.native.values import Value, clip, joined, maximum, saturated, where
from hevcl.plan.tables import DCT_MATRIX, DST_MATRIX
from hevcl.stages.host.blocks import Rows, squares

PITCH = 32  # of the scaled coefficients, which lie column by column
MATRIX_BYTES = 4 * PITCH * 32
# Of a residual in 16 and in 32 bits. Anything past it gives the same sample, once it is added and clipped.
SHORT_LIMIT, LONG_LIMIT = (1 << 15) - 1, 1 << 20
_SUMS = 64  # that are under way at once, which is half the registers of AVX2


def _paired_rows(matrix: np.ndarray) -> np.ndarray:
    return matrix.reshape(-1, 2, len(matrix)).transpose(0, 2, 1)


def _products(matrix: Rows, size: int, inputs: list[Rows], last: Value) -> list[Value]:
    """For each input, whose rows hold a pair each: the sum of its values times the matrix's rows."""
    sums = [Variable(last.constant(2 * matrix.bits, [0] * size)) for _ in inputs]
    for pair in steps(0, (last >> 1) + 1):
        rows = matrix.load(0, pair, 2 * size)
        for each, values in zip(sums, inputs, strict=True):
            each.value += multiply_pairs(values.load(0, pair).spread(size).view(matrix.bits), rows)
    return [each.value for each in sums]


@routine
def inverse_transform(
    level: int,
    work: int,
    scaled: Value,
    between: Value,
    residual: Value,
    log2_size: Value,
    is_dst: Value,
    last_x: Value,
    last_y: Value,
    log2_range: Value,
    shift: Value,
    is_unclipped: Value,
) -> None:
    """`level` is the bits of a scaled coefficient. Those are left as zeros, for the next block.

    A residual that `is_unclipped` has 32 bits, whatever `work` is.
    """
    columns = Rows(scaled, PITCH, level)
    for square in squares(log2_size):
        size = square.size
        address = table(scaled, _paired_rows(DCT_MATRIX[:: 32 // size, :size]), level)
        if size == 4:
            address = where(is_dst.differs(0), table(scaled, _paired_rows(DST_MATRIX), level), address)
        matrix, pairs = Rows(address, 2 * size, level), Rows(between, size, 2 * level)
        # The smallest always takes all its products, which costs less than a branch.
        right, bottom = (last_x, last_y) if size > 4 else (last_x.like(3), last_x.like(3))
        for x in steps(0, right + 1, 2, unrolls=size == 4):
            sums = _products(
                matrix, size, [Rows(columns.at(0, x + odd), 1, 2 * level) for odd in (0, 1)], bottom
            )
            if level == 16:
                two = [saturated((each + 64) >> 7, level) for each in sums]
            else:
                two = [
                    clip(-1 << log2_range, (1 << log2_range) - 1, (each + 64) >> 7).to(level) for each in sums
                ]
            pairs.store(0, x >> 1, interleaved(*two))
            for odd in (0, 1):
                columns.store(0, x + odd, two[0].like(0))
        height = min(_SUMS // size, size)
        for y in steps(0, right.like(size), height):
            inputs = [pairs._replace(address=pairs.at(y + row)) for row in range(height)]
            rows = (joined(_products(matrix, size, inputs, right)) + (1 << (shift - 1))) >> shift
            for is_wide in both_ways(is_unclipped.differs(0)):
                if is_wide:
                    value = rows.to(32)
                elif work == 16:
                    value = maximum(saturated(rows, work), -SHORT_LIMIT)
                else:
                    value = clip(-LONG_LIMIT, LONG_LIMIT, rows).to(work)
                Rows(residual, size, value.bits).store(0, y, value)
