"""What PyAV does not tell about a Matroska file: its shape, HDR elements, and where it should end."""

import itertools
import struct
from collections.abc import Iterator
from typing import Any

from hevcl.container.byte_input import ByteInput
from hevcl.container.metadata import MasteringDisplay
from hevcl.container.shape import Crop, Orientation

_MAX_HEADER_BYTES = 16 << 20
_MAX_TOP_ELEMENTS, _MOST_SEEK_HEADS = 64, 4

# Element ids, from RFC 9559.
SEGMENT, CLUSTER, TRACKS, _TRACK_ENTRY, _CODEC_ID = 0x18538067, 0x1F43B675, 0x1654AE6B, 0xAE, 0x86
_SEEK_HEAD, _SEEK, _SEEK_ID, _SEEK_POSITION = 0x114D9B74, 0x4DBB, 0x53AB, 0x53AC
_BLOCK_ADDITION_MAPPING, _ADDITION_TYPE, _ADDITION_DATA = 0x41E4, 0x41E7, 0x41ED
_VIDEO, _PIXEL_SIZE, _DISPLAY_SIZE = 0xE0, (0xB0, 0xBA), (0x54B0, 0x54BA)
_PIXEL_CROPS = 0x54CC, 0x54BB, 0x54DD, 0x54AA  # left, top, right and bottom
_PROJECTION, _PROJECTION_TYPE, _POSE = 0x7670, 0x7671, (0x7673, 0x7674, 0x7675)  # yaw, pitch and roll
_COLOUR, _MAX_CLL, _MAX_FALL, _MASTERING = 0x55B0, 0x55BC, 0x55BD, 0x55D0
_MASTERING_VALUES = range(0x55D1, 0x55DB)


def read_tracks(data: ByteInput) -> list[dict[str, Any]]:
    """The Metadata fields of each HEVC track, in order."""
    for kind, start, size in _header_elements(data):
        if kind == TRACKS and size:
            tracks = _elements(data.read_fully(start, min(size, _MAX_HEADER_BYTES)))
            entries = [dict(_elements(body)) for kind, body in tracks if kind == _TRACK_ENTRY]
            return [_fields(e) for e in entries if e.get(_CODEC_ID, b"").startswith(b"V_MPEGH/ISO/HEVC")]
    return []


def is_cut_short(data: ByteInput) -> bool:
    """Whether the segment of a seekable file reaches past its end."""
    return data.size is not None and any(
        kind == SEGMENT and start + (size or 0) > data.size for kind, start, size in _top_elements(data)
    )


def _header_elements(data: ByteInput) -> Iterator[tuple[int, int, int | None]]:
    """Those before the first cluster, and then the Tracks that a SeekHead points to, perhaps by another."""
    segment, heads = 0, []
    for kind, start, size in _top_elements(data):
        yield kind, start, size
        if kind == SEGMENT:
            segment = start
        elif kind == _SEEK_HEAD and data.seekable:
            heads.append((start, size or 0))
    for start, size in itertools.islice(heads, _MOST_SEEK_HEADS):
        for kind, body in _elements(data.read_fully(start, min(size, _MAX_HEADER_BYTES))):
            seek = dict(_elements(body)) if kind == _SEEK else {}
            if _integer(seek, _SEEK_ID) in (TRACKS, _SEEK_HEAD):
                at = segment + _integer(seek, _SEEK_POSITION)
                found, skip, length = element_header(data.read_fully(at, 12))
                yield found, at + skip, length
                if found == _SEEK_HEAD:
                    heads.append((at + skip, length or 0))


def _top_elements(data: ByteInput) -> Iterator[tuple[int, int, int | None]]:
    """The segment and what it holds before the first cluster."""
    at = 0
    for _ in range(_MAX_TOP_ELEMENTS):
        if at > (data.size or _MAX_HEADER_BYTES):
            return
        kind, skip, size = element_header(data.read_fully(at, 12))
        if kind in (0, CLUSTER):
            return
        yield kind, at + skip, size
        at += skip + (0 if kind == SEGMENT else size or 0)


def element_header(head: bytes) -> tuple[int, int, int | None]:
    """The id (0 if there is none), the header's size, and the body's size (None if unknown)."""
    id_bytes = 9 - int.from_bytes(head[:1]).bit_length()
    size_bytes = 9 - int.from_bytes(head[id_bytes : id_bytes + 1]).bit_length()
    if id_bytes > 4 or size_bytes > 8:
        return 0, 0, None
    unknown = (1 << 7 * size_bytes) - 1
    size = int.from_bytes(head[id_bytes : id_bytes + size_bytes]) & unknown
    return int.from_bytes(head[:id_bytes]), id_bytes + size_bytes, None if size == unknown else size


def _elements(data: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while True:
        kind, skip, size = element_header(data[at : at + 12])
        if size is None:
            return
        yield kind, data[at + skip : at + skip + size]
        at += skip + size


def _children(parent: dict[int, bytes], kind: int) -> dict[int, bytes]:
    return dict(_elements(parent.get(kind, b"")))


def _float(parent: dict[int, bytes], kind: int) -> float:
    body = parent.get(kind, b"")
    return struct.unpack(">f" if len(body) == 4 else ">d", body)[0] if len(body) in (4, 8) else 0.0


def _integer(parent: dict[int, bytes], kind: int) -> int:
    return int.from_bytes(parent.get(kind, b"")[:8])


def _shape(video: dict[int, bytes]) -> dict[str, Any]:
    projection = _children(video, _PROJECTION)
    yaw, pitch, roll = (_float(projection, kind) for kind in _POSE)
    is_flat = not _integer(projection, _PROJECTION_TYPE)  # on a sphere, yaw and pitch are where to look
    fields: dict[str, Any] = {
        "orientation": Orientation.of(is_flat and abs(yaw) == 180, is_flat and abs(pitch) == 180, roll)
    }
    left, top, right, bottom = (_integer(video, kind) for kind in _PIXEL_CROPS)
    if left or top or right or bottom:
        width, height, across, down = (_integer(video, kind) for kind in (*_PIXEL_SIZE, *_DISPLAY_SIZE))
        crop = Crop((left, top, width - left - right, height - top - bottom), (width, height))
        fields |= {"crop": crop, "pixel_aspect": crop.pixel_aspect((across, down))}
    return fields


def _fields(entry: dict[int, bytes]) -> dict[str, Any]:
    video = _children(entry, _VIDEO)
    fields = _shape(video)
    colour = _children(video, _COLOUR)
    if _MAX_CLL in colour:
        fields["content_light_level"] = _integer(colour, _MAX_CLL), _integer(colour, _MAX_FALL)
    if mastering := _children(colour, _MASTERING):
        rx, ry, gx, gy, bx, by, wx, wy, most, least = (_float(mastering, k) for k in _MASTERING_VALUES)
        fields["mastering_display"] = MasteringDisplay((rx, ry), (gx, gy), (bx, by), (wx, wy), most, least)
    mapping = _children(entry, _BLOCK_ADDITION_MAPPING)
    record = mapping.get(_ADDITION_DATA, b"")
    if mapping.get(_ADDITION_TYPE) in (b"dvcC", b"dvvC") and len(record) >= 3:
        fields["dolby_vision_profile"] = record[2] >> 1
    return fields
