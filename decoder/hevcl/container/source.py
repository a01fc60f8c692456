"""The input as NAL units, whatever holds them."""

from collections.abc import Generator
from typing import TYPE_CHECKING, NamedTuple, Self

from hevcl.container.annexb import START_CODE, AnnexBSplitter, PacketInfo, Unit
from hevcl.container.byte_input import ByteInput, Input
from hevcl.container.metadata import NO_CONTAINER, Metadata
from hevcl.container.sniff import sniff
from hevcl.errors import BitstreamError, InputError, UsageError

if TYPE_CHECKING:
    from hevcl.container.demuxing import ContainerTrack

__all__ = ["Input", "Metadata", "PacketInfo", "Position", "Source", "Unit", "open_source"]

_CHUNK = 1 << 18


class Position(NamedTuple):
    """Where `Source.units` can resume: at a unit of a byte stream, or at a packet of a container."""

    offset: int
    packet: PacketInfo | None = None


class Source:
    """One HEVC track. Each pass over a damaged container appends what it meets to `faults`."""

    def __init__(self, data: ByteInput, track: "ContainerTrack | None") -> None:
        self._data = data
        self._track = track
        self._was_read = False
        self.name = data.name
        self.size = data.size
        self.seekable = data.seekable
        self.metadata = track.metadata if track else NO_CONTAINER
        self.faults: list[BitstreamError] = []

    def units(
        self, start: Position | None = None, faults: list[BitstreamError] | None = None
    ) -> Generator[Unit, None, None]:
        """Iterate from `start`, or from the beginning. Iterators are independent of each other.

        Parameter sets from before `start`, also those of the container's header, do not come again.
        Damage is appended to `faults`, if given, in place of the source's own list.
        """
        if not self.seekable and (self._was_read or start is not None):
            raise InputError(f"{self.name}: a pipe can be read only once, from its start")
        self._was_read = True
        if self._track:
            return self._track.units(
                start.packet if start else None, self.faults if faults is None else faults
            )
        return self._byte_stream_units(start.offset - len(START_CODE) if start else 0)

    def position_of(self, unit: Unit) -> Position:
        return Position(unit.packet.pos or 0, unit.packet) if unit.packet else Position(unit.offset)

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

    def _byte_stream_units(self, offset: int) -> Generator[Unit, None, None]:
        self._data.stop_keeping()
        splitter = AnnexBSplitter(offset)
        while chunk := self._data.read(offset, _CHUNK):
            offset += len(chunk)
            yield from splitter.feed(chunk)
        yield from splitter.flush()


def open_source(what: Input, *, track: int | None = None) -> Source:
    """Open a path, bytes or a binary file by its content. `track` counts HEVC tracks from 0."""
    if track is not None and (not hasattr(track, "__index__") or track < 0):
        raise UsageError(f"track must be 0 or more, not {track!r}")
    data = ByteInput(what)
    try:
        kind = sniff(data)
        if kind == "annexb":
            if track:
                raise InputError(f"{data.name}: has no HEVC track {track}, only track 0")
            return Source(data, None)
        # PyAV is slow to import, and a byte stream needs none of it.
        from hevcl.container.demuxing import ContainerTrack

        return Source(data, ContainerTrack(data, kind, track or 0))
    except BaseException:
        data.close()
        raise
