"""Launches the conversion to RGB, which gives the same bytes as the host's."""

import itertools
import struct
from typing import Any

import numpy as np

from hevcl.opencl.lane import Kernel, Lane
from hevcl.opencl.runtime import Runtime
from hevcl.plan.layout import Layout
from hevcl.stages.colour import arithmetic, rgb_weights, usual_matrix
from hevcl.stages.device.program import CPU_GROUPS, c_type

Crop = tuple[int, int, int, int]  # left, right, top and bottom, in luma samples

_GPU_LANES = 64
_PLACE, _WEIGHTS = struct.Struct("7i4x"), struct.Struct("12q32x")


class RgbConverter:
    """For pictures of one layout. Lanes in several threads may share it."""

    def __init__(self, runtime: Runtime, layout: Layout, *, like_gpu: bool = False) -> None:
        """`like_gpu` gives a CPU the work-groups of a GPU, to test them."""
        sample_format, self._layout = layout.format, layout
        self._depths = sample_format.bit_depth_luma, sample_format.bit_depth_chroma
        self._has_chroma = len(layout.planes) > 1
        self._lanes = 1 if runtime.takes_cpu_shape and not like_gpu else _GPU_LANES
        self.dtype, sum_type, shift = arithmetic(self._depths)
        defines = {
            "SAMPLE": c_type(layout.sample_type),
            "RGB": c_type(self.dtype),
            "SUM": c_type(sum_type),
            "SHIFT": shift,
            "WHITE": np.iinfo(self.dtype).max,
            "HAS_CHROMA": int(self._has_chroma),
            "SHIFT_X": sample_format.shift_x,
            "SHIFT_Y": sample_format.shift_y,
            "LANES": self._lanes,
            "ON_CPU": int(runtime.takes_cpu_shape),
        }
        prelude = "\n".join(f"#define {name} {value}" for name, value in defines.items())
        self._kernel = Kernel(
            runtime.program(("dialect.cl", "rgb.cl"), prelude), "to_rgb", "rgb", self._lanes
        )

    def shape(self, crop: Crop) -> tuple[int, int, int]:
        left, right, top, bottom = crop
        return self._layout.height - top - bottom, self._layout.width - left - right, 3

    def nbytes(self, crop: Crop) -> int:
        height, width, channels = self.shape(crop)
        return height * width * channels * self.dtype.itemsize

    def convert(
        self, lane: Lane, frame_argument: Any, rgb_argument: Any, crop: Crop, matrix: int, full_range: bool
    ) -> None:
        """Enqueue one kernel. A matrix that cannot be converted is refused before that."""
        (height, width, _), (left, _, top, _) = self.shape(crop), crop
        chosen = usual_matrix(matrix, width, height) if self._has_chroma else None
        weights = _WEIGHTS.pack(*itertools.chain(*rgb_weights(self._depths, chosen, bool(full_range))))
        luma, cb, cr = (self._layout.planes * 3)[:3]
        corner = (top >> self._layout.format.shift_y) * cb.pitch + (left >> self._layout.format.shift_x)
        starts = luma.origin + top * luma.pitch + left, cb.origin + corner, cr.origin + corner
        place = _PLACE.pack(*starts, luma.pitch, cb.pitch, width, height)
        groups = CPU_GROUPS if self._lanes == 1 else height
        lane.launch(self._kernel, groups, 1, (frame_argument, rgb_argument), (place, weights))
