"""What the manual of a release shows keeps working, and what users stored with it opens whole.

See tests/released/README.md for how a name is changed on purpose.
"""

import json
import re
import time
from importlib import resources
from pathlib import Path

import numpy as np
import pytest

import hevcl
from hevcl.cli import main
from hevcl.reports.saved import load
from tests.support.interface import command_facts, library_facts

RELEASED = Path(__file__).with_name("released")
CLIP = str(resources.files("hevcl.samples") / "clip.mp4")
# What these hold depends on the machine, or on the timing.
VARYING = {".unavailable", ".within_noise"}

# Defaults that were corrected; see CHANGELOG.md.
CORRECTED = {
    **{
        f"{taker}: {kind}, default 'all'": f"{taker}: {kind}, default 'auto'"
        for kind, takers in {
            "keyword-only": ("open(offload)", "Decoder(offload)"),
            "text": ("hevcl decode --offload", "hevcl inspect --offload"),
        }.items()
        for taker in takers
    },
    "compare(repeat): keyword-only, default 3": "compare(repeat): keyword-only, default None",
    "profile(repeat): keyword-only, default 1": "profile(repeat): keyword-only, default None",
    "open(on_error): keyword-only, default 'conceal'": "open(on_error): keyword-only, default None",
    "Decoder(on_error): keyword-only, default 'conceal'": "Decoder(on_error): keyword-only, default None",
    "hevcl compare --repeat: number, default 3": "hevcl compare --repeat: number, default None",
    "hevcl profile --repeat: number, default 1": "hevcl profile --repeat: number, default None",
}


def released(name):
    return json.loads((RELEASED / f"{name}.json").read_text())


def released_facts(*, of_commands):
    lines = (RELEASED / "interface.txt").read_text().splitlines()
    facts = {CORRECTED.get(line, line) for line in lines if line.startswith("hevcl ") == of_commands}
    assert facts
    return facts


def run(*arguments):
    with pytest.raises(SystemExit) as caught:
        main([str(argument) for argument in arguments])
    assert caught.value.code == 0


def kinds_by_path(value, path="", kinds=None):
    """The kinds of value under each key, other than null. The items of a list share one path."""
    kinds = {} if kinds is None else kinds
    kinds.setdefault(path, set())
    if value is not None:
        kinds[path].add(float if type(value) is int else type(value))
    if isinstance(value, list) and path not in VARYING:
        for item in value:
            kinds_by_path(item, f"{path}[]", kinds)
    elif isinstance(value, dict) and path not in VARYING:
        for key, item in value.items():
            kinds_by_path(item, f"{path}.{key}", kinds)
    return kinds


def hurry(monkeypatch):
    """Each measurement repeats for a tenth of a second, which a fast clock cuts short."""
    clock = time.perf_counter
    monkeypatch.setattr(time, "perf_counter", lambda: 1000 * clock())


def assert_holds(now, then, path=""):
    if isinstance(then, dict):
        for key, value in then.items():
            assert key in now, f"{path}.{key}"
            assert_holds(now[key], value, f"{path}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), path
        for index, pair in enumerate(zip(now, then, strict=True)):
            assert_holds(*pair, f"{path}[{index}]")
    else:
        assert now == (pytest.approx(then, rel=1e-9) if isinstance(then, float) else then), path


def test_the_library_keeps_its_names_signatures_and_exceptions():
    with hevcl.open(CLIP, pixels=False, side_data=True) as video, hevcl.Decoder(pixels=False) as decoder:
        frame, info = video[0], video.info
        instances = [video, decoder, frame, frame.side_data, frame.colour, info, info.mastering_display]
        instances += [hevcl.load_profile(RELEASED / "profile.json"), hevcl.BitstreamError("cause")]
        instances.append(hevcl.compare(CLIP, offload="none", repeat=1))
        assert released_facts(of_commands=False) - set(library_facts(instances)) == set()


def test_the_commands_keep_their_arguments_flags_and_defaults():
    assert released_facts(of_commands=True) - set(command_facts()) == set()


@pytest.mark.parametrize("name", ["profile", "d3d4f7f/profile", "d3d4f7f/compare", "d3d4f7f/bandwidth"])
def test_a_released_file_opens_whole(name):
    opened, saved = load(RELEASED / f"{name}.json"), released(name)
    for sentences in ("verdict", "advice"):  # which are made anew from the figures
        saved.pop(sentences, None)
    assert_holds(json.loads(json.dumps((opened[0] if isinstance(opened, list) else opened).to_json())), saved)


@pytest.mark.parametrize("name", ["compare", "bandwidth"])
def test_a_file_of_the_first_release_keeps_its_figures(name):
    opened, saved = load(RELEASED / f"{name}.json"), released(name)
    now = json.loads(json.dumps((opened[0] if isinstance(opened, list) else opened).to_json()))
    for sentences in ("verdict", "advice"):
        saved.pop(sentences, None)
    assert_holds(now, saved)


def test_the_stages_export_has_the_same_arrays(tmp_path):
    run("inspect", CLIP, "--frame", 3, "--stages", tmp_path / "now.npz")
    with np.load(RELEASED / "d3d4f7f/stages.npz") as then, np.load(tmp_path / "now.npz") as now:
        keys = [key for key in then if not key.startswith("plan/")]  # those belong to one layout
        assert "sao/y" in keys
        for key in keys:
            np.testing.assert_array_equal(now[key], then[key], key, strict=True)


def test_info_says_the_same(capsys):
    run("info", CLIP, "--json")
    assert_holds(json.loads(capsys.readouterr().out), released("info"))


def test_the_side_data_export_has_the_same_arrays(tmp_path):
    run("inspect", CLIP, "--npz", tmp_path / "now.npz", "--frames", 2, "--residual")
    with np.load(RELEASED / "side-data.npz") as then, np.load(tmp_path / "now.npz") as now:
        assert then["frames"].tolist() == [0, 1]
        for key in then:
            np.testing.assert_array_equal(now[key], then[key], key, strict=True)


@pytest.mark.parametrize(
    "arguments",
    [
        ("profile", CLIP, "--offload", "transform,deblock", "--transfer", "copy"),
        ("compare", CLIP, "--offload", "none", "--offload", "all", "--transfer", "copy", "--repeat", 1),
        ("bandwidth",),
        ("devices",),
    ],
    ids=lambda arguments: arguments[0],
)
def test_a_report_keeps_its_keys(device, runtime, tmp_path, monkeypatch, arguments):
    command, path = arguments[0], tmp_path / "now.json"
    if command == "bandwidth":
        hurry(monkeypatch)
    run(*arguments, *(() if command == "devices" else ("--device", device)), "--json", path)
    now, then = json.loads(path.read_text()), released(command)
    assert now["schema"] == then["schema"]
    now, then = kinds_by_path(now), kinds_by_path(then)
    assert then.keys() - now.keys() == set()
    assert [path for path in then if then[path] and not now[path] <= then[path]] == []


def test_the_version_heads_the_changelog(hevcl):
    code, said, _ = hevcl("--version")
    heading = re.findall(
        r"^## ([\d.]+)", (Path(__file__).parents[1] / "CHANGELOG.md").read_text("utf-8"), re.M
    )[0]
    assert (code, said) == (0, f"hevcl {heading}\n")
