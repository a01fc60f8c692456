import io
import random
import struct
from fractions import Fraction
from importlib.resources import files

import av
import pytest

import hevcl.errors
from hevcl.container.byte_input import ByteInput
from hevcl.container.demux import demuxer as container
from hevcl.container.metadata import ContainerColour
from hevcl.container.packets import PacketSplitter
from hevcl.container.source import open_source
from hevcl.container.units import FOLLOWS_LOSS, IS_DAMAGED
from hevcl.errors import InputError
from tests.support.photos import heic
from tests.support.recordings import box, hvcc, prefixed, still
from tools.generators.synthetic import encode, reference_md5, scene, to_frame

MP4, MKV, TS = ((files("hevcl.samples") / f"clip.{kind}").read_bytes() for kind in ("mp4", "mkv", "ts"))


class Pipe:
    def __init__(self, data):
        self._file = io.BytesIO(data)

    def read(self, count):
        return self._file.read(min(count, 1000))


def remux(data, kind, *, shift=0, rotation=0, **options):
    file = io.BytesIO()
    with av.open(io.BytesIO(data)) as source, av.open(file, "w", kind, container_options=options) as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        if rotation:
            stream.set_display_rotation(rotation)
        for packet in source.demux():
            if packet.size:
                packet.pts -= shift * packet.duration
                packet.dts -= shift * packet.duration
                packet.stream = stream
                output.mux(packet)
    return file.getvalue()


def decoded(units):
    return reference_md5(b"".join(b"\0\0\1" + unit.data for unit in units), "hevc")


def units_and_faults(what):
    batches = list(open_source(what).batches())
    return [unit for batch in batches for unit in batch], [
        fault for batch in batches for fault in batch.faults
    ]


def packets_of(units):
    return list(dict.fromkeys(unit.packet for unit in units))


FILES = {
    "mp4": MP4,
    "matroska": MKV,
    "mpegts": TS,
    "fragmented": remux(MP4, "mp4", movflags="frag_keyframe+empty_moov"),
    "edit list": remux(MP4, "mov", shift=3),
    "m2ts": remux(TS, "mpegts", mpegts_m2ts_mode="1"),
    "flv": remux(MP4, "flv"),
}


@pytest.mark.parametrize("name", ["mp4", "matroska", "mpegts", "fragmented", "m2ts", "flv"])
def test_units_decode_to_the_frames_of_the_file(name):
    units, faults = units_and_faults(FILES[name])
    assert decoded(units) == reference_md5(FILES[name])
    assert faults == []


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("seeks", [True, False])
def test_resuming_equals_reading_from_the_start(name, seeks, monkeypatch):
    if not seeks:
        monkeypatch.setattr(container.Demuxer, "seek", lambda *_: None)
    source = open_source(io.BytesIO(FILES[name]))
    units = list(source.units())
    for unit in source.units():
        if not unit.packet.number % 4 or unit.packet.keyframe:
            expected = [later for later in units if later.packet.number >= unit.packet.number]
            assert list(source.units(source.position_of(unit))) == expected


@pytest.mark.parametrize("name", ["matroska", "mpegts", "fragmented"])
def test_a_pipe_equals_the_file(name):
    assert units_and_faults(Pipe(FILES[name])) == (list(open_source(FILES[name]).units()), [])


def test_a_pipe_needs_the_index_first():
    with pytest.raises(InputError, match="index at the end"):
        open_source(Pipe(MP4))


def test_a_capture_may_start_within_a_transport_packet():
    assert decoded(open_source(TS[100:]).units()) == reference_md5(TS)


def test_timestamps_and_hidden_pictures():
    packets = sorted(packets_of(open_source(FILES["edit list"]).units()))
    assert [packet.discard for packet in packets] == [True] * 3 + [False] * 21
    assert [packet.pts_seconds for packet in packets] == pytest.approx(
        [n * 1001 / 30000 for n in range(-3, 21)]
    )


def test_metadata():
    metadata = open_source(MP4).metadata
    assert (metadata.container, len(metadata.tracks), metadata.frame_count) == ("mp4", 1, 24)
    assert (metadata.frame_rate, metadata.pixel_aspect) == (Fraction(30000, 1001), Fraction(4, 3))
    assert metadata.duration_seconds == pytest.approx(0.8, abs=0.002)
    assert metadata.colour == ContainerColour(9, 16, 9, False)


@pytest.mark.parametrize("kind", ["mp4", "matroska"])
@pytest.mark.parametrize("rotation", [90, -90, 180])
def test_rotation_is_that_of_pyav(kind, rotation):
    data = remux(MP4, kind, rotation=rotation)
    with av.open(io.BytesIO(data)) as reference:
        assert open_source(data).metadata.orientation.rotation == next(reference.decode()).rotation != 0


