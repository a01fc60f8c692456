"""A photo as a track of one frame. If it is a grid, each tile is a picture of its own."""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np
import numpy.typing as npt

from hevcl.container.heif.track import Grid, ImageTrack
from hevcl.container.shape import Size
from hevcl.container.source import Source
from hevcl.limits import check_picture_size
from hevcl.sequence.frame_list import FrameList, Seconds
from hevcl.sequence.index import Index
from hevcl.sequence.layers import Layer, photo_layers
from hevcl.sequence.sequencer import Opening
from hevcl.sequence.track import Track
from hevcl.syntax.sps import Sps


class Photo(Track):
    def __init__(self, source: Source, image: ImageTrack, max_pixels: int | None) -> None:
        super().__init__(source, max_pixels, is_approximate=False)
        self._image = image

    def layers(self) -> tuple[Layer, ...]:
        return photo_layers(self._image.has_alpha, self._image.is_premultiplied)

    def frame_beside(self, base_offset: int, guess: int) -> int | None:
        return 0 if self.frame_list().has(0) else None


class TiledPhoto(Photo):
    def __init__(self, source: Source, image: ImageTrack, grid: Grid, max_pixels: int | None) -> None:
        super().__init__(source, image, max_pixels)
        self.grid = grid

    def check_support(self) -> None:
        self.opening()

    def frame_list(self) -> FrameList:
        return _JoinedFrame(self._index)

    def opening(self) -> Opening:
        check_picture_size(*self.grid.size, self._max_pixels)
        return replace(tile := self.coded_opening(), sps=_joined_sps(tile.sps, self.grid.size))

    def frame_of(self, picture: int) -> int:
        return 0

    def pictures_to_decode(self, frames: float) -> float:
        return self.source.estimated_pictures[0]


@lru_cache(maxsize=32)
def _joined_sps(tile: Sps, size: Size) -> Sps:
    """It describes a frame, and is of no use for decoding. An odd side keeps its last chroma."""
    width, height = size
    return replace(
        tile, width=width + width % 2, height=height + height % 2, crop=(0, width % 2, 0, height % 2)
    )


class _JoinedFrame(FrameList):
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
