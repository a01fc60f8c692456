"""Compares the RGB kernel with the host, on random planes."""

import itertools

import numpy as np

from hevcl.container.shape import Orientation
from hevcl.output.rgb import checked_rgb_options, to_rgb
from hevcl.sequence.display import Colour
from hevcl.stages import order
from hevcl.stages.conversion import Original, RgbOptions, conversion_for
from hevcl.stages.device.by_hand import Launcher
from hevcl.stages.device.conversion import DeviceConversion
from hevcl.stages.device.kernels import Kernels
from hevcl.stages.device.program import tuning_for
from hevcl.stages.device.tuning import ANY_GPU_TUNING

GUARD = 256
LOCATIONS = "left", "centre", "top-left", "top", "bottom-left", "bottom"


def described(
    planes, depths, matrix=1, full_range=False, *, transfer=1, primaries=1, location="left", **shape
):
    (height, width), small = planes[0].shape, planes[-1].shape
    colour = Colour(
        primaries=primaries, transfer=transfer, matrix=matrix, full_range=full_range, chroma_location=location
    )
    depths = depths if len(planes) > 1 else (depths[0],) * 2
    shifts = {"shift_x": int(small[1] < width), "shift_y": int(small[0] < height)}
    return Original((width, height), depths, colour, len(planes) > 1, **shifts | shape)


def asked(crop=None, size=None, dtype=None, upright=False, sdr=False, layout="NHWC"):
    return checked_rgb_options(crop=crop, size=size, dtype=dtype, upright=upright, sdr=sdr, layout=layout)


class RandomFrame:
    def __init__(self, runtime, layout, like_gpu):
        self.depths = layout.format.bit_depth_luma, layout.format.bit_depth_chroma
        self.rng, self._memory = np.random.default_rng(self.depths), np.zeros(layout.nbytes, np.uint8)
        for index, plane in enumerate(layout.views(self._memory)):
            largest = (1 << self.depths[index > 0]) - 1
            plane[:] = self.rng.integers(-largest // 4, largest * 5 // 4, plane.shape).clip(0, largest)
        tuning = ANY_GPU_TUNING if like_gpu else tuning_for(runtime)
        self.launcher = Launcher(runtime, layout, Kernels(runtime, layout, tuning, [order.RGB]), timed=True)
        self._frame = self.launcher.upload(self._memory)
        self._runtime, self._layout = runtime, layout
        self.shifts = {"shift_x": layout.format.shift_x, "shift_y": layout.format.shift_y}
        across, down = self._steps = 1 << layout.format.shift_x, 1 << layout.format.shift_y
        self.crops = [(0, 0, 0, 0), (across, 6 * across, 3 * down, 0)]
        self.crops += [(layout.width - across, 0, 0, layout.height - down)]

    def planes(self, crop):
        (across, down), layout = self._steps, self._layout
        left, right, top, bottom = crop[0], layout.width - crop[1], crop[2], layout.height - crop[3]
        luma, *chroma = layout.views(self._memory)
        small = [plane[top // down : bottom // down, left // across : right // across] for plane in chroma]
        return [luma[top:bottom, left:right], *small]

    def check(self, crop, original, rgb_options):
        expected, conversion = (
            to_rgb(self.planes(crop), original, rgb_options),
            conversion_for(original, rgb_options),
        )
        own = DeviceConversion(self._runtime, conversion, self._layout, crop)
        rgb = self.launcher.upload(np.full(conversion.nbytes + GUARD, 0xA5, np.uint8))
        self.launcher.launch(order.RGB, conversion=own.record, frame=self._frame, rgb=rgb)
        written = self.launcher.download(rgb)
        assert written[:-GUARD].tobytes() == expected.tobytes(), (original, rgb_options)
        assert (written[-GUARD:] == 0xA5).all()


def check_rgb(runtime, layout, matrices, like_gpu=False):
    """Three crops, in both ranges. Returns the commands that were enqueued."""
    frame = RandomFrame(runtime, layout, like_gpu)
    for crop, matrix, full_range in itertools.product(frame.crops, matrices, (False, True)):
        frame.check(
            crop,
            described(frame.planes(crop), frame.depths, matrix, full_range, **frame.shifts),
            RgbOptions(),
        )
    return frame.launcher.take_commands()


def check_render(runtime, layout, count, like_gpu=False):
    """Random options for random kinds of picture."""
    frame = RandomFrame(runtime, layout, like_gpu)

    def any_of(*choices):
        return choices[frame.rng.integers(len(choices))]

    def span(length):
        start = int(frame.rng.integers(length))
        return start, int(frame.rng.integers(1, length - start + 1))

    for _ in range(count):
        crop = any_of(*frame.crops[:2], *frame.crops)
        planes, turn = frame.planes(crop), Orientation(any_of(False, True), any_of(0, 90, -180, -90))
        original = described(
            *(planes, frame.depths, any_of(0, 1, 8, 9, 10), any_of(False, True)),
            transfer=any_of(1, 13, 16, 18),
            primaries=any_of(1, 9, 12),
            location=any_of(*LOCATIONS),
            orientation=turn,
            **frame.shifts,
        )
        (x, width), (y, height) = map(span, original.size[:: -1 if turn.rotation % 180 else 1])
        rgb_options = asked(
            crop=any_of(None, (x, y, width, height)),
            size=any_of(
                None, (1, 1), tuple(frame.rng.integers(1, 50, 2)), tuple(frame.rng.integers(1, 50, 2))
            ),
            dtype=any_of(None, "uint8", "uint16", "float16", "float32"),
            upright=True,
            sdr=any_of(False, True),
            layout=any_of("NHWC", "NCHW"),
        )
        frame.check(crop, original, rgb_options)
    return frame.launcher.take_commands()
