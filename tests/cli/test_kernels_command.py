"""A user's own kernels: exported, edited, checked, timed and compared."""

import hashlib
import re
from dataclasses import replace

import numpy as np
import pytest

import hevcl as library
from hevcl.container.source import open_source
from hevcl.plan.layout import SampleFormat
from hevcl.stages import STAGES
from hevcl.stages.device.folder import export_folder, read_folder
from hevcl.stages.device.program import kind_of, tuning_for
from hevcl.study.kernels import builds, timing
from hevcl.study.kernels.random_cases import random_cases
from hevcl.study.kernels.timing import Contender, Pictures
from tests.support.decodes import sample
from tests.support.screens import all_tools

CLIP = sample("clip.mp4")
FAULTS = {
    "transform": (
        "(1 << (shift - 1))) >> shift;",
        "(1 << (shift - 1))) >> shift; value += 99;",
        "transform_blocks",
    ),
    "inter": ("a + weighting.rounding)", "a + weighting.rounding - 4)", "prediction_blocks"),
    "intra": ("line[i + 1] + 2) >> 2", "line[i + 1] + 1) >> 2", "intra_blocks"),
    "deblock": ("dp_sum + dq_sum < beta", "dp_sum + dq_sum <= beta", "leaves"),
    "sao": (
        "if (type == SAO_OFF) {",
        "if (address == 5 && plane_index == 2) return;\nif (type == SAO_OFF) {",
        "ctbs",
    ),
}


@pytest.fixture
def folder(tmp_path):
    export_folder(str(tmp_path / "own"))
    return tmp_path / "own"


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_an_export_is_exact_and_is_never_overwritten(hevcl, device, tmp_path):
    folder = tmp_path / "new" / "kernels"
    assert hevcl("kernels", "export", folder)[0] == 0
    code, out, _ = hevcl("kernels", "check", folder, CLIP, "--frames", 6, "--device", device)
    assert code == 0 and out.count("exact") == 6
    assert "What each kernel gets" in (folder / "README.md").read_text()
    (folder / "sao.cl").write_text("a day's work")
    code, _, err = hevcl("kernels", "export", folder)
    assert code == 1 and "already has" in err and (folder / "sao.cl").read_text() == "a day's work"


@pytest.mark.parametrize("stage", STAGES)
def test_a_planted_fault_is_located_and_fails_the_right_rows(hevcl, device, folder, tmp_path, stage):
    old, new, section = FAULTS[stage]
    edit(folder / f"{stage}.cl", old, new)
    code, out, err = hevcl("kernels", "check", folder, CLIP, "--frames", 8, "--device", device)
    assert code == 1 and re.findall(r"(\w+) +WRONG", out) == [stage]
    pattern = r"(\w+) is wrong in picture \d+ \(POC (\d+)\), plane (\w+), at x=(\d+), y=(\d+): "
    pattern += r".* reference (-?\d+)\. "
    named, poc, plane, x, y, expected = re.search(pattern, err).groups()
    assert named == stage
    index, x, y = int(re.search(rf"That is in {section}\[(\d+)\]", err)[1]), int(x), int(y)

    assert hevcl("inspect", CLIP, "--frame", poc, "--stages", tmp_path / "s.npz")[0] == 0
    with np.load(tmp_path / "s.npz") as vectors:
        block = vectors[f"plan/{section}"][index]
        if stage == "transform":
            place = (
                block["residual"] + ((y - int(block["y"])) << int(block["log2_size"])) + x - int(block["x"])
            )
            assert vectors["transform"][place] == int(expected)
        else:
            assert vectors[f"{stage}/{plane.lower()}"][y, x] == int(expected)
    if stage == "sao":
        assert (index, plane, x, y) == (5, "Cr", 32, 32)
    elif stage != "transform":
        shift = stage != "intra" and plane != "Y"
        assert 0 <= (x << shift) - block["x"] < 64 and 0 <= (y << shift) - block["y"] < 64

    others = ",".join(each for each in STAGES if each != stage)
    result = library.compare(
        CLIP, device=device, offload=[stage, others], transfer="pinned", kernels=folder, repeat=1, frames=8
    )
    assert [result.label(each) for each in result.differing] == [
        f"offload {stage} with pinned and kernels {folder}"
    ]
    assert len(result.entries) == 5 and result.truth.basis == "the stream's picture hashes"
    assert hevcl("decode", CLIP, "--kernels", folder, "--verify", "--device", device)[0] == 3


