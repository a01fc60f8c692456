"""A file object for PyAV, out of which no exception is lost.

What a callback raises under FFmpeg is printed and taken for the end of the file, or crashes PyAV. Catching it
in a function is not enough: Ctrl-C can be raised as the function is entered, before its `try`. So PyAV is
given only methods that are written in C, and they resume a generator that is always within its `try`.
"""

import itertools
import os
import struct
from collections.abc import Callable, Generator
from functools import partial
from typing import Any

from hevcl.container.byte_input import ByteInput
from hevcl.container.demux.scanning import Scanner

_MOVE = struct.Struct("qq")  # an offset, and from where it counts
_NO_MOVE = _MOVE.pack(0, os.SEEK_CUR)


class Cursor:
    """The file object that PyAV reads through.

    It has its own position. Call `check` after each call of PyAV.
    """

    def __init__(self, data: ByteInput, scanner: Scanner | None = None) -> None:
        place = _Place(data, scanner)
        self._failures = place.failures
        # One each: an interrupt as a generator resumes loses what was sent, and so what was asked.
        reader, teller = _serve(place.read, b"", place.failures), _serve(place.tell, -1, place.failures)
        next(reader)
        next(teller)
        self.read, self.tell = reader.send, teller.__next__
        # It only notes the latest move. FFmpeg never counts from the current position, so that is enough.
        self.seek = partial(_MOVE.pack_into, place.move, 0)
        self.seekable = data.seekable.__bool__

    def check(self) -> None:
        if self._failures:
            raise self._failures[0]


class _Place:
    def __init__(self, data: ByteInput, scanner: Scanner | None) -> None:
        self.move = bytearray(_NO_MOVE)
        self.failures: list[BaseException] = []
        self._data, self._scanner, self._position = data, scanner, 0

    def tell(self, _: None = None) -> int:
        (offset, whence), self.move[:] = _MOVE.unpack(self.move), _NO_MOVE
        position: int = offset + (self._position if whence == os.SEEK_CUR else 0)
        if whence == os.SEEK_END:
            join = self._scanner.join() if self._scanner else None
            position += join.end if join else self._data.size or 0
        if position < 0:
            return -1
        self._position = position
        return position

    def read(self, count: int) -> bytes:
        self.tell()
        scanner, position = self._scanner, self._position
        if scanner and (join := scanner.join()) and position >= join.end:
            return b""
        chunk = self._data.read(position, count)
        if scanner:
            scanner.see(position, chunk)
            if join := scanner.join():
                chunk = chunk[: max(join.end - position, 0)]
        self._position += len(chunk)
        return chunk


class _Refusals(itertools.repeat):  # type: ignore[type-arg]
    """What a generator can yield from, for ever, without running Python. Only reads are sent a question."""

    send = b"".__mul__


def _serve(
    answer_to: Callable[[Any], object], refusal: object, failures: list[BaseException]
) -> Generator[object, Any, None]:
    """Answers what is sent, until anything has failed."""
    refusals = _Refusals(refusal)
    try:
        question = yield refusal
        while not failures:
            question = yield answer_to(question)
        yield from refusals
    except GeneratorExit:
        raise
    except BaseException as failure:
        # Python looks for signals only at calls and backward jumps, and leaving a handler can be one.
        failures += [failure]
        yield from refusals
