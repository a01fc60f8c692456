"""Lanes that record a picture's commands, and a thread that enqueues them.

A driver takes about as long over a picture's launches as Python takes over all the rest, and
pyopencl holds the GIL meanwhile. This moves the driver's share to another core.
"""

import os
import threading
import time
from array import array
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from hevcl.device import relay_loop as ops
from hevcl.device.allocations import loader_function
from hevcl.device.lane import Kernel, Lane
from hevcl.device.runtime import Runtime, device_error
from hevcl.device.transfer import Transfer
from hevcl.jit import compile_for
from hevcl.memory import Bytes

_POLL_SECONDS = 100e-6
_PADDING = bytes(8)
_EXECUTION_STATUS = cl.event_info.COMMAND_EXECUTION_STATUS


class Batch:
    """One picture's commands. The relay writes into `words`."""

    __slots__ = ("address", "words")

    address: int
    words: "array[int]"


class RelayedEvent(NamedTuple):
    """Stands for the event of a command that may not be enqueued yet. Valid until its batch is retired."""

    batch: Batch
    slot: int

    def wait(self) -> None:
        """The driver's own wait would spin, and take a core from the parser."""
        words = self.batch.words
        while (status := words[ops.STATUS]) == ops.PENDING:
            time.sleep(_POLL_SECONDS)
        if not status:
            event: Any = cl.Event.from_int_ptr(words[self.slot])
            while (status := event.get_info(_EXECUTION_STATUS)) > 0:
                time.sleep(_POLL_SECONDS)
        if status:
            raise device_error(status, f"OpenCL status {status}")


class Relay:
    def __init__(self) -> None:
        functions, inbox = (
            np.array([loader_function(name) for name in ops.FUNCTIONS]),
            np.zeros(512, np.int64),
        )
        compile_for(ops.relay_batches, functions, 0, inbox)
        self._reader, self._writer = os.pipe()
        # The thread holds only addresses.
        self._live: set[Batch] = set()
        self._retiring: deque[Batch] = deque()
        self._has_news = False
        self._unsent = array("q")
        arguments = functions, self._reader, inbox
        self._thread = threading.Thread(
            target=ops.relay_batches, args=arguments, name="hevcl-relay", daemon=True
        )
        self._thread.start()

    @staticmethod
    def is_possible() -> bool:
        return os.name == "posix" and all(map(loader_function, ops.FUNCTIONS))

    def add(self, batch: Batch) -> None:
        self._live.add(batch)
        self._unsent.append(batch.address)
        self._has_news = True

    def retire(self, batch: Batch) -> None:
        """Call once its commands are done, and nothing will be made to wait for them."""
        self._live.remove(batch)
        self._retiring.append(batch)
        self._unsent.append(batch.address + ops.RETIRE)

    def send(self) -> None:
        """Pass on the batches that were added. Retiring alone is not worth waking the thread."""
        if self._has_news:
            os.write(self._writer, self._unsent)
            del self._unsent[:]
            self._has_news = False
            while self._retiring and self._retiring[0].words[ops.RETIRED]:
                self._retiring.popleft()

    def close(self) -> None:
        """Returns when all that was added is enqueued, and retired."""
        for batch in list(self._live):
            self.retire(batch)
        self._unsent.append(0)
        os.write(self._writer, self._unsent)
        self._thread.join()
        os.close(self._writer)
        os.close(self._reader)


class RelayedLane(Lane):
    """Only for explicit copies, and for one thread. The caller keeps all memory alive until it is done."""

    def __init__(self, runtime: Runtime, transfer: Transfer, timed: bool, relay: Relay) -> None:
        super().__init__(runtime, transfer, timed)
        self._relay, self._timed = relay, timed
        self._header = [ops.PENDING, 0, self.queue.int_ptr, int(timed), 0, 0, 0]
        self._begin()

    def _begin(self) -> None:
        self._batch, self._words = Batch(), self._header.copy()
        self._last_slot = 0

    def _record(self, stage: str, nbytes: int, operation: tuple[int, ...]) -> None:
        slot = self._last_slot = len(self._words) + 2
        self._words += operation
        if self._timed:
            self._words[slot] = ops.WANTED
            self.commands.append((stage, slot, nbytes))

    def last_event(self) -> RelayedEvent:
        self._words[self._last_slot] = ops.WANTED
        return RelayedEvent(self._batch, self._last_slot)

    def final_events(self) -> list[Any]:
        return [self.last_event()]

    def launch(
        self,
        kernel: Kernel,
        groups: int,
        rows: int,
        memory: Sequence[Any],
        values: Sequence[bytes] = (),
        after: Sequence[Any] = (),
    ) -> None:
        words, handle, index = self._words, kernel.handle, len(memory)
        words += ops.SET_MEMORY, 4 + index, 0, handle
        words += [0 if argument is None else argument.int_ptr for argument in memory]
        for value in values:
            padded = array("q", value + _PADDING[len(value) % 8 or 8 :])
            words += ops.SET_VALUE, 6 + len(padded), 0, handle, index, len(value), *padded
            index += 1
        operation = ops.LAUNCH, 8 + len(after), 0, handle, groups * kernel.lanes, rows, kernel.lanes, 1
        self._record(kernel.stage, 0, operation)
        for event in after:
            words.append(event.batch.address + 8 * event.slot)

    def write(self, buffer: cl.Buffer, source: Bytes) -> None:
        self._record(
            "upload", len(source), (ops.WRITE, 6, 0, buffer.int_ptr, len(source), source.ctypes.data)
        )

    def read(self, buffer: cl.Buffer, target: Bytes) -> None:
        self._record(
            "download", len(target), (ops.READ, 6, 0, buffer.int_ptr, len(target), target.ctypes.data)
        )

    def clear(self, buffer: cl.Buffer, nbytes: int) -> None:
        self._words += ops.CLEAR, 6, 0, buffer.int_ptr, nbytes, 0

    def flush(self) -> Batch:
        batch, words = self._batch, self._words
        words[ops.LENGTH] = len(words)
        batch.words = array("q", words)
        batch.address = batch.words.buffer_info()[0]
        self._relay.add(batch)
        self._begin()
        return batch
