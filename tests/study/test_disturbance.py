"""Runs during which other processes held the cores."""

import itertools
import json
from dataclasses import replace

import pytest

import hevcl as library
from hevcl.analysis.utilisation import Hardware
from hevcl.stages import STAGES
from hevcl.study import profiling
from tests.support.timelines import pipeline, stand_in


@pytest.fixture
def machine(monkeypatch):
    """Its runs get these shares of the CPU time that they want, and then all."""

    def install(shares):
        shares, made = itertools.chain(shares, itertools.repeat(1)), []

        def measure(source, *, offload, **_):
            made.append(next(shares))
            run = pipeline(40, STAGES if offload == "all" else (), entropy=20, settings=dict(md5="aa"))
            return replace(run, cpu_ns=int(made[-1] * 40 * 20.5e6))

        stand_in(monkeypatch, measure)
        monkeypatch.setattr(profiling, "machine_of", lambda run: Hardware(cores=16))
        return made

    return install


def test_a_disturbed_run_is_repeated(machine):
    machine([0.5, 0.6])
    result = library.profile("x")
    assert result.load.withheld == 0 and result.remedies and "disturbed" not in result.diagnosis.finding


def test_one_that_stays_disturbed_says_so_and_names_its_busiest_resource(machine):
    made = machine([0.4, 0.6, 0.5, *[0.5] * 9])
    result = library.profile("x")
    assert result.load.withheld == pytest.approx(0.4, abs=0.02) and result.to_json()["disturbed"]
    assert (result.diagnosis.limit, result.bottleneck, result.remedies) == ("parsing", "entropy", ())
    assert "disturbed" in result.diagnosis.finding and "4 parsing threads" in result.diagnosis.finding
    assert len(made) == 5  # the others are not repeated in vain


def test_no_gain_is_stated_from_a_disturbed_trial(machine):
    machine([1, 1, 0.5, 0.5, 0.5])
    result = library.profile("x")
    assert not result.remedies and "idle machine" in result.diagnosis.advice


@pytest.mark.parametrize("command", [("profile",), ("compare", "--offload", "none")], ids=lambda c: c[0])
def test_the_gate_judges_no_disturbed_result(hevcl, machine, tmp_path, command):
    (source := tmp_path / "x").write_text("x")
    for name, shares in (("sound", []), ("held", [0.5] * 40)):
        machine(shares)
        assert hevcl(*command, source, "--json", tmp_path / name)[0] == 0
        assert json.loads((tmp_path / name).read_text())["disturbed"] == bool(shares)
    assert hevcl("report", tmp_path / "sound", tmp_path / "sound", "--fail-slower", 50)[0] == 0
    for names in itertools.permutations(("sound", "held")):
        code, _, err = hevcl("report", *(tmp_path / name for name in names), "--fail-slower", 50)
        assert code == 1 and "held cannot be judged" in err and "other processes" in err