@pytest.fixture
def only_builds(monkeypatch):
    """Keeps the check with no stream to the first build of each of these shapes, as builds are slow."""
    every = builds.builds_for

    def keep(*shapes):
        def first_of_each(*given):
            return [next(each for each in every(*given) if each.shape == shape) for shape in shapes]

        monkeypatch.setattr(builds, "builds_for", first_of_each)

    return keep


def test_with_no_stream_faults_are_found_that_streams_seldom_reach(hevcl, runtime, device, folder):
    edit(folder / "sao.cl", "sum = MIN(sum, V(plane.largest));", "")
    edit(folder / "deblock.cl", "qp + slice->beta_offset", "qp")
    code, out, err = hevcl("kernels", "check", folder, "--device", device)
    assert code == 1 and re.findall(r"(\w+) +WRONG", out) == ["deblock", "sao"]
    assert out.count("has a fault") == 1 and "not tried" in out
    pattern = r"(\w+) is wrong in the plan of seed (\d+) "
    pattern += rf"\(\d+×\d+, 4:2:0, 8 bits, shape {kind_of(runtime)}\), "
    pattern += r"plane (\w+), at x=(\d+), y=(\d+): it gives \d+, and the reference (\d+)\. That is in \w+\["
    cases = {case.seed: case for case in random_cases(SampleFormat(1, 8, 8, False))}
    named = re.findall(pattern, " ".join((out + err).split()))
    assert sorted(stage for stage, *_ in named) == ["deblock", "sao"]
    for stage, seed, plane, x, y, expected in named:
        planes = cases[int(seed)].views(cases[int(seed)].expected(stage))
        assert planes[("Y", "Cb", "Cr").index(plane)][int(y), int(x)] == int(expected)


def test_with_no_stream_a_gpus_branches_run_on_any_device(hevcl, device, folder, only_builds):
    """One fault shows only in strips, and the other only beside the picture."""
    only_builds("gpu")
    edit(folder / "deblock.cl", "luma.x + row, group", "row, group")
    edit(folder / "sao.cl", "values_t which;", "values_t which; frame[plane.pitch - 1] = 0;")
    code, out, err = hevcl("kernels", "check", folder, "--frames", 1, "--device", device)
    assert code == 1 and re.findall(r"(\w+) +WRONG", out) == ["deblock", "sao"]
    assert "shape gpu" in err and "in three strips" in err
    assert re.search("x=255, y=0: .* That is outside the picture", " ".join(out.split()))


def test_another_shapes_error_fails_unless_the_device_is_to_blame(
    hevcl, runtime, device, folder, only_builds
):
    other = "cpu" if kind_of(runtime) == "gpu" else "gpu"
    only_builds(other)
    edit(
        folder / "sao.cl",
        "#undef LANES",
        f"#if ON_CPU == {int(other == 'cpu')}\na_typo\n#endif\n#undef LANES",
    )
    code, _, err = hevcl("kernels", "check", folder, "--device", device)
    assert code == 1 and f"in shape {other}" in err and "a_typo" in err

    header = (folder / "tuning.toml").read_text().partition("[")[0]
    (folder / "tuning.toml").write_text(f"{header}[{other}]\nsao_width = 5\n")
    code, out, _ = hevcl("kernels", "check", folder, "--device", device)
    assert code == 0 and "NOT CHECKED: the shipped kernels fail too" in out


