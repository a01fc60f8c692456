import numpy as np
import pyopencl as cl
import pytest

from hevcl.device.lane import Lane
from hevcl.device.rgb import RgbConverter
from hevcl.device.transfer import choose_transfer
from hevcl.errors import UnsupportedError
from hevcl.layout import Layout, SampleFormat
from hevcl.pipeline.rgb import to_rgb

GUARD = 256


@pytest.fixture
def lane(runtime):
    return Lane(runtime, choose_transfer(runtime, "copy"), timed=False)


@pytest.mark.parametrize(
    ("chroma_format", "depths", "separate", "like_gpu"),
    [
        (1, (8, 8), False, False),
        (1, (8, 8), False, True),
        (1, (8, 10), False, False),
        (2, (10, 10), False, True),
        (3, (16, 12), False, False),
        (3, (16, 16), False, True),
        (0, (12, 12), False, False),
        (0, (8, 8), True, True),
    ],
)
def test_kernel_gives_the_hosts_bytes(runtime, lane, chroma_format, depths, separate, like_gpu):
    rng = np.random.default_rng([chroma_format, *depths])
    layout = Layout(1288, 24, SampleFormat(chroma_format, *depths, False), separate)
    memory = np.zeros(layout.nbytes, np.uint8)
    for index, plane in enumerate(layout.views(memory)):
        largest = (1 << depths[index > 0]) - 1
        plane[:] = rng.integers(-largest // 4, largest * 5 // 4, plane.shape).clip(0, largest)
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    frame = cl.Buffer(runtime.context, flags, hostbuf=memory)
    converter = RgbConverter(runtime, layout, like_gpu=like_gpu)
    across, down = 1 << layout.format.shift_x, 1 << layout.format.shift_y

    for crop in [(0, 0, 0, 0), (across, 6 * across, 3 * down, 0), (1288 - across, 0, 0, 24 - down)]:
        left, right, top, bottom = crop
        luma, *chroma = layout.views(memory)
        planes = [luma[top : 24 - bottom, left : 1288 - right]]
        for plane in chroma:
            planes.append(
                plane[top // down : (24 - bottom) // down, left // across : (1288 - right) // across]
            )
        for matrix in (0, 1, 2, 8, 9):
            for full_range in (False, True):
                written = np.full(converter.nbytes(crop) + GUARD, 0xA5, np.uint8)
                rgb = cl.Buffer(runtime.context, flags, hostbuf=written)
                converter.convert(lane, frame, rgb, crop, matrix, full_range)
                cl.enqueue_copy(lane.queue, written, rgb)
                result = written[:-GUARD].view(converter.dtype).reshape(converter.shape(crop))
                np.testing.assert_array_equal(result, to_rgb(planes, depths, matrix, full_range), strict=True)
                assert (written[-GUARD:] == 0xA5).all()
    assert [(stage, nbytes) for stage, _, nbytes in lane.commands] == [("rgb", 0)] * 30


def test_a_refused_matrix_enqueues_nothing(runtime, lane):
    converter = RgbConverter(runtime, Layout(16, 16, SampleFormat(1, 8, 8, False), False))
    with pytest.raises(UnsupportedError, match="ICtCp"):
        converter.convert(lane, None, None, (0, 0, 0, 0), 14, False)
    assert not lane.commands
