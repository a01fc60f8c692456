from dataclasses import replace

import pytest

from hevcl.errors import DeviceError, UsageError
from hevcl.opencl.runtime import runtime_for
from hevcl.opencl.selection import choose_device
from hevcl.profiling import Comparison, compare, profile, running
from hevcl.profiling.analysis import Machine
from hevcl.profiling.ranking import Entry
from hevcl.profiling.result import analyse
from hevcl.stages import STAGES
from profiling.timelines import pipeline


def entry(transfer, download, spread=(1, 1, 1), md5="aa"):
    run = pipeline(entropy=4, download=download, settings=dict(transfer=transfer, md5=md5))
    result = analyse(run, Machine())
    return Entry("Card", result, tuple(result.fps * factor for factor in spread))


def test_a_clear_lead_is_named_best():
    comparison = Comparison((entry("copy", 2, (0.9, 1, 1.1)), entry("pinned", 0.2, (0.9, 1, 1.1))))
    assert comparison.verdict.startswith("The best is offload all with pinned")
    assert comparison.to_json()["fastest"] == 1 and comparison.identical


def test_overlapping_repeats_are_within_the_noise():
    comparison = Comparison((entry("copy", 1.1, (0.9, 1, 1.1)), entry("pinned", 0.2, (0.9, 1, 1.1))))
    assert "within the noise" in comparison.verdict and comparison.to_json()["within_noise"] == [0]
    assert "one repeat" in Comparison((entry("copy", 2, (1,)), entry("pinned", 0.2, (1,)))).verdict


def test_a_different_output_is_singled_out():
    comparison = Comparison((entry("svm", 1, md5="bb"), entry("copy", 1), entry("pinned", 1)))
    assert not comparison.identical and "with svm" in comparison.verdict


def test_the_model_is_checked_against_copy():
    (check,) = Comparison((entry("copy", 2), entry("pinned", 0.2))).model_checks
    assert abs(check.error) < 0.02
    # A copy run that loses time which the model does not know of.
    slow = entry("copy", 2).profile.run
    slow = analyse(replace(slow, end_ns=2 * slow.end_ns - slow.start_ns), Machine())
    (check,) = Comparison((Entry("Card", slow, (slow.fps,)), entry("pinned", 0.2))).model_checks
    assert check.error == pytest.approx(1, abs=0.04)


@pytest.fixture
def calls(monkeypatch):
    made = []

    def measure(source, *, device, offload, transfer, md5=False, **_):
        made.append((offload, transfer, md5))
        stages = {"all": STAGES, "none": ()}.get(offload, tuple(offload.split(",")))
        runtime = runtime_for(choose_device(device)) if stages else None
        settings = dict(transfer=transfer if stages else "none", md5="aa" if md5 else None, runtime=runtime)
        run = pipeline(8, stages, settings=settings, entropy=len(made))
        if transfer == "zero-copy":
            run.timeline.spans[:] = [s._replace(nbytes=0) for s in run.timeline.spans]
        return run

    monkeypatch.setattr(running, "_measure", measure)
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


def test_a_profile_on_shared_memory_still_projects_a_bus(calls):
    result = profile("x", device="cpu", transfer="zero-copy")
    assert result.stages["download"].bytes == 0 and result.model.download_bytes == 10_000_000
    assert result.stages["sao"].ceiling_gbps > 0 and result.machine.sharing == "shared"


@pytest.mark.parametrize(
    ("options", "error"),
    [
        (dict(offload="deblok"), UsageError),
        (dict(transfer="teleport"), UsageError),
        (dict(repeat=0), UsageError),
        (dict(device="no such thing"), DeviceError),
        (dict(device="cpu", offload="all", transfer="persistent"), DeviceError),
    ],
)
def test_wrong_settings_are_refused_before_any_run(calls, options, error):
    with pytest.raises(error):
        compare("x", **options)
    assert not calls
