"""The parser's order of intra blocks for tickets."""

import numpy as np
import pytest

from hevcl.engine import records, resources
from hevcl.engine.stream import Stream
from hevcl.plan.records import HAS_CORNER, HAS_TOP, SLICE_I, Plan
from tests.support.decodes import answer, digest, frames, sample

NAMES = ["tiny.hevc", "slices.hevc", "tools.hevc", "gray12.hevc", "422-10bit.hevc", "444.hevc"]


@pytest.fixture
def sorted_plans(monkeypatch):
    """Makes any decode sort its intra blocks, and collects its plans if it has side data."""
    plans, submit, collect = [], Stream.submit, Stream.collect

    def sorting(stream, *arguments):
        stream._state.sorts_intra = True
        return submit(stream, *arguments)

    def collecting(stream, *arguments):
        pictures = collect(stream, *arguments)
        plans.extend(Plan(plan.data.copy()) for picture in pictures for plan in picture.detail.plans)
        return pictures

    monkeypatch.setattr(Stream, "submit", sorting)
    monkeypatch.setattr(Stream, "collect", collecting)
    return plans


def count_dependencies(plan):
    """Asserts that each available neighbour is an inter sample or lies in an earlier generation."""
    records, ends = plan.section("intra_blocks"), plan.section("generations")
    if not len(ends):  # interleaved: each block must merely follow those that it reads
        ends = np.arange(len(records)) + 1
    sizes = np.diff(ends, prepend=0)
    assert sizes.sum() == len(records)
    assert (sizes > 0).all()
    fields = records[["plane", "x", "y", "log2_size", "flags", "left", "top_right"]].tolist()
    blocks = list(zip(np.repeat(np.arange(len(ends)), sizes), fields, strict=True))
    owners = np.full((3, plan.header.height, plan.header.width), -1)
    for generation, (plane, x, y, log2_size, *_) in blocks:
        owners[plane, y : y + (1 << log2_size), x : x + (1 << log2_size)] = generation
    dependencies = 0
    for generation, (plane, x, y, log2_size, flags, left, top_right) in blocks:
        owner, right = owners[plane], x + (1 << log2_size)
        runs = [owner[y : y + left, x - 1], owner[y - 1, right : right + top_right]]
        runs += [owner[y - 1, x:right]] if flags & HAS_TOP else []
        runs += [owner[y - 1, x - 1 : x]] if flags & HAS_CORNER else []
        latest = np.concatenate(runs).max(initial=-1)
        assert latest < generation, f"plane {plane}, x={x}, y={y}"
        dependencies += latest >= 0
    return dependencies


@pytest.mark.parametrize("name", NAMES)
def test_blocks_read_only_earlier_generations_and_give_the_same_frames(sorted_plans, device, runtime, name):
    assert digest(frames(sample(name), device=device, offload="intra", side_data=True)) == answer(name)
    assert sum(map(count_dependencies, sorted_plans)) > 100
    first = sorted_plans[0].header
    assert first.generations_count < first.intra_blocks_count / 2, "one block each is valid, but useless"


@pytest.mark.parametrize(("name", "is_split"), [*((name, False) for name in NAMES), ("slices.hevc", True)])
def test_interleaved_blocks_read_only_earlier_ones(
    monkeypatch, sorted_plans, device, runtime, name, is_split
):
    submit = Stream.submit
    if is_split:
        monkeypatch.setattr(resources, "LEAST_SPLIT_BYTES", records.ALWAYS)

    def as_in_a_long_intra_run(stream, pictures, *rest):
        table = pictures.table.copy()
        table["slice_type"] = SLICE_I
        has_tickets, stream._state.has_tickets, stream._state.intra_run = stream._state.has_tickets, True, 100
        taken = submit(stream, pictures.with_table(table), *rest)
        stream._state.has_tickets = has_tickets  # or it would get a mailbox
        return taken

    monkeypatch.setattr(Stream, "submit", as_in_a_long_intra_run)
    assert digest(frames(sample(name), device=device, offload="intra", side_data=True)) == answer(name)
    assert not any(plan.header.generations_count for plan in sorted_plans)
    assert sum(map(count_dependencies, sorted_plans)) > 100
    header, blocks = sorted_plans[0].header, sorted_plans[0].section("intra_blocks")
    luma = blocks[blocks["plane"] == 0]
    assert (np.diff((luma["x"] >> header.ctb_log2) + 2 * (luma["y"] >> header.ctb_log2)) >= 0).all()
