"""An index that grows on demand, and the approximate way of seeking."""

import io
import struct

import numpy as np
import pytest

import hevcl
from hevcl.api import reversing
from hevcl.container import source as sources
from tests.support import recordings as r
from tests.support.clips import SAMPLES, facts, note_submissions, without_slice

STBL = b"moov", b"trak", b"mdia", b"minf", b"stbl"
FILLER = b"\0\0\1\x4c\x01" + b"\xff" * 3000 + b"\x80"


class Counting(io.BytesIO):
    nbytes = 0

    def read(self, count=-1):
        chunk = super().read(count)
        self.nbytes += len(chunk)
        return chunk


def repeated(packets, times, tail=b""):
    count = len(packets)
    return [r.Packet(p.data + tail, p.frame + count * n, p.is_key) for n in range(times) for p in packets]


@pytest.fixture(scope="module")
def packets():
    return repeated(r.clip(bframes=3), 250, FILLER)


@pytest.mark.parametrize("kind", ["mp4", "matroska", "mpegts", "bare"])
def test_an_early_frame_reads_little(packets, kind):
    data = r.bare(packets) if kind == "bare" else r.mux(packets, kind)
    with hevcl.open(file := Counting(data)) as video:
        opening = file.nbytes  # FFmpeg studies a transport stream's first seconds
        assert [frame.index for frame in (video[0], video[9], *video[:3], *video[[20]])] == [
            0,
            9,
            0,
            1,
            2,
            20,
        ]
        if kind != "bare":
            assert video.frame_at(video[30].pts_seconds).index == 30
        assert file.nbytes - opening < len(data) / 2 and opening < len(data) / 4
        assert len(video) == 6000


def test_the_approximate_mode_reads_only_what_is_asked_for(packets):
    data = r.mux(packets, "mp4")
    with hevcl.open(data) as exact, hevcl.open(file := Counting(data), seek_mode="approximate") as video:
        assert len(video) == 6000 and facts(video[3333]) == facts(exact[3333])
        assert (video.info.frame_count, video.info.duration_seconds, video.info.frame_rate) == (6000, 240, 25)
        assert file.nbytes < len(data) / 10
        np.testing.assert_array_equal(video.times, exact.times)
        np.testing.assert_array_equal(video.keyframes, exact.keyframes)


def test_counting_skips_the_bulk_of_large_slices():
    large = [packet._replace(data=packet.data + b"\x55" * 100_000) for packet in r.clip()]
    data = r.mux(large, "mp4")
    with hevcl.open(file := Counting(data)) as video:
        assert len(video) == 24 and file.nbytes < len(data) / 10
        assert video.info.bit_rate == hevcl.open(r.mux(large, "matroska")).info.bit_rate


OPEN = {"bframes": 3, "open_gop": 1}
FILES = {
    "closed": lambda: r.mux(r.clip(bframes=3), "mp4", audio=True),
    "open": lambda: r.mux(r.clip(40, **OPEN), "mp4"),
    "negative offsets": lambda: r.mux(r.clip(40, **OPEN), "mp4", movflags="negative_cts_offsets"),
    "no edit list": lambda: r.mux(r.clip(bframes=3), "mp4", use_editlist="0"),
    "late start": lambda: r.mux(r.clip(bframes=3), "mp4", r.steady(24, start=2)),
    "trimmed": lambda: r.with_edits(r.mux(r.clip(40, **OPEN), "mp4"), [(3600 * 13, 700)]),
    "every sample a sync sample": lambda: r.mux([p._replace(is_key=True) for p in r.clip(bframes=3)], "mp4"),
    "two edits": lambda: r.with_edits(r.mux(r.clip(), "mp4"), [(0, 200), (3600 * 16, 200)]),
    "fragments": lambda: r.mux(r.clip(bframes=3), "mp4", movflags="frag_keyframe+empty_moov"),
    "matroska": lambda: r.mux(r.clip(bframes=3), "matroska"),
}


