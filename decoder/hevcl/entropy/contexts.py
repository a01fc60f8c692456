"""Context variables (9.3.2.2) and the tables of the arithmetic decoder (9.3.4.3.2)."""

import numpy as np

_rows: tuple[list[int], ...] = ([], [], [])


def _declare(*by_init_type: str) -> int:
    """Add a syntax element's initValues for initType 0, 1 and 2, and return its first index.

    One string serves all three types; two strings mean that I slices lack the element.
    """
    first = len(_rows[0])
    for row, values in zip(_rows, (by_init_type * 3)[-3:], strict=True):
        row.extend(int(value) for value in values.split())
    return first


SAO_MERGE_FLAG = _declare("153")
SAO_TYPE_IDX = _declare("200", "185", "160")
SPLIT_CU_FLAG = _declare("139 141 157", "107 139 126", "107 139 126")
CU_TRANSQUANT_BYPASS_FLAG = _declare("154")
CU_SKIP_FLAG = _declare("197 185 201")
PRED_MODE_FLAG = _declare("149", "134")
PART_MODE = _declare("184 154 154 154", "154 139 154 154", "154 139 154 154")
PREV_INTRA_LUMA_PRED_FLAG = _declare("184", "154", "183")
INTRA_CHROMA_PRED_MODE = _declare("63", "152", "152")
RQT_ROOT_CBF = _declare("79")
MERGE_FLAG = _declare("110", "154")
MERGE_IDX = _declare("122", "137")
INTER_PRED_IDC = _declare("95 79 63 31 31")
REF_IDX = _declare("153 153")
MVP_FLAG = _declare("168")
ABS_MVD_GREATER0_FLAG = _declare("140", "169")
ABS_MVD_GREATER1_FLAG = _declare("198")
SPLIT_TRANSFORM_FLAG = _declare("153 138 138", "124 138 94", "224 167 122")
CBF_LUMA = _declare("111 141", "153 111", "153 111")
CBF_CHROMA = _declare("94 138 182 154 154", "149 107 167 154 154", "149 92 167 154 154")
CU_QP_DELTA_ABS = _declare("154 154")
CU_CHROMA_QP_OFFSET_FLAG = _declare("154")
CU_CHROMA_QP_OFFSET_IDX = _declare("154")
LOG2_RES_SCALE_ABS_PLUS1 = _declare("154 " * 8)
RES_SCALE_SIGN_FLAG = _declare("154 154")
TRANSFORM_SKIP_FLAG = _declare("139 139")
EXPLICIT_RDPCM_FLAG = _declare("139 139")
EXPLICIT_RDPCM_DIR_FLAG = _declare("139 139")
_LAST_PREFIX = (
    "110 110 124 125 140 153 125 127 140 109 111 143 127 111 79 108 123 63",
    "125 110 94 110 95 79 125 111 110 78 110 111 111 95 94 108 123 108",
    "125 110 124 110 95 94 125 111 111 79 125 126 111 111 79 108 123 93",
)
LAST_SIG_COEFF_X_PREFIX = _declare(*_LAST_PREFIX)
LAST_SIG_COEFF_Y_PREFIX = _declare(*_LAST_PREFIX)
CODED_SUB_BLOCK_FLAG = _declare("91 171 134 141", "121 140 61 154", "121 140 61 154")
SIG_COEFF_FLAG = _declare(
    "111 111 125 110 110 94 124 108 124 "
    + "107 125 141 179 153 125 " * 3
    + "140 139 182 182 152 136 152 136 153 136 139 111 136 139 111 141 111",
    "155 154 139 153 139 123 123 63 153 "
    + "166 183 140 136 153 154 " * 3
    + "170 153 123 123 107 121 107 121 167 151 183 140 151 183 140 140 140",
    "170 154 139 153 139 123 123 63 124 "
    + "166 183 140 136 153 154 " * 3
    + "170 153 138 138 122 121 122 121 167 151 183 140 151 183 140 140 140",
)
COEFF_ABS_LEVEL_GREATER1_FLAG = _declare(
    "140 92 137 138 140 152 138 139 153 74 149 92 139 107 122 152 140 179 166 182 140 227 122 197",
    "154 196 196 167 154 152 167 182 182 134 149 136 153 121 136 137 169 194 166 167 154 167 137 182",
    "154 196 167 167 154 152 167 182 182 134 149 136 153 121 136 122 169 208 166 167 154 152 167 182",
)
COEFF_ABS_LEVEL_GREATER2_FLAG = _declare(
    "138 153 136 167 152 152", "107 167 91 122 107 167", "107 167 91 107 107 167"
)
PALETTE_MODE_FLAG = _declare("154")
TU_RESIDUAL_ACT_FLAG = _declare("154")
PALETTE_RUN_PREFIX = _declare("154 " * 8)
COPY_ABOVE_FLAG = _declare("154")
PALETTE_TRANSPOSE_FLAG = _declare("154")

