"""Intra coding units: prediction modes (8.4.2, 8.4.3), PCM samples, and which neighbours exist."""

import numpy as np

from hevcl.entropy import contexts as ctx
from hevcl.entropy.cabac import (
    DataEndsError,
    load,
    peek_bypass,
    read_bin,
    read_bypass,
    save,
    skip_bypass,
    start_engine,
)
from hevcl.entropy.residual import coefficient_address, new_transform_block
from hevcl.entropy.scans import Z_INDEX
from hevcl.entropy.state import CU_HAS_MODES, DIAGONAL_MASK, append, fill_diagonals
from hevcl.native.intrinsics import choose, clip3, load_big_endian32, store64
from hevcl.native.jit import inlined, native
from hevcl.native.records import Record
from hevcl.plan.planes import bit_depth, plane_count, subsampling
from hevcl.plan.records import (
    COPY,
    DC,
    EDGE_FILTERED,
    HAS_CORNER,
    HAS_TOP,
    INTRA_BLOCK,
    PCM,
    PLANAR,
    POSITION_BITS,
    SMOOTHED,
)

# Table 8-3: mode for 4:2:2.
_MODE_422 = np.array(
    [0, 1, 2, 2, 2, 2, 3, 5, 7, 8, 10, 12, 13, 15, 17, 18, 19, 20]  # noqa: RUF005
    + [21, 22, 23, 23, 24, 24, 25, 25, 26, 27, 27, 28, 28, 29, 29, 30, 31],
    np.int8,
)
_CHROMA_MODES = np.array([PLANAR, 26, 10, DC], np.int8)


def _smoothed_modes(threshold: int) -> int:
    return sum(
        1 << mode for mode in range(35) if mode != DC and min(abs(mode - 26), abs(mode - 10)) > threshold
    )


# filterFlag (8.4.4.2.3): by log2 of the size, a bit for each mode.
_SMOOTHED_MODES = np.array(
    [0, 0, 0, _smoothed_modes(7), _smoothed_modes(1), _smoothed_modes(0), 0, 0], np.int64
)

Neighbours = tuple[int, int, int]  # luma samples on the left, flags, luma samples on the top right


@inlined
def _candidate(s: Record, x: int, y: int, available: int) -> int:
    inside_cu = (x >= s.cu_x) & (y >= s.cu_y)
    has_modes = s.cu_diagonals[((x >> 3) - (y >> 3)) & DIAGONAL_MASK] & CU_HAS_MODES != 0
    mode = s.mode_diagonals[((x >> 2) - (y >> 2)) & DIAGONAL_MASK] + 0
    return choose(inside_cu | (available & has_modes), mode, DC)


@inlined
def _most_probable(s: Record, x: int, y: int) -> int:
    inner = (1 << s.coding.header.ctb_log2) - 1
    left = _candidate(s, x - 1, y, (x & inner != 0) | s.has_left)
    above = _candidate(s, x, y - 1, y & inner != 0)
    # The three modes, a byte each. Which case holds is too random for a branch.
    third = choose((left != PLANAR) & (above != PLANAR), PLANAR, choose(left + above == DC, 26, DC))
    beside = left | (2 + ((left + 29) & 31)) << 8 | (2 + ((left - 1) & 31)) << 16
    if_equal = choose(left < 2, PLANAR | DC << 8 | 26 << 16, beside)
    return choose(left != above, left | above << 8 | third << 16, if_equal)


@native
def intra_modes(s: Record) -> None:
    """Read the modes of a coding unit's one or four partitions."""
    parts = 4 if s.intra_split else 1
    size = 1 << (s.cu_log2 - s.intra_split)
    probable = s.luma_modes = s.chroma_modes = s.chroma_follows_luma = 0
    for part in range(parts):
        probable |= read_bin(s, ctx.PREV_INTRA_LUMA_PRED_FLAG) << part
    for part in range(parts):
        x, y = s.cu_x + size * (part & 1), s.cu_y + size * (part >> 1)
        candidates = _most_probable(s, x, y)
        if probable >> part & 1:
            bins = peek_bypass(load(s), 2)  # mpm_idx is 0, 10 or 11
            longer = bins >> 1
            save(s, skip_bypass(s, load(s), 1 + longer, bins * longer))
            mode = candidates >> (8 * longer * (bins - 1)) & 63
        else:
            first, second, third = candidates & 63, candidates >> 8 & 63, candidates >> 16
            mode = read_bypass(s, 5)
            lowest, highest = min(first, second, third), max(first, second, third)
            mode += mode >= lowest
            mode += mode >= first + second + third - lowest - highest
            mode += mode >= highest
        s.luma_modes |= mode << (8 * part)
        fill_diagonals(s.mode_diagonals, (x - y) >> 2, size >> 2, mode)

    chroma_format = s.coding.header.chroma_format
    for part in range(parts if chroma_format == 3 else min(chroma_format, 1)):
        mode = s.luma_modes >> (8 * part) & 63
        if read_bin(s, ctx.INTRA_CHROMA_PRED_MODE):
            named = _CHROMA_MODES[read_bypass(s, 2)]
            mode = 34 if named == mode else named
        else:
            s.chroma_follows_luma |= 1 << (8 * part)
        s.chroma_modes |= (_MODE_422[mode] if chroma_format == 2 else mode) << (8 * part)


