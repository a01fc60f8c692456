"""However a picture is asked for, it is the same one: that which a player shows."""

import random
import struct
from functools import cache

import av
import numpy as np
import pytest
from PIL import Image

import hevcl as library
from tests.support import recordings as r
from tests.support.photos import ALPHA, Photo, add_grid, heic, tile
from tools.generators.synthetic import encode, scene

CURVES = [(1, 1, 1), (9, 16, 9), (9, 18, 9), (12, 13, 6)]  # primaries, transfer and matrix


def nclx(primaries, transfer, matrix, full_range=False):
    return r.box(b"colr", b"nclx", struct.pack(">3HB", primaries, transfer, matrix, full_range << 7))


def random_photo(rng):
    """The file, and what its boxes do to an array."""
    pix_fmt, is_grid = rng.choice(["yuv420p", "yuv420p10le", "yuv422p10le", "gray"]), rng.random() < 0.3
    size = (171, 101) if is_grid else (64, 64)
    x, y, width, height = crop = rng.choice([(0, 0, *size), (rng.randrange(9), rng.randrange(9), 41, 50)])
    turns, mirrors = rng.randrange(4), rng.random() < 0.5
    boxes = [nclx(*rng.choice(CURVES)), r.clap(crop, size), r.box(b"irot", bytes([turns]))]
    boxes += [r.box(b"imir", b"\1")] * mirrors
    photo = Photo()
    if is_grid:
        image = add_grid(photo, pix_fmt=pix_fmt, properties=boxes)[0]
    else:
        image = photo.picture(tile(0, pix_fmt)[0], boxes)
    if has_alpha := rng.random() < 0.5:
        if is_grid:
            add_grid(photo, pix_fmt="gray", properties=[ALPHA], auxl=[image])
        else:
            photo.picture(tile(1, "gray")[0], [ALPHA], auxl=[image])

    def shown(array):
        return np.rot90(array[y:, x:][:height, :width], turns)[:, :: -1 if mirrors else 1]

    return photo.file(image), shown, has_alpha


def read_png(path):
    with av.open(path) as file:
        frame = next(file.decode())
    channels, is_deep = len(frame.format.components), frame.format.components[0].bits > 8
    rows = np.frombuffer(frame.planes[0], ">u2" if is_deep else "u1").reshape(frame.height, -1)
    return rows[:, : frame.width * channels].reshape(frame.height, frame.width, channels)


@pytest.mark.parametrize("seed", range(24))
def test_every_way_gives_one_picture(hevcl, device, tmp_path, seed):
    data, shown, has_alpha = random_photo(random.Random(seed))
    (path := tmp_path / "photo.heic").write_bytes(data)
    frame = library.open(path, offload="none")[0]
    rgb, rgb8 = frame.to_rgb(), frame.to_rgb(dtype="uint8")
    np.testing.assert_array_equal(rgb, shown(frame.to_rgb(upright=False)))
    np.testing.assert_array_equal(np.asarray(frame), rgb, strict=True)
    np.testing.assert_array_equal(np.asarray(frame.to_image()), rgb8, strict=True)
    assert np.abs(rgb / (1 if rgb.itemsize == 1 else 257) - rgb8).max() <= 1
    rgba = frame.to_rgb(alpha=True)
    opacity = shown(frame.alpha) if has_alpha else 255
    np.testing.assert_array_equal(rgba[..., 3], opacity * rgb.dtype.type(1 if rgb.itemsize == 1 else 257))
    np.testing.assert_array_equal(rgba[..., :3], rgb)
    for options in ({"offload": "none"}, {"offload": "all", "device": device})[
        : 1 + (frame.bit_depths[0] == 8 or frame.chroma_format == "4:2:0")
    ]:
        np.testing.assert_array_equal(library.open(path, output="rgb", **options)[0].rgb, rgb, strict=True)
        with library.open(path, **options) as photo:
            np.testing.assert_array_equal(photo.batch([0])[0], rgb8, strict=True)
            np.testing.assert_array_equal(
                photo.batch([0, 0], alpha=True, dtype=rgb.dtype)[1], rgba, strict=True
            )
    assert hevcl("decode", path, "-o", tmp_path / "a.png", "--offload", "none")[0] == 0
    np.testing.assert_array_equal(read_png(tmp_path / "a.png"), rgba if has_alpha else rgb)


