"""Runs render.cl for several finished pictures, on a queue of its own."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hevcl.native.intrinsics import array_at, field_address, record_at
from hevcl.native.marks import entry_point
from hevcl.native.memory import Bytes, page_aligned, round_up
from hevcl.native.process import spare_in_children
from hevcl.native.records import INT64, address, new, record, words
from hevcl.opencl import calls
from hevcl.opencl.allocations import device_buffer, pinned
from hevcl.opencl.calls import CHANNEL, DOWNLOAD, note_status
from hevcl.opencl.channel import Channel
from hevcl.opencl.runtime import check_status
from hevcl.opencl.storage import copy
from hevcl.plan.layout import Layout
from hevcl.stages import order
from hevcl.stages.device.conversion import DeviceConversion
from hevcl.stages.device.kernels import Kernels
from hevcl.stages.device.launches import KERNEL, render
from hevcl.stages.placement import Placement

STAGED_BYTES = 16 << 20  # that one download should not pass, and that an idle painter may keep
_MOST_IDLE = 16

_JOB = record(
    **words("channel kernel strokes count"),
    **words("acquire release"),  # of cl_khr_external_memory, if another API shares the target
    **words("host nbytes"),  # of a download
    operands=order.OPERANDS,
)


class Stroke(NamedTuple):
    frame: int  # a kernel argument
    conversion: DeviceConversion
    slot: int


@entry_point()
def _paint(address: int) -> None:
    """It waits for the device, so that no exception can free memory under a kernel."""
    job = record_at(address, _JOB)
    channel, o, strokes = (
        record_at(job.channel, CHANNEL),
        job.operands,
        array_at(job.strokes, 3 * job.count, INT64),
    )
    target = field_address(o, "batch")
    if job.acquire:
        note_status(channel, calls.hand_over(job.acquire, channel.queue, 1, target, 0, 0, 0))
    for at in range(0, len(strokes), 3):
        o.frame, o.conversion, o.slot = strokes[at], strokes[at + 1], strokes[at + 2]
        render(channel, record_at(job.kernel, KERNEL), o)
    if job.release:
        note_status(channel, calls.hand_over(job.release, channel.queue, 1, target, 0, 0, 0))
    if job.nbytes:
        copy(channel, DOWNLOAD, o.batch, job.host, 0, job.nbytes)
    calls.finish(channel)


class Painter:
    """Get one from `painter_for`."""

    def __init__(self, placement: Placement, layout: Layout) -> None:
        assert placement.runtime and placement.tuning
        spare_in_children(self)
        self._runtime, self._channel = placement.runtime, Channel(placement.runtime)
        uses_svm = placement.transfer_name == "svm"
        self._kernels = Kernels(self._runtime, layout, placement.tuning, [order.RENDER], uses_svm)
        kernel = self._kernels.table[order.RENDER :].ctypes.data
        self._job = new(_JOB, channel=self._channel.address, kernel=kernel)
        self.staged: Bytes = np.empty(0, np.uint8)

    def paint(
        self, strokes: Sequence[Stroke], target: int, handover: tuple[int, int] = (0, 0), nbytes: int = 0
    ) -> None:
        job = self._job
        table = np.array(
            [(frame, address(conversion.record), slot) for frame, conversion, slot in strokes], INT64
        )
        job.strokes, job.count, job.operands.batch = table.ctypes.data, len(table), target
        (job.acquire, job.release), job.nbytes = handover, nbytes
        _paint(address(job))
        check_status(self._channel.state.status)

    def paint_and_download(self, strokes: Sequence[Stroke]) -> Bytes:
        """Their slots count from 0. The result is valid until the next call."""
        nbytes = len(strokes) * strokes[0].conversion.record.nbytes
        if nbytes > len(self.staged):
            room = round_up(nbytes, 1 << 20)
            self._target = device_buffer(self._runtime, room)
            self.staged = page_aligned(room) if self._runtime.is_cpu else pinned(self._runtime, room)
            self._job.host = self.staged.ctypes.data
        self.paint(strokes, self._target.int_ptr, nbytes=nbytes)
        return self.staged[:nbytes]


_idle: dict[object, list[Painter]] = {}


@contextlib.contextmanager
def painter_for(placement: Placement, layout: Layout) -> Iterator[Painter]:
    """Making one takes longer than a small clip's decoding, so they are kept."""
    kind = (
        placement.runtime,
        placement.tuning,
        placement.transfer_name == "svm",
        layout.format,
        len(layout.planes),
    )
    idle = _idle.setdefault(kind, [])
    try:
        painter = idle.pop()
    except IndexError:
        painter = Painter(placement, layout)
    yield painter
    if len(idle) < _MOST_IDLE and len(painter.staged) <= STAGED_BYTES:
        idle.append(painter)
