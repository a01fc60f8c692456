import io
import random

import av
import pytest

import hevcl
from hevcl.engine.stream import Stream
from hevcl.engine.threads import engine
from tests.support.clips import (
    SAMPLES,
    damaged,
    facts,
    joined,
    outside,
    own_threads,
    slices_in,
    threads_end,
    units_of,
    without_slice,
)
from tools.generators.synthetic import encode, scene, to_frame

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
    live, expected = chunked(data, [1, 5, 40], seed), whole(data)
    assert live == chunked(data, [len(data)])
    # A decoder has more ways to tell damage.
    assert live == [
        b | {"corrupt": a["corrupt"] or b["corrupt"]} for a, b in zip(live, expected, strict=True)
    ]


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
    assert found == whole(SAMPLES / name)


def test_packets_bring_their_containers_colour_and_the_next_stream_does_not_keep_it(tmp_path):
    bare, path = encode(scene(96, 64, 4), container="matroska"), tmp_path / "described.mkv"
    with av.open(io.BytesIO(bare)) as source, av.open(path, "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        stream.codec_context.colorspace, stream.codec_context.color_range = 9, 2
        for packet in source.demux(video=0):
            if packet.size:
                packet.stream = stream
                target.mux(packet)
    with av.open(path) as container, hevcl.Decoder(output="rgb") as decoder, hevcl.open(path) as video:
        frames = [frame for packet in container.demux(video=0) for frame in decoder.decode(packet)]
        for frame, expected in zip(frames + decoder.flush(), video, strict=True):
            assert (frame.colour.matrix, frame.colour.full_range) == (9, True)
            assert (frame.rgb == expected.to_rgb()).all()
        following = decoder.decode(encode(scene(96, 64, 2))) + decoder.flush()
        assert [(frame.colour.matrix, frame.colour.full_range) for frame in following] == [(2, False)] * 2


def test_packets_straight_from_an_encoder():
    with av.open(io.BytesIO(), "w", "matroska") as output, hevcl.Decoder(verify=True) as decoder:
        stream = output.add_stream(
            "libx265", 30, {"x265-params": "log-level=none:hash=1"}, width=96, height=64
        )
        packets = [packet for picture in scene(96, 64, 3) for packet in stream.encode(to_frame(picture))]
        frames = [frame for packet in packets + stream.encode(None) for frame in decoder.decode(packet)]
        assert [(frame.width, frame.corrupt) for frame in frames + decoder.flush()] == [(96, False)] * 3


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
    assert threads_end()
    decoder = hevcl.Decoder()
    assert decoder.decode((SAMPLES / "pan.hevc").read_bytes()) and own_threads()
    del decoder
    assert threads_end() and not engine().clients


def test_a_decoder_never_waits_for_an_idle_stream(monkeypatch):
    """A frame can fall due after it has been decoded. Such a wait would last until its time is up."""
    were_busy, collect = [], Stream.collect
    monkeypatch.setattr(
        Stream, "collect", lambda own, *rest: were_busy.append(own.is_busy) or collect(own, *rest)
    )
    data = (SAMPLES / "slices.hevc").read_bytes() * 20
    with hevcl.Decoder() as decoder:
        for start in range(0, len(data), 4000):
            decoder.decode(data[start : start + 4000])
    assert set(were_busy) == {True}
