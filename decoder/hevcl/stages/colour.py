"""The matrices of H.273 as integers, so that the host and the kernel give the same RGB."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from hevcl.errors import UnsupportedError
from hevcl.stages.curves import CONSTANT_LUMINANCE
from hevcl.stages.resampling import RESIZED_BITS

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


def arithmetic(depth: int, rgb_depth: int | None = None) -> Arithmetic:
    """32 bits serve as long as the weights' rounding adds well under half a step."""
    rgb_bits = 8 if (rgb_depth or depth) == 8 else 16
    sum_bits = 32 if rgb_bits == 8 or depth <= 10 else 64
    return Arithmetic(
        np.dtype(f"u{rgb_bits // 8}"), np.dtype(f"i{sum_bits // 8}"), fraction_bits(sum_bits, rgb_bits)
    )


def fraction_bits(sum_bits: int, rgb_bits: int) -> int:
    return 28 if sum_bits == 64 else 20 if rgb_bits == 8 else 13


def usual_matrix(matrix: int, width: int, height: int) -> int:
    """Where the stream does not say, take BT.709 for high definition and BT.601 below, as players do."""
    if matrix != UNSPECIFIED:
        return matrix
    return BT709 if width >= 1280 or height > 576 else BT601


def _signal_weights(matrix: int) -> list[tuple[float, float, float]]:
    """R, G and B from the three planes' signals."""
    if matrix in (GBR, CONSTANT_LUMINANCE):  # with the latter, the curves go on from Cr, Y and Cb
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
    bit_depths: tuple[int, int], matrix: int | None, full_range: bool, sums: Arithmetic, is_resized: bool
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
    scales = [1 << RESIZED_BITS - depth if is_resized else 1 for depth in (luma, chroma, chroma)]
    zeros, units = (
        [code * scale for code, scale in zip(codes, scales, strict=True)]
        for codes in zip(like_luma(luma), second, second, strict=True)
    )

    white, rows = int(np.iinfo(sums.rgb_type).max) << sums.shift, []
    for signals in [(1.0, 0.0, 0.0)] * 3 if matrix is None else _signal_weights(matrix):
        weights = [round(white * signal / unit) for signal, unit in zip(signals, units, strict=True)]
        black = sum(weight * int(zero) for weight, zero in zip(weights, zeros, strict=True))
        middle = 32768 << sums.shift if matrix == CONSTANT_LUMINANCE and not signals[0] else 0
        rows.append((*weights, (1 << sums.shift - 1) - black + middle))
    return tuple(rows)
