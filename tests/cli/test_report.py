"""Saved results: drawn again, set side by side, and used as a gate."""

import csv
import json
import random
from pathlib import Path

import pytest

from tests.support.decodes import sample

RELEASED = Path(__file__).parent.parent / "released"
KINDS = ("profile", "compare", "bandwidth")


def changed(kind, path, change):
    data = json.loads((RELEASED / f"{kind}.json").read_text())
    change(data)
    path.write_text(json.dumps(data))
    return path


def slow_down(data):
    if "timeline" in data:
        data["timeline"]["end_ns"] += (data["timeline"]["end_ns"] - data["timeline"]["start_ns"]) // 4
    elif "runs" in data:
        data["runs"][1]["fps_repeats"] = [fps * 0.8 for fps in data["runs"][1]["fps_repeats"]]
    else:
        data["memory"][3]["gbps"] *= 0.8


@pytest.mark.parametrize(
    ("kind", "figure", "rows"),
    [("profile", "482.0 fps", 11), ("compare", "986 fps", 3), ("bandwidth", "8.45", 57)],
)
def test_the_first_releases_files_are_drawn(hevcl, tmp_path, kind, figure, rows):
    code, out, _ = hevcl(
        "report", RELEASED / f"{kind}.json", "--html", tmp_path / "h", "--csv", tmp_path / "c"
    )
    assert code == 0 and figure in out and figure in (tmp_path / "h").read_text("utf-8")
    assert len(list(csv.DictReader((tmp_path / "c").read_text().splitlines()))) == rows


@pytest.mark.parametrize(
    "arguments",
    [
        ("profile", sample("clip.mp4"), "--offload", "transform,deblock", "--bus", 1),
        ("compare", sample("clip.mp4"), sample("tiny.hevc"), "--offload", "all", "--bus", 1, "--repeat", 2),
    ],
    ids=["profile", "compare"],
)
def test_a_fresh_result_is_drawn_again_as_it_was(hevcl, device, tmp_path, arguments):
    outputs = ("--html", tmp_path / "h", "--csv", tmp_path / "c")
    code, out, _ = hevcl(*arguments, "--device", device, "--json", tmp_path / "j", *outputs)
    written = [path.read_bytes() for path in outputs[1::2]]
    assert code == 0 and "emulated" in out and "hevcl 0." in out
    assert hevcl("report", tmp_path / "j", *outputs) == (0, out, "")
    assert [path.read_bytes() for path in outputs[1::2]] == written
    assert hevcl("report", tmp_path / "j", tmp_path / "j", "--fail-slower", 0)[0] == 0


def test_several_inputs_have_one_table_and_one_chart(hevcl, device, tmp_path):
    inputs, options = (
        map(sample, ("clip.mp4", "tiny.hevc")),
        ("--offload", "all", "--transfer", "copy", "--repeat", 1),
    )
    code, out, _ = hevcl("compare", *inputs, *options, "--device", device, "--bus-chart", tmp_path / "b.svg")
    chart, last = (tmp_path / "b.svg").read_text("utf-8"), out.partition("2 inputs")[2]
    assert code == 0 and all(name in chart and name in last for name in ("clip.mp4", "tiny.hevc"))
    code, out, err = hevcl("compare", sample("tiny.hevc"), tmp_path / "missing")
    assert (code, out) == (1, "") and "missing" in err


@pytest.mark.parametrize("kind", KINDS)
def test_the_gate_fails_only_what_is_slower_by_more(hevcl, tmp_path, kind):
    before, after = RELEASED / f"{kind}.json", changed(kind, tmp_path / "after.json", slow_down)
    code, out, err = hevcl("report", before, after, "--fail-slower", 19, "--html", tmp_path / "h")
    assert code == 1 and "-20%" in out and "after.json is 20.0% slower" in err and (tmp_path / "h").exists()
    assert hevcl("report", before, after, "--fail-slower", 21)[0] == 0
    assert hevcl("report", after, before, "--fail-slower", 0)[0] == 0


def test_the_gate_passes_neither_wrong_frames_nor_what_it_cannot_judge(hevcl, tmp_path):
    before = RELEASED / "compare.json"
    wrong = changed("compare", tmp_path / "wrong.json", lambda data: data["runs"][2].update(md5="00"))
    assert (
        "wrong output: offload all with zero-copy" in hevcl("report", before, wrong, "--fail-slower", 50)[2]
    )
    other = changed(
        "compare",
        tmp_path / "other.json",
        lambda data: data.update(runs=[data["runs"][1] | {"transfer": "svm"}]),
    )
    assert "no figure in common" in hevcl("report", before, other, "--fail-slower", 50)[2]
    for arguments in ([before], [before, RELEASED / "profile.json"]):
        assert hevcl("report", *arguments, "--fail-slower", 5)[0] == 2
    assert hevcl("report", before, before, "--fail-slower", "nan")[0] == 2


def test_no_input_is_overwritten(hevcl, tmp_path):
    saved = changed("compare", tmp_path / "saved.json", lambda _: None)
    code, _, err = hevcl("report", RELEASED / "compare.json", saved, "--csv", saved)
    assert code == 1 and "it is the input" in err and json.loads(saved.read_text())


@pytest.mark.parametrize("kind", KINDS)
def test_a_spoilt_file_is_drawn_or_refused_in_one_line(hevcl, tmp_path, kind):
    rng, codes = random.Random(kind), set()

    def spoil(data):
        while isinstance(
            data[key := rng.choice(list(data) if isinstance(data, dict) else range(len(data)))], dict | list
        ):
            if not data[key] or rng.random() < 0.2:
                break
            data = data[key]
        data[key] = rng.choice([None, 0, -1, 1e400, "\x1b[2J", [], {}, [0]])

    for _ in range(60):
        path = changed(kind, tmp_path / "spoilt.json", spoil)
        code, out, err = hevcl("report", *[path] * rng.choice([1, 2]), "--csv", tmp_path / "c")
        assert (code, err.count("\n")) in ((0, 0), (1, 1)) and "\x1b" not in out
        codes.add(code)
    assert codes == {0, 1}
