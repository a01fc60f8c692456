"""A grid of tiles as the one frame that it is shown as."""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np
import numpy.typing as npt

from hevcl.container.shape import Size
from hevcl.sequence.frame_list import FrameList, Seconds
from hevcl.sequence.index import Index
from hevcl.syntax.sps import Sps


@lru_cache(maxsize=32)
def joined_sps(tile: Sps, size: Size) -> Sps:
    """It describes a frame, and is of no use for decoding. An odd side keeps its last chroma."""
    width, height = size
    return replace(
        tile, width=width + width % 2, height=height + height % 2, crop=(0, width % 2, 0, height % 2)
    )


class JoinedFrame(FrameList):
    def __init__(self, tiles: Index) -> None:
        self.name, self._tiles = tiles.name, tiles

    def __len__(self) -> int:
        return 1

    def has(self, frame: int) -> bool:
        return frame == 0

    def times(self, past: float = math.inf) -> Seconds:
        return np.zeros(1)

    def seconds(self, frame: int) -> float:
        return 0.0

    def keyframes(self) -> npt.NDArray[np.int64]:
        return np.zeros(1, np.int64)

    def last_duration(self) -> float:
        return 1.0

    def coded_bytes(self) -> int:
        return self._tiles.coded_bytes()
