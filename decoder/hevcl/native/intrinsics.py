"""Machine operations that Numba has no spelling for. Integers go in and come out as int64."""

import inspect
import operator
import sys
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from hevcl.native.jit import inlined

_I8, _I32, _I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_FALSE = ir.Constant(ir.IntType(1), 0)


def operation(arity: int, emit: Callable[..., Any]) -> Any:
    """A function for compiled code, whose LLVM instructions come from `emit(builder, *arguments)`."""
    signature = types.int64(*[types.int64] * arity)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = emit(builder, *arguments)
        return result if result is not None and result.type == _I64 else _I64(0)

    def typer(*arguments: Any) -> Any:
        return signature, generate

    parameters = [
        inspect.Parameter(f"a{index}", inspect.Parameter.POSITIONAL_OR_KEYWORD) for index in range(arity + 1)
    ]
    typer.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return intrinsic(typer)


def _pointer(builder: Any, address: Any, pointee: Any) -> Any:
    return builder.inttoptr(address, pointee.as_pointer())


def call_symbol(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _clock(builder: Any) -> Any:
    if sys.version_info < (3, 13):
        return call_symbol(builder, "_PyTime_GetPerfCounter", _I64)
    result = cgutils.alloca_once(builder, _I64)
    call_symbol(builder, "PyTime_PerfCounterRaw", _I32, result)
    return builder.load(result)


def _copy(builder: Any, target: Any, source: Any, nbytes: Any) -> None:
    cgutils.raw_memcpy(builder, _pointer(builder, target, _I8), _pointer(builder, source, _I8), nbytes, 1)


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
clear_bytes = operation(2, lambda b, address, nbytes: cgutils.memset(b, _pointer(b, address, _I8), nbytes, 0))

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
allocate_zeros = operation(1, lambda b, nbytes: call_symbol(b, "PyMem_RawCalloc", _I64, _I64(1), nbytes))
reallocate = operation(
    2, lambda b, address, nbytes: call_symbol(b, "PyMem_RawRealloc", _I64, address, nbytes)
)
free = operation(1, lambda b, address: call_symbol(b, "PyMem_RawFree", ir.VoidType(), address))


def _reinterpret(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    target = context.get_value_type(signature.return_type)
    return (builder.ptrtoint if target == _I64 else builder.inttoptr)(arguments[0], target)


def _record_at(context: Any, address: Any, dtype: Any) -> Any:
    return dtype.dtype(types.int64, dtype), _reinterpret


def _size_of(context: Any, dtype: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _I64(context.get_abi_sizeof(context.get_data_type(dtype.dtype)))

    return types.int64(dtype), generate


def _field_address(context: Any, record: Any, name: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.add(builder.ptrtoint(arguments[0], _I64), _I64(record.offset(name.literal_value)))

    return (types.int64(record, name), generate) if isinstance(name, types.StringLiteral) else None


def _numpy_at(context: Any, address: Any, shape: Any, dtype: Any) -> Any:
    lengths = types.UniTuple(types.int64, len(shape)) if isinstance(shape, types.BaseTuple) else types.int64
    kind = types.Array(dtype.dtype, getattr(lengths, "count", 1), "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element = context.get_data_type(dtype.dtype)
        sizes = [arguments[1]] if lengths == types.int64 else cgutils.unpack_tuple(builder, arguments[1])
        strides = [_I64(context.get_abi_sizeof(element))]
        for size in reversed(sizes[1:]):
            strides.insert(0, builder.mul(strides[0], size))
        array = context.make_array(kind)(context, builder)
        data = _pointer(builder, arguments[0], element)
        context.populate_array(
            array, data=data, shape=sizes, strides=strides, itemsize=strides[-1], meminfo=None
        )
        return array._getvalue()

    return kind(types.int64, lengths, dtype), generate


def _call_entry(context: Any, function: Any, first: Any, second: Any, third: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        convention, kinds = context.call_conv, signature.args[1:]
        callee = _pointer(builder, arguments[0], convention.get_function_type(types.int64, kinds))
        status, result = convention.call_function(builder, callee, types.int64, kinds, arguments[1:])
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return types.int64(*[types.int64] * 4), generate


# Calls what `jit.entry_address` gives, and passes its exceptions on. The two are compiled and cached apart.
call_entry: Any = intrinsic(_call_entry)
field_address: Any = intrinsic(prefer_literal=True)(_field_address)
numpy_at: Any = intrinsic(_numpy_at)  # like `array_at`, but with a shape and slices; it cannot be returned
record_at: Any = intrinsic(_record_at)
size_of: Any = intrinsic(_size_of)
address_of: Any = intrinsic(lambda context, record: (types.int64(record), _reinterpret))


class _View(types.Type):
    """What `array_at` gives. Unlike an array it can be returned, and a negative index is an error."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"View({dtype})")


@register_model(_View)
class _ViewModel(models.StructModel):
    def __init__(self, manager: Any, view: _View) -> None:
        super().__init__(manager, view, [("address", types.int64), ("count", types.int64)])


def _array_at(context: Any, address: Any, count: Any, dtype: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.make_anonymous_struct(builder, arguments[:2])

    return _View(dtype.dtype)(types.int64, types.int64, dtype), generate


# A bounds-checked view of memory that the caller keeps alive: array_at(address, count, dtype).
array_at: Any = intrinsic(_array_at)


def _element(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    index = context.cast(builder, arguments[1], signature.args[1], types.int64)
    with cgutils.if_unlikely(
        builder, builder.icmp_unsigned(">=", index, builder.extract_value(arguments[0], 1))
    ):
        context.call_conv.return_user_exc(builder, IndexError, ("an index is out of range",))
    first = _pointer(
        builder, builder.extract_value(arguments[0], 0), context.get_data_type(signature.args[0].dtype)
    )
    return builder.gep(first, [index])


@type_callable(operator.getitem)
def _type_getitem(context: Any) -> Any:
    return lambda view, index: view.dtype if isinstance(view, _View) else None


@type_callable(operator.setitem)
def _type_setitem(context: Any) -> Any:
    return lambda view, index, value: types.none if isinstance(view, _View) else None


@type_callable(len)
def _type_len(context: Any) -> Any:
    return lambda view: types.int64 if isinstance(view, _View) else None


@lower_builtin(operator.getitem, _View, types.Integer)
def _getitem(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return context.unpack_value(
        builder, signature.return_type, _element(context, builder, signature, arguments)
    )


@lower_builtin(operator.setitem, _View, types.Integer, types.Integer)
def _setitem(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    value = context.cast(builder, arguments[2], signature.args[2], signature.args[0].dtype)
    builder.store(value, _element(context, builder, signature, arguments))
    return context.get_dummy_value()


@lower_builtin(len, _View)
def _len(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.extract_value(arguments[0], 1)


@inlined
def clip3(low: int, high: int, value: int) -> int:
    return min(max(value, low), high)


@inlined
def copy_record(target: Any, source: Any, dtype: Any) -> None:
    copy_bytes(address_of(target), address_of(source), size_of(dtype))
