"""Frames rise in time, `frame_at` reaches each, and duration and rate agree with them."""

import io
import struct
from fractions import Fraction

import av
import pytest

import hevcl
from hevcl.cli import main
from tests.support import recordings as r
from tests.support.clips import Pipe
from tests.support.readings import column, read, read_by_index, read_by_packet, samples

PLAIN, REORDERED, OPEN = r.clip(), r.clip(bframes=3), r.clip(48, bframes=3, open_gop=1)


def times(data):
    frames, said = read(data)
    assert (said, read_by_index(data)) == ([], frames)
    return column(frames, "pts_seconds")


def info(data):
    with hevcl.open(data, offload="none") as video:
        return video.info


def steps(count, start=0):
    return pytest.approx([start + index / 25 for index in range(count)], abs=1e-9, rel=0)


def transport_stream(packets, start, rate=25):
    return r.mux(packets, "mpegts", r.steady(len(packets), rate, start), mpegts_copyts="1")


def decoded_packets(stamps, packets=PLAIN):
    """The times that a `Decoder` gives for these, in milliseconds."""
    with hevcl.Decoder(offload="none") as decoder:
        frames = []
        for packet, stamp in zip(packets, stamps, strict=False):
            made = av.Packet(packet.data)
            made.pts, made.time_base = stamp, Fraction(1, 1000)
            frames += decoder.decode(made)
        return [round(1000 * frame.pts_seconds) for frame in frames + decoder.flush()]


@pytest.mark.parametrize("kind", ["mp4", "matroska", "mpegts", "flv", "nut", "avi"])
def test_stamps_in_decoding_order(kind):
    assert times(r.mux(REORDERED, kind, in_decoding_order=True, rate=25)) == steps(24)


@pytest.mark.parametrize("second_start", [1, 100, Fraction(10092, 100), 5000], ids=float)
def test_joined_transport_streams_carry_the_clock_on(second_start):
    data = transport_stream(REORDERED, 100) + transport_stream(PLAIN, second_start)
    assert times(data) == steps(48, 100)
    assert (info(data).duration_seconds, info(data).frame_rate) == (1.92, 25)


def test_a_real_gap_stays():
    data = transport_stream(PLAIN, 1) + transport_stream(PLAIN, 9)
    assert times(data)[23:25] == [1.92, 9]
    assert (info(data).duration_seconds, info(data).frame_rate) == (8.96, 25)
    assert times(r.mux(PLAIN, "mp4", r.steady(11) + r.steady(12, start=3600)))[11:13] == [0.44, 3600]


def test_a_time_lapse_has_no_jumps():
    assert times(transport_stream(PLAIN, 1, Fraction(1, 15))) == [1 + 15 * index for index in range(24)]


def test_the_clock_of_a_transport_stream_may_wrap():
    seconds = times(transport_stream(REORDERED, Fraction(2**33 - 36000, 90000)))
    assert seconds == steps(24, seconds[0])


@pytest.mark.filterwarnings("ignore:.*packets are missing:hevcl.DecodeWarning")
def test_a_clock_that_goes_back_within_a_group_of_pictures():
    stamps = [40 * packet.frame + (9000 if at < 13 else 0) for at, packet in enumerate(REORDERED)]
    assert decoded_packets(stamps, REORDERED) == list(range(9000, 9960, 40))


@pytest.mark.parametrize(
    ("stamps", "expected"),
    [
        ([0, 40, 40, 120, 160], [0, 40, 80, 120, 160]),
        ([0, 40, 35, 120, 160], [0, 40, 41, 120, 160]),
        ([7, 7, 7, 7], [7, 47, 87, 127]),
        ([0, 50, None, None, 200], [0, 50, 100, 150, 200]),
    ],
    ids=["repeated", "jitter", "constant", "missing"],
)
def test_faulty_stamps_shift_no_later_frame(stamps, expected):
    assert decoded_packets(stamps) == expected


@pytest.mark.parametrize("kind", ["mp4", "matroska"])
def test_two_fields_in_each_packet(kind):
    fields = r.clip(rate=50)
    pairs = [r.Packet(r.bare(fields[2 * at :][:2]), at, at % 4 == 0) for at in range(12)]
    data = r.mux(pairs, kind)
    assert times(data) == pytest.approx([index / 50 for index in range(24)])
    assert (info(data).frame_rate, info(data).duration_seconds) == (50, 0.48)


def test_a_stream_after_a_flush_keeps_its_own_stamps():
    with av.open(io.BytesIO(r.mux(PLAIN, "mp4"))) as source, hevcl.Decoder(offload="none") as decoder:
        for _ in range(2):
            source.seek(0)
            frames = [
                frame for packet in source.demux() for frame in decoder.decode(packet)
            ] + decoder.flush()
            assert [frame.pts_seconds for frame in frames] == steps(24)


