"""HEIC photos: grids, alpha, and what else a file may hold."""

import io
import pickle
import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import hevcl
from hevcl.cli import main
from tests.support.clips import Pipe
from tests.support.photos import ALPHA, DEPTH, GAIN_MAP, Photo, add_grid, grid_with_alpha, tile
from tests.support.recordings import box, clap, still

TURNED = box(b"irot", b"\3")


def only_frame(data, **options):
    with hevcl.open(data, **{"offload": "none"} | options) as video:
        (frame,) = video
        assert len(video) == 1 and (video.info.width, video.info.height) == (frame.width, frame.height)
        return frame


def assert_planes(frame, expected):
    for plane, other in zip(frame.planes, expected, strict=True):
        assert_array_equal(plane if isinstance(plane, np.ndarray) else plane.get(), other)


def run(*arguments):
    with pytest.raises(SystemExit) as caught:
        main([str(argument) for argument in arguments])
    return caught.value.code


@pytest.mark.parametrize("size", [(171, 101), (192, 128), (60, 65)])
@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv420p10le", "yuv422p10le", "yuv444p", "gray12le"])
def test_a_grid_is_joined_and_cut(pix_fmt, size):
    photo = Photo(first_id=70_000 if size[0] == 60 else 1)
    image, expected = add_grid(photo, size, pix_fmt)
    frame = only_frame(photo.file(image), verify=True)
    assert_planes(frame, expected)
    assert (frame.corrupt, frame.alpha, frame.pts_seconds, frame.planes[0].flags.writeable) == (
        False,
        None,
        0,
        False,
    )
    assert frame.to_rgb().shape == (size[1], size[0], 3)


@pytest.mark.parametrize("offload", ["all", "transform,deblock"])
def test_on_a_device_in_every_output(device, offload):
    data, planes, alpha = grid_with_alpha([TURNED])
    expected, options = only_frame(data), {"device": device, "offload": offload}
    assert_planes(only_frame(data, **options), planes)
    assert_planes(frame := only_frame(data, output="device", **options), planes)
    assert_array_equal(frame.alpha.get(), alpha)
    assert_array_equal((frame := only_frame(data, output="rgb", **options)).rgb, expected.to_rgb())
    assert not frame.rgb.flags.writeable
    with hevcl.open(data, **options) as video:
        small = expected.to_rgb(upright=True, size=40)
        assert_array_equal(video.batch([0, 0], size=40), [small, small])
        assert_array_equal(video.batch([0], size=40, to="device").get()[0], small)
    clips = [(each, [0]) for each in [data] * 3]
    assert_array_equal(list(hevcl.batches(clips, size=40, **options)), [[small]] * 3)


def test_the_crop_mirror_turn_and_colours_are_the_grids():
    photo, colours = Photo(), box(b"colr", b"nclx", struct.pack(">3HB", 12, 13, 1, 128))
    image, _ = add_grid(
        photo, properties=[colours, clap((10, 20, 100, 50), (171, 101)), TURNED, box(b"imir", b"\1")]
    )
    with hevcl.open(photo.file(image), offload="none") as video:
        frame = video[0]
        assert (frame.colour.primaries, frame.colour.matrix, frame.colour.full_range) == (12, 1, True)
        shown = np.rot90(frame.to_rgb(upright=False)[20:70, 10:110], 3)[:, ::-1]
        assert_array_equal(frame.to_rgb(upright=True), shown)
        assert_array_equal(video.batch([0])[0], shown)


def test_a_large_photo_that_names_no_matrix_has_bt_601():
    def rgb(properties):
        photo = Photo()
        one = photo.picture(tile(0)[0])
        return only_frame(photo.file(photo.grid([one] * 24 * 12, 24, (1536, 768), properties))).to_rgb()

    assert_array_equal(rgb([]), rgb([box(b"colr", b"nclx", struct.pack(">3HB", 2, 2, 6, 0))]))


def test_alpha_may_be_a_grid_or_a_picture(tmp_path):
    data, planes, alpha = grid_with_alpha()
    (path := tmp_path / "photo.heic").write_bytes(data)
    for source in (data, path, io.BytesIO(data), Pipe(data)):
        assert_planes(frame := only_frame(source), planes)
        assert_array_equal(frame.alpha, alpha)  # after the video is closed
    assert_planes(only_frame(data, layer=1), [alpha])
    assert_array_equal(pickle.loads(pickle.dumps(hevcl.open(path, offload="none")))[0].alpha, alpha)

    photo = Photo()
    image = photo.picture(tile(0)[0], prem=[2])
    photo.picture(tile(1, "gray12le")[0], [ALPHA], auxl=[image])
    with hevcl.open(photo.file(image), offload="none") as video:
        assert_array_equal(video[0].alpha, tile(1, "gray12le")[1][0])
        assert [(layer.kind, layer.premultiplied) for layer in video.info.layers] == [
            ("view", False),
            ("alpha", True),
        ]


def test_no_other_image_is_taken_for_the_photo_or_its_alpha():
    photo, image = Photo(), 11
    photo.picture(tile(7)[0], thmb=[image])
    photo.picture(tile(7, "gray")[0], [DEPTH], auxl=[image])
    gain_map = photo.picture(tile(8, "gray")[0], [GAIN_MAP], auxl=[image])
    photo.picture(tile(9, "gray")[0], [ALPHA], auxl=[1])
    _, planes = add_grid(photo)
    tone_mapped = photo.add(b"tmap", b"\0\0", dimg=[image, gain_map])
    turned = photo.add(b"iden", properties=[TURNED], dimg=[image])
    for primary in (image, tone_mapped, turned):
        assert_planes(frame := only_frame(photo.file(primary)), planes)
        assert frame.alpha is None and frame.rotation == (-90 if primary == turned else 0)
    assert_planes(only_frame(photo.file(image), track=1), tile(7)[1])


