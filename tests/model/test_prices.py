"""Counts, prices and machine files."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import hevcl
from hevcl.model import known
from hevcl.model.fitting import fit_prices
from hevcl.model.forecast import forecast
from hevcl.model.machine import SHIPPED
from hevcl.model.pricing import SPLIT, conditions_on, priced
from hevcl.study import workloads
from hevcl.study.workloads import sampled_workload
from tests.support.decodes import sample

STORED = Path(__file__).parents[1] / "released" / "machine-1.json"


def test_the_counts_of_a_known_stream():
    """Each picture of pan.hevc has whole vectors into the one before."""
    workload = sampled_workload(sample("pan.hevc"))
    counts, samples = workload.columns(), 264 * 152 * 1.5
    assert workload.references == [[], *([number] for number in range(15))]
    assert (counts["samples"] == samples).all() and counts["intra_samples"][0] == samples
    assert (counts["predicted_samples"] + counts["intra_samples"] == samples).all()
    assert counts["filtered_samples"].sum() < 0.2 * counts["predicted_samples"].sum()
    assert 0.8 < counts["coded_bytes"].sum() / Path(sample("pan.hevc")).stat().st_size < 1
    assert counts["generations"][0] > counts["generations"][1:].max()


@pytest.mark.parametrize("name", ["open-gop.hevc", "slices.hevc"])
def test_a_long_stream_is_sampled_all_along(name, monkeypatch):
    monkeypatch.setattr(workloads, "MOST_PICTURES", 40)
    light, heavy = (Path(sample(each)).read_bytes() for each in ("pan.hevc", name))
    whole = {counts for counts in sampled_workload(heavy).counts}
    sampled = sampled_workload(light * 3 + heavy * 12)  # only the first piece is of the other size
    assert 15 <= len(sampled.counts) <= 30 and set(sampled.counts) <= whole


@pytest.mark.parametrize("seed", range(20))
def test_prices_are_found_again(seed):
    rng = np.random.default_rng(seed)
    counts = {name: rng.random(200) * 10.0 ** rng.integers(6) for name in "abcd"}
    prices = {name: rng.uniform(0.5, 2) / counts[name].mean() * 1e5 for name in "abc"}
    ns = sum(prices[name] * counts[name] for name in prices) * rng.normal(1, 0.02, 200)
    found = fit_prices(counts, ns)
    assert {name: found[name] for name in prices} == pytest.approx(prices, rel=0.15)
    assert min(found.values()) > 0 and found.get("d", 0) * counts["d"].mean() < 1e4


@pytest.mark.parametrize(("transfer", "limit"), [("copy", "bus"), ("mapped", "bus"), ("pinned", "upload")])
def test_a_slow_copy_hides_the_overhead_that_a_pinned_one_shows(transfer, limit):
    machine, workload = hevcl.load_machine(STORED), sampled_workload(sample("pan.hevc"))
    machine = replace(machine, device=replace(machine.device, pinned_gbps=(10, 10), copy_gbps=(0.01, 0.01)))
    costs = priced(workload, machine, SPLIT, 4)
    costs = replace(costs, ns=costs.ns | {"upload": 0 * costs.device_ns + 1e5})
    bounds = forecast(costs, conditions_on(machine, workload.layout, SPLIT, 4, transfer)).bounds
    up, both = costs.nbytes["upload"].mean(), sum(each.mean() for each in costs.nbytes.values())
    assert bounds[limit] == pytest.approx(1e5 + up / 10 if transfer == "pinned" else both / 0.01, rel=0.01)


def test_a_stored_machine_opens_whole(tmp_path):
    hevcl.load_machine(STORED).write_json(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(STORED.read_text())


def test_shipped_machines_go_by_name():
    for path in SHIPPED.iterdir():
        assert hevcl.load_machine(path.stem.upper()) == hevcl.load_machine(path)
    with pytest.raises(hevcl.InputError, match=r"cannot read h999.*are h100"):
        hevcl.load_machine("h999")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_an_editor_or_a_shell_saves_it(tmp_path, encoding):
    (tmp_path / "m.json").write_text(STORED.read_text(), encoding, newline="\r\n")
    assert hevcl.load_machine(tmp_path / "m.json") == hevcl.load_machine(STORED)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": 2', "of version 2"),
        ('"format": "hevcl machine",', "", "format"),
        ('"cores": 16', '"cores": 0', "cores"),
        ('"coded_bytes"', '"colours"', "'colours', which is not counted"),
        ('"entropy"', '"parsing"', "must have prices for entropy"),
        ('"transfer": "pinned"', '"transfer": "post"', "lacks its own transfer mode"),
        ('"start_s": ', '"start_s": -', "start_s"),
        ('"start_s": ', '"start_s": NaN, "was": ', "start_s"),
        ("}", "", "no machine file"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, old, new, cause):
    (tmp_path / "m.json").write_text(STORED.read_text().replace(old, new))
    with pytest.raises(hevcl.InputError, match=cause):
        hevcl.load_machine(tmp_path / "m.json")


def test_the_cache_keeps_a_machine_and_outlives_damage():
    machine = replace(hevcl.load_machine(STORED), cores=3)
    known.keep(replace(machine, disturbed=True))
    assert not known.machine_to_go_by()[1]
    known.keep(machine)
    assert known.machine_to_go_by() == (machine, True)
    known.kept_path().write_bytes(b"\xff{")
    assert known.kept_machine() is None


def test_another_driver_has_another_calibration(monkeypatch):
    monkeypatch.undo()
    before = known.kept_path()
    assert known.kept_path() == before
    monkeypatch.setenv("OCL_ICD_VENDORS", "elsewhere")
    assert known.kept_path() != before