@pytest.mark.parametrize("name", FILES)
def test_both_modes_agree_where_the_table_is_true(name):
    data, rng = FILES[name](), np.random.default_rng(0)
    with hevcl.open(data) as exact, hevcl.open(data, seek_mode="approximate") as video:
        frames = list(exact)
        assert (video._reader.track.source.table is None) == (name in ("two edits", "fragments", "matroska"))
        for each in (exact, video):
            assert each.times.tolist() == [frame.pts_seconds for frame in frames]
            assert each.info.start_seconds == frames[0].pts_seconds
            for at in [*rng.permutation(len(frames)), *range(len(frames))]:
                assert facts(each[at]) == facts(frames[at])
            assert [facts(frame) for frame in each[1::5]] == [facts(frame) for frame in frames[1::5]]
        assert exact.keyframes.tolist() == [frame.index for frame in frames if frame.is_key]
        assert 1 < len(exact.keyframes) < 6


@pytest.mark.parametrize("name", FILES)
def test_the_table_gives_ffmpegs_packets(name, monkeypatch):
    data = FILES[name]()
    own = list(sources.open_source(data).units())
    monkeypatch.setattr("hevcl.container.opening.sample_table", lambda boxes: None)
    assert own == list(sources.open_source(data).units())


@pytest.mark.filterwarnings("ignore::hevcl.DecodeWarning")
def test_a_table_that_lists_too_much_is_named():
    data = bytearray(r.mux(r.clip(), "mp4"))
    end = data.index(b"moov") - 4
    data[end - 1500 : end] = bytes(1500)
    with hevcl.open(data, seek_mode="approximate") as video:
        assert len(video) == 24 and video[3].index == 3
        with pytest.raises(
            hevcl.InputError, match="its table lists frame 23, which the stream does not have"
        ):
            video[23]


@pytest.mark.parametrize("box", [b"stsz", b"stts", b"stsc", b"stco", b"ctts", b"stss"])
@pytest.mark.parametrize("place", [4, 8, 12])
@pytest.mark.filterwarnings("ignore::hevcl.DecodeWarning")
def test_a_huge_number_in_a_table_does_no_harm(box, place):
    def change(body):
        return body[:place] + struct.pack(">I", 0x7FFFFFF0) + body[place + 4 :]

    data = r.edited(r.mux(r.clip(bframes=3), "mp4"), (*STBL, box), change)
    try:
        with hevcl.open(data) as video:
            assert len(video) == sum(1 for _ in video)
    except hevcl.Error as error:
        assert "\n" not in str(error)


def test_a_header_longer_than_what_is_skimmed_is_read_again(monkeypatch):
    from hevcl.sequence.index import Index

    real, data = sources.Source.batches, r.mux(r.clip(bframes=3), "mp4")

    def cut_short(source, start=None, *, skims=False, leads=False):
        for batch in real(source, start, skims=skims, leads=leads):
            batch.table["size"][10:] = 3 if skims else batch.table["size"][10:]
            yield batch

    monkeypatch.setattr(sources.Source, "batches", cut_short)
    assert len(Index(sources.open_source(data))) == 24


def test_frame_at_takes_a_list():
    with hevcl.open(SAMPLES / "clip.mp4") as video:
        for moments in ([0.5, 0, 0.5], np.array([0.5, 0, 0.5], np.float32)):
            assert [frame.index for frame in video.frame_at(moments)] == [14, 0, 14]
        assert video.frame_at([]) == []
        with pytest.raises(hevcl.FrameIndexError, match="no frame at 7 s"):
            video.frame_at([0, 7])
        with pytest.raises(hevcl.UsageError, match="not 'x'"):
            video.frame_at([0, "x"])


def test_reversed_decodes_a_gop_once(monkeypatch):
    with hevcl.open(SAMPLES / "open-gop.hevc") as video:
        expected, submitted = [facts(frame) for frame in video][::-1], note_submissions(monkeypatch)
        assert [facts(frame) for frame in reversed(video)] == expected
        assert len(submitted) <= 30 + len(video.keyframes)  # leading pictures need the next one
        monkeypatch.setattr(reversing, "MOST_GOP_BYTES", 200_000)
        assert [facts(frame) for frame in reversed(video)] == expected


def test_reversed_stops_only_at_the_damage():
    seen = []
    with (
        hevcl.open(without_slice("slices.hevc", 12), on_error="stop") as video,
        pytest.raises(hevcl.BitstreamError),
    ):
        seen.extend(frame.index for frame in reversed(video))
    with pytest.warns(hevcl.DecodeWarning):
        last = max(frame.index for frame in hevcl.open(without_slice("slices.hevc", 12)) if frame.corrupt)
    assert seen == list(range(23, last, -1))
