"""Each host stage equals the reference on random plans, and touches nothing outside its buffers."""

import pytest

from hevcl.plan.layout import SampleFormat
from hevcl.study.kernels.random_cases import random_cases
from tests.support.host_twins import check_host
from tests.support.twins import SCREEN_FORMATS, with_steps

FORMATS = [SampleFormat(chroma, depth, depth, False) for chroma in range(4) for depth in (8, 10)]
FORMATS += [SampleFormat(1, 8, 12, False), SampleFormat(2, 16, 16, False), SampleFormat(3, 16, 9, True)]
FORMATS += [SampleFormat(3, 8, 12, True), SampleFormat(1, 8, 8, True)]


@pytest.mark.parametrize(("sample_format", "step"), with_steps(FORMATS + SCREEN_FORMATS))
def test_equals_the_reference(sample_format, step):
    for case in random_cases(sample_format):
        check_host(case, step)
