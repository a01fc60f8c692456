"""Takes one row of packed 16-bit values through the tables and the matrix of stages/curves.py, in place.

Each step runs over a block of pixels before the next begins. Arithmetic can then use vectors, and no lookup
waits for the one before it.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from hevcl.native.records import offset_of
from hevcl.native.routines import both_ways, routine, scratch, steps
from hevcl.native.simd import has_avx2
from hevcl.native.values import Value, clip, leading_zeros, load, maximum, minimum, where
from hevcl.stages.curves import CURVES, GAIN_BITS, MANTISSA_BITS, MOST_LIGHT, WEIGHT_BITS

_BLOCK, _RUN = 128, 8  # pixels; a block's planes stay within a page of the stack


def _entry(curves: Value, name: str, index: Value | int = 0) -> Value:
    return load(curves + offset_of(CURVES, name) + 4 * index, 32)


def _place_of(product: Value, fraction_bits: int) -> Value:
    """Where a light is in the tables. It comes in 64 bits, with so many to drop."""
    light = clip(0, MOST_LIGHT << fraction_bits, product).unsigned_shift(fraction_bits).to(32)
    shift = 32 - MANTISSA_BITS - leading_zeros(light | 1 << MANTISSA_BITS - 1)
    return (shift << MANTISSA_BITS - 1) + (light >> shift)


def _weighted(weights: Sequence[Value], channels: Sequence[Value]) -> Value:
    first, *rest = (channel.to(64) * weight for channel, weight in zip(channels, weights, strict=True))
    return sum(rest, first)


def _plus_difference(curves: Value, luma: Value, value: Value, first: int) -> Value:
    difference = value - 32768
    weight = _entry(curves, "difference_weights", where(difference > 0, first + 1, first))
    return clip(0, 65535, luma + (difference * weight >> WEIGHT_BITS))


class _Block:
    """Planes of 32-bit numbers: three channels, and two for gains. A lookup replaces places with values."""

    def __init__(self, curves: Value, count: Value) -> None:
        self._curves, self._count = curves, count
        self._lanes = _RUN if has_avx2(curves) else 0  # SSE2 is slower than scalars at 64-bit products
        *self._channels, self._gains, self._more_gains = (scratch(curves, 4 * _BLOCK) for _ in range(5))

    def _runs(self) -> Iterator[tuple[Value, list[Value]]]:
        """Each run's offset in a plane, and its channels. The last run may reach past the count."""
        for at in steps(0, 4 * self._count, 4 * (self._lanes or 1)):
            yield at, [load(plane + at, 32, self._lanes) for plane in self._channels]

    def _look_up(self, name: str, plane: Value) -> None:
        for at in steps(plane, plane + 4 * self._count, 4, unrolls=True):
            _entry(self._curves, name, load(at, 32).to(64)).store(at)

    def read_light(self, row: Value) -> None:
        curves = self._curves
        light_step = _entry(curves, "light_step").to(64)
        for is_constant_luminance in both_ways(_entry(curves, "is_constant_luminance").differs(0)):
            for pixel in steps(0, self._count):
                x, y, z = (load(row + 6 * pixel + 2 * at, 16).to(64, is_unsigned=True) for at in range(3))
                if is_constant_luminance:
                    x, z = _plus_difference(curves, y, x, 0), _plus_difference(curves, y, z, 2)
                for channel, (signal, plane) in enumerate(zip((x, y, z), self._channels, strict=True)):
                    _entry(curves, "light", signal + channel * light_step).store(plane + 4 * pixel)

    def mix(self, has_gains: bool) -> None:
        """Leaves places, or lights if gains follow. Those lights fit in 32 bits."""
        matrix = [[_entry(self._curves, "matrix", 3 * line + at) for at in range(3)] for line in range(3)]
        for at, lights in self._runs():
            for weights, plane in zip(matrix, self._channels, strict=True):
                total = _weighted(weights, lights)
                mixed = (total >> WEIGHT_BITS).to(32) if has_gains else _place_of(total, WEIGHT_BITS)
                mixed.store(plane + at)

    def apply_gains(self) -> None:
        luma_weights = [_entry(self._curves, "luma_weights", at) for at in range(3)]
        for at, lights in self._runs():
            _place_of(_weighted(luma_weights, lights), WEIGHT_BITS).store(self._gains + at)
        self._look_up("gain_by_luminance", self._gains)
        for at, (red, green, blue) in self._runs():
            largest, gain = maximum(red, maximum(green, blue)), load(self._gains + at, 32, self._lanes)
            _place_of(largest.to(64) * gain.to(64), GAIN_BITS).store(self._more_gains + at)
        self._look_up("gain_by_largest", self._more_gains)
        for at, lights in self._runs():
            first, second = (
                load(plane + at, 32, self._lanes).to(64) for plane in (self._gains, self._more_gains)
            )
            gain = (first * second >> GAIN_BITS).to(32)
            for light, plane in zip(lights, self._channels, strict=True):
                _place_of(light.to(64) * gain.to(64), GAIN_BITS).store(plane + at)

    def write_signals(self, bits: int, row: Value) -> None:
        for pixel in steps(0, self._count):
            for channel, plane in enumerate(self._channels):
                signal = _entry(self._curves, "signal", load(plane + 4 * pixel, 32).to(64))
                signal.to(bits).store(row + (3 * pixel + channel) * (bits // 8))


@routine
def _apply(bits: int, curves: Value, row: Value, count: Value) -> None:
    for first in steps(0, count, _BLOCK):
        block = _Block(curves, minimum(count - first, _BLOCK))
        block.read_light(row + 6 * first)
        for has_gains in both_ways(_entry(curves, "has_gains").differs(0)):
            block.mix(has_gains)
            if has_gains:
                block.apply_gains()
        block.write_signals(bits, row + first * (3 * bits // 8))


def apply_curves(value: np.dtype[Any]) -> Callable[..., int]:
    """The row is left with values of this type, packed from its start."""

    def run(curves: int, row: int, count: int) -> int:
        _apply(value, curves, row, count)
        return 0

    return run
