"""What "auto" chooses on the H100's prices, and on machines made from them."""

import math
import random
from dataclasses import replace

import pytest

import hevcl
from hevcl.model.choice import choose, demands_of
from hevcl.model.jobs import Job, Kind, Use, use_of
from hevcl.model.machine import StagePrices
from hevcl.plan.layout import SampleFormat, layout_for
from hevcl.stages import STAGES

H100 = hevcl.load_machine("h100")
AS_FRAMES = Use()


def kind(width=1920, height=1080, density=0.005, structure="pyramid"):
    return Kind(
        layout_for(width, height, SampleFormat(1, 8, 8, False), False), height // 64 + 1, density, structure
    )


def choice(of, pictures=math.inf, machine=H100, threads=16, others=(), start_s=0.5, use=AS_FRAMES):
    return choose(Job(of, pictures), demands_of(of, machine, threads, use), machine, others, start_s)


def with_device(**changes):
    return replace(H100, device=replace(H100.device, **changes))


def with_slower_kernels(times):
    slow = {
        stage: {name: times * ns for name, ns in own.items()}
        for stage, own in H100.device.kernels.narrow.items()
    }
    return with_device(kernels=StagePrices(slow, slow))


def test_only_a_long_job_repays_the_start():
    short = choice(kind(), 60)
    assert (short.offload, choice(kind(), 60_000).offload) == ((), STAGES)
    assert "the job is short" in short.reason and 0 < short.forgone_s < 0.5
    assert choice(kind(), 240, start_s=0).offload == STAGES


def test_a_slow_bus_keeps_frames_on_the_host_unless_they_stay():
    machine = with_device(pinned_gbps=(3, 3))
    assert choice(kind(), machine=machine).offload == ()
    assert choice(kind(), machine=machine, use=use_of(76, 16, False)).offload == STAGES
    assert choice(kind(density=0.05), machine=machine, threads=1).offload == STAGES


def test_a_weak_gpu_is_left_alone():
    assert choice(kind(), machine=with_slower_kernels(30)).offload == ()


def sixteen_offloads(of, **conditions):
    choices = []
    for _ in range(16):
        choices.append(choice(of, others=[each.demand for each in choices], **conditions))
    return [each.offload for each in choices]


def test_many_small_videos_use_both_sides():
    assert 2 <= sixteen_offloads(kind(640, 360)).count(()) <= 8


def test_clips_of_small_files_share_the_work_only_with_a_weak_gpu():
    """Python's work on each clip is the limit, and the host would add its conversions to that."""
    clips = use_of(76, 16, True)
    assert set(sixteen_offloads(kind(640, 360), use=clips)) == {STAGES}
    assert 2 <= sixteen_offloads(kind(), use=clips, machine=with_slower_kernels(30)).count(STAGES) <= 14


@pytest.mark.parametrize("seed", range(30))
def test_a_short_job_says_from_which_length_it_would_not_be(seed):
    rng = random.Random(seed)
    width = 8 * rng.randrange(8, 500)
    of = kind(width, width // 16 * 8, 2 ** rng.uniform(-12, -2), rng.choice(["intra", "chain", "pyramid"]))
    threads = rng.choice([1, 2, 4, 16, 64])
    first = choice(of, 1, threads=threads)
    assert first.offload == () or of.bytes_a_sample * of.layout.samples > 1e5
    if first.holds_below < math.inf:
        assert choice(of, 0.99 * first.holds_below, threads=threads).offload == ()
        assert choice(of, 1.01 * first.holds_below, threads=threads).offload != ()
    else:
        assert choice(of, threads=threads).offload == first.offload
