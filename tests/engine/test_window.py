"""How far parsing runs ahead."""

from types import SimpleNamespace

import pytest

from decodes import answer, digest, frames, sample
from hevcl.engine.board import RING
from hevcl.engine.window import Window
from hevcl.engine.workers import Workers

LAYOUT = SimpleNamespace(width=64, height=64)


def fill(window, coded_bytes=100):
    count = 0
    while window.has_room:
        window.enter(SimpleNamespace(coded_bytes=coded_bytes, layout=LAYOUT))
        count += 1
    return count


@pytest.mark.parametrize(("coded_bytes", "narrow", "wide"), [(100, 32, 80), (256 << 10, 12, 30)])
def test_it_widens_by_steps_up_to_a_limit(coded_bytes, narrow, wide):
    window = Window(4)
    sizes = [fill(window, coded_bytes)]
    for _ in range(6):
        window.widen()
        sizes.append(sizes[-1] + fill(window, coded_bytes))
    assert narrow == sizes[0] < sizes[1] < sizes[2] < sizes[3] == sizes[-1] == wide


def test_it_stays_narrow_if_the_input_cannot_fill_it():
    window = Window(4)
    assert window.has_room
    window.widen()
    assert fill(window) == 32


@pytest.mark.parametrize("threads", [16, 39, 256])
def test_three_jobs_a_picture_fit_the_ring(threads):
    window, count = Window(threads), 0
    for _ in range(6):
        count += fill(window)
        window.widen()
    assert 3 * count < RING


@pytest.mark.parametrize(("idle", "widens"), [(0, False), (1, True)])
def test_only_idle_threads_widen_it(monkeypatch, idle, widens):
    scales, resize, awaited = [], Window._resize, set()
    is_done, wait = Workers.is_done, Workers.wait
    # No picture seems done until it is awaited, however fast the machine is.
    monkeypatch.setattr(Workers, "is_done", lambda self, job: job.number in awaited and is_done(self, job))
    monkeypatch.setattr(Workers, "wait", lambda self, job: awaited.add(job.number) or wait(self, job))
    monkeypatch.setattr(Workers, "idle_threads", idle)
    monkeypatch.setattr(Window, "_resize", lambda self, scale: scales.append(scale) or resize(self, scale))
    assert digest(frames(sample("slices.hevc"), offload="none", threads=1)) == answer("slices.hevc")
    assert (max(scales) > 1) == widens
