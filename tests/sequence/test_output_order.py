"""Which pictures are output, and when: "bumping" (C.5.2), and leading pictures (8.1.3)."""

import pytest

import hevcl
from tests.support.slice_writer import Inter
from tests.support.stream_writer import (
    BLA,
    CRA,
    END_OF_BITSTREAM,
    END_OF_SEQUENCE,
    IDR,
    IDR_N_LP,
    RADL_R,
    RASL_N,
    RASL_R,
    LongTerm,
    Stream,
    delimiter,
)

COPY = {(0, 0): Inter(16, [0])}  # makes a missing reference an error


def start(*pocs, **options):
    """Intra pictures that keep no others."""
    stream = Stream(16, 16, **options).add(pocs[0], IDR)
    for poc in pocs[1:]:
        stream.add(poc)
    return stream


def schedule(stream):
    """The POCs that a live decoder gives out after each of the stream's parts, and last when flushed."""
    with hevcl.Decoder(pixels=False, on_error="stop") as decoder:
        decoder.decode(stream.parameter_sets())
        batches = [decoder.decode(chunk + delimiter()) for chunk in stream.chunks]
        batches.append(decoder.flush())
    live = [(frame.index, frame.poc) for batch in batches for frame in batch]
    with hevcl.open(bytes(stream), pixels=False, on_error="stop") as video:
        assert [(frame.index, frame.poc) for frame in video] == live
        assert [(index, video[index].poc) for index in reversed(range(len(video)))] == live[::-1]
    return [[frame.poc for frame in batch] for batch in batches]


def output(stream):
    return [poc for batch in schedule(stream) for poc in batch]


@pytest.mark.parametrize(
    ("reorder", "pocs", "expected"),
    [
        (0, (0, 1, 2), [[0], [1], [2], []]),
        (1, (0, 2, 1, 4, 3), [[], [0], [1], [2], [3], [4]]),
        (2, (0, 4, 2, 1, 3), [[], [], [0], [1], [2], [3, 4]]),
        (5, (0, 4, 2, 1, 3), [[], [], [], [], [], [0, 1, 2, 3, 4]]),
    ],
)
def test_no_more_pictures_wait_than_may_be_reordered(reorder, pocs, expected):
    assert schedule(start(*pocs, reorder=reorder)) == expected


@pytest.mark.parametrize(
    ("latency_plus1", "expected"),
    [
        (0, [[], [], [0], [1], [2], [3], [4, 9]]),
        (2, [[], [], [0], [1], [2, 3, 9], [], [10]]),
        (3, [[], [], [0], [1], [2], [3, 4, 9], []]),
    ],
)
def test_a_picture_is_overtaken_only_as_often_as_the_latency_allows(latency_plus1, expected):
    """SpsMaxLatencyPictures is 3 and 4. All before the overtaken picture go out with it."""
    pocs = 0, 9, 1, 2, 3, 10 if latency_plus1 == 2 else 4
    assert schedule(start(*pocs, reorder=2, latency_plus1=latency_plus1)) == expected


def test_a_picture_that_is_not_output_adds_no_latency():
    stream = start(0, 9, 1, reorder=2, latency_plus1=1).add(2, output=False).add(3)
    assert schedule(stream) == [[], [], [0], [], [1, 3, 9], []]


@pytest.mark.parametrize(
    ("kept", "expected"),
    [
        pytest.param({}, [[], [], [0], [], [2, 4]], id="nothing kept"),
        pytest.param({"keeps": [0]}, [[], [], [0], [2], [4]], id="short-term"),
        pytest.param({"long_term": [LongTerm(0)]}, [[], [], [0], [2], [4]], id="long-term"),
        pytest.param({"keeps": [0, 2]}, [[], [], [0], [2, 4], []], id="bumping a reference frees nothing"),
    ],
)
def test_a_full_buffer_is_bumped_until_there_is_room(kept, expected):
    """The last picture is hidden, so that only its need for a buffer can bump."""
    stream = start(0, buffers=3, reorder=2).add(4, keeps=[0]).add(2, keeps=[0])
    assert schedule(stream.add(5, output=False, **kept)) == expected


def test_a_reference_that_also_waits_takes_one_buffer():
    stream = start(0, buffers=3, reorder=2).add(4, keeps=[0]).add(2, keeps=[0, 4], output=False)
    assert schedule(stream) == [[], [], [], [0, 4]]


def test_a_hidden_reference_takes_a_buffer():
    stream = start(0, buffers=3, reorder=2).add(1, output=False).add(2, keeps=[1])
    assert schedule(stream.add(3, keeps=[1], output=False)) == [[], [], [], [0], [2]]


