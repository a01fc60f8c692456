"""A picture's planes on the host, cropped to the conformance window."""

from functools import lru_cache
from typing import Any

import numpy as np

from hevcl.native.memory import Bytes
from hevcl.plan.layout import Samples
from hevcl.syntax.active_sets import layout_of
from hevcl.syntax.sps import Sps

View = tuple[
    tuple[int, int], np.dtype[Any], int, tuple[int, int]
]  # shape, type, and offset and strides in bytes


@lru_cache(maxsize=32)
def cropped_views(sps: Sps) -> list[View]:
    layout = layout_of(sps)
    left, right, top, bottom = sps.crop
    size, views = layout.sample_type.itemsize, []
    for origin, pitch, width, height in layout.planes:
        across, down = layout.width // width, layout.height // height
        shape = height - (top + bottom) // down, width - (left + right) // across
        offset = (origin + top // down * pitch + left // across) * size
        views.append((shape, layout.sample_type, offset, (pitch * size, size)))
    return views


def host_planes(samples: Bytes, sps: Sps) -> tuple[Samples, ...]:
    """Views, which keep the picture's memory from being reused."""
    return tuple(
        [
            np.ndarray(shape, dtype, samples, offset, strides)
            for shape, dtype, offset, strides in cropped_views(sps)
        ]
    )
