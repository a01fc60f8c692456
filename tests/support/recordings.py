"""Generated clips in each container, with chosen times and shapes."""

import contextlib
import io
import struct
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import av

from hevcl.container.annexb import split_whole
from tools.generators.synthetic import encode, scene

WIDTH, HEIGHT = 96, 64
_OTHER_TAGS = {"avi": b"FMP4", "asf": b"M4S2"}


class Packet(NamedTuple):
    data: bytes  # Annex B
    frame: int  # its place in output order
    is_key: bool


@cache
def clip(frames=24, seed=0, rate=25, **params):
    """Packets in decoding order, in GOPs of 8 without picture hashes unless x265's `params` say otherwise."""
    usual = {"hash": 0, "keyint": 8, "scenecut": 0, "b-adapt": 0, "bframes": 0, "open-gop": 0, "ctu": 32}
    settings = usual | {name.replace("_", "-"): value for name, value in params.items()}
    data = encode(scene(WIDTH, HEIGHT, frames, seed=seed), params=settings, container="mpegts", rate=rate)
    with av.open(io.BytesIO(data)) as source:
        packets = [packet for packet in source.demux() if packet.size]
    stamps = sorted(packet.pts for packet in packets)
    return [Packet(bytes(packet), stamps.index(packet.pts), packet.is_keyframe) for packet in packets]


def bare(packets):
    return b"".join(packet.data for packet in packets)


def units(packet):
    return [unit.data for unit in split_whole(packet.data)]


def steady(count, rate=25, start=0):
    """The times of so many frames, and the end of the last."""
    return [Fraction(start) + Fraction(index) / rate for index in range(count + 1)]


def mux(
    packets, kind, times=None, *, in_decoding_order=False, matrix=None, rate=None, audio=False, **options
):
    """With FFmpeg. `times` is as `steady` gives them."""
    times, file = times or steady(len(packets)), io.BytesIO()
    places = range(len(packets)) if in_decoding_order else [packet.frame for packet in packets]
    delay = max(at - place for at, place in enumerate(places))
    decoding_times = [times[0] - (times[1] - times[0]) * ahead for ahead in range(delay, 0, -1)] + times
    options |= {"fflags": "+bitexact", "avoid_negative_ts": "disabled"}
    with (
        av.open(io.BytesIO(bare(packets)), "r", "hevc") as source,
        av.open(file, "w", kind, options) as output,
    ):
        if kind in _OTHER_TAGS:  # PyAV refuses HEVC here, so change another codec's tag afterwards
            stream = output.add_mux_stream("mpeg4", width=WIDTH, height=HEIGHT)
        else:
            stream = output.add_stream_from_template(source.streams[0])
        stream.time_base = 1 / Fraction(rate) if rate else Fraction(1, 90000)
        if matrix:
            a, b, c, d = (value << 16 for value in matrix)
            stream.set_display_matrix([a, b, 0, c, d, 0, 0, 0, 1 << 30])
        sound = output.add_stream("mp2", 32000, layout="mono") if audio else None
        base = stream.time_base
        for at, (packet, place) in enumerate(zip(packets, places, strict=True)):
            muxed = av.Packet(packet.data)
            muxed.stream, muxed.time_base, muxed.is_keyframe = stream, base, packet.is_key
            muxed.pts, muxed.dts = round(times[place] / base), round(decoding_times[at] / base)
            muxed.duration = round(times[place + 1] / base) - muxed.pts
            output.mux(muxed)
            if sound:
                silence = av.AudioFrame("s16", "mono", 1152)
                silence.planes[0].update(bytes(silence.planes[0].buffer_size))
                silence.sample_rate, silence.pts = 32000, round(times[0] * 32000) + 1152 * at
                output.mux(sound.encode(silence))
    return file.getvalue().replace(_OTHER_TAGS.get(kind, b"HEVC"), b"HEVC")


def side_by_side(files, kind, **options):
    """The video of each file as a track."""
    file = io.BytesIO()
    with av.open(file, "w", kind, options) as output, contextlib.ExitStack() as stack:
        sources = [stack.enter_context(av.open(io.BytesIO(each))) for each in files]
        streams = [output.add_stream_from_template(source.streams.video[0]) for source in sources]
        for source, stream in zip(sources, streams, strict=True):
            for packet in source.demux(video=0):
                if packet.size:
                    packet.stream = stream
                    output.mux(packet)
    return file.getvalue()


def prefixed(nals, size):
    return b"".join(len(unit).to_bytes(size) + unit for unit in nals)


def hvcc(nals, length_size=4):
    arrays = b"".join(bytes([unit[0] >> 1, 0, 1]) + prefixed([unit], 2) for unit in nals)
    return b"\1" + bytes(20) + bytes([length_size - 1, len(nals)]) + arrays


