"""Vector code for Numba, which has no vector type.

A routine's Python runs once, when its caller is compiled, on `Value`s that write LLVM instructions. So
Python's own loops unroll and its own conditions specialise; `steps`, `when` and `cases` are left for run
time. Numba infers no types here, which keeps the first run short. Nothing is bounds-checked.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir

from hevcl.native.intrinsics import stack_slot
from hevcl.native.marks import Routine
from hevcl.native.values import Operand, Value

Option = TypeVar("Option", bound=int)
_I64 = ir.IntType(64)


def routine(write: Callable[..., Value | None]) -> Any:
    """Compiled code calls it with dtypes, which `write` gets as their bits, and with integers."""

    def emit(builder: Any, has_avx2: bool, bits: list[int], arguments: Any) -> Any:
        name = "_".join(map(str, [write.__module__, write.__name__, *bits]))
        function = builder.module.globals.get(name)
        if function is None:
            function = ir.Function(builder.module, ir.FunctionType(_I64, [_I64] * len(arguments)), name)
            function.linkage = "internal"
            own: Any = ir.IRBuilder(function.append_basic_block())
            own.has_avx2 = has_avx2
            result = write(*bits, *(Value(own, argument) for argument in function.args))
            own.ret(_I64(0) if result is None else result.ir)
        return builder.call(function, arguments)

    return Routine(write, emit)


class Variable:
    """A value that branches and loops may replace."""

    def __init__(self, initial: Value) -> None:
        self._initial, self._place = initial, stack_slot(initial.builder, initial.ir.type)
        self.value = initial

    @property
    def value(self) -> Value:
        return self._initial.made(self._initial.builder.load(self._place))

    @value.setter
    def value(self, value: Value) -> None:
        value.builder.store(value.ir, self._place)


def steps(start: Operand, stop: Value, step: Operand = 1, *, unrolls: bool = False) -> Iterator[Value]:
    """Like `range`, but the body runs at least once. Unrolling, which compiles slowly, must be asked for."""
    b, index = stop.builder, Variable(stop.like(start))
    body, after = b.append_basic_block(), b.append_basic_block()
    b.branch(body)
    b.position_at_end(body)
    yield index.value
    index.value += step
    again = b.cbranch((index.value < stop).ir, body, after)
    if not unrolls:
        hints = [b.module.add_metadata([f"llvm.loop.{name}.disable"]) for name in ("unroll", "unswitch")]
        loop = ir.MDValue(b.module, [], str(len(b.module.metadata)))
        loop.operands = (loop, *hints)
        again.set_metadata("llvm.loop", loop)
    b.position_at_end(after)


@contextlib.contextmanager
def when(condition: Value) -> Iterator[None]:
    with condition.builder.if_then(condition.ir):
        yield


def cases(selector: Value, options: Iterable[Option]) -> Iterator[Option]:
    """The body is written for each option, and runs for the one that `selector` equals, or else the last."""
    b, (*listed, last) = selector.builder, options
    default, after = b.append_basic_block(), b.append_basic_block()
    switch = b.switch(selector.ir, default)
    for option in (*listed, last):
        block = default if option == last else b.append_basic_block()
        if option != last:
            switch.add_case(selector.like(int(option)).ir, block)
        b.position_at_end(block)
        yield option
        b.branch(after)
    b.position_at_end(after)


def both_ways(condition: Value) -> Iterator[bool]:
    return cases(condition, (True, False))


def scratch(beside: Value, nbytes: int) -> Value:
    """The address of so many bytes on the routine's stack. They hold anything."""
    slot = stack_slot(beside.builder, ir.ArrayType(ir.IntType(8), nbytes))
    slot.align = 64
    return beside.made(beside.builder.ptrtoint(slot, _I64))


def table(beside: Value, numbers: Any, bits: int) -> Value:
    """The address of these numbers, as constants of the routine."""
    b, data = beside.builder, bytearray(np.asarray(numbers).astype(f"<i{bits // 8}").tobytes())
    kind = ir.ArrayType(ir.IntType(8), len(data))
    constant = ir.GlobalVariable(b.module, kind, b.module.get_unique_name("table"))
    constant.linkage, constant.global_constant, constant.initializer = "internal", True, kind(data)
    constant.align = 64
    return beside.made(b.ptrtoint(constant, _I64))