@inlined
def neighbours(s: Record, x: int, y: int, size: int) -> Neighbours:
    """6.4.1 for the five runs of samples around an aligned luma block."""
    header = s.coding.header
    ctb_size = 1 << header.ctb_log2
    column, row, units = (x & (ctb_size - 1)) >> 2, (y & (ctb_size - 1)) >> 2, size >> 2
    own = Z_INDEX[(16 * row + column) & 255]
    inner_x, inner_y = column > 0, row > 0
    right_inside, below_inside = 4 * (column + units) < ctb_size, 4 * (row + units) < ctb_size
    left, top = inner_x | s.has_left, inner_y | s.has_top
    corner = choose(inner_x | inner_y, left & top, s.has_top_left)
    right_done = right_inside & (Z_INDEX[(16 * (row - 1) + column + units) & 255] < own)
    top_right = choose(inner_y, right_done, choose(right_inside, s.has_top, s.has_top_right))
    below_done = Z_INDEX[(16 * (row + units) + column - 1) & 255] < own
    below_left = below_inside & choose(inner_x, below_done, s.has_left)
    return (
        left * size + below_left * clip3(0, size, header.height - y - size),
        HAS_CORNER * corner + HAS_TOP * top,
        top_right * clip3(0, size, header.width - x - size),
    )


@inlined
def add_intra_block(
    s: Record, x: int, y: int, log2_size: int, plane: int, mode: int, around: Neighbours, residual: int
) -> None:
    """`around` counts samples of the block's own plane."""
    coding = s.coding
    left, flags, top_right = around
    may_smooth = ((plane == 0) | (coding.header.chroma_format == 3)) & (coding.intra_smoothing_disabled == 0)
    flags |= SMOOTHED * (may_smooth & (_SMOOTHED_MODES[log2_size & 7] >> mode))
    is_unfiltered = coding.implicit_rdpcm & s.bypass & (mode != DC) | coding.edge_filters_disabled
    flags |= EDGE_FILTERED * ((plane == 0) & (log2_size < 5) & (is_unfiltered ^ 1))
    block = append(s.intra_blocks, INTRA_BLOCK)
    block.x, block.y, block.log2_size, block.plane, block.mode = x, y, log2_size, plane, mode
    block.left, block.flags, block.top_right, block.residual = left, flags, top_right, residual


@native
def add_copy_blocks(s: Record) -> None:
    """For an inter unit with no residual. copy_order.py drops them, unless it proves to be copied."""
    size, header = 1 << s.cu_log2, s.coding.header
    for plane in range(plane_count(header)):
        shift_x, shift_y = subsampling(header, plane)
        log2_size = min(s.cu_log2 - shift_x, 5)
        for y in range(s.cu_y >> shift_y, s.cu_y + size >> shift_y, 1 << log2_size):
            for x in range(s.cu_x >> shift_x, s.cu_x + size >> shift_x, 1 << log2_size):
                block = append(s.intra_blocks, INTRA_BLOCK)
                block.x, block.y, block.log2_size, block.plane, block.mode = x, y, log2_size, plane, COPY
                block.residual = -1


@native
def pcm_sample(s: Record) -> None:
    """7.3.8.7. Each square of samples becomes a lossless residual."""
    coding, header = s.coding, s.coding.header
    bit = 8 * s.position
    for plane in range(plane_count(header)):
        shift_x, shift_y = subsampling(header, plane)
        depth = coding.pcm_depth_chroma if plane else coding.pcm_depth_luma
        scale = bit_depth(header, plane) - depth
        log2_size = s.cu_log2 - shift_x
        size = 1 << log2_size
        for square in range(1 + shift_x - shift_y):
            if bit + size * size * depth > 8 * s.end:
                raise DataEndsError("slice data ends within PCM samples")
            x, y = s.cu_x >> shift_x, (s.cu_y >> shift_y) + square * size
            add_intra_block(s, x, y, log2_size, plane, PCM, (0, 0, 0), s.residual_samples)
            block = new_transform_block(s, x, y, log2_size, plane)
            block.coefficient_count, block.last_x, block.last_y = size * size, size - 1, size - 1
            for index in range(size * size):
                sample = (load_big_endian32(bit >> 3) >> (32 - depth - (bit & 7))) & ((1 << depth) - 1)
                bit += depth
                place = ((index >> log2_size) << 5) | (index & (size - 1))
                # Always 64 bits: the next one overwrites what is not needed.
                store64(coefficient_address(s), (sample << scale << POSITION_BITS) | place)
                s.coefficients.count += 1
    s.position = (bit + 7) >> 3
    start_engine(s)
