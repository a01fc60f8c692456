"""Scan orders (6.5.2 to 6.5.5), and the contexts of sig_coeff_flag along them (9.3.4.2.5)."""

import numpy as np

DIAGONAL, HORIZONTAL, VERTICAL = range(3)


def _scan(order: int, size: int) -> list[tuple[int, int]]:
    keys = (lambda p: (p[0] + p[1], p[0]), lambda p: (p[1], p[0]), lambda p: p)
    return sorted(((x, y) for x in range(size) for y in range(size)), key=keys[order])


def _tables() -> tuple[np.ndarray, np.ndarray]:
    forward, inverse = np.zeros((2, 4, 4, 64), np.int8)
    for order in range(3):
        for log2_size in range(4):
            for index, (x, y) in enumerate(_scan(order, 1 << log2_size)):
                forward[order, log2_size, index] = 8 * y + x
                inverse[order, log2_size, 8 * y + x] = index
    return forward.ravel(), inverse.ravel()


# By 256 * scanIdx + 64 * log2 of the side: scan index to 8 * y + x, and back.
SCAN, SCAN_INDEX = _tables()


_PLACES_ALONG = np.array([[4 * y + x for x, y in _scan(order, 4)] for order in (0, 1, 2, 0)])


def _places() -> np.ndarray:
    flags = np.arange(256)[:, None] >> np.arange(8) & 1
    later = flags.sum(1, keepdims=True) - flags.cumsum(1)  # levels are in reverse scan order
    return (flags * _PLACES_ALONG.reshape(4, 2, 1, 8) << 4 * later).sum(3).astype(np.uint32).ravel()


# By 512 * scanIdx + 256 * half + that half's eight sig_coeff_flags: the 4 * y + x of its
# coefficients, four bits each, in the order of their levels.
PLACES = _places()

SMALLEST, SMALL, LARGE, ONE_CONTEXT = range(4)  # kinds of block: 4x4, 8x8, larger, and transform_skip_context


def _sig_contexts() -> np.ndarray:
    """`pattern` is prevCsbf, and `is_first` says that the sub-block is the block's first."""
    kind, chroma, order, is_first, pattern, position = np.ix_(*map(range, (4, 2, 4, 2, 4, 16)))
    y, x = divmod(place := _PLACES_ALONG[order, position], 4)
    by_pattern = np.choose(pattern, [(x + y < 3) + (place == 0) * 1, (2 - y).clip(0), (2 - x).clip(0), 2])
    of_luma = 3 * (1 - is_first) + np.where(kind == SMALL, np.where(order == DIAGONAL, 9, 15), 21)
    larger = (by_pattern + np.where(chroma, np.where(kind == SMALL, 9, 12), of_luma)) * (place >= is_first)
    smallest = np.array([0, 1, 4, 5, 2, 3, 4, 5, 6, 6, 8, 8, 7, 7, 8, 8])[place]
    context = np.where(
        kind == ONE_CONTEXT, 42 + chroma, 27 * chroma + np.where(kind == SMALLEST, smallest, larger)
    )
    return (context + ENDS_ROW * (place == 0)).astype(np.uint8).ravel()


ENDS_ROW = 64
# Rows of 16 bytes: ctxInc of each position along the scan. The first, which is read last, also has ENDS_ROW.
# A row is at 1024 * kind + 512 * chroma + 128 * scanIdx + 64 * is_first + 16 * prevCsbf.
SIG_CONTEXTS = _sig_contexts()

# Z-order over the 16x16 smallest blocks of a CTB: index to 16 * y + x, and back.
_SPREAD = np.array([sum((value >> bit & 1) << 2 * bit for bit in range(4)) for value in range(16)], np.int16)
Z_INDEX = (2 * _SPREAD[:, None] + _SPREAD).ravel()
Z_PLACE = np.argsort(Z_INDEX).astype(np.int16)
