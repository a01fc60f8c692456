import gc
import threading
import weakref
from importlib import resources
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest

from hevcl.api.decoding import Decoding
from hevcl.api.options import checked_options
from hevcl.container.source import open_source
from hevcl.errors import UsageError
from hevcl.output.device_planes import device_planes
from hevcl.stages.placement import place
from synthetic import reference_frames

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
def pictures(device):
    def decode(mode, offload="all"):
        options = checked_options(device=device, output="device", transfer=mode, offload=offload)
        with open_source(STREAM) as source:
            yield from Decoding(source.units(), source.faults, options, place(options)).pictures()

    return decode


@pytest.mark.parametrize("offload", ["all", "transform,deblock"])
def test_a_callers_kernel_reads_the_planes(runtime, pictures, mode, offload, expected, negative):
    results = [[negative(p) for p in device_planes(picture, runtime)] for picture in pictures(mode, offload)]
    for planes, wanted in zip(results, expected, strict=True):
        for plane, samples in zip(planes, wanted, strict=True):
            np.testing.assert_array_equal(plane.get(), 255 - samples)


def test_views_outlive_the_decoder_but_do_not_hold_the_picture(runtime, pictures, mode, expected):
    kept, watched = [], []
    for picture in pictures(mode):
        kept.append(device_planes(picture, runtime)[len(kept) % 3][3:, 5:])
        watched.append(weakref.ref(picture))
    del picture
    gc.collect()
    assert not any(picture() for picture in watched)
    for index, view in enumerate(kept):
        np.testing.assert_array_equal(view.get(), expected[index][index % 3][3:, 5:], strict=True)


def test_get_and_copy_follow_any_view(runtime, pictures, mode, expected):
    plane, samples = device_planes(next(pictures(mode)), runtime)[2], expected[0][2]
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


def test_planes_start_at_the_window(runtime, pictures, expected):
    picture = next(pictures("copy"))
    _, right, _, bottom = picture.header.sps.crop
    picture.header = SimpleNamespace(sps=SimpleNamespace(crop=(6, right, 2, bottom)))
    luma, cb, _ = device_planes(picture, runtime)
    np.testing.assert_array_equal(luma.get(), expected[0][0][2:, 6:])
    np.testing.assert_array_equal(cb.get(), expected[0][1][1:, 3:])


def test_memory_is_held_by_base_data_and_then_by_enqueued_work(runtime, pictures, mode, expected, negative):
    picture = list(pictures(mode))[0]  # noqa: RUF015, since the decoder must be done
    storage, plane = weakref.ref(picture.storage), device_planes(picture, runtime)[0]
    gate = cl.UserEvent(runtime.context)
    result, held = negative(plane, [gate]), [plane.base_data]
    del picture, plane
    gc.collect()
    dropping = threading.Thread(target=held.clear)
    try:
        assert storage() is not None
        dropping.start()
        dropping.join(0.05)
        assert storage() is not None
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    dropping.join()
    assert storage() is None
    np.testing.assert_array_equal(result.get(), 255 - expected[0][0])
