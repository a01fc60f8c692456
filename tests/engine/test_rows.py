"""Rows on the host start as soon as what they read is final, and no sooner."""

import numpy as np
import pytest

from hevcl.engine.stream import Stream
from hevcl.plan.records import REFERENCE_SLOTS, Plan
from hevcl.stages.by_hand import run_reference
from hevcl.stages.order import INTER
from hevcl.study.kernels.random_plans.pictures import random_picture
from tests.support.decodes import answer, digest, frames, sample


@pytest.mark.parametrize("threads", [1, 2, 16])
@pytest.mark.parametrize("name", ["demo.hevc", "slices.hevc", "tools.hevc", "422-10bit.hevc", "pan.hevc"])
def test_frames_do_not_depend_on_the_threads(name, threads):
    assert digest(frames(sample(name), offload="none", threads=threads)) == answer(name)


@pytest.mark.parametrize("name", ["tools.hevc", "422-10bit.hevc", "pan.hevc"])
def test_a_row_reads_no_line_of_a_reference_past_its_reach(monkeypatch, name):
    found, collect = [], Stream.collect

    def collecting(stream, *arguments):
        pictures = collect(stream, *arguments)
        found.extend((stream.layout, Plan(picture.detail.plans[0].data.copy())) for picture in pictures)
        return pictures

    monkeypatch.setattr(Stream, "collect", collecting)
    assert digest(frames(sample(name), offload="none", side_data=True)) == answer(name)
    layout, rng = found[0][0], np.random.default_rng(0)
    final, unfinished = random_picture(layout, rng), random_picture(layout, rng)

    def up_to(lines):
        picture = unfinished.copy()
        for plane, source in zip(layout.views(picture), layout.views(final), strict=True):
            count = lines * len(plane) // layout.height
            plane[:count] = source[:count]
        return picture

    def predicted(plan, row, reaches):
        target, size = np.zeros_like(final), 1 << plan.header.ctb_log2
        run_reference(INTER, layout, plan, [up_to(lines) for lines in reaches.tolist()], target=target)
        scales = [layout.height // plane.height for plane in layout.planes]
        return [
            p[row * size // n : (row + 1) * size // n].tobytes()
            for p, n in zip(layout.views(target), scales, strict=True)
        ]

    tight = 0
    for _, plan in found[1:5]:
        for row, reaches in enumerate(plan.section("reaches").reshape(-1, REFERENCE_SLOTS)):
            expected = predicted(plan, row, np.full(REFERENCE_SLOTS, layout.height))
            assert predicted(plan, row, reaches) == expected
            tight += predicted(plan, row, np.maximum(reaches - 5, 0)) != expected
    assert tight > 3
