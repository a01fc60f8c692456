"""The timeline of a real decode."""

import pytest

from decodes import sample
from hevcl.pipeline import measure, recorder
from hevcl.timeline import STAGES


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


@pytest.mark.parametrize("transfer", ["pinned", "zero-copy"])
def test_recording_gives_the_garbage_collector_little_to_count(monkeypatch, device, transfer):
    containers = []
    timeline = recorder.Recorder.timeline

    def counting(self):
        records = [item for value in vars(self).values() if isinstance(value, list) for item in value]
        containers.append(len({id(item) for item in records if not isinstance(item, int | str)}))
        return timeline(self)

    monkeypatch.setattr(recorder.Recorder, "timeline", counting)
    run = measure.measure(sample("tiny.hevc"), device=device, transfer=transfer, repeat=20)
    assert containers[0] <= run.frames + 1
