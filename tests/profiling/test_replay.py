"""Replays of constructed runs, whose rate under other conditions can be worked out by hand."""

import math
from dataclasses import replace

import pytest

import hevcl
from hevcl.profiling import running, workload
from hevcl.profiling.analysis import Machine
from hevcl.profiling.model import Replayer, fit
from hevcl.profiling.profile_report import profile_summary
from hevcl.profiling.replay import Conditions, replay
from hevcl.profiling.simulation import Clock
from hevcl.profiling.timeline import Limits
from hevcl.profiling.workload import Command, Leg, Picture, Step, Workload
from hevcl.stages import STAGES, order
from profiling.timelines import MS, pipeline, replayable, stand_in

GPU = Machine(cores=16, sharing="explicit copy")
ROWS = 8


def model_of(host_fps=None, **stage_ms):
    run = replayable(pipeline(**stage_ms))
    return run, fit(Replayer(run, GPU), host_fps)


def test_a_slower_and_a_faster_bus():
    fast, model = model_of(entropy=4, download=0.2)  # 50 GB/s; parsing takes 1 ms a frame
    slow, slow_model = model_of(entropy=4, download=2)
    assert model.break_even_gbps == pytest.approx(10)
    assert model.predict_fps(math.inf, math.inf) == pytest.approx(fast.fps, rel=0.02)
    assert model.predict_fps(20, 5) == pytest.approx(slow.fps, rel=0.02)
    assert slow_model.predict_fps(20, 50) == pytest.approx(fast.fps, rel=0.02)
    with pytest.raises(hevcl.UsageError):
        model.predict_fps(0, 1)


def test_the_crossover_is_where_the_curve_meets_the_host():
    assert model_of(200, entropy=4)[1].crossover_gbps == pytest.approx(2, rel=0.04)  # 10 MB in 5 ms
    assert model_of(2000, entropy=4)[1].crossover_gbps is None


def test_of_a_long_run_whole_passes_are_replayed(monkeypatch):
    run = replayable(pipeline(entropy=4, download=0.2))
    run.timeline.pictures_a_pass = 40
    monkeypatch.setattr(workload, "MOST_SPANS", len(run.timeline.spans) // 2)
    assert len(workload.workload_of(run, GPU).pictures) == 80
    assert Replayer(run, GPU).fps_over(5, 5) == pytest.approx(500, rel=0.04)


def split_ms(is_chain, band_share=1, threads=4, **conditions):
    """Of a picture whose 1 MB takes 1 ms each way, and which is predicted in 8 rows of 0.05 ms."""
    steps = [
        Step([order.REFERENCES] * ROWS, [0.05 * MS] * ROWS, ["inter"] * ROWS),
        Step([order.THE_DEVICE] * ROWS, [], []),
    ]
    band = [Command("upload", 0, 0, 1e6), Command("deblock", 0, 0, 0), Command("download", 0, 0, 1e6)]
    reads = [{number - 1: list(range(1, ROWS + 1))} if is_chain and number else {} for number in range(100)]
    pictures = [Picture(0, [0], 1, [Leg(steps, band)], [], 0, each) for each in reads]
    limits = Limits(threads, 4, 8, 1, 80, 1 << 20, band_share, 3)
    given = Conditions(limits, 16, False, False, False, (1, 1))._replace(**conditions)
    return replay(Workload(pictures, 0, 0, 0, 0), given).picture_ns / MS


def test_transfers_overlap_only_where_pictures_do_not_wait_for_each_other():
    assert split_ms(is_chain=False) == pytest.approx(1, rel=0.02)
    assert split_ms(is_chain=True) == pytest.approx(2.1, rel=0.01)
    assert split_ms(is_chain=False, copies_are_staged=True) == pytest.approx(2, rel=0.01)
    assert split_ms(is_chain=True, gbps=(math.inf, math.inf)) == pytest.approx(0.1, rel=0.01)


def test_bands_shorten_a_chain_only_if_a_worker_is_idle():
    assert split_ms(is_chain=True, band_share=0.1, threads=6) < 0.9 * split_ms(is_chain=True, threads=6)
    assert split_ms(is_chain=True, band_share=0.1, threads=1) == pytest.approx(2.4, rel=0.01)


def test_jobs_share_the_cores():
    clock, ends = Clock(2), []
    clock.compute("kernel", 10, lambda: ends.append(clock.now), cores=2)
    for ns in (5, 20):
        clock.compute("row", ns, lambda: ends.append(clock.now))
    clock.run()
    assert ends == pytest.approx([10, 17.5, 27.5])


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
        monkeypatch.setattr(running, "machine_of", lambda run: GPU)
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
