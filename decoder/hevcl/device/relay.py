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
from typing import Any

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


class RelayedEvent:
    """Stands for the event of a command that may not be enqueued yet."""

    __slots__ = ("_event", "batch", "slot")

    def __init__(self, batch: Batch, slot: int) -> None:
        self.batch, self.slot = batch, slot
        self._event: cl.Event | None = None

    def __del__(self) -> None:
        words = getattr(self.batch, "words", None)
        if words and words[ops.STATUS] != ops.PENDING and words[self.slot] > ops.WANTED:
            self._adopt()  # so that it is released

    def _adopt(self) -> Any:
        if self._event is None:
            self._event = cl.Event.from_int_ptr(self.batch.words[self.slot], retain=False)
        return self._event

    def wait(self) -> None:
        """The driver's own wait would spin, and take a core from the parser."""
        words = self.batch.words
        while words[ops.STATUS] == ops.PENDING:
            time.sleep(_POLL_SECONDS)
        status = words[ops.STATUS]
        while status >= 0 and (status := self._adopt().get_info(_EXECUTION_STATUS)) > 0:
            time.sleep(_POLL_SECONDS)
        if status < 0:
            raise device_error(status, f"OpenCL status {status}")

    def get_profiling_info(self, what: Any) -> int:
        return int(self._adopt().get_profiling_info(what))


class Relay:
    def __init__(self) -> None:
        functions, inbox = np.array([loader_function(name) for name in ops.FUNCTIONS]), np.zeros(1, np.int64)
        compile_for(ops.relay_batches, functions, 0, inbox)
        self._reader, self._writer = os.pipe()
        self._batches: deque[Batch] = deque()  # the thread holds only addresses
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
        self._batches.append(batch)
        self._unsent.append(batch.address)

    def send(self) -> None:
        """Pass on the batches that were added."""
        if self._unsent:
            os.write(self._writer, self._unsent)
            del self._unsent[:]
            batches = self._batches
            while batches and batches[0].words[ops.STATUS] != ops.PENDING:
                batches.popleft()

    def close(self) -> None:
        """Returns when all that was sent is enqueued."""
        os.write(self._writer, bytes(8))
        self._thread.join()
        os.close(self._writer)
        os.close(self._reader)


class RelayedLane(Lane):
    """Only for explicit copies, and for one thread. The caller keeps all memory alive until it is done."""

    def __init__(self, runtime: Runtime, transfer: Transfer, timed: bool, relay: Relay) -> None:
        super().__init__(runtime, transfer, timed)
        self._relay, self._timed = relay, timed
        self._header = [ops.PENDING, 0, self.queue.int_ptr, 0, 0]
        self._begin()

    def _begin(self) -> None:
        self._batch, self._words = Batch(), self._header.copy()
        self._last_slot = 0
        self._last_event: RelayedEvent | None = None

    def _record(self, stage: str, nbytes: int, operation: tuple[int, ...]) -> None:
        self._last_slot, self._last_event = len(self._words) + 2, None
        self._words += operation
        if self._timed:
            self.commands.append((stage, self.last_event(), nbytes))

    def last_event(self) -> Any:
        if self._last_event is None and self._last_slot:
            self._words[self._last_slot] = ops.WANTED
            self._last_event = RelayedEvent(self._batch, self._last_slot)
        return self._last_event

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
