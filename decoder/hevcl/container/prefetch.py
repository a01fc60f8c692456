"""Reads a pipe in a thread of its own, so that no finished frame ever waits for input."""

import _thread
import queue
from collections import deque
from collections.abc import Callable, Generator, Iterable
from typing import Self

from hevcl.container.units import UnitBatch
from hevcl.errors import UsageError
from hevcl.native.process import Origin, leave_if_exiting

_BATCHES_AHEAD = 32
_PATIENCE_SECONDS = 0.05  # between two looks at whether the input is closed


class Prefetcher:
    """The batches of a generator. Only they, and its end or exception, cross over from the thread.

    It keeps `owner` alive, whose end closes the input. The thread must not.
    """

    def __init__(
        self, batches: Generator[UnitBatch, None, object], check_open: Callable[[], None], owner: object
    ) -> None:
        self._check_open, self._owner, self._origin = check_open, owner, Origin()
        self._arrived: queue.SimpleQueue[UnitBatch | BaseException] = queue.SimpleQueue()
        self._room: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._put_back: deque[UnitBatch] = deque()
        self._end: BaseException | None = None
        # One call, where `threading.Thread.start` has steps that Ctrl-C could come between.
        _thread.start_new_thread(_read, (batches, self._arrived, self._room, check_open))

    def is_ready(self) -> bool:
        """Whether `next` would return at once."""
        return bool(self._put_back or self._end or not self._arrived.empty())

    def put_back(self, batches: Iterable[UnitBatch]) -> None:
        self._put_back.extend(batches)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> UnitBatch:
        if self._put_back:
            return self._put_back.popleft()
        if self._origin.is_inherited:
            raise UsageError("reading began before a fork, which stops its thread; open the video again")
        while self._end is None:
            try:
                item = self._arrived.get(timeout=_PATIENCE_SECONDS)
            except queue.Empty:
                self._check_open()
                leave_if_exiting()
                continue
            if isinstance(item, UnitBatch):
                self._room.put(None)
                return item
            self._end = item
        if isinstance(self._end, StopIteration):
            raise StopIteration  # the kept one's traceback would hold the callers' pictures in a cycle
        raise self._end


def _read(
    batches: Generator[UnitBatch, None, object],
    arrived: "queue.SimpleQueue[UnitBatch | BaseException]",
    room: "queue.SimpleQueue[None]",
    check_open: Callable[[], None],
) -> None:
    ahead = 0
    try:
        for batch in batches:
            arrived.put(batch)
            ahead += 1
            while ahead >= _BATCHES_AHEAD:
                try:
                    room.get(timeout=_PATIENCE_SECONDS)
                    ahead -= 1
                except queue.Empty:
                    check_open()
        arrived.put(StopIteration())
    except BaseException as error:
        arrived.put(error)
    finally:
        batches.close()
