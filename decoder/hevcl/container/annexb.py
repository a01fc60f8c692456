"""The byte stream format (Annex B): NAL units between start codes."""

import io
import math

import numpy as np

from hevcl.container.units import NO_UNITS, UNIT, Unit, UnitBatch, check_size
from hevcl.errors import UnsupportedError
from hevcl.native.intrinsics import array_at, load64
from hevcl.native.marks import entry_point
from hevcl.native.records import BYTE, Records, address_of_bytes

START_CODE = b"\0\0\1"
CHUNK_BYTES = 1 << 20  # the most that one call of `feed` takes

_ONES = 0x0101010101010101
_SHORTEST_UNIT = 2
_USUAL_MOST_UNITS = 2048  # in a chunk


@entry_point()
def _find_units(address: int, size: int, offset: int, table: int, capacity: int) -> int:
    """List what lies before the first start code, the units between, and what follows the last one.

    Returns how many there are, which may be more than were listed.
    """
    data, units = array_at(address, size, BYTE), array_at(table, capacity, UNIT)
    count = start = place = 0
    while place <= size:
        if place + 8 <= size:
            word = load64(address + place)
            pairs = word | word >> 8 & 0x00FFFFFFFFFFFFFF  # a byte is 0 if it and the next were
            if ((pairs - _ONES) & ~pairs) >> 7 & _ONES == 0:
                place += 8
                continue
        if place + 3 > size:
            place = size
        elif data[place] or data[place + 1] or data[place + 2] != 1:
            place += 1
            continue
        end = place
        while end > start and data[end - 1] == 0:
            end -= 1
        if count == 0 or place == size or end - start >= _SHORTEST_UNIT:
            unit = units[min(count, capacity - 1)]
            unit.address, unit.size, unit.offset = address + start, end - start, offset + start
            unit.packet = unit.is_hidden = unit.follows_edit = unit.loss = 0
            unit.seconds, unit.duration = math.nan, 0
            count += 1
        start = place = place + 3
    return count


def _units_in(data: bytes, offset: int, capacity: int = _USUAL_MOST_UNITS) -> Records:
    table = np.empty(capacity, UNIT)
    count = _find_units(address_of_bytes(data), len(data), offset, table.ctypes.data, capacity)
    return table[:count] if count <= capacity else _units_in(data, offset, count)


class AnnexBSplitter:
    """Splits a byte stream that arrives in chunks. The units do not depend on the chunking.

    Bytes before the first start code are dropped. `offset` is that of the first byte fed.
    """

    def __init__(self, offset: int = 0) -> None:
        self._offset = offset
        self._start: int | None = None
        self._body = io.BytesIO()  # unlike a bytearray, it becomes bytes without a copy
        # Zeros after the body are only counted: they may be a start code, or endless padding.
        self._zeros = 0

    def feed(self, chunk: bytes) -> UnitBatch:
        """Return the units that `chunk` completes. A unit ends when the next start code is seen."""
        carried = min(self._zeros, 2)
        self._zeros -= carried
        data = bytes(carried) + chunk
        offset = self._offset - carried
        self._offset = offset + len(data)

        table = _units_in(data, offset)
        count = len(table)
        sizes = table["size"]
        self._extend(data, 0, int(sizes[0]))
        if count == 1:
            return NO_UNITS
        carried_over, start = self._finish(), int(table["offset"][count - 1])
        self._start = start
        self._extend(data, start - offset, int(sizes[count - 1]))
        if carried_over:
            first = table[0]
            first["address"], first["size"] = address_of_bytes(carried_over.data), len(carried_over.data)
            first["offset"] = carried_over.offset
        return UnitBatch(table[0 if carried_over else 1 : count - 1], (data, carried_over))

    def flush(self) -> UnitBatch:
        """End the unfinished unit. Feeding may go on, from the next start code."""
        return UnitBatch.of([unit]) if (unit := self._finish()) else NO_UNITS

    def peek(self, count: int) -> bytes:
        """Up to `count` first bytes of the unfinished unit, as far as they are certain."""
        return bytes(self._body.getbuffer()[:count])

    def _finish(self) -> Unit | None:
        start, body = self._start, self._body.getvalue()
        self._start, self._body, self._zeros = None, io.BytesIO(), 0
        return Unit(body, start) if start is not None and len(body) >= _SHORTEST_UNIT else None

    def _extend(self, data: bytes, start: int, size: int) -> None:
        """Add `size` bytes to the body. The rest of the data counts as zeros, unless a start code follows."""
        if size and self._start is not None:
            try:
                check_size(self._body.tell() + self._zeros + size, self._start)
            except UnsupportedError:
                self._finish()
                raise
            self._body.write(bytes(self._zeros))
            self._body.write(memoryview(data)[start : start + size])
        self._zeros = (0 if size else self._zeros) + len(data) - start - size


def split_whole(data: bytes, offset: int = 0) -> list[Unit]:
    """All units of a byte stream that is at hand."""
    units = []
    for start, size in _units_in(data, offset)[["offset", "size"]][1:].tolist():
        check_size(size, start)
        if size >= _SHORTEST_UNIT:
            units.append(Unit(data[start - offset : start - offset + size], start))
    return units
