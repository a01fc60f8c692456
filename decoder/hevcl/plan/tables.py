"""Tables of the standard that more than one layer needs."""

import numpy as np

# Table 8-10: QpC for qPi from 30 to 43, when ChromaArrayType is 1.
CHROMA_QP = np.array([29, 30, 31, 32, 33, 33, 34, 34, 35, 35, 36, 36, 37, 37], np.int8)

# 8.6.3
LEVEL_SCALE = np.array([40, 45, 51, 57, 64, 72], np.int8)

# 8.6.4.2. Every entry of the DCT is one of these magnitudes, about 64 * sqrt(2) * cos(k * pi / 64).
_COSINES = [64, 90, 90, 90, 89, 88, 87, 85, 83, 82, 80, 78, 75, 73, 70, 67]
_COSINES += [64, 61, 57, 54, 50, 46, 43, 38, 36, 31, 25, 22, 18, 13, 9, 4, 0]


def _dct_entry(frequency: int, position: int) -> int:
    angle = frequency * (2 * position + 1) % 128
    angle = min(angle, 128 - angle)
    return _COSINES[angle] if angle <= 32 else -_COSINES[64 - angle]


# By frequency, then position. Smaller sizes take every second, fourth or eighth row.
DCT_MATRIX = np.array([[_dct_entry(row, column) for column in range(32)] for row in range(32)], np.int8)
DST_MATRIX = np.array([[29, 55, 74, 84], [74, 74, 0, -74], [84, -29, -74, 55], [55, -84, 74, -29]], np.int8)

# Tables 8-5 and 8-6, by mode.
_ANGLES = [32, 26, 21, 17, 13, 9, 5, 2, 0, -2, -5, -9, -13, -17, -21, -26]
INTRA_ANGLE = np.array([0, 0, *_ANGLES, -32, *reversed(_ANGLES)], np.int8)
INVERSE_ANGLE = np.array([round(8192 / int(angle)) if angle < 0 else 0 for angle in INTRA_ANGLE], np.int16)

# Tables 8-8 and 8-9, by fractional position.
LUMA_FILTER = np.array(
    [
        [0, 0, 0, 64, 0, 0, 0, 0],
        [-1, 4, -10, 58, 17, -5, 1, 0],
        [-1, 4, -11, 40, 40, -11, 4, -1],
        [0, 1, -5, 17, 58, -10, 4, -1],
    ],
    np.int8,
)
CHROMA_FILTER = np.array(
    [
        [0, 64, 0, 0],
        [-2, 58, 10, -2],
        [-4, 54, 16, -2],
        [-6, 46, 28, -4],
        [-4, 36, 36, -4],
        [-4, 28, 46, -6],
        [-2, 16, 54, -4],
        [-2, 10, 58, -2],
    ],
    np.int8,
)

# Table 8-12, by Q.
BETA = np.array([0] * 16 + [*range(6, 19), *range(20, 65, 2)], np.int8)
TC = np.array(
    [0] * 18
    + [1] * 9
    + [2] * 4
    + [3] * 4
    + [4] * 3
    + [5, 5, 6, 6, 7, 8, 9, 10, 11, 13, 14, 16, 18, 20, 22, 24],
    np.int8,
)
