"""Loading and storing parts of a plane in a vector routine, and picture construction (8.6.7)."""

from collections.abc import Iterator
from typing import NamedTuple

from hevcl.native.routines import cases, routine, steps
from hevcl.native.values import Operand, Value, add_saturated, clip, joined, load, pieces

LANES = 16  # of intermediate values, which then fill a register of AVX2


class Rows(NamedTuple):
    """The rows of a block in memory. `x` and the pitch count elements of `bits`."""

    address: Value
    pitch: Operand
    bits: int

    def at(self, x: Operand, y: Operand = 0) -> Value:
        return self.address + (y * self.pitch + x) * (self.bits // 8)

    def load(self, x: Operand, y: Operand, lanes: int = 0) -> Value:
        return load(self.at(x, y), self.bits, lanes)

    def store(self, x: Operand, y: Operand, value: Value) -> None:
        value.store(self.at(x, y))


class Square(NamedTuple):
    """A block is worked on in vectors of LANES or more: several rows of a small one, or one of a large."""

    size: int

    @property
    def height(self) -> int:
        return max(LANES // self.size, 1)

    @property
    def lanes(self) -> int:
        return self.size * self.height

    def rows(self, beside: Value) -> Iterator[Value]:
        return steps(0, beside.like(self.size), self.height, unrolls=self.size <= 8)

    def load(self, source: Rows, y: Value) -> Value:
        if source.pitch == self.size:
            return source.load(0, y, self.lanes)
        return joined([source.load(0, y + row, self.size) for row in range(self.height)])

    def store(self, target: Rows, y: Value, vector: Value) -> None:
        for row, part in enumerate(pieces(vector, self.size)):
            target.store(0, y + row, part)


def squares(log2_size: Value) -> Iterator[Square]:
    return (Square(1 << log2) for log2 in cases(log2_size, range(2, 6)))


def largest_sample(sample: int, depth: Value) -> Operand:
    return 255 if sample == 8 else (1 << depth) - 1


def construct(square: Square, predicted: Rows, residual: Rows, target: Rows, depth: Value) -> None:
    for y in square.rows(depth):
        prediction = square.load(predicted, y).to(residual.bits, is_unsigned=True)
        value = add_saturated(prediction, square.load(residual, y))
        square.store(target, y, clip(0, largest_sample(target.bits, depth), value).to(target.bits))


@routine
def add_residual(
    sample: int, work: int, address: Value, pitch: Value, residual: Value, log2_size: Value, depth: Value
) -> None:
    picture = Rows(address, pitch, sample)
    for square in squares(log2_size):
        construct(square, picture, Rows(residual, square.size, work), picture, depth)
