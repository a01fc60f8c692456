"""An entry point that takes the arithmetic decoder through steps."""

from hevcl.entropy import cabac
from hevcl.entropy.state import PARSER
from hevcl.native.intrinsics import numpy_at
from hevcl.native.marks import entry_point
from hevcl.native.records import INT64

RESET, START, DECISION, BYPASS, LONG_BYPASS, UNARY, EXP_GOLOMB, TERMINATE, ALIGN, CHECK, WIDE = range(11)


@entry_point(PARSER)
def run_steps(s, first_step, first_result, count):
    steps, results = numpy_at(first_step, (count, 2), INT64), numpy_at(first_result, count, INT64)
    for index in range(len(steps)):
        action, argument = steps[index, 0], steps[index, 1]
        if action == RESET:
            cabac.reset_contexts(s)
        elif action == START:
            cabac.start_engine(s)
        elif action == DECISION:
            results[index] = cabac.read_bin(s, argument)
        elif action == BYPASS:
            results[index] = cabac.read_bypass(s, argument)
        elif action == LONG_BYPASS:
            results[index] = cabac.read_long_bypass(s, argument)
        elif action == UNARY:
            results[index] = cabac.read_unary_bypass(s, argument)
        elif action == EXP_GOLOMB:
            results[index] = cabac.read_exp_golomb(s, argument)
        elif action == TERMINATE:
            results[index] = cabac.read_terminate(s)
        elif action == ALIGN:
            cabac.save(s, cabac.aligned(cabac.load(s)))
        elif action == WIDE:
            results[index], engine = cabac.bypass(s, cabac.topped_up(s, cabac.load(s)), argument)
            cabac.save(s, engine)
        else:
            cabac.check_position(s)
