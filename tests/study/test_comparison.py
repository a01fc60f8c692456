import statistics
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from hevcl import Comparison, compare, profile
from hevcl.analysis.pairs import paired_ratio
from hevcl.analysis.utilisation import Hardware
from hevcl.errors import DeviceError, InputError, UsageError
from hevcl.opencl.runtime import runtime_for
from hevcl.opencl.selection import choose_device
from hevcl.reports.comparison_report import curves_of
from hevcl.reports.profile import analyse
from hevcl.reports.ranking import BY_HASHES, BY_THE_HOST, Entry, Truth
from hevcl.stages import STAGES
from tests.support.timelines import pipeline, stand_in


@cache
def one_run(transfer, md5, offload):
    return analyse(pipeline(8, offload, settings=dict(transfer=transfer, md5=md5)), Hardware())


def entry(transfer, rates, md5="aa", offload=STAGES):
    result = one_run(transfer, md5, offload)
    wall_ns = round(result.frames * 1e9 / statistics.median_low(rates))
    return Entry("Card", replace(result, run=replace(result.run, start_ns=0, end_ns=wall_ns)), tuple(rates))


def ranked(*entries):
    return Comparison(entries, (), Truth("aa", BY_THE_HOST))


def test_a_clear_lead_is_named_best():
    comparison = ranked(entry("copy", (90, 100, 110)), entry("pinned", (181, 200, 219)))
    assert comparison.verdict == "The fastest is offload all with pinned, at 200 fps."
    assert comparison.to_json()["fastest"] == 1 and comparison.identical


def test_a_lead_that_changes_sides_is_within_the_noise():
    comparison = ranked(entry("copy", (90, 100, 112)), entry("pinned", (110, 104, 98)))
    assert "tied with offload all with copy" in comparison.verdict and comparison.to_json()[
        "within_noise"
    ] == [0]
    assert "one run" in ranked(entry("copy", (1,)), entry("pinned", (9,))).verdict


def test_winning_39_of_40_pairs_is_a_lead_however_the_machine_drifts():
    drift = np.random.default_rng(1).uniform(100, 300, 40)
    comparison = ranked(entry("copy", drift), entry("pinned", drift * ([1.7] * 39 + [0.9])))
    assert (
        comparison.verdict.startswith("The fastest is offload all with pinned")
        and not comparison.within_noise
    )


def share_called_different(settings, repeats, lead, noise, rounds=1000):
    rng, called = np.random.default_rng(settings * repeats), 0
    for _ in range(rounds):
        rates = 100 * np.exp(rng.normal(0, 0.2, repeats) + noise(rng, (settings, repeats)))
        rates[0] *= 1 + lead
        comparison = ranked(*(entry(f"mode {index}", own) for index, own in enumerate(rates)))
        is_different = len(comparison.within_noise) < settings - 1
        called += is_different and (not lead or comparison.fastest is comparison.entries[0])
    return called / rounds


NOISES = {
    "normal": lambda rng, shape: rng.normal(0, 0.05, shape),
    "stalls": lambda rng, shape: -rng.exponential(0.05, shape) - 0.5 * (rng.random(shape) < 0.05),
    "uneven": lambda rng, shape: rng.normal(0, 1, shape) * np.geomspace(0.02, 0.1, shape[0])[:, None],
}


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize(("settings", "repeats"), [(2, 3), (2, 20), (6, 3), (6, 10)])
def test_equal_settings_are_seldom_called_different(settings, repeats, noise):
    assert share_called_different(settings, repeats, 0, NOISES[noise]) <= 0.05


@pytest.mark.parametrize("noise", NOISES)
def test_the_truly_fastest_is_seldom_ruled_out_and_slow_rows_are(noise):
    rng, speeds, ruled_out, slow_ties = (
        np.random.default_rng(1),
        [1, 0.999, 0.999, 0.999, 0.7, 0.6, 0.6],
        0,
        0,
    )
    for _ in range(400):
        rates = 100 * np.array(speeds)[:, None] * np.exp(NOISES[noise](rng, (7, 5)))
        comparison = ranked(*(entry(f"mode {index}", tuple(own)) for index, own in enumerate(rates)))
        leaders = {each.profile.run.transfer for each in (comparison.fastest, *comparison.within_noise)}
        ruled_out, slow_ties = ruled_out + ("mode 0" not in leaders), slow_ties + ("mode 4" in leaders)
    assert ruled_out <= 20 and slow_ties <= 40


def test_a_lead_of_a_tenth_is_found_more_surely_as_repeats_grow():
    shares = [share_called_different(2, repeats, 0.1, NOISES["normal"], 300) for repeats in (3, 5, 10, 20)]
    assert shares == sorted(set(shares)) and shares[-1] > 0.95


def test_the_interval_is_students():
    ratio = paired_ratio(np.exp([0.1, 0.2, 0.3]), [1, 1, 1])
    margin = 4.8487 * 0.1 / 3**0.5  # the t of two degrees of freedom, at 98%
    assert ratio == pytest.approx(np.exp([0.2, 0.2 - margin, 0.2 + margin]), rel=1e-3)


