"""Projections of constructed runs, whose rate under other conditions can be worked out by hand."""

import math
from dataclasses import replace

import pytest

import hevcl
from hevcl.analysis.measured_costs import measured_costs
from hevcl.analysis.projection import Projector, fit
from hevcl.analysis.utilisation import Hardware
from hevcl.reports.profile_report import profile_summary
from hevcl.stages import STAGES
from hevcl.study import profiling
from tests.support.timelines import MS, pipeline, recorded, stand_in

GPU = Hardware(cores=16, sharing="explicit copy")


def model_of(host_fps=None, **stage_ms):
    run = recorded(pipeline(**stage_ms))
    return run, fit(Projector(run, GPU), host_fps)


def test_a_slower_and_a_faster_bus():
    fast, model = model_of(entropy=4, download=0.2)  # 50 GB/s; parsing takes 1 ms a frame
    slow, slow_model = model_of(entropy=4, download=2)
    assert model.break_even_gbps == pytest.approx(10)
    assert model.predict_fps(math.inf, math.inf) == pytest.approx(fast.fps, rel=0.04)
    # These written runs overlap perfectly, whereas the model adds 7% for a bound of half the largest.
    assert model.predict_fps(20, 5) == pytest.approx(slow.fps, rel=0.07)
    assert slow_model.predict_fps(20, 50) == pytest.approx(fast.fps, rel=0.07)
    with pytest.raises(hevcl.UsageError):
        model.predict_fps(0, 1)


def test_the_crossover_is_where_the_curve_meets_the_host():
    assert model_of(200, entropy=4)[1].crossover_gbps == pytest.approx(2, rel=0.04)  # 10 MB in 5 ms
    assert model_of(2000, entropy=4)[1].crossover_gbps is None


def test_costs_are_the_mean_of_the_passes():
    run = recorded(pipeline(entropy=4, inter=0.3, download=0.2))
    run.timeline.pictures_a_pass = 40
    costs, conditions = measured_costs(run, GPU)
    assert costs.ns["entropy"] == pytest.approx([4 * MS] * 40)
    assert costs.device_ns == pytest.approx([0.5 * MS] * 40, rel=1e-4)
    assert costs.nbytes["output"] == pytest.approx([1e7] * 40) and not costs.nbytes["download"].any()
    assert costs.ns["output"] + 1e7 / conditions.gbps[1] == pytest.approx([0.2 * MS] * 40)


@pytest.fixture
def card(monkeypatch):
    """A machine whose stages take these times. Host stages take 8 ms in all."""

    def install(**stage_ms):
        def measure(source, *, offload, output, threads, **_):
            stages = STAGES if offload == "all" else () if offload == "none" else tuple(offload.split(","))
            times = {stage: 1.6 for stage in STAGES if stage not in stages}
            times = stage_ms | times | ({"download": 0} if output == "device" else {})
            times["entropy"] = times.get("entropy", 0.05) * 4 / (threads or 4)
            return pipeline(100, stages, settings=dict(output=output), **times)

        stand_in(monkeypatch, measure)
        monkeypatch.setattr(profiling, "machine_of", lambda run: GPU)
        return hevcl.profile("x")

    return install


@pytest.mark.parametrize(
    ("stage_ms", "change", "gain"),
    [
        (dict(entropy=6), "--threads 16", 3),
        (dict(download=1), "--output device", 3),
        (dict(download=8), "--offload none", 3),
        (dict(sao=4, upload=0), "--offload transform,inter,intra,deblock", None),
    ],
)
def test_advice_states_what_a_change_gains(card, stage_ms, change, gain):
    result = card(**stage_ms)
    (remedy,) = [each for each in result.remedies if each.change == change]
    assert f"se {change}: {remedy.measured_gain:+.0%} when tried" in result.diagnosis.advice
    assert gain is None or remedy.measured_gain == pytest.approx(gain, rel=0.25)
    assert remedy.replayed_gain is None or remedy.replayed_gain == pytest.approx(gain, rel=1 / 3)


def test_what_would_be_slower_or_gain_little_is_not_advised(card):
    result = card(headers=1)
    assert "No other setting gains" in result.diagnosis.advice
    assert {each.change: each.gain for each in result.remedies}["--offload none"] < -0.4


def test_a_profile_says_if_it_slowed_the_run(card):
    result = card(entropy=6)
    assert result.unprofiled_fps == result.fps and "without profiling" not in str(profile_summary(result))
    assert "without profiling gave 9000.0" in str(profile_summary(replace(result, unprofiled_fps=9000)))


def test_the_net_gain_of_each_stage(card):
    stages = card(inter=0.1, upload=0.5, download=1).payoff.stages
    assert (stages["inter"].host_ms, stages["inter"].device_ms) == pytest.approx((1.6, 0.1))
    assert stages["inter"].net_ms == pytest.approx(1.6 / 4 - 0.1 - 0.5 / 5)
    assert [name for name, stage in stages.items() if stage.transfer_ms["output"]] == ["sao"]
