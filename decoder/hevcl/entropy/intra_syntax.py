"""Intra coding units: prediction modes (8.4.2, 8.4.3) and PCM samples."""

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
from hevcl.entropy.intra_blocks import add_intra_block
from hevcl.entropy.residual import coefficient_address, new_transform_block
from hevcl.entropy.state import CU_HAS_MODES, DIAGONAL_MASK, PARSER, append, fill_diagonals
from hevcl.native.intrinsics import choose, load_big_endian32, store64
from hevcl.native.marks import inlined, native
from hevcl.plan.planes import bit_depth, plane_count, subsampling
from hevcl.plan.records import (
    COPY,
    DC,
    INTRA_BLOCK,
    PCM,
    PLANAR,
    POSITION_BITS,
)

# Table 8-3: mode for 4:2:2.
_MODE_422 = np.array(
    [0, 1, 2, 2, 2, 2, 3, 5, 7, 8, 10, 12, 13, 15, 17, 18, 19, 20]  # noqa: RUF005
    + [21, 22, 23, 23, 24, 24, 25, 25, 26, 27, 27, 28, 28, 29, 29, 30, 31],
    np.int8,
)
_CHROMA_MODES = np.array([PLANAR, 26, 10, DC], np.int8)


@inlined
def _candidate(s: PARSER, x: int, y: int, available: int) -> int:
    inside_cu = (x >= s.cu_x) & (y >= s.cu_y)
    has_modes = s.cu_diagonals[((x >> 3) - (y >> 3)) & DIAGONAL_MASK] & CU_HAS_MODES != 0
    mode = s.mode_diagonals[((x >> 2) - (y >> 2)) & DIAGONAL_MASK] + 0
    return choose(inside_cu | (available & has_modes), mode, DC)


@inlined
def _most_probable(s: PARSER, x: int, y: int) -> int:
    inner = (1 << s.coding.header.ctb_log2) - 1
    left = _candidate(s, x - 1, y, (x & inner != 0) | s.has_left)
    above = _candidate(s, x, y - 1, y & inner != 0)
    # The three modes, a byte each. Which case holds is too random for a branch.
    third = choose((left != PLANAR) & (above != PLANAR), PLANAR, choose(left + above == DC, 26, DC))
    beside = left | (2 + ((left + 29) & 31)) << 8 | (2 + ((left - 1) & 31)) << 16
    if_equal = choose(left < 2, PLANAR | DC << 8 | 26 << 16, beside)
    return choose(left != above, left | above << 8 | third << 16, if_equal)


@native
def intra_modes(s: PARSER) -> None:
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


@native
def add_copy_blocks(s: PARSER) -> None:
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
def pcm_sample(s: PARSER) -> None:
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
            add_intra_block(s, x, y, log2_size, plane, PCM, (0, 0, 0)).residual = s.residual_samples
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
