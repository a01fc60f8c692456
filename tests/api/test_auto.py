"""`offload="auto"`, with the test device standing in for a GPU."""

import io
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import hevcl
from hevcl.api import self_calibration
from hevcl.container.source import open_source
from hevcl.model import known
from hevcl.model.machine import StagePrices
from hevcl.opencl import selection
from hevcl.stages import STAGES, placement
from tests.support.decodes import answer, digest, frames, sample

CLIP = sample("slices.hevc")  # 24 frames


@pytest.fixture(autouse=True)
def no_device_has_started(monkeypatch):
    """Or the choice would depend on which tests came before."""
    monkeypatch.setattr(placement, "measured_starts", [])


@pytest.fixture
def gpu(runtime, monkeypatch):
    """A calibration by which the device saves 10 ms a picture, and starts in so many seconds."""
    monkeypatch.setenv("OPENCL_SIGN", "1")
    monkeypatch.setattr(selection, "device_kind", lambda device: "gpu")

    def calibrate(start_s, name=runtime.name):
        machine = hevcl.load_machine("h100")
        slow = machine.host.narrow | {"deblock": {"pictures": 1e7}, "sao": {}, "inter": {"pictures": 1e7}}
        device = replace(machine.device, name=name, driver=runtime.driver, start_s=start_s)
        known.keep(
            replace(machine, cores=2, host=StagePrices(slow, slow), device=device, measured=str(start_s))
        )

    return calibrate


@pytest.mark.parametrize(("start_s", "offload"), [(5, ()), (0.05, STAGES)])
def test_the_start_counts_and_frames_do_not_depend_on_it(gpu, start_s, offload):
    gpu(start_s)
    with hevcl.open(CLIP) as video:
        assert (digest(frame.planes for frame in video), video.offload) == (answer("slices.hevc"), offload)
        assert pickle.loads(pickle.dumps(video))._reader.options.offload == "auto"


def test_short_jobs_together_repay_the_start(gpu):
    gpu(1)
    offloads = []
    for _ in range(8):
        with hevcl.open(CLIP) as video:
            offloads.append((sum(1 for _ in video), video.offload)[1])
    assert offloads == sorted(offloads) and offloads[:3] == [()] * 3 and offloads[-1] == STAGES


def test_a_video_moves_as_its_requests_add_up(gpu):
    gpu(1)
    with hevcl.open(CLIP) as video, hevcl.open(CLIP, offload="none") as on_host:
        offloads = []
        for index in (20, 3, 11, 23, 0, 17, 5, 9, 14, 2):
            assert np.array_equal(video[index].to_rgb(), on_host.batch([index])[0])
            offloads.append(video.offload)
        assert np.array_equal(video.batch([4, 19]), on_host.batch([4, 19]))
    assert offloads == sorted(offloads) and (offloads[0], offloads[-1]) == ((), STAGES)


def test_batches_move_too(gpu):
    gpu(1)
    clips = [(CLIP, [index, 23 - index]) for index in range(12)] * 2
    with hevcl.batches(clips, size=32) as chosen:
        for own, expected in zip(chosen, hevcl.batches(clips, size=32, offload="none"), strict=True):
            assert np.array_equal(own, expected)
        assert list(chosen._decoding._by_offload) == [(), STAGES]


def test_clips_of_many_sizes_take_no_more_streams(gpu):
    gpu(100)
    clips = [(sample(name), [0]) for name in ("slices.hevc", "tiny.hevc", "pan.hevc", "open-gop.hevc")] * 6
    with hevcl.batches(clips) as batches:
        for _ in clips:
            next(batches)
        assert len(batches._decoding._feeds) <= batches._threads


