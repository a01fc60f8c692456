import _thread
import gc
import itertools
import threading
import time

import numpy as np
import pytest

import hevcl
from hevcl.api import loader
from hevcl.container.shape import Orientation
from hevcl.sequence import display
from hevcl.stages.device import converter
from hevcl.stages.host import render
from tests.support import recordings as r
from tests.support.clips import SAMPLES, damaged, eventually, note_submissions, threads_end, without_slice
from tools.checks.cuda_batches import downloaded

CLIP, OPEN_GOP = SAMPLES / "clip.mp4", SAMPLES / "open-gop.hevc"
AS_BATCH = {"dtype": "uint8", "upright": True, "sdr": True}


def stacked(source, frames, **keywords):
    with hevcl.open(source, offload="none") as video:
        every = list(video)
    return np.stack([every[at].to_rgb(**AS_BATCH | keywords) for at in frames])


@pytest.mark.parametrize("offload", ["none", "all", "transform,deblock", "sao"])
@pytest.mark.parametrize(
    "keywords", [{}, {"size": (33, 48), "dtype": "float16"}, {"crop": (3, 1, 99, 120), "size": 20}]
)
def test_a_batch_is_its_frames(device, offload, keywords):
    frames = [17, 3, 3, -1, 0, 9]
    with hevcl.open(CLIP, device=device, offload=offload) as video:
        batch, planar = (
            video.batch(frames, **keywords),
            video.batch(slice(20, 2, -5), layout="NCHW", **keywords),
        )
    assert all(each.flags.writeable and each.flags.c_contiguous for each in (batch, planar))
    np.testing.assert_array_equal(batch, stacked(CLIP, frames, **keywords), strict=True)
    np.testing.assert_array_equal(planar, stacked(CLIP, [20, 15, 10, 5], **keywords).transpose(0, 3, 1, 2))


def test_in_every_transfer_mode_and_on_the_device(device, mode, monkeypatch):
    monkeypatch.setattr("hevcl.output.device_batch_builder.STAGED_BYTES", 40_000)  # several downloads
    frames, keywords = [29, 0, 15, 16, 14, 0], {"size": 50}
    with hevcl.open(OPEN_GOP, device=device, offload="all", transfer=mode) as video:
        for batch in (video.batch(frames, **keywords), video.batch(frames, to="device", **keywords).get()):
            np.testing.assert_array_equal(batch, stacked(OPEN_GOP, frames, **keywords))


@pytest.mark.parametrize(
    "options", [{"output": "rgb"}, {"output": "device"}, {"verify": True}, {"side_data": True}]
)
def test_other_options_do_not_change_it(device, options):
    with hevcl.open(CLIP, device=device, **options) as video:
        np.testing.assert_array_equal(video.batch([5, 6], size=24), stacked(CLIP, [5, 6], size=24))
        assert video.batch([], size=(4, 6)).shape == (0, 4, 6, 3)


def test_only_what_the_frames_depend_on_is_decoded(monkeypatch):
    """GOPs of 8 are I P B b b P B b, with the middle B picture a reference."""
    packets, submitted = r.clip(32, bframes=3), note_submissions(monkeypatch)
    data = r.mux(packets, "mp4")
    for frames, needed in (([4], [0, 4]), ([2, 24], [0, 2, 4, 24]), ([1, 28, 8], [0, 1, 2, 4, 8, 24, 28])):
        with hevcl.open(data) as video:
            submitted.clear()
            batch = video.batch(frames)
            assert sorted(packets[number].frame for number in submitted) == needed
        np.testing.assert_array_equal(batch, stacked(data, frames))


