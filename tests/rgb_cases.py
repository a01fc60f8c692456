"""Compares the RGB kernel with the host, on random planes."""

import itertools

import numpy as np
import pyopencl as cl

from hevcl.opencl.lane import Lane
from hevcl.opencl.transfer import choose_transfer
from hevcl.output.rgb import to_rgb
from hevcl.stages.device.rgb import RgbConverter

GUARD = 256


def check_rgb(runtime, layout, matrices, like_gpu=False):
    """Three crops, in both ranges. Returns the commands that were enqueued."""
    depths = layout.format.bit_depth_luma, layout.format.bit_depth_chroma
    rng = np.random.default_rng(depths)
    memory = np.zeros(layout.nbytes, np.uint8)
    for index, plane in enumerate(layout.views(memory)):
        largest = (1 << depths[index > 0]) - 1
        plane[:] = rng.integers(-largest // 4, largest * 5 // 4, plane.shape).clip(0, largest)
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    frame = cl.Buffer(runtime.context, flags, hostbuf=memory)
    lane = Lane(runtime, choose_transfer(runtime, "copy"), timed=False)
    converter = RgbConverter(runtime, layout, like_gpu=like_gpu)
    width, height = layout.width, layout.height
    across, down = 1 << layout.format.shift_x, 1 << layout.format.shift_y

    for crop in [(0, 0, 0, 0), (across, 6 * across, 3 * down, 0), (width - across, 0, 0, height - down)]:
        left, right, top, bottom = crop[0], width - crop[1], crop[2], height - crop[3]
        luma, *chroma = layout.views(memory)
        planes = [luma[top:bottom, left:right]]
        planes += [plane[top // down : bottom // down, left // across : right // across] for plane in chroma]
        for matrix, full_range in itertools.product(matrices, (False, True)):
            written = np.full(converter.nbytes(crop) + GUARD, 0xA5, np.uint8)
            rgb = cl.Buffer(runtime.context, flags, hostbuf=written)
            converter.convert(lane, frame, rgb, crop, matrix, full_range)
            cl.enqueue_copy(lane.queue, written, rgb)
            result = written[:-GUARD].view(converter.dtype).reshape(converter.shape(crop))
            np.testing.assert_array_equal(result, to_rgb(planes, depths, matrix, full_range), strict=True)
            assert (written[-GUARD:] == 0xA5).all()
    return lane.commands
