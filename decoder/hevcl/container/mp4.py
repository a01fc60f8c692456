"""What PyAV does not tell about an MP4, MOV or HEIF file: rotation, HDR boxes and image items."""

import contextlib
import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from hevcl.container.byte_input import ByteInput
from hevcl.container.metadata import MasteringDisplay, whole_degrees
from hevcl.errors import InputError, UnsupportedError

_MAX_HEADER_BYTES = 64 << 20
_MAX_TOP_BOXES = 10_000
_VISUAL_SAMPLE_ENTRY_BYTES = 78
_DERIVED_IMAGES = {b"grid": "made of tiles (a grid)", b"iovl": "made of overlaid pictures"}
_EMPTY = memoryview(b"")
# These boxes only add to the metadata, so a damaged one is no reason to refuse the video.
_DAMAGE = (struct.error, IndexError)


@dataclass
class Mp4Header:
    fields: dict[int, dict[str, Any]] = field(default_factory=dict)  # Of Metadata, by track or item id.
    primary_item: int | None = None


def read_header(data: ByteInput) -> Mp4Header:
    """Read the movie box, or else the image items. Refuses what would demux into wrong pictures."""
    header = Mp4Header()
    top = _top_boxes(data)
    if b"moov" in top:
        with contextlib.suppress(*_DAMAGE):
            _read_tracks(top[b"moov"], header)
    elif b"meta" in top:
        if top.get(b"ftyp", _EMPTY)[:4] == b"avif":
            raise InputError(f"{data.name}: is not HEVC but an AVIF (AV1) picture")
        with contextlib.suppress(*_DAMAGE):
            _read_items(top[b"meta"][4:], header, data.name)
    elif b"moof" in top:
        raise InputError(f"{data.name}: is an MP4 fragment without its initialisation segment")
    elif b"mdat" in top and not data.seekable:
        raise InputError(f"{data.name}: an MP4 file with its index at the end cannot be read from a pipe")
    return header


def is_cut_short(data: ByteInput) -> bool:
    """Whether the last box of a seekable file reaches past its end."""
    return data.size is not None and any(
        end > data.size and kind in (b"mdat", b"moof") for kind, _, end in _walk(data, data.size)
    )


def _walk(data: ByteInput, limit: int) -> Iterator[tuple[bytes, int, int]]:
    end = 0
    for _ in range(_MAX_TOP_BOXES):
        if end >= limit or len(head := data.read_fully(end, 16)) < 8:
            return
        kind, skip, size = _box_header(head)
        yield kind, end + skip, end + (size or limit - end)
        if size < skip:
            return
        end += size


def _top_boxes(data: ByteInput) -> dict[bytes, memoryview]:
    top = {}
    for kind, start, end in _walk(data, data.size or _MAX_HEADER_BYTES):
        wanted = kind in (b"ftyp", b"moov", b"meta")
        top[kind] = memoryview(data.read_fully(start, min(end - start, _MAX_HEADER_BYTES) if wanted else 0))
        if kind in (b"moov", b"moof") or (kind == b"mdat" and not data.seekable):
            break
    return top


def _box_header(head: bytes | memoryview) -> tuple[bytes, int, int]:
    """The type, the header's size and the box's size."""
    size, kind = int.from_bytes(head[:4]), bytes(head[4:8])
    return (kind, 16, int.from_bytes(head[8:16])) if size == 1 else (kind, 8, size)


def _boxes(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    while len(data) >= 8:
        kind, skip, size = _box_header(data)
        if size < skip:
            return
        yield kind, data[skip:size]
        data = data[size:]


def _find(data: memoryview, *path: bytes) -> memoryview:
    for name in path:
        data = next((body for kind, body in _boxes(data) if kind == name), _EMPTY)
    return data


def _read_tracks(moov: memoryview, header: Mp4Header) -> None:
    mvhd = _find(moov, b"mvhd")
    p, q, _, r, s = struct.unpack_from(">5i", mvhd, 48 if mvhd[0] else 36)
    for kind, trak in _boxes(moov):
        if kind != b"trak":
            continue
        tkhd = _find(trak, b"tkhd")
        (track_id,) = struct.unpack_from(">i", tkhd, 20 if tkhd[0] else 12)
        a, b, _, c, d = struct.unpack_from(">5i", tkhd, 52 if tkhd[0] else 40)
        # The movie's matrix applies after the track's. Each axis may have a scale of its own.
        a, b, c, d = a * p + b * r, a * q + b * s, c * p + d * r, c * q + d * s
        angle = -math.degrees(math.atan2(b * math.hypot(a, c), a * math.hypot(b, d)))
        fields = header.fields[track_id] = {"rotation": whole_degrees(angle)}
        descriptions = _find(trak, b"mdia", b"minf", b"stbl", b"stsd")[8:]
        _, entry = next(_boxes(descriptions), (b"", _EMPTY))
        for name, body in _boxes(entry[_VISUAL_SAMPLE_ENTRY_BYTES:]):
            fields |= _property(name, body)


def _read_items(meta: memoryview, header: Mp4Header, name: str) -> None:
    pitm, iinf = _find(meta, b"pitm"), _find(meta, b"iinf")
    header.primary_item = int.from_bytes(pitm[4:])
    kinds = {}
    for _, infe in _boxes(iinf[8 if iinf[0] else 6 :]):
        item, _, kind = struct.unpack_from(">IH4s" if infe[0] > 2 else ">HH4s", infe, 4)
        kinds[item] = kind
    # The primary item may derive from a grid in turn, as a tone-mapped one does.
    if kinds.get(header.primary_item) != b"hvc1":
        for kind, words in _DERIVED_IMAGES.items():
            if kind in kinds.values():
                raise UnsupportedError(f"{name}: a HEIC photo {words} is not supported")

    properties = list(_boxes(_find(meta, b"iprp", b"ipco")))
    ipma = _find(meta, b"iprp", b"ipma")
    entry = struct.Struct(">IB" if ipma[0] else ">HB")
    code, width = ("H", 2) if ipma[3] & 1 else ("B", 1)
    at = 8
    while at < len(ipma):
        item, count = entry.unpack_from(ipma, at)
        fields = header.fields[item] = {}
        for link in struct.unpack_from(f">{count}{code}", ipma, at + entry.size):
            if number := link % (1 << 8 * width - 1):
                fields |= _property(*properties[number - 1])
        at += entry.size + count * width


def _property(kind: bytes, body: memoryview) -> dict[str, Any]:
    """The Metadata fields that a box of a sample entry, or an item's property, gives."""
    if kind == b"irot" and body:
        return {"rotation": whole_degrees(90 * (body[0] & 3))}
    if kind == b"clli" and len(body) >= 4:
        return {"content_light_level": struct.unpack_from(">HH", body)}
    if kind in (b"dvcC", b"dvvC", b"dvwC") and len(body) >= 3:
        return {"dolby_vision_profile": body[2] >> 1}
    if kind == b"mdcv" and len(body) >= 24:
        *xy, most, least = struct.unpack_from(">8H2I", body)
        green, blue, red, white = ((xy[i] / 50000, xy[i + 1] / 50000) for i in range(0, 8, 2))
        return {"mastering_display": MasteringDisplay(red, green, blue, white, most / 1e4, least / 1e4)}
    return {}
