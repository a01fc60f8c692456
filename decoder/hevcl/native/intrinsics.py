"""Machine operations that Numba has no spelling for. Integers go in and come out as int64."""

from typing import Any, Protocol, cast, overload

import numpy as np
from llvmlite import ir

from hevcl.native.marks import Builtin, inlined, operation
from hevcl.native.records import AnyRecord, View

_I8, _I32, _I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_FALSE = ir.Constant(ir.IntType(1), 0)


def _pointer(builder: Any, address: Any, pointee: Any) -> Any:
    return builder.inttoptr(address, pointee.as_pointer())


def call_symbol(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(
        builder.module.globals.get(name) or ir.Function(builder.module, kind, name), arguments
    )


def stack_slot(builder: Any, kind: Any) -> Any:
    """A place on the stack. It is made at the function's start, so that a loop does not grow the stack."""
    start = ir.IRBuilder()
    start.position_at_start(builder.function.entry_basic_block)
    slot = start.alloca(kind)
    builder.position_at_end(builder.block)  # which may be that block
    return slot


def _clock(builder: Any) -> Any:
    result = stack_slot(builder, _I64)
    call_symbol(builder, "hevcl_clock", _I32, result, _I64(0))  # before Python 3.13 it has a second argument
    return builder.load(result)


def _copy(builder: Any, target: Any, source: Any, nbytes: Any) -> None:
    places = _pointer(builder, target, _I8), _pointer(builder, source, _I8)
    function = builder.module.declare_intrinsic("llvm.memcpy", [places[0].type, places[1].type, _I64])
    builder.call(function, [*places, nbytes, _FALSE])


def _clear(builder: Any, address: Any, nbytes: Any) -> None:
    place = _pointer(builder, address, _I8)
    builder.call(
        builder.module.declare_intrinsic("llvm.memset", [place.type, _I64]), [place, _I8(0), nbytes, _FALSE]
    )


def _load_big_endian(builder: Any, address: Any) -> Any:
    return builder.zext(builder.bswap(builder.load(_pointer(builder, address, _I32), align=1)), _I64)


def _multiply_high(builder: Any, left: Any, right: Any) -> Any:
    wide = ir.IntType(128)
    product = builder.mul(builder.zext(left, wide), builder.zext(right, wide))
    return builder.trunc(builder.lshr(product, wide(64)), _I64)


def _rarely(builder: Any, condition: Any) -> Any:
    bit = builder.trunc(condition, _FALSE.type)
    return builder.zext(call_symbol(builder, "llvm.expect.i1", _FALSE.type, bit, _FALSE), _I64)


def _divide(builder: Any, dividend: Any, divisor: Any) -> Any:
    return builder.zext(builder.udiv(builder.trunc(dividend, _I32), builder.trunc(divisor, _I32)), _I64)


def _choose(builder: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    choice = builder.select(builder.trunc(condition, _FALSE.type), if_true, if_false)
    choice.set_metadata("unpredictable", builder.module.add_metadata([]))
    return choice


choose = operation(3, _choose)  # a conditional move, which the compiler will not turn into a branch
is_below = operation(2, lambda b, left, right: b.zext(b.icmp_unsigned("<", left, right), _I64))  # unsigned
shift_right = operation(2, lambda b, value, count: b.lshr(value, count))  # unsigned
leading_zeros = operation(1, lambda b, value: b.ctlz(value, _FALSE))
trailing_zeros = operation(1, lambda b, value: b.cttz(value, _FALSE))
count_ones = operation(1, lambda b, value: b.ctpop(value))
# Call it in a function whose loop needs all registers, which it might not get within its caller.
keep_out_of_line = operation(0, lambda b: b.function.attributes.add("noinline"))
rarely = operation(1, _rarely)  # of a condition, so that what it guards is laid out of the way
multiply_high = operation(2, _multiply_high)  # the upper half of the unsigned product
divide32 = operation(2, _divide)  # unsigned

# These take addresses and check nothing: the caller has checked the range.
load_big_endian32 = operation(1, _load_big_endian)
load_big_endian64 = operation(1, lambda b, at: b.bswap(b.load(_pointer(b, at, _I64), align=1)))
load8 = operation(1, lambda b, address: b.zext(b.load(_pointer(b, address, _I8)), _I64))
load64 = operation(1, lambda b, address: b.load(_pointer(b, address, _I64), align=1))
store64 = operation(2, lambda b, address, value: b.store(value, _pointer(b, address, _I64), align=1))
# The compiler would turn a choice between two loads into a load after the choice, which takes longer.
load_early = operation(1, lambda b, address: b.load_atomic(_pointer(b, address, _I64), "monotonic", 8))
load_acquire = operation(1, lambda b, address: b.load_atomic(_pointer(b, address, _I64), "acquire", 8))
store_release = operation(2, lambda b, at, value: b.store_atomic(value, _pointer(b, at, _I64), "release", 8))
fetch_and_add = operation(
    2, lambda b, at, value: b.atomic_rmw("add", _pointer(b, at, _I64), value, "monotonic")
)
copy_bytes = operation(3, _copy)
clear_bytes = operation(2, _clear)

move_bytes = operation(3, lambda b, to, source, nbytes: call_symbol(b, "memmove", _I64, to, source, nbytes))
bytes_differ = operation(
    3, lambda b, x, y, nbytes: b.sext(call_symbol(b, "memcmp", _I32, x, y, nbytes), _I64)
)
# A C function of four words, by its address.
call_function = operation(
    5, lambda b, function, *words: b.call(_pointer(b, function, ir.FunctionType(_I64, [_I64] * 4)), words)
)

# CPython's own clock and allocator work without the GIL. The allocator gives 0 if it has no memory.
perf_counter_ns = operation(0, _clock)
allocate_zeros = operation(1, lambda b, nbytes: call_symbol(b, "hevcl_calloc", _I64, _I64(1), nbytes))
reallocate = operation(2, lambda b, address, nbytes: call_symbol(b, "hevcl_realloc", _I64, address, nbytes))
free = operation(1, lambda b, address: call_symbol(b, "hevcl_free", ir.VoidType(), address))


class _RecordAt(Protocol):
    def __call__(self, address: int, kind: type[AnyRecord], /) -> AnyRecord: ...


class _ArrayAt(Protocol):
    @overload
    def __call__(self, address: int, count: int, kind: type[AnyRecord], /) -> View[AnyRecord]: ...
    @overload
    def __call__(self, address: int, count: int, kind: np.dtype[Any], /) -> Any: ...


record_at = cast(_RecordAt, Builtin("record_at"))
array_at = cast(_ArrayAt, Builtin("array_at"))  # a bounds-checked view of memory that the caller keeps alive
# size_of(kind), address_of(record) and field_address(record, "name")
size_of: Any = Builtin("size_of")
address_of: Any = Builtin("address_of")
field_address: Any = Builtin("field_address")
numpy_at: Any = Builtin("numpy_at")  # like `array_at`, but with a shape and slices; it cannot be returned
# Calls what `entry_address` gives. Such an entry point is compiled only if Python asks for it.
call_entry: Any = Builtin("call_entry")


@inlined
def clip3(low: int, high: int, value: int) -> int:
    return min(max(value, low), high)


@inlined
def copy_record(target: AnyRecord, source: AnyRecord, kind: type[AnyRecord]) -> None:
    copy_bytes(address_of(target), address_of(source), size_of(kind))
