"""Videos share one set of threads, fairly, and within one budget."""

import queue
import threading
from collections import Counter
from types import SimpleNamespace

import pytest

import hevcl
from hevcl.container.source import open_source
from hevcl.engine.settings import Settings
from hevcl.engine.stream import Stream
from hevcl.engine.threads import Engine, engine
from hevcl.native.memory import page_aligned
from hevcl.native.process import usable_cores
from hevcl.sequence.headers import HeaderPass
from hevcl.stages.order import ACTIVITIES
from hevcl.stages.placement import Placement
from tests.support.clips import MANIFEST, SAMPLES, md5, own_threads, threads_end

DEMO = (SAMPLES / "demo.hevc").read_bytes()


@pytest.fixture(autouse=True)
def starts_and_ends_idle():
    assert threads_end()
    yield
    assert threads_end()
    assert engine().state.busy_streams == 0


class Parsing:
    """A timed stream that only parses."""

    def __init__(self, data, threads):
        self._headers = HeaderPass(open_source(data).batches(), "")
        self._offered = self._headers.read()[0]
        self.stream = Stream(
            Settings(threads, pixels=False, is_timed=True), Placement(), self._offered[0].sps
        )

    def fill(self):
        """Returns how many pictures the engine took."""
        count = 0
        while self.stream.has_room and (
            self._offered or self._offered.extend(self._headers.read()[0]) or self._offered
        ):
            run = self._offered.pop(0)
            taken = self.stream.submit(run)
            self._offered[:0] = [run.with_table(run.table[taken:])] * (taken < len(run.table))
            count += taken
        return count

    def finish(self):
        """Returns the spans of its parsing."""
        while self.fill() or self.stream.is_busy:
            self.stream.collect()
        spans = self.stream.spans()
        self.stream.close()
        return spans[spans["activity"] == ACTIVITIES.index("entropy")]


def most_at_once(spans):
    return max(
        ((spans["start_ns"] <= start) & (start < spans["end_ns"])).sum() for start in spans["start_ns"]
    )


@pytest.mark.parametrize("offload", ["none", "all", "transform,deblock"])
def test_many_videos_have_one_pool_and_one_submitter(device, offload):
    videos = [hevcl.open(SAMPLES / "open-gop.hevc", device=device, offload=offload) for _ in range(12)]
    frames = list(zip(*videos, strict=True))
    assert {md5(own) for own in zip(*frames, strict=True)} == {MANIFEST["open-gop.hevc"]["md5"]}
    started = [next(passed := iter(video)) and passed for video in videos]
    names = Counter(thread.name for thread in own_threads())
    assert len(engine().clients) == len(started)
    assert names["hevcl-submitter"] == 1 and 1 <= names["hevcl-worker"] <= usable_cores()


def test_threads_caps_a_share_of_a_larger_pool():
    greedy = Parsing(DEMO, threads=4)
    assert most_at_once(Parsing(DEMO * 2, threads=1).finish()) == 1
    assert sum(thread.name == "hevcl-worker" for thread in own_threads()) >= 4
    greedy.stream.close()


def progress_of_the_slower():
    """Of two videos, as a share of the other's, when that one ends."""
    pair = [Parsing(DEMO * 4, threads=usable_cores()) for _ in range(2)]
    spans = [None, None]

    def finish(index):
        spans[index] = pair[index].finish()

    threads = [threading.Thread(target=finish, args=(index,)) for index in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    first_end = min(own["end_ns"].max() for own in spans)
    done = sorted((own["end_ns"] <= first_end).sum() for own in spans)
    return done[0] / done[1]


def test_a_video_that_comes_later_does_not_wait_for_anothers_backlog():
    # On a busy machine, a caller's thread can be off its core for much of one try.
    assert any(progress_of_the_slower() > 1 / 2 for _ in range(5))


def test_busy_videos_share_the_pictures_that_may_wait(monkeypatch):
    monkeypatch.setattr(engine(), "call_supervisor", lambda: None)  # with no thread, nothing leaves the queue
    streams = [Parsing((SAMPLES / "tiny.hevc").read_bytes() * 100, threads=16) for _ in range(16)]
    engine().state.cores = 16
    counts = [each.fill() for each in streams]
    monkeypatch.undo()
    assert counts[0] >= 128 and counts == sorted(counts, reverse=True) and counts[-1] <= counts[0] / 4
    for each in streams:
        each.stream.close()


def test_threads_stay_for_the_next_video_if_the_last_goes_during_a_short_look():
    def hear_nothing(timeout):
        idle.clients.clear()
        raise queue.Empty

    idle = Engine()
    idle.clients[0] = SimpleNamespace(state=SimpleNamespace(is_closing=True))
    idle.news = SimpleNamespace(get=hear_nothing)
    assert [idle._look(), idle._look()] == [True, False]


def test_a_long_video_needs_few_frames():
    given = []

    def allocate(nbytes):
        given.append(nbytes)
        return page_aligned(nbytes)

    with hevcl.open(DEMO * 4, offload="none", threads=2, allocator=allocate) as video:
        count = sum(1 for _ in video)
    assert count == 4 * MANIFEST["demo.hevc"]["frames"] and len(given) <= 16
