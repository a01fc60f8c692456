"""What a container knows of damage reaches `frame.corrupt`."""

import itertools
import os
import random

import pytest

import hevcl
from tests.support import recordings as r
from tests.support.clips import Pipe
from tests.support.readings import marked, read, read_by_index, read_by_packet, samples

VIDEO_PID = 0x100
CODINGS = [{}, {"bframes": 3}, {"bframes": 3, "open_gop": 1}, {"keyint": 4, "slices": 2}, {"qp": 12}]
CASES_A_TEST, TESTS = 100, len(CODINGS)

pytestmark = pytest.mark.filterwarnings("ignore::hevcl.DecodeWarning")


def transport_packets(packets, **options):
    data = r.mux(packets, "mpegts", r.steady(len(packets), start=1), mpegts_copyts="1", **options)
    return [data[at : at + 188] for at in range(0, len(data), 188)]


def is_video(packet):
    return int.from_bytes(packet[1:3]) & 0x1FFF == VIDEO_PID and packet[3] & 0x10


def picture_starts(packets):
    return [at for at, packet in enumerate(packets) if is_video(packet) and packet[1] & 0x40]


def wrong_and_unmarked(frames, packets):
    right = set(samples(r.bare(packets)))
    return [frame["index"] for frame in frames if not frame["corrupt"] and frame["samples"] not in right]


def lossy(packets, rng, period):
    """Single packets, bursts and whole GOPs' lengths lost, and packets garbled under the error flag."""
    starts, lost, packets = picture_starts(packets), set(), list(packets)
    for _ in range(rng.randint(1, 3)):
        at, first = rng.randrange(starts[1], len(packets)), rng.randrange(1, len(starts) - 2 * period - 1)
        match rng.randrange(5):
            case 0:
                lost.add(at)
            case 1:
                lost.update(range(at, at + rng.randint(2, 40)))
            case 2:
                lost.update(range(starts[first], starts[first + period * rng.randint(1, 2)]))
            case 3:
                lost.update(
                    range(starts[first] + rng.randint(-2, 2), starts[first + period] + rng.randint(-2, 2))
                )
            case 4:
                head = packets[at]
                packets[at] = bytes([head[0], head[1] | 0x80]) + head[2:-4] + rng.randbytes(4)
    video = [at in lost for at, packet in enumerate(packets) if is_video(packet)]
    if any(is_lost and len(list(run)) % 16 == 0 for is_lost, run in itertools.groupby(video)):
        return None  # a counter of four bits cannot show it
    return b"".join(packet for at, packet in enumerate(packets) if at not in lost)


@pytest.mark.parametrize("seed", range(int(os.environ.get("HEVCL_PROPERTY_CASES", TESTS))))
def test_no_wrong_frame_is_unmarked(seed):
    rng, coding = random.Random(seed), CODINGS[seed % len(CODINGS)]
    packets = r.clip(48, **coding)
    whole = transport_packets(packets, audio=seed % 2)
    streams = filter(None, (lossy(whole, rng, coding.get("keyint", 8)) for _ in itertools.count()))
    kept = 0
    for case, data in enumerate(itertools.islice(streams, CASES_A_TEST)):
        frames = read(data)[0]
        assert wrong_and_unmarked(frames, packets) == [], case
        kept += len(frames) - len(marked(frames))
        if case % 10 == 0:
            assert read_by_index(data) == read(Pipe(data))[0] == frames, case
    assert kept > 20 * CASES_A_TEST  # marking every frame is no answer


def outage(first=11, **options):
    packets = transport_packets(r.clip(48), **options)
    starts = picture_starts(packets)
    return packets[: starts[first]] + packets[starts[first + 8] :]


@pytest.mark.parametrize("padding", [(b"", b""), (b"time", b""), (b"", bytes(16))], ids=["188", "192", "204"])
def test_an_outage_of_one_gop_marks_just_the_rest_of_the_next(padding):
    frames, said = read(b"".join(packet.join(padding) for packet in outage()))
    assert marked(frames) == [11, 12, 13, 14, 15] and "the container lost data" in said[0]


def test_packets_bring_their_flag():
    frames = read_by_packet(b"".join(outage()))
    assert wrong_and_unmarked(frames, r.clip(48)) == [] and set(marked(frames)) <= set(range(9, 16))


def test_whole_gops_that_are_lost_are_reported():
    frames, said = read(b"".join(outage(8)))
    assert (len(frames), marked(frames), len(said)) == (40, [], 1)


