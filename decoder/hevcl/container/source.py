"""The input as NAL units, whatever holds them."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Self

from hevcl.container.annexb import AnnexBSplitter
from hevcl.container.byte_input import ByteInput, Input
from hevcl.container.metadata import Metadata
from hevcl.container.opening import Opened, open_packets
from hevcl.container.prefetch import Prefetcher
from hevcl.container.units import Position, Unit, UnitBatch
from hevcl.errors import BitstreamError, InputError, UsageError

_PROBES, _PROBE_BYTES = 4, 1 << 18
_FIRST_SLICE = re.compile(rb"\x00\x00\x01([\x00-\x2a][\x01-\x07][\x80-\xff])")  # of a base layer's picture
_FIRST_IRAP = 16


class Source:
    """One layer of one HEVC track, from a file or a pipe."""

    def __init__(self, opened: Opened, layer: int = 0) -> None:
        data, track = opened.data, opened.track
        self._data, self._opened, self.track = data, opened, track
        self.layer = 0 if track.holds_one_layer else layer
        self._was_read = False
        self.name, self.size, self.stamp = data.name, data.size, data.stamp
        self.seekable, self.input_again = data.seekable, data.again
        self.display_metadata, self.table = track.display_metadata, track.table
        if not self.seekable:  # its thread holds the input, and ends when that is closed
            self._closer = data.closer()

    @property
    def metadata(self) -> Metadata:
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
        batches = self.track.batches(start, skims, leads)
        if self.seekable:
            return _noting_shrinkage(batches, self._data)
        AnnexBSplitter().feed(b"")  # compile in this thread, which an exit waits for
        return Prefetcher(batches, self._data.check_open, owner=self)

    def units(self, start: Position | None = None) -> Iterator[Unit]:
        return (unit for batch in self.batches(start) for unit in batch)

    def position_of(self, unit: Unit) -> Position:
        return Position.of(unit.packet) if unit.packet else Position(unit.offset)

    @cached_property
    def estimated_pictures(self) -> tuple[float, bool]:
        """About how many it has, or infinity, and whether they seem to be all intra. It reads little."""
        if not (self.seekable and self.size):
            return math.inf, False
        if stated := self.track.stated_pictures():
            return stated
        places = range(0, self.size, max(self.size // _PROBES, _PROBE_BYTES))[:_PROBES]
        probes = [self._data.read_fully(place, _PROBE_BYTES) for place in places]
        kinds = [head[0] >> 1 for probe in probes for head in _FIRST_SLICE.findall(probe)]
        is_intra = bool(kinds) and min(kinds) >= _FIRST_IRAP
        return max(len(kinds), 1) * self.size / max(sum(map(len, probes)), 1), is_intra

    def check_open(self) -> None:
        self._data.check_open()

    def close(self) -> None:
        """Release the input. A file object that the caller gave stays open."""
        self._data.close()
        self.track.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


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
        return Source(open_packets(data, track, layer), layer)
    except BaseException:
        data.close()
        raise
