"""The arithmetic decoder (9.3.4.3) against the standard's encoder, and context initialisation (9.3.2.2)."""

import random

import numpy as np
import pytest

from hevcl import BitstreamError
from hevcl.entropy import cabac, contexts
from hevcl.entropy.state import PARSER, STAT_COEFF
from hevcl.plan.records import SLICE_B, SLICE_I, SLICE_P
from tests.support.cabac_encoder import INIT_VALUES, Encoder, initial_state
from tests.support.cabac_steps import (
    ALIGN,
    BYPASS,
    CHECK,
    DECISION,
    EXP_GOLOMB,
    LONG_BYPASS,
    RESET,
    START,
    TERMINATE,
    UNARY,
    WIDE,
    run_steps,
)

UNPACKED = {packed >> 1: divmod(index, 2) for index, packed in enumerate(contexts.PACKED_STATES.tolist())}


class Parser:
    """Ones follow the padding, so a read beyond it would show."""

    def __init__(self, data=b"", states=()):
        self._memory = np.frombuffer(data + bytes(cabac.PADDING) + b"\xff" * 4096, np.uint8)
        self._records = np.zeros(1, PARSER)
        self.record = self._records[0]
        self.record["successors"] = contexts.SUCCESSORS
        self.record["position"] = self._memory.ctypes.data
        self.record["end"] = self._memory.ctypes.data + len(data)
        for context, (state, mps) in dict(states).items():
            self.record["contexts"][context] = contexts.PACKED_STATES[2 * state + mps]

    def run(self, *steps):
        table, results = np.array(steps, np.int64), np.zeros(len(steps), np.int64)
        run_steps(self._records.ctypes.data, table.ctypes.data, results.ctypes.data, len(steps))
        return results.tolist()

    def start(self):
        self.run((START, 0))
        return self

    @property
    def offset(self):
        return self.record["position"] - self._memory.ctypes.data

    @property
    def states(self):
        """pStateIdx and valMps. The lowest bit of a packed state is only the last bin."""
        variables = self.record["contexts"][: contexts.CONTEXT_COUNT].tolist()
        return [UNPACKED.get(packed >> 1) for packed in variables]


def encode(script, states=()):
    """`script` has an action, its argument and the value for each step."""
    encoder = Encoder(states)
    for action, argument, value in script:
        if action == DECISION:
            encoder.decision(argument, value)
        elif action in (BYPASS, LONG_BYPASS, WIDE):
            encoder.bypass(value, argument)
        elif action == UNARY:
            encoder.truncated_unary(value, argument)
        elif action == EXP_GOLOMB:
            encoder.exp_golomb(value, argument)
        elif action == TERMINATE:
            encoder.terminate(value)
        elif action == ALIGN:
            encoder.align()
    return encoder


def assert_round_trip(script, states=()):
    script = [*script, (TERMINATE, 0, 1)]
    encoder = encode(script, states)
    parser = Parser(encoder.data, states).start()
    assert parser.run(*(step[:2] for step in script)) == [step[2] for step in script]
    assert parser.offset == len(encoder.data)
    assert parser.states[: len(encoder.states)] == list(encoder.states.values())


def random_step(rng, action):
    if action == DECISION:
        context = rng.randrange(8)
        return action, context, int(rng.random() < (0.005, 0.05, 0.2, 0.5, 0.5, 0.8, 0.95, 0.995)[context])
    if action in (BYPASS, LONG_BYPASS, WIDE):
        count = rng.randint(1, cabac.PEEK_BITS) if action == BYPASS else rng.randint(0, cabac.LONG_PEEK_BITS)
        return action, count, rng.choice([0, 2**count - 1, rng.getrandbits(count), rng.getrandbits(count)])
    if action == UNARY:
        most = rng.randint(0, 40)
        return action, most, rng.randint(0, most)
    if action == EXP_GOLOMB:
        return action, rng.randint(0, 5), rng.getrandbits(rng.randint(1, 24))
    return action, 0, 0


def random_states(rng):
    return {context: (rng.randrange(63), rng.randrange(2)) for context in range(8)}


def after_reset(slice_type, cabac_init_flag, qp):
    parser = Parser()
    parser.record["contexts"] = -1
    header = parser.record["slice"]
    header["type"], header["cabac_init"], header["qp"] = slice_type, cabac_init_flag, qp
    parser.run((RESET, 0))
    return parser


@pytest.mark.parametrize(
    ("slice_type", "cabac_init_flag", "init_type"),
    [(SLICE_I, 0, 0), (SLICE_P, 0, 1), (SLICE_P, 1, 2), (SLICE_B, 0, 2), (SLICE_B, 1, 1)],
)
def test_every_context_starts_by_the_formula_at_every_qp(slice_type, cabac_init_flag, init_type):
    values = contexts.INIT_VALUES[init_type].tolist()
    for qp in range(-12, 52):
        states = after_reset(slice_type, cabac_init_flag, qp).states
        assert states == [initial_state(value, qp) for value in values], qp


