"""Vector routines for sample adaptive offset (8.7.3.2).

Samples have their top bit flipped, so that signed comparisons order them, and saturation clips them.
"""

from collections.abc import Iterator

from hevcl.native.routines import cases, routine, steps
from hevcl.native.values import Value, add_saturated, load, minimum, where
from hevcl.stages.host.blocks import Rows, largest_sample

PITCH = 64  # of a result
_VECTOR_BITS = 256


def _places(sample: int, width: Value, height: Value) -> Iterator[tuple[Value, Value]]:
    return ((x, y) for y in steps(0, height) for x in steps(0, width, _VECTOR_BITS // sample))


def _flipped(value: Value) -> Value:
    return value ^ (-1 << value.bits - 1)


def _offsets(sample: int, address: Value) -> list[Value]:
    return [load(address + 2 * index, 16).to(sample).spread(_VECTOR_BITS // sample) for index in range(4)]


def _with_offset(flipped: Value, offset: Value, depth: Value) -> Value:
    largest = _flipped(flipped.like(largest_sample(flipped.bits, depth)))
    return _flipped(minimum(add_saturated(flipped, offset), largest))


def _chosen(index: Value, indices: tuple[int, ...], offsets: list[Value]) -> Value:
    first, second, third, fourth = (
        index.equals(at).to(index.bits) & offset for at, offset in zip(indices, offsets, strict=True)
    )
    return (first | second) | (third | fourth)


@routine
def band_offset(
    sample: int,
    result: Value,
    source: Value,
    pitch: Value,
    width: Value,
    height: Value,
    position: Value,
    listed: Value,
    depth: Value,
) -> None:
    offsets = _offsets(sample, listed)
    for x, y in _places(sample, width, height):
        samples = Rows(source, pitch, sample).load(x, y, offsets[0].lanes)
        band = (samples.unsigned_shift(3 if sample == 8 else depth - 5) - position) & 31
        value = _with_offset(_flipped(samples), _chosen(band, (0, 1, 2, 3), offsets), depth)
        Rows(result, PITCH, sample).store(x, y, value)


@routine
def edge_offset(
    sample: int,
    result: Value,
    source: Value,
    one: Value,
    other: Value,
    pitch: Value,
    width: Value,
    height: Value,
    usable: Value,
    listed: Value,
    depth: Value,
) -> None:
    """`one` and `other` are the first sample's neighbours.

    `usable` has a bit each for the first column, those between and the last: both neighbours may be read.
    """
    offsets, lanes = _offsets(sample, listed), _VECTOR_BITS // sample
    for x in steps(0, width, lanes):
        column = offsets[0].like(range(lanes)) + x
        bit = where(column.equals(0), 1, where(column.equals(width - 1), column.like(4), 2))
        own = [where((bit & usable).differs(0), offset, 0) for offset in offsets]
        for y in steps(0, height):
            middle, *sides = (
                _flipped(Rows(at, pitch, sample).load(x, y, lanes)) for at in (source, one, other)
            )
            first, second = ((middle < side).to(sample) - (middle > side).to(sample) for side in sides)
            value = _with_offset(middle, _chosen(first + second, (-2, -1, 1, 2), own), depth)
            Rows(result, PITCH, sample).store(x, y, value)


@routine
def copy_block(
    sample: int,
    target: Value,
    target_pitch: Value,
    source: Value,
    source_pitch: Value,
    width: Value,
    height: Value,
) -> None:
    """The width is a multiple of four."""
    most = _VECTOR_BITS // sample
    for lanes in cases(minimum(width & -width, most), [lanes for lanes in (32, 16, 8, 4) if lanes <= most]):
        for y in steps(0, height):
            for x in steps(0, width, lanes):
                Rows(target, target_pitch, sample).store(
                    x, y, Rows(source, source_pitch, sample).load(x, y, lanes)
                )
