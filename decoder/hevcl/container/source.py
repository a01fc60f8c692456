"""The input as NAL units, whatever holds them."""

import weakref
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, NamedTuple, Self

from hevcl.container import mp4
from hevcl.container.annexb import CHUNK_BYTES, START_CODE, AnnexBSplitter
from hevcl.container.byte_input import ByteInput, Input
from hevcl.container.metadata import NO_CONTAINER, Metadata
from hevcl.container.photo import PhotoTrack
from hevcl.container.prefetch import Prefetcher
from hevcl.container.sample_table import sample_table
from hevcl.container.sniff import sniff
from hevcl.container.tabled import TabledTrack
from hevcl.container.units import PacketInfo, Unit, UnitBatch
from hevcl.container.watching import Watched
from hevcl.errors import BitstreamError, InputError, UsageError, no_such
from hevcl.limits import MAX_NAL_BYTES
from hevcl.native.shelter import load

if TYPE_CHECKING:
    from hevcl.container.demuxing import ContainerTrack

_FIRST_CHUNK_BYTES = 1 << 16


class Position(NamedTuple):
    """Where `Source.batches` can resume: at a unit of a byte stream, or at a packet of a container."""

    offset: int
    packet: PacketInfo | None = None


class Source:
    """One layer of one HEVC track."""

    def __init__(
        self, data: ByteInput, track: "ContainerTrack | TabledTrack | PhotoTrack | None", layer: int = 0
    ) -> None:
        self._data, self.input_again = data, data.again
        self.photo = track if isinstance(track, PhotoTrack) else None
        self.grid = self.photo.grid if self.photo else None
        self.layer = 0 if self.photo else layer  # of the stream: a photo's alpha is a stream of its own
        self._track = track
        self._was_read = False
        self.name = data.name
        self.size, self.stamp = data.size, data.stamp
        self.seekable = data.seekable
        self.looks = track.looks if track else NO_CONTAINER  # as much of `metadata` as RGB needs
        self.table = track.table if track else None
        if not self.seekable:  # its thread holds the input, and ends when that is closed
            weakref.finalize(self, data.close).atexit = False

    @property
    def metadata(self) -> Metadata:
        return self._track.metadata if self._track else NO_CONTAINER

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

    def watched(self) -> Watched | None:
        """What the pass that leads has found, for `adopt` of another source of this file."""
        track = self._track
        if track is None or isinstance(track, TabledTrack | PhotoTrack) or track.watcher is None:
            return None
        return Watched(track.watcher, track.id)

    def adopt(self, watched: Watched | None) -> None:
        if self._track and not isinstance(self._track, TabledTrack | PhotoTrack):
            self._track.watcher = watched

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


def _noting_shrinkage(batches: Generator[UnitBatch, None, None], data: ByteInput) -> Iterator[UnitBatch]:
    try:
        yield from batches
    except InputError:
        if not data.has_shrunk():
            raise
    if data.has_shrunk():
        cause = f"the file has shrunk from {data.size} bytes since it was opened"
        yield UnitBatch.of((), [BitstreamError(cause, data.shrunk_to)])


def open_source(what: Input | ByteInput, *, track: int | None = None, layer: int = 0) -> Source:
    """Open a path, bytes or a binary file by its content. `track` counts HEVC tracks from 0."""
    if track is not None and (not hasattr(track, "__index__") or track < 0):
        raise UsageError(f"track must be 0 or more, not {track!r}")
    data = what if isinstance(what, ByteInput) else ByteInput(what)
    try:
        kind = sniff(data)
        if kind == "annexb":
            if track:
                raise InputError(f"{data.name}: {no_such('HEVC track', track, 1)}")
            return Source(data, None, layer)
        header = mp4.read_header(data) if kind == "mp4" else mp4.Mp4Header()
        if header.items is None:
            return Source(data, _track_of(data, kind, header, track or 0), layer)
        data = data if data.seekable else data.in_memory(MAX_NAL_BYTES)
        data.stop_keeping()
        return Source(data, PhotoTrack(data, header.items, track or 0, layer))
    except BaseException:
        data.close()
        raise


def _track_of(
    data: ByteInput, kind: str, header: mp4.Mp4Header, track: int
) -> "ContainerTrack | TabledTrack":
    def demux() -> "ContainerTrack":
        # PyAV is slow to import, and a byte stream or a plain MP4 file may need none of it.
        load("hevcl.container.demuxing")
        from hevcl.container.demuxing import ContainerTrack

        return ContainerTrack(data, kind, track, header)

    videos = header.videos if data.seekable else {}
    if len(videos) == 1 and not track:
        ((track_id, boxes),) = videos.items()
        if (table := sample_table(boxes)) and table.is_final:
            data.stop_keeping()
            return TabledTrack(
                data, table, Metadata(kind, colour=mp4.colour_of(boxes), **header.fields[track_id]), demux
            )
    demuxed = demux()
    if (
        demuxed.id in videos
        and (table := sample_table(videos[demuxed.id]))
        and (table := demuxed.edited(table))
    ):
        return TabledTrack(data, table, demuxed.metadata, lambda: demuxed)
    return demuxed
