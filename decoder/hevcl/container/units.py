"""NAL units, one by one for Python and in batches for compiled code."""

import ctypes
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hevcl.errors import BitstreamError, UnsupportedError
from hevcl.limits import MAX_NAL_BYTES
from hevcl.native.records import (
    Record,
    Records,
    address_of_bytes,
)


class UNIT(Record):
    """A NAL unit in memory, with what its packet says of it.

    `seconds` is NaN without a timestamp. An edit list can hide a picture: it is decoded, but not output. Of a
    slice that is wanted for its header alone, the last bytes may be unread, and then are not in `size`.
    `packet` is the number of the container's packet, or 0 in a bare stream.
    """

    address: int
    size: int
    offset: int
    packet: int
    is_hidden: int
    follows_edit: int
    loss: int
    seconds: float
    duration: float


# Flags of a loss
IS_DAMAGED = 1  # the packet's own data
FOLLOWS_LOSS = 2  # whole pictures may be missing before it; of its units, only the first says so
IS_NEWS = 4  # the caller is to hear of it, even if no frame is harmed


class Recording(NamedTuple):
    """One of those that are joined in an input."""

    start: int
    stream_id: int | None = None  # of the track that goes on in it, if the container tells


FIRST_RECORDING = Recording(0)


class PacketInfo(NamedTuple):
    """The container packet that a NAL unit came in."""

    pts_seconds: float | None
    duration_seconds: float  # 0 if it is not known
    loss: int
    follows_edit: bool  # an edit list goes on from here; of its units, only the first says so
    discard: bool
    keyframe: bool
    # The rest finds the packet again, and splits it as the first time.
    number: int
    pos: int | None
    pts: int | None
    dts: int | None
    size: int
    extradata: bytes
    extradata_is_new: bool
    recording: Recording = FIRST_RECORDING


class Position(NamedTuple):
    """Where `Source.batches` can resume: at a unit of a byte stream, or at a packet of a container."""

    offset: int
    packet: PacketInfo | None = None

    @classmethod
    def of(cls, packet: PacketInfo) -> "Position":
        return cls(packet.pos or 0, packet)


class Unit(NamedTuple):
    """A NAL unit with its header and emulation prevention bytes, and without trailing zeros."""

    data: bytes
    offset: int  # Of the header's first byte. In a container it may be only near.
    packet: PacketInfo | None = None


def check_size(size: int, offset: int) -> None:
    if size > MAX_NAL_BYTES:
        raise UnsupportedError(
            f"the NAL unit at byte {offset} is larger than the limit of {MAX_NAL_BYTES >> 20} MiB"
        )


class UnitBatch:
    """Consecutive units, of whole packets. `table` points into `owners`.

    `faults` is damage that the container showed within the first unit's packet, or before it.
    """

    def __init__(
        self,
        table: Records,
        owners: object,
        packets: Sequence[PacketInfo | None] = (),
        faults: Sequence[BitstreamError] = (),
    ) -> None:
        self.table, self._owners, self.packets, self.faults = table, owners, packets, faults

    @classmethod
    def of(cls, units: Sequence[Unit], faults: Sequence[BitstreamError] = ()) -> "UnitBatch":
        table, packets = np.empty(len(units), UNIT), [unit.packet for unit in units]
        table["address"] = [address_of_bytes(unit.data) for unit in units]
        table["size"], table["offset"] = [len(unit.data) for unit in units], [unit.offset for unit in units]
        table["packet"] = [packet.number if packet else 0 for packet in packets]
        table["is_hidden"] = [bool(packet and packet.discard) for packet in packets]
        table["seconds"] = [p.pts_seconds if p and p.pts_seconds is not None else math.nan for p in packets]
        table["duration"] = [packet.duration_seconds if packet else 0 for packet in packets]
        table["loss"] = table["follows_edit"] = 0
        for at, packet in enumerate(packets):
            if packet and (packet.loss or packet.follows_edit):
                is_first = not at or packets[at - 1] is not packet
                table["loss"][at] = packet.loss if is_first else packet.loss & IS_DAMAGED
                table["follows_edit"][at] = packet.follows_edit and is_first
        return cls(table, units, packets, faults)

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, index: int) -> Unit:
        address, size, offset, *_ = self.table.item(index)
        return Unit(ctypes.string_at(address, size), offset, self.packets[index] if self.packets else None)

    def outline(self, index: int) -> Unit:
        """The unit without its data."""
        return Unit(b"", int(self.table["offset"][index]), self.packets[index] if self.packets else None)

    def units_before(self, index: int) -> int:
        """Within its packet."""
        first, packet = index, self.packets[index] if self.packets else None
        while packet and first and self.packets[first - 1] == packet:
            first -= 1
        return index - first

    def __iter__(self) -> Iterator[Unit]:
        return map(self.__getitem__, range(len(self)))

    def first(self, count: int) -> "UnitBatch":
        return UnitBatch(self.table[:count], self._owners, self.packets[:count], self.faults)

    def after(self, count: int) -> "UnitBatch":
        return UnitBatch(self.table[count:], self._owners, self.packets[count:], self.faults)


class Tally:
    """Counts the bytes of a stream as stored: a container's packets, or all of a bare stream."""

    def __init__(self) -> None:
        self.nbytes = 0

    def sizes(self, batch: UnitBatch) -> Records:
        """What each unit adds. Start codes go to their units, and a packet's lengths to its first."""
        table = batch.table
        if not (batch.packets and batch.packets[0]):
            sizes = np.diff(table["offset"] + table["size"], prepend=self.nbytes)
        else:
            sizes, previous = np.zeros(len(table), np.int64), None
            for place, (packet, size) in enumerate(zip(batch.packets, table["size"].tolist(), strict=True)):
                if packet and packet != previous:
                    first, previous, sizes[place] = place, packet, packet.size
                else:
                    sizes[place] = size
                    sizes[first] -= size
        self.nbytes += int(sizes.sum())
        return sizes

    def counting(self, batches: Iterator[UnitBatch]) -> Iterator[UnitBatch]:
        for batch in batches:
            self.sizes(batch)
            yield batch


NO_UNITS = UnitBatch.of(())
