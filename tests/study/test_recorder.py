"""The timeline of a real decode."""

import gc
import itertools
import json
import time
from importlib import metadata

import pytest

import hevcl
from hevcl.analysis.measured_costs import measured_costs
from hevcl.analysis.projection import Projector
from hevcl.api import passes
from hevcl.engine import resources
from hevcl.model.forecast import forecast
from hevcl.stages import STAGES
from hevcl.study import recorder
from hevcl.study.measure import Subject
from hevcl.study.profiling import machine_of
from tests.support.decodes import sample


@pytest.mark.parametrize("transfer", ["pinned", "zero-copy"])
def test_every_picture_has_its_stages_in_order(device, transfer):
    run = Subject(sample("tiny.hevc")).measure(device=device, transfer=transfer, repeat=2)
    assert {span.stage for span in run.timeline.spans} >= {*STAGES, "entropy", "headers", "download"}
    assert len(run.timeline.picture_types) == run.frames == 10
    for number in run.timeline.picture_types:
        spans = [span for span in run.timeline.spans if span.picture == number]
        parsed = max(span.end_ns for span in spans if span.stage == "entropy")
        kernels = [span for span in spans if span.resource == "kernels"]
        assert kernels and all(parsed <= span.start_ns <= span.end_ns for span in kernels)


def test_making_a_frame_counts_as_submitting(monkeypatch):
    moments, make = [], passes.Frame

    def noting(picture, *rest):
        moments.append((picture.about.number, time.perf_counter_ns()))
        return make(picture, *rest)

    monkeypatch.setattr(passes, "Frame", noting)
    run = Subject(sample("tiny.hevc")).measure(offload="none")
    # The submitter's thread has a track of its own, and may be at another picture meanwhile.
    spans = [span for span in run.timeline.spans if (span.stage, span.track) == ("submit", 0)]
    for number, moment in moments[-run.frames :]:
        assert [span.picture for span in spans if span.start_ns <= moment <= span.end_ns] == [number]


@pytest.mark.parametrize("was_enabled", [True, False])
def test_no_garbage_is_collected_while_the_clock_runs(monkeypatch, was_enabled):
    states, decoded = [], recorder.Recorder.has_read
    monkeypatch.setattr(
        recorder.Recorder, "has_read", lambda *both: states.append(gc.isenabled()) or decoded(*both)
    )
    (gc.enable if was_enabled else gc.disable)()
    try:
        Subject(sample("tiny.hevc")).measure(offload="none")
        assert (set(states), gc.isenabled()) == ({False}, was_enabled)
    finally:
        gc.enable()


@pytest.mark.parametrize("name", ["clip.mp4", "clip.ts"])
def test_a_packet_is_charged_to_its_own_picture(name):
    run = Subject(sample(name)).measure(offload="none", repeat=2)
    spans = run.timeline.spans
    for number in range(run.frames):
        demuxed, coded = (
            sum(span.nbytes for span in spans if (span.picture, span.stage) == (number, stage))
            for stage in ("demux", "entropy")
        )
        assert demuxed >= coded > 0, number
        assert any((span.picture, span.stage) == (number, "headers") for span in spans)


@pytest.mark.parametrize("frames", [1, 7, slice(7), range(7), [0, 1], 1000])
@pytest.mark.parametrize("name", ["clip.mp4", "slices.hevc"])
def test_only_the_first_pictures_are_taken(name, frames):
    with hevcl.open(sample(name), pixels=False) as video:
        indices = range(len(video))
    wanted = (
        indices[:frames]
        if isinstance(frames, int)
        else indices[frames]
        if isinstance(frames, slice)
        else frames
    )
    assert hevcl.profile(
        sample(name), offload="none", device="cpu", frames=frames, repeat=2
    ).frames == 2 * len(wanted)


@pytest.mark.parametrize(
    "options",
    [
        *({"frames": each} for each in (0, True, 1.5, "12", [1, 2], slice(2, 4))),
        {"bus": -1},
        {"bus": 1, "transfer": "svm"},
    ],
)
def test_what_cannot_be_profiled_is_refused(options):
    with pytest.raises(hevcl.UsageError, match=next(iter(options))):
        hevcl.profile(sample("tiny.hevc"), **options)


def test_a_run_loops_in_whole_passes_until_its_time_is_up():
    run = Subject(sample("tiny.hevc")).measure(offload="none", seconds=0.1)
    assert run.end_ns - run.start_ns >= 0.1e9 and run.frames % 5 == 0 and run.frames > 5


