"""The matrices of H.273 as integers, so that the host and the kernel give the same RGB."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from hevcl.errors import UnsupportedError
from hevcl.native.records import Record, new
from hevcl.plan.layout import Layout
from hevcl.stages.order import CONVERSION

GBR, BT709, UNSPECIFIED, BT601, YCGCO = 0, 1, 2, 6, 8

# Kr and Kb, by matrix_coeffs
_LUMA_WEIGHTS = {
    BT709: (0.2126, 0.0722),
    4: (0.30, 0.11),  # FCC
    5: (0.299, 0.114),  # BT.601, 625 lines
    BT601: (0.299, 0.114),
    7: (0.212, 0.087),  # SMPTE 240
    9: (0.2627, 0.0593),  # BT.2020, non-constant luminance
}
_REFUSED = {
    10: "BT.2020 constant luminance",
    11: "SMPTE ST 2085",
    12: "chromaticity-derived non-constant luminance",
    13: "chromaticity-derived constant luminance",
    14: "ICtCp",
    15: "IPT-C2",
    16: "YCgCo-Re",
    17: "YCgCo-Ro",
}


class Arithmetic(NamedTuple):
    """Sums have `shift` fractional bits, and room for four times the largest result."""

    rgb_type: np.dtype[Any]
    sum_type: np.dtype[Any]
    shift: int


def arithmetic(bit_depths: tuple[int, int]) -> Arithmetic:
    """32 bits serve as long as the weights' rounding adds well under half a step."""
    if max(bit_depths) == 8:
        return Arithmetic(np.dtype("u1"), np.dtype("i4"), 20)
    if max(bit_depths) <= 10:
        return Arithmetic(np.dtype("u2"), np.dtype("i4"), 13)
    return Arithmetic(np.dtype("u2"), np.dtype("i8"), 28)


def usual_matrix(matrix: int, width: int, height: int) -> int:
    """Where the stream does not say, take BT.709 for high definition and BT.601 below, as players do."""
    if matrix != UNSPECIFIED:
        return matrix
    return BT709 if width >= 1280 or height > 576 else BT601


def _signal_weights(matrix: int) -> list[tuple[float, float, float]]:
    """R, G and B from the three planes' signals."""
    if matrix == GBR:
        return [(0, 0, 1), (1, 0, 0), (0, 1, 0)]
    if matrix == YCGCO:
        return [(1, -1, 1), (1, 1, 0), (1, -1, -1)]
    if matrix not in _LUMA_WEIGHTS:
        name = _REFUSED.get(matrix, "reserved")
        raise UnsupportedError(f"cannot convert matrix_coeffs {matrix} ({name}) to RGB; use the planes")
    kr, kb = _LUMA_WEIGHTS[matrix]
    red, blue, kg = 2 * (1 - kr), 2 * (1 - kb), 1 - kr - kb
    return [(1, 0, red), (1, -blue * kb / kg, -red * kr / kg), (1, blue, 0)]


@lru_cache(maxsize=64)
def rgb_weights(
    bit_depths: tuple[int, int], matrix: int | None, full_range: bool
) -> tuple[tuple[int, ...], ...]:
    """For each of R, G and B: a weight for each plane, then a constant. No matrix means grey.

    A value is the weighted sum of the samples plus the constant, shifted down and clipped.
    """
    luma, chroma = bit_depths

    def like_luma(depth: int) -> tuple[int, float]:
        """The code of a zero signal, and the codes to a unit signal."""
        return (0, (1 << depth) - 1) if full_range else (16 << depth - 8, 219 << depth - 8)

    if matrix == GBR:
        second = like_luma(chroma)
    elif matrix == YCGCO:  # differences of R, G and B, so in luma's steps
        second = 1 << chroma - 1, like_luma(luma)[1] * 2.0 ** (chroma - luma)
    else:
        second = 1 << chroma - 1, (1 << chroma) - 1 if full_range else 224 << chroma - 8
    zeros = like_luma(luma)[0], second[0], second[0]
    units = like_luma(luma)[1], second[1], second[1]

    rgb_type, _, shift = arithmetic(bit_depths)
    white, rows = int(np.iinfo(rgb_type).max) << shift, []
    for signals in [(1.0, 0.0, 0.0)] * 3 if matrix is None else _signal_weights(matrix):
        weights = [round(white * signal / unit) for signal, unit in zip(signals, units, strict=True)]
        black = sum(weight * zero for weight, zero in zip(weights, zeros, strict=True))
        rows.append((*weights, (1 << shift - 1) - black))
    return tuple(rows)


def conversion_for(layout: Layout, crop: tuple[int, int, int, int], matrix: int, full_range: bool) -> Record:
    """What rgb.cl needs, unless the matrix is refused. `crop` is left, right, top and bottom."""
    (left, right, top, bottom), sample_format = crop, layout.format
    width, height = layout.width - left - right, layout.height - top - bottom
    depths = sample_format.bit_depth_luma, sample_format.bit_depth_chroma
    chosen = usual_matrix(matrix, width, height) if len(layout.planes) > 1 else None
    luma, cb, cr = (layout.planes * 3)[:3]
    corner = (top >> sample_format.shift_y) * cb.pitch + (left >> sample_format.shift_x)
    starts = luma.origin + top * luma.pitch + left, cb.origin + corner, cr.origin + corner
    return new(
        CONVERSION,
        place=(*starts, luma.pitch, cb.pitch, width, height),
        weights=tuple(weight for row in rgb_weights(depths, chosen, bool(full_range)) for weight in row),
        height=height,
        nbytes=height * width * 3 * arithmetic(depths)[0].itemsize,
    )
