"""`info --pictures`, `info --headers` and `inspect --stages`."""

import io
import json
import pickle
import re
import sys
from dataclasses import astuple
from pathlib import Path

import av
import numpy as np
import pytest

import hevcl as library
from hevcl.container.source import open_source
from tests.support import recordings
from tests.support.decodes import MANIFEST, sample
from tools.robustness import rewriting

STREAMS = [name for name in MANIFEST if name.endswith(".hevc") and name not in ("demo.hevc", "1080p.hevc")]


def listed(hevcl, path, key):
    code, out, _ = hevcl("info", path, f"--{key}", "--json")
    assert code == 0
    return json.loads(out)[key]


def test_info_has_the_bit_rate_the_ctb_size_and_the_tools(hevcl):
    with library.open(sample("clip.mp4")) as video:
        info = video.info
    coded_bits = 8 * sum(picture["bytes"] for picture in listed(hevcl, sample("clip.mp4"), "pictures"))
    assert (info.bit_rate, info.ctb_size) == (round(coded_bits / (24 * 1001 / 30000)), 64)
    assert {"wavefronts", "SAO"} <= set(info.coding_tools) and "transform skip" not in info.coding_tools
    assert "lossless blocks" in hevcl("info", sample("tools.hevc"))[1]


@pytest.mark.parametrize("container", ["hevc", "mp4", "matroska", "mpegts"])
def test_filler_counts_and_each_picture_has_the_bytes_of_its_packet(hevcl, tmp_path, container):
    filler = b"\0\0\1\x4c\x01" + b"\xff" * 5000 + b"\x80"
    packets = [packet._replace(data=packet.data + filler) for packet in recordings.clip()]
    (path := tmp_path / "filled").write_bytes(recordings.mux(packets, container))
    with av.open(path) as opened:
        sizes = [packet.size for packet in opened.demux(video=0) if packet.size]
    described = json.loads(hevcl("info", path, "--pictures", "--json")[1])
    own = [picture["bytes"] for picture in described["pictures"]]
    assert sum(own) == sum(sizes) > 24 * 5000 and own == pytest.approx(sizes, abs=1)
    assert described["bit_rate"] == pytest.approx(8 * sum(sizes) / described["duration_seconds"], abs=1)


def test_info_tells_each_change_of_size_and_format(hevcl, tmp_path):
    names = "tiny.hevc", "tiny.hevc", "main10.hevc", "gray12.hevc"
    (path := tmp_path / "joined").write_bytes(b"".join(Path(sample(name)).read_bytes() for name in names))
    with library.open(path) as video:
        changes = [astuple(each) for each in pickle.loads(pickle.dumps(video)).info.format_changes]
        assert changes == [(10, 410, 234, "4:2:0", (10, 10)), (22, 214, 122, "4:0:0", (12, 12))]
        assert pickle.loads(pickle.dumps(video)).info == video.info
    assert re.search(r"from frame 10 +410x234", hevcl("info", path)[1])


@pytest.mark.parametrize("name", ["clip.mp4", "open-gop.hevc", "slices.hevc"])
def test_pictures_agree_with_the_frames(hevcl, name):
    pictures = listed(hevcl, sample(name), "pictures")
    assert [picture["picture"] for picture in pictures] == list(range(len(pictures)))
    with library.open(sample(name), pixels=False, side_data=True) as video:
        for frame, picture in zip(video, sorted(pictures, key=lambda each: each["frame"]), strict=True):
            assert (frame.index, frame.poc, frame.picture_type) == (
                picture["frame"],
                picture["poc"],
                picture["type"],
            )
            side = frame.side_data
            used = set(side.motion_vectors["ref_poc"].tolist())
            assert used <= {*picture["references"][0], *picture["references"][1]} and bool(used) == (
                picture["type"] != "I"
            )
            assert picture["mean_qp"] == pytest.approx(side.qp.mean(), abs=0.2)  # the map is cropped
            assert 0 < 8 * picture["slice_bytes"] - side.ctu_bits.sum() < 400 * len(picture["qp"])


@pytest.mark.parametrize("name", STREAMS)
def test_the_listed_fields_are_all_that_a_header_holds(hevcl, name):
    """Each element that a parser reads is there, in order, with the value that the bits have."""
    with open_source(sample(name)) as source:
        units = [unit.data for unit in source.units()]
    headers = listed(hevcl, sample(name), "headers")
    for (unit, values, _), header in zip(rewriting.read(units), headers, strict=True):
        assert (header["bytes"], header["fields"][0][1], header["error"]) == (len(unit), unit[0] >> 1, None)
        if values:
            assert header["fields"][3:] == [[key[0], value] for key, value in values.items()]
    vps = dict(headers[0]["fields"])
    assert (vps["vps_reserved_0xffff_16bits"], vps["vps_extension_flag"]) == (0xFFFF, 0)


def test_a_damaged_header_is_listed_up_to_its_error_also_from_a_pipe(hevcl, monkeypatch):
    stream = Path(sample("tiny.hevc")).read_bytes() + b"\0\0\1\x44\x01\xc0"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stream)))
    code, out, _ = hevcl("info", "-", "--headers", "--pictures")
    last = out.rpartition("PPS_NUT")[2]
    assert code == 0 and "list 0" in out and "pps_seq_parameter_set_id" in last and "error: " in last


@pytest.mark.parametrize(("name", "index"), [("clip.mp4", 15), ("gray12.hevc", 2), ("open-gop.hevc", 20)])
def test_the_stages_lead_from_the_references_to_the_frame(hevcl, tmp_path, monkeypatch, name, index):
    monkeypatch.chdir(tmp_path)
    assert hevcl("inspect", sample(name), "--frame", index, "--stages", "s.npz")[0] == 0
    assert [path.name for path in tmp_path.iterdir()] == ["s.npz"]
    with library.open(sample(name), offload="none", residual=True) as video, np.load("s.npz") as vectors:
        frames = list(video)
        height, width = frames[0].planes[0].shape

        def luma(key):
            return vectors[f"{key}/y"][:height, :width].astype(int)

        for key, plane in zip(("y", "cb", "cr"), frames[index].planes, strict=False):
            assert np.array_equal(vectors[f"sao/{key}"][: len(plane), : plane.shape[1]], plane)
        references = {key.partition("/")[0] for key in vectors if key.startswith("reference")}
        assert references and all(
            any(np.array_equal(luma(key), each.planes[0]) for each in frames) for key in references
        )
        is_inter = (vectors["maps/edges"] & 16 == 0).repeat(4, 0).repeat(4, 1)[:height, :width]
        summed = np.clip(
            luma("inter") + frames[index].side_data.residual[0], 0, 2 ** frames[0].bit_depths[0] - 1
        )
        assert np.array_equal(summed[is_inter], luma("intra")[is_inter])
    assert "has no frame 999" in hevcl("inspect", sample(name), "--frame", 999, "--stages", "s.npz")[2]
