import dataclasses
import gc
import threading
import weakref
from collections import deque
from importlib import resources

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest

import hevcl
from hevcl.engine.threads import engine
from hevcl.errors import UsageError
from hevcl.output.device_planes import device_planes
from tests.support.clips import eventually
from tools.generators.synthetic import reference_frames

STREAM = (resources.files("hevcl.samples") / "open-gop.hevc").read_bytes()  # cropped, and pitched
NEGATIVE = """
kernel void negative(global const uchar *samples, int origin, int pitch, global uchar *result) {
    int x = get_global_id(0), y = get_global_id(1);
    result[y * get_global_size(0) + x] = 255 - samples[origin + y * pitch + x];
}"""


@pytest.fixture(scope="module")
def expected():
    return list(reference_frames(STREAM))


@pytest.fixture(scope="module")
def negative(runtime):
    program = cl.Program(runtime.context, NEGATIVE).build()

    def launch(plane, after=None):
        result = pyopencl.array.empty(plane.queue, plane.shape, plane.dtype)
        kernel = cl.Kernel(program, "negative")
        kernel(plane.queue, plane.shape[::-1], None, *plane.kernel_arguments, result.data, wait_for=after)
        return result

    return launch


@pytest.fixture
def frames(device):
    def decode(mode, offload="all"):
        with hevcl.open(STREAM, device=device, output="device", transfer=mode, offload=offload) as video:
            yield from video

    return decode


@pytest.mark.parametrize("offload", ["all", "transform,deblock"])
def test_a_callers_kernel_reads_the_planes(frames, mode, offload, expected, negative):
    results = [[negative(plane) for plane in frame.planes] for frame in frames(mode, offload)]
    for planes, wanted in zip(results, expected, strict=True):
        for plane, samples in zip(planes, wanted, strict=True):
            np.testing.assert_array_equal(plane.get(), 255 - samples)


def test_views_outlive_the_decoder_but_do_not_hold_it(frames, mode, expected):
    kept, watched = [], []
    for frame in frames(mode):
        kept.append(frame.planes[len(kept) % 3][3:, 5:])
        watched += map(weakref.ref, list(engine().clients.values()))
    del frame
    gc.collect()
    assert watched and eventually(lambda: not any(stream() for stream in watched))
    for index, view in enumerate(kept):
        np.testing.assert_array_equal(view.get(), expected[index][index % 3][3:, 5:], strict=True)


def test_get_and_copy_follow_any_view(frames, mode, expected):
    plane, samples = next(frames(mode)).planes[2], expected[0][2]
    for view in (np.s_[:], np.s_[7], np.s_[::-2, 9::3], np.s_[None, 2:9]):
        np.testing.assert_array_equal(plane[view].get(), samples[view], strict=True)
    np.testing.assert_array_equal(plane.T.get(), samples.T)
    np.testing.assert_array_equal(plane[::-2, 9::3].copy().get(), samples[::-2, 9::3])
    np.testing.assert_array_equal((plane.copy() & 15).get(), samples & 15)
    downloaded, event = plane.get_async()
    event.wait()
    np.testing.assert_array_equal(downloaded, samples)
    assert pyopencl.array.empty_like(plane).flags.c_contiguous
    with pytest.raises(UsageError, match="copy"):
        _ = plane[:, ::2].kernel_arguments


def test_planes_start_at_the_window(runtime, frames, expected):
    frame = next(frames("copy"))
    _, right, _, bottom = frame._sps.crop
    moved = dataclasses.replace(frame._sps, crop=(6, right, 2, bottom))
    luma, cb, _ = device_planes(frame.planes[0].base_data._lease, moved, runtime)
    np.testing.assert_array_equal(luma.get(), expected[0][0][2:, 6:])
    np.testing.assert_array_equal(cb.get(), expected[0][1][1:, 3:])


def test_memory_is_held_by_base_data(frames, mode, expected):
    later = frames(mode)
    plane = next(later).planes[0]
    layout = {"data": plane.base_data, "offset": plane.offset, "strides": plane.strides}
    same = type(plane)(plane.queue, plane.shape, plane.dtype, **layout)
    del plane
    assert sum(1 for _ in later) == len(expected) - 1
    np.testing.assert_array_equal(same.get(), expected[0][0])


@pytest.mark.parametrize("goes_on", [True, False], ids=["decoding goes on", "the video is closed"])
def test_memory_is_held_by_enqueued_work(runtime, frames, mode, expected, negative, goes_on):
    later, gate = frames(mode), cl.UserEvent(runtime.context)
    result = negative(next(later).planes[0], [gate])
    rest = threading.Thread(target=lambda: deque(later, maxlen=0) if goes_on else later.close())
    rest.start()
    try:
        rest.join(0.3)  # long enough to overwrite the memory, if nothing held it
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    rest.join()
    np.testing.assert_array_equal(result.get(), 255 - expected[0][0])
