"""Puts the pictures of a batch together as one array."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from hevcl.engine.stream import DecodedPicture
from hevcl.output.planes import host_planes
from hevcl.plan.layout import Samples
from hevcl.stages.conversion import Conversion
from hevcl.stages.host.render import Renderer


class BatchBuilder(Protocol):
    """Converts pictures into their slots of one array. All its conversions give the same shape and type."""

    def add(self, picture: DecodedPicture, conversion: Conversion, slots: Sequence[int]) -> None: ...
    def finish(self, conversion: Conversion) -> Any: ...


class HostBatchBuilder:
    def __init__(self, count: int, threads: int) -> None:
        self._count, self._threads = count, threads
        self._array: Samples | None = None
        self._renderers: dict[Conversion, Renderer] = {}

    def add(self, picture: DecodedPicture, conversion: Conversion, slots: Sequence[int]) -> None:
        array = self.finish(conversion)
        if conversion not in self._renderers:
            self._renderers = {conversion: Renderer(conversion)}
        self._renderers[conversion].render(
            host_planes(picture.samples, picture.sps), array[slots[0]], self._threads
        )
        for slot in slots[1:]:
            array[slot] = array[slots[0]]

    def finish(self, conversion: Conversion) -> Samples:
        if self._array is None:
            self._array = np.empty((self._count, *conversion.shape), conversion.dtype)
        return self._array
