"""The model on costs whose rate can be worked out by hand, and on random ones."""

import math
import random
from dataclasses import replace

import numpy as np
import pytest

from hevcl.model.forecast import (
    COPIES,
    SHARED,
    Conditions,
    Costs,
    Forecast,
    critical_path,
    crossover,
    forecast,
    with_hand_over,
)
from hevcl.stages import STAGES

MS, COUNT = 1e6, 12
PLAIN = Conditions(threads=4, cores=4, width=4, depth=8, gbps=(1, 1))
SPLIT = "transform", "deblock"


def costs_of(offload=STAGES, is_chain=False, megabytes=None, **ms):
    names = "demux", "caller", "entropy", "submit", *STAGES, *COPIES
    ns = {name: np.full(COUNT, ms.get(name, 0) * MS) for name in names}
    nbytes = {name: np.full(COUNT, (megabytes or {}).get(name, 0) * 1e6) for name in COPIES}
    references = [[number - 1] * is_chain for number in range(COUNT)]
    return Costs(offload, ns, sum((ns[stage] for stage in offload), np.zeros(COUNT)), nbytes, references, 8)


def ms_of(costs, **changes):
    return forecast(costs, PLAIN._replace(**changes)).picture_ns / MS


@pytest.mark.parametrize(
    ("costs", "limit", "ms"),
    [
        (costs_of(entropy=8), "cores", 2),
        (costs_of((), entropy=2, inter=6), "cores", 2),
        (costs_of(caller=2), "caller", 2),
        (costs_of(submit=2), "submitting", 2),
        (costs_of(inter=1, sao=1), "kernels", 2),
        (costs_of(megabytes={"output": 2}), "download", 2),
        (costs_of(megabytes={"upload": 2}), "upload", 2),
        (replace(costs_of(is_chain=True), hand_over_ns=2 * MS), "latency", 2),
    ],
)
def test_a_single_limit(costs, limit, ms):
    result = forecast(costs, PLAIN)
    assert (result.limit, result.bounds[limit] / MS) == (limit, pytest.approx(ms, rel=0.01))
    assert result.picture_ns / MS == pytest.approx(ms, rel=0.02)


@pytest.mark.parametrize(("other", "times"), [(0, 1), (0.5, 1.07), (1, 1.32)])
def test_close_bounds_hold_each_other_up(other, times):
    assert Forecast({"cores": MS, "download": other * MS}).picture_ns / MS == pytest.approx(times, abs=0.005)


def test_transfers_overlap_only_where_pictures_do_not_wait_for_each_other():
    trips = {"upload": 1, "download": 1}
    apart, chain = (forecast(costs_of(SPLIT, each, trips), PLAIN).bounds for each in (False, True))
    assert (apart["upload"], apart["latency"], chain["latency"]) == pytest.approx((MS, MS / 2, 2 * MS))
    assert ms_of(costs_of(SPLIT, False, trips), copies_are_staged=True) == pytest.approx(2, rel=0.02)
    assert ms_of(costs_of(SPLIT, True, trips, inter=0.8), bus=SHARED) < 0.25


def test_kernels_on_a_cpu_take_its_cores():
    assert ms_of(costs_of(is_chain=True, entropy=4, inter=2), device_is_cpu=True) == pytest.approx(3)


def test_frames_that_stay_need_no_bus():
    assert ms_of(costs_of(entropy=4, megabytes={"output": 9}), downloads_frames=False) == pytest.approx(1)


def test_a_faster_bus_leaves_the_overhead_of_a_copy():
    costs = costs_of(output=1, megabytes={"output": 1})
    assert [ms_of(costs, bus=(gbps, gbps)) for gbps in (0.25, 1, math.inf)] == pytest.approx(
        [4, 2, 1], rel=0.01
    )


def test_the_crossover_and_the_hand_over_are_found():
    assert crossover(lambda gbps: min(100 * gbps, 900), 300) == pytest.approx(3, rel=0.01)
    assert crossover(lambda gbps: min(100 * gbps, 900), 1000) is None
    costs = with_hand_over(costs_of(is_chain=True, inter=0.1), PLAIN, 2000)
    assert forecast(costs, PLAIN).fps == pytest.approx(2000, rel=0.01)


def test_the_critical_path_is_that_of_the_chain():
    path = critical_path(costs_of(is_chain=True, entropy=9, inter=3, megabytes={"upload": 1}), PLAIN)
    assert path == pytest.approx({"inter": 0.75, "upload": 0.25})


@pytest.mark.parametrize("seed", range(40))
def test_more_of_anything_never_slows_and_twice_the_cost_halves(seed):
    rng = random.Random(seed)
    ms = {name: rng.random() ** 3 for name in ("caller", "entropy", "submit", *STAGES, *COPIES)}
    megabytes, offload = {name: rng.random() for name in COPIES}, rng.choice([(), SPLIT, STAGES])
    references = [rng.sample(range(number), min(number, rng.randrange(3))) for number in range(COUNT)]

    def scaled(factor):
        sizes, times = ({name: factor * each for name, each in own.items()} for own in (megabytes, ms))
        return replace(costs_of(offload, False, sizes, **times), references=references)

    plain = ms_of(scaled(1))
    assert ms_of(scaled(2)) == pytest.approx(2 * plain)
    for change in {"threads": 8, "cores": 8}, {"width": 8, "depth": 16}, {"bus": (2, 2)}, {"bus": SHARED}:
        assert ms_of(scaled(1), **change) <= plain * 1.001
    assert sum(critical_path(scaled(1), PLAIN).values()) == pytest.approx(1)