def test_screen_content_is_checked(hevcl, device, folder, tmp_path):
    (tmp_path / "screen.hevc").write_bytes(bytes(all_tools()))
    assert hevcl("kernels", "check", folder, tmp_path / "screen.hevc", "--device", device)[0] == 0
    edit(folder / "screen.cl", "scale + 32) >> 6", "scale) >> 6")
    edit(folder / "screen.cl", "value - HALF_OFFSET", "value")
    edit(folder / "intra.cl", "return 1 << (plane.depth - 1);\n    global", "return 0;\n    global")
    code, out, _ = hevcl("kernels", "check", folder, tmp_path / "screen.hevc", "--device", device)
    assert (code, re.findall(r"(\w+) +WRONG", out)) == (1, ["transform", "inter", "intra"])


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("tuning.toml", 'plan_layout = "', 'plan_layout = "old', "its kernels are for plan layout old"),
        ("tuning.toml", "[gpu]", "[gpu", "tuning.toml: "),
        ("tuning.toml", "[gpu]", "[tpu]", "tpu is none of the sections"),
        ("tuning.toml", "sao_width = 4", "sao_width = 0", "sao_width must be a whole number"),
        ("tuning.toml", "sao_width = 4", "sao_width = true", "sao_width must be a whole number"),
        (
            "tuning.toml",
            "sao_width = 4",
            "transform_uses_local = false",
            "has no setting transform_uses_local",
        ),
        ("sao.cl", "void sao(", "void offsets(", "has no kernel named sao"),
    ],
)
def test_a_folder_that_cannot_be_used_is_refused_by_name(hevcl, device, folder, name, old, new, message):
    edit(folder / name, old, new)
    code, _, err = hevcl("decode", sample("tiny.hevc"), "--kernels", folder, "--device", device)
    assert code == 1 and message in err and str(folder) in err


def test_every_error_of_a_build_is_shown(hevcl, device, folder):
    edit(folder / "inter.cl", "weighting.offset = 0;", "weighting.offset = first_typo;")
    edit(folder / "sao.cl", "values_t which;", "values_t which = second_typo;")
    code, _, err = hevcl("kernels", "check", folder, "--device", device)
    lines = [line for line in err.splitlines() if "_typo" in line]
    assert code == 1 and len(lines) == 2 and "inter.cl" in lines[0] and "sao.cl" in lines[1]


def test_the_tuning_is_the_folders(folder, runtime):
    assert tuning_for(runtime, read_folder(folder)) == tuning_for(runtime)
    header = (folder / "tuning.toml").read_text().partition("[")[0]
    (folder / "tuning.toml").write_text(f"{header}[{kind_of(runtime)}]\nsao_width = 8\n")
    assert tuning_for(runtime, read_folder(folder)) == replace(tuning_for(runtime), sao_width=8)


def test_time_gives_before_and_after_and_sweeps(hevcl, device, folder, monkeypatch):
    """On whole pictures and with the optimiser on, which the twin tests of these tunings go without."""
    every = timing.changes_for
    monkeypatch.setattr(
        timing,
        "changes_for",
        lambda *given: [
            change for change in every(*given) if "uses_local" in str(change) or change == {"sao_width": 8}
        ],
    )
    code, out, _ = hevcl("kernels", "time", folder, "--frames", 4, "--repeat", 2, "--device", device)
    rows = dict(re.findall(r"^(\w+(?: = \w+)?) +[\d.,]+ .*% to .*%  +(.*?) *$", out, re.MULTILINE))
    swept = {
        "transform_uses_local = false",
        "inter_uses_local = false",
        "deblock_uses_local = true",
        "sao_width = 8",
    }
    assert code == 0 and rows.keys() == {*STAGES, *swept}
    assert set(rows.values()) <= {"faster", "slower", "within the noise"}


def test_time_refuses_kernels_that_give_other_pictures(hevcl, device, folder):
    edit(folder / "sao.cl", *FAULTS["sao"][:2])
    code, out, err = hevcl("kernels", "time", folder, CLIP, "--repeat", 1, "--device", device)
    assert code == 1 and "OTHER PICTURES" in out and "kernels check" in err


def test_what_is_timed_is_what_the_decoder_does(runtime):
    with open_source(sample("tiny.hevc")) as source:
        pictures = Pictures(source, runtime, 5)
    with library.open(sample("tiny.hevc"), offload="none") as video:
        by_poc = {frame.poc: frame.planes for frame in video}
    times, md5 = pictures.decoder(Contender(tuning_for(runtime)))(True)
    samples = b"".join(plane.tobytes() for each in pictures.parsed for plane in by_poc[each.coded.poc])
    assert md5 == hashlib.md5(samples).hexdigest() and set(+times) == set(STAGES)
