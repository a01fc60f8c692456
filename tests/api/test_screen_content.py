"""Each screen content tool, on written streams whose pictures a model of the standard gives."""

import itertools
import re
import warnings

import numpy as np
import pytest

import hevcl
from hevcl.engine import records, resources
from hevcl.stages.order import STAGES
from tests.support.decodes import MAIN_SPLITS, assert_same_frames, frames
from tests.support.screen_model import Aim
from tests.support.screen_writer import Palette, ScreenStream
from tests.support.screens import all_tools, random_screen
from tests.support.slice_writer import Inter, Intra

pytestmark = pytest.mark.filterwarnings("ignore::hevcl.DecodeWarning")

LARGEST, RGB = (63, 128), {"chroma_format": 3}
USUAL_OFFSETS, WILD_OFFSETS = ((-5, -5, -3), (0, 0, 0)), ((12, -12, 3), (-12, 12, 9))
TOOLS = {
    "palettes in 4:2:0": {"palette_sizes": LARGEST, "chroma_offsets": (-12, 12), "qp_deltas": True},
    "palettes in 4:2:2": {"palette_sizes": (31, 64), "chroma_format": 2, "depth": 10},
    "palettes in 4:4:4": {"palette_sizes": LARGEST, "chroma_offsets": (5, -3), **RGB},
    "palettes in 4:0:0": {"palette_sizes": (4, 5), "chroma_format": 0, "initialisers": "pps", "tiles": True},
    "only escapes": {"palette_sizes": (0, 0)},
    "lossless palettes": {"palette_sizes": (8, 20), "lossless": True, "chroma_format": 2, "depth": 10},
    "initialisers in the SPS": {"palette_sizes": LARGEST, "initialisers": "sps", "tiles": True},
    "initialisers in both": {"palette_sizes": (7, 16), "initialisers": "sps pps", **RGB},
    "initialisers emptied": {"palette_sizes": (7, 16), "initialisers": "sps empty pps"},
    "copies in 4:2:0": {"copies": True},
    "copies in 4:2:2": {"copies": True, "chroma_format": 2, "depth": 10},
    "copies in 4:0:0": {"copies": True, "chroma_format": 0},
    "copies in tiles": {"copies": True, "tiles": True, "palette_sizes": (31, 64), **RGB},
    "colour transform": {
        "colour_offsets": USUAL_OFFSETS,
        "chroma_offsets": (4, -4),
        "qp_deltas": True,
        **RGB,
    },
    "colour transform of copies": {"colour_offsets": WILD_OFFSETS, "copies": True, **RGB},
    "lossless colour transform": {"colour_offsets": USUAL_OFFSETS, "lossless": True, **RGB},
    "integer vectors": {"vector_resolution": 1},
    "integer vectors by slice": {"vector_resolution": 2, "copies": True},
}


