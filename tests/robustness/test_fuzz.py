"""A quick run of tools/robustness/fuzz.py."""

import itertools
import random
from collections import Counter

import pytest

from hevcl.syntax.pps import parse_pps
from tests.support.clips import units_of
from tests.support.layer_writer import stereo, with_alpha
from tests.support.photos import grid_with_alpha
from tests.support.screens import all_tools
from tools.robustness import fuzz, rewriting
from tools.robustness.mutations import STREAMS, Scope
from tools.robustness.trials import Settings, case_of

FEW = Scope(few_formats=True)


def outcomes(settings, cases):
    # Under pytest's own limit, which would end the run without naming the case.
    results = dict(fuzz.run(settings, range(cases), jobs=1, seconds=300))
    assert {number: text for number, text in results.items() if text not in fuzz.OUTCOMES} == {}
    return Counter(results.values())


def test_the_host_survives():
    counts = outcomes(Settings(scope=FEW), 120)
    assert counts["damaged"] > 60 and counts["refused"] and counts["clean"]


def test_a_device_conceals_like_the_host_in_dirty_memory(runtime, device):
    settings = Settings(1, "all", device, compare=True, scope=FEW)
    assert outcomes(settings, 40)["damaged"] > 15


def test_photos_alpha_and_views_survive(tmp_path):
    files = {"grid.heic": grid_with_alpha()[0], "stereo.hevc": stereo()[0], "alpha.hevc": with_alpha()}
    for name, data in files.items():
        (tmp_path / name).write_bytes(bytes(data))
    scope = Scope(few_formats=True, containers=False, streams=tuple(str(tmp_path / name) for name in files))
    counts = outcomes(Settings(scope=scope), 150)
    assert min(counts[outcome] for outcome in fuzz.OUTCOMES) > 5


@pytest.mark.parametrize(("offload", "cases"), [("none", 150), ("all", 40)])
def test_screen_content_survives(tmp_path, device, offload, cases):
    (tmp_path / "screen.hevc").write_bytes(bytes(all_tools()))
    scope = Scope(few_formats=True, containers=False, streams=(str(tmp_path / "screen.hevc"),))
    assert outcomes(Settings(0, offload, device, compare=True, scope=scope), cases)["damaged"] > cases / 2


def test_a_hang_is_caught_and_the_run_goes_on():
    results = dict(fuzz.run(Settings(), range(2), jobs=1, seconds=1e-4))
    assert list(results) == [0, 1] and all("hung" in text for text in results.values())


def test_a_case_depends_only_on_its_seed():
    assert case_of(Settings(5), 7) == case_of(Settings(5), 7) != case_of(Settings(6), 7)


def rewritten(name, forced):
    readings, rng = list(rewriting.read(units_of(name))), random.Random(0)
    return list(rewriting.write(readings, lambda at: rewriting.Scribe(readings[at][1], forced, (), rng)))


@pytest.mark.parametrize("name", sorted(set(STREAMS)))
def test_rewriting_with_no_change_gives_the_same_bytes(name):
    assert rewritten(name, {}) == units_of(name)


def test_slice_headers_follow_a_rewritten_parameter_set():
    units = rewritten("tiny.hevc", {"output_flag_present_flag": 1})
    assert parse_pps(units[2]).output_flag_present_flag
    for new, old in itertools.zip_longest(rewriting.read(units), rewriting.read(units_of("tiny.hevc"))):
        assert new[2] == old[2] and len(new[1]) == len(old[1]) + bool(old[2])
