"""Small pictures that share launches give the frames that they give alone."""

import itertools
import random
from collections import Counter

import numpy as np
import pyopencl as cl
import pytest

import hevcl
from hevcl.api.opening import open_reader
from hevcl.api.options import OpenOptions
from hevcl.plan.layout import Layout, SampleFormat
from hevcl.stages.device.bundle_launches import fits_a_bundle
from hevcl.stages.device.tuning import TUNINGS
from tests.support.clips import SAMPLES, damaged, md5, threads_end
from tests.support.driver_calls import replaced, watching_launches
from tools.generators.synthetic import encode

NAMES = "tiny.hevc", "slices.hevc", "tools.hevc", "open-gop.hevc", "pan.hevc"
pytestmark = pytest.mark.filterwarnings("ignore::hevcl.DecodeWarning")


@pytest.fixture
def launches(runtime, monkeypatch):
    """Counts them by kernel, with the tuning of any GPU."""
    monkeypatch.setitem(TUNINGS, "cpu", TUNINGS["gpu"])
    counts = Counter()
    with watching_launches(lambda queue, kernel, *sizes: counts.update([kernel.function_name])):
        yield counts


def data_of(name, copies=1):
    return (SAMPLES / name).read_bytes() * copies


def on_the_host(data, **options):
    with hevcl.open(data, offload="none", **options) as video:
        return list(video)


def bundled(data, **options):
    """Its frames, decoded as if it had company."""
    options = OpenOptions(offload="all", **options)
    options.settings = options.settings._replace(bundles_among=1)
    return open_reader(data, options).frames()


def in_turns(passes):
    rows = list(itertools.zip_longest(*passes))
    return [[frame for frame in own if frame is not None] for own in zip(*rows, strict=True)]


@pytest.mark.parametrize("schedule", ["gpu", "nvidia"])
def test_videos_of_other_sizes_share_launches(launches, runtime, device, monkeypatch, schedule):
    if schedule == "nvidia" and not (runtime.is_nvidia or runtime.takes_cpu_shape):
        pytest.skip("tickets need NVIDIA's driver or a CPU")
    for kind in ("cpu", "nvidia"):
        monkeypatch.setitem(TUNINGS, kind, TUNINGS[schedule])
    decoded = in_turns([bundled(data_of(name), device=device) for name in 4 * NAMES])
    assert [md5(own) for own in decoded] == 4 * [md5(on_the_host(data_of(name))) for name in NAMES]
    assert all(name.endswith("_of_bundle") for name in launches)
    assert launches["sao_of_bundle"] < sum(map(len, decoded))


def test_a_video_leaves_its_own_queues_for_company_and_returns(launches, device):
    data, rng = data_of("open-gop.hevc", 12), random.Random(1)
    frames, company = [], []
    with hevcl.open(data, device=device, offload="all") as video:
        for frame in video:
            frames.append(frame)
            if frame.index == 60:
                assert "sao" in launches and "sao_of_bundle" not in launches
                company = [hevcl.open(data, device=device, offload="all") for _ in range(3)]
                passes = [iter(each) for each in company]
                assert md5(map(next, passes)) == md5(3 * frames[:1])
            if company and frame.index > 150 and rng.random() < 0.2:
                company.pop().close()  # with pictures under way
                alone = launches["sao"]
    assert md5(frames) == md5(on_the_host(data))
    assert launches["sao_of_bundle"] and launches["sao"] > alone


def test_each_output_and_transfer_mode_is_exact(launches, device, mode):
    data, options = data_of("slices.hevc"), {"device": device, "transfer": mode}
    host, rgb, kept = in_turns([bundled(data, output=each, **options) for each in ("host", "rgb", "device")])
    expected = on_the_host(data)
    assert md5(host) == md5(expected)
    np.testing.assert_array_equal(np.array(rgb), np.array(expected))
    planes = [[plane.get().tobytes() for plane in frame.planes] for frame in kept]
    assert planes == [[plane.tobytes() for plane in frame.planes] for frame in expected]
    assert ("sao_of_bundle" in launches) == (mode != "svm")


def test_damage_is_concealed_as_on_the_host(launches, device):
    streams = [damaged("open-gop.hevc", seed) for seed in range(12)]
    decoded = in_turns([bundled(data, device=device) for data in streams])
    assert [md5(own) for own in decoded] == [md5(on_the_host(data)) for data in streams]
    assert any(frame.corrupt for own in decoded for frame in own) and "sao" not in launches


def test_a_plan_that_is_too_large_goes_alone(launches, device):
    noise = np.random.default_rng(0).random((448, 960, 3), np.float32)
    data = encode([noise * 0, noise, noise], params={"qp": 4})
    assert md5(bundled(data, device=device)) == md5(on_the_host(data))
    assert launches["transform"] and launches["sao_of_bundle"]


def test_later_videos_do_not_get_the_queue_of_a_failed_bundle(launches, device):
    data = data_of("open-gop.hevc")
    bystander = bundled(data, device=device)
    frames = list(itertools.islice(bystander, 30))  # all, but it stays open, and keeps that queue
    failing = replaced("clEnqueueNDRangeKernel", lambda *_: cl.status_code.OUT_OF_RESOURCES)
    with failing, pytest.raises(hevcl.DeviceError):
        list(bundled(data, device=device))
    launches.clear()
    assert md5(bundled(data, device=device)) == md5(frames) == md5(on_the_host(data))
    assert "sao" not in launches
    del bystander
    assert threads_end()


@pytest.mark.parametrize(
    ("size", "sample_format", "fits"),
    [
        ((960, 544), SampleFormat(1, 8, 8, False), True),
        ((960, 544), SampleFormat(1, 10, 10, False), False),
        ((1280, 720), SampleFormat(1, 8, 8, False), False),
        ((8192, 72), SampleFormat(0, 8, 8, False), True),
        ((7680, 136), SampleFormat(0, 8, 8, False), False),  # its maps cover whole CTBs
        ((64, 64), SampleFormat(1, 8, 8, False, screen_content=True), False),
    ],
)
def test_which_pictures_are_small(size, sample_format, fits):
    assert fits_a_bundle(Layout(*size, sample_format, False)) == fits
