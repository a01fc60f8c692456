import json
import math

import pytest

from hevcl.errors import InputError, UsageError
from hevcl.profiling import load_profile
from hevcl.profiling.analysis import Machine
from hevcl.profiling.result import analyse
from hevcl.stages import STAGES
from profiling.timelines import pipeline, run_of, span

GPU = Machine(cores=16, sharing="explicit copy", memory_gbps=3000.0, upload_gbps=50.0, download_gbps=48.0)
CPU = Machine(cores=4, device_is_cpu=True, sharing="shared")


@pytest.mark.parametrize(
    ("stage_ms", "limit", "stage", "advice"),
    [
        (dict(entropy=8), "parsing", "entropy", "Raise --threads"),
        (dict(headers=2), "submitting", "headers", "separate processes"),
        (dict(upload=2), "upload", "upload", "faster bus"),
        (dict(download=2), "download", "download", "--output device"),
        (dict(deblock=2), "kernels", "deblock", "deblock on the host"),
        (dict(inter=8, offload=("transform",)), "host", "inter", "Offload inter"),
        # Entropy decoding has the largest sum, but four threads share it.
        (dict(entropy=5, download=2), "download", "download", "--output device"),
        # Download is the longest stage, but the kernels together are longer.
        (dict(download=1.5, inter=1, intra=1.2), "kernels", "intra", "intra on the host"),
    ],
)
def test_the_known_bottleneck_is_named(stage_ms, limit, stage, advice):
    profile = analyse(pipeline(**stage_ms), GPU)
    assert (profile.diagnosis.limit, profile.bottleneck) == (limit, stage)
    assert advice in profile.diagnosis.advice


def test_nothing_saturated_is_called_latency():
    profile = analyse(pipeline(serial=True, offload=("transform",), upload=1, transform=1.5, download=1), GPU)
    assert (profile.diagnosis.limit, profile.bottleneck) == ("latency", "transform")
    assert "Nothing is saturated" in profile.diagnosis.finding and "--offload all" in profile.diagnosis.advice


def test_queues_count_once_where_they_overlap():
    kernels = [span("inter", 0, 4, track) for track in range(8)] + [span("sao", 3, 5)]
    profile = analyse(run_of([*kernels, span("download", 1, 10, nbytes=90_000_000)], 10), GPU)
    assert profile.load.busy == {"kernels": 0.5, "download": 0.9}
    assert profile.bottleneck == "download"
    assert profile.stages["inter"].busy_ms == 32
    assert (profile.stages["download"].gbps, profile.stages["download"].ceiling_gbps) == (10, 48)


def test_a_second_saturated_resource_is_mentioned():
    finding = analyse(pipeline(entropy=8, download=1.9), GPU).diagnosis.finding
    assert "entropy decoding" in finding and "downloads ran" in finding


@pytest.mark.parametrize(("kernel_end", "limit"), [(8.5, "bus"), (10, "latency")])
def test_a_chain_that_mostly_waits_for_transfers_is_bound_by_the_bus(kernel_end, limit):
    spans = [span("upload", 0, 4), span("download", 4, 6.5), span("deblock", 6.5, kernel_end)]
    diagnosis = analyse(run_of(spans, 10), GPU).diagnosis
    assert (diagnosis.limit, diagnosis.stage) == (limit, "upload")


def test_uploads_and_downloads_in_turn_saturate_the_bus():
    profile = analyse(run_of([span("upload", 0, 4), span("download", 4, 9)], 10), GPU)
    assert (profile.diagnosis.limit, profile.bottleneck) == ("bus", "download")


@pytest.mark.parametrize(("transfer", "stage"), [("copy", "download"), ("pinned", "submit")])
def test_a_thread_held_by_pageable_copies_is_not_blamed(transfer, stage):
    run = run_of([span("submit", 0, 9.5), span("download", 2, 9)], 10, transfer=transfer)
    assert analyse(run, GPU).bottleneck == stage


def test_a_cpu_device_shares_its_cores_with_parsing():
    run = run_of([span("entropy", 0, 4, track) for track in range(4)] + [span("intra", 4, 9.5)], 10)
    on_cpu = analyse(run, CPU)
    assert (on_cpu.diagnosis.limit, on_cpu.bottleneck) == ("cores", "intra")
    assert analyse(run, Machine(cores=4)).diagnosis.limit == "latency"
    assert "share the cores" in analyse(pipeline(deblock=2), CPU).diagnosis.advice


def test_times_are_for_a_picture_and_by_its_type():
    spans = [
        span("intra", 0, 1),
        span("intra", 2, 5),
        span("intra", 5, 6, picture=1),
        span("sao", 6, 7, picture=2),
    ]
    intra = analyse(run_of(spans, 10, types={0: "I", 1: "B", 2: "B"}), GPU).stages["intra"]
    assert (intra.frame_ms.mean, intra.frame_ms.median) == (pytest.approx(5 / 3), 1)
    assert intra.frame_ms.p95 == pytest.approx(3.7)
    assert {kind: times.mean for kind, times in intra.frame_ms_by_type.items()} == {"I": 4, "B": 0.5}


def test_work_outside_the_run_is_left_out():
    profile = analyse(run_of([span("sao", -9, -1), span("sao", -1, 1), span("sao", 9, 12)], 10), GPU)
    assert profile.load.busy == {"kernels": 0.2}


def test_the_model_predicts_a_slower_and_a_faster_bus():
    profile = analyse(pipeline(entropy=4, download=0.2), GPU)  # 50 GB/s; parsing takes 1 ms a frame
    assert profile.model.break_even_gbps == pytest.approx(10)
    assert profile.predict_fps(20, 50) == pytest.approx(profile.fps)
    assert profile.predict_fps(math.inf, math.inf) == pytest.approx(profile.fps)
    slow = analyse(pipeline(entropy=4, download=2), GPU)
    assert profile.predict_fps(20, 5) == pytest.approx(slow.fps, rel=0.02)
    assert slow.predict_fps(20, 50) == pytest.approx(profile.fps, rel=0.02)
    with pytest.raises(UsageError):
        profile.predict_fps(0, 1)


def test_a_host_run_has_no_bus_model():
    profile = analyse(pipeline(offload=()), Machine())
    assert profile.to_json()["projection"] is None
    with pytest.raises(UsageError):
        profile.predict_fps(1, 1)


def test_json_has_the_schema_and_reopens_whole(tmp_path):
    profile = analyse(pipeline(20, offload=("transform",), entropy=3), GPU, traffic=(5e5, 3e6))
    profile.write_json(tmp_path / "p.json")
    data = json.loads((tmp_path / "p.json").read_text())
    assert (data["schema"], data["offload"], data["frames"]) == (1, ["transform"], 20)
    assert data["fps"] == pytest.approx(20 / data["wall_s"]) and data["bottleneck"] in data["stages"]
    places = [data["stages"][name]["where"] for name in ("upload", *STAGES[:2])]
    assert places == ["bus", "device", "host"] and data["stages"]["download"]["bytes"] == 200_000_000
    assert load_profile(tmp_path / "p.json") == profile


@pytest.mark.parametrize("content", [None, "", "[]", '{"schema": 1}', '{"schema": 2}'])
def test_what_is_no_profile_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "p.json").write_text(content)
    with pytest.raises(InputError):
        load_profile(tmp_path / "p.json")