def test_the_majority_does_not_decide_and_a_wrong_setting_never_wins():
    wrong = [entry(mode, (900, 901), md5="bb") for mode in ("copy", "pinned")]
    comparison = ranked(host := entry("none", (9, 9), offload=()), *wrong)
    assert (comparison.differing, comparison.fastest, comparison.md5) == (wrong, host, "aa")
    assert not ranked(*wrong).identical and "fastest" not in ranked(*wrong).verdict


@pytest.fixture
def calls(monkeypatch):
    made = []

    def measure(source, *, offload, transfer, md5=False, bus=None, **_):
        made.append((offload, transfer, md5))
        stages = STAGES if offload == "all" else () if offload == "none" else tuple(offload.split(","))
        runtime = runtime_for(choose_device("cpu")) if stages else None
        settings = dict(transfer=transfer if stages else "none", runtime=runtime, bus=bus)
        settings["md5"] = ("bb" if transfer == "svm" else "aa") if md5 else None
        return replace(
            pipeline(8, STAGES if stages else (), settings=settings, entropy=len(made)), offload=stages
        )

    stand_in(monkeypatch, measure, lambda transfer, **_: ("bb", True) if transfer == "svm" else ("aa", False))
    return made


def test_repeats_are_interleaved_and_the_host_runs_once(calls):
    offloads = ["none", "all", ",".join(reversed(STAGES))]
    result = compare("x", device=["cpu", "cpu"], offload=offloads, transfer=["copy", "auto", "persistent"])
    turn = [("none", "auto"), ("all", "copy"), ("all", "zero-copy")]
    assert [call[:2] for call in calls] == turn + turn[::-1] + turn
    assert [mode.transfer for mode in result.unavailable] == ["persistent"]
    assert [run["md5"] for run in result.to_json()["runs"]] == ["aa"] * 3
    assert all(entry.fps == sorted(entry.fps_repeats)[1] for entry in result.entries)
    assert result.entries[2].profile.model.download_bytes == 10_000_000


def rows(**options):
    result = compare("x", device="cpu", **options)
    assert not result.unavailable
    return [result.label(each).removeprefix("offload ") for each in result.entries]


def test_with_no_options_the_main_settings_run_and_shared_memory_meets_a_bus(calls):
    modes = "copy", "zero-copy", "pinned at an emulated 12.5 GB/s"
    assert rows() == [
        "none",
        *(f"{stages} with {mode}" for stages in ("transform,deblock", "all") for mode in modes),
    ]


def test_runs_have_a_length_unless_a_count_is_given(monkeypatch):
    monkeypatch.undo()
    lengths = []

    def measure(source, *, seconds, repeat=1, **_):
        lengths.append((seconds, repeat))
        return pipeline(4, (), settings=dict(md5="aa"))

    stand_in(monkeypatch, measure)
    assert len(compare("x", offload="none").entries[0].fps_repeats) == 9
    assert len(compare("x", offload="none", repeat=2).entries[0].fps_repeats) == 2
    assert lengths == [(0.25, 1)] * 9 + [(0, 1)] * 2
    for repeat, length in ((None, (1, 1)), (3, (0, 3))):
        lengths.clear()
        profile("x", offload="none", device="cpu", repeat=repeat)
        assert set(lengths) == {length}


def test_the_host_is_ranked_though_not_asked_for(calls):
    assert rows(offload="all", transfer="copy") == ["all with copy", "none"]


def test_a_bus_leaves_shared_memory_in_the_table(calls):
    expected = {"all with zero-copy", "all with pinned at an emulated 2 GB/s", "none"}
    assert set(rows(offload="all", transfer=["zero-copy", "pinned"], bus=2, repeat=1)) == expected
    assert set(rows(offload="all", transfer="zero-copy", bus=2, repeat=1)) == expected
    assert set(rows(bus=2, repeat=1)) > expected | {"transform with pinned at an emulated 2 GB/s"}


def test_picture_hashes_outrank_the_host(calls):
    result = compare("x", device="cpu", offload=["none", "all"], transfer=["copy", "svm"], repeat=1)
    assert result.truth == Truth("bb", BY_HASHES)
    assert [result.label(each) for each in result.differing] == ["offload none", "offload all with copy"]


def test_a_bus_takes_the_modes_that_copy_and_is_predicted_from_full_speed(calls):
    result = compare("x", device="cpu", offload="all", transfer=["auto", "mapped"], bus=[1, 2], repeat=1)
    assert [result.label(each) for each in result.entries] == [
        *(f"offload all with pinned at an emulated {gbps} GB/s" for gbps in (1, 2)),
        "offload all with mapped",
        "offload none",
    ]
    assert [check.bus for check in result.model_checks] == [1, 2]
    assert result.entries[0].profile.model.projector.run.bus is None
    (curve,) = curves_of(result)
    assert {1, 2} == dict(curve.measured).keys() <= dict(curve.model.curve).keys()


@pytest.mark.parametrize(
    ("options", "error"),
    [
        (dict(offload="deblok"), UsageError),
        (dict(transfer="teleport"), UsageError),
        (dict(repeat=0), UsageError),
        (dict(bus=0), UsageError),
        (dict(bus=float("nan")), UsageError),
        (dict(kernels="no such folder"), InputError),
        (dict(device="no such thing"), DeviceError),
        (dict(device="cpu", offload="all", transfer="persistent"), DeviceError),
    ],
)
def test_wrong_settings_are_refused_before_any_run(calls, options, error):
    with pytest.raises(error):
        compare("x", **options)
    assert not calls
