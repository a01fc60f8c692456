"""Scanners read the same bytes as a demuxer, to find the losses and joins that it does not report."""

from typing import NamedTuple

from hevcl.container.units import Recording

# Break.kind
SPOILED = 0  # data of a packet is wrong or missing
COUNTER_SKIPS = 1  # a new packet starts here, but its counter shows that others are missing
COUNTER_RESTARTS = 2  # the same, from 0 or with notice, as where streams are joined
SKIPPED = 3  # the demuxer finds no packets from here on for a while


class Break(NamedTuple):
    offset: int
    kind: int


class Join(NamedTuple):
    end: int  # of the recording that is being read
    following: Recording


class Scanner:
    """Parses the framing of one container format. It takes the input in order, and ignores other reads."""

    def __init__(self) -> None:
        self.negative_times: dict[int, int] = {}  # timestamps that the demuxer drops, by packet position
        self._offset, self._tail = 0, b""

    def see(self, offset: int, chunk: bytes) -> None:
        wanted = self._offset + len(self._tail) - offset
        if 0 <= wanted < len(chunk):
            data = self._tail + chunk[wanted:]
            used = self._scan(data, self._offset)
            self._offset, self._tail = self._offset + used, data[used:]

    def skip_to(self, offset: int) -> None:
        if offset > self._offset + len(self._tail):
            self._offset, self._tail = offset, b""

    def join(self) -> Join | None:
        """Once it has been seen. The demuxer must read no further."""
        return None

    def is_as_far_as(self, other: "Scanner | None") -> bool:
        return other is None or self._offset >= other._offset

    def breaks(self, stream_id: int) -> list[Break]:
        """The breaks of a stream, in the order of the input. The list grows as more is read."""
        raise NotImplementedError

    def _scan(self, data: bytes, offset: int) -> int:
        """Returns how many bytes it is done with, which may be more than it was given."""
        raise NotImplementedError


class ScanResult(Scanner):
    """What a scanner has found of one stream so far. It can be pickled."""

    def __init__(self, scanner: Scanner, stream_id: int) -> None:
        super().__init__()
        self._offset, self._breaks = scanner._offset, scanner.breaks(stream_id)[:]
        self.negative_times, self.stream_id = scanner.negative_times.copy(), stream_id

    def breaks(self, stream_id: int) -> list[Break]:
        return self._breaks


# Of the pass that leads, with the id of its stream, by where their recording starts.
Scanners = dict[int, tuple[Scanner, int]]