@pytest.mark.parametrize("matrix", [(0, 1, -1, 0), (-1, 0, 0, 1), (0, 1, 1, 0), (-1, 0, 0, -1)])
@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv422p"])
def test_y4m_is_cut_and_turned_unless_as_coded(hevcl, tmp_path, matrix, pix_fmt):
    packets = [r.Packet(encode(scene(r.WIDTH, r.HEIGHT, 1), pix_fmt=pix_fmt), 0, True)]
    (path := tmp_path / "a.mp4").write_bytes(
        r.with_clap(r.mux(packets, "mp4", matrix=matrix), (10, 4, 42, 50))
    )
    frame = library.open(path, offload="none")[0]
    for flags, upright in (([], True), (["--as-coded"], False)):
        assert hevcl("decode", path, "-o", tmp_path / "a.y4m", "--offload", "none", *flags)[0] == 0
        with av.open(tmp_path / "a.y4m") as file:
            written = next(file.decode())
        planes = [np.frombuffer(p, "u1").reshape(p.height, -1)[:, : p.width] for p in written.planes]
        whole = [p.repeat(written.height // len(p), 0).repeat(written.width // p.shape[1], 1) for p in planes]
        # As GBR with a full range, the conversion only moves samples.
        expected = frame.to_rgb(upright=upright, matrix=0, full_range=True)[..., [1, 2, 0]]
        np.testing.assert_array_equal(np.dstack(whole), expected)


@cache
def stretched(**params):
    return encode(scene(96, 64, 1), params=params)


@pytest.mark.parametrize(
    ("params", "shown"),
    [
        ({"sar": "4\\:3"}, (128, 64)),
        ({"sar": "2\\:3"}, (96, 96)),
        ({"interlace": "tff"}, (96, 128)),
        ({"interlace": "tff", "sar": "1\\:2"}, (96, 128)),
    ],
)
@pytest.mark.parametrize("is_turned", [False, True])
def test_the_pixel_aspect_applies_to_images_and_to_one_side(hevcl, tmp_path, params, shown, is_turned):
    data = stretched(**params)
    if is_turned:
        data = r.mux([r.Packet(data, 0, True)], "mp4", matrix=(0, 1, -1, 0))
    order = slice(None, None, -1 if is_turned else 1)
    (width, height), video = shown[order], library.open(data, offload="none")
    assert video[0].to_image().size == (width, height) and np.asarray(video[0]).shape[:2] == (64, 96)[order]
    half = min(shown) // 2
    assert video.batch([0], size=half).shape[1:3] == (height // 2, width // 2)
    assert library.open(data, offload="none", output="rgb")[0].to_image().size == (width, height)
    (tmp_path / "in").write_bytes(data)
    for name in ("a.png", "a.JPG"):
        assert hevcl("decode", tmp_path / "in", "-o", tmp_path / name, "--offload", "none")[0] == 0
        written = np.asarray(Image.open(tmp_path / name), int)
        assert np.abs(written - video[0].to_image()).mean() < (2 if "JPG" in name else 1e-9)
    assert Image.open(tmp_path / "a.JPG").format == "JPEG"


@pytest.mark.parametrize(
    ("sar", "size", "crop"),
    [
        ("1\\:1", None, (16, 0, 64, 64)),
        ("1\\:1", 20, (16, 0, 64, 64)),
        ("1\\:1", (10, 30), (0, 16, 96, 32)),
        ("4\\:3", 20, (24, 0, 48, 64)),
        ("4\\:3", None, (16, 0, 64, 64)),
    ],
)
def test_the_middle_has_the_shape_of_the_size(sar, size, crop):
    video = library.open(stretched(sar=sar), offload="none")
    expected = video.batch([0], crop=crop, size=(size, size) if isinstance(size, int) else size)
    np.testing.assert_array_equal(video.batch([0], crop="center", size=size), expected)


def test_each_clip_may_have_its_own_keywords():
    data = stretched(sar="1\\:1")
    clips = [(data, [0]), (data, [0], {"crop": (1, 2, 30, 40)}), (data, [0], {"to": "cuda"})]
    video, batches = library.open(data, offload="none"), library.batches(clips, size=(8, 8), offload="none")
    np.testing.assert_array_equal(next(batches), video.batch([0], size=(8, 8)))
    np.testing.assert_array_equal(next(batches), video.batch([0], size=(8, 8), crop=(1, 2, 30, 40)))
    with pytest.raises(library.UsageError, match="not 'to'"):
        next(batches)


@pytest.mark.parametrize(
    ("vui", "box", "expected"),
    [
        ({"colormatrix": 1}, (6, False), (6, False)),
        ({"colormatrix": 1}, (2, True), (1, True)),
        ({"colormatrix": 1, "range": "full"}, (9, False), (9, True)),
    ],
)
def test_a_photos_box_overrules_the_vui_and_the_caller_overrules_both(vui, box, expected):
    still = r.still(64, params=vui)
    frame, unlabelled = (library.open(heic([still], each))[0] for each in ([nclx(1, 13, *box)], []))
    assert (frame.colour.matrix, frame.colour.full_range) == expected
    np.testing.assert_array_equal(frame, unlabelled.to_rgb(matrix=expected[0], full_range=expected[1]))
    assert not np.array_equal(frame, unlabelled)


def test_premultiplied_colours_are_divided_and_damaged_alpha_marks_the_frame():
    def photo_with(alpha, **references):
        photo = Photo()
        image = photo.picture(tile(0)[0], **references)
        photo.picture(alpha, [ALPHA], auxl=[image])
        return photo.file(image)

    sets, rest = tile(1, "gray")[0]
    frame = library.open(photo_with((sets, rest), prem=[2]))[0]
    rgb, rgba = frame.to_rgb(dtype="float32"), frame.to_rgb(dtype="float32", alpha=True)
    np.testing.assert_allclose(rgba[..., :3], np.minimum(rgb / rgba[..., 3:], 1), atol=1e-5)

    damaged = photo_with((sets, [unit[: len(unit) // 2] for unit in rest[:1]]))
    frame = library.open(damaged)[0]
    frame.to_rgb()
    assert not frame.corrupt
    with pytest.warns(library.DecodeWarning):
        assert frame.to_image(alpha=True).mode == "RGBA" and frame.corrupt
        with pytest.raises(library.BitstreamError, match="alpha of frame 0"):
            library.open(damaged).batch([0], alpha=True)


@pytest.mark.parametrize("name", ["a.mp4", "a.TIFF", "a.hevc", "a.nv12"])
def test_the_names_of_other_formats_are_refused(hevcl, tmp_path, name):
    (tmp_path / "in").write_bytes(stretched() + encode(scene(64, 64, 1)))
    code, _, err = hevcl("decode", tmp_path / "in", "-o", tmp_path / name)
    assert code == 2 and "does not write" in err and not (tmp_path / name).exists()
    code, _, err = hevcl("decode", tmp_path / "in", "-o", tmp_path / name, "--format", "yuv")
    assert code == 0 and "at frame 1, the output changes from 96x64 4:2:0 8-bit to 64x64" in err
