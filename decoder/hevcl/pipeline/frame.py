"""A decoded frame, as the caller gets it."""

from functools import lru_cache
from typing import Any

import numpy as np

from hevcl.bitstream.sps import Sps
from hevcl.entropy.parameters import layout_of
from hevcl.layout import Samples
from hevcl.pipeline.picture import Picture

_View = tuple[tuple[int, int], int, tuple[int, int]]  # shape, offset and strides, in bytes


@lru_cache(maxsize=32)
def cropped_views(sps: Sps) -> list[_View]:
    """The conformance window of each plane."""
    layout = layout_of(sps)
    left, right, top, bottom = sps.crop
    size, views = layout.sample_type.itemsize, []
    for origin, pitch, width, height in layout.planes:
        across, down = layout.width // width, layout.height // height
        shape = height - (top + bottom) // down, width - (left + right) // across
        views.append((shape, (origin + top // down * pitch + left // across) * size, (pitch * size, size)))
    return views


def host_planes(picture: Picture) -> tuple[Samples, ...]:
    """Read-only views, which keep the picture's memory from being reused."""
    assert picture.on_host is not None
    memory: Any = picture.on_host.data.toreadonly()
    dtype = picture.layout.sample_type
    whole = np.frombuffer(memory, np.uint8)
    return tuple(
        [np.ndarray(shape, dtype, whole, *place) for shape, *place in cropped_views(picture.header.sps)]
    )


class Frame:
    """A picture, cropped to its conformance window."""

    def __init__(self, picture: Picture, index: int) -> None:
        self.planes = host_planes(picture) if picture.on_host is not None else ()
        self.index = index
        self.pts_seconds = picture.packet.pts_seconds if picture.packet else None
        self.corrupt = picture.corrupt
