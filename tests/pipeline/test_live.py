import random

import av
import pytest

import hevcl
from clips import SAMPLES, damaged, facts, joined, outside, own_threads, slices_in, units_of, without_slice

pytestmark = pytest.mark.filterwarnings("ignore::hevcl.DecodeWarning")


def whole(source):
    with hevcl.open(source) as video:
        return [facts(frame) for frame in video]


def chunked(data, sizes, seed=0):
    rng, frames, at = random.Random(seed), [], 0
    with hevcl.Decoder() as decoder:
        while at < len(data):
            end = at + rng.choice(sizes)
            frames += map(facts, decoder.decode(memoryview(data)[at:end]))
            at = end
        return frames + [facts(frame) for frame in decoder.flush()]


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("tiny.hevc", [1]),
        ("open-gop.hevc", [0, 1, 2, 3, 50, 700]),
        ("slices.hevc", [188]),
        ("pan.hevc", [10**6]),
    ],
)
def test_chunks_equal_the_whole(name, sizes):
    assert chunked((SAMPLES / name).read_bytes(), sizes) == whole(SAMPLES / name)


@pytest.mark.parametrize("seed", range(8))
def test_chunks_equal_the_whole_in_damaged_streams(seed):
    data = damaged(("open-gop.hevc", "slices.hevc")[seed % 2], seed)
    assert chunked(data, [1, 5, 40], seed) == whole(data)


@pytest.mark.parametrize(
    "path", outside("wild/*.*265", "wild/*.hevc", "conformance/*/RAP_*", "conformance/*/NoOutPrior*")
)
def test_chunks_equal_the_whole_on_outside_streams(path):
    assert chunked(path.read_bytes(), [1, 3, 1400, 20000]) == whole(path)


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv", "clip.ts"])
def test_packets_equal_the_whole(name):
    with av.open(SAMPLES / name) as container, hevcl.Decoder() as decoder:
        frames = [frame for packet in container.demux(video=0) for frame in decoder.decode(packet)]
        found = [facts(frame) for frame in frames + decoder.flush()]
    for frame, expected in zip(found, whole(SAMPLES / name), strict=True):
        assert frame | {"pixel_aspect": None} == expected | {"pixel_aspect": None}


def test_frames_come_as_early_as_can_be():
    units = units_of("pan.hevc")  # without reordering
    starts = slices_in(units)
    with hevcl.Decoder() as decoder:
        assert decoder.decode(joined(units[: starts[1]])) == []
        assert [frame.index for frame in decoder.decode(joined([units[starts[1]][:3]]))] == [0]
    with hevcl.Decoder() as decoder:
        for index, (start, end) in enumerate(zip([0, *starts[1:]], starts[1:], strict=False)):
            assert [frame.index for frame in decoder.decode(av.Packet(joined(units[start:end])))] == [index]


def test_another_stream_may_follow_a_flush():
    data = (SAMPLES / "tiny.hevc").read_bytes()
    with hevcl.Decoder() as decoder:
        assert decoder.flush() == []
        frames = decoder.decode(data) + decoder.flush() + decoder.decode(data) + decoder.flush()
    assert [facts(frame) for frame in frames] == whole(data * 2)


@pytest.mark.parametrize("next_call", ["flush", "close"])
def test_good_frames_come_before_the_error(next_call):
    decoder = hevcl.Decoder(on_error="stop")
    frames = decoder.decode(without_slice("slices.hevc", 25))
    assert [(frame.index, frame.corrupt) for frame in frames] == [(index, False) for index in range(8)]
    with pytest.raises(hevcl.BitstreamError, match="frame 8 is damaged"):
        getattr(decoder, next_call)()
    decoder.close()


def test_misuse():
    with hevcl.Decoder() as decoder:
        with pytest.raises(hevcl.UsageError, match="not str"):
            decoder.decode("text")
        decoder.decode(b"no video")
        with pytest.raises(hevcl.InputError, match="no picture"):
            decoder.flush()
    with pytest.raises(hevcl.UsageError, match="closed"):
        decoder.decode(b"")


def test_dropping_frees_the_threads():
    before, decoder = own_threads(), hevcl.Decoder()
    assert decoder.decode((SAMPLES / "pan.hevc").read_bytes()) and own_threads() - before
    del decoder
    assert own_threads() <= before
