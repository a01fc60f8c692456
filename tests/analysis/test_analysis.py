from dataclasses import astuple

import pytest

from hevcl import load_profile
from hevcl.analysis.projection import Projector
from hevcl.analysis.staging import add_staging
from hevcl.analysis.utilisation import Hardware
from hevcl.errors import InputError, UsageError
from hevcl.reports.profile import analyse
from hevcl.reports.profile_report import path_table
from tests.support.timelines import pipeline, recorded, run_of, span

GPU = Hardware(cores=16, sharing="explicit copy", memory_gbps=3000.0, upload_gbps=50.0, download_gbps=48.0)
CPU = Hardware(cores=4, device_is_cpu=True, sharing="shared")


@pytest.mark.parametrize(
    ("stage_ms", "limit", "stage"),
    [
        (dict(entropy=8), "parsing", "entropy"),
        (dict(headers=2), "submitting", "headers"),
        (dict(upload=2), "upload", "upload"),
        (dict(download=2), "download", "download"),
        (dict(deblock=2), "kernels", "deblock"),
        (dict(inter=8, offload=("transform",)), "host", "inter"),
        # Entropy decoding has the largest sum, but four threads share it.
        (dict(entropy=5, download=2), "download", "download"),
        # Download is the longest stage, but the kernels together are longer.
        (dict(download=1.5, inter=1, intra=1.2), "kernels", "intra"),
    ],
)
def test_the_known_bottleneck_is_named(stage_ms, limit, stage):
    profile = analyse(pipeline(**stage_ms), GPU)
    assert (profile.diagnosis.limit, profile.bottleneck) == (limit, stage)


@pytest.mark.parametrize(("kernel_ms", "limit", "stage"), [(3, "latency", "inter"), (0.9, "bus", "upload")])
def test_the_critical_path_tells_where_nothing_is_saturated(kernel_ms, limit, stage):
    run = recorded(pipeline(serial=True, upload=1.2, inter=kernel_ms, download=0.8, entropy=0.4), depth=1)
    profile = analyse(run, GPU, Projector(run, GPU))
    assert (profile.diagnosis.limit, profile.bottleneck) == (limit, stage)
    assert profile.critical_path["upload"] / profile.critical_path["inter"] == pytest.approx(1.2 / kernel_ms)
    assert path_table(profile).rows[0][0] == stage and "critical path" in profile.diagnosis.finding


def test_parsing_and_the_hosts_stages_share_the_workers():
    spans = [span("entropy", 0, 4, track) for track in range(4)]
    spans += [span("inter", 4, 9.5, track, resource="host") for track in range(4)]
    diagnosis = analyse(run_of(spans, 10), GPU).diagnosis
    assert (diagnosis.limit, diagnosis.stage) == ("host", "inter")


@pytest.mark.parametrize(("cpu_ms", "is_held"), [(3900, False), (2000, True)])
def test_other_processes_on_the_cores_are_noticed(cpu_ms, is_held):
    run = run_of([span("entropy", 0, 1000, track) for track in range(4)], 1000, cpu_ns=cpu_ms * 1_000_000)
    profile = analyse(run, Hardware(cores=4))
    assert profile.load.withheld == pytest.approx(1 - cpu_ms / 4000)
    assert ("other processes" in profile.diagnosis.finding) == is_held


def test_staging_counts_as_copying_where_a_picture_waited_for_nothing_else():
    spans = [span("submit", 0, 0.1, 1), span("upload", 2, 3), span("deblock", 3, 4), span("download", 4, 5)]
    spans += [
        span("submit", 9, 9.1, 1),
        span("submit", 1, 1.1, 1, picture=1),
        span("upload", 7, 8, picture=1),
    ]
    add_staging(spans)
    assert [each for each in spans if each.stage.endswith("load")] == [
        span("upload", 0, 3),
        span("download", 4, 7),
        span("upload", 7, 8, picture=1),
    ]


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
    assert analyse(run, Hardware(cores=4)).diagnosis.limit == "latency"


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


def test_the_slowest_pictures_are_those_of_the_median_pass():
    spans = [span("entropy", 0, ms, picture=n, nbytes=70 + n % 2) for n, ms in enumerate([2, 1, 2, 9, 2, 1])]
    run = run_of(
        [*spans, *(span("intra", 0, 3, picture=n) for n in (0, 2, 4))], 10, types=dict(enumerate("IB" * 3))
    )
    run.timeline.pictures_a_pass = 2
    slowest = [astuple(each) for each in analyse(run, GPU).slowest_pictures]
    assert slowest == [(0, "I", 70, 5, "intra", 3), (1, "B", 71, 1, "entropy", 1)]


def test_work_outside_the_run_is_left_out():
    profile = analyse(run_of([span("sao", -9, -1), span("sao", -1, 1), span("sao", 9, 12)], 10), GPU)
    assert profile.load.busy == {"kernels": 0.2}


def test_a_host_run_has_no_bus_model():
    profile = analyse(pipeline(offload=()), Hardware())
    assert profile.to_json()["projection"] is None
    with pytest.raises(UsageError):
        profile.predict_fps(1, 1)


@pytest.mark.parametrize("content", [None, "", "[]", '{"schema": 1}', '{"schema": 2}'])
def test_what_is_no_profile_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "p.json").write_text(content)
    with pytest.raises(InputError):
        load_profile(tmp_path / "p.json")