@pytest.mark.parametrize("fault", ["absent", "empty", "cut", "unconfigured", "other size", "other kind"])
@pytest.mark.parametrize("place", [0, 4])
def test_a_bad_tile_is_concealed_and_marked(fault, place):
    photo = Photo()
    image, planes = add_grid(photo, (192, 128))
    item = photo.items[place + 1]
    if fault == "absent":
        photo.references[0][2][place] = 99
    elif fault == "other size":
        place, photo.references[0][2][4] = 4, photo.picture(still(96))
    else:
        changes = {
            "empty": (1, b""),
            "cut": (1, item[1][:-200]),
            "unconfigured": (2, []),
            "other kind": (0, b"Exif"),
        }
        item[changes[fault][0]] = changes[fault][1]
    with pytest.warns(hevcl.DecodeWarning) as caught:
        frame = only_frame(photo.file(image))
    assert frame.corrupt and any("frame 0 is damaged" in str(each.message) for each in caught)
    area = np.s_[place // 3 * 64 :, place % 3 * 64 :]
    planes[0][area][:64, :64] = frame.planes[0][area][:64, :64] if fault == "cut" else 128
    assert_array_equal(frame.planes[0], planes[0])
    with pytest.raises(hevcl.BitstreamError):
        only_frame(photo.file(image), on_error="stop")


def test_what_the_tiles_do_not_cover_is_grey():
    photo = Photo()
    image, planes = add_grid(photo, (300, 200))
    with pytest.warns(hevcl.DecodeWarning, match="14 of its 20 tiles"):
        frame = only_frame(photo.file(image))
    assert_array_equal(frame.planes[1], np.pad(planes[1], ((0, 36), (0, 54)), constant_values=128))


def test_a_broken_alpha_leaves_the_colours_whole():
    photo = Photo()
    image, planes = add_grid(photo)
    photo.add(b"hvc1", b"nonsense", [ALPHA], auxl=[image])
    assert_planes(frame := only_frame(photo.file(image)), planes)
    with pytest.warns(hevcl.DecodeWarning, match="alpha cannot be decoded"):
        assert frame.alpha is None and not frame.corrupt


def test_what_is_refused():
    def refused(error, message, make, **options):
        photo = Photo()
        data = photo.file(make(photo, photo.picture(tile(0)[0])))
        with pytest.raises(error, match=message):
            hevcl.open(data, **options)

    unsupported, bad = hevcl.UnsupportedError, hevcl.InputError
    refused(unsupported, "overlaid", lambda photo, one: photo.add(b"iovl", dimg=[one]))
    refused(
        unsupported, "100000x64 is past the limit", lambda photo, one: photo.grid([one], 1, (100_000, 64))
    )
    refused(unsupported, "16000x16000 is past", lambda photo, one: photo.grid([one], 1, (16_000, 16_000)))
    refused(
        unsupported, "max_pixels", lambda photo, one: photo.grid([one] * 4, 2, (128, 128)), max_pixels=5000
    )
    refused(unsupported, "side data", lambda photo, one: photo.grid([one], 1, (64, 64)), side_data=True)
    refused(
        unsupported, "derived", lambda photo, one: photo.grid([photo.grid([one], 1, (64, 64))], 1, (64, 64))
    )
    refused(bad, "loop", lambda photo, one: photo.grid([one, 2], 2, (128, 64)))
    refused(bad, "loop", lambda photo, _: photo.grid([photo.grid([3], 1, (64, 64))], 1, (64, 64)))
    refused(bad, "loop", lambda photo, _: photo.add(b"iden", dimg=[photo.add(b"iden", dimg=[3])]))
    refused(bad, "grid is damaged", lambda photo, one: photo.grid([one], 1, (0, 64)))
    refused(bad, "primary item is missing", lambda *_: 9)
    refused(bad, "not HEVC but a JPEG", lambda photo, _: photo.grid([photo.add(b"jpeg")], 1, (64, 64)))
    refused(bad, "no picture", lambda photo, _: photo.grid([77], 1, (64, 64)))
    refused(bad, "no layer 1, only layer 0", lambda _, one: one, layer=1)


def test_the_command_writes_planes_y4m_and_png(tmp_path):
    data, planes, alpha = grid_with_alpha([TURNED])
    (path := tmp_path / "photo.heic").write_bytes(data)
    for name, *flags in (["out.yuv"], ["out.y4m", "--as-coded"], ["out.png"]):
        assert run("decode", path, "-o", tmp_path / name, "--offload", "none", *flags) == 0
    raw = b"".join(plane.tobytes() for plane in planes)
    assert (tmp_path / "out.yuv").read_bytes() == raw
    head, _, rest = (tmp_path / "out.y4m").read_bytes().partition(b"\nFRAME\n")
    assert head.startswith(b"YUV4MPEG2 W171 H101 ") and rest == raw
    shown = np.dstack([only_frame(data).to_rgb(upright=True), np.rot90(alpha, 3)])
    assert_array_equal(Image.open(tmp_path / "out.png"), shown)
    assert run("decode", path, "-o", tmp_path / "two.png", "--frames", "2") == 2