def test_a_hidden_picture_gives_no_frame_but_can_be_referred_to():
    stream = start(0, reorder=1).add(1, output=False).add(2, refs=[1], units=COPY)
    assert schedule(stream) == [[], [], [0], [2]]
    with hevcl.open(bytes(stream), offload="none") as video:
        assert (video[1].planes[0] == stream.samples(1)[0]).all()


@pytest.mark.parametrize(
    ("kind", "poc"), [(IDR, 0), (IDR_N_LP, 0), (BLA, 1)], ids=["IDR_W_RADL", "IDR_N_LP", "BLA"]
)
@pytest.mark.parametrize(("no_output", "prior"), [(False, [2, 4]), (True, [])], ids=["flush", "discard"])
def test_a_new_sequence_flushes_or_discards_what_waits(kind, poc, no_output, prior):
    stream = start(0, 4, 2, reorder=2).add(poc, kind, no_output_of_prior_pics=no_output).add(3)
    assert schedule(stream) == [[], [], [0], prior, [], [poc, 3]]


def test_a_cra_picture_within_a_sequence_leaves_what_waits():
    stream = start(0, 4, 2, reorder=2).add(8, CRA, no_output_of_prior_pics=True)
    assert schedule(stream) == [[], [], [0], [2], [4, 8]]


@pytest.mark.parametrize("end", [END_OF_SEQUENCE, END_OF_BITSTREAM], ids=["sequence", "bitstream"])
def test_an_idr_picture_after_an_end_flushes_what_waits(end):
    assert output(start(0, 4, 2, reorder=2).end(end).add(0, IDR).add(1)) == [0, 2, 4, 0, 1]


def test_a_cra_picture_after_an_end_of_sequence_discards_what_waits():
    """C.5.2.2 sets NoOutputOfPriorPicsFlag, whatever the slice header says."""
    assert output(start(0, 4, 2, reorder=2).end().add(1, CRA).add(3)) == [0, 1, 3]


def test_an_end_of_sequence_at_the_very_end_loses_nothing():
    assert output(start(0, 4, 2, reorder=2).end()) == [0, 2, 4]


def add_open_group(stream, kind, poc, earlier):
    stream.add(poc, kind, keeps=[earlier])
    stream.add(poc - 3, RASL_R, refs=[earlier], keeps=[poc], units=COPY)
    stream.add(poc - 2, RASL_N, refs=[poc - 3], keeps=[poc], units=COPY)
    stream.add(poc - 1, RADL_R, refs=[poc], units=COPY)
    return stream.add(poc + 1, refs=[poc], units=COPY)


def test_rasl_pictures_are_output_within_a_sequence():
    assert output(add_open_group(start(0, reorder=1), CRA, 8, 0)) == [0, 5, 6, 7, 8, 9]


def test_rasl_pictures_are_dropped_only_at_the_first_cra_picture():
    stream = add_open_group(Stream(16, 16, reorder=1), CRA, 8, 0)
    assert output(add_open_group(stream, CRA, 16, 9)) == [7, 8, 9, 13, 14, 15, 16, 17]


def test_rasl_pictures_are_dropped_after_a_bla_picture():
    assert output(add_open_group(start(0, reorder=1), BLA, 8, 0)) == [0, 7, 8, 9]


@pytest.mark.parametrize("end", [END_OF_SEQUENCE, END_OF_BITSTREAM], ids=["sequence", "bitstream"])
def test_rasl_pictures_are_dropped_after_an_end(end):
    stream = Stream(16, 16, reorder=1).add(0, IDR, output=False).end(end)
    assert output(add_open_group(stream, CRA, 8, 0)) == [7, 8, 9]


def test_a_flushed_decoder_starts_a_new_sequence():
    with hevcl.Decoder(pixels=False, on_error="stop") as decoder:
        frames = decoder.decode(bytes(start(0, 2, 1, reorder=1))) + decoder.flush()
        frames += (
            decoder.decode(bytes(add_open_group(Stream(16, 16, reorder=1), CRA, 8, 2))) + decoder.flush()
        )
    assert [frame.poc for frame in frames] == [0, 1, 2, 7, 8, 9]


def test_each_frame_has_the_samples_of_its_picture():
    stream = start(0, 8, 4, 2, 1, 3, 6, 5, 7, buffers=4, reorder=3)
    with hevcl.open(bytes(stream), offload="none") as video:
        assert [frame.planes[0].tolist() for frame in video] == [
            stream.samples(poc)[0].tolist() for poc in range(9)
        ]