def test_what_has_no_known_length_counts_as_long(gpu):
    gpu(100)
    data = Path(CLIP).read_bytes()
    with hevcl.Decoder() as decoder:
        decoded = decoder.decode(data) + decoder.flush()
        assert (digest(frame.planes for frame in decoded), decoder.offload) == (answer("slices.hevc"), STAGES)
    pipe = io.BytesIO(data)
    pipe.seekable = lambda: False
    with hevcl.open(pipe) as video:
        assert (video.offload, digest(frame.planes for frame in video)) == (STAGES, answer("slices.hevc"))


@pytest.mark.parametrize(
    ("named", "offload"),
    [
        ({"offload": "all"}, STAGES),
        ({"offload": "sao"}, ("sao",)),
        ({"device": 0}, STAGES),
        ({"transfer": "copy"}, STAGES),
        ({"output": "device"}, STAGES),
        ({"output": "rgb"}, ()),
    ],
)
def test_what_is_named_is_never_replaced(gpu, named, offload):
    gpu(100)
    with hevcl.open(CLIP, **named) as video:
        assert video.offload == offload


def test_a_batch_for_the_device_is_decoded_there(gpu):
    gpu(100)
    with hevcl.open(CLIP) as video:
        assert np.array_equal(video.batch([1]), video.batch([1], to="device").get())


def test_the_calibration_of_another_device_is_dropped(gpu):
    gpu(0, name="another")
    assert digest(frames(CLIP)) == answer("slices.hevc") and known.kept_machine() is None


def test_the_command_says_why(gpu, hevcl):
    gpu(0.1)
    assert "all stages on the host: the job is short" in hevcl("decode", CLIP, "--frames", 1, "-v")[2]
    assert " with all stages on the device (a model, by this machine's" in hevcl("decode", CLIP, "-v")[2]
    assert "the options ask for it" in hevcl("decode", CLIP, "-v", "--offload", "none")[2]
    assert hevcl("decode", CLIP)[2] == ""


def test_a_short_job_never_starts_opencl(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENCL_SIGN", "1")
    code = "import sys, hevcl; v = hevcl.open(sys.argv[1]); list(v); print(v._reader.options.explanation())"
    code += "; print('pyopencl' in sys.modules)"
    said = subprocess.run(
        [sys.executable, "-c", code, CLIP], capture_output=True, text=True, check=True
    ).stdout
    assert "(a model, by stand-in prices" in said and said.endswith("False\n")


def test_it_calibrates_after_long_jobs_and_ever_more_rarely_in_vain(monkeypatch):
    monkeypatch.setenv("OPENCL_SIGN", "1")
    calls, seen, now = [], [], [0]
    monkeypatch.setattr(self_calibration, "calibrate_in_a_child", lambda: calls.append(len(seen)))
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    for _ in range(16):
        with hevcl.open(sample("tiny.hevc")) as video:
            for frame in video:
                now[0] += 2
                seen.append(frame.index)
    assert calls == [15, 75]  # after the last frames of 30 s, and of 120 s more


def test_it_does_not_calibrate_beside_another_video(monkeypatch):
    monkeypatch.setenv("OPENCL_SIGN", "1")
    calls = []
    monkeypatch.setattr(self_calibration, "calibrate_in_a_child", lambda: calls.append(1))
    with hevcl.open(sample("1080p.hevc")) as other:
        under_way = iter(other)
        next(under_way)
        with hevcl.open(CLIP) as video:
            video[0]
            video._reader.options.chosen.add_time(self_calibration.CALIBRATES_AFTER_S)
        assert not calls
        other._reader.options.chosen.add_time(1)
    assert calls == [1]


@pytest.mark.parametrize(
    ("name", "times", "count"),
    [
        ("clip.mp4", 1, 24),
        ("clip.mkv", 1, 20),
        ("clip.ts", 1, 20),
        ("slices.hevc", 1, 24),
        ("slices.hevc", 200, 4800),
    ],
)
def test_the_length_is_estimated(name, times, count):
    with open_source(Path(sample(name)).read_bytes() * times) as source:
        assert source.estimated_pictures == (pytest.approx(count, rel=0.15), False)
