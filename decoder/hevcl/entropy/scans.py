"""Scan orders (6.5.2 to 6.5.5), and the contexts of sig_coeff_flag along them (9.3.4.2.5)."""

import itertools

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


def _places(scan: list[tuple[int, int]], significant: int) -> int:
    chosen = [
        4 * scan[index][1] + scan[index][0] for index in reversed(range(16)) if significant >> index & 1
    ]
    return sum(place << (4 * ordinal) for ordinal, place in enumerate(chosen))


# By 512 * scanIdx + 256 * half + that half's eight sig_coeff_flags: the 4 * y + x of its
# coefficients, four bits each, in the order of their levels.
PLACES = np.array(
    [
        _places(scan, flags << shift)
        for scan in (_scan(order, 4) for order in (0, 1, 2, 0))
        for shift in (0, 8)
        for flags in range(256)
    ],
    np.uint32,
)

SMALLEST, SMALL, LARGE, ONE_CONTEXT = range(4)  # kinds of block: 4x4, 8x8, larger, and transform_skip_context


def _sig_context(kind: int, chroma: int, order: int, is_first: int, pattern: int, x: int, y: int) -> int:
    """ctxInc. `pattern` is prevCsbf, and `is_first` says that the sub-block is the block's first."""
    if kind == ONE_CONTEXT:
        return 42 + chroma
    if kind == SMALLEST:
        return 27 * chroma + (0, 1, 4, 5, 2, 3, 4, 5, 6, 6, 8, 8, 7, 7, 8, 8)[4 * y + x]
    if is_first and x + y == 0:
        return 27 * chroma
    by_place = (2 if x + y == 0 else int(x + y < 3), max(2 - y, 0), max(2 - x, 0), 2)[pattern]
    if chroma:
        return 27 + by_place + (9 if kind == SMALL else 12)
    return by_place + 3 * (not is_first) + ((9 if order == DIAGONAL else 15) if kind == SMALL else 21)


ENDS_ROW = 64
# Rows of 16 bytes: ctxInc of each position along the scan. The first, which is read last, also has ENDS_ROW.
# A row is at 1024 * kind + 512 * chroma + 128 * scanIdx + 64 * is_first + 16 * prevCsbf.
SIG_CONTEXTS = np.array(
    [
        _sig_context(kind, chroma, order, is_first, pattern, x, y) + ENDS_ROW * (x + y == 0)
        for kind, chroma, (order, scan), is_first, pattern in itertools.product(
            range(4), range(2), [(order, _scan(order, 4)) for order in (0, 1, 2, 0)], range(2), range(4)
        )
        for x, y in scan
    ],
    np.uint8,
)

# Z-order over the 16x16 smallest blocks of a CTB: index to 16 * y + x, and back.
Z_INDEX = np.array(
    [
        sum((x >> b & 1) << (2 * b) | (y >> b & 1) << (2 * b + 1) for b in range(4))
        for y in range(16)
        for x in range(16)
    ],
    np.int16,
)
Z_PLACE = np.argsort(Z_INDEX).astype(np.int16)
