"""What PyAV does not tell about an MP4 or MOV file: its shape and its HDR boxes."""

import contextlib
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np

from hevcl.container.boxes import EMPTY, box_header, boxes_in, by_type, find_box
from hevcl.container.byte_input import ByteInput
from hevcl.container.claims import check_movie, listed_sizes
from hevcl.container.metadata import ContainerColour, MasteringDisplay, TrackInfo
from hevcl.container.shape import UPRIGHT, Crop, Orientation, Size
from hevcl.container.units import Recording
from hevcl.errors import InputError, UnsupportedError

_MAX_HEADER_BYTES = 64 << 20
_MAX_TOP_BOXES = 10_000
_VISUAL_SAMPLE_ENTRY_BYTES, _SAMPLE_SIZE_AT = 78, 24
# These boxes only add to the metadata, so a damaged one is no reason to refuse the video.
_DAMAGE = (struct.error, IndexError)
_HEVC_ENTRIES = b"hvc1", b"hev1", b"dvh1", b"dvhe"
_HEIF_BRANDS = {b"mif1", b"mif2", b"msf1", b"heic", b"heix"}
_KINDS_BY_REFERENCE = {b"thmb": "preview", b"auxl": "auxiliary", b"vdep": "depth"}
_LEAST_ABSURD_SIZE = 1 << 30  # FFmpeg ends a track at such a sample, without a word


@dataclass
class Mp4Header:
    fields: dict[int, dict[str, Any]] = field(default_factory=dict)  # Of Metadata, by track id.
    tracks: dict[int, TrackInfo] = field(default_factory=dict)  # Those of HEVC, by id.
    absurd_sizes: dict[int, str] = field(default_factory=dict)  # What is lost by one, by track id.
    has_video: bool = False  # in any codec
    has_fragments: bool = False
    is_heif: bool = False
    items: memoryview | None = None  # the meta box of a HEIF file
    clip: tuple[int, int] | None = None  # the start and end of a motion photo's MP4 file
    # Of each video track, unless the file has fragments: the boxes of its sample entry and its stbl, the
    # entry under its own type, and elst, mdhd and mvhd.
    videos: dict[int, dict[bytes, memoryview]] = field(default_factory=dict)
    following: Recording | None = None  # in a seekable file without fragments
    moov: memoryview = EMPTY
    starts: dict[bytes, int] = field(default_factory=dict)  # of the bodies of the first boxes, by type

    def offset_of(self, box: memoryview) -> int:
        """Of a body within the movie box."""
        moov, own = (np.frombuffer(each, np.uint8).ctypes.data for each in (self.moov, box))
        return self.starts[b"moov"] + own - moov


def read_header(data: ByteInput) -> Mp4Header:
    """Read the movie box, and find the image items. Refuses what would demux into wrong pictures."""
    header = Mp4Header()
    top = _top_boxes(data, header)
    ftyp, meta = bytes(top.get(b"ftyp", EMPTY)[:256]), top.get(b"meta", EMPTY)[4:]
    if b"meta" in top and (b"moov" not in top or find_box(meta, b"hdlr")[8:12] == b"pict"):
        header.items = meta
    header.is_heif = header.items is not None or any(brand in ftyp for brand in _HEIF_BRANDS)
    if b"moov" in top:
        header.moov = top[b"moov"]
        check_movie(data, header.moov)
        with contextlib.suppress(*_DAMAGE):
            _read_tracks(header.moov, header)
    elif ftyp[:4] == b"avif":
        raise InputError(f"{data.name}: is not HEVC but an AVIF (AV1) picture")
    elif b"mini" in top:
        raise UnsupportedError(f"{data.name}: a HEIF file with a minimised header ('mini') is not supported")
    elif b"moof" in top and not header.is_heif:
        raise InputError(f"{data.name}: is an MP4 fragment without its initialisation segment")
    elif b"mdat" in top and not (data.seekable or header.is_heif):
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


def _top_boxes(data: ByteInput, header: Mp4Header) -> dict[bytes, memoryview]:
    """The first of each, up to the fragments or to another recording. Of a pipe, only its head."""
    top: dict[bytes, memoryview] = {}
    for kind, start, end in _walk(data, data.size or _MAX_HEADER_BYTES):
        if kind == b"ftyp" and b"moov" in top:
            header.following = Recording(start - 8)
            break
        if kind not in top:
            size = min(end - start, _MAX_HEADER_BYTES) if kind in (b"ftyp", b"moov", b"meta") else 0
            top[kind] = memoryview(data.read_fully(start, size))
            header.starts[kind] = start
        if kind == b"mpvd":
            header.clip = start, end
        if kind == b"moof" or (kind in (b"moov", b"mdat") and not data.seekable):
            break
    return top


def _read_tracks(moov: memoryview, header: Mp4Header) -> None:
    movie, videos = list(boxes_in(moov)), {}
    mvhd = dict(movie[::-1]).get(b"mvhd", EMPTY)
    header.has_fragments = b"mvex" in dict(movie)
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
        size = struct.unpack_from(">HH", entry, _SAMPLE_SIZE_AT) if boxes else (0, 0)
        fields = display_fields(boxes, size)
        if "crop" in fields and b"pasp" not in dict(boxes):  # FFmpeg would compare with the whole picture
            shown = Fraction(across, 1 << 16), Fraction(down, 1 << 16)
            fields["pixel_aspect"] = fields["crop"].pixel_aspect(shown)
        header.fields[track_id] = fields | {"orientation": orientation}
        if codec in _HEVC_ENTRIES or b"hvcC" in dict(boxes):
            _list_track(trak, tables, track_id, size, header)
        if media.get(b"hdlr", EMPTY)[8:12] in (b"vide", b"pict"):
            header.has_video = True
            timing = {
                b"elst": find_box(trak, b"edts", b"elst"),
                b"mdhd": media.get(b"mdhd", EMPTY),
                b"mvhd": mvhd,
            }
            videos[track_id] = dict(boxes) | tables | timing | {codec: entry}
    if not header.has_fragments:
        header.videos = videos


def _list_track(
    trak: memoryview, tables: Mapping[bytes, memoryview], track_id: int, size: Size, header: Mp4Header
) -> None:
    references = [kind for kind, _ in boxes_in(find_box(trak, b"tref"))]
    stsz = tables.get(b"stsz") or tables.get(b"stz2", EMPTY)
    header.tracks[track_id] = TrackInfo(
        kind=next(filter(None, map(_KINDS_BY_REFERENCE.get, references)), "video"),
        size=size if all(size) else None,
        frames=None if header.has_fragments else int.from_bytes(stsz[8:12]),
    )
    sizes = listed_sizes(tables.get(b"stsz", EMPTY))
    if sizes.max(initial=0) >= _LEAST_ABSURD_SIZE:
        first = int((sizes >= _LEAST_ABSURD_SIZE).argmax())
        header.absurd_sizes[track_id] = (
            f"sample {first} claims {sizes[first]} bytes, so the last {len(sizes) - first} are lost"
        )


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
