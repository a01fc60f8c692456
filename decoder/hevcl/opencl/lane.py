"""An in-order queue, with the scratch memory of the picture that it is working on."""

import struct
import threading
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from hevcl.opencl import allocations
from hevcl.opencl.runtime import Runtime, new_kernel
from hevcl.opencl.storage import Channel
from hevcl.opencl.transfer import Transfer
from hevcl.plan.records import Plan

Command = tuple[str, cl.Event, int]  # with its stage and its bytes

_NULL = struct.pack("P", 0)  # pyopencl before 2026.1.3 refuses None


class Kernel:
    """A kernel with its stage and group size. Lanes may share one."""

    def __init__(self, program: cl.Program, name: str, stage: str, lanes: int) -> None:
        self.stage, self.lanes = stage, lanes
        self.lock = threading.Lock()
        self._program, self._name = program, name
        self._instances: dict[tuple[bool, ...], tuple[cl.Kernel, list[Any]]] = {}
        self.handle = self.instance(())[0].int_ptr

    def instance(self, svm_arguments: tuple[bool, ...]) -> tuple[cl.Kernel, list[Any]]:
        """A kernel object, and the arguments that it has.

        NVIDIA refuses a launch once an argument has changed to or from an SVM pointer.
        """
        if svm_arguments not in self._instances:
            kernel = new_kernel(self._program, self._name)
            self._instances[svm_arguments] = kernel, [object()] * kernel.num_args
        return self._instances[svm_arguments]


class Lane(Channel):
    """Pictures on different lanes overlap. One thread at a time may use a lane."""

    def __init__(self, runtime: Runtime, transfer: Transfer, timed: bool) -> None:
        self._runtime, self._wraps_plans = runtime, transfer.wraps_plans
        self._uses_svm = transfer.name == "svm"
        self.queue = runtime.new_queue(timed)
        # Dropping the event of a copy would wait for it, so whoever takes these keeps them until the end.
        self.commands: list[Command] = []
        self.stamp = 0  # of the last intra launch that used the mailbox
        self._scratch: dict[str, tuple[cl.Buffer, int]] = {}

    def transferred(self, stage: str, event: cl.Event, nbytes: int) -> None:
        self.commands.append((stage, event, nbytes))

    def launch(
        self,
        kernel: Kernel,
        groups: int,
        rows: int,
        memory: Sequence[Any],
        values: Sequence[bytes] = (),
        after: Sequence[Any] = (),
    ) -> None:
        """The arguments are `memory`, where None is null, and then `values`. `after` lists events."""
        pattern = tuple(isinstance(argument, cl.SVMPointer) for argument in memory) if self._uses_svm else ()
        sizes = (groups * kernel.lanes, rows), (kernel.lanes, 1)
        with kernel.lock:
            instance, known = kernel.instance(pattern)
            for index, argument in enumerate((*memory, *values)):
                if argument is not known[index]:
                    instance.set_arg(index, _NULL if argument is None else argument)
                    known[index] = argument
            event = cl.enqueue_nd_range_kernel(self.queue, instance, *sizes, None, after or None)
        self.commands.append((kernel.stage, event, 0))

    def clear(self, buffer: cl.Buffer, nbytes: int) -> None:
        cl.enqueue_fill_buffer(self.queue, buffer, np.zeros(1, np.uint32), 0, nbytes)

    def last_event(self) -> Any:
        """Of this picture's latest command, or None."""
        return self.commands[-1][1] if self.commands else None

    def final_events(self) -> list[Any]:
        """What to wait for until this picture is complete.

        Not only the last: a map that has nothing to copy may end before the kernels ahead of it.
        """
        return [event for _, event, _ in reversed(self.commands)]

    def flush(self) -> Any:
        """End a picture's commands."""
        self.queue.flush()

    def scratch(self, name: str, nbytes: int) -> cl.Buffer:
        """Device memory that keeps its contents until a larger size is asked for."""
        buffer, size = self._scratch.get(name, (None, 0))
        if buffer is None or size < nbytes:
            buffer = allocations.device_buffer(self._runtime, nbytes)
            self._scratch[name] = buffer, nbytes
        return buffer

    def send_plan(self, plan: Plan) -> Any:
        if self._wraps_plans:
            # OpenCL forbids two buffers over the same memory, so a block keeps one for all its plans.
            # The probe has seen that kernels read what the host writes to such a buffer.
            block, flags = plan.block, cl.mem_flags.READ_ONLY | cl.mem_flags.USE_HOST_PTR
            if block.wrapper is None:
                block.wrapper = cl.Buffer(self._runtime.context, flags, hostbuf=block.memory)
            return block.wrapper
        buffer = self.scratch("plan", max(1 << 22, 1 << plan.data.nbytes.bit_length()))
        self.write(buffer, plan.data)
        return buffer

    def clock_offset(self) -> int:
        """What to add to this device's times to get `perf_counter_ns`. It errs a few microseconds late."""
        source, target = self.scratch("clock", 64), np.empty(4, np.uint8)
        offsets = []
        for _ in range(12):
            event = cl.enqueue_copy(self.queue, target, source)
            offsets.append(time.perf_counter_ns() - event.profile.end)
        return int(min(offsets))
