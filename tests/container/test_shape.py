"""Crops, mirrors and turns, and colour that is not YCbCr."""

import io
import itertools
import logging
from fractions import Fraction

import av
import numpy as np
import pytest

import hevcl
from hevcl.cli import main
from tests.support import recordings as r
from tests.support.bitwriter import aligned, sei, u
from tests.support.clips import joined, md5
from tests.support.photos import heic
from tests.support.readings import column, read, read_by_index, read_by_packet
from tools.generators.synthetic import encode, scene

PACKETS = r.clip()
CROP = 10, 4, 41, 50
PROFILE_5 = bytes([1, 0, 5 << 1, 0x0D]) + bytes(20)


def first(data, **options):
    with hevcl.open(data, offload="none", **options) as video:
        return video[0]


def assert_shown_as(data, change):
    frame = first(data)
    shown = frame.to_rgb()
    np.testing.assert_array_equal(shown, change(frame.to_rgb(upright=False)))
    assert shown.flags.c_contiguous
    np.testing.assert_array_equal(first(data, output="rgb").rgb, shown)


def test_a_mirror_is_no_half_turn():
    data = r.mux(PACKETS, "mp4", matrix=(-1, 0, 0, 1))
    assert (first(data).mirrored, first(data).rotation) == (True, 0)
    assert_shown_as(data, np.fliplr)
    assert_shown_as(r.mux(PACKETS, "mp4", matrix=(1, 0, 0, -1)), np.flipud)


@pytest.mark.parametrize(("yaw", "pitch", "turns"), list(itertools.product([0, 180], [0, -180], [0, 1])))
def test_matroska_poses(yaw, pitch, turns):
    data = r.matroska(PACKETS, pose=(yaw, pitch, 90 * turns))
    assert_shown_as(data, lambda rgb: np.rot90(rgb[:: -1 if pitch else 1, :: -1 if yaw else 1], turns))


@pytest.mark.parametrize(("across", "down", "turns"), list(itertools.product([0, 1], [0, 1], [0, 1, 2])))
def test_the_orientation_sei(across, down, turns):
    message = sei((47, aligned("0" + u(1, across) + u(1, down) + u(16, turns << 14) + "1")))
    units = r.units(PACKETS[0])
    data = joined([*units[:-1], message, units[-1]])
    assert_shown_as(data, lambda rgb: np.rot90(rgb[:: 1 - 2 * down, :: 1 - 2 * across], turns))


HEIF_STEPS = {
    "clap": (r.clap((6, 2, 40, 31), (64, 64)), lambda rgb: rgb[2:33, 6:46]),
    "irot": (r.box(b"irot", b"\1"), np.rot90),
    "imir 0": (r.box(b"imir", b"\0"), np.flipud),
    "imir 1": (r.box(b"imir", b"\1"), np.fliplr),
}


@pytest.mark.parametrize(
    "names", [*itertools.permutations(HEIF_STEPS, 3), ("imir 0",), ("clap",)], ids=" ".join
)
def test_heif_properties_apply_in_their_order(names):
    def change(rgb):
        for name in names:
            rgb = HEIF_STEPS[name][1](rgb)
        return rgb

    assert_shown_as(heic([r.still(64)], [HEIF_STEPS[name][0] for name in names]), change)


@pytest.mark.parametrize(
    ("make", "aspect"),
    [
        (lambda: r.with_clap(r.mux(PACKETS, "mov"), CROP), 1),
        (lambda: r.with_clap(r.mux(PACKETS, "mov"), CROP, (82, 50)), 2),
        (lambda: r.with_clap(r.mux(PACKETS, "mov"), CROP, (r.WIDTH, r.HEIGHT)), None),
        (lambda: r.matroska(PACKETS, crop=CROP), None),
        (lambda: r.matroska(PACKETS, crop=CROP, shown=(41, 75)), Fraction(2, 3)),
        (lambda: r.matroska(PACKETS, crop=CROP, shown=(r.WIDTH, r.HEIGHT)), None),
    ],
)
def test_a_crop_changes_neither_the_planes_nor_the_pixel_aspect(make, aspect):
    frame = first(make())
    assert (frame.display_crop, frame.pixel_aspect) == (CROP, aspect)
    assert md5([frame]) == md5([first(r.bare(PACKETS))])
    assert_shown_as(make(), lambda rgb: rgb[4:54, 10:51])


