"""An in-order queue, with the scratch memory of the picture that it is working on."""

import time
from typing import Any

import numpy as np
import pyopencl as cl

from hevcl.device import allocations
from hevcl.device.runtime import Runtime
from hevcl.device.storage import upload
from hevcl.device.transfer import Transfer
from hevcl.plan import Plan

# The stage, its event, and its bytes. Kernels leave the bytes to whoever knows the plan.
Command = tuple[str, cl.Event, int]


class Lane:
    """Pictures on different lanes overlap. One thread at a time may use a lane."""

    def __init__(self, runtime: Runtime, transfer: Transfer, timed: bool) -> None:
        self._runtime, self._wraps_plans = runtime, transfer.wraps_plans
        properties = cl.command_queue_properties.PROFILING_ENABLE if timed else 0
        self.queue = cl.CommandQueue(runtime.context, properties=properties)
        # Dropping the event of a copy would wait for it, so whoever takes these keeps them until the end.
        self.commands: list[Command] = []
        self.stamp = 0  # of the last intra launch that used the mailbox
        self._scratch: dict[str, tuple[cl.Buffer, int]] = {}

    def transferred(self, stage: str, event: cl.Event, nbytes: int) -> None:
        self.commands.append((stage, event, nbytes))

    def scratch(self, name: str, nbytes: int) -> cl.Buffer:
        """Device memory that keeps its contents until a larger size is asked for."""
        buffer, size = self._scratch.get(name, (None, 0))
        if buffer is None or size < nbytes:
            buffer = allocations.device_buffer(self._runtime, nbytes)
            self._scratch[name] = buffer, nbytes
        return buffer

    def send_plan(self, plan: Plan) -> Any:
        if self._wraps_plans:
            flags = cl.mem_flags.READ_ONLY | cl.mem_flags.USE_HOST_PTR
            return cl.Buffer(self._runtime.context, flags, hostbuf=plan.data)
        buffer = self.scratch("plan", max(1 << 22, 1 << plan.data.nbytes.bit_length()))
        upload(self, buffer, plan.data)
        return buffer

    def clock_offset(self) -> int:
        """What to add to this device's times to get `perf_counter_ns`. It errs late by a few microseconds."""
        source, target = self.scratch("clock", 64), np.empty(4, np.uint8)
        offsets = []
        for _ in range(12):
            event = cl.enqueue_copy(self.queue, target, source)
            offsets.append(time.perf_counter_ns() - event.profile.end)
        return int(min(offsets))
