"""Where the samples of a picture lie in its buffer."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from hevcl.native.memory import PAGE, Bytes, round_up

Samples = npt.NDArray[Any]

# Stages load whole vectors, which may reach past the last sample, and on the host past a map's last entry.
_TAIL_BYTES, MAP_SLACK = 256, 64
SMALLEST_CTB = 16


class SampleFormat(NamedTuple):
    """All that the kernels are specialised for."""

    chroma_format: int  # ChromaArrayType
    bit_depth_luma: int
    bit_depth_chroma: int
    extended_precision: bool
    screen_content: bool = False

    @property
    def shift_x(self) -> int:
        return int(self.chroma_format in (1, 2))

    @property
    def shift_y(self) -> int:
        return int(self.chroma_format == 1)

    @property
    def sample_type(self) -> np.dtype[Any]:
        return np.dtype("u1" if self.bit_depth_luma == self.bit_depth_chroma == 8 else "u2")

    @property
    def residual_type(self) -> np.dtype[Any]:
        """Also the type of inter prediction's intermediate samples."""
        return np.dtype("i4" if max(self.bit_depth_luma, self.bit_depth_chroma) > 12 else "i2")


class PlaneLayout(NamedTuple):
    origin: int  # in samples, like the pitch
    pitch: int
    width: int
    height: int


class Layout:
    """Planes follow each other, with rows aligned for vector access and no border.

    Get one from `layout_for`. With `separate_planes`, three monochrome pictures share the buffer.
    """

    def __init__(self, width: int, height: int, sample_format: SampleFormat, separate_planes: bool) -> None:
        self.key = (width, height, sample_format, separate_planes)
        self.separate_planes = separate_planes
        self.width, self.height, self.format = width, height, sample_format
        self.sample_type = sample_format.sample_type
        pitch = round_up(width, 64)
        self.planes = [PlaneLayout(0, pitch, width, height)]
        self.samples = pitch * height
        shift_x, shift_y = sample_format.shift_x, sample_format.shift_y
        for _ in range(2 if sample_format.chroma_format or separate_planes else 0):
            plane = PlaneLayout(self.samples, pitch >> shift_x, width >> shift_x, height >> shift_y)
            self.planes.append(plane)
            self.samples += plane.pitch * plane.height
        self.nbytes = round_up(self.samples * self.sample_type.itemsize + _TAIL_BYTES, PAGE)
        residuals = self.samples << sample_format.screen_content  # with room for halves; see records.py
        self.residual_bytes = round_up(residuals * sample_format.residual_type.itemsize + _TAIL_BYTES, PAGE)
        self.mailbox_bytes = 8 + (2 * self.samples << sample_format.screen_content)  # see intra.cl
        # The edge and motion maps have an entry for each 4x4 luma samples, and cover whole CTBs.
        self.map_pitch = pitch // 4
        self.map_entries = self.map_pitch * round_up(height, 64) // 4

    def header_fields(self) -> dict[str, int]:
        """This layout as a plan's header states it."""
        luma, cb, cr = (self.planes * 3)[:3]
        return {
            **self.format._asdict(),
            "width": self.width,
            "height": self.height,
            "cb_origin": cb.origin,
            "cr_origin": cr.origin,
            "luma_pitch": luma.pitch,
            "chroma_pitch": cb.pitch,
            "map_pitch": self.map_pitch,
        }

    def fill_with_grey(self, memory: Bytes) -> None:
        """The middle of each plane's range, for when there is nothing to conceal with."""
        depths = self.format.bit_depth_luma, *[self.format.bit_depth_chroma] * 2
        for index, plane in enumerate(self.views(memory)):
            plane[:] = np.uint16(1 << (depths[0 if self.separate_planes else index] - 1))

    def views(self, memory: Bytes) -> list[Samples]:
        size = self.sample_type.itemsize
        return [
            np.ndarray((height, width), self.sample_type, memory, origin * size, (pitch * size, size))
            for origin, pitch, width, height in self.planes
        ]

    def map_view(self, entries: np.ndarray) -> np.ndarray:
        """A map by rows and columns of 4x4 samples, without its padding."""
        return entries.reshape(-1, self.map_pitch)[: self.height // 4, : self.width // 4]


layout_for = lru_cache(maxsize=64)(Layout)
