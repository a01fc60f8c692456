"""The standard's arithmetic encoder (9.3.5), a bit at a time. It shares no table with the decoder."""

import itertools

# rangeTabLps: the four qRangeIdx of each pStateIdx in turn.
_RANGE_LPS_TEXT = """
    128 176 208 240  128 167 197 227  128 158 187 216  123 150 178 205  116 142 169 195  111 135 160 185
    105 128 152 175  100 122 144 166  95 116 137 158  90 110 130 150  85 104 123 142  81 99 117 135
    77 94 111 128  73 89 105 122  69 85 100 116  66 80 95 110  62 76 90 104  59 72 86 99  56 69 81 94
    53 65 77 89  51 62 73 85  48 59 69 80  46 56 66 76  43 53 63 72  41 50 59 69  39 48 56 65  37 45 54 62
    35 43 51 59  33 41 48 56  32 39 46 53  30 37 43 50  29 35 41 48  27 33 39 45  26 31 37 43  24 30 35 41
    23 28 33 39  22 27 32 37  21 26 30 35  20 24 29 33  19 23 27 31  18 22 26 30  17 21 25 28  16 20 23 27
    15 19 22 25  14 18 21 24  14 17 20 23  13 16 19 22  12 15 18 21  12 14 17 20  11 14 16 19  11 13 15 18
    10 12 15 17  10 12 14 16  9 11 13 15  9 11 12 14  8 10 12 14  8 9 11 13  7 9 11 12  7 9 10 12
    7 8 10 11  6 8 9 11  6 7 9 10  6 7 8 9
"""
_TRANS_IDX_LPS_TEXT = """
    0 0 1 2 2 4 4 5 6 7 8 9 9 11 11 12 13 13 15 15 16 16 18 18 19 19 21 21 22 22 23 24
    24 25 26 26 27 27 28 29 29 30 30 30 31 32 32 33 33 33 34 34 35 35 35 36 36 36 37 37 37 38 38
"""
RANGE_LPS = [int(word) for word in _RANGE_LPS_TEXT.split()]
TRANS_IDX_LPS = [int(word) for word in _TRANS_IDX_LPS_TEXT.split()]


def _rows(*texts):
    return [[int(word) for word in text.split()] for text in texts]


_LAST_PREFIX = _rows(
    "110 110 124 125 140 153 125 127 140 109 111 143 127 111 79 108",
    "125 110 94 110 95 79 125 111 110 78 110 111 111 95 94 108",
    "125 110 124 110 95 94 125 111 111 79 125 126 111 111 79 108",
)
# initValue by initType and ctxInc, for the elements that the writers of slices use.
INIT_VALUES = {
    "split_cu_flag": ([139, 141, 157], [107, 139, 126], [107, 139, 126]),
    "cu_skip_flag": ([], [197, 185, 201], [197, 185, 201]),
    "pred_mode_flag": ([], [149], [134]),
    "part_mode": ([184], [154, 139, 154, 154], [154, 139, 154, 154]),
    "prev_intra_luma_pred_flag": ([184], [154], [183]),
    "intra_chroma_pred_mode": ([63], [152], [152]),
    "rqt_root_cbf": ([], [79], [79]),
    "merge_flag": ([], [110], [154]),
    "merge_idx": ([], [122], [137]),
    "inter_pred_idc": ([], [95, 79, 63, 31, 31], [95, 79, 63, 31, 31]),
    "ref_idx": ([], [153, 153], [153, 153]),
    "mvp_flag": ([], [168], [168]),
    "abs_mvd_greater0_flag": ([], [140], [169]),
    "abs_mvd_greater1_flag": ([], [198], [198]),
    "cbf_luma": ([111, 141], [153, 111], [153, 111]),
    "cbf_chroma": ([94, 138, 182, 154], [149, 107, 167, 154], [149, 92, 167, 154]),
    "palette_run_prefix": ([154] * 8,) * 3,
    "cu_qp_delta_abs": ([154] * 2,) * 3,
    # Only as far as the first coefficient of 8×8 takes them.
    "last_sig_coeff_x_prefix": _LAST_PREFIX,
    "last_sig_coeff_y_prefix": _LAST_PREFIX,
    "coeff_abs_level_greater1_flag": _rows(
        "140 92 137 138 140 152 138 139 153 74 149 92 139 107 122 152 140 179",
        "154 196 196 167 154 152 167 182 182 134 149 136 153 121 136 137 169 194",
        "154 196 167 167 154 152 167 182 182 134 149 136 153 121 136 122 169 208",
    ),
    "coeff_abs_level_greater2_flag": _rows("138 153 136 167 152", "107 167 91 122 107", "107 167 91 107 107"),
}
_EVEN = "cu_transquant_bypass palette_mode copy_above palette_transpose tu_residual_act"
INIT_VALUES |= {f"{name}_flag": ([154],) * 3 for name in _EVEN.split()}


