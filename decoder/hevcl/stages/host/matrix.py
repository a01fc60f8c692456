"""One row of planes to packed RGB, with the weights of colour.py."""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np

from hevcl.native.intrinsics import array_at, clip3, field_address, record_at
from hevcl.native.records import Array, Record
from hevcl.native.routines import cases, routine, steps
from hevcl.native.simd import split, woven
from hevcl.native.values import Value, clip, joined, load, shuffled, where
from hevcl.stages.colour import fraction_bits
from hevcl.stages.conversion import RGB_PARAMETERS


class ROW(Record):
    parameters: int
    shift_x: int
    planes: Annotated[Array[int], 3]


_RUN = 16  # pixels
_WHOLE, _SUBSAMPLED, _SUBSAMPLED_YCBCR = range(3)


@routine
def _convert(
    bits: int,
    sum_bits: int,
    value_bits: int,
    luma: Value,
    cb: Value,
    cr: Value,
    shift_x: Value,
    weights: Value,
    to: Value,
    count: Value,
) -> None:
    """Of whole runs. Vectors are split, so that a subsampled chroma term serves both halves."""

    def whole(plane: Value, x: Value) -> Value:
        return split(load(plane + x * (bits // 8), bits, _RUN).to(16, is_unsigned=True)).to(sum_bits)

    def halved(plane: Value, x: Value) -> Value:
        return load(plane + (x >> 1) * (bits // 8), bits, _RUN // 2).to(sum_bits, is_unsigned=True)

    shift = fraction_bits(sum_bits, value_bits)
    rows = [[load(weights + 32 * row + 8 * at, 64) for at in range(4)] for row in range(3)]
    (of_y, red_of_blue, _, _), (green_of_y, *_), (blue_of_y, _, blue_of_red, _) = rows
    is_ycbcr = of_y.equals(green_of_y) & of_y.equals(blue_of_y) & (red_of_blue | blue_of_red).equals(0)
    for form in cases(where(is_ycbcr, 2 * shift_x, shift_x), (_WHOLE, _SUBSAMPLED, _SUBSAMPLED_YCBCR)):
        for x in steps(0, count, _RUN):
            y, (blue, red) = whole(luma, x), ((whole if form == _WHOLE else halved)(p, x) for p in (cb, cr))
            channels = []
            for channel, (own_of_y, of_blue, of_red, constant) in enumerate(rows):
                terms = [blue * of_blue, red * of_red]
                if form == _SUBSAMPLED_YCBCR:  # half of the products are 0, or the same for all channels
                    own_of_y, terms = of_y, (terms[1:], terms, terms[:1])[channel]
                rest = sum(terms, constant)
                total = (y * own_of_y + (rest if form == _WHOLE else joined([rest, rest])) >> shift).to(32)
                if value_bits == 8:
                    channels.append(clip(0, 255, woven(total)).to(8))
                else:
                    channels.append(woven(clip(0, 65535, total)))
            order = [pixel + channel * _RUN for pixel in range(_RUN) for channel in range(3)]
            packed = shuffled(joined(channels[:2]), joined([channels[2]] * 2), order)
            packed.store(to + x * (3 * value_bits // 8))


def convert_row(sample: np.dtype[Any], total: np.dtype[Any], value: np.dtype[Any]) -> Callable[..., int]:
    def run(address: int, to: int, count: int) -> int:
        row = record_at(address, ROW)
        r, planes, in_runs = record_at(row.parameters, RGB_PARAMETERS), row.planes, count & -_RUN
        weights = field_address(r, "weights")
        if in_runs:
            luma, cb, cr = planes[0], planes[1], planes[2]
            _convert(sample, total, value, luma, cb, cr, row.shift_x, weights, to, in_runs)
        for x in range(in_runs, count):
            for channel in range(3):
                result = r.weights[4 * channel + 3]
                for plane in range(3):
                    at = x >> row.shift_x if plane else x
                    result += r.weights[4 * channel + plane] * array_at(planes[plane], count, sample)[at]
                array_at(to, 3 * count, value)[3 * x + channel] = clip3(0, r.white + 0, result >> r.shift)
        return 0

    return run
