import io

import numpy as np
import pytest
from PIL import Image

import hevcl
from hevcl.container.shape import Orientation
from hevcl.output.rgb import to_rgb
from tests.support.clips import SAMPLES
from tests.support.rgb_cases import asked, described


def first(name, **options):
    with hevcl.open(SAMPLES / name, **options) as video:
        return video[0]


@pytest.mark.parametrize("name", ["demo.hevc", "main10.hevc", "clip.mkv"])
@pytest.mark.parametrize("size", [(224, 224), (31, 97), (500, 700), (1, 1)])
def test_is_within_a_level_and_a_half_of_pillow(name, size):
    frame = first(name)
    theirs = Image.fromarray(frame.to_rgb(dtype="uint8")).resize(size[::-1], Image.Resampling.BILINEAR)
    assert np.abs(frame.to_rgb(size=size, dtype="uint8") - np.asarray(theirs, int)).mean() < 1.5


@pytest.mark.parametrize("size", [(7, 5), (40, 333), (90, 64), (1, 200)])
@pytest.mark.parametrize("crop", [(0, 0, 150, 90), (13, 7, 101, 30), (149, 0, 1, 90)])
def test_grey_noise_is_pillows_crop_and_resize(size, crop):
    luma = np.random.default_rng(1).integers(0, 1 << 12, (90, 150), np.uint16)
    (x, y, width, height), original = crop, described([luma], (12, 12), full_range=True)
    theirs = Image.fromarray(luma[y : y + height, x : x + width] / np.float32(4095))
    theirs = np.asarray(theirs.resize(size[::-1], Image.Resampling.BILINEAR))
    assert np.abs(to_rgb([luma], original, asked(crop, size, "float32")) - theirs[..., None]).max() < 5e-4


@pytest.mark.parametrize(
    ("location", "site"),
    [
        *[("left", (0, 0.5)), ("centre", (0.5, 0.5)), ("top-left", (0, 0))],
        *[("top", (0.5, 0)), ("bottom-left", (0, 1)), ("bottom", (0.5, 1))],
    ],
)
@pytest.mark.parametrize("scale", [1, 2, 0.25])
def test_chroma_is_interpolated_at_its_location(location, site, scale):
    """With GBR, blue and red are the chroma planes. Each holds its own position, in luma samples."""
    rows, columns = 2 * np.indices((24, 32))
    planes = [np.zeros((48, 64)), 1000 * (columns + site[0]), 1000 * (rows + site[1])]
    planes, size = [plane.astype(np.uint16) for plane in planes], (int(48 * scale), int(64 * scale))
    rgb = to_rgb(planes, described(planes, (16, 16), 0, True, location=location), asked(size=size))
    for channel, places in zip((0, 2), np.indices(size), strict=True):
        assert np.abs(rgb[..., channel] - 1000 * ((places + 0.5) / scale - 0.5))[4:-4, 4:-4].max() < 8


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_a_crop_counts_in_the_upright_picture(mirrored, turns):
    planes = first("clip.mkv").planes
    shape = {"orientation": Orientation(mirrored).turned(90 * turns), "display_crop": (5, 3, 201, 150)}
    original = described(planes, (8, 8), location="centre", **shape)
    plain = to_rgb(planes, original, asked())[3:153, 5:206]
    shown = np.rot90(plain[:, ::-1] if mirrored else plain, turns)
    np.testing.assert_array_equal(to_rgb(planes, original, asked(upright=True)), shown)
    cut = to_rgb(planes, original, asked((11, 20, 64, 99), upright=True, layout="NCHW"))
    np.testing.assert_array_equal(cut, shown[20:119, 11:75].transpose(2, 0, 1))
    small = to_rgb(planes, original, asked((11, 20, 64, 99), 32, upright=True))
    theirs = Image.fromarray(np.ascontiguousarray(shown[20:119, 11:75])).resize(
        (32, 50), Image.Resampling.BILINEAR
    )
    assert np.abs(small - np.asarray(theirs, int)).mean() < 1.5


@pytest.mark.parametrize("name", ["clip.mkv", "main10.hevc"])
@pytest.mark.parametrize("size", [None, 50])
def test_types_agree(name, size):
    frame = first(name)
    words = frame.to_rgb(size=size, dtype=np.uint16)
    assert np.abs(frame.to_rgb(size=size, dtype="uint8") - words / 257).max() < 0.55
    floats = frame.to_rgb(size=size, dtype=np.dtype("float32"))
    assert floats.dtype == np.float32 and np.abs(floats - words / 65535).max() < 1e-7
    np.testing.assert_array_equal(
        frame.to_rgb(size=size, dtype="float16"), floats.astype(np.float16), strict=True
    )


def test_white_is_one():
    luma = np.full((4, 40), 235, np.uint8)
    for size in (None, 3):
        assert (to_rgb([luma], described([luma], (8, 8)), asked(size=size, dtype="float32")) == 1).all()


def test_a_frame_that_is_rgb_already_takes_the_keywords():
    planar, packed = first("clip.mp4"), first("clip.mp4", output="rgb")
    crop = {"crop": (3, 5, 100, 61), "upright": True}
    np.testing.assert_array_equal(packed.to_rgb(**crop), planar.to_rgb(**crop))
    small = {"size": 40, "dtype": "float32", "sdr": True}
    assert np.abs(packed.to_rgb(**small) - planar.to_rgb(**small)).mean() < 0.01


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"crop": (0, 0, 281, 10)}, "reaches out of a picture of 280x158"),
        ({"crop": (-1, 0, 8, 8)}, "crop must be"),
        ({"crop": (0, 0, 8)}, "crop must be"),
        ({"crop": 4}, "crop must be"),
        ({"size": 0}, "size must be"),
        ({"size": True}, "size must be"),
        ({"size": (2.5, 3)}, "size must be"),
        ({"size": "224"}, "size must be"),
        ({"size": 1 << 40}, "past the limit"),
        ({"dtype": "int8"}, "dtype must be one of"),
    ],
)
def test_bad_keywords_are_named(keywords, message):
    with pytest.raises(hevcl.UsageError, match=message):
        first("clip.mkv").to_rgb(**keywords)


def test_a_frame_is_an_array_and_shows_itself():
    frame = first("clip.mp4")
    np.testing.assert_array_equal(np.asarray(frame), frame.to_rgb(), strict=True)
    assert np.array([frame, frame], np.float32).shape == (2, 180, 240, 3)
    shown = np.asarray(Image.open(io.BytesIO(frame._repr_png_())))
    np.testing.assert_array_equal(shown, frame.to_image())
    assert first("clip.mp4", pixels=False)._repr_png_() is None
    packed = first("clip.mp4", output="rgb")
    assert np.asarray(packed) is packed.rgb and np.array(packed).flags.writeable
