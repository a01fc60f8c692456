"""Each kernel equals the reference on random plans. test_kernels_reach.py checks what the plans hold."""

from functools import lru_cache

import pytest

from hevcl.plan.layout import SampleFormat
from hevcl.stages.device.program import kind_of, tuning_for
from hevcl.stages.device.tuning import TUNINGS
from hevcl.study.kernels.builds import FOR_ANY_DEVICE, FOR_THE_DEVICE, builds_for, obstacle
from hevcl.study.kernels.check import check_on_random_plans
from hevcl.study.kernels.on_device import Checker
from hevcl.study.kernels.random_cases import random_cases
from tests.support.twins import SCREEN_FORMATS, format_name, with_steps

FORMATS = [SampleFormat(chroma, depth, depth, False) for chroma in range(4) for depth in (8, 10, 12, 16)]
FORMATS += [SampleFormat(1, 8, 12, False), *SCREEN_FORMATS]
# Extended precision changes only the transform, and a kernel is compiled when it is first launched.
EXTENDED = [SampleFormat(chroma, 16, 16, True) for chroma in range(4)] + [SampleFormat(3, 8, 12, True)]
TRANSFORMS = ("transform", "fused_transform")

checker_for = lru_cache(maxsize=1)(Checker)


@pytest.mark.parametrize(
    ("sample_format", "step"),
    with_steps([each for each in FORMATS if each not in FOR_THE_DEVICE])
    + [
        pytest.param(each, step, id=f"{format_name(each)}-{step}") for each in EXTENDED for step in TRANSFORMS
    ],
)
def test_own_tuning(runtime, sample_format, step):
    """In the formats that `hevcl kernels check` leaves out."""
    checker = checker_for(runtime, sample_format, tuning_for(runtime))
    for case in random_cases(sample_format):
        mismatch = checker.check(case, step) if step in case.steps else None
        assert mismatch is None, f"{case.spec}, {mismatch}"


@pytest.mark.parametrize("shape", FOR_ANY_DEVICE)
def test_the_shipped_kernels_pass_the_check(runtime, shape):
    builds = [build for build in builds_for(runtime, TUNINGS) if build.shape == shape]
    if reason := obstacle(runtime, builds[0]):
        pytest.skip(reason)
    findings = check_on_random_plans(runtime, None, builds, None, lambda: None)
    assert [str(fault) for fault in findings.faults.values()] == []
    if shape == kind_of(runtime) or runtime.is_cpu:
        assert set(findings.builds.values()) == {"passed"}