@pytest.mark.parametrize("packets", [PLAIN, REORDERED], ids=["plain", "reordered"])
def test_matroska_frames_before_zero(packets):
    data = r.mux(packets, "matroska", r.steady(24, start=Fraction(-2, 5)))
    assert times(data) == steps(24, -0.4)
    assert column(read_by_packet(data), "pts_seconds") == steps(24, -0.4)
    assert info(data).duration_seconds == 0.96


def held_in_decoding_order():
    """The last sample is a B picture, and takes the time for which the last frame is held."""
    media = b"moov", b"trak", b"mdia"
    data = r.with_edits(r.mux(REORDERED, "mp4"), [(7200, 5920)])
    data = r.edited(data, (*media, b"mdhd"), lambda body: body[:16] + (532800).to_bytes(4) + body[20:])
    return r.edited(
        data, (*media, b"minf", b"stbl", b"stts"), lambda _: struct.pack(">6I", 0, 2, 23, 3600, 1, 450000)
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda: r.mux(PLAIN, "mp4", [*r.steady(23), Fraction(592, 100)]),
        lambda: r.mux(REORDERED, "matroska", [*r.steady(23), Fraction(592, 100)]),
        held_in_decoding_order,
    ],
    ids=["mp4", "matroska", "reordered mp4"],
)
def test_a_held_last_frame(make):
    with hevcl.open(make(), offload="none") as video:
        assert (video.info.duration_seconds, video.info.frame_rate) == (5.92, 25)
        assert video.frame_at(5.9).index == 23
        with pytest.raises(hevcl.FrameIndexError):
            video.frame_at(5.92)


def test_a_cut_file_does_not_hold_its_last_frame():
    whole = r.mux(PLAIN, "mp4", movflags="empty_moov+frag_every_frame")
    described = info(whole[: len(whole) // 2])
    assert described.duration_seconds == pytest.approx(described.frame_count / 25)


@pytest.mark.parametrize("first", [3, 14, 21, 30, 39])
@pytest.mark.parametrize("second", [0, 6, 8, 15, 24, 33])
def test_edits_in_open_gops_come_in_order(first, second):
    data = r.with_edits(r.mux(OPEN, "mp4"), [(7200 + 3600 * start, 360) for start in (first, second)])
    whole = samples(r.bare(OPEN))
    assert samples(data) == whole[first : first + 9] + whole[second : second + 9]
    assert times(data) == steps(18) and info(data).duration_seconds == 0.72
    assert column(read_by_packet(data), "pts_seconds") == steps(18)


def test_a_repeated_decoding_time_is_no_edit():
    before = [at for at, packet in enumerate(OPEN) if packet.is_key][2] - 1
    runs = struct.pack(">8I", 0, 3, before, 3600, 1, 0, len(OPEN) - before - 1, 3600)
    data = r.edited(
        r.mux(OPEN, "mp4"), (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stts"), lambda _: runs
    )
    assert samples(data) == samples(r.bare(OPEN))


def test_a_time_just_before_the_start_gives_the_first_frame():
    with hevcl.open(r.matroska(PLAIN, r.steady(24, start=Fraction(6, 1000))), offload="none") as video:
        assert video.frame_at(0).index == video.frame_at(-0.033).index == 0
        with pytest.raises(hevcl.FrameIndexError, match=r"runs from 0\.006 s"):
            video.frame_at(-0.034)


def test_a_recorder_counts_from_1970():
    with hevcl.open(r.dhav(PLAIN), offload="none") as video:
        assert [video.frame_at(r.DHAV_START + index * 0.04).index for index in range(24)] == list(range(24))
        assert video.info.duration_seconds == 0.96
        with pytest.raises(hevcl.FrameIndexError, match="runs from 1577836800 s"):
            video.frame_at(0)


def test_an_uneven_rate_is_its_mean():
    uneven = [Fraction(index // 2 * 5 + index % 2, 25) for index in range(25)]
    assert info(r.mux(PLAIN, "matroska", uneven)).frame_rate == pytest.approx(10, rel=0.03)


@pytest.mark.parametrize("is_pipe", [False, True])
def test_y4m_has_the_rate_of_the_frames(tmp_path, monkeypatch, is_pipe):
    data = r.mux(r.clip(rate=50), "avi", rate=50)
    (tmp_path / "in.avi").write_bytes(data)
    monkeypatch.setattr("hevcl.cli.options.input_of", lambda source: Pipe(data) if is_pipe else source)
    with pytest.raises(SystemExit, match="0"):
        main(["decode", str(tmp_path / "in.avi"), "--offload", "none", "-o", str(tmp_path / "out.y4m")])
    assert b" F25:1 " in (tmp_path / "out.y4m").read_bytes()[:60]