def check(stream, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert_same_frames(frames(bytes(stream), on_error="conceal", **options), stream.pictures.values())
    strays = re.findall(r"(\d+) blocks are copied", " ".join(str(each.message) for each in caught))
    assert strays == [str(model.strays) for model in stream.models.values() if model.strays]


def side_data(stream, **options):
    with hevcl.open(bytes(stream), offload="none", side_data=True, **options) as video:
        return [frame.side_data for frame in video]


def copy(size, x, y):
    return Inter(size, [(Aim((4 * x, 4 * y)), None)])


def plain(size, colour):
    return Palette(size, [colour], np.zeros((size, size), int))


@pytest.mark.parametrize("name", TOOLS)
def test_a_tool_decodes_as_the_model_says(device, name):
    for seed in range(2):
        stream = random_screen(seed, **TOOLS[name])
        for offload in MAIN_SPLITS:
            check(stream, offload=offload, device=device)


def test_every_offload_set_and_transfer_mode(device, mode):
    stream = all_tools()
    for count in range(1, len(STAGES) + 1):
        for stages in itertools.combinations(STAGES, count):
            check(stream, offload=",".join(stages), transfer=mode, device=device)


@pytest.mark.parametrize("offload", MAIN_SPLITS)
@pytest.mark.parametrize("parts", ["tiles", "wavefronts"])
def test_parts_that_are_parsed_apart(monkeypatch, device, parts, offload):
    stream = all_tools(1, **{parts: True})
    check(stream, offload=offload, device=device, threads=1)
    for name in ("LEAST_SPLIT_BYTES", "LEAST_STRIP_BYTES"):
        monkeypatch.setattr(resources, name, records.ALWAYS)
    check(
        stream, offload=offload, device=device, threads=4, transfer="auto" if offload == "none" else "pinned"
    )


def test_a_few_bytes_of_palettes_outgrow_the_parsers_lists():
    stream, unit = ScreenStream(1024, 256, 32, palette_sizes=(4, 4)), plain(32, (9, 8, 7))
    check(stream.add_picture(0, dict.fromkeys(stream.tile_ctbs()[0], unit)), offload="none")


@pytest.mark.parametrize("deblocking", [False, True])
def test_motion_follows_the_model(deblocking):
    """With a loop filter, 8×8 blocks lose their second vector if both are between samples."""
    small_pairs = []
    for seed in range(4):
        stream = random_screen(seed, copies=True, vector_resolution=2, deblocking=deblocking)
        for model, side in zip(stream.models.values(), side_data(stream), strict=True):
            names = ["x", "y", "width", "height", "list", "ref_idx", "ref_poc", "mv_x", "mv_y"]
            assert side.motion_vectors[names].tolist() == [
                (*place, which, entry.ref_idx, entry.poc, *entry.mv)
                for place, motion in model.blocks.items()
                for which, entry in enumerate(motion)
                if entry
            ]
            small_pairs += [pair for place, pair in model.blocks.items() if place[2:] == (8, 8) and all(pair)]
    assert any(a[1:] != b[1:] and a.mv[0] & 3 and b.mv[0] & 3 for a, b in small_pairs) != deblocking


@pytest.mark.parametrize("offload", MAIN_SPLITS)
def test_a_copy_reads_unfiltered_samples_and_a_palette_is_not_filtered(device, offload):
    stream = ScreenStream(deblocking=True, filters_pcm=True, copies=True, palette_sizes=(4, 4))
    samples = [np.full_like(plane, 100) for plane in stream.samples(0)]
    samples[0][:, 16:] = 106
    stream.add_picture(
        0, {(32, 16): copy(16, -24, -16), (48, 0): plain(16, (112, 100, 100))}, samples=samples, qp=40
    )
    ((luma, _, _),) = frames(bytes(stream), offload=offload, device=device)
    assert luma[8, 14:18].tolist() == [102, 102, 104, 105]
    assert luma[24, 38:42].tolist() == [100, 100, 106, 106]
    assert luma[8, 46:50].tolist() == [108, 108, 112, 112]


@pytest.mark.parametrize(("filters", "first_row"), [(True, 125), (False, 150)])
def test_boundary_filters_can_be_disabled(device, filters, first_row):
    """Above the unit is 50, and left of it 250. The second candidate is DC."""
    stream = ScreenStream(boundary_filters=filters)
    samples = stream.samples(0)
    samples[0][:16], samples[0][16:] = 50, 250
    stream.add_picture(0, {(16, 16): Intra(16, candidate=1)}, samples=samples)
    for offload in MAIN_SPLITS:
        ((luma, _, _),) = frames(bytes(stream), offload=offload, device=device)
        assert (luma[16, 20], luma[20, 16], luma[20, 20]) == (first_row, 300 - first_row, 150)


@pytest.mark.parametrize(
    "vector", [(0, 0), (-15, 0), (16, 0), (0, -17), (-33, 0), (-17, 0), (8191, 8191), (-8192, -8192)], ids=str
)
def test_a_stray_copy_is_grey_and_marked(vector):
    """At -17, only the chroma filter reaches into the unit."""
    stream = ScreenStream(copies=True).add_picture(0, {(32, 16): copy(16, *vector)})
    with hevcl.open(bytes(stream), offload="none") as video:
        assert video[0].corrupt and (video[0].planes[0][16:, 32:48] == 128).all()
    with pytest.raises(
        hevcl.BitstreamError, match="1 blocks are copied from where the picture is not yet decoded"
    ):
        list(frames(bytes(stream), offload="none"))


def test_a_picture_that_refers_only_to_itself_is_a_key_frame():
    stream = ScreenStream(copies=True)
    for _ in range(2):
        stream.add_picture(0, {(16, 0): copy(16, -16, 0)}).add_picture(1, {(0, 0): Inter(16, [0])}, refs=[0])
    with hevcl.open(bytes(stream), offload="none", on_error="stop") as video:
        assert list(video.keyframes) == [0, 2]
        assert_same_frames([video[3].planes], [stream.pictures[1]])


def test_side_data_shows_palettes_and_copies():
    stream = ScreenStream(copies=True, palette_sizes=(4, 4))
    stream.add_picture(0, {(16, 0): plain(16, (1, 2, 3)), (32, 0): copy(16, -32, 0)})
    (side,) = side_data(stream, residual=True)
    assert side.prediction_mode[0, ::4].tolist() == [side.INTRA, side.PALETTE, side.COPIED, side.INTRA]
    assert side.intra_mode[0, ::4].tolist() == [35, -1, -1, 35]
    assert side.motion_vectors[["x", "ref_poc", "mv_x", "mv_y"]].tolist() == [(32, 0, -128, 0)]
    assert not any(plane.any() for plane in side.residual)


def test_a_profile_is_replayed(tmp_path, device):
    (tmp_path / "screen.hevc").write_bytes(bytes(all_tools()))
    result = hevcl.profile(
        tmp_path / "screen.hevc", offload="transform,deblock", transfer="pinned", device=device
    )
    assert all(result.stages[stage].busy_ms > 0 for stage in ("transform", "inter", "intra"))
    assert 0 < result.predict_fps(upload_gbps=0.001, download_gbps=0.001) < result.fps


def test_info_names_the_profile_and_its_tools(hevcl, tmp_path):
    (tmp_path / "screen.hevc").write_bytes(bytes(all_tools(boundary_filters=False)))
    _, text, _ = hevcl("info", tmp_path / "screen.hevc", "--json")
    names = "Screen-Extended Main 4:4:4", "palette mode", "intra block copy", "adaptive colour transform"
    for name in (*names, "adaptive motion vector resolution", "no intra boundary filters"):
        assert name in text
