import pickle
from importlib import resources

import numpy as np
import pytest

import hevcl
from hevcl.api import feed
from hevcl.container.source import open_source
from hevcl.errors import DecodeWarning
from hevcl.output.side_data import SideData
from hevcl.plan import records as plan
from hevcl.stages.device import program
from hevcl.stages.device.tuning import Tuning
from tools.generators.samples import PAN_QP, PAN_VELOCITY
from tools.generators.synthetic import encode, pan, reference_frames, scene, with_noise

MAPS = (
    "motion",
    "ref_poc",
    "qp",
    "coding_block_size",
    "transform_block_size",
    "prediction_mode",
    "intra_mode",
)
ARRAYS = ("motion_vectors", "ctu_bits", *MAPS)


def sample(name):
    return (resources.files("hevcl.samples") / name).read_bytes()


def side_data(stream, **options):
    """Nothing is read until the decoder has reused its plans, and closed."""
    with hevcl.open(stream, **{"pixels": False, "residual": True, **options}) as video:
        return [frame.side_data for frame in video]


@pytest.fixture
def on_plan(monkeypatch):
    """Has a function called with each picture's plan, before the side data is taken from it."""

    def install(action):
        def taking(sps, plans, *rest):
            action(plans[0])
            return SideData(sps, plans, *rest)

        monkeypatch.setattr(feed, "SideData", taking)

    return install


def assert_same(firsts, seconds):
    for first, second in zip(firsts, seconds, strict=True):
        for name in ARRAYS:
            np.testing.assert_array_equal(getattr(first, name), getattr(second, name), name, strict=True)
        for one, other in zip(first.residual, second.residual, strict=True):
            np.testing.assert_array_equal(one, other, strict=True)


def test_a_pan_has_the_known_vectors_and_qp():
    first, *later = side_data(sample("pan.hevc"))
    assert len(first.motion_vectors) == 0
    assert (first.prediction_mode == SideData.INTRA).all()
    assert (first.qp == PAN_QP).all()
    assert len(later) == 15
    known = [4 * speed for speed in PAN_VELOCITY]
    for poc, side in enumerate(later, 1):
        rows = side.motion_vectors
        assert (side.qp == PAN_QP).all()
        assert set(rows[["list", "ref_idx", "ref_poc"]].tolist()) == {(0, 0, poc - 1)}
        # New texture enters at the right and bottom, where the encoder has no true vector to find.
        inner = rows[(rows["x"] + rows["width"] <= 256) & (rows["y"] + rows["height"] <= 128)]
        assert set(inner[["mv_x", "mv_y"]].tolist()) == {tuple(known)}
        assert (side.motion[:32, :64, 0] == known).all()


def test_types_and_shapes_are_the_documented_ones():
    side = side_data(sample("main10.hevc"))[0]
    assert (side.window, side.ctu_size) == ((0, 0, 410, 234), 64)
    assert {name: (getattr(side, name).dtype.name, getattr(side, name).shape) for name in ARRAYS[1:]} == {
        "ctu_bits": ("int32", (4, 7)),
        "motion": ("int16", (60, 104, 2, 2)),
        "ref_poc": ("int32", (60, 104, 2)),
        "qp": ("int8", (60, 104)),
        "coding_block_size": ("uint8", (60, 104)),
        "transform_block_size": ("uint8", (60, 104)),
        "prediction_mode": ("uint8", (60, 104)),
        "intra_mode": ("int8", (60, 104)),
    }
    assert [(p.dtype.name, p.shape) for p in side.residual] == [("int16", (234, 410))] + [
        ("int16", (117, 205))
    ] * 2
    assert side_data(sample("main10.hevc"), residual=False, side_data=True)[0].residual is None


