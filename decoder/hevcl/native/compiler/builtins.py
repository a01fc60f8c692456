"""The functions of intrinsics.py that need Numba's types. Each returns its signature, and what writes it."""

import operator
from typing import Any

from llvmlite import ir
from numba.core import callconv, cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

from hevcl.native import core

_I64 = ir.IntType(64)


def _pointer(builder: Any, address: Any, pointee: Any) -> Any:
    return builder.inttoptr(address, pointee.as_pointer())


def _reinterpret(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    target = context.get_value_type(signature.return_type)
    return (builder.ptrtoint if target == _I64 else builder.inttoptr)(arguments[0], target)


def record_at(context: Any, address: Any, dtype: Any) -> Any:
    return dtype.dtype(types.int64, dtype), _reinterpret


def size_of(context: Any, dtype: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _I64(context.get_abi_sizeof(context.get_data_type(dtype.dtype)))

    return types.int64(dtype), generate


def field_address(context: Any, record: Any, name: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.add(builder.ptrtoint(arguments[0], _I64), _I64(record.offset(name.literal_value)))

    return (types.int64(record, name), generate) if isinstance(name, types.StringLiteral) else None


def numpy_at(context: Any, address: Any, shape: Any, dtype: Any) -> Any:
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


def address_of(context: Any, record: Any) -> Any:
    return types.int64(record), _reinterpret


def checked_call(context: Any, builder: Any, entry: Any, arguments: Any) -> Any:
    """Write a call of an entry point, whose exception is passed on."""
    result = builder.call(entry, arguments)
    with cgutils.if_unlikely(builder, builder.icmp_signed("<", result, _I64(core.LEAST_RESULT))):
        slot = context.call_conv._get_excinfo_argument(builder.function)
        builder.store(builder.inttoptr(builder.sub(result, _I64(core.FAILED)), slot.type.pointee), slot)
        builder.ret(callconv.RETCODE_USEREXC)
    return result


def call_entry(context: Any, function: Any, first: Any, second: Any, third: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        entry = _pointer(builder, arguments[0], ir.FunctionType(_I64, [_I64] * 3))
        return checked_call(context, builder, entry, arguments[1:])

    return types.int64(*[types.int64] * 4), generate


class _View(types.Type):
    """What `array_at` gives. Unlike an array it can be returned, and a negative index is an error."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"View({dtype})")


@register_model(_View)
class _ViewModel(models.StructModel):
    def __init__(self, manager: Any, view: _View) -> None:
        super().__init__(manager, view, [("address", types.int64), ("count", types.int64)])


def array_at(context: Any, address: Any, count: Any, dtype: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.make_anonymous_struct(builder, arguments[:2])

    return _View(dtype.dtype)(types.int64, types.int64, dtype), generate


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
