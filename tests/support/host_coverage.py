"""A script: runs the host's twin tests with portable vectors, and prints each branch that none of them took.

A branch of Numba's code counts once for all formats. Each that a vector routine writes counts on its own.
"""

import contextlib
import inspect
import itertools

import numpy as np
from llvmlite import ir
from numba.core import ir as numba_ir
from numba.core import lowering

from hevcl.native import core, routines, simd, target
from hevcl.native.compiler.objects import compile_entry

HOST = "hevcl.stages.host"
taken, branches = np.zeros(1 << 14, np.uint8), {}
chosen = []  # the options of the cases that are being written


def mark(builder, *place):
    byte = ir.IntType(8)
    address = ir.IntType(64)(taken.ctypes.data + branches.setdefault(place, len(branches)))
    builder.store(byte(1), builder.inttoptr(address, byte.as_pointer()))


def mark_in_routine(builder, option):
    frames = [each for each in inspect.stack(0) if each.frame.f_globals["__name__"].startswith(HOST)]
    mark(builder, builder.function.name, tuple(each.lineno for each in frames), (*chosen, option))


def instrument():
    lower_block, cases, when = lowering.Lower.lower_block, routines.cases, routines.when
    find = core.find

    def marking_block(lower, block):
        if lower.fndesc.modname.startswith(HOST) and not isinstance(block.terminator, numba_ir.StaticRaise):
            label = next(label for label, each in lower.blocks.items() if each is block)
            mark(
                lower.builder,
                f"{lower.fndesc.modname}.{lower.fndesc.qualname}",
                block.loc.line,
                label,
            )
        lower_block(lower, block)

    def marking_cases(selector, options):
        for option in cases(selector, options):
            mark_in_routine(selector.builder, option)
            chosen.append(option)
            yield option
            chosen.pop()

    @contextlib.contextmanager
    def marking_when(condition):
        with when(condition):
            mark_in_routine(condition.builder, "when")
            yield

    def compiled_here(name):
        return compile_entry(name, target.cpu_level()) if name.module.startswith(HOST) else find(name)

    lowering.Lower.lower_block, routines.cases, routines.when = marking_block, marking_cases, marking_when
    core.find, simd.has_avx2 = compiled_here, lambda value: False


if __name__ == "__main__":
    instrument()
    from hevcl.plan.layout import SampleFormat
    from hevcl.study.kernels.case import steps_of
    from hevcl.study.kernels.random_cases import random_cases
    from tests.support.host_twins import check_host
    from tests.support.twins import SCREEN_FORMATS

    formats = [SampleFormat(chroma, depth, depth, False) for chroma in range(4) for depth in (8, 9, 10, 12)]
    formats += [SampleFormat(chroma, 16, depth, True) for chroma in range(4) for depth in (9, 12, 16)]
    formats += [SampleFormat(chroma, 8, 8, True) for chroma in range(4)]
    for sample_format in formats + SCREEN_FORMATS:
        for case, step in itertools.product(random_cases(sample_format), steps_of(sample_format)):
            check_host(case, step)
    # One thread never waits for the row above.
    missed = [
        place for place, index in branches.items() if not taken[index] and "await_columns" not in place[0]
    ]
    print(*missed, f"{len(missed)} of {len(branches)} branches were not taken", sep="\n")
    raise SystemExit(bool(missed))
