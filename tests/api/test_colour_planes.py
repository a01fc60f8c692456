"""separate_colour_plane_flag, which no conformance vector sets: three monochrome streams made into one."""

import re

import numpy as np
import pytest

from hevcl.container.annexb import START_CODE
from hevcl.plan.records import SLICE_B, SLICE_I, SLICE_P
from hevcl.syntax.bits import BitReader, unescape
from hevcl.syntax.nal import BLA_W_LP, PPS_NUT, SPS_NUT, VPS_NUT
from hevcl.syntax.pps import parse_pps
from hevcl.syntax.sps import parse_sps
from tests.support.bitwriter import nal_unit, u, ue
from tests.support.decodes import MAIN_SPLITS, assert_same_frames, frames
from tests.support.slice_headers import parse_slice_header

pytest.importorskip("av")
from tools.generators import synthetic

# Nothing that the content could change the structure by.
FIXED = {"keyint": 8, "min-keyint": 8, "scenecut": 0, "b-adapt": 0, "bframes": 2, "open-gop": 0, "ctu": 32}
# x265 can miss its own hashes in weighted monochrome pictures, so FFmpeg gives the answer.
FIXED |= {"hash": 0, "qp": 24, "temporal-mvp": 1, "sao": 1, "rect": 1}


def units_of(stream):
    return [unit.rstrip(b"\0") for unit in stream.split(START_CODE)[1:]]


def kind(unit):
    return unit[0] >> 1


def bits_of(data):
    """Without the alignment at the end."""
    return re.sub("10*$", "", "".join(u(8, byte) for byte in data))


def with_separate_planes(sps):
    bits = bits_of(unescape(sps)[2:])
    start = 8 + 96 + len(ue(0))  # past profile_tier_level() and the SPS's id
    assert bits[start:].startswith(ue(0))
    return nal_unit(SPS_NUT, bits[:start] + ue(3) + "1" + bits[start + 1 :])


def as_colour_plane(unit, header, plane):
    """Only the first slice of the first plane opens the picture; every other one states its address."""
    sps, data, reader = header.sps, unescape(unit), BitReader(unit)
    bits, address_bits = (
        bits_of(data[: header.data_offset]),
        (sps.width_in_ctbs * sps.height_in_ctbs - 1).bit_length(),
    )
    first = reader.flag("first_slice_segment_in_pic_flag")
    reader.skip(int(kind(unit) >= BLA_W_LP))
    reader.ue("slice_pic_parameter_set_id")
    opening = bits[17 : reader.position]
    reader.skip(0 if first else address_bits)
    reader.ue("slice_type")
    if first and plane == 0:
        opening = "1" + opening
    else:
        opening = "0" + opening + u(address_bits, header.slice_segment_address)
    bits = opening + ue(header.slice_type) + u(2, plane) + bits[reader.position :]
    return nal_unit(kind(unit), bits, data[header.data_offset :], header.temporal_id)


def merge(streams):
    """The stream, and its slice headers. Planes take turns, a slice each."""
    merged, headers, sps, pps = [], [], None, None
    for units in zip(*map(units_of, streams), strict=True):
        unit = units[0]
        if kind(unit) < VPS_NUT:
            for plane, own in enumerate(units):
                headers.append(parse_slice_header(own, {0: pps}, {0: sps}, None))
                merged.append(as_colour_plane(own, headers[-1], plane))
        elif kind(unit) <= PPS_NUT:
            assert len(set(units)) == 1
            sps = parse_sps(unit) if kind(unit) == SPS_NUT else sps
            pps = parse_pps(unit) if kind(unit) == PPS_NUT else pps
            merged.append(with_separate_planes(unit) if kind(unit) == SPS_NUT else unit)
    return b"".join(START_CODE + unit for unit in merged), headers


@pytest.fixture(
    scope="module",
    params=[
        ("gray", {"wpp": 0, "weightb": 1}),
        ("gray12le", {"wpp": 1, "slices": 2, "constrained-intra": 1}),
    ],
    ids=["8-bit", "12-bit-slices"],
)
def planes_and_stream(request):
    pix_fmt, params = request.param
    scenes = [synthetic.scene(150, 110, 11, seed=1), synthetic.pan(150, 110, 11, velocity=(-5, 3))]
    scenes.append(synthetic.with_fade(synthetic.scene(150, 110, 11, seed=2)))
    streams = [synthetic.encode(scene, pix_fmt=pix_fmt, params=FIXED | params) for scene in scenes]
    stream, headers = merge(streams)
    assert {header.slice_type for header in headers} == {SLICE_B, SLICE_P, SLICE_I}
    assert any(header.slice_temporal_mvp_enabled_flag and header.slice_sao_luma_flag for header in headers)
    alone = [[planes[0] for planes in synthetic.reference_frames(each)] for each in streams]
    return list(zip(*alone, strict=True)), stream


@pytest.mark.parametrize("transfer", ["auto", "copy"])
@pytest.mark.parametrize("offload", MAIN_SPLITS)
def test_each_plane_equals_its_monochrome_decode(device, runtime, planes_and_stream, offload, transfer):
    expected, stream = planes_and_stream
    assert_same_frames(frames(stream, device=device, offload=offload, transfer=transfer), expected)


def test_the_tools_for_kernels_take_each_plane(hevcl, device, planes_and_stream, tmp_path):
    path = tmp_path / "planes.hevc"
    path.write_bytes(planes_and_stream[1])
    assert hevcl("kernels", "export", tmp_path)[0] == 0
    for command in (("kernels", "check", tmp_path), ("profile", "--offload", "transform,deblock")):
        assert hevcl(*command, path, "--frames", 3, "--device", device)[0] == 0
    assert hevcl("inspect", path, "--frame", 1, "--stages", tmp_path / "s.npz")[0] == 0
    with np.load(tmp_path / "s.npz") as vectors:
        for index, plane in enumerate(list(frames(path, offload="none"))[1]):
            assert np.array_equal(vectors[f"plane{index}/sao/y"][: len(plane), : plane.shape[1]], plane)
