"""The arithmetic decoder (9.3.2.5 and 9.3.4.3).

Residual coding keeps the decoder's three numbers in registers, and hands them around as an
`Engine`. Everything else uses the `read_` functions, which keep them in the parser.
"""

import numpy as np

from hevcl.entropy.contexts import CONTEXT_COUNT, INIT_VALUES, PACKED_STATES
from hevcl.entropy.state import CONTEXT_SLOTS, PARSER, PREDICTOR, STAT_COEFF
from hevcl.errors import BitstreamError
from hevcl.native.intrinsics import (
    address_of,
    choose,
    clip3,
    copy_bytes,
    field_address,
    is_below,
    leading_zeros,
    load64,
    load_big_endian32,
    load_big_endian64,
    load_early,
    multiply_high,
    rarely,
    shift_right,
)
from hevcl.native.marks import inlined, native
from hevcl.plan.records import SLICE_I, SLICE_P

# ivlCurrRange and ivlOffset are the top nine bits of two unsigned words. Below the offset lie the
# bits that were read ahead; the third number says how many there are beyond PEEK_BITS.
Engine = tuple[int, int, int]
_FRACTION = 55

PEEK_BITS = 16  # at least this many bits are always read ahead
LONG_PEEK_BITS = 46  # and after `topped_up`, at least this many
PADDING = 16  # zero bytes that must follow the data
# By range - 256. Rounded up, they give exact quotients of numbers of up to 55 bits.
_RECIPROCALS = np.array([-(-(1 << 64) // width) for width in range(256, 512)], np.int64)


class DataEndsError(BitstreamError):
    """Slice data runs out before its last CTB."""


@inlined
def load(s: PARSER) -> Engine:
    return s.range, s.value, s.spare


@inlined
def save(s: PARSER, engine: Engine) -> None:
    s.range, s.value, s.spare = engine


@inlined
def _refilled(s: PARSER, width: int, value: int, spare: int) -> Engine:
    if rarely(spare < 0):
        # Past the end this reads padding; `check_position` reports that after each CTB.
        value |= load_big_endian32(min(s.position, s.end)) << (_FRACTION - PEEK_BITS - 32 - spare)
        s.position += 4
        spare += 32
    return width, value, spare


@inlined
def topped_up(s: PARSER, engine: Engine) -> Engine:
    """Read ahead all the bytes that fit, with no branch. That spares most refills, which are mispredicted."""
    width, value, spare = engine
    ahead = 64 - _FRACTION + PEEK_BITS + spare
    value |= shift_right(load_big_endian64(min(s.position, s.end)), ahead & 63)  # its last bits come again
    added = (63 - ahead) & 56
    s.position += added >> 3
    return width, value, spare + added


@inlined
def decide(s: PARSER, engine: Engine, context: int, state: int) -> tuple[int, Engine]:
    """DecodeDecision, without a branch on the bin, which no predictor could learn.

    `state` is that of the context variable. Returns its next, whose lowest bit is the bin.
    """
    width, value, spare = engine
    successors = address_of(s) + (state & 0x7F0)
    after_mps, after_lps = load_early(successors), load_early(successors + 8)
    lps_width = (state << ((width >> 58) & 24)) & (255 << _FRACTION)
    width -= lps_width
    is_mps = is_below(value, width)
    value, width = choose(is_mps, value, value - width), choose(is_mps, width, lps_width)
    state = s.contexts[context] = choose(is_mps, after_mps, after_lps)
    shift = leading_zeros(width)
    return state, _refilled(s, width << shift, value << shift, spare - shift)


@inlined
def decision(s: PARSER, engine: Engine, context: int) -> tuple[int, Engine]:
    context &= CONTEXT_SLOTS - 1
    state, engine = decide(s, engine, context, s.contexts[context])
    return state & 1, engine


@inlined
def peek_bypass(engine: Engine, count: int) -> int:
    """Bypass bins are the digits of a long division, so one division gives as many as were read ahead."""
    width, value, _ = engine
    return multiply_high(shift_right(value, _FRACTION - count), _RECIPROCALS[width >> _FRACTION & 255])


@inlined
def skip_bypass(s: PARSER, engine: Engine, count: int, bins: int) -> Engine:
    width, value, spare = engine
    return _refilled(s, width, (value << count) - bins * width, spare - count)


@inlined
def aligned(engine: Engine) -> Engine:
    """9.3.4.3.6: the range becomes 256."""
    _, value, spare = engine
    if value < 0:
        raise BitstreamError("the arithmetic decoder's offset is too large for aligned bypass")
    return -(1 << 63), value, spare


@inlined
def bypass(s: PARSER, engine: Engine, count: int) -> tuple[int, Engine]:
    bins = peek_bypass(engine, count)
    return bins, skip_bypass(s, engine, count, bins)


@inlined
def read_bin(s: PARSER, context: int) -> int:
    value, engine = decision(s, load(s), context)
    save(s, engine)
    return value


@inlined
def read_bypass(s: PARSER, count: int) -> int:
    value, engine = bypass(s, load(s), count)
    save(s, engine)
    return value


@native
def read_long_bypass(s: PARSER, count: int) -> int:
    value = 0
    while count > 0:
        step = min(count, PEEK_BITS)
        value = (value << step) | read_bypass(s, step)
        count -= step
    return value


@native
def read_unary_bypass(s: PARSER, most: int) -> int:
    """Truncated unary (9.3.3.2)."""
    ones = 0
    while ones < most:
        step = min(most - ones, PEEK_BITS)
        bins = peek_bypass(load(s), step)
        run = leading_zeros(~(bins << (64 - step)))
        taken = min(run + 1, step)
        save(s, skip_bypass(s, load(s), taken, bins >> (step - taken)))
        ones += run
        if run < step:
            break
    return ones


@native
def read_exp_golomb(s: PARSER, order: int) -> int:
    """EGk (9.3.3.5). The prefix is cut short of overflow; callers check the value's range."""
    prefix = read_unary_bypass(s, 30)
    return (((1 << prefix) - 1) << order) + read_long_bypass(s, prefix + order)


@native
def read_terminate(s: PARSER) -> bool:
    """DecodeTerminate. After a 1, `position` is the next whole byte."""
    width, value, spare = load(s)
    width -= 2 << _FRACTION
    if not is_below(value, width):
        s.position -= (spare + PEEK_BITS) >> 3
        s.spare = -PEEK_BITS
        return True
    shift = leading_zeros(width)
    save(s, _refilled(s, width << shift, value << shift, spare - shift))
    return False


@inlined
def bit_position(s: PARSER) -> int:
    return 8 * s.position - s.spare - PEEK_BITS


@native
def check_position(s: PARSER) -> None:
    # Some encoders drop the last byte or two when they would be zero.
    if bit_position(s) > 8 * (s.end + 2):
        raise DataEndsError("slice data ends early")


@native
def start_engine(s: PARSER) -> None:
    save(s, _refilled(s, -2 << _FRACTION, 0, -9 - PEEK_BITS))  # a range of 510
    if not is_below(s.value, s.range):
        raise BitstreamError("the arithmetic decoder starts with an offset above 509")


@native
def reset_contexts(s: PARSER) -> None:
    """9.3.2.2."""
    init_type = 0
    if s.slice.type != SLICE_I:
        init_type = 1 if (s.slice.type == SLICE_P) != (s.slice.cabac_init != 0) else 2
    qp = clip3(0, 51, s.slice.qp)
    for index in range(CONTEXT_COUNT):
        value = INIT_VALUES[init_type, index]
        slope, offset = (value >> 4) * 5 - 45, ((value & 15) << 3) - 16
        state = clip3(1, 126, ((slope * qp) >> 4) + offset)
        s.contexts[index] = PACKED_STATES[2 * (63 - state) if state <= 63 else 2 * (state - 64) + 1]
    for index in range(4):
        s.contexts[STAT_COEFF + index] = 0
    if s.coding.first_predictor:
        first = s.coding.first_predictor
        copy_bytes(field_address(s, "contexts") + 8 * PREDICTOR, first, 8 * (1 + load64(first)))