@pytest.mark.parametrize("name", ["tools.hevc", "slices.hevc", "422-10bit.hevc", "gray12.hevc"])
def test_blocks_tile_the_picture_and_maps_agree_with_rows(name):
    for side in side_data(sample(name)):
        y, x = 4 * np.indices(side.qp.shape)
        for sizes in (side.coding_block_size, side.transform_block_size):
            assert np.isin(sizes, [4, 8, 16, 32, 64]).all()
            corners = (x % sizes == 0) & (y % sizes == 0)
            assert (sizes[corners].astype(int) ** 2).sum() == 16 * sizes.size
            assert (sizes[(y - y % sizes) // 4, (x - x % sizes) // 4] == sizes).all()
        assert (side.transform_block_size <= side.coding_block_size).all()

        motion, pocs = np.zeros_like(side.motion), np.full_like(side.ref_poc, SideData.NO_REFERENCE)
        modes = np.full_like(side.prediction_mode, SideData.INTRA)
        for left, top, width, height, which, *vector, poc, _, merged, skipped in side.motion_vectors.tolist():
            area = np.s_[top // 4 : (top + height) // 4, left // 4 : (left + width) // 4]
            assert (pocs[area][..., which] == SideData.NO_REFERENCE).all()
            assert merged or not skipped
            motion[area][:, :, which], pocs[area][..., which] = vector, poc
            modes[area] = SideData.SKIP if skipped else SideData.INTER
        np.testing.assert_array_equal(side.motion, motion)
        np.testing.assert_array_equal(side.ref_poc, pocs)
        np.testing.assert_array_equal(side.prediction_mode, modes)
        np.testing.assert_array_equal(side.intra_mode >= 0, modes == SideData.INTRA)


@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv422p10le", "yuv444p"])
def test_prediction_and_residual_make_the_frame(pix_fmt):
    params = {"lossless": 1, "bframes": 2, "b-adapt": 0, "scenecut": 0, "weightp": 0, "ctu": 16, "hash": 0}
    rng = np.random.default_rng(1)
    grainy = (p + rng.normal(0, 0.004, p.shape) for p in pan(76, 52, 4, velocity=(-2, 4)))
    stream = encode(with_noise(grainy, 1, 8), pix_fmt=pix_fmt, params=params)
    frames, checked, lists = list(reference_frames(stream)), 0, set()
    for planes, side in zip(frames, side_data(stream), strict=True):
        for row in side.motion_vectors:
            x, y, width, height, which, mv_x, mv_y, poc = row.tolist()[:8]
            is_single = side.ref_poc[y // 4, x // 4, 1 - which] == SideData.NO_REFERENCE
            from_x, from_y = x + mv_x // 4, y + mv_y // 4
            inside = (
                min(from_x, from_y) >= 0 and max(x, from_x) + width <= 76 and max(y, from_y) + height <= 52
            )
            if not (is_single and inside and mv_x % 8 == mv_y % 8 == 0):
                continue
            for plane, reference, residual in zip(planes, frames[poc], side.residual, strict=True):
                down, across = 52 // plane.shape[0], 76 // plane.shape[1]
                size = np.s_[: height // down, : width // across]
                here = np.s_[y // down :, x // across :]
                predicted = reference[from_y // down :, from_x // across :][size]
                np.testing.assert_array_equal(predicted + residual[here][size], plane[here][size])
                checked += np.count_nonzero(residual[here][size])
            lists.add(which)
    assert checked > 1000
    assert lists == {0, 1}


def test_intra_prediction_and_residual_make_an_unfiltered_frame():
    stream = encode(scene(136, 104, 1), params={"qp": 24, "sao": 0, "no-deblock": 1})
    (side,), ((luma, *_),) = side_data(stream), reference_frames(stream)
    predicted, checked = luma.astype(int) - side.residual[0], 0
    for row, column in np.argwhere(np.isin(side.intra_mode, [10, 26])).tolist():
        size, y, x = int(side.transform_block_size[row, column]), 4 * row, 4 * column
        if y % size == x % size == 0 and x and y:
            # These two modes copy a neighbour, except along the block's first row or column.
            is_vertical = side.intra_mode[row, column] == 26
            copied = luma[y - 1 : y, x + 1 : x + size] if is_vertical else luma[y + 1 : y + size, x - 1 : x]
            assert (predicted[y + 1 : y + size, x + 1 : x + size] == copied).all()
            checked += side.residual[0][y : y + size, x : x + size].any()
    assert checked > 5


def test_pcm_samples_are_no_residual(on_plan):
    """x265 codes no PCM, so one intra block is relabelled."""
    before, relabelled = side_data(sample("pan.hevc"))[0], []

    def relabel(picture_plan):
        if not relabelled:
            blocks = picture_plan.section("intra_blocks")
            block = blocks[np.flatnonzero((blocks["plane"] == 0) & (blocks["residual"] >= 0))[3]]
            block["mode"] = plan.PCM
            relabelled.append(block.copy())

    on_plan(relabel)
    after, expected = side_data(sample("pan.hevc"))[0], before.residual[0]
    block, size = relabelled[0], 1 << int(relabelled[0]["log2_size"])
    area = expected[block["y"] :, block["x"] :][:size, :size]
    assert area.any()
    area[:] = 0
    np.testing.assert_array_equal(after.residual[0], expected)
    assert 16 * np.count_nonzero(after.intra_mode == 35) == size * size


@pytest.mark.parametrize("name", ["tools.hevc", "slices.hevc"])
def test_bits_add_up_to_the_slice_data(name, monkeypatch):
    coded_bits = {}

    def noting(sps, plans, *rest):
        side, slices = SideData(sps, plans, *rest), plans[0].section("slices")[:-1]
        coded_bits[side] = 8 * int((slices["data_end"] - slices["data_start"] - slices["header_bytes"]).sum())
        return side

    monkeypatch.setattr(feed, "SideData", noting)
    for side in side_data(sample(name)):
        coded, bits = coded_bits[side], side.ctu_bits
        # A row of wavefronts, like a slice, starts the arithmetic decoder and ends on a byte.
        assert 0 <= coded - bits.sum() <= 24 * len(bits)


@pytest.mark.parametrize("offload", ["all", "none", "transform,deblock", "inter,intra,sao"])
def test_offload_changes_nothing(offload):
    stream = sample("tiny.hevc")
    assert_same(side_data(stream, pixels=True, offload=offload), side_data(stream))


def test_the_order_of_intra_blocks_changes_nothing(device, monkeypatch, on_plan):
    stream, waves = sample("tools.hevc"), []
    in_coding_order = side_data(stream)
    monkeypatch.setattr(program, "tuning_for", lambda *_: Tuning())
    on_plan(lambda picture_plan: waves.append(int(picture_plan.header.waves_count)))
    by_wave = side_data(stream, pixels=True, offload="intra", device=device)
    assert waves[0]
    assert_same(by_wave, in_coding_order)


def test_lost_areas_are_concealed_and_have_no_vectors():
    with open_source(sample("slices.hevc")) as source:
        units = [unit.data for unit in source.units()]
    del units[[index for index, data in enumerate(units) if data[0] >> 1 < 32][5]]  # a picture's last slice
    with pytest.warns(DecodeWarning):
        sides = side_data(b"".join(b"\0\0\1" + data for data in units))
    (side,) = [side for side in sides if (side.prediction_mode == SideData.CONCEALED).any()]
    lost = side.prediction_mode == SideData.CONCEALED
    assert lost[-1].all()
    assert not lost[0].any()
    assert (side.ref_poc[lost] == SideData.NO_REFERENCE).all()
    assert (side.intra_mode[lost] == -1).all()
    assert not lost[side.motion_vectors["y"] // 4, side.motion_vectors["x"] // 4].any()
    assert not side.ctu_bits[-1].any()


def test_side_data_can_go_to_another_process():
    sides = side_data(sample("tiny.hevc"))
    assert_same(pickle.loads(pickle.dumps(sides)), sides)
