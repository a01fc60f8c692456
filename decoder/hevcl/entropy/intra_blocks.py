"""The plan's record of an intra block: which neighbours exist (6.4.1), and which filters apply (8.4.4.2).

A stream can have a block for every ten bits, so both come from tables.
"""

import numpy as np

from hevcl.entropy.scans import Z_INDEX
from hevcl.entropy.state import PARSER, append
from hevcl.native.marks import inlined
from hevcl.plan.records import COPY, DC, EDGE_FILTERED, HAS_CORNER, HAS_TOP, INTRA_BLOCK, SMOOTHED

Neighbours = tuple[int, int, int]  # samples on the left, flags, samples on the top right

# Beside HAS_CORNER and HAS_TOP: the other runs of samples around a block.
_LEFT, _BELOW_LEFT, _TOP_RIGHT = 4, 8, 16
# The CTB that a run lies in, as the lowest bit of a byte.
_OWN, _LEFT_CTB, _TOP_CTB, _TOP_LEFT_CTB, _TOP_RIGHT_CTB = _CTBS = [1 << 8 * byte for byte in range(5)]
_EACH_CTB = sum(_CTBS)


def _earlier_runs() -> np.ndarray:
    """By 1024 * (CtbLog2SizeY - 4) + 256 * (log2 of the size - 2) + 16 * row + column, in fours of samples.

    Each of the block's runs that precedes it in decoding order has its bit in the byte of its CTB.
    """
    side, units, row, column = np.ix_(4 << np.arange(4), 1 << np.arange(4), np.arange(16), np.arange(16))

    def ctb_of(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        is_earlier = (x < side) & (Z_INDEX[(16 * y + x) & 255] < Z_INDEX[16 * row + column])
        above = np.where(x < 0, _TOP_LEFT_CTB, np.where(x < side, _TOP_CTB, _TOP_RIGHT_CTB))
        return np.where(y < 0, above, (y < side) * np.where(x < 0, _LEFT_CTB, _OWN * is_earlier))

    left, top = column - 1, row - 1
    runs = HAS_CORNER * ctb_of(left, top) + HAS_TOP * ctb_of(column, top) + _LEFT * ctb_of(left, row)
    return (runs + _BELOW_LEFT * ctb_of(left, row + units) + _TOP_RIGHT * ctb_of(column + units, top)).ravel()


# PARSER.intra_rules
_SMOOTHS_LUMA, _SMOOTHS_CHROMA, _FILTERS_EDGES, _FILTERS_EDGES_OF_DC = (512 << bit for bit in range(4))


def _filters() -> np.ndarray:
    """The flags, by the rules + 256 * chroma + 64 * (log2 of the size - 2) + the mode."""
    rules, chroma, log2_size, mode = np.ix_(512 * np.arange(16), np.arange(2), np.arange(2, 6), np.arange(64))
    distance, threshold = np.minimum(abs(mode - 26), abs(mode - 10)), np.array([0, 0, 64, 7, 1, 0])[log2_size]
    smooths = (rules & _SMOOTHS_LUMA << chroma != 0) & (mode != DC) & (mode < 35) & (distance > threshold)
    may_filter_edges = rules & np.where(mode == DC, _FILTERS_EDGES_OF_DC, _FILTERS_EDGES) != 0
    filters_edges = may_filter_edges & (chroma == 0) & (log2_size < 5)
    return (SMOOTHED * smooths + EDGE_FILTERED * filters_edges).astype(np.uint8).ravel()


_EARLIER_RUNS, _FILTERS = _earlier_runs(), _filters()


@inlined
def note_available_ctbs(s: PARSER) -> None:
    beside = _LEFT_CTB * s.has_left + _TOP_LEFT_CTB * s.has_top_left + _TOP_RIGHT_CTB * s.has_top_right
    s.available = 255 * (_OWN + _TOP_CTB * s.has_top + beside)


@inlined
def note_intra_rules(s: PARSER) -> None:
    """Of the coding unit."""
    coding = s.coding
    smoothing = _SMOOTHS_LUMA | _SMOOTHS_CHROMA * (coding.header.chroma_format == 3)
    edges = _FILTERS_EDGES_OF_DC | _FILTERS_EDGES * (coding.implicit_rdpcm & s.bypass == 0)
    s.intra_rules = smoothing * (coding.intra_smoothing_disabled == 0) | edges * (
        coding.edge_filters_disabled == 0
    )


@inlined
def mode_of(s: PARSER, modes: int, part: int) -> int:
    """`modes` has a byte for each partition."""
    return modes >> (8 * part) & 63 if s.intra else COPY


@inlined
def neighbours(s: PARSER, x: int, y: int, log2_size: int) -> Neighbours:
    """Of an aligned luma block."""
    header, size = s.coding.header, 1 << log2_size
    inner = (1 << header.ctb_log2) - 4
    index = 1024 * (header.ctb_log2 - 4) + 256 * (log2_size - 2) + 4 * (y & inner) + ((x & inner) >> 2)
    runs = (_EARLIER_RUNS[index & 4095] & s.available) * _EACH_CTB >> 32  # the sum of the five bytes
    left = (runs & _LEFT != 0) * size + (runs & _BELOW_LEFT != 0) * min(size, header.height - y - size)
    return left, runs & (HAS_CORNER | HAS_TOP), (runs & _TOP_RIGHT != 0) * min(size, header.width - x - size)


@inlined
def add_intra_block(
    s: PARSER, x: int, y: int, log2_size: int, plane: int, mode: int, around: Neighbours
) -> INTRA_BLOCK:
    """With no residual. `around` counts samples of the block's own plane."""
    left, flags, top_right = around
    flags |= _FILTERS[(s.intra_rules + 256 * (plane > 0) + 64 * (log2_size - 2) + mode) & 8191]
    block = append(s.intra_blocks, INTRA_BLOCK)
    block.x, block.y, block.log2_size, block.plane, block.mode = x, y, log2_size, plane, mode
    block.left, block.flags, block.top_right, block.residual = left, flags, top_right, -1
    return block
