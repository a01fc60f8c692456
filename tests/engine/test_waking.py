"""A picture that waits for a frame starts when one comes free, whoever frees it.

Memory that comes back withdraws the request for more, so nothing else would wake the submitter.
"""

import pytest

from hevcl.container.source import open_source
from hevcl.engine import records
from hevcl.engine.settings import Settings
from hevcl.engine.stream import Stream
from hevcl.native.records import at
from hevcl.sequence.headers import HeaderPass
from hevcl.stages.placement import Placement
from tests.support.clips import SAMPLES, eventually


class OneFrame:
    """A stream that is given a single frame, for copies of one intra picture."""

    def __init__(self, **settings):
        self._run = HeaderPass(open_source((SAMPLES / "tiny.hevc").read_bytes()).batches(), "").read()[0][0]
        self.stream = Stream(Settings(1, **settings), Placement(), self._run.sps)
        self._state, resources = self.stream._state, self.stream._resources
        resources.supply(records.NEW_WORKSPACE)
        resources.supply(records.FRAME_ON_HOST)
        resources.supply = lambda need: None

    def submit(self, *, is_shown=False, keeps_the_first=False):
        table = self._run.table[:1].copy()
        table["number"], table["is_shown"] = self._state.submitted, is_shown
        table["kept"], table["kept_count"] = 0, keeps_the_first
        assert self.stream.submit(self._run.with_table(table)) == 1

    def collect(self):
        assert eventually(lambda: self._state.finished > self._state.delivered)
        return self.stream.collect()

    def starves(self):
        submitter = at(self._state.submitter, records.SUBMITTER)
        return eventually(
            lambda: self._state.needs >> records.FRAME_ON_HOST & 1 and submitter.wakeup.is_armed
        )

    def finishes_the_second(self):
        return eventually(lambda: self._state.finished >= 2)


@pytest.fixture
def one_frame(request):
    def make(**settings):
        made = OneFrame(**settings)
        request.addfinalizer(made.stream.close)
        return made

    return make


def test_a_later_picture_drops_a_reference(one_frame):
    feed = one_frame()
    feed.submit()
    feed.collect()
    feed.submit(keeps_the_first=True)
    assert feed.starves()
    feed.submit()
    assert feed.finishes_the_second()


def test_the_caller_is_done_with_a_plan(one_frame):
    feed = one_frame(is_detailed=True)
    feed.submit()
    feed.collect()
    feed.submit()
    assert feed.starves()
    feed.stream.collect()
    assert feed.finishes_the_second()


def test_the_caller_drops_a_frame(one_frame):
    feed = one_frame()
    feed.submit(is_shown=True)
    pictures = feed.collect()
    feed.submit()
    assert feed.starves()
    pictures.clear()
    feed.stream.collect()
    assert feed.finishes_the_second()
