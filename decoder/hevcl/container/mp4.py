"""What PyAV does not tell about an MP4 or MOV file: its shape and its HDR boxes."""

import contextlib
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from hevcl.container.boxes import EMPTY, box_header, boxes_in, by_type, find_box
from hevcl.container.byte_input import ByteInput
from hevcl.container.metadata import ContainerColour, MasteringDisplay
from hevcl.container.shape import UPRIGHT, Crop, Orientation, Size
from hevcl.errors import InputError

_MAX_HEADER_BYTES = 64 << 20
_MAX_TOP_BOXES = 10_000
_VISUAL_SAMPLE_ENTRY_BYTES, _SAMPLE_SIZE_AT = 78, 24
# These boxes only add to the metadata, so a damaged one is no reason to refuse the video.
_DAMAGE = (struct.error, IndexError)


@dataclass
class Mp4Header:
    fields: dict[int, dict[str, Any]] = field(default_factory=dict)  # Of Metadata, by track id.
    items: memoryview | None = None  # the meta box of a HEIF file
    # Of each video track, unless the file has fragments: the boxes of its sample entry and its stbl, the
    # entry under its own type, and elst, mdhd and mvhd.
    videos: dict[int, dict[bytes, memoryview]] = field(default_factory=dict)


def read_header(data: ByteInput) -> Mp4Header:
    """Read the movie box, or else find the image items. Refuses what would demux into wrong pictures."""
    header = Mp4Header()
    top = _top_boxes(data)
    if b"moov" in top:
        with contextlib.suppress(*_DAMAGE):
            _read_tracks(top[b"moov"], header)
    elif b"meta" in top:
        if top.get(b"ftyp", EMPTY)[:4] == b"avif":
            raise InputError(f"{data.name}: is not HEVC but an AVIF (AV1) picture")
        header.items = top[b"meta"][4:]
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
        kind, skip, size = box_header(head)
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


def _read_tracks(moov: memoryview, header: Mp4Header) -> None:
    movie, videos = list(boxes_in(moov)), {}
    mvhd = dict(movie[::-1]).get(b"mvhd", EMPTY)
    p, q, _, r, s = struct.unpack_from(">5i", mvhd, 48 if mvhd[0] else 36)
    for kind, trak in movie:
        if kind != b"trak":
            continue
        tkhd = find_box(trak, b"tkhd")
        (track_id,) = struct.unpack_from(">i", tkhd, 20 if tkhd[0] else 12)
        a, b, _, c, d, *_, across, down = struct.unpack_from(">9i2I", tkhd, 52 if tkhd[0] else 40)
        # The movie's matrix applies after the track's.
        orientation = Orientation.of_matrix(a * p + b * r, a * q + b * s, c * p + d * r, c * q + d * s)
        media = by_type(find_box(trak, b"mdia"))
        tables = by_type(find_box(media.get(b"minf", EMPTY), b"stbl"))
        codec, entry = next(boxes_in(tables.get(b"stsd", EMPTY)[8:]), (b"", EMPTY))
        boxes = list(boxes_in(entry[_VISUAL_SAMPLE_ENTRY_BYTES:]))
        boxes = [(kind, body) for kind, body in boxes if kind != b"colr" or body[:3] == b"ncl"]  # not ICC
        fields = display_fields(boxes, struct.unpack_from(">HH", entry, _SAMPLE_SIZE_AT) if boxes else (0, 0))
        if "crop" in fields and b"pasp" not in dict(boxes):  # FFmpeg would compare with the whole picture
            shown = Fraction(across, 1 << 16), Fraction(down, 1 << 16)
            fields["pixel_aspect"] = fields["crop"].pixel_aspect(shown)
        header.fields[track_id] = fields | {"orientation": orientation}
        if media.get(b"hdlr", EMPTY)[8:12] == b"vide":
            timing = {
                b"elst": find_box(trak, b"edts", b"elst"),
                b"mdhd": media.get(b"mdhd", EMPTY),
                b"mvhd": mvhd,
            }
            videos[track_id] = dict(boxes) | tables | timing | {codec: entry}
    if b"mvex" not in dict(movie):
        header.videos = videos


def colour_of(boxes: Mapping[bytes, memoryview]) -> ContainerColour | None:
    colr = boxes.get(b"colr", EMPTY)
    if colr[:4] not in (b"nclx", b"nclc") or len(colr) < 10:
        return None
    codes = zip(struct.unpack_from(">3H", colr, 4), ((*range(13), 22), range(19), range(18)), strict=True)
    primaries, transfer, matrix = (
        code if code in known else 2 for code, known in codes
    )  # as FFmpeg has them
    return ContainerColour(
        primaries, transfer, matrix, colr[10] > 127 if colr[:4] == b"nclx" and colr[10:] else None
    )


def display_fields(boxes: Sequence[tuple[bytes, memoryview]], size: Size) -> dict[str, Any]:
    """The Metadata fields from the boxes of a sample entry, or an item's properties, which apply in turn."""
    fields: dict[str, Any] = {}
    orientation, crop = UPRIGHT, Crop((0, 0, *size), size)
    for kind, body in boxes:
        if kind == b"irot" and body:
            orientation = orientation.turned(90 * (body[0] & 3))
        elif kind == b"imir" and body:
            orientation = orientation.flipped(across=bool(body[0] & 1), down=not body[0] & 1)
        elif kind == b"clap" and len(body) >= 32:
            ratios = list(struct.iter_unpack(">iI", body[:32]))
            if all(denominator for _, denominator in ratios):
                crop = fields["crop"] = crop.to_aperture([Fraction(*ratio) for ratio in ratios], orientation)
        else:
            fields |= _hdr_fields(kind, body)
    return fields | {"orientation": orientation}


def _hdr_fields(kind: bytes, body: memoryview) -> dict[str, Any]:
    if kind == b"clli" and len(body) >= 4:
        return {"content_light_level": struct.unpack_from(">HH", body)}
    if kind in (b"dvcC", b"dvvC", b"dvwC") and len(body) >= 3:
        return {"dolby_vision_profile": body[2] >> 1}
    if kind == b"mdcv" and len(body) >= 24:
        *xy, most, least = struct.unpack_from(">8H2I", body)
        green, blue, red, white = ((xy[i] / 50000, xy[i + 1] / 50000) for i in range(0, 8, 2))
        return {"mastering_display": MasteringDisplay(red, green, blue, white, most / 1e4, least / 1e4)}
    return {}
