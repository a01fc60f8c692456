"""A `Decoder` that misses packets marks what they spoil, also where the order counts run on."""

from collections import Counter
from fractions import Fraction

import av
import pytest

import hevcl
from tests.support import recordings as r
from tests.support.clips import facts, joined
from tests.support.readings import marked, read, read_by_packet
from tools.robustness import losses

pytestmark = pytest.mark.filterwarnings("ignore::hevcl.DecodeWarning")


def decoded(packets, stamps=None, **options):
    """Stamps are in milliseconds."""
    frames = []
    with hevcl.Decoder(offload="none", **options) as decoder:
        for packet, stamp in zip(packets, stamps or [None] * len(packets), strict=True):
            made = av.Packet(packet.data)
            made.pts, made.time_base = stamp, Fraction(1, 1000)
            frames += decoder.decode(made)
        return [facts(frame) for frame in frames + decoder.flush()]


def test_no_wrong_frame_is_unmarked_where_anything_could_tell():
    counts = sum((losses.trial(seed, length=32, kinds=2) for seed in range(25)), Counter())
    assert not counts["packets: missed"] and not counts["bytes: missed"]
    assert counts["packets: wrong and marked"] > counts["bytes: wrong and marked"] > 0
    assert losses.false_marks(length=32, kinds=2) == 0


@pytest.mark.parametrize("first_lost", [1, 3, 7])
def test_times_show_the_loss_of_a_whole_gop(first_lost):
    packets = r.clip()[:first_lost] + r.clip()[first_lost + 8 :]
    stamps = [40 * packet.frame for packet in packets]
    assert marked(decoded(packets, stamps)) == list(range(first_lost, 8))
    with pytest.raises(hevcl.BitstreamError, match=f"frame {first_lost} is damaged: the timestamps show"):
        decoded(packets, stamps, on_error="stop")


def test_hashes_show_it_without_times():
    packets = r.clip(hash=1)
    assert marked(decoded(packets[:3] + packets[11:])) == list(range(3, 8))


def test_a_new_sps_shows_a_join():
    first, second = r.clip(), r.clip(seed=1, rate=30)
    sets = joined(r.parameter_sets(r.units(second[0])))
    assert marked(read(r.bare(first[:3]) + sets + r.bare(second[3:]))[0]) == list(range(3, 8))


@pytest.mark.parametrize(
    "steps",
    [[40, 160, 10, 10, 20, 40, 40, 40], [40] * 7 + [9000], [40, 40, 40, 40, 40, 40, 200, 40]],
    ids=["bursts", "pauses before key frames", "pauses too short for a loss"],
)
def test_an_uneven_rate_is_no_loss(steps):
    steps = [40] * 8 + steps * 2
    assert marked(decoded(r.clip(), [sum(steps[:at]) for at in range(24)])) == []


def test_a_much_lower_rate_is_soon_learnt():
    stamps = [40 * at for at in range(8)] + [1000 * at for at in range(1, 17)]
    assert marked(decoded(r.clip(), stamps)) == list(range(9, 16))  # its first gap looks like a loss


@pytest.mark.parametrize(("kind", "bframes"), [("mp4", 0), ("mp4", 3), ("matroska", 0)])
def test_a_pause_that_the_container_states_is_no_loss(kind, bframes):
    data = r.mux(r.clip(bframes=bframes), kind, r.steady(10) + r.steady(13, start=60))
    assert marked(read_by_packet(data)) == []


@pytest.mark.parametrize("kind", ["mpegts", "avi"])
def test_stamps_in_decoding_order_are_no_loss(kind):
    data = r.mux(r.clip(bframes=3), kind, in_decoding_order=True, rate=25)
    assert marked(read_by_packet(data)) == []
