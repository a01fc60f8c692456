"""A frame as RGB on the host, and the keywords that say how."""

import dataclasses
import operator
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from hevcl.container.shape import UPRIGHT
from hevcl.errors import UsageError
from hevcl.native.process import exit_gate
from hevcl.plan.layout import Samples
from hevcl.stages.colour import GBR
from hevcl.stages.conversion import VALUE_TYPES, Original, RgbOptions, conversion_for
from hevcl.stages.host.render import Renderer

Crop = tuple[int, int, int, int] | Literal["center"] | None

_LAYOUTS = ("NHWC", "NCHW")


def checked_rgb_options(
    *,
    crop: Any = None,
    size: Any = None,
    dtype: Any = None,
    upright: bool = True,
    sdr: bool = True,
    layout: str = "NHWC",
    alpha: bool = False,
    matrix: Any = None,
    full_range: bool | None = None,
) -> RgbOptions:
    if crop is not None and not (isinstance(crop, str) and crop == "center"):
        rule = 'crop must be "center", or x and y from 0 and a width and height from 1'
        crop = _whole_numbers(crop, (0, 0, 1, 1), rule)
    if matrix is not None:
        matrix = _whole_numbers([matrix], (0,), "matrix must be a code of H.273, from 0")[0]
    if full_range not in (None, True, False):
        raise UsageError(f"full_range must be True, False or None, not {full_range!r}")
    if size is not None:
        rule = "size must be a height and a width, or the shorter side, from 1"
        size = (
            _whole_numbers(size, (1, 1), rule) if np.iterable(size) else _whole_numbers([size], (1,), rule)[0]
        )
    if dtype is not None:
        name = dtype if isinstance(dtype, str) else getattr(dtype, "__name__", str(dtype))
        # PyTorch's types have these names after a dot.
        known = [each for each in VALUE_TYPES if each.name == name.rpartition(".")[2]]
        if not known:
            raise UsageError(f"dtype must be one of {', '.join(map(str, VALUE_TYPES))}, not {dtype!r}")
        dtype = known[0]
    if layout not in _LAYOUTS:
        raise UsageError(f"layout must be one of {', '.join(_LAYOUTS)}, not {layout!r}")
    return RgbOptions(
        crop, size, dtype, bool(upright), bool(sdr), layout == "NCHW", bool(alpha), matrix, full_range
    )


def _whole_numbers(given: Any, least: tuple[int, ...], rule: str) -> Any:
    try:
        numbers = tuple(operator.index(each) for each in given if not isinstance(each, bool))
    except TypeError:
        numbers = ()
    if len(numbers) != len(least) or any(map(operator.lt, numbers, least)):
        raise UsageError(f"{rule}, all whole numbers, not {given[0] if len(least) == 1 else given!r}")
    return numbers


def to_rgb(planes: Sequence[Samples], original: Original, options: RgbOptions, threads: int = 1) -> Samples:
    conversion = conversion_for(original, options)
    rgb = np.empty(conversion.shape, conversion.dtype)
    with exit_gate():
        Renderer(conversion).render(planes, rgb, threads)
    return rgb


def from_rgb(rgb: Samples, original: Original, options: RgbOptions) -> Samples:
    """The RGB of a frame that has been converted already, by the defaults."""
    if options._replace(alpha=False) == RgbOptions():
        return rgb
    is_moved = original.display_crop or original.orientation != UPRIGHT
    is_mapped = (
        conversion_for(original, RgbOptions()).curves
        is not conversion_for(original, RgbOptions(sdr=False)).curves
    )
    is_overruled = (options.matrix, options.full_range) != (None, None)
    if is_overruled or (is_moved and not options.upright) or (is_mapped and not options.sdr):
        raise UsageError(
            "the frame has only its upright SDR picture; for any other, decode with output='host'"
        )
    colour, depth = dataclasses.replace(original.colour, matrix=GBR, full_range=True), 8 * rgb.itemsize
    aspect = 1 / original.aspect if original.orientation.rotation % 180 else original.aspect
    described = Original((rgb.shape[1], rgb.shape[0]), (depth, depth), colour, aspect=aspect)
    planes = [np.ascontiguousarray(rgb[..., channel]) for channel in (1, 2, 0)]
    return to_rgb(planes, described, options._replace(sdr=False))
