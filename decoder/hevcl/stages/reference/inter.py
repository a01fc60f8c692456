"""Inter prediction samples (8.5.3.3): interpolation, then weighting."""

import numpy as np

from hevcl.native.intrinsics import clip3
from hevcl.native.marks import inlined, native, vectorised
from hevcl.native.records import Records, View
from hevcl.plan.layout import Samples
from hevcl.plan.planes import (
    bit_depth,
    copy_row,
    plane_count,
    plane_place,
    plane_size,
    subsampling,
)
from hevcl.plan.records import HEADER, PREDICTION_BLOCK, WEIGHTS
from hevcl.plan.tables import CHROMA_FILTER, LUMA_FILTER

Weighting = tuple[int, int, int, int, int]

PITCH = 72  # a block of 64, and seven more samples for the taps
SCRATCH_SHAPE = (4, PITCH * PITCH)  # of int32

# Chroma's four taps sit in the middle of eight, so that one routine serves both.
_FILTERS = np.concatenate([LUMA_FILTER, np.pad(CHROMA_FILTER, ((0, 0), (2, 2)))]).astype(np.int32)


@vectorised
def _filter_row(target: Samples, source: Samples, step: int, f: Samples, shift: int) -> None:
    """Apply eight taps, `step` apart."""
    count = min(len(target), len(source) - 7 * step)
    f0, f1, f2, f3, f4, f5, f6, f7 = f[0], f[1], f[2], f[3], f[4], f[5], f[6], f[7]
    s1, s2, s3, s4 = source[step:], source[2 * step :], source[3 * step :], source[4 * step :]
    s5, s6, s7 = source[5 * step :], source[6 * step :], source[7 * step :]
    for x in range(count):
        total = f0 * source[x] + f1 * s1[x] + f2 * s2[x] + f3 * s3[x] + f4 * s4[x] + f5 * s5[x] + f6 * s6[x]
        target[x] = np.int32(total + f7 * s7[x]) >> (shift & 31)


@vectorised
def weigh_row(target: Samples, a: Samples, b: Samples, weights: Weighting, top: int) -> None:
    w0, w1, rounding, shift, offset = weights
    for x in range(min(len(target), len(a), len(b))):
        value = np.int32((np.int32(a[x] * w0 + b[x] * w1 + rounding) >> (shift & 31)) + offset)
        target[x] = min(max(value, np.int32(0)), np.int32(top))


@native
def interpolate(
    header: HEADER,
    block: PREDICTION_BLOCK,
    plane: int,
    mv: int,
    reference: Samples,
    result: Samples,
    scratch: Samples,
) -> None:
    """8.5.3.3.3. A whole-sample position takes the filter 64, which equals the standard's shift."""
    shift_x, shift_y = subsampling(header, plane)
    origin, pitch = plane_place(header, plane)
    plane_width, plane_height = plane_size(header, plane)
    width, height = block.width >> shift_x, block.height >> shift_y
    mv_x, mv_y = mv << 48 >> 48, mv >> 16
    if plane == 0:
        filter_x, filter_y = mv_x & 3, mv_y & 3
    else:  # 8.5.3.2.10: eighths of a chroma sample
        filter_x, filter_y = 4 + ((2 * mv_x >> shift_x) & 7), 4 + ((2 * mv_y >> shift_y) & 7)
    left = (block.x >> shift_x) + (mv_x >> (2 + shift_x)) - 3
    top = (block.y >> shift_y) + (mv_y >> (2 + shift_y)) - 3

    line, rows = scratch[2][: width + 7], scratch[3]
    for y in range(height + 7):
        row = origin + clip3(0, plane_height - 1, top + y) * pitch
        if left >= 0 and left + width + 7 <= plane_width:
            copy_row(line, reference[row + left :])
        else:
            for x in range(width + 7):
                line[x] = reference[row + clip3(0, plane_width - 1, left + x)]
        shift1 = min(4, bit_depth(header, plane) - 8)
        _filter_row(rows[y * PITCH : y * PITCH + width], line, 1, _FILTERS[filter_x], shift1)
    for y in range(height):
        _filter_row(result[y * PITCH : y * PITCH + width], rows[y * PITCH :], PITCH, _FILTERS[filter_y], 6)


@inlined
def weighting(
    header: HEADER, block: PREDICTION_BLOCK, plane: int, table: int, weights: View[WEIGHTS]
) -> Weighting:
    """8.5.3.3.4 as ((a * w0 + b * w1 + rounding) >> shift) + offset. The default has weight 1."""
    log2_wd = max(2, 14 - bit_depth(header, plane))
    w0, w1, o0, o1 = int(block.slot[0] >= 0), int(block.slot[1] >= 0), 0, 0
    if table:
        log2_wd += weights[table - 1].log2_denominator[min(plane, 1)]
        entries = weights[table - 1].weight_and_offset
        if w0:
            w0, o0 = entries[0, block.ref_idx[0], plane, 0] + 0, entries[0, block.ref_idx[0], plane, 1] + 0
        if w1:
            w1, o1 = entries[1, block.ref_idx[1], plane, 0] + 0, entries[1, block.ref_idx[1], plane, 1] + 0
    if block.slot[0] >= 0 and block.slot[1] >= 0:
        return w0, w1, (o0 + o1 + 1) << log2_wd, log2_wd + 1, 0
    return w0, w1, 1 << (log2_wd - 1), log2_wd, o0 + o1


@native
def inter(
    header: HEADER,
    block: PREDICTION_BLOCK,
    slices: Records,
    weights: Records,
    references: tuple[Samples, Samples],
    picture: Samples,
    scratch: Samples,
) -> None:
    """`references` are the pictures of the block's two lists."""
    for plane in range(plane_count(header)):
        for which in range(2):
            if block.slot[which] >= 0:
                reference = references[which]
                interpolate(header, block, plane, block.mv[which] + 0, reference, scratch[which], scratch)
        shift_x, shift_y = subsampling(header, plane)
        origin, pitch = plane_place(header, plane)
        factors = weighting(header, block, plane, slices[block.slice].weights + 0, weights)
        largest = (1 << bit_depth(header, plane)) - 1
        for y in range(block.height >> shift_y):
            start = origin + ((block.y >> shift_y) + y) * pitch + (block.x >> shift_x)
            row = picture[start : start + (block.width >> shift_x)]
            weigh_row(row, scratch[0][y * PITCH :], scratch[1][y * PITCH :], factors, largest)