def test_a_stated_length_shows_a_loss_of_sixteen():
    packets = transport_packets(r.clip(48, qp=4), omit_video_pes_length="0")
    at = picture_starts(packets)[8] + 2
    assert all(map(is_video, packets[at : at + 17]))
    frames, said = read(b"".join(packets[:at] + packets[at + 16 :]))
    assert marked(frames) == list(range(8, 16)) and "the container lost data" in said[0]


def test_bytes_that_are_lost_within_a_packet():
    packets = transport_packets(r.clip(48))
    at = picture_starts(packets)[9] - 1
    packets[at] = packets[at][:-3]
    frames, said = read(b"".join(packets))
    assert wrong_and_unmarked(frames, r.clip(48)) == [] and "the container lost data" in said[0]


@pytest.mark.parametrize("coding", [{}, {"bframes": 3, "open_gop": 1}], ids=["closed", "open"])
def test_segments_whose_counters_start_anew_are_no_damage(coding):
    packets, clip = transport_packets(r.clip(48, **coding)), r.clip(48, **coding)
    seam = picture_starts(packets)[[at for at, packet in enumerate(clip) if packet.is_key][2]]
    renumbered = [p[:3] + bytes([p[3] & 0xF0 | p[3] + 5 & 15]) + p[4:] for p in packets[seam:]]
    assert read(b"".join(packets[:seam] + renumbered)) == (read(b"".join(packets))[0], [])


def test_counters_that_never_count_and_padding_are_no_damage():
    packets = transport_packets(r.clip())
    idle = [p[:3] + bytes([p[3] & 0xF0]) + p[4:] for p in packets]
    assert read(b"".join(idle) + bytes(3000)) == (read(b"".join(packets))[0], [])


def test_matroska_that_goes_on_from_a_later_cluster():
    packets = r.clip(48)
    data = r.matroska(packets, cluster=19)
    at = data.index(r.units(packets[11])[-1]) - 25
    data = data[:at] + bytes(200) + data[at + 200 :]
    frames, said = read(data)
    assert len(frames) == 40 and wrong_and_unmarked(frames, packets) == [] and "lost data" in " ".join(said)
    assert marked(frames)[-5:] == [11, 12, 13, 14, 15] and read_by_index(data) == frames


def test_matroska_as_ffmpeg_writes_it():
    packets = r.clip(48)
    data = r.mux(packets, "matroska", audio=True, cluster_time_limit="700")
    at = data.index(r.units(packets[11])[-1]) - 25
    frames, said = read(data[:at] + bytes(200) + data[at + 200 :])
    assert read(data)[1] == [] and wrong_and_unmarked(frames, packets) == [] and "lost data" in " ".join(said)


def test_damage_in_the_last_cluster_is_reported():
    data = r.matroska(r.clip())
    at = data.index(r.units(r.clip()[20])[-1]) - 25
    frames, said = read(data[:at] + bytes(100) + data[at + 100 :])
    assert len(frames) == 20 and "its last packets cannot be found" in said[-1]


def test_mp4_samples_that_are_zeros():
    packets = r.clip(48)
    data = r.mux(packets, "mp4")
    start, end = (data.index(r.units(packets[at])[-1]) + len(r.units(packets[at])[-1]) for at in (10, 18))
    frames, said = read(data[:start] + bytes(end - start) + data[end:])
    assert marked(frames) == [11, 12, 13, 14, 15] and "only zeros" in said[0]


@pytest.mark.parametrize("kind", ["bare", "mp4", "matroska", "mpegts", "flv"])
def test_a_file_that_shrinks_while_it_is_open(tmp_path, kind):
    packets = [p._replace(frame=p.frame + 24 * again) for again in range(40) for p in r.clip()]
    options = {"movflags": "frag_keyframe+empty_moov"} if kind == "mp4" else {}
    data, path = r.bare(packets) if kind == "bare" else r.mux(packets, kind, **options), tmp_path / "file"
    path.write_bytes(data)
    with (
        hevcl.open(path, offload="none") as video,
        hevcl.open(path, offload="none", on_error="stop") as strict,
    ):
        os.truncate(path, len(data) // 2)
        with pytest.warns(hevcl.DecodeWarning, match="has shrunk"):
            assert 0 < sum(1 for _ in video) < len(packets)
        with pytest.raises(hevcl.BitstreamError):
            list(iter(strict))


def test_a_file_that_loses_its_index_while_it_is_open(tmp_path):
    (path := tmp_path / "file").write_bytes(r.mux(r.clip(), "mp4"))
    with hevcl.open(path, offload="none") as video, pytest.raises(hevcl.InputError, match="has shrunk"):
        os.truncate(path, 2000)
        list(iter(video))
