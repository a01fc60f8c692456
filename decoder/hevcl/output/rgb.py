"""Planes to RGB on the host. cl/rgb.cl gives the same bytes."""

from collections.abc import Sequence

import numpy as np

from hevcl.plan.layout import Samples
from hevcl.stages.colour import arithmetic, rgb_weights, usual_matrix

_SAMPLES_A_STRIP = 1 << 16  # so that the sums stay in the cache


def to_rgb(planes: Sequence[Samples], bit_depths: tuple[int, int], matrix: int, full_range: bool) -> Samples:
    """Height × width × 3, as uint8 for 8-bit planes, and otherwise as uint16 from 0 to 65535.

    `matrix` is matrix_coeffs of H.273; if it is unspecified, the picture's size decides. A chroma
    sample serves all the luma samples that it covers. Primaries and transfer curve stay as they are.
    """
    luma, *chroma = planes
    height, width = luma.shape
    depths = (bit_depths[0], bit_depths[1 if chroma else 0])
    weights = rgb_weights(depths, usual_matrix(matrix, width, height) if chroma else None, bool(full_range))
    rgb_type, sum_type, shift = arithmetic(depths)
    black, white = sum_type.type(0), sum_type.type(np.iinfo(rgb_type).max)
    shift_x = int(bool(chroma) and chroma[0].shape[1] < width)
    shift_y = int(bool(chroma) and chroma[0].shape[0] < height)

    rgb = np.empty((height, width, 3), rgb_type)
    rows = 2 * (_SAMPLES_A_STRIP // (2 * width) + 1)
    for top in range(0, height, rows):
        y = luma[top : top + rows].astype(sum_type)
        strips = [plane[top >> shift_y : (top + rows) >> shift_y] for plane in chroma]
        if shift_x:
            strips = [np.stack([strip, strip], 2).reshape(len(strip), -1)[:, :width] for strip in strips]
        strips = [strip.astype(sum_type) for strip in strips]
        for channel, (luma_weight, *chroma_weights, constant) in enumerate(weights):
            terms = [weight * strip for weight, strip in zip(chroma_weights, strips, strict=False) if weight]
            total, rest = luma_weight * y, sum(terms, constant)
            if shift_y and terms:
                total[::2] += rest
                total[1::2] += np.asarray(rest)[: len(total) // 2]
            else:
                total += rest
            total >>= shift
            rgb[top : top + rows, :, channel] = total.clip(black, white, out=total)
    return rgb