def test_a_reference_from_far_back_is_decoded(monkeypatch):
    from hevcl.sequence.entries import ASKED, ENTRY, mark_needed

    entries, roles = np.zeros(100, ENTRY), np.zeros(100, np.uint8)
    entries["is_reference"][[0, 10, 20]], entries["origin"][10:] = True, 1
    entries["references"][[50, 99]], roles[99] = (1, 1 << 49), ASKED
    mark_needed(entries.ctypes.data, roles.ctypes.data, 100)
    assert np.flatnonzero(roles).tolist() == [10, 20, 50, 99]


def test_a_walk_through_one_gop_does_not_start_over(monkeypatch):
    data, submitted = r.bare(r.clip(48, keyint=100, bframes=3)), note_submissions(monkeypatch)
    with hevcl.open(data) as video:
        batches = [video.batch(slice(start, start + 8, 2)) for start in range(0, 48, 8)]
    assert len(submitted) < 60
    np.testing.assert_array_equal(np.concatenate(batches), stacked(data, range(0, 48, 2)))


@pytest.mark.filterwarnings("ignore::hevcl.DecodeWarning")
@pytest.mark.parametrize("name", ["open-gop.hevc", "slices.hevc"])
def test_damage_is_concealed_as_in_iteration(name):
    for seed in range(12):
        data, rng = damaged(name, seed), np.random.default_rng(seed)
        with hevcl.open(data, on_error="conceal") as video:
            frames = rng.integers(len(video), size=5)
            np.testing.assert_array_equal(video.batch(frames), stacked(data, frames))


def test_no_picture_is_downloaded(device):
    clips, options = [(CLIP, [3, 20])] * 3, {"device": device, "transfer": "copy"}
    commands, *nbytes = downloaded(clips, offload="all", to="device", **options)
    assert commands > 30 and nbytes == [0, 0]
    assert downloaded(clips, offload="all", **options)[1:] == (0, 6 * 224 * 224 * 3)
    assert downloaded(clips, offload="deblock", **options)[1] > 0
    converter.idle_converters.clear()


def test_what_cannot_be_a_batch_is_refused():
    mixed = (SAMPLES / "tiny.hevc").read_bytes() + (SAMPLES / "main10.hevc").read_bytes()
    with hevcl.open(mixed) as video:
        with pytest.raises(hevcl.UsageError, match=r"frame 5 gives uint8 of \(234, 410, 3\).*name a size"):
            video.batch([0, 5])
        np.testing.assert_array_equal(video.batch([6, 0], size=(9, 9)), stacked(mixed, [6, 0], size=(9, 9)))
        for frames, keywords in ((3, {}), ([0], {"to": "gpu"}), ([0], {"layout": "HWC"}), ([0.5], {})):
            with pytest.raises(hevcl.UsageError, match="must be"):
                video.batch(frames, **keywords)
        with pytest.raises(hevcl.FrameIndexError, match="has no frame 17, only 17"):
            video.batch([17])
    with pytest.raises(hevcl.UsageError, match="closed"):
        video.batch([0])
    with hevcl.open(mixed, pixels=False) as video, pytest.raises(hevcl.UsageError, match="pixels is False"):
        video.batch([0])


# hevcl.batches


@pytest.mark.parametrize("offload", ["none", "all"])
@pytest.mark.parametrize("seek_mode", ["exact", "approximate"])
def test_batches_come_in_order(device, offload, seek_mode):
    names = itertools.cycle(["clip.mp4", "open-gop.hevc", "clip.mp4", "clip.ts", "clip.mkv"])
    clips = [(SAMPLES / next(names), [start, 19 - start]) for start in range(12)]
    with hevcl.open(CLIP) as video:
        more = [(video, slice(2)), (CLIP.read_bytes(), lambda video: [len(video) - 1])]
        options = {"device": device, "offload": offload, "seek_mode": seek_mode}
        batches = list(hevcl.batches(clips + more, size=(16, 24), **options))
    for batch, clip in zip(batches, [*clips, (CLIP, [0, 1]), (CLIP, [23])], strict=True):
        np.testing.assert_array_equal(batch, stacked(*clip, size=(16, 24)))