def test_the_slowest_picture_and_the_cpu_time_are_given():
    result = hevcl.profile(sample("demo.hevc"), offload="none", device="cpu", frames=12, repeat=5)
    with hevcl.open(sample("demo.hevc"), pixels=False, side_data=True) as video:
        bits = video[0].side_data.ctu_bits.sum()
    (first,) = [each for each in result.slowest_pictures if each.picture == 0]
    assert (first.type, first.bytes) == ("I", pytest.approx(bits / 8, rel=0.01))
    assert result.to_json()["cpu_s_per_frame"] == pytest.approx(result.run.cpu_ns / 60e9)


OFFLOADS = ["all", "transform,deblock", "deblock", "inter", "inter,sao", "transform,intra"]


@pytest.mark.parametrize("offload", OFFLOADS)
def test_an_emulated_bus_is_never_faster_than_asked_and_changes_no_frame(device, offload, monkeypatch):
    monkeypatch.setattr(resources, "LEAST_STRIP_BYTES", 0)
    subject, gbps = Subject(sample("clip.mp4"), 8), 0.05
    run = subject.measure(device=device, offload=offload, transfer="pinned", bus=gbps, md5=True)
    assert run.md5 == subject.measure(offload="none", md5=True).md5
    for way in ("upload", "download"):
        copies = [span for span in run.timeline.spans if span.stage == way]
        assert all(span.end_ns - span.start_ns >= int(span.nbytes / gbps) for span in copies)
        assert all(b.start_ns >= a.start_ns + int(a.nbytes / gbps) for a, b in itertools.pairwise(copies))
        assert run.end_ns - run.start_ns > sum(span.nbytes for span in copies) / gbps > 0
    # No row goes on before the copies that come before it have arrived.
    both = list(zip(run.timeline.spans, run.timeline.tasks, strict=True))
    for copy, task in both:
        if copy.stage == "download":
            later = [
                span.start_ns
                for span, other in both
                if (span.picture, span.resource) == (copy.picture, "host")
                and (
                    other.pipeline > task.pipeline
                    or (
                        other.pipeline == task.pipeline
                        and other.step > task.step >= 0
                        and other.row == task.row
                    )
                )
            ]
            assert all(start >= copy.start_ns + int(copy.nbytes / gbps) for start in later)


@pytest.mark.parametrize("offload", ["none", *OFFLOADS])
@pytest.mark.parametrize("name", ["slices.hevc", "open-gop.hevc", "gray12.hevc"])
def test_any_real_run_is_modelled_and_a_slow_bus_bounds_it(device, name, offload, monkeypatch):
    monkeypatch.setattr(resources, "LEAST_STRIP_BYTES", 0)
    run = Subject(sample(name)).measure(
        device=device, offload=offload, transfer="pinned" if offload != "none" else "auto", repeat=2
    )
    projector = Projector(run, machine_of(run))
    assert set(STAGES) & projector.critical_path.keys()
    assert projector.fps() == pytest.approx(run.fps)
    # On one core, the model takes as long as all of the work.
    costs, conditions = measured_costs(run, projector.machine)
    work_ns = sum(costs.ns[name].mean() for name in ("entropy", *STAGES) if name not in run.offload)
    assert forecast(costs, conditions._replace(cores=1)).picture_ns > work_ns > 0
    up, down = (
        sum(s.nbytes for s in run.timeline.spans if s.stage == way) / run.frames
        for way in ("upload", "download")
    )
    if offload != "none":
        assert 0.99 * 1e3 / (up + down) < projector.fps_over(1e-6, 1e-6) < 1.01 * 1e3 / max(up, down)


def test_each_transfer_is_put_down_to_the_stage_that_causes_it(device):
    result = hevcl.profile(sample("clip.mp4"), device=device, offload="transform,deblock", transfer="pinned")
    caused = {
        name: {kind for kind, ms in stage.transfer_ms.items() if ms}
        for name, stage in result.payoff.stages.items()
    }
    assert caused == {"transform": {"plan", "residual"}, "deblock": {"plan", "picture up", "picture down"}}
    total = sum(sum(stage.transfer_ms.values()) for stage in result.payoff.stages.values())
    assert total == pytest.approx(
        sum(result.stages[way].busy_ms for way in ("upload", "download")) / result.frames, rel=0.05
    )


@pytest.mark.parametrize("transfer", ["pinned", "zero-copy"])
def test_a_profile_reopens_whole_and_predicts_the_same(device, tmp_path, transfer):
    result = hevcl.profile(sample("clip.mp4"), device=device, transfer=transfer)
    result.write_json(tmp_path / "p.json")
    again = hevcl.load_profile(tmp_path / "p.json")
    assert again == result and again.to_json() == json.loads((tmp_path / "p.json").read_text())
    assert (
        again.predict_fps(0.1, 0.2) == result.predict_fps(0.1, 0.2) and result.model.download_bytes > 100_000
    )
    assert again.provenance.hevcl == metadata.version("hevcl") and list(again.provenance.drivers) == [
        result.run.device
    ]