def initial_state(init_value, qp):
    """9.3.2.2: pStateIdx and valMps."""
    m, n = init_value // 16 * 5 - 45, init_value % 16 * 8 - 16
    pre_ctx_state = min(max(m * min(max(qp, 0), 51) // 16 + n, 1), 126)
    return (pre_ctx_state - 64, 1) if pre_ctx_state > 63 else (63 - pre_ctx_state, 0)


class Encoder:
    """`states` maps any key to (pStateIdx, valMps)."""

    def __init__(self, states):
        self.states = dict(states)
        self.data = b""  # complete up to the last terminating bin that was 1
        self._start()

    def decision(self, context, value):
        state, mps = self.states[context]
        lps_range = RANGE_LPS[4 * state + (self._range >> 6 & 3)]
        self._range -= lps_range
        if value == mps:
            self.states[context] = min(state + 1, 62), mps
        else:
            self._low, self._range = self._low + self._range, lps_range
            self.states[context] = TRANS_IDX_LPS[state], mps if state else 1 - mps
        self._renormalise()

    def bypass(self, value, count=1):
        for shift in reversed(range(count)):
            self._low = 2 * self._low + (value >> shift & 1) * self._range
            self._settle_bit(512)

    def align(self):
        self._range = 256

    def truncated_unary(self, value, most, contexts=()):
        """9.3.3.2. Bins beyond `contexts` are bypassed."""
        bins = [1] * value + [0] * (value < most)
        for one, context in zip(bins, itertools.chain(contexts, itertools.repeat(None)), strict=False):
            if context is None:
                self.bypass(one)
            else:
                self.decision(context, one)

    def exp_golomb(self, value, order):
        """9.3.3.5."""
        while value >= 1 << order:
            self.bypass(1)
            value, order = value - (1 << order), order + 1
        self.bypass(0)
        self.bypass(value, order)

    def truncated_binary(self, value, most):
        """9.3.3.6."""
        k = (most + 1).bit_length() - 1
        u = (1 << k + 1) - (most + 1)
        self.bypass(*((value, k) if value < u else (value + u, k + 1)))

    def rice(self, value, order):
        """9.3.3.11, without the limit of extended precision."""
        self.truncated_unary(min(value >> order, 4), 4)
        if value >> order < 4:
            self.bypass(value, order)
        else:
            self.exp_golomb(value - (4 << order), order + 1)

    def terminate(self, value):
        """A 1 flushes, ends in a one and zeros up to a whole byte, and starts the encoder afresh."""
        self._range -= 2
        if value:
            self._low, self._range = self._low + self._range, 2
        self._renormalise()
        if value:
            self._put(self._low >> 9 & 1)
            bits = "".join(self._bits)[1:] + f"{self._low >> 8 & 1}1"  # firstBitFlag drops one
            bits += "0" * (-len(bits) % 8)
            self.data += int(bits, 2).to_bytes(len(bits) // 8)
            self._start()

    def _start(self):
        self._low, self._range, self._outstanding, self._bits = 0, 510, 0, []

    def _renormalise(self):
        while self._range < 256:
            self._settle_bit(256)
            self._low, self._range = 2 * self._low, 2 * self._range

    def _settle_bit(self, quarter):
        if self._low < quarter:
            self._put(0)
        elif self._low >= 2 * quarter:
            self._low -= 2 * quarter
            self._put(1)
        else:
            self._low -= quarter
            self._outstanding += 1

    def _put(self, bit):
        self._bits.append(str(bit) + str(1 - bit) * self._outstanding)
        self._outstanding = 0
