"""Timing only some pictures."""

import random
from collections import Counter

import numpy as np
import pytest

import hevcl
from hevcl.analysis import sampling
from hevcl.analysis.sampling import Command, spread_of_mean, untimed_pictures, with_estimates
from hevcl.opencl import runtime as runtimes
from hevcl.study import measure
from hevcl.study.measure import Subject
from tests.support.decodes import sample


@pytest.mark.parametrize("fps", [800, 1600, 3200, 6400])
@pytest.mark.parametrize("gop", [8, 16, 32, 64])
def test_the_choice_is_sparse_and_does_not_beat_with_the_gop(gop, fps):
    types = ["I", *"BBBP" * gop][:gop]
    timed = np.flatnonzero(~untimed_pictures(types, gop << 11, fps, 20 * fps))
    assert len(timed) / (gop << 11) == pytest.approx(sampling.TIMED_A_SECOND / fps, rel=0.1)
    places = Counter((timed % gop).tolist())
    assert len(places) == gop and max(places.values()) < 2.5 * min(places.values())


def test_rare_pictures_and_slow_or_short_runs_are_timed():
    types = ["I", *"P" * 249]
    assert not untimed_pictures(types, 2000, 8000, 2000)[::250].any()
    assert not untimed_pictures(types, 2000, 100, 2000).any()
    assert not untimed_pictures(types, 2000, 8000, 20).any()


def simulated(rng, takes_turns, pace_ns):
    """Pictures of two kernels on four queues. They are enqueued in bursts, as earlier ones end."""
    commands, ends, device = [], [], 0
    for picture in range(4000):
        kind, burst = "I" if picture % 60 == 0 else "B", picture // 4 * 4
        now = enqueued = max(1 + burst * pace_ns, ends[burst - 5] if burst > 4 else 0)
        for stage in ("transform", "sao"):
            size = rng.randint(50, 150)
            start = max(now, ends[-4] if picture >= 4 else 0, device * takes_turns)
            device = now = start + int(size * (5000 if kind == "I" else 500) * rng.uniform(0.8, 1.2))
            commands.append(
                Command(picture, picture % 4, "kernels", stage, (kind,), size, enqueued, start, now)
            )
        ends.append(now)
    return commands


def busy_ns(commands):
    total = until = 0
    for start, end in sorted(command[-2:] for command in commands):
        total, until = total + max(end - max(start, until), 0), max(end, until)
    return total


@pytest.mark.parametrize("pace_ns", [0, 200_000], ids=["saturated", "half idle"])
@pytest.mark.parametrize("takes_turns", [False, True])
def test_estimates_give_the_true_times_and_load(takes_turns, pace_ns):
    real = simulated(random.Random(pace_ns), takes_turns, pace_ns)
    untimed = untimed_pictures(["I", *"B" * 59], 4020, 4000, 4000)
    hidden = [each._replace(start_ns=0, end_ns=0) if untimed[each.picture] else each for each in real]
    filled = with_estimates(hidden, lambda picture: ())
    assert all(a == b for a, b in zip(real, filled, strict=True) if not untimed[a.picture])
    assert sum(c.end_ns - c.start_ns for c in filled) == pytest.approx(
        sum(c.end_ns - c.start_ns for c in real), rel=0.05
    )
    assert busy_ns(filled) == pytest.approx(busy_ns(real), rel=0.06)


def test_the_spread_holds_the_true_mean():
    rng, types, held = np.random.default_rng(0), np.resize(np.array(["I", *"B" * 9]), 2000), 0
    for _ in range(300):
        values, is_timed = rng.gamma(4, np.where(types == "I", 10, 1)), rng.random(2000) < 0.1
        estimate = sum((types == kind).sum() * values[(types == kind) & is_timed].mean() for kind in "IB")
        held += abs(estimate / values.sum() - 1) <= spread_of_mean(values, types, is_timed)
    assert 0.9 < held / 300 < 0.99


@pytest.fixture
def costly_events(monkeypatch):
    """As on a fast GPU. Returns the events that are read."""
    events, take = [], runtimes.take_times
    monkeypatch.setattr(measure, "events_are_costly", lambda placement: placement.runtime is not None)
    monkeypatch.setattr(sampling, "TIMED_A_SECOND", 1e-3)
    monkeypatch.setattr(runtimes, "take_times", lambda event: events.append(event) or take(event))
    return events


@pytest.mark.parametrize(
    ("offload", "transfer", "bus"),
    [("all", "zero-copy", None), ("all", "copy", None), ("transform,deblock", "pinned", 5)],
)
def test_a_sampled_run_has_the_same_commands_bytes_and_frames(device, costly_events, offload, transfer, bus):
    subject = Subject(sample("open-gop.hevc"))
    options = dict(device=device, offload=offload, transfer=transfer, bus=bus, repeat=12, md5=True)
    whole, sampled = subject.measure(**options, every_event=True), subject.measure(**options)

    def work(run):
        found = Counter()
        for span in run.timeline.spans:
            if span.resource in ("upload", "kernels", "download"):
                found[span.picture, span.stage] += span.nbytes
        return found

    assert not whole.timeline.untimed and len(sampled.timeline.untimed) > 0.7 * sampled.frames
    assert work(sampled) == work(whole) and sampled.md5 == whole.md5
    assert all(
        span.start_ns >= sampled.start_ns for span in sampled.timeline.spans if span.stage == "deblock"
    )


def test_only_timed_pictures_take_events_and_a_trace_can_have_all(device, costly_events, tmp_path):
    def kernels(run):
        return [span for span in run.timeline.spans if span.resource == "kernels"]

    subject = Subject(sample("open-gop.hevc"))
    options = dict(device=device, offload="all", repeat=12, threads=2)  # more would warm up for longer
    subject.measure(**options)
    costly_events.clear()
    run = subject.measure(**options)
    assert len(run.timeline.measured(kernels(run))) <= len(costly_events) < 0.6 * len(kernels(run))

    result = hevcl.profile(sample("open-gop.hevc"), **options, trace=True)
    assert result.stages["inter"].spread > 0 and result.stages["entropy"].spread is None
    result.write_trace(tmp_path / "trace.json")
    assert (tmp_path / "trace.json").read_text().count('"cat": "kernels"') == len(kernels(result.run))
    result.write_json(tmp_path / "p.json")
    assert hevcl.load_profile(tmp_path / "p.json") == result
