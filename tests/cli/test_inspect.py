import io
import shutil
from importlib import resources
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread
from matplotlib.text import Text

import hevcl
from hevcl.cli import main
from hevcl.cli.export import export
from hevcl.container.source import open_source
from hevcl.opencl import selection
from tests.support.screens import all_tools

SAMPLES = resources.files("hevcl.samples")
TINY, PAN = SAMPLES / "tiny.hevc", SAMPLES / "pan.hevc"
# Written by `hevcl inspect streams/tiny.hevc --npz PATH --start 1 --frames 1 --residual`. Never replace it.
STORED = Path(__file__).with_name("side-data-v1.npz")
ARRAYS = {
    *("window", "ctu_size", "ctu_bits", "motion_vectors", "motion", "ref_poc", "qp"),
    *("coding_block_size", "transform_block_size", "prediction_mode", "intra_mode"),
}


@pytest.fixture
def inspect(capsysbinary, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as caught:
            main(["inspect", "--offload", "none", *map(str, arguments)])
        out, err = capsysbinary.readouterr()
        return caught.value.code, out, err.decode()

    return run


@pytest.fixture
def texts(monkeypatch):
    """What the pictures say."""
    said, save = [], Figure.savefig

    def savefig(figure, *arguments, **options):
        said.extend(text.get_text() for text in figure.findobj(Text))
        save(figure, *arguments, **options)

    monkeypatch.setattr(Figure, "savefig", savefig)
    return said


def test_all_views_go_to_a_file_named_after_the_input(inspect, texts):
    status, _, err = inspect(PAN, "--frame", 3, "--width", 801)
    assert status == 0
    assert "wrote pan-3.png" in err
    assert imread("pan-3.png").shape[1] == 801
    assert {"pan.hevc · frame 3 · P, POC 3", "Quantisation: QP 22.0 on average", "bits a CTU"} <= set(texts)
    assert {"into earlier frames", "coding block"} <= set(texts)


def test_chosen_views_go_to_standard_output(inspect, texts):
    status, out, _ = inspect(SAMPLES / "gray12.hevc", "--show", "motion,qp", "--show", "qp", "-o", "-")
    assert status == 0
    height, width, _ = imread(io.BytesIO(out)).shape
    assert width > 2 * height
    assert "Motion: none in this frame" in texts
    assert "bits a CTU" not in texts


def test_a_file_name_stays_text(inspect, texts):
    name = "$\\frac{a$ 画\x1b.hevc"
    shutil.copy(TINY, name)
    assert inspect(name, "--show", "bits", "--width", 400, "-o", "out.png")[0] == 0
    assert any(text.startswith("$\\frac{a$ 画\N{REPLACEMENT CHARACTER}.hevc") for text in texts)


def test_damage_is_drawn_and_exported_with_status_3(inspect, texts):
    with open_source(SAMPLES / "slices.hevc") as source:
        units = [unit.data for unit in source.units()]
    del units[[index for index, data in enumerate(units) if data[0] >> 1 < 32][2]]
    Path("lost.hevc").write_bytes(b"".join(b"\0\0\1" + data for data in units))
    assert inspect("lost.hevc", "--width", 400)[0] == 3
    assert any(text.startswith("concealed") for text in texts)
    assert inspect("lost.hevc", "--npz", "out.npz", "--frames", 1)[0] == 3
    with np.load("out.npz") as arrays:
        assert arrays["corrupt"].tolist() == [True]


@pytest.mark.parametrize(
    ("arguments", "indices"),
    [((), range(16)), (("--frames", 2), range(2)), (("--start", 13, "--frames", 9), range(13, 16))],
)
def test_export_equals_the_library_and_needs_no_device(inspect, monkeypatch, arguments, indices):
    monkeypatch.setattr(selection, "choose_device", lambda name: pytest.fail("a device was looked for"))
    status, out, _ = inspect(PAN, "--offload", "all", "--npz", "-", *arguments)
    assert status == 0
    assert not list(Path().iterdir())
    with np.load(io.BytesIO(out)) as arrays, hevcl.open(PAN, side_data=True, pixels=False) as video:
        assert arrays["frames"].tolist() == arrays["poc"].tolist() == list(indices)
        for frame in video[indices]:
            assert {key.split("/")[1] for key in arrays if key.startswith(f"{frame.index}/")} == ARRAYS
            for name in ARRAYS:
                np.testing.assert_array_equal(arrays[f"{frame.index}/{name}"], getattr(frame.side_data, name))


def test_a_stored_export_of_version_1_opens_and_is_what_is_written_now(inspect):
    assert inspect(TINY, "--npz", "now.npz", "--start", 1, "--frames", 1, "--residual")[0] == 0
    keys = {f"1/{name}" for name in (*ARRAYS, "residual_y", "residual_cb", "residual_cr")}
    with np.load(STORED) as stored, np.load("now.npz") as now:
        assert set(stored) == keys | {"version", "frames", "poc", "picture_type", "pts_seconds", "corrupt"}
        assert stored["version"] == 1
        for key in stored:
            np.testing.assert_array_equal(now[key], stored[key], key, strict=True)


def test_an_export_keeps_the_frames_before_a_failure(tmp_path):
    def frames():
        with hevcl.open(TINY, side_data=True, pixels=False) as video:
            yield from video[:2]
        raise hevcl.InputError("the rest is unreadable")

    with pytest.raises(hevcl.InputError):
        export(frames(), str(tmp_path / "out.npz"))
    with np.load(tmp_path / "out.npz") as arrays:
        assert arrays["frames"].tolist() == [0, 1]
        assert arrays["1/qp"].shape == (14, 18)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (("-o", "in.hevc"), 1, "it is the input"),
        (("--npz", "in.hevc"), 1, "it is the input"),
        (("-o", "new.png", "--npz", "missing/out.npz"), 1, "cannot write"),
        (("-o", "old", "--npz", "old"), 1, "two reports"),
        (("-o", "old", "--frame", 5), 1, "frame 5"),
        (("--npz", "old", "--start", 5), 1, "frame 5"),
        (("--show", "colour"), 2, "blocks,motion,qp,bits"),
        (("--start", 1), 2, "--npz"),
    ],
)
def test_a_refusal_changes_no_file(inspect, arguments, status, words):
    files = {"in.hevc": TINY.read_bytes(), "old": b"kept"}
    for name, content in files.items():
        Path(name).write_bytes(content)
    found, _, err = inspect("in.hevc", *arguments)
    assert found == status
    assert words in err
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == files


def test_palettes_and_copies_are_named_and_exported(inspect, texts):
    Path("screen.hevc").write_bytes(bytes(all_tools()))
    inspect("screen.hevc", "--frame", 1, "-o", "screen.png", "--npz", "screen.npz")
    assert all(any(name in text for text in texts) for name in ("palette", "copied", "this instant"))
    with np.load("screen.npz") as arrays:
        (name,) = (name for name in arrays if "prediction_mode" in name and "1" in name)
        assert {hevcl.SideData.PALETTE, hevcl.SideData.COPIED} <= set(arrays[name].ravel())
