"""Integers and vectors of integers, whose operators write LLVM instructions. See `routines.py` for their use.

Lanes are signed and wrap round. A scalar, or a Python number, beside a vector is spread over its lanes.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from llvmlite import ir

from hevcl.native.intrinsics import call_symbol

_I32, _I64 = ir.IntType(32), ir.IntType(64)


def kind(bits: int, lanes: int) -> Any:
    """No lanes make a scalar."""
    return ir.VectorType(ir.IntType(bits), lanes) if lanes else ir.IntType(bits)


def _matched(left: "Operand", right: "Operand") -> "tuple[Value, Value]":
    leader = left if isinstance(left, Value) and (left.lanes or not getattr(right, "lanes", 0)) else right
    assert isinstance(leader, Value)
    return leader.like(left), leader.like(right)


def _arithmetic(name: str, is_reflected: bool = False) -> "Callable[[Value, Operand], Value]":
    def apply(own: "Value", other: "Operand") -> "Value":
        left, right = _matched(other, own) if is_reflected else _matched(own, other)
        return own.made(getattr(own.builder, name)(left.ir, right.ir))

    return apply


def _comparison(sign: str) -> "Callable[[Value, Operand], Value]":
    def apply(own: "Value", other: "Operand") -> "Value":
        left, right = _matched(own, other)
        return own.made(own.builder.icmp_signed(sign, left.ir, right.ir))

    return apply


class Value:
    """A comparison gives lanes of one bit. `builder` is llvmlite's."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.ir = builder, value
        self.lanes: int = getattr(value.type, "count", 0)
        self.bits: int = (value.type.element if self.lanes else value.type).width

    __add__, __radd__ = _arithmetic("add"), _arithmetic("add", True)
    __sub__, __rsub__ = _arithmetic("sub"), _arithmetic("sub", True)
    __mul__, __rmul__ = _arithmetic("mul"), _arithmetic("mul", True)
    __lshift__, __rlshift__ = _arithmetic("shl"), _arithmetic("shl", True)
    __rshift__, __rrshift__ = _arithmetic("ashr"), _arithmetic("ashr", True)
    __and__, __or__, __xor__ = _arithmetic("and_"), _arithmetic("or_"), _arithmetic("xor")
    __lt__, __le__, __gt__, __ge__ = _comparison("<"), _comparison("<="), _comparison(">"), _comparison(">=")
    equals, differs = _comparison("=="), _comparison("!=")
    unsigned_shift = _arithmetic("lshr")

    def __neg__(self) -> "Value":
        return 0 - self

    def __invert__(self) -> "Value":
        return self ^ -1

    def __abs__(self) -> "Value":
        return where(self < 0, -self, self)

    def __bool__(self) -> bool:
        raise TypeError("a value is not known while its routine is being written; use `when` or `where`")

    def __getitem__(self, lanes: slice | Iterable[int]) -> "Value":
        return shuffled(self, self, range(self.lanes)[lanes] if isinstance(lanes, slice) else lanes)

    def made(self, value: Any) -> "Value":
        return Value(self.builder, value)

    def lane(self, index: int) -> "Value":
        return self.made(self.builder.extract_element(self.ir, _I32(index)))

    def like(self, other: "Operand | Sequence[int]") -> "Value":
        """`other` in the type of this one."""
        if isinstance(other, Value):
            if other.lanes or not self.lanes:
                return other if other.lanes else other.to(self.bits)
            return other.to(self.bits).spread(self.lanes)
        if self.lanes:
            return self.constant(self.bits, [other] * self.lanes if isinstance(other, int) else other)
        return self.made(self.ir.type(other))

    def constant(self, bits: int, lanes: Iterable[int]) -> "Value":
        numbers = [int(number) for number in lanes]
        return self.made(ir.Constant(kind(bits, len(numbers)), numbers))

    def spread(self, lanes: int) -> "Value":
        return gathered([self])[[0] * lanes]

    def to(self, bits: int, *, is_unsigned: bool = False) -> "Value":
        """The value with its lanes extended, or cut."""
        b = self.builder
        convert = b.trunc if bits < self.bits else b.zext if is_unsigned else b.sext
        return self.made(convert(self.ir, kind(bits, self.lanes)))

    def view(self, bits: int) -> "Value":
        """The same bytes in other lanes. All supported processors are little endian."""
        return self.made(self.builder.bitcast(self.ir, kind(bits, self.bits * (self.lanes or 1) // bits)))

    def bit_mask(self) -> "Value":
        """The result of a comparison: a word with lane 0 in its lowest bit."""
        return self.made(self.builder.bitcast(self.ir, kind(self.lanes, 0))).to(64, is_unsigned=True)

    def store(self, address: "Value") -> None:
        self.builder.store(self.ir, self.builder.inttoptr(address.ir, self.ir.type.as_pointer()), align=1)


Operand = Value | int


def load(address: Value, bits: int, lanes: int = 0) -> Value:
    b = address.builder
    return address.made(b.load(b.inttoptr(address.ir, kind(bits, lanes).as_pointer()), align=1))


def shuffled(first: Value, second: Value, lanes: Iterable[int]) -> Value:
    """The lanes of `second` count on from those of `first`."""
    return first.made(first.builder.shuffle_vector(first.ir, second.ir, first.constant(32, lanes).ir))


def joined(parts: Sequence[Value]) -> Value:
    """Equal vectors, a power of two of them, as one."""
    if len(parts) == 1:
        return parts[0]
    low, high = joined(parts[: len(parts) // 2]), joined(parts[len(parts) // 2 :])
    return shuffled(low, high, range(2 * low.lanes))


def pieces(vector: Value, lanes: int) -> list[Value]:
    return [vector[start : start + lanes] for start in range(0, vector.lanes, lanes)]


def gathered(scalars: Sequence[Value]) -> Value:
    vector = ir.Constant(kind(scalars[0].bits, len(scalars)), ir.Undefined)
    for index, scalar in enumerate(scalars):
        vector = scalar.builder.insert_element(vector, scalar.ir, _I32(index))
    return scalars[0].made(vector)


def where(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    if not isinstance(if_true, Value) and not isinstance(if_false, Value):
        if_true = condition.made(_I64(if_true))
    if_true, if_false = _matched(if_true, if_false)
    if condition.lanes and not if_true.lanes:
        if_true, if_false = if_true.spread(condition.lanes), if_false.spread(condition.lanes)
    return condition.made(condition.builder.select(condition.ir, if_true.ir, if_false.ir))


def _suffix(value: Value) -> str:
    return f"v{value.lanes}i{value.bits}" if value.lanes else f"i{value.bits}"


def _intrinsic(name: str) -> Callable[[Operand, Operand], Value]:
    def apply(first: Operand, second: Operand) -> Value:
        left, right = _matched(first, second)
        return left.made(
            call_symbol(left.builder, f"{name}.{_suffix(left)}", left.ir.type, left.ir, right.ir)
        )

    return apply


minimum, maximum = _intrinsic("llvm.smin"), _intrinsic("llvm.smax")
add_saturated = _intrinsic("llvm.sadd.sat")


def clip(low: Operand, high: Operand, value: Value) -> Value:
    return minimum(maximum(value, low), high)


def saturated(value: Value, bits: int) -> Value:
    return clip(-(1 << bits - 1), (1 << bits - 1) - 1, value).to(bits)


def leading_zeros(value: Value) -> Value:
    """No lane may be 0."""
    name, is_never_zero = f"llvm.ctlz.{_suffix(value)}", ir.IntType(1)(1)
    return value.made(call_symbol(value.builder, name, value.ir.type, value.ir, is_never_zero))


def total(vector: Value) -> Value:
    name = f"llvm.vector.reduce.add.{_suffix(vector)}"
    return vector.made(call_symbol(vector.builder, name, vector.ir.type.element, vector.ir))


def prefetch(address: Value) -> None:
    pointer = address.builder.inttoptr(address.ir, ir.IntType(8).as_pointer())
    call_symbol(address.builder, "llvm.prefetch.p0", ir.VoidType(), pointer, _I32(0), _I32(3), _I32(1))
