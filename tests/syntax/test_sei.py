import struct

import pytest

from hevcl.syntax.sei import DisplayOrientation, PrefixSei, parse_prefix_sei, picture_hash, recovery_point_in
from hevcl.syntax.sps import parse_sps
from tests.support.bitwriter import aligned, recovery_point, sei, sps, u


@pytest.mark.parametrize("planes", [1, 3])
@pytest.mark.parametrize(("hash_type", "kind", "size"), [(0, "md5", 16), (1, "crc", 2), (2, "checksum", 4)])
def test_picture_hash(hash_type, kind, size, planes):
    values = tuple(bytes([plane]) * size for plane in range(planes))
    payload = bytes([hash_type]) + b"".join(values)
    assert picture_hash(payload, planes) == (kind, values)
    assert picture_hash(payload[:-1], planes) is None


def test_unknown_hash_type():
    assert picture_hash(b"\3" + bytes(48), 3) is None


@pytest.mark.parametrize(("count", "is_exact"), [(0, True), (-3, False), (300, True)])
def test_recovery_point(count, is_exact):
    assert recovery_point_in(recovery_point(count, is_exact)) == (count, is_exact)
    assert recovery_point_in(sei((6, b"\0"))) is None


def test_hdr_messages():
    display = struct.pack(">8H2I", 8500, 39850, 6550, 2300, 35400, 14600, 15635, 16450, 10_000_000, 50)
    nal = sei(
        (137, display), (144, struct.pack(">2H", 1000, 400)), (147, b"\x12"), (4, b"\xb5\0\x3c\0\1\4\1")
    )
    result = parse_prefix_sei(nal, None)
    primaries = (0.17, 0.797), (0.131, 0.046), (0.708, 0.292)
    assert result.mastering_display == (primaries, (0.3127, 0.329), 1000, 0.005)
    assert (result.content_light_level, result.preferred_transfer_characteristics) == ((1000, 400), 18)
    assert result.hdr10_plus


def test_pic_struct_needs_the_vui_flag():
    nal = sei((1, b"\x30"))
    assert (
        parse_prefix_sei(nal, parse_sps(sps(vui_parameters_present_flag="1" + "0000001000"))).pic_struct == 3
    )
    assert parse_prefix_sei(nal, parse_sps(sps())).pic_struct is None
    assert parse_prefix_sei(nal, None).pic_struct is None


@pytest.mark.parametrize(
    ("bits", "expected"),
    [("010" + u(16, 1 << 14) + "0", (True, False, 90, False)), ("1", DisplayOrientation())],
)
def test_display_orientation(bits, expected):
    assert parse_prefix_sei(sei((47, aligned(bits))), None).display_orientation == expected


@pytest.mark.parametrize(
    "nal",
    [
        b"",
        b"\x4e\1" + b"\xff" * 5000,
        b"\x4e\1\xff\xff",
        sei((137, bytes(23)), (144, b"\1"), (47, b"\1"), (147, b""), (4, b"\xb5\0\x31GA94")),
        sei((144, b"\1\2\3\4"))[:-2],
    ],
    ids=["empty", "endless type", "no size", "short payloads", "cut"],
)
def test_malformed_messages_are_skipped(nal):
    assert parse_prefix_sei(nal, None) == PrefixSei()
