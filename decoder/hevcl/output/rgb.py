"""A frame as RGB on the host, and the keywords that say how."""

import dataclasses
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from hevcl.errors import UsageError
from hevcl.native.process import exit_gate
from hevcl.plan.layout import Samples
from hevcl.stages.colour import GBR
from hevcl.stages.conversion import VALUE_TYPES, Original, Wishes, conversion_for
from hevcl.stages.host.render import Renderer

_LAYOUTS = ("NHWC", "NCHW")


def checked_wishes(
    crop: Any, size: Any, dtype: Any, upright: bool, sdr: bool, layout: str = "NHWC"
) -> Wishes:
    if crop is not None:
        crop = _whole_numbers(
            crop, (0, 0, 1, 1), "crop must be x and y from 0, and a width and height from 1"
        )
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
    return Wishes(crop, size, dtype, bool(upright), bool(sdr), layout == "NCHW")


def _whole_numbers(given: Any, least: tuple[int, ...], rule: str) -> Any:
    try:
        numbers = tuple(operator.index(each) for each in given if not isinstance(each, bool))
    except TypeError:
        numbers = ()
    if len(numbers) != len(least) or any(map(operator.lt, numbers, least)):
        raise UsageError(f"{rule}, all whole numbers, not {given[0] if len(least) == 1 else given!r}")
    return numbers


def to_rgb(planes: Sequence[Samples], original: Original, wishes: Wishes, threads: int = 1) -> Samples:
    conversion = conversion_for(original, wishes)
    rgb = np.empty(conversion.shape, conversion.dtype)
    with exit_gate():
        Renderer(conversion).render(planes, rgb, threads)
    return rgb


def as_planes(rgb: Samples, original: Original) -> tuple[list[Samples], Original]:
    """What is left of a frame that has been converted already."""
    colour, depth = dataclasses.replace(original.colour, matrix=GBR, full_range=True), 8 * rgb.itemsize
    described = original._replace(
        bit_depths=(depth, depth), colour=colour, has_chroma=True, shift_x=0, shift_y=0
    )
    return [np.ascontiguousarray(rgb[..., channel]) for channel in (1, 2, 0)], described
