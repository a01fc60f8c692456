"""Inter coding units: partitions and prediction_unit (7.3.8.6). Motion is derived later."""

import numpy as np

from hevcl.entropy import contexts as ctx
from hevcl.entropy.cabac import read_bin, read_bypass, read_exp_golomb, read_unary_bypass
from hevcl.entropy.state import PARSER, append
from hevcl.errors import BitstreamError
from hevcl.native.marks import inlined, native
from hevcl.plan.records import (
    MERGED,
    MVP_L0,
    NOT_FROM_ABOVE,
    NOT_FROM_LEFT,
    OPENS_REGION,
    PREDICTION_BLOCK,
    SKIPPED,
    SLICE_B,
)

PART_2Nx2N, PART_2NxN, PART_Nx2N, PART_NxN, PART_2NxnU, PART_2NxnD, PART_nLx2N, PART_nRx2N = range(8)
# By PartMode: where the coding unit is cut, in quarters of its size. 4 is no cut.
_CUT_X = np.array([4, 4, 2, 2, 4, 4, 1, 3], np.int8)
_CUT_Y = np.array([4, 2, 4, 2, 1, 3, 4, 4], np.int8)


@native
def part_mode(s: PARSER) -> int:
    """9.3.3.7, for inter coding units."""
    if read_bin(s, ctx.PART_MODE):
        return PART_2Nx2N
    horizontal = read_bin(s, ctx.PART_MODE + 1)
    if s.cu_log2 == s.coding.min_cb_log2:
        if horizontal:
            return PART_2NxN
        return PART_Nx2N if s.cu_log2 == 3 or read_bin(s, ctx.PART_MODE + 2) else PART_NxN
    if not s.coding.amp or read_bin(s, ctx.PART_MODE + 3):
        return PART_2NxN if horizontal else PART_Nx2N
    return (PART_2NxnU if horizontal else PART_nLx2N) + read_bypass(s, 1)


@inlined
def pack_mv(x: int, y: int) -> int:
    """Two 16-bit halves, each taken modulo 65536, as a signed 32-bit number."""
    return (y << 48 >> 32) | (x & 0xFFFF)


@native
def _mvd_component(s: PARSER, greater0: int, greater1: int) -> int:
    if not greater0:
        return 0
    magnitude = 2 + read_exp_golomb(s, 1) if greater1 else 1
    if magnitude > 1 << 15:
        raise BitstreamError("abs_mvd_minus2 is out of range")
    return -magnitude if read_bypass(s, 1) else magnitude


@native
def _mvd_coding(s: PARSER) -> int:
    """7.3.8.9."""
    x_greater0 = read_bin(s, ctx.ABS_MVD_GREATER0_FLAG)
    y_greater0 = read_bin(s, ctx.ABS_MVD_GREATER0_FLAG)
    x_greater1 = x_greater0 and read_bin(s, ctx.ABS_MVD_GREATER1_FLAG)
    y_greater1 = y_greater0 and read_bin(s, ctx.ABS_MVD_GREATER1_FLAG)
    x = _mvd_component(s, x_greater0, x_greater1)
    return pack_mv(x, _mvd_component(s, y_greater0, y_greater1))


@inlined
def _ref_idx(s: PARSER, largest: int) -> int:
    index = 0
    while index < min(largest, 2) and read_bin(s, ctx.REF_IDX + index):
        index += 1
    return index + read_unary_bypass(s, largest - 2) if index == 2 else index


@native
def _explicit_motion(s: PARSER, block: PREDICTION_BLOCK) -> None:
    lists = 1  # a bit for each list
    if s.slice.type == SLICE_B:
        depth = s.coding.header.ctb_log2 - s.cu_log2
        if block.width + block.height != 12 and read_bin(s, ctx.INTER_PRED_IDC + depth):
            lists = 3
        else:
            lists = 1 + read_bin(s, ctx.INTER_PRED_IDC + 4)
    for which in range(2):
        if lists >> which & 1:
            block.ref_idx[which] = _ref_idx(s, s.slice.reference_count[which] - 1)
            if not (which == 1 and lists == 3 and s.slice.mvd_l1_zero):
                block.mv[which] = _mvd_coding(s)
            block.flags |= (MVP_L0 << which) * read_bin(s, ctx.MVP_FLAG)


@inlined
def new_prediction_block(s: PARSER, x: int, y: int, width: int, height: int, flags: int) -> PREDICTION_BLOCK:
    block = append(s.prediction_blocks, PREDICTION_BLOCK)
    block.x, block.y, block.width, block.height = x, y, width, height
    block.flags = flags | OPENS_REGION * s.opens_region
    block.slice, block.cu_log2, block.merge_idx = s.segment, s.cu_log2, 0
    for which in range(2):
        block.mv[which] = 0
        block.ref_idx[which] = block.slot[which] = -1
    s.opens_region = 0
    return block


@native
def prediction_unit(s: PARSER, x: int, y: int, width: int, height: int, flags: int) -> int:
    """Returns merge_flag."""
    block = new_prediction_block(s, x, y, width, height, flags)
    if not (flags & SKIPPED or read_bin(s, ctx.MERGE_FLAG)):
        _explicit_motion(s, block)
        return 0
    block.flags |= MERGED
    if s.slice.max_merge_candidates > 1 and read_bin(s, ctx.MERGE_IDX):
        block.merge_idx = 1 + read_unary_bypass(s, s.slice.max_merge_candidates - 2)
    return 1


@inlined
def prediction_units(s: PARSER, partition: int, flags: int) -> int:
    """Read all of a coding unit's partitions. Returns the last one's merge_flag."""
    size = 1 << s.cu_log2
    cut_x, cut_y = _CUT_X[partition & 7] * size >> 2, _CUT_Y[partition & 7] * size >> 2
    x = y = 0
    while True:
        # The second of two partitions must not merge with the first (8.5.3.2.3).
        if partition != PART_NxN:
            flags |= NOT_FROM_LEFT * (x > 0) | NOT_FROM_ABOVE * (y > 0)
        width, height = size - x if x else cut_x, size - y if y else cut_y
        merged = prediction_unit(s, s.cu_x + x, s.cu_y + y, width, height, flags)
        x += width
        if x == size:
            x, y = 0, y + height
            if y == size:
                return merged
