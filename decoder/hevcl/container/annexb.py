"""The byte stream format (Annex B): NAL units between start codes."""

import io
from typing import NamedTuple

from hevcl.errors import UnsupportedError
from hevcl.limits import MAX_NAL_BYTES

START_CODE = b"\0\0\1"


class PacketInfo(NamedTuple):
    """The container packet that a NAL unit came in."""

    pts_seconds: float | None
    discard: bool  # An edit list hides its picture: decode it, but do not output it.
    keyframe: bool
    # The rest finds the packet again, and splits it as the first time.
    number: int
    pos: int | None
    pts: int | None
    dts: int | None
    size: int
    extradata: bytes
    extradata_is_new: bool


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


class AnnexBSplitter:
    """Splits a byte stream that arrives in chunks. The units do not depend on the chunking.

    Bytes before the first start code are dropped. `offset` is that of the first byte fed.
    """

    def __init__(self, offset: int = 0, packet: PacketInfo | None = None) -> None:
        self._offset = offset
        self._packet = packet
        self._start: int | None = None
        self._body = io.BytesIO()  # unlike a bytearray, it becomes bytes without a copy
        # Zeros after the body are only counted: they may be a start code, or endless padding.
        self._zeros = 0

    def feed(self, chunk: bytes | bytearray | memoryview) -> list[Unit]:
        """Return the units that `chunk` completes. A unit ends when the next start code is seen."""
        carried = min(self._zeros, 2)
        self._zeros -= carried
        data = bytes(carried) + chunk
        offset = self._offset - carried
        self._offset = offset + len(data)

        first, *pieces = data.split(START_CODE)
        self._extend(first)
        if not pieces:
            return []
        units = self.flush()
        last = pieces.pop()
        offset += len(first) + 3
        for piece in pieces:
            body = piece.rstrip(b"\0")
            if len(body) >= 2:
                check_size(len(body), offset)
                units.append(Unit(body, offset, self._packet))
            offset += len(piece) + 3
        self._start = offset
        self._extend(last)
        return units

    def flush(self) -> list[Unit]:
        """End the unfinished unit. Feeding may go on, from the next start code."""
        start, body = self._start, self._body.getvalue()
        self._start, self._body, self._zeros = None, io.BytesIO(), 0
        return [Unit(body, start, self._packet)] if start is not None and len(body) >= 2 else []

    def peek(self, count: int) -> bytes:
        """Up to `count` first bytes of the unfinished unit, as far as they are certain."""
        return bytes(self._body.getbuffer()[:count])

    def _extend(self, piece: bytes) -> None:
        body = piece.rstrip(b"\0")
        if not body:
            self._zeros += len(piece)
            return
        if self._start is not None:
            try:
                check_size(self._body.tell() + self._zeros + len(body), self._start)
            except UnsupportedError:
                self._start, self._body, self._zeros = None, io.BytesIO(), 0
                raise
            self._body.write(bytes(self._zeros))
            self._body.write(body)
        self._zeros = len(piece) - len(body)