INIT_VALUES = np.array(_rows, np.int16)
CONTEXT_COUNT = len(_rows[0])

# Table 9-46: rangeTabLps, one string for each qRangeIdx.
_RANGE_LPS = (
    "128 128 128 123 116 111 105 100 95 90 85 81 77 73 69 66 62 59 56 53 51 48 46 43 41 39 37 35 33 32 30 29 "
    "27 26 24 23 22 21 20 19 18 17 16 15 14 14 13 12 12 11 11 10 10 9 9 8 8 7 7 7 6 6 6 2",
    "176 167 158 150 142 135 128 122 116 110 104 99 94 89 85 80 76 72 69 65 62 59 56 53 50 48 45 43 41 39 37 "
    "35 33 31 30 28 27 26 24 23 22 21 20 19 18 17 16 15 14 14 13 12 12 11 11 10 9 9 9 8 8 7 7 2",
    "208 197 187 178 169 160 152 144 137 130 123 117 111 105 100 95 90 86 81 77 73 69 66 63 59 56 54 51 48 "
    "46 43 41 39 37 35 33 32 30 29 27 26 25 23 22 21 20 19 18 17 16 15 15 14 13 12 12 11 11 10 10 9 9 8 2",
    "240 227 216 205 195 185 175 166 158 150 142 135 128 122 116 110 104 99 94 89 85 80 76 72 69 65 62 59 56 "
    "53 50 48 45 43 41 39 37 35 33 31 30 28 27 25 24 23 22 21 20 19 18 17 16 15 14 14 13 12 12 11 11 10 9 2",
)
# Table 9-47: transIdxLps.
_AFTER_LPS = (
    "0 0 1 2 2 4 4 5 6 7 8 9 9 11 11 12 13 13 15 15 16 16 18 18 19 19 21 21 22 22 23 24 "
    "24 25 26 26 27 27 28 29 29 30 30 30 31 32 32 33 33 33 34 34 35 35 35 36 36 36 37 37 37 38 38 63"
)
_STATES_AFTER_LPS = list(map(int, _AFTER_LPS.split()))
_PACKED_RANGES = [
    int.from_bytes(map(int, ranges)) << 31 for ranges in zip(*map(str.split, _RANGE_LPS), strict=True)
]


def _packed(state: int, mps: int, last_bin: int = 0) -> int:
    """A context variable, packed so that a bin needs no table lookup on its critical path.

    Bits 62 to 31 are its four LPS ranges, bits 10 to 4 its state, and bit 0 the bin that led to it.
    """
    return _PACKED_RANGES[state] | (2 * state + mps) << 4 | last_bin


def _successors(state: int, mps: int) -> tuple[int, int]:
    after_lps = _packed(_STATES_AFTER_LPS[state], mps ^ (state == 0), 1 - mps)
    return _packed(min(state + 1, 62), mps, mps), after_lps


# Both by 2 * pStateIdx + valMps.
PACKED_STATES = np.array([_packed(index >> 1, index & 1) for index in range(128)], np.int64)
SUCCESSORS = np.array([_successors(index >> 1, index & 1) for index in range(128)], np.int64)
