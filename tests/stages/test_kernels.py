"""Each kernel equals its host twin on random plans. test_kernels_reach.py checks what the plans hold."""

import os
from dataclasses import replace
from functools import lru_cache

import pytest

from hevcl.plan.layout import SampleFormat
from hevcl.stages.device.program import tuning_for
from hevcl.stages.device.tuning import IntraSchedule, Tuning
from twins import SCREEN_FORMATS, STEPS, Device, cases, format_name, with_steps

MAIN = SampleFormat(1, 8, 8, False)
FORMATS = [SampleFormat(chroma, depth, depth, False) for chroma in range(4) for depth in (8, 10, 12, 16)]
FORMATS += [SampleFormat(1, 8, 12, False), SampleFormat(3, 16, 9, True)]
# Extended precision changes only the transform, and a kernel is compiled when it is first launched.
EXTENDED = [SampleFormat(chroma, 16, 16, True) for chroma in range(4)] + [SampleFormat(3, 8, 12, True)]
TRANSFORMS = ("transform", "fused_transform")

# The shape of a GPU with no tickets, which any device can run.
PORTABLE = Tuning()
PORTABLE_FORMATS = [MAIN, SampleFormat(2, 10, 10, False), SampleFormat(3, 16, 9, True)]

VARIANTS = {
    "memory-swapped": (
        replace(
            PORTABLE,
            transform_uses_local=False,
            inter_uses_local=False,
            deblock_uses_local=True,
            deblock_width=8,
        ),
        (*TRANSFORMS, "inter", "deblock"),
    ),
    "other-sizes": (
        replace(
            PORTABLE,
            transform_lanes=16,
            transform_width=8,
            transform_batch=3,
            inter_lanes=32,
            inter_width=8,
            inter_batch=3,
            inter_tile=16,
            intra_lanes=16,
            maps_lanes=8,
            maps_batch=5,
            deblock_lanes=8,
            deblock_batch=12,
            sao_lanes=32,
            sao_width=8,
            sao_batch=3,
        ),
        STEPS,
    ),
}

device_for = lru_cache(maxsize=1)(Device)


def check(runtime, sample_format, tuning, step):
    for case in cases(sample_format):
        device_for(runtime, sample_format, tuning).check(case, step)


@pytest.mark.parametrize(
    ("sample_format", "step"),
    with_steps(FORMATS + SCREEN_FORMATS)
    + [
        pytest.param(each, step, id=f"{format_name(each)}-{step}") for each in EXTENDED for step in TRANSFORMS
    ],
)
def test_own_tuning(runtime, sample_format, step):
    check(runtime, sample_format, tuning_for(runtime), step)


@pytest.mark.parametrize(("sample_format", "step"), with_steps(PORTABLE_FORMATS + SCREEN_FORMATS[:2]))
def test_portable_gpu_tuning(runtime, gpu_shapes, sample_format, step):
    check(runtime, sample_format, PORTABLE, step)


@pytest.mark.parametrize(("name", "step"), [(name, step) for name in VARIANTS for step in VARIANTS[name][1]])
def test_benchmark_variants(runtime, gpu_shapes, name, step):
    check(runtime, MAIN, VARIANTS[name][0], step)


@pytest.mark.parametrize("sample_format", [MAIN, SCREEN_FORMATS[0]], ids=format_name)
def test_tickets_on_a_cpu(runtime, gpu_shapes, monkeypatch, sample_format):
    """A thread runs its work-group to the end, so the mailbox can be tested without a GPU."""
    if not runtime.is_cpu:
        pytest.skip("a GPU that is trusted with tickets has them in its own tuning")
    # On a busy machine, the awaited thread can be off its core for longer than a GPU would ever wait.
    options = os.environ.get("PYOPENCL_BUILD_OPTIONS", "")
    monkeypatch.setenv("PYOPENCL_BUILD_OPTIONS", f"{options} -DMOST_POLLS={2**31 - 1}")
    check(runtime, sample_format, replace(PORTABLE, intra_schedule=IntraSchedule.BY_TICKET), "intra")
