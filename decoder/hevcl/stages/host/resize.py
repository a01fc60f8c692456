"""One row of a resized plane: rows are blended first, as that takes whole vectors, and then columns."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hevcl.native.intrinsics import array_at, record_at
from hevcl.native.records import INT16, Record
from hevcl.native.routines import Variable, routine, steps
from hevcl.native.simd import multiply_pairs
from hevcl.native.values import Value, joined, load, minimum
from hevcl.stages.conversion import RGB_PARAMETERS
from hevcl.stages.resampling import BLENDED_BITS, FILTER_BITS, RESIZED_BITS, VECTOR


class RESIZING(Record):
    """The work of resizing one plane. `blended` has room for the plane's row, and a vector more."""

    parameters: int
    samples: int
    pitch: int
    is_chroma: int
    blended: int


_RUN = 32  # samples
_LAST_SHIFT = BLENDED_BITS + FILTER_BITS - RESIZED_BITS


@routine
def _blend(
    bits: int, source: Value, pitch: Value, weights: Value, taps: Value, shift: Value, to: Value, count: Value
) -> None:
    """Of at least one run. The last overlaps the one before it."""
    for start in steps(0, count, _RUN):
        x = minimum(start, count - _RUN)
        sums = Variable(x.constant(32, [0] * _RUN))
        for tap in steps(0, taps):
            samples = load(source + tap * pitch + x * (bits // 8), bits, _RUN).to(32, is_unsigned=True)
            sums.value += samples * load(weights + 2 * tap, 16).to(32, is_unsigned=True)
        (sums.value >> shift).to(16).store(to + 2 * x)


@routine
def _filter(blended: Value, table: Value, pitch: Value, to: Value, count: Value) -> None:
    for x in steps(0, count, VECTOR):
        rows = [table + 2 * pitch * (x + each) for each in range(VECTOR)]
        sources = [blended + 2 * load(row, 16).to(64) for row in rows]
        sums = [Variable(x.constant(32, [0] * (VECTOR // 2))) for _ in rows]
        for at in steps(0, 2 * pitch - 2, 2 * VECTOR):
            for total, row, source in zip(sums, rows, sources, strict=True):
                total.value += multiply_pairs(load(source + at, 16, VECTOR), load(row + 2 + at, 16, VECTOR))
        totals = joined([total.value for total in sums])
        while totals.lanes > VECTOR:
            totals = totals[::2] + totals[1::2]
        (totals + (1 << _LAST_SHIFT - 1) >> _LAST_SHIFT).to(16).store(to + 2 * x)


def resize_row(sample: np.dtype[Any]) -> Callable[[int, int, int], int]:
    size = sample.itemsize

    def run(address: int, y: int, to: int) -> int:
        job = record_at(address, RESIZING)
        r, across = record_at(job.parameters, RGB_PARAMETERS), 2 * job.is_chroma
        shift_x, shift = r.shift_x * job.is_chroma, r.depths[job.is_chroma] + FILTER_BITS - BLENDED_BITS
        left, taps = r.left >> shift_x, r.taps[across + 1] + 0
        count = (r.left + r.window_width - 1 >> shift_x) + 1 - left
        down = job.parameters + 2 * (r.filter_starts[across + 1] + y * r.filter_pitches[across + 1])
        weights = array_at(down, 1 + taps, INT16)
        source = job.samples + weights[0] * job.pitch + left * size
        if count >= _RUN:
            _blend(sample, source, job.pitch, down + 2, taps, shift, job.blended, count)
        for x in range(count if count < _RUN else 0):
            total = 0
            for tap in range(taps):
                total += weights[1 + tap] * array_at(source + tap * job.pitch, count, sample)[x]
            array_at(job.blended, count, INT16)[x] = total >> shift
        table = job.parameters + 2 * r.filter_starts[across]
        _filter(job.blended - 2 * left, table, r.filter_pitches[across], to, r.width)
        return 0

    return run
