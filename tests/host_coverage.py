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

from hevcl.native import jit, routines, simd

HOST = "hevcl.stages.host"
taken, branches = np.zeros(1 << 14, np.uint8), {}
instances = itertools.count()


def mark(builder, *place):
    byte = ir.IntType(8)
    address = ir.IntType(64)(taken.ctypes.data + branches.setdefault(place, len(branches)))
    builder.store(byte(1), builder.inttoptr(address, byte.as_pointer()))


def mark_in_routine(builder):
    frames = [each for each in inspect.stack(0) if each.frame.f_globals["__name__"].startswith(HOST)]
    known = {
        name: value
        for each in frames
        for name, value in each.frame.f_locals.items()
        if type(value) in (int, bool)
    }
    mark(builder, builder.function.name, frames[0].lineno, known.__repr__(), next(instances))


def instrument():
    lower_block, cases, when = lowering.Lower.lower_block, routines.cases, routines.when
    load, save = jit._SourceKeyedCache.load_overload, jit._SourceKeyedCache.save_overload

    def marking_block(lower, block):
        if lower.fndesc.modname.startswith(HOST) and not isinstance(block.terminator, numba_ir.StaticRaise):
            label = next(label for label, each in lower.blocks.items() if each is block)
            mark(
                lower.builder,
                f"{lower.fndesc.modname}.{lower.fndesc.qualname.partition('_uint')[0]}",
                block.loc.line,
                label,
            )
        lower_block(lower, block)

    def marking_cases(selector, options):
        for option in cases(selector, options):
            mark_in_routine(selector.builder)
            yield option

    @contextlib.contextmanager
    def marking_when(condition):
        with when(condition):
            mark_in_routine(condition.builder)
            yield

    def unless_of_the_host(method):
        return lambda cache, *rest: (
            None if cache._function.__module__.startswith(HOST) else method(cache, *rest)
        )

    lowering.Lower.lower_block, routines.cases, routines.when = marking_block, marking_cases, marking_when
    jit._SourceKeyedCache.load_overload, jit._SourceKeyedCache.save_overload = map(
        unless_of_the_host, (load, save)
    )
    simd._has_avx2 = lambda value: False


if __name__ == "__main__":
    instrument()
    from hevcl.plan.layout import SampleFormat
    from twins import STEPS, cases, check_host

    for chroma, *depths in [
        (1, 8, 8, False),
        (3, 8, 8, False),
        (0, 8, 8, False),
        (1, 10, 10, False),
        (3, 12, 12, False),
        (1, 16, 16, True),
        (3, 16, 9, True),
    ]:
        for case, step in itertools.product(cases(SampleFormat(chroma, *depths)), STEPS):
            check_host(case, step)
    print(len(branches))
    for place, index in branches.items():
        if not taken[index]:
            print(*place)
