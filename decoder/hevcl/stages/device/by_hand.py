"""Launches kernels one by one from Python, through the compiled code that the engine uses."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from hevcl.entropy.intra_waves import order_in_waves
from hevcl.errors import DeviceError
from hevcl.native.memory import page_aligned
from hevcl.native.records import INT32, address, at, new
from hevcl.opencl.allocations import device_buffer
from hevcl.opencl.calls import COMMAND, LOG
from hevcl.opencl.channel import Channel
from hevcl.opencl.runtime import Runtime
from hevcl.plan.layout import Layout
from hevcl.plan.records import HEADER, INTRA_RUN, REFERENCE_SLOTS, Plan
from hevcl.stages import order
from hevcl.stages.device.kernels import Kernels
from hevcl.stages.device.launches import UNSET, launch
from hevcl.stages.device.program import transform_matrices
from hevcl.stages.device.tuning import CPU_GROUPS, IntraSchedule, Tuning

DECODING = [each for each in range(order.RGB) if each != order.KEEP_BORDER]

_TILE_BYTES = 3 * 4 * (32 * 33 + 16)  # a group's tiles in transform.cl, when they lie in global memory


def plan_for(tuning: Tuning, plan: Plan) -> Plan:
    """For waves, a copy that has them, of a plan in decoding order. Otherwise the plan itself."""
    if tuning.intra_schedule != IntraSchedule.BY_WAVE:
        return plan
    end, count = len(plan.data), plan.header.intra_blocks_count
    data = page_aligned(end + count * (INTRA_RUN.itemsize + INT32.itemsize))
    data[:end] = plan.data
    header = at(data.ctypes.data, HEADER)
    header.intra_runs_offset, header.waves_offset = end, end + count * INTRA_RUN.itemsize
    header.nbytes = len(data)
    order_in_waves(data.ctypes.data, 0, 0)
    return Plan(data)


class Command(NamedTuple):
    activity: str
    nbytes: int
    event: Any


class Launcher:
    """A queue and the maps for one layout. It keeps each buffer that it has launched a kernel on."""

    def __init__(self, runtime: Runtime, layout: Layout, kernels: Kernels, timed: bool = False) -> None:
        self._runtime, self._kernels, self._channel = runtime, kernels, Channel(runtime, timed)
        self._log, self._kept = new(LOG), set[cl.Buffer]()
        self._channel.state.log = address(self._log) if timed else 0
        kernels.table["arguments"] = UNSET  # a freed buffer's handle may come again
        self.edges, self.motion = (self.upload(np.full(n * layout.map_entries, -1, "i1")) for n in (2, 4))
        self._mailbox = device_buffer(runtime, layout.mailbox_bytes)
        self._operands = new(
            order.OPERANDS,
            edges=self.edges.int_ptr,
            motion=self.motion.int_ptr,
            mailbox=self._mailbox.int_ptr,
            mailbox_bytes=self._mailbox.size,
        )

    def upload(self, array: np.ndarray) -> cl.Buffer:
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        return cl.Buffer(self._runtime.context, flags, hostbuf=array)

    def write(self, buffer: cl.Buffer, array: np.ndarray) -> None:
        cl.enqueue_copy(self._channel.queue, buffer, array)

    def download(self, buffer: cl.Buffer) -> np.ndarray:
        array = np.empty(buffer.size, np.uint8)
        cl.enqueue_copy(self._channel.queue, array, buffer)
        self.finish()
        return array

    def make_room_for_tiles(self, transform_blocks: int) -> None:
        """A transform that does without local memory has its tiles behind the matrices."""
        groups = max(transform_blocks, CPU_GROUPS)
        room = np.zeros(groups * _TILE_BYTES, np.uint8)
        self._matrices = self.upload(np.concatenate([transform_matrices().view(np.uint8).ravel(), room]))
        self._kernels.state.matrices = self._matrices.int_ptr

    def launch(
        self,
        operation: int,
        header: Plan | None = None,
        references: Sequence[cl.Buffer | None] = (),
        conversion: order.CONVERSION | None = None,
        strip: tuple[int, int] = (0, 0),
        **buffers: cl.Buffer,
    ) -> None:
        """`header` is the plan on the host. The buffers have the names of OPERANDS."""
        operands = self._operands
        operands.operation, operands.header = operation, header.data.ctypes.data if header else 0
        operands.top, operands.bottom = strip
        operands.conversion = 0 if conversion is None else address(conversion)
        handles = [reference.int_ptr if reference else 0 for reference in references]
        operands.references[:] = handles + [0] * (REFERENCE_SLOTS - len(handles))
        for name in ("plan", "residuals", "target", "frame", "rgb"):
            setattr(operands, name, buffers[name].int_ptr if name in buffers else 0)
        self._kept.update(buffers.values(), filter(None, references))
        launch(self._channel.address, self._kernels.address, address(operands))  # type: ignore[arg-type]

    def finish(self) -> None:
        self._channel.finish()
        if self._kernels.alarm[0]:
            raise DeviceError(order.GAVE_UP_WAITING)

    def take_commands(self) -> list[Command]:
        """Of a timed launcher, since the last call. They have ended."""
        self.finish()
        rows = [at(self._log.address + n * COMMAND.itemsize, COMMAND) for n in range(self._log.count)]
        self._log.count = 0
        return [
            Command(order.ACTIVITIES[row.stage], row.nbytes, cl.Event.from_int_ptr(row.event, retain=False))
            for row in rows
        ]
