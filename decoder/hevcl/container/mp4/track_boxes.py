"""The boxes of each track of a movie box (ISO/IEC 14496-12, 8.3 to 8.7), found once for all their readers."""

from typing import Any

import numpy as np

from hevcl.container.mp4.boxes import EMPTY, boxes_in, by_type, find_box
from hevcl.native.records import Records

_VISUAL_SAMPLE_ENTRY_BYTES = 78
_EDIT_BY_VERSION = np.dtype(">u4,>i4,>i4"), np.dtype(">u8,>i8,>i4")


class TrackBoxes:
    """A missing box is empty, and a table has as many rows as are really there.

    Attributes:
        tables: The boxes of the sample table, by type.
        codec, entry: The type and the body of the first sample entry.
        properties: The boxes within that entry, in their order. ICC profiles are left out.
        edits: Rows of a length in the movie's ticks, a start in the track's, and a rate.
    """

    def __init__(self, trak: memoryview, mvhd: memoryview) -> None:
        own = by_type(trak)
        media = by_type(own.get(b"mdia", EMPTY))
        self.tkhd, self.references = own.get(b"tkhd", EMPTY), own.get(b"tref", EMPTY)
        self.handler = bytes(media.get(b"hdlr", EMPTY)[8:12])
        self.timescale, self.movie_timescale = _timescale(media.get(b"mdhd", EMPTY)), _timescale(mvhd)
        self.tables = by_type(find_box(media.get(b"minf", EMPTY), b"stbl"))
        self.codec, self.entry = next(boxes_in(self.tables.get(b"stsd", EMPTY)[8:]), (b"", EMPTY))
        within = boxes_in(self.entry[_VISUAL_SAMPLE_ENTRY_BYTES:])
        self.properties = [(kind, body) for kind, body in within if kind != b"colr" or body[:3] == b"ncl"]
        elst = find_box(own.get(b"edts", EMPTY), b"elst")
        self.edits = rows_of(elst, _EDIT_BY_VERSION[any(elst[:1])])
        self.has_whole_edits = len(self.edits) == int.from_bytes(elst[4:8])

    def property_of(self, kind: bytes) -> bytes:
        return bytes(dict(self.properties).get(kind, b""))

    def listed_sizes(self) -> Records:
        """The sizes of its samples. There are none if all have one size."""
        stsz = self.tables.get(b"stsz", EMPTY)
        return np.empty(0, ">u4") if any(stsz[4:8]) else rows_of(stsz[4:], np.dtype(">u4"))


def tracks_in(moov: memoryview) -> list[TrackBoxes]:
    mvhd = find_box(moov, b"mvhd")
    return [TrackBoxes(body, mvhd) for kind, body in boxes_in(moov) if kind == b"trak"]


def rows_of(box: memoryview, row: np.dtype[Any]) -> Records:
    return np.frombuffer(box[8:], row, min(int.from_bytes(box[4:8]), len(box[8:]) // row.itemsize))


def _timescale(header: memoryview) -> int:
    return int.from_bytes(header[20:24] if any(header[:1]) else header[12:16])
