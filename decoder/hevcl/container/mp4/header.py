"""The header of an MP4, MOV or HEIF file: its tracks, how they are shown, and their HDR boxes."""

import contextlib
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np

from hevcl.container.byte_input import ByteInput
from hevcl.container.metadata import ContainerColour, MasteringDisplay, TrackInfo
from hevcl.container.mp4.boxes import EMPTY, box_header, boxes_in, by_type, find_box
from hevcl.container.mp4.limits import check_movie
from hevcl.container.mp4.track_boxes import TrackBoxes, tracks_in
from hevcl.container.shape import UPRIGHT, Crop, Orientation, Size
from hevcl.container.units import Recording
from hevcl.errors import InputError, UnsupportedError

_MAX_HEADER_BYTES = 64 << 20
_MAX_TOP_BOXES = 10_000
_SAMPLE_SIZE_AT = 24
# These boxes only add to the metadata, so a damaged one is no reason to refuse the video.
_DAMAGE = (struct.error, IndexError)
_HEVC_ENTRIES = b"hvc1", b"hev1", b"dvh1", b"dvhe"
_HEIF_BRANDS = {b"mif1", b"mif2", b"msf1", b"heic", b"heix"}
_KINDS_BY_REFERENCE = {b"thmb": "preview", b"auxl": "auxiliary", b"vdep": "depth"}


@dataclass
class Mp4Header:
    fields: dict[int, dict[str, Any]] = field(default_factory=dict)  # Of Metadata, by track id.
    tracks: dict[int, TrackInfo] = field(default_factory=dict)  # Those of HEVC, by id.
    has_fragments: bool = False
    has_whole_tables: bool = False  # no track is damaged, and no fragment adds to their samples
    is_heif: bool = False
    items: memoryview | None = None  # the meta box of a HEIF file
    clip: tuple[int, int] | None = None  # the start and end of a motion photo's MP4 file
    videos: dict[int, TrackBoxes] = field(default_factory=dict)  # in any codec, by id
    following: Recording | None = None  # in a seekable file without fragments
    moov: memoryview = EMPTY
    starts: dict[bytes, int] = field(default_factory=dict)  # of the bodies of the first boxes, by type
    last_box_seen: int = 0  # its offset

    def offset_of(self, box: memoryview) -> int:
        """The offset in the file of a body within the movie box."""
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
        check_movie(data, tracks := tracks_in(header.moov))
        with contextlib.suppress(*_DAMAGE):
            _read_tracks(tracks, header)
    elif ftyp[:4] == b"avif":
        raise InputError(f"{data.name}: is not HEVC but an AVIF (AV1) picture")
    elif b"mini" in top:
        raise UnsupportedError(f"{data.name}: a HEIF file with a minimised header ('mini') is not supported")
    elif b"moof" in top and not header.is_heif:
        raise InputError(f"{data.name}: is an MP4 fragment without its initialisation segment")
    elif b"mdat" in top and not (data.seekable or header.is_heif):
        raise InputError(f"{data.name}: an MP4 file with its index at the end cannot be read from a pipe")
    return header


def is_cut_short(data: ByteInput, box: int = 0) -> bool:
    """Whether the last box of a seekable file reaches past its end. `box` is the offset of any."""
    return data.size is not None and any(
        end > data.size and kind in (b"mdat", b"moof") for kind, _, _, end in _walk(data, data.size, box)
    )


def _walk(data: ByteInput, limit: int, end: int = 0) -> Iterator[tuple[bytes, int, int, int]]:
    """The boxes from `end` on: the type of each, its offset, and the start and end of its body."""
    for _ in range(_MAX_TOP_BOXES):
        if end >= limit or len(head := data.read_fully(end, 16)) < 8:
            return
        kind, skip, size = box_header(head)
        yield kind, end, end + skip, end + (size or limit - end)
        if size < skip:
            return
        end += size


def _top_boxes(data: ByteInput, header: Mp4Header) -> dict[bytes, memoryview]:
    """The first of each, up to the fragments or to another recording. Of a pipe, only its head."""
    top: dict[bytes, memoryview] = {}
    for kind, offset, start, end in _walk(data, data.size or _MAX_HEADER_BYTES):
        header.last_box_seen = offset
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


def _read_tracks(tracks: list[TrackBoxes], header: Mp4Header) -> None:
    movie = by_type(header.moov)
    mvhd, header.has_fragments = movie.get(b"mvhd", EMPTY), b"mvex" in movie
    p, q, _, r, s = struct.unpack_from(">5i", mvhd, 48 if mvhd[0] else 36)
    for track in tracks:
        tkhd, properties = track.tkhd, dict(track.properties)
        (track_id,) = struct.unpack_from(">i", tkhd, 20 if tkhd[0] else 12)
        a, b, _, c, d, *_, across, down = struct.unpack_from(">9i2I", tkhd, 52 if tkhd[0] else 40)
        # The movie's matrix applies after the track's.
        orientation = Orientation.of_matrix(a * p + b * r, a * q + b * s, c * p + d * r, c * q + d * s)
        size = struct.unpack_from(">HH", track.entry, _SAMPLE_SIZE_AT) if properties else (0, 0)
        fields = display_fields(track.properties, size)
        if "crop" in fields and b"pasp" not in properties:  # FFmpeg would compare with the whole picture
            shown = Fraction(across, 1 << 16), Fraction(down, 1 << 16)
            fields["pixel_aspect"] = fields["crop"].pixel_aspect(shown)
        header.fields[track_id] = fields | {"orientation": orientation}
        if track.codec in _HEVC_ENTRIES or b"hvcC" in properties:
            header.tracks[track_id] = _track_info(track, size, header.has_fragments)
        if track.handler in (b"vide", b"pict"):
            header.videos[track_id] = track
    header.has_whole_tables = not header.has_fragments


def _track_info(track: TrackBoxes, size: Size, has_fragments: bool) -> TrackInfo:
    references = [kind for kind, _ in boxes_in(track.references)]
    stsz = track.tables.get(b"stsz") or track.tables.get(b"stz2", EMPTY)
    return TrackInfo(
        kind=next(filter(None, map(_KINDS_BY_REFERENCE.get, references)), "video"),
        size=size if all(size) else None,
        frames=None if has_fragments else int.from_bytes(stsz[8:12]),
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
