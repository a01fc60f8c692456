"""`calibrate` and `predict`. No test holds a time against a bound."""

import itertools
import json
import math
from dataclasses import replace

import pytest

import hevcl
from hevcl.analysis.measured_costs import measured_costs
from hevcl.api import self_calibration
from hevcl.model import known
from hevcl.model.pricing import priced
from hevcl.stages import STAGES
from hevcl.study import calibration, prediction
from hevcl.study.measure import Subject
from hevcl.study.profiling import machine_of
from hevcl.study.workloads import sampled_workload
from tests.support.decodes import sample

CLIP = sample("1080p.hevc")


def withholding(monkeypatch, share):
    load = calibration.measure_load
    monkeypatch.setattr(calibration, "measure_load", lambda *given: replace(load(*given), withheld=share))


def test_a_calibration_is_kept_saved_and_predicted_from(runtime, hevcl, tmp_path, monkeypatch):
    withholding(monkeypatch, 0)
    code, said, _ = hevcl("calibrate", "--json", tmp_path / "m.json")
    assert code == 0 and runtime.name in said and "from now on" in said
    machine = known.kept_machine()
    assert all(machine.host.wide[name] for name in ("entropy", *STAGES))
    assert all(machine.device.kernels.narrow[stage] for stage in STAGES)
    monkeypatch.setattr(prediction, "calibrate", None)
    here, carried = (
        hevcl("predict", CLIP, "--json", "-", *more) for more in ((), ("--machine", tmp_path / "m.json"))
    )
    assert here == carried and "By the model" in here[2] and "median error" in here[2]
    assert list(json.loads(here[1])["fps"]) == ["none", "transform,deblock", "all"]


def test_a_disturbed_calibration_is_not_kept(hevcl, tmp_path, monkeypatch):
    withholding(monkeypatch, 0.5)
    monkeypatch.setattr(calibration, "placement_to_calibrate", lambda device: calibration.Placement())
    code, _, said = hevcl("calibrate", "--json", tmp_path / "m.json")
    assert code == 1 and "nothing is kept" in said and not (tmp_path / "m.json").exists()
    code, said, warned = hevcl("predict", CLIP)  # which calibrates, as it must
    assert code == 0 and "There is no device" in said and "held the cores" in warned
    assert known.kept_machine() is None


def test_the_child_that_calibrates_is_the_command(monkeypatch):
    commands = []
    monkeypatch.setattr("subprocess.run", lambda command, **_: commands.append(command[-3:]))
    self_calibration.calibrate_in_a_child()
    known.keep(hevcl.load_machine("h100"))
    self_calibration.calibrate_in_a_child()
    assert commands == [["-m", "hevcl", "calibrate"]]


def test_what_if():
    plain = hevcl.predict(CLIP, "h100")
    assert (plain.best, plain.threads, plain.transfer, plain.pictures) == ("all", 16, "pinned", 60)
    slow = hevcl.predict(CLIP, "h100", bus=1)
    assert (slow.best, slow.limit["all"], slow.fps["none"]) == ("none", "download", plain.fps["none"])
    assert slow.fps["all"] == pytest.approx(1e9 / (1920 * 1080 * 1.5), rel=0.02)
    meeting = hevcl.predict(CLIP, "h100", bus=plain.crossover_gbps["all"])
    assert meeting.fps["all"] == pytest.approx(meeting.fps["none"], rel=0.02)
    assert hevcl.predict(CLIP, "h100", bus=math.inf).fps["all"] > plain.fps["all"]
    assert hevcl.predict(CLIP, "h100", transfer="copy").fps["all"] < plain.fps["all"] / 2
    rates = [hevcl.predict(CLIP, "h100", threads).fps["none"] for threads in (1, 2, 16, 32)]
    assert rates == sorted(rates) and rates[1] == pytest.approx(2 * rates[0], rel=0.05)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"bus": 0}, "bus must be"),
        ({"bus": math.nan}, "bus must be"),
        ({"threads": 0}, "threads must be"),
        ({"transfer": "post"}, "transfer must be"),
        ({"transfer": "direct"}, "no prices for transfer mode direct"),
        ({"transfer": "mapped", "bus": 2}, "cannot go with a bus"),
        ({"offload": "idct"}, "unknown stage"),
        ({"offload": "auto"}, "only for decoding"),
    ],
)
def test_wrong_arguments(arguments, cause):
    with pytest.raises(hevcl.UsageError, match=cause):
        hevcl.predict(sample("tiny.hevc"), "h100", **arguments)


def test_the_bytes_that_cross_are_those_of_a_real_run(device, runtime):
    """Of each offload set, on a picture that has work for every stage."""
    path, machine = sample("slices.hevc"), hevcl.load_machine("h100")
    subject, workload = Subject(path), sampled_workload(path)
    counts = workload.columns()
    at = max(
        range(len(workload.counts)),
        key=lambda at: min(counts["intra_blocks"][at], counts["inter_blocks"][at], counts["sao_samples"][at]),
    )
    for count in range(1, 6):
        for offload in itertools.combinations(STAGES, count):
            run = subject.measure(device=device, offload=offload, transfer="pinned", every_event=True)
            real, modelled = measured_costs(run, machine_of(run))[0], priced(workload, machine, offload, 2)
            for way, nbytes in modelled.nbytes.items():  # a device gets only a part of the plan
                slack = counts["plan_bytes"][at] + 0.1 * nbytes[at]
                assert real.nbytes[way][at] == pytest.approx(nbytes[at], abs=slack), (offload, way)
