"""Recordings that are joined in one file."""

import pickle
import random
import zlib
from functools import cache

import numpy as np
import pytest

import hevcl
from hevcl.container.demux import track as demuxed
from hevcl.container.source import open_source
from tests.support import recordings as r
from tests.support.clips import Pipe, facts, md5

pytestmark = pytest.mark.filterwarnings("error::hevcl.DecodeWarning")

CODINGS = [{}, {"bframes": 3}, {"seed": 1, "ctu": 16}]
FRAGMENTS = "frag_keyframe+empty_moov"


def opened(data):
    return hevcl.open(data, offload="none")


def packets_of(coding):
    return r.clip(**CODINGS[coding])


@cache
def expected_of(coding):
    return [md5([frame]) for frame in opened(r.bare(packets_of(coding)))]


def recording(kind, packets, times, rng):
    if kind == "mpegts":
        options = {
            "mpegts_start_pid": str(rng.choice([256, 257, 512])),
            "mpegts_service_id": str(rng.choice([1, 7])),
            "mpegts_pmt_start_pid": str(rng.choice([4096, 4097])),
        }
        return r.mux(packets, kind, times, audio=rng.random() < 0.5, **options)
    flags = rng.choice(["", "+default_base_moof", "+dash", "+skip_trailer"])
    data = r.mux(packets, "mp4", times, **({} if kind == "plain" else {"movflags": FRAGMENTS + flags}))
    for unit in r.parameter_sets(r.units(packets[0])):  # so that only the header has them
        data = data.replace(r.prefixed([unit], 4), r.prefixed([b"\x60" + unit[1:]], 4))
    if kind == "fragments" and flags == "+default_base_moof":
        return data[int.from_bytes(data[:4]) :]  # without its ftyp box
    return data


@pytest.mark.parametrize(
    ("kind", "seed"),
    [("fragments", 2), ("fragments", 3), ("plain", 0), ("mpegts", 7), ("mpegts", 24), ("mpegts", 28)],
)
def test_joined_recordings_give_all_their_frames(kind, seed, tmp_path):
    rng = random.Random(f"{kind}{seed}")
    codings = rng.choices(range(len(CODINGS)), k=3)
    starts = [1 + 24 / 25 * place * (seed % 2) for place in range(3)]
    data = b"".join(
        recording(kind, packets_of(coding), r.steady(24, start=start), rng)
        for coding, start in zip(codings, starts, strict=True)
    )
    (path := tmp_path / "joined").write_bytes(data)
    frames = list(video := opened(path))
    assert [md5([frame]) for frame in frames] == [each for coding in codings for each in expected_of(coding)]
    assert (np.diff([frame.pts_seconds for frame in frames]) > 0).all()
    if kind != "plain":
        assert list(map(facts, opened(Pipe(data)))) == list(map(facts, frames))
    for at in sorted(rng.sample(range(72), 4)):  # while the index grows
        assert facts(video[at]) == facts(frames[at])
    assert (len(video), video.info.track_count) == (72, 1)
    twin = pickle.loads(pickle.dumps(video))
    for at in rng.sample(range(72), 3):
        assert facts(twin[at]) == facts(frames[at])
    assert list(map(facts, twin[40:56])) == list(map(facts, frames[40:56]))


def test_offsets_count_from_the_start_of_the_file():
    data = 2 * r.mux(r.clip(), "mp4", movflags=FRAGMENTS)
    slices = [unit for unit in open_source(data).units() if unit.data[0] < 64]
    assert len({unit.offset for unit in slices}) == 48
    assert all(data.startswith(unit.data, unit.offset) for unit in slices)


def test_a_further_recording_that_cannot_be_read_is_named():
    first = r.mux(r.clip(), "mp4", movflags=FRAGMENTS)
    with pytest.warns(hevcl.DecodeWarning, match="a further recording cannot be read"):
        assert len(list(opened(first + first[:200]))) == 24


def test_a_recording_that_is_turned_otherwise_is_refused():
    data = b"".join(r.mux(r.clip(), "mp4", matrix=each, movflags=FRAGMENTS) for each in (None, (0, 1, -1, 0)))
    with pytest.raises(hevcl.UnsupportedError, match="turned or mirrored unlike the first"):
        list(opened(data))


def table(pid, kind, number, body):
    """The transport packets of a section, whose counters never count."""
    section = bytes([kind]) + (0xB000 | len(body) + 9).to_bytes(2) + number.to_bytes(2) + b"\xc1\0\0" + body
    mirrored = bytes(int(f"{byte:08b}"[::-1], 2) for byte in section)
    payload = b"\0" + section + int(f"{zlib.crc32(mirrored) ^ 0xFFFFFFFF:032b}"[::-1], 2).to_bytes(4)
    return b"".join(
        b"G" + (pid | 0x4000 * (not at)).to_bytes(2) + b"\x10" + payload[at : at + 184].ljust(184, b"\xff")
        for at in range(0, len(payload), 184)
    )


def multiplex(programs):
    """Each program is its number, its PID and its coding. The tables take two packets each."""
    pat = b"".join(number.to_bytes(2) + (0xF000 + number).to_bytes(2) for number, _, _ in programs)
    head, streams = table(0, 0, 1, pat), []
    for number, pid, coding in programs:
        own = (0xE000 | pid).to_bytes(2)
        head += table(
            0x1000 + number, 2, number, own + b"\xf0\xca\xf0\xc8" + bytes(200) + b"\x24" + own + b"\xf0\0"
        )
        data = r.mux(packets_of(coding), "mpegts", r.steady(24, start=1), mpegts_start_pid=str(pid))
        pieces = [data[at : at + 188] for at in range(0, len(data), 188)]
        streams.append([piece for piece in pieces if int.from_bytes(piece[1:3]) % 8192 == pid])
    placed = [(at / len(stream), piece) for stream in streams for at, piece in enumerate(stream)]
    return head + b"".join(piece for _, piece in sorted(placed, key=lambda each: each[0]))


def test_each_program_follows_its_own_video():
    data = multiplex([(1, 256, 0), (2, 300, 1)]) + multiplex([(2, 400, 2), (1, 256, 1)])
    for track, codings in enumerate([(0, 1), (1, 2)]):
        frames = hevcl.open(data, track=track, offload="none")
        assert [md5([frame]) for frame in frames] == expected_of(codings[0]) + expected_of(codings[1])


def test_all_programs_may_move_at_once():
    data = multiplex([(1, 256, 0), (2, 300, 1)]) + multiplex([(1, 500, 2), (2, 400, 0)])
    for track, codings in enumerate([(0, 2), (1, 0)]):
        frames = hevcl.open(data, track=track, offload="none")
        assert [md5([frame]) for frame in frames] == expected_of(codings[0]) + expected_of(codings[1])


def test_seeks_in_fragments_do_not_open_the_file_again(monkeypatch):
    openings, real = [], demuxed.Demuxer
    monkeypatch.setattr(demuxed, "Demuxer", lambda *given: openings.append(None) or real(*given))
    with opened(r.mux(r.clip(bframes=3), "mp4", movflags=FRAGMENTS)) as video:
        frames = list(map(facts, video))
        assert len(video) == 24
        for at in [20, 3, 12, 0, 23, 9] * 3:
            assert facts(video[at]) == frames[at]
    assert len(openings) <= 3