def test_tracks_count_only_hevc():
    clips = [encode(scene(96, 72, 3, seed=seed), container="mp4") for seed in (0, 1)]
    file = io.BytesIO()
    with av.open(file, "w", "matroska") as output:
        audio = output.add_stream("pcm_s16le", 8000, layout="mono")
        sources = [av.open(io.BytesIO(clip)) for clip in clips]
        streams = [output.add_stream_from_template(source.streams.video[0]) for source in sources]
        silence = av.AudioFrame("s16", "mono", 800)
        silence.sample_rate = 8000
        output.mux(audio.encode(silence))
        for source, stream in zip(sources, streams, strict=True):
            with source:
                for packet in source.demux():
                    if packet.size:
                        packet.stream = stream
                        output.mux(packet)
    for track, clip in enumerate(clips):
        source = open_source(file.getvalue(), track=track)
        assert (source.metadata.track, len(source.metadata.tracks)) == (track, 2)
        assert decoded(source.units()) == reference_md5(clip)
    with pytest.raises(InputError, match="no HEVC track 2, only tracks 0 to 1"):
        open_source(file.getvalue(), track=2)


@pytest.mark.parametrize("name", ["matroska", "fragmented"])
def test_a_cut_file_gives_what_is_there(name):
    units = list(open_source(FILES[name]).units())
    last = next(unit for unit in units if unit.packet.number == 17)
    found, faults = units_and_faults(FILES[name][: last.offset + 20])
    kept = [unit.data for unit in units if unit.packet.number < 17]
    assert [unit.data for unit in found][: len(kept)] == kept
    assert "cut short" in str(faults[-1])


def test_a_bad_length_spoils_only_its_packet():
    units = list(open_source(MP4).units())
    victim = next(unit for unit in units if unit.packet.number == 5)
    found, faults = units_and_faults(MP4[: victim.offset - 4] + b"\x7f" + MP4[victim.offset - 3 :])
    assert [u[:2] for u in found if u.packet.number != 5] == [u[:2] for u in units if u.packet.number != 5]
    assert {u.packet.number: u.packet.loss for u in found if u.packet.loss} == {
        5: IS_DAMAGED,
        6: FOLLOWS_LOSS,
    }
    assert found[units.index(victim)].data.startswith(victim.data)
    assert [fault.offset for fault in faults] == [victim.offset]


def test_a_lost_transport_packet_is_a_fault():
    at = next(p.pos for p in packets_of(open_source(TS).units()) if p.number == 8) + 3 * 188
    units, faults = units_and_faults(TS[:at] + TS[at + 188 :])
    assert len(packets_of(units)) == 20
    assert "lost data" in str(faults[0])


@pytest.mark.parametrize("name", FILES)
def test_damage_raises_only_our_errors(name):
    rng = random.Random(name)
    readable = 0
    for _ in range(60):
        data = bytearray(FILES[name])
        for _ in range(4):
            data[rng.randrange(-1200, 1200)] = rng.randrange(256)
        try:
            readable += bool(list(open_source(rng.choice([bytes, Pipe, bytes])(data)).units()))
        except hevcl.errors.Error as error:
            assert "\n" not in str(error)
    assert readable > 10


def test_new_extradata_changes_parameter_sets_and_length_size():
    splitter = PacketSplitter()
    for size, length_size in ((64, 4), (72, 2)):
        sets, rest = still(size)
        record = hvcc(sets, length_size)
        side_data = av.packet.PacketSideData(
            av.packet.packet_sidedata_type_from_literal("new_extradata"), len(record)
        )
        side_data.update(record)
        first, second = (av.Packet(prefixed(rest, length_size)) for _ in range(2))
        first.set_sidedata(side_data)
        assert [unit.data for unit in splitter.split(first)] == sets + rest
        units = splitter.split(second)
        assert [unit.data for unit in units] == rest
        assert [unit.data for unit in PacketSplitter(resume=units[0].packet).split(second)] == rest
    assert splitter.faults == []


def test_packets_without_a_stream():
    sets, rest = still(64)
    for data in (prefixed(sets + rest, 4), b"".join(b"\0\0\1" + unit for unit in sets + rest)):
        assert [unit.data for unit in PacketSplitter().split(av.Packet(data))] == sets + rest


HDR_AND_TURNED = [
    box(b"irot", b"\1"),
    box(b"clli", struct.pack(">HH", 1000, 400)),
    box(b"mdcv", struct.pack(">8H2I", 13250, 34500, 7500, 3000, 34000, 16000, 15635, 16450, 10**7, 50)),
]


def test_a_heic_photo_gives_its_primary_picture():
    thumbnail, (sets, rest) = still(64, 1), still(64, 2)
    source = open_source(heic([thumbnail, (sets, rest)], HDR_AND_TURNED))
    assert [unit.data for unit in source.units()] == sets + rest
    assert (source.metadata.orientation.rotation, source.metadata.content_light_level) == (90, (1000, 400))
    display = source.metadata.mastering_display
    assert (display.red, display.max_luminance, display.min_luminance) == ((0.68, 0.32), 1000, 0.005)


@pytest.mark.parametrize("head", [random.Random(0).randbytes(3000), bytes(70000)], ids=["noise", "zeros"])
def test_a_transport_stream_may_follow_other_bytes(head):
    assert decoded(open_source(head + TS).units()) == reference_md5(TS)


def test_a_demuxer_that_is_not_allowed_is_not_used():
    file = io.BytesIO()
    with av.open(file, "w", "mxf") as output:
        stream = output.add_stream("mpeg2video", 25, width=96, height=72)
        for picture in scene(96, 72, 3):
            output.mux(stream.encode(to_frame(picture)))
        output.mux(stream.encode(None))
    assert container.probe(ByteInput(file.getvalue())) is None
    assert container.probe(ByteInput(FILES["flv"])) == "flv"
