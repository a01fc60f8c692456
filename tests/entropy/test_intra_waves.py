"""The order of intra blocks for any GPU: no block may start before all that it reads is sure to be there."""

import numpy as np
import pytest

from hevcl.container.source import open_source
from hevcl.engine import records, resources
from hevcl.plan import records as p
from hevcl.plan.layout import SampleFormat
from hevcl.stages.device import program
from hevcl.stages.device.by_hand import plan_for
from hevcl.stages.device.tuning import ANY_GPU_TUNING
from hevcl.study.kernels.random_cases import random_cases
from hevcl.study.plans import count_units, parsed_pictures
from tests.support.decodes import answer, digest, frames, sample


def schedule(plan):
    """The wave, run and step of each block, for a group with as many teams as it can use."""
    blocks, runs = plan.section("intra_blocks"), plan.section("intra_runs")
    waves = np.repeat(np.arange(plan.header.waves_count), np.diff(plan.section("waves"), prepend=0))
    places = np.full((len(blocks), 3), -1)
    for number, ((first, end), wave) in enumerate(zip(runs[["begin", "end"]].tolist(), waves, strict=True)):
        assert (places[first:end] == -1).all() and len(set(blocks["plane"][first:end])) == 1
        while first < end:
            taken = (int(blocks["flags"][first]) >> p.PEERS_SHIFT) + 1
            places[first : first + taken], first = (wave, number, first), first + taken
        assert first == end
    assert (places >= 0).all()
    return places


def areas_read(plan, plane, x, y, log2_size, mode, flags, left, top_right):
    """As columns and rows."""
    right = x + (1 << log2_size)
    if mode != p.COPY:
        yield from [(x - 1, x, y, y + left), (right, right + top_right, y - 1, y)]
        yield from [(x, right, y - 1, y)] * bool(flags & p.HAS_TOP) + [(x - 1, x, y - 1, y)] * (
            flags & p.HAS_CORNER
        )
        return
    units, chroma = plan.section("prediction_blocks")[top_right << 15 | left :], plan.header.chroma_format
    shifts = np.array([plane > 0 and chroma < 3, plane > 0 and chroma == 1], int)
    area = np.cumsum(units["width"][:4].astype(int) * units["height"][:4])
    for unit in units[: np.searchsorted(area, 4 ** int(units[0]["cu_log2"])) + 1]:
        own_slot = plan.section("slices")[unit["slice"]]["own_slot"]
        for vector in unit["mv"][
            (unit["slot"] == own_slot) & (unit["flags"] & (p.COPIED | p.STRAY) == p.COPIED)
        ]:
            start = np.array([unit["x"], unit["y"]]) + (np.array([vector]).view("i2") >> 2)
            odd, size = start & shifts, np.array([unit["width"], unit["height"]]) >> shifts
            yield np.stack([(start >> shifts) - odd, (start >> shifts) + size + 2 * odd], 1).ravel()


def count_dependencies(plan):
    places, blocks = schedule(plan), plan.section("intra_blocks")
    fields = blocks[["plane", "x", "y", "log2_size", "mode", "flags", "left", "top_right"]].tolist()
    makers, count = np.full((3, plan.header.height, plan.header.width), -1), 0
    for index, (plane, x, y, log2_size, *_) in enumerate(fields):
        makers[plane, y : y + (1 << log2_size), x : x + (1 << log2_size)] = index
    for block, (wave, run, step) in zip(fields, places, strict=True):
        for left, right, top, bottom in areas_read(plan, *block):
            read = makers[block[0], top:bottom, left:right]
            waves, runs, steps = places[read[read >= 0]].T
            assert np.where(runs == run, steps < step, waves < wave).all(), block
            count += len(runs) > 0
    return count


@pytest.mark.parametrize(
    "fields",
    [(1, 8, 8, False), (2, 10, 10, False), (1, 12, 12, False, True), (3, 8, 10, False, True)],
    ids=str,
)
def test_random_plans(fields):
    plans = [
        plan_for(ANY_GPU_TUNING, case.plan_in_order) for case in random_cases(SampleFormat(*fields))[::2]
    ]
    assert sum(map(count_dependencies, plans)) > 1000


def first_plans(name, count):
    with open_source(sample(name)) as source:
        pictures = parsed_pictures(source, count_units(source, count))
        return [plan_for(ANY_GPU_TUNING, picture.plans[0]) for picture in pictures]


@pytest.mark.parametrize("name", ["slices.hevc", "tools.hevc", "gray12.hevc", "422-10bit.hevc", "444.hevc"])
def test_parsed_plans(name):
    assert sum(map(count_dependencies, first_plans(name, 4))) > 100


def test_an_intra_picture_is_a_wavefront_and_others_take_fewer_launches():
    intra, *others = first_plans("1080p.hevc", 8)
    assert intra.header.waves_count == 30 + 2 * 16
    assert np.mean([plan.header.waves_count for plan in others]) < 15
    assert len(set(schedule(intra)[:, 2])) < 0.7 * intra.header.intra_blocks_count, "teams would be idle"


@pytest.mark.parametrize(
    ("name", "is_split"), [("slices.hevc", True), ("tools.hevc", False), ("422-10bit.hevc", False)]
)
def test_waves_give_the_same_frames(monkeypatch, device, name, is_split):
    asked = []
    monkeypatch.setattr(program, "tuning_for", lambda runtime, _: asked.append(runtime) or ANY_GPU_TUNING)
    if is_split:
        monkeypatch.setattr(resources, "LEAST_SPLIT_BYTES", records.ALWAYS)
    assert digest(frames(sample(name), device=device, offload="all")) == answer(name)
    assert asked
