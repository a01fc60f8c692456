"""RGBA: an alpha plane, taken through the same crop, turn and size as its colours."""

import dataclasses

import numpy as np

from hevcl.output.rgb import to_rgb
from hevcl.plan.layout import Samples
from hevcl.stages.conversion import UINT16, VALUE_TYPES, Original, RgbOptions


def with_alpha(
    rgb: Samples,
    alpha: tuple[Samples, int] | None,
    is_premultiplied: bool,
    original: Original,
    options: RgbOptions,
) -> Samples:
    """`alpha` is a plane and its bit depth; None is opaque. The result is never premultiplied."""
    axis, white = (
        0 if options.channels_first else 2,
        1 if rgb.dtype.kind == "f" else np.iinfo(rgb.dtype).max,
    )
    if alpha is None:
        return np.insert(rgb, 3, white, axis)
    as_coded = options._replace(dtype=rgb.dtype, sdr=False, matrix=None, full_range=None)
    opacity = to_rgb(*_fitted(*alpha, original), as_coded).take([0], axis)
    if is_premultiplied:
        straight = np.minimum(rgb * np.float32(white) / np.maximum(opacity, np.float32(1e-6)), white)
        rgb = (straight if white == 1 else np.rint(straight)).astype(rgb.dtype)
    return np.concatenate([rgb, opacity], axis)


def _fitted(plane: Samples, depth: int, original: Original) -> tuple[list[Samples], Original]:
    """As a grey picture of the colours' size."""
    colour = dataclasses.replace(original.colour, full_range=True)
    grey = original._replace(bit_depths=(depth, depth), colour=colour, has_chroma=False, shift_x=0, shift_y=0)
    (height, width), wanted = plane.shape, original.size[::-1]
    plane = plane.astype(VALUE_TYPES[depth > 8], copy=False)
    if (height, width) == wanted:
        return [plane], grey
    stretch = RgbOptions(
        size=wanted, dtype=VALUE_TYPES[UINT16], upright=False, sdr=False, channels_first=True
    )
    return [to_rgb([plane], grey._replace(size=(width, height)), stretch)[0]], grey._replace(
        bit_depths=(16, 16)
    )
