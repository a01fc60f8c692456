"""Compares the RGB kernel with the host, on random planes."""

import itertools

import numpy as np

from hevcl.output.rgb import to_rgb
from hevcl.stages import order
from hevcl.stages.colour import arithmetic, conversion_for
from hevcl.stages.device.by_hand import Launcher
from hevcl.stages.device.kernels import Kernels
from hevcl.stages.device.program import tuning_for
from hevcl.stages.device.tuning import ANY_GPU_TUNING

GUARD = 256


def check_rgb(runtime, layout, matrices, like_gpu=False):
    """Three crops, in both ranges. Returns the commands that were enqueued."""
    depths = layout.format.bit_depth_luma, layout.format.bit_depth_chroma
    rng = np.random.default_rng(depths)
    memory = np.zeros(layout.nbytes, np.uint8)
    for index, plane in enumerate(layout.views(memory)):
        largest = (1 << depths[index > 0]) - 1
        plane[:] = rng.integers(-largest // 4, largest * 5 // 4, plane.shape).clip(0, largest)
    tuning = ANY_GPU_TUNING if like_gpu else tuning_for(runtime)
    launcher = Launcher(runtime, layout, Kernels(runtime, layout, tuning, [order.RGB]), timed=True)
    frame = launcher.upload(memory)
    width, height = layout.width, layout.height
    across, down = 1 << layout.format.shift_x, 1 << layout.format.shift_y

    for crop in [(0, 0, 0, 0), (across, 6 * across, 3 * down, 0), (width - across, 0, 0, height - down)]:
        left, right, top, bottom = crop[0], width - crop[1], crop[2], height - crop[3]
        luma, *chroma = layout.views(memory)
        planes = [luma[top:bottom, left:right]]
        planes += [plane[top // down : bottom // down, left // across : right // across] for plane in chroma]
        for matrix, full_range in itertools.product(matrices, (False, True)):
            conversion = conversion_for(layout, crop, matrix, full_range)
            rgb = launcher.upload(np.full(conversion.nbytes + GUARD, 0xA5, np.uint8))
            launcher.launch(order.RGB, conversion=conversion, frame=frame, rgb=rgb)
            written = launcher.download(rgb)
            result = written[:-GUARD].view(arithmetic(depths).rgb_type).reshape(bottom - top, right - left, 3)
            np.testing.assert_array_equal(result, to_rgb(planes, depths, matrix, full_range), strict=True)
            assert (written[-GUARD:] == 0xA5).all()
    return launcher.take_commands()