def test_a_bad_clip_is_named_and_the_rest_go_on(tmp_path):
    (junk := tmp_path / "junk.mp4").write_bytes(b"junk" * 100)
    (broken := tmp_path / "broken.hevc").write_bytes(without_slice("slices.hevc", 4))
    bad = [
        ((junk, [0]), hevcl.InputError, "junk.mp4"),
        ((tmp_path / "absent", [0]), hevcl.InputError, "absent: no such file"),
        ((broken, slice(8)), hevcl.BitstreamError, "broken.hevc: frame . is damaged"),
        ((CLIP, [99]), hevcl.FrameIndexError, "clip.mp4: has no frame 99"),
        ((SAMPLES / "tiny.hevc", [0]), hevcl.UsageError, "tiny.hevc: the crop"),
        ((CLIP, lambda video: 1 / 0), ZeroDivisionError, "in the clip of .*clip.mp4"),
        (CLIP, hevcl.UsageError, "a clip must be a source, its frames"),
    ]
    clips = [each for clip, _, _ in bad for each in (clip, (CLIP, [1]))]
    batches = hevcl.batches(clips, crop=(0, 0, 100, 100), on_error="stop")
    for _, kind, message in bad:
        with pytest.raises(kind, match=message):
            next(batches)
        np.testing.assert_array_equal(next(batches), stacked(CLIP, [1], crop=(0, 0, 100, 100)))
    assert list(batches) == []
    with pytest.warns(hevcl.DecodeWarning, match="broken.hevc: frame"):
        assert len(next(hevcl.batches([(broken, slice(8))], on_error="conceal"))) == 8


def test_an_error_of_the_clips_comes_in_its_turn():
    batches = hevcl.batches((CLIP, [1 // left]) for left in (1, 1, 0))
    assert len([next(batches), next(batches)]) == 2
    with pytest.raises(ZeroDivisionError):
        next(batches)


@pytest.mark.parametrize(("budget", "most"), [(1 << 30, 32), (1, 2)])
def test_few_of_endless_clips_are_taken_ahead(monkeypatch, budget, most):
    monkeypatch.setattr(loader, "MOST_BYTES_AHEAD", budget)
    taken = []
    with hevcl.batches(taken.append(0) or (CLIP, [0]) for _ in itertools.count()) as batches:
        for count in range(1, 60):
            next(batches)
            assert 2 <= len(taken) - count <= most
    assert list(batches) == []


def test_clips_are_in_flight_together():
    barrier = threading.Barrier(2, timeout=20)
    assert len(list(hevcl.batches([(CLIP, lambda video: [barrier.wait()])] * 2))) == 2


def test_dropping_the_batches_ends_their_threads():
    gc.collect()
    assert threads_end()
    time.sleep(0.1)
    before, batches = _thread._count(), hevcl.batches(itertools.repeat((CLIP, [9])))
    next(batches)
    assert _thread._count() > before
    del batches
    assert threads_end() and eventually(lambda: _thread._count() <= before)


@pytest.mark.parametrize("rotation", [0, 90, 180])
def test_several_threads_give_the_picture_that_one_does(rotation, monkeypatch):
    monkeypatch.setattr(render, "PIXELS_A_THREAD", 1000)
    monkeypatch.setattr(render, "PIXELS_A_SHARE", 1000)
    monkeypatch.setattr(display, "orientation", lambda *_: Orientation(rotation=rotation))
    with hevcl.open(SAMPLES / "clip.mp4", threads=1, offload="none") as video:
        expected = np.rot90(video[3].to_rgb(dtype="uint8", upright=False), rotation // 90)
    with hevcl.open(SAMPLES / "clip.mp4", threads=4, offload="none") as video:
        np.testing.assert_array_equal(video[3].to_rgb(dtype="uint8", upright=True), expected)
        np.testing.assert_array_equal(video.batch([3])[0], expected)
