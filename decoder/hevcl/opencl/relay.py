"""Lanes that record a picture's commands, and a thread that enqueues them.

A driver takes about as long over a picture's launches as Python takes over all the rest, and
pyopencl holds the GIL meanwhile. This moves the driver's share to another core.
"""

import os
import threading
import time
from array import array
from collections import deque
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from hevcl.native.jit import compile_for
from hevcl.native.memory import Bytes, address_of
from hevcl.opencl import relay_loop as ops
from hevcl.opencl.lane import Kernel, Lane
from hevcl.opencl.loader import loader_function
from hevcl.opencl.runtime import Runtime, device_error
from hevcl.opencl.transfer import Transfer
from hevcl.stages import STAGES

_POLL_SECONDS = 100e-6
_KERNEL_STAGES = (*STAGES, "rgb")
_STAGE_CODES = {stage: code for code, stage in enumerate(_KERNEL_STAGES)}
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
        while not words[ops.ENQUEUED]:
            time.sleep(_POLL_SECONDS)
        if not (status := -words[ops.FAILURE]):
            event: Any = cl.Event.from_int_ptr(words[self.slot])
            while (status := event.get_info(_EXECUTION_STATUS)) > 0:
                time.sleep(_POLL_SECONDS)
        if status:
            raise device_error(status, f"OpenCL status {status}")


class Relay:
    """Downloads have a queue of their own, and are enqueued `lag` pictures after their kernels.

    On NVIDIA, a kernel that waits for another queue's event also waits for all downloads that were
    enqueued before that event. Without the lag, the bus would stand still at each reference picture.
    """

    def __init__(self, runtime: Runtime, timed: bool, lag: int) -> None:
        self.read_queue, self._lag = runtime.new_queue(timed), lag
        functions = np.array([loader_function(name) for name in ops.FUNCTIONS])
        inbox = np.zeros(512, np.int64)
        compile_for(ops.relay_batches, functions, 0, inbox)
        self._reader, self._writer = os.pipe()
        # The thread holds only addresses.
        self._live: set[Batch] = set()
        self._unfinished: deque[Batch] = deque()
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
        self._unsent.append(batch.address + ops.BEGIN)
        self._unfinished.append(batch)
        self._has_news = True
        if len(self._unfinished) > self._lag:
            self._unsent.append(self._unfinished.popleft().address + ops.FINISH)

    def retire(self, batch: Batch) -> None:
        """Call once its commands are done, and nothing will be made to wait for them."""
        self._live.remove(batch)
        self._retiring.append(batch)
        self._unsent.append(batch.address + ops.RETIRE)

    def send(self, awaited: Batch | None = None) -> None:
        """Pass on the batches that were added. Retiring alone is not worth waking the thread.

        The last downloads stay behind only if the caller will wait for an earlier batch.
        """
        if awaited is None or awaited in self._unfinished:
            self._finish_all()
        if self._has_news:
            try:
                os.write(self._writer, self._unsent)
            finally:  # Ctrl-C is heard just after the write, and `close` must not repeat it
                del self._unsent[:]
            self._has_news = False
            while self._retiring and self._retiring[0].words[ops.RETIRED]:
                self._retiring.popleft()

    def close(self) -> None:
        """Returns when all that was added is enqueued, and retired."""
        self._finish_all()
        for batch in list(self._live):
            self.retire(batch)
        self._unsent.append(0)
        os.write(self._writer, self._unsent)
        self._thread.join()
        os.close(self._writer)
        os.close(self._reader)

    def _finish_all(self) -> None:
        while self._unfinished:
            self._unsent.append(self._unfinished.popleft().address + ops.FINISH)
            self._has_news = True


@lru_cache(maxsize=256)
def _value_words(value: bytes) -> tuple[int, ...]:
    return len(value), *array("Q", value + bytes(-len(value) % 8))


class RelayedLane(Lane):
    """Only for explicit copies, and for one thread. The caller keeps all memory alive until it is done.

    A read must be its picture's last command, since it leaves this lane's queue.
    """

    def __init__(self, runtime: Runtime, transfer: Transfer, timed: bool, relay: Relay) -> None:
        super().__init__(runtime, transfer, timed)
        self._relay, self._header = relay, [0] * ops.HEADER_WORDS
        self._header[ops.QUEUE], self._header[ops.READ_QUEUE] = self.queue.int_ptr, relay.read_queue.int_ptr
        self._header[ops.TIMED] = int(timed)
        self._batch, self._words, self._last_start = Batch(), self._header.copy(), 0

    def last_event(self) -> RelayedEvent:
        slot = self._last_start + 2
        self._words[slot] = ops.WANTED
        return RelayedEvent(self._batch, slot)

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
        words, lanes = self._words, kernel.lanes
        start = self._last_start = len(words)
        words += ops.LAUNCH, 0, 0, kernel.handle, _STAGE_CODES[kernel.stage]
        words += groups * lanes, rows, lanes, 1, len(memory), len(after)
        for buffer in memory:
            words.append(0 if buffer is None else buffer.int_ptr)
        for event in after:
            words.append(event.batch.address + 8 * event.slot)
        for value in values:
            words += _value_words(value)
        words[start + 1] = len(words) - start

    def write(self, buffer: cl.Buffer, source: Bytes) -> None:
        self._last_start = len(self._words)
        self._words += ops.WRITE, 6, 0, buffer.int_ptr, len(source), address_of(source)

    def read(self, buffer: cl.Buffer, target: Bytes) -> None:
        words, awaited = self._words, self._last_start + 2
        words[awaited] = ops.WANTED
        words[ops.READ_PLACE] = self._last_start = len(words)
        words += ops.READ, 7, 0, buffer.int_ptr, len(target), address_of(target), awaited

    def clear(self, buffer: cl.Buffer, nbytes: int) -> None:
        self._words += ops.CLEAR, 6, 0, buffer.int_ptr, nbytes, 0

    def flush(self) -> Batch:
        batch, words = self._batch, self._words
        words[ops.LENGTH], words[ops.READ_PLACE] = len(words), words[ops.READ_PLACE] or len(words)
        batch.words = array("Q", words)  # twice as fast as signed words
        batch.address = batch.words.buffer_info()[0]
        self._relay.add(batch)
        self._batch, self._words = Batch(), self._header.copy()
        return batch


def timed_commands(words: "array[int]") -> Iterator[tuple[str, int, int, int]]:
    """Of a timed batch that is retired: each command's stage, start, end and bytes."""
    place = ops.HEADER_WORDS
    while place < len(words):
        code, length, start, end, detail = words[place : place + 5]
        if code == ops.LAUNCH:
            yield _KERNEL_STAGES[detail], start, end, 0
        elif code != ops.CLEAR:
            yield "upload" if code == ops.WRITE else "download", start, end, detail
        place += length