def parameter_sets(nals):
    return [unit for unit in nals if 32 <= unit[0] >> 1 <= 34][:3]


# MP4 and HEIF

_BYTES_BEFORE_CHILDREN = {b"stsd": 8, b"hev1": 78}
SAMPLE_ENTRY = b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"hev1"


def box(kind, *parts):
    body = b"".join(parts)
    return struct.pack(">I4s", 8 + len(body), kind) + body


def edited(data, path, change):
    """With the body of a box changed. The movie box must follow the samples."""
    at = 0
    while data[at + 4 : at + 8] != path[0]:
        at += int.from_bytes(data[at : at + 4]) or 1 / 0
    end = at + int.from_bytes(data[at : at + 4])
    body, skip = data[at + 8 : end], _BYTES_BEFORE_CHILDREN.get(path[0], 0)
    body = body[:skip] + edited(body[skip:], path[1:], change) if path[1:] else change(body)
    return data[:at] + box(path[0], body) + data[end:]


def with_edits(data, edits):
    """Each is a start in the media's 90 kHz ticks, and a length in milliseconds."""
    entries = b"".join(struct.pack(">IiI", length, start, 1 << 16) for start, length in edits)
    return edited(data, (b"moov", b"trak", b"edts", b"elst"), lambda _: len(edits).to_bytes(8) + entries)


def clap(crop, size=(WIDTH, HEIGHT)):
    x, y, width, height = crop
    right, down = 2 * x + width - size[0], 2 * y + height - size[1]
    return box(b"clap", struct.pack(">8i", width, 1, height, 1, right, 2, down, 2))


def with_clap(data, crop, shown=None):
    """As cameras write it: the track has the size that is shown, and no pixel aspect is stated."""
    width, height = shown or crop[2:]
    data = edited(data, SAMPLE_ENTRY, lambda body: body.replace(b"pasp", b"free") + clap(crop))
    size = struct.pack(">II", width << 16, height << 16)
    return edited(data, (b"moov", b"trak", b"tkhd"), lambda body: body[:-8] + size)


def plain_mp4(head, samples, layered=()):
    """Of Annex B access units at 25 a second, in output order. `layered` units go into an lhvC box."""
    full, count = bytes(4), len(samples)
    payloads = [prefixed([unit.data for unit in split_whole(sample)], 4) for sample in samples]
    keys = [at for at, payload in enumerate(payloads, 1) if 16 <= payload[4] >> 1 <= 21]
    more = box(b"lhvC", b"\1\xf0\0\xfc\xcb", hvcc(layered)[22:]) if layered else b""
    entry = box(b"hvc1", bytes(24), struct.pack(">HH", 64, 32), bytes(50), box(b"hvcC", hvcc(head)), more)
    opening = box(b"ftyp", b"isom", full, b"isom")

    def numbers(kind, *values):
        return box(kind, struct.pack(f">{len(values) + 1}I", 0, *values))

    tables = box(
        b"stbl",
        box(b"stsd", full, (1).to_bytes(4), entry),
        numbers(b"stts", 1, count, 1),
        numbers(b"stss", len(keys), *keys),
        numbers(b"stsc", 1, 1, count, 1),
        numbers(b"stsz", 0, count, *map(len, payloads)),
        numbers(b"stco", 1, len(opening) + 8),
    )
    matrix = 1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30
    handler = box(b"hdlr", bytes(8), b"vide", bytes(13))
    media = box(b"mdia", numbers(b"mdhd", 0, 0, 25, count, 0), handler, box(b"minf", tables))
    track = box(b"trak", numbers(b"tkhd", 0, 0, 1, 0, count, 0, 0, 0, 0, *matrix, 64 << 16, 32 << 16), media)
    movie = numbers(b"mvhd", 0, 0, 25, count, 1 << 16, 1 << 24, 0, 0, *matrix, *[0] * 6, 2)
    return opening + box(b"mdat", *payloads) + box(b"moov", movie, track)


def still(size, seed=0, **keywords):
    """The parameter sets and the other units of one picture."""
    nals = [unit.data for unit in split_whole(encode(scene(size, size, 1, seed=seed), **keywords))]
    sets = parameter_sets(nals)
    return sets, [unit for unit in nals if unit not in sets]


# Matroska


