"""Videos that nobody reads give their memory back, and dropping one runs no Python."""

import inspect
import sys

import pytest

import hevcl
from hevcl.api import idle
from hevcl.engine.threads import engine
from tests.support.clips import SAMPLES, eventually, facts, note_submissions


@pytest.fixture
def videos(monkeypatch):
    """Eight, of which two fit the budget."""
    assert eventually(lambda: not engine().clients)
    idle._recent().clear()
    monkeypatch.setattr(idle, "IDLE_BYTES", 2 * idle.LEAST_BYTES - 1)
    opened = [hevcl.open(SAMPLES / "pan.hevc", offload="none") for _ in range(8)]
    yield opened
    for video in opened:
        video.close()


def test_only_the_latest_keep_their_streams_and_all_still_work(videos):
    expected = videos[0].batch([2, 5]), facts(videos[0][7])
    for video in videos + videos[::-1]:
        assert facts(video[7]) == expected[1] and (video.batch([2, 5]) == expected[0]).all()
        assert len(engine().clients) <= 2


def test_videos_that_are_read_on_in_turns_keep_their_place(videos, monkeypatch):
    numbers = note_submissions(monkeypatch)
    for index in range(8):
        for video in videos:
            assert video[index].index == index
    assert numbers.count(0) <= 2 * len(videos)


@pytest.mark.parametrize("name", ["pan.hevc", "clip.mp4", "clip.mkv", "clip.ts"])
def test_a_drop_calls_nothing_that_could_swallow_ctrl_c(name):
    """Python looks for signals where it enters a function, and where a call returns."""
    video, calls = hevcl.open(SAMPLES / name, offload="none"), []
    held = [video[3], frames := iter(video), next(frames), video]
    del video, frames

    def note(frame, event, callee):
        is_resumed = event == "call" and frame.f_code.co_flags & inspect.CO_GENERATOR
        if event in ("call", "c_call") and not is_resumed and frame.f_code.co_filename != __file__:
            calls.append((frame.f_code.co_qualname, callee))

    sys.setprofile(note)
    held.clear()
    sys.setprofile(None)
    assert calls == []
    assert eventually(lambda: not engine().clients)