@pytest.mark.parametrize(
    ("crop", "expected"),
    [((0, 0, 96, 64), None), ((200, 0, 8, 8), None), ((0, 0, 0, 9), None), ((90, -2, 20, 9), (90, 0, 6, 7))],
)
def test_a_crop_stays_within_the_frame(crop, expected):
    assert first(r.with_clap(r.mux(PACKETS, "mov"), crop)).display_crop == expected


def test_an_odd_angle_is_refused():
    with pytest.raises(hevcl.UnsupportedError, match="by 30 degrees"):
        first(r.matroska(PACKETS, pose=(0, 0, 30))).to_rgb(upright=True)


def test_packets_of_a_closed_container(caplog):
    data = r.mux(PACKETS, "mp4", matrix=(0, 1, -1, 0))
    assert column(read_by_packet(data), "rotation") == [-90] * 24
    with av.open(io.BytesIO(data)) as source:
        packets = list(source.demux())
    with hevcl.Decoder(offload="none") as decoder, caplog.at_level(logging.INFO, "hevcl"):
        frames = [frame for packet in packets for frame in decoder.decode(packet)] + decoder.flush()
    assert [frame.pts_seconds for frame in frames] == column(read(data)[0], "pts_seconds")
    assert md5(frames) == md5(hevcl.open(data, offload="none")) and "container is closed" in caplog.text


def with_rpus(profile):
    rpu = b"\x7c\1" + aligned(u(8, 0x19) + u(6, 2) + u(11, 18) + u(4, profile) + u(4, 0) + "1")
    return [packet._replace(data=packet.data + joined([rpu])) for packet in PACKETS]


DOLBY_VISION_5 = {
    "mp4": lambda: r.edited(r.mux(PACKETS, "mp4"), r.SAMPLE_ENTRY, lambda e: e + r.box(b"dvcC", PROFILE_5)),
    "bare": lambda: r.bare(with_rpus(0)),
    "mpegts": lambda: r.mux(with_rpus(0), "mpegts"),
}


@pytest.mark.parametrize("kind", DOLBY_VISION_5)
def test_dolby_vision_profile_5_has_no_rgb(device, kind):
    data = DOLBY_VISION_5[kind]()
    with hevcl.open(data, offload="none") as video:
        assert video.info.dolby_vision_profile == 5
        for frame in (*video, video[0], video[20]):
            with pytest.raises(hevcl.UnsupportedError, match="Dolby Vision profile 5"):
                frame.to_rgb()
    for offload in ("none", "all"):
        with pytest.raises(hevcl.UnsupportedError, match="Dolby Vision profile 5"):
            list(hevcl.open(data, device=device, offload=offload, output="rgb"))
    with pytest.raises(hevcl.UnsupportedError, match="Dolby Vision profile 5"):
        read_by_packet(data, output="rgb")
    assert read_by_index(data) == read(data)[0]


def test_other_dolby_vision_profiles_are_ycbcr():
    np.testing.assert_array_equal(first(r.bare(with_rpus(1))).to_rgb(), first(r.bare(PACKETS)).to_rgb())


@pytest.mark.parametrize(
    ("make", "said", "scan"),
    [
        (
            lambda: encode(scene(96, 64, 3), pix_fmt="yuv444p", params={"colormatrix": "gbr"}),
            "G, B and R",
            "p",
        ),
        (lambda: encode(scene(96, 64, 4), params={"interlace": "tff"}), "single field", "?"),
        (DOLBY_VISION_5["mp4"], "Dolby Vision profile 5", "p"),
        (lambda: r.bare(PACKETS), "", "p"),
    ],
    ids=["gbr", "fields", "dolby", "plain"],
)
def test_y4m_warns_of_what_it_cannot_say(tmp_path, capsys, make, said, scan):
    (tmp_path / "in").write_bytes(make())
    with pytest.raises(SystemExit, match="0"):
        main(["decode", str(tmp_path / "in"), "--offload", "none", "-o", str(tmp_path / "out.y4m")])
    warnings = [line for line in capsys.readouterr().err.splitlines() if "warning" in line]
    assert [said in line for line in warnings] == [True] * bool(said)
    assert f" I{scan} ".encode() in (tmp_path / "out.y4m").read_bytes()[:60]
