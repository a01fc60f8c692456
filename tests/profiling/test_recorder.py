"""The timeline of a real decode."""

import gc
import time

import pytest

from decodes import sample
from hevcl.api import decoding
from hevcl.profiling import measure, recorder
from hevcl.stages import STAGES


@pytest.mark.parametrize("transfer", ["pinned", "zero-copy"])
def test_every_picture_has_its_stages_in_order(device, transfer):
    run = measure.measure(sample("tiny.hevc"), device=device, transfer=transfer, repeat=2)
    assert {span.stage for span in run.timeline.spans} >= {*STAGES, "entropy", "headers", "download"}
    assert len(run.timeline.picture_types) == run.frames == 10
    for number in run.timeline.picture_types:
        spans = [span for span in run.timeline.spans if span.picture == number]
        parsed = max(span.end_ns for span in spans if span.stage == "entropy")
        kernels = [span for span in spans if span.resource == "kernels"]
        assert kernels and all(parsed <= span.start_ns <= span.end_ns for span in kernels)


def test_making_a_frame_counts_as_submitting(monkeypatch):
    moments, make = [], decoding.Frame

    def noting(picture, *rest):
        moments.append((picture.about.number, time.perf_counter_ns()))
        return make(picture, *rest)

    monkeypatch.setattr(decoding, "Frame", noting)
    run = measure.measure(sample("tiny.hevc"), offload="none")
    spans = [span for span in run.timeline.spans if span.stage == "submit"]
    for number, moment in moments[-run.frames :]:
        assert [span.picture for span in spans if span.start_ns <= moment <= span.end_ns] == [number]


@pytest.mark.parametrize("was_enabled", [True, False])
def test_no_garbage_is_collected_while_the_clock_runs(monkeypatch, was_enabled):
    states, decoded = [], recorder.Recorder.decoded
    monkeypatch.setattr(
        recorder.Recorder, "decoded", lambda *both: states.append(gc.isenabled()) or decoded(*both)
    )
    (gc.enable if was_enabled else gc.disable)()
    try:
        measure.measure(sample("tiny.hevc"), offload="none")
        assert (states[-5:], gc.isenabled()) == ([False] * 5, was_enabled)
    finally:
        gc.enable()
