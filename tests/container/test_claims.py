"""MP4 files whose tables claim what cannot be."""

import random
import struct
import warnings

import pytest

import hevcl
from hevcl.container.demux import track as demuxed
from hevcl.container.source import open_source
from hevcl.limits import MAX_EDITS
from tests.support import recordings as r
from tests.support.clips import Pipe, md5

STBL = r.SAMPLE_ENTRY[:5]
FRAGMENTS = "frag_keyframe+empty_moov"


def with_number(data, at, value):
    return data[:at] + value.to_bytes(4) + data[at + 4 :]


def outcome(source):
    """The frames' md5, or None if anything was said."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", hevcl.DecodeWarning)
        try:
            digest = md5(hevcl.open(source, offload="none"))
        except hevcl.Error:
            return None
    return None if caught else digest


@pytest.mark.parametrize("seed", range(4))
def test_absurd_sizes_are_mended(seed):
    rng = random.Random(seed)
    data = whole = r.mux(r.clip(bframes=3), "mp4", audio=bool(seed % 2))
    for sample in [0, 23] if seed < 2 else rng.sample(range(24), 2):
        size = rng.choice([len(data) + 1, 1 << 29, 0x7FFFFFFF, 0xFFFFFFFF])
        data = with_number(data, whole.index(b"stsz") + 16 + 4 * sample, size)
    assert outcome(data) == outcome(whole) is not None
    assert len(hevcl.open(data, seek_mode="approximate")) == 24


@pytest.mark.parametrize("size", [3000, 1 << 29, 0xFFFFFFFF])
@pytest.mark.parametrize("form", ["faststart", FRAGMENTS])
def test_no_size_loses_frames_in_silence(form, size):
    whole = r.mux(r.clip(), "mp4", movflags=FRAGMENTS) if form == FRAGMENTS else index_first(r.clip())
    if form == FRAGMENTS:
        own = next(unit.packet.size for unit in open_source(whole).units() if unit.packet.number == 3)
        at = whole.index(own.to_bytes(4), whole.index(b"trun"))
    else:
        at = whole.index(b"stsz") + 28
    expected, data = outcome(whole), with_number(whole, at, size)
    assert expected and {outcome(data), outcome(Pipe(data))} <= {None, expected}


def index_first(packets):
    data = r.mux(packets, "mp4")
    start, end = int.from_bytes(data[:4]), data.index(b"moov") - 4
    moov, at = data[end:], data[end:].index(b"stco") + 12
    return (
        data[:start] + with_number(moov, at, int.from_bytes(moov[at : at + 4]) + len(moov)) + data[start:end]
    )


def of_one_size(data, count, size):
    for kind, body in {
        b"stsz": struct.pack(">3I", 0, size, count),
        b"stts": struct.pack(">4I", 0, 1, count, 3600),
        b"stsc": struct.pack(">5I", 0, 1, 1, count, 1),
    }.items():
        data = r.edited(data, (*STBL, kind), lambda _, body=body: body)
    return data


def test_the_limits_are_checked_before_ffmpeg_opens_the_file(monkeypatch):
    data = r.mux(r.clip(), "mp4")
    monkeypatch.delattr(demuxed, "Demuxer")
    for claim, message in [
        (of_one_size(data, 80_000_000, 400), "80000000 samples, past the limit of 16777216"),
        (of_one_size(data, 2_000_000, 400), "2000000 samples of one size .* limit of 1048576"),
        (r.with_edits(data, [(0, 40)] * 100_000), "100000 edits, past the limit of 4096"),
        (r.with_edits(of_one_size(data, 10_000, 1), [(0, 400_000)] * 300), "that its edits repeat"),
        (r.with_edits(of_one_size(data, 10_000, 1), [(3600 * 9000, 40)] * 300), "that its edits repeat"),
        (r.with_edits(of_one_size(data, 1 << 20, 1), [(0, 40)] * 300), "300 edits of 1048576 samples"),
    ]:
        with pytest.raises(hevcl.UnsupportedError, match=message):
            hevcl.open(claim)


@pytest.mark.parametrize("source", [bytes, Pipe])
def test_a_fragment_is_held_to_the_limit(source):
    data = r.mux(r.clip(), "mp4", movflags=FRAGMENTS)
    at = data.rindex(b"trun")
    with pytest.raises(hevcl.UnsupportedError, match="80000000 samples"):
        list(open_source(source(with_number(with_number(data, at + 4, 1), at + 8, 80_000_000))).units())


def test_what_is_within_the_limits_opens():
    data = r.mux(r.clip(), "mp4")
    assert open_source(r.with_edits(data, [(0, 40)] * MAX_EDITS)).metadata.container == "mp4"
    sound = r.mux(r.clip(), "mp4", audio=True)
    at = sound.rindex(b"trak") - 4
    end = at + int.from_bytes(sound[at : at + 4])
    hour = of_one_size(r.box(b"moov", sound[at:end]), 48_000 * 3600, 2)
    hour = r.edited(hour, (*STBL, b"stts"), lambda body: body[:-4] + (1).to_bytes(4))
    with_pcm = r.edited(data, (b"moov",), lambda body: body + hour[8:])
    assert len(list(open_source(with_pcm).units())) == len(list(open_source(data).units()))