def element(kind, *parts):
    encoders = {int: lambda part: part.to_bytes(4), float: struct.Struct(">d").pack, bytes: bytes}
    body = b"".join(encoders[type(part)](part) for part in parts)
    return kind.to_bytes((kind.bit_length() + 7) // 8) + (len(body) | 1 << 28).to_bytes(4) + body


def _seek_head(target, position):
    return element(0x114D9B74, element(0x4DBB, element(0x53AB, target), element(0x53AC, position)))


def matroska(
    packets, times=None, *, in_decoding_order=False, crop=None, shown=None, pose=None, cluster=8, seek_heads=0
):
    """With `cluster` blocks in each cluster. `pose` is yaw, pitch and roll.

    With `seek_heads`, the Tracks follow the clusters, and so many SeekHeads lead to them.
    """
    ticks = [round(1000 * time) for time in times or steady(len(packets))]
    video = [element(0xB0, WIDTH), element(0xBA, HEIGHT)]
    if crop:
        x, y, width, height = crop
        video += map(
            element, (0x54CC, 0x54BB, 0x54DD, 0x54AA), (x, y, WIDTH - x - width, HEIGHT - y - height)
        )
    if shown:
        video += map(element, (0x54B0, 0x54BA), shown)
    if pose:
        video.append(element(0x7670, *map(element, (0x7673, 0x7674, 0x7675), map(float, pose))))
    track = element(0xD7, 1), element(0x73C5, 1), element(0x83, 1), element(0x86, b"V_MPEGH/ISO/HEVC")
    codec = element(0x63A2, hvcc(parameter_sets(units(packets[0]))))
    parts = [
        element(0x1549A966, element(0x2AD7B1, 1_000_000)),
        element(0x1654AE6B, element(0xAE, *track, codec, element(0xE0, *video))),
    ]
    places = range(len(packets)) if in_decoding_order else [packet.frame for packet in packets]
    for first in range(0, len(packets), cluster):
        start, groups = max(ticks[places[first]], 0), []
        for packet, place in zip(packets[first : first + cluster], places[first:], strict=False):
            block = element(0xA1, struct.pack(">Bhx", 0x81, ticks[place] - start), prefixed(units(packet), 4))
            reference = b"" if packet.is_key else element(0xFB, 1)
            groups.append(element(0xA0, block, element(0x9B, ticks[place + 1] - ticks[place]), reference))
        parts.append(element(0x1F43B675, element(0xE7, start), *groups))
    if seek_heads:
        parts.append(parts.pop(1))
        target, at = 0x1654AE6B, len(_seek_head(0, 0)) + sum(map(len, parts[:-1]))
        for _ in range(seek_heads - 1):
            parts.append(_seek_head(target, at))
            target, at = 0x114D9B74, at + len(parts[-2])
        parts.insert(0, _seek_head(target, at))
    return element(0x1A45DFA3, element(0x4282, b"matroska")) + element(0x18538067, *parts)


# Recorders

DHAV_START = 1577836800  # 2020-01-01


def dhav(packets, step_ms=40, audio=False):
    """From the layout that FFmpeg reads. Frames are stamped in decoding order, from `DHAV_START`."""
    chunks = []

    def add(kind, milliseconds, extension, payload):
        size, seconds = 32 + len(extension) + len(payload), milliseconds // 1000
        date = 20 << 26 | 1 << 22 | 1 << 17 | seconds // 60 << 6 | seconds % 60
        head = struct.pack(
            "<4sB3xIIIHBx", b"DHAV", kind, len(chunks), size, date, milliseconds, len(extension)
        )
        chunks.append(head + extension + payload + struct.pack("<4sI", b"dhav", size))

    for at, packet in enumerate(packets):
        described = bytes([0x80, 0, WIDTH // 8, HEIGHT // 8, 0x81, 0, 0x0C, 1000 // step_ms])
        add(0xFD if packet.is_key else 0xFC, at * step_ms, described, packet.data)
        if audio:  # A-law, which holds start codes as any audio can
            add(0xF0, at * step_ms, bytes([0x83, 1, 0x0E, 2]), b"\0\0\1\2\1\xd5\xd5\xd5" * step_ms)
    return b"".join(chunks)


def recorder_program_stream(packets, times=None, audio=False, header=b"IMKH\1\1\0\0\2\0\5" + bytes(29)):
    """A header of the recorder's own, and then a pack for each picture (H.222.0, 2.5.3)."""

    def pes(stream, time, payload):
        ticks = round(90000 * time)
        stamp = struct.pack(
            ">BHH", 0x21 | ticks >> 29 & 14, ticks >> 14 & 0xFFFE | 1, ticks << 1 & 0xFFFE | 1
        )
        return struct.pack(">IH3s", 0x100 + stream, len(payload) + 8, b"\x80\x80\5") + stamp + payload

    times, parts = times or steady(len(packets)), [header]
    for packet in packets:
        parts.append(bytes.fromhex("000001ba 440004000401 013883 f8"))
        if packet.is_key:  # the program stream map: HEVC and A-law
            parts.append(bytes.fromhex("000001bc 0012 e0ff 0000 0008 24e00000 90c00000 00000000"))
        parts.append(pes(0xE0, times[packet.frame], packet.data))
        if audio:
            parts.append(pes(0xC0, times[packet.frame], b"\xd5\x55" * 160))
    return b"".join(parts)
