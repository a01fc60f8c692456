"""The input as NAL units, whatever holds them."""

import math
import re
from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self

from hevcl.container.annexb import CHUNK_BYTES, START_CODE, AnnexBSplitter
from hevcl.container.byte_input import ByteInput, Input
from hevcl.container.joined import JoinedTrack
from hevcl.container.metadata import NO_CONTAINER, Metadata
from hevcl.container.opening import Opened, open_track
from hevcl.container.photo import PhotoTrack
from hevcl.container.prefetch import Prefetcher
from hevcl.container.sniff import sniff
from hevcl.container.units import PacketInfo, Unit, UnitBatch
from hevcl.container.watching import Watched
from hevcl.errors import BitstreamError, InputError, UsageError, no_such

_FIRST_CHUNK_BYTES = 1 << 16
_PROBES, _PROBE_BYTES = 4, 1 << 18
_FIRST_SLICE = re.compile(rb"\x00\x00\x01([\x00-\x2a][\x01-\x07][\x80-\xff])")  # of a base layer's picture
_FIRST_IRAP = 16


class Position(NamedTuple):
    """Where `Source.batches` can resume: at a unit of a byte stream, or at a packet of a container."""

    offset: int
    packet: PacketInfo | None = None


class Source:
    """One layer of one HEVC track."""

    def __init__(self, data: ByteInput, opened: Opened | None, layer: int = 0) -> None:
        track = opened.track if opened else None
        self._data, self.input_again = data, data.again
        self.photo = track if isinstance(track, PhotoTrack) else None
        self.grid = self.photo.grid if self.photo else None
        self.layer = 0 if self.photo else layer  # of the stream: a photo's alpha is a stream of its own
        self._track, self._opened = track, opened
        self._was_read = False
        self.name = data.name
        self.size, self.stamp = data.size, data.stamp
        self.seekable = data.seekable
        self.looks = track.looks if track else NO_CONTAINER  # as much of `metadata` as RGB needs
        self.table = track.table if track else None
        if not self.seekable:  # its thread holds the input, and ends when that is closed
            self._closer = data.closer()

    @property
    def metadata(self) -> Metadata:
        if not self._opened:
            return NO_CONTAINER
        _, track, place, tracks = self._opened
        return replace(track.metadata, track=place, tracks=tracks) if tracks else track.metadata

    def batches(
        self, start: Position | None = None, *, skims: bool = False, leads: bool = False
    ) -> Iterator[UnitBatch]:
        """Iterate from `start`, or from the beginning. Iterators are independent of each other.

        Parameter sets from before `start`, also those of the container's header, do not come again.
        A pass that `skims` needs only the headers of slices. The one that `leads` is ahead of all that start
        midway, which take the container's losses from it.
        """
        if not self.seekable and (self._was_read or start is not None):
            raise InputError(f"{self.name}: a pipe can be read only once, from its start")
        self._was_read = True
        batches: Generator[UnitBatch, None, object]
        if self._track:
            batches = self._track.batches(start.packet if start else None, skims, leads)
        else:
            batches = _byte_stream_batches(self._data, start.offset - len(START_CODE) if start else 0)
        if self.seekable:
            return _noting_shrinkage(batches, self._data)
        AnnexBSplitter().feed(b"")  # compile in this thread, which an exit waits for
        return Prefetcher(batches, self._data.check_open, owner=self)

    def units(self, start: Position | None = None) -> Iterator[Unit]:
        return (unit for batch in self.batches(start) for unit in batch)

    def position_of(self, unit: Unit) -> Position:
        return Position(unit.packet.pos or 0, unit.packet) if unit.packet else Position(unit.offset)

    @cached_property
    def estimated_pictures(self) -> tuple[float, bool]:
        """About how many it has, or infinity, and whether they seem to be all intra. It reads little."""
        if self.photo:
            return (self.grid.columns * self.grid.rows if self.grid else 1), True
        if not (self.seekable and self.size):
            return math.inf, False
        stated = self.metadata
        if stated.frame_count or (stated.duration_seconds and stated.frame_rate):
            return stated.frame_count or float(stated.frame_rate or 0) * (stated.duration_seconds or 0), False
        places = range(0, self.size, max(self.size // _PROBES, _PROBE_BYTES))[:_PROBES]
        probes = [self._data.read_fully(place, _PROBE_BYTES) for place in places]
        kinds = [head[0] >> 1 for probe in probes for head in _FIRST_SLICE.findall(probe)]
        is_intra = bool(kinds) and min(kinds) >= _FIRST_IRAP
        return max(len(kinds), 1) * self.size / max(sum(map(len, probes)), 1), is_intra

    def watched(self) -> dict[int, Watched]:
        """What the pass that leads has found, for `adopt` of another source of this file."""
        return self._track.watched() if isinstance(self._track, JoinedTrack) else {}

    def adopt(self, watched: dict[int, Watched]) -> None:
        if isinstance(self._track, JoinedTrack):
            self._track.adopt(watched)

    def check_open(self) -> None:
        self._data.check_open()

    def close(self) -> None:
        """Release the input. A file object that the caller gave stays open."""
        self._data.close()
        if self._track:
            self._track.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _byte_stream_batches(data: ByteInput, offset: int) -> Generator[UnitBatch, None, None]:
    data.stop_keeping()
    splitter, count = AnnexBSplitter(offset), _FIRST_CHUNK_BYTES
    while chunk := data.read(offset, count):
        offset, count = offset + len(chunk), min(4 * count, CHUNK_BYTES)
        yield splitter.feed(chunk)
    yield splitter.flush()


def _noting_shrinkage(batches: Iterator[UnitBatch], data: ByteInput) -> Iterator[UnitBatch]:
    try:
        yield from batches
    except InputError:
        if not data.has_shrunk():
            raise
    if data.has_shrunk():
        cause = f"the file has shrunk from {data.size} bytes since it was opened"
        yield UnitBatch.of((), [BitstreamError(cause, data.shrunk_to)])


def open_source(what: Input | ByteInput, *, track: int | None = None, layer: int = 0) -> Source:
    """Open a path, bytes or a binary file by its content. `track` is one of `Metadata.tracks`."""
    if track is not None and (not hasattr(track, "__index__") or track < 0):
        raise UsageError(f"track must be 0 or more, not {track!r}")
    data = what if isinstance(what, ByteInput) else ByteInput(what)
    try:
        kind = sniff(data)
        if kind == "annexb":
            if track:
                raise InputError(f"{data.name}: {no_such('HEVC track', track, 1)}")
            return Source(data, None, layer)
        opened = open_track(data, kind, track, layer)
        return Source(opened.data, opened, layer)
    except BaseException:
        data.close()
        raise
