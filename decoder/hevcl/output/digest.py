"""The md5 of a decoded stream: every frame in order, plane after plane, without padding."""

import hashlib
from collections.abc import Iterable

import numpy as np

from hevcl.plan.layout import Samples


def plane_bytes(plane: Samples) -> memoryview:
    """Samples are bytes, or 16-bit little endian."""
    return np.ascontiguousarray(plane, plane.dtype.newbyteorder("<")).reshape(-1).view(np.uint8).data


class Digest:
    def __init__(self) -> None:
        self._md5 = hashlib.md5(usedforsecurity=False)
        self.frames = 0

    def add(self, planes: Iterable[Samples]) -> None:
        self.frames += 1
        for plane in planes:
            self._md5.update(plane_bytes(plane))

    def hexdigest(self) -> str:
        return self._md5.hexdigest()