@pytest.mark.parametrize(
    ("context", "qp", "state"),
    [
        (contexts.CU_TRANSQUANT_BYPASS_FLAG, 37, (0, 1)),  # 154: m = 0, n = 64
        (contexts.SPLIT_CU_FLAG, 26, (0, 0)),  # 139: (-5 × 26 >> 4) + 72 = 63, as the shift rounds down
        (contexts.INTRA_CHROMA_PRED_MODE, 51, (55, 0)),  # 63: (-30 × 51 >> 4) + 104 = 8
        (contexts.INTRA_CHROMA_PRED_MODE, -6, (40, 1)),  # the QP counts as 0
    ],
)
def test_worked_initial_states(context, qp, state):
    assert after_reset(SLICE_I, 0, qp).states[context] == state


@pytest.mark.parametrize("element", INIT_VALUES)
def test_an_element_has_the_init_values_of_its_table(element):
    first = getattr(contexts, element.upper())
    for row, values in zip(contexts.INIT_VALUES, INIT_VALUES[element], strict=True):
        assert row[first : first + len(values)].tolist() == values


def test_a_reset_clears_the_rice_statistics():
    assert after_reset(SLICE_I, 0, 26).record["contexts"][STAT_COEFF : STAT_COEFF + 4].tolist() == [0] * 4


@pytest.mark.parametrize("mps", [0, 1])
def test_both_bins_in_every_state_and_quarter_of_the_range(mps):
    for state in range(63):
        for quarter in range(4):
            narrow = [(TERMINATE, 0, 0)] * (32 * quarter + 5)  # each takes 2 from the range
            for value in (0, 1):
                script = [*narrow, (DECISION, 0, value), (BYPASS, 16, 0xB5C3)]
                assert_round_trip(script, {0: (state, mps)})


@pytest.mark.parametrize(
    "actions",
    [
        pytest.param([DECISION], id="context-coded"),
        pytest.param([BYPASS, LONG_BYPASS, WIDE], id="bypass"),
        pytest.param([UNARY, EXP_GOLOMB, DECISION], id="binarisations"),
        pytest.param([TERMINATE] * 9 + [DECISION], id="terminate"),
        pytest.param([DECISION] * 6 + [BYPASS, WIDE, UNARY, EXP_GOLOMB, TERMINATE, CHECK], id="mixed"),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_random_bins_come_back(actions, seed):
    rng = random.Random(seed)
    assert_round_trip([random_step(rng, rng.choice(actions)) for _ in range(2000)], random_states(rng))


def test_the_longest_peek_is_exact_with_every_range():
    """All ones is the largest dividend, where a rounded reciprocal errs most."""
    count = cabac.LONG_PEEK_BITS
    for steps in range(128):  # each terminating bin takes 2 from the range, and that first bin makes it odd
        for start in ([], [(DECISION, 0, 0)]):
            wide = [(WIDE, count, value) for value in (2**count - 1, 2**count - 2, 0, 2 ** (count - 1))]
            assert_round_trip([*start, *[(TERMINATE, 0, 0)] * steps, *wide], {0: (1, 0)})


def test_aligned_bypass_bins_come_back():
    """9.3.4.3.6."""
    rng = random.Random(0)
    actions = [DECISION, DECISION, DECISION, ALIGN, BYPASS] * 200
    assert_round_trip([random_step(rng, action) for action in actions], random_states(rng))


def test_decoding_starts_again_at_the_byte_after_a_terminating_bin():
    """As after PCM samples and tiles (9.3.2.5), however many bits were read ahead."""
    rng = random.Random(0)
    script = []
    for count in range(80):
        script += [
            random_step(rng, DECISION),
            ((LONG_BYPASS, WIDE)[count & 1], count // 2, rng.getrandbits(count // 2)),
        ]
        script += [(TERMINATE, 0, 1), (START, 0, 0)]
    assert_round_trip(script, random_states(rng))


def test_an_offset_above_509_is_refused():
    Parser(b"\xfe\xff").start()
    for data in (b"\xff\x00", b"\xff\x80"):
        with pytest.raises(BitstreamError, match="above 509"):
            Parser(data).start()


def test_an_offset_above_255_cannot_be_aligned():
    Parser(b"\x7f\xff").start().run((ALIGN, 0))
    with pytest.raises(BitstreamError, match="aligned bypass"):
        Parser(b"\x80\x00").start().run((ALIGN, 0))


@pytest.mark.parametrize("length", range(2, 10))
def test_data_ends_two_bytes_after_its_last(length):
    """Some encoders drop zero bytes at the end. Starting reads 9 bits, and a bypass bin one."""
    parser = Parser(b"\x55" * length).start()
    parser.run(*[(BYPASS, 1)] * (8 * (length + 2) - 9), (CHECK, 0))
    with pytest.raises(cabac.DataEndsError):
        parser.run((BYPASS, 1), (CHECK, 0))


def test_nothing_beyond_the_padding_is_read():
    assert Parser(bytes(5)).start().run(*[(BYPASS, 16), (WIDE, 46)] * 250) == [0] * 500


def test_an_endless_exp_golomb_prefix_stops_before_it_overflows():
    data = encode([(LONG_BYPASS, 200, 2**200 - 1), (TERMINATE, 0, 1)]).data
    (value,) = Parser(data).start().run((EXP_GOLOMB, 1))
    assert 2**16 < value < 2**33
