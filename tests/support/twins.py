"""What the tests on random plans share."""

import numpy as np
import pytest

from hevcl.plan.layout import SampleFormat
from hevcl.study.kernels.case import steps_of

SCREEN_FORMATS = [
    SampleFormat(*fields, screen_content=True)
    for fields in [
        (1, 8, 8, False),
        (3, 8, 10, False),
        (2, 10, 10, False),
        (0, 8, 8, False),
        (3, 16, 9, True),
    ]
]


def format_name(sample_format):
    chroma, luma_depth, chroma_depth, extended, screen = sample_format
    name = f"{(400, 420, 422, 444)[chroma]}-{luma_depth}-{chroma_depth}"
    return name + "-extended" * extended + "-screen" * screen


def with_steps(formats):
    """As pytest's parameters."""
    return [
        pytest.param(each, step, id=f"{format_name(each)}-{step}")
        for each in formats
        for step in steps_of(each)
    ]


def records(plans, name):
    return np.concatenate([case.plan.section(name) for case in plans])


def seen(*columns):
    return set(zip(*(column.tolist() for column in columns), strict=True))


def matters(case, step, values, mask):
    """Whether the step's result changes when these bits of the plan are cleared."""
    before, original = case.expected(step), values.copy()
    values &= ~mask
    try:
        return not np.array_equal(case.ask_reference(step), before)
    finally:
        values[:] = original
