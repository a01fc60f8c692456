"""Streams just within the stated limits decode, and those past them are refused before any work."""

import itertools
import os
import subprocess
import sys

import av
import numpy as np
import pytest

import hevcl
from hevcl.api import options
from hevcl.engine.stream import Stream
from hevcl.limits import MAX_NAL_BYTES, MAX_SIDE, MAX_SLICE_SEGMENTS
from hevcl.syntax import nal
from tests.support.bitwriter import nal_unit, pps, se, sps, u, ue
from tests.support.clips import Pipe, joined, note_submissions
from tools.generators.synthetic import encode


def sized(width, height, **more):
    return [sps(pic_width_in_luma_samples=ue(width), pic_height_in_luma_samples=ue(height), **more), pps()]


def idr_slice(address=0, address_bits=0, data=b"\x55" * 8):
    start = "00" + ue(0) + u(address_bits, address) if address else "10" + ue(0)
    return nal_unit(nal.IDR_N_LP, start + ue(2) + se(0), data)


def sliced(count):
    """A picture of 128×128 CTBs."""
    return [*sized(4096, 4096), *(idr_slice(address, 14) for address in range(count))]


PAST_LIMITS = {
    "wide": [*sized(MAX_SIDE + 8, 16), idr_slice()],
    "tall": [*sized(16, MAX_SIDE + 8), idr_slice()],
    "large": [*sized(8448, 8448), idr_slice()],
    "absurd": [*sized(2**32 - 8, 2**32 - 8), idr_slice()],
    "slices": sliced(MAX_SLICE_SEGMENTS + 1),
}


@pytest.mark.parametrize("name", PAST_LIMITS)
def test_a_refusal_comes_before_any_decoding(monkeypatch, name):
    monkeypatch.delattr(Stream, "__init__")
    with (
        hevcl.open(Pipe(joined(PAST_LIMITS[name]))) as video,
        pytest.raises(hevcl.UnsupportedError, match="limit"),
    ):
        list(video)


def test_a_file_is_refused_before_a_device_starts(monkeypatch):
    monkeypatch.delattr(options, "place")
    with pytest.raises(hevcl.UnsupportedError, match="limit"):
        hevcl.open(joined(PAST_LIMITS["slices"]), device="cpu")


def test_a_first_run_waits_for_no_decoder_to_refuse(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "hevcl", "decode", "-"],
        input=joined(PAST_LIMITS["large"]),
        env=os.environ | {"HEVCL_CACHE_DIR": str(tmp_path)},
        capture_output=True,
    )
    assert done.returncode == 1 and b"8448x8448 is past the limit" in done.stderr
    assert list(tmp_path.rglob("*unit_loop*.o")) and not list(tmp_path.rglob("*stages.host*.o"))


@pytest.mark.filterwarnings("ignore::hevcl.DecodeWarning")
@pytest.mark.parametrize(("slices", "cause"), [(1, "NAL unit at byte"), (8, "coded picture")])
def test_too_many_bytes(slices, cause):
    filling = b"\x55" * (MAX_NAL_BYTES // slices)
    data = joined([*sized(128, 96), idr_slice(), *(idr_slice(1 + at, 4) + filling for at in range(slices))])
    with pytest.raises(hevcl.UnsupportedError, match=f"{cause}.*limit"), hevcl.open(data) as video:
        list(video)


def test_too_many_references():
    references = ue(16, 0) + (ue(0) + "1") * 16
    p_slice = nal_unit(
        nal.TRAIL_R, "1" + ue(0, 1) + u(8, 20) + "0" + references + "0" + ue(0) + se(0), b"\x55"
    )
    data = joined([*sized(128, 96), idr_slice(), p_slice])
    with pytest.warns(hevcl.DecodeWarning) as said, hevcl.open(data) as video:
        assert len(list(video)) == 1
    assert "refers to 16 others, more than 15" in str(said[-1].message)


@pytest.mark.filterwarnings("ignore::hevcl.DecodeWarning")
def test_the_most_slices_are_taken():
    with hevcl.open(joined(sliced(MAX_SLICE_SEGMENTS)), pixels=False) as video:
        assert len(list(video)) == 1


def ramps(width, height):
    for shift in (0, 3):
        rows, columns = (
            np.arange(shift, shift + length, dtype=np.uint16) for length in (height * 3 // 2, width)
        )
        yield av.VideoFrame.from_ndarray(
            np.add.outer(rows >> 2, columns >> 1).astype(np.uint8), format="yuv420p"
        )


@pytest.mark.parametrize(("width", "height"), [(8192, 4320), (16888, 16), (32, 16888)])
def test_the_largest_and_thinnest_pictures_match_their_hashes(device, width, height):
    ctu = min(width // 2, height, 64)  # see `encode` on pictures one CTB wide
    params = {"ctu": ctu, "allow-non-conformance": 1, "rc-lookahead": 0, "bframes": 0}
    data = encode(ramps(width, height), params=params | {"qp": 30}, preset="ultrafast")
    for offload in ("all", "none"):
        with hevcl.open(data, device=device, offload=offload, verify=True, on_error="stop") as video:
            assert [frame.planes[0].shape for frame in video] == [(height, width)] * 2


@pytest.mark.filterwarnings("ignore::hevcl.DecodeWarning")
def test_a_tiny_stream_of_huge_pictures_is_not_parsed_far_ahead(monkeypatch):
    submitted = note_submissions(monkeypatch)
    data = joined([*sized(8192, 8704), *[idr_slice()] * 100])
    with hevcl.open(data, pixels=False, threads=4) as video:
        assert len(list(itertools.islice(video, 1))) == 1
    assert 0 < len(submitted) <= 8
