"""Periodic intra refresh: decoding starts anywhere, and marking ends where frames are shown to be right."""

import pytest

import hevcl
from tests.support import recordings as r
from tests.support.bitwriter import recovery_point
from tests.support.clips import Pipe, facts, joined
from tests.support.readings import column, marked, read, read_by_index, read_by_packet, samples
from tests.support.stream_writer import IDR, Stream

PERIOD = 12

pytestmark = pytest.mark.filterwarnings("ignore::hevcl.DecodeWarning")


def refreshing(**params):
    return r.clip(60, intra_refresh=1, keyint=PERIOD, qp=30, **params)


def wrong(frames, right):
    return [
        at for at, pair in enumerate(zip(column(frames, "samples"), right, strict=True)) if len(set(pair)) > 1
    ]


@pytest.mark.parametrize("offload", ["none", "all"])
@pytest.mark.parametrize("verify", [False, True])
def test_a_matching_hash_ends_the_marking(device, offload, verify):
    packets = refreshing(hash=1)
    data = joined(r.parameter_sets(r.units(packets[0]))) + r.bare(packets[5:])
    with hevcl.open(data, offload=offload, device=device, verify=verify) as video:
        frames = [facts(frame) for frame in video]
    assert marked(frames) == wrong(frames, samples(r.bare(packets))[5:])
    assert marked(frames)[0] == 0 and marked(frames)[-1] < 4 * PERIOD
    assert read_by_index(data, verify=verify) == frames


def test_a_hash_ends_the_marking_after_a_loss():
    packets, right = refreshing(hash=1), samples(r.bare(refreshing(hash=1)))
    frames = read(r.bare(packets[:5] + packets[6:]))[0]
    assert marked(frames) == wrong(frames, right[:5] + right[6:]) != [] and not frames[-1]["corrupt"]


def test_without_a_proof_every_frame_stays_marked_however_it_is_read():
    packets = refreshing()
    later = [p._replace(frame=p.frame - PERIOD) for p in packets[PERIOD:]]
    later[0] = later[0]._replace(data=joined(r.parameter_sets(r.units(packets[0]))) + later[0].data)
    frames = read(r.bare(later))[0]
    assert marked(frames) == list(range(48))
    assert column(frames, "samples")[-PERIOD:] == samples(r.bare(packets))[-PERIOD:]
    assert read(Pipe(r.bare(later)))[0] == frames
    for other in (read(r.mux(later, "mpegts"))[0], read_by_packet(r.mux(later, "mpegts"))):
        assert column(other, "samples") == column(frames, "samples")


def chain(count, points, *, is_exact=True):
    """Chunks of pictures that each depend on the one before. `points` has recovery_poc_cnt by picture."""
    stream = Stream(reorder=0).add(0, IDR)
    for poc in range(1, count):
        stream.add(poc, refs=[poc - 1], collocated=(0, 0))
    messages = {at: joined([recovery_point(pocs, is_exact)]) for at, pocs in points.items()}
    return stream.parameter_sets(), [messages.get(at, b"") + chunk for at, chunk in enumerate(stream.chunks)]


def marked_pocs(data):
    frames = read(data)[0]
    assert read_by_index(data) == frames
    return [frame["poc"] for frame in frames if frame["corrupt"]]


@pytest.mark.parametrize(
    ("lost", "expected"),
    [
        (range(4), range(4, 8)),
        (range(2), range(2, 8)),
        (range(6), range(6, 14)),
        ([2], range(3, 8)),
        ([5], range(6, 14)),
        ([8], range(9, 14)),
        ([2, 12], [*range(3, 8), *range(13, 20)]),
    ],
    ids=str,
)
def test_a_recovery_point_ends_the_marking_of_damage_before_it(lost, expected):
    sets, chunks = chain(24, {4: 4, 10: 4, 16: 4})
    assert marked_pocs(sets + b"".join(c for at, c in enumerate(chunks) if at not in lost)) == list(expected)


def test_a_damaged_slice_is_forgiven_likewise():
    sets, chunks = chain(24, {4: 4, 10: 4})
    chunks[4] = chunks[4][:-200]
    assert marked_pocs(sets + b"".join(chunks)) == list(range(4, 14))


def test_the_recovery_point_of_a_lost_picture_proves_nothing():
    sets, chunks = chain(24, {4: 4, 10: 4})
    chunks[4] = joined([recovery_point(4)])
    assert marked_pocs(sets + b"".join(chunks)) == list(range(5, 14))


def test_recovery_points_may_overlap():
    sets, chunks = chain(70, dict.fromkeys(range(70), 30))
    assert marked_pocs(sets + b"".join(chunks[3:])) == list(range(3, 33))


def test_a_near_match_proves_nothing():
    sets, chunks = chain(12, {4: 4}, is_exact=False)
    assert marked_pocs(sets + b"".join(chunks[4:])) == list(range(4, 12))


@pytest.mark.parametrize(("points", "repeats_sets", "first_call"), [({2: 4}, False, 1), ({}, True, 6)])
def test_a_live_stream_starts_once_the_encoder_offers_a_way_in(points, repeats_sets, first_call):
    sets, chunks = chain(12, points)
    chunks[8] = sets * repeats_sets + chunks[8]
    with hevcl.Decoder(offload="none") as decoder:
        decoder.decode(sets)
        counts = [
            len(decoder.decode(chunk + b"\0\0\1"[: 3 * (at == 6)])) for at, chunk in enumerate(chunks[2:])
        ]
        assert sum(counts) + len(decoder.flush()) == 10
    assert next(at for at, count in enumerate(counts) if count) == first_call


def test_a_stream_that_has_random_access_pictures_still_skips_to_one():
    packets = r.clip()
    sets = joined(r.parameter_sets(r.units(packets[0])))
    assert samples(b"".join(sets + packet.data for packet in packets[2:])) == samples(r.bare(packets))[8:]
