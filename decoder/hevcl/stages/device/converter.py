"""Launches the conversion to RGB for several finished pictures of a batch, on a queue of its own."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hevcl.native.intrinsics import array_at, field_address, record_at
from hevcl.native.marks import entry_point
from hevcl.native.memory import Bytes, page_aligned, round_up
from hevcl.native.process import spare_in_children
from hevcl.native.records import INT64, Record, address, new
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
from hevcl.stages.device.launches import KERNEL, to_rgb
from hevcl.stages.placement import Placement

STAGED_BYTES = 16 << 20  # that one download should not pass, and that an idle converter may keep
_MOST_IDLE = 16


class _JOB(Record):
    channel: int
    kernel: int
    inputs: int
    count: int
    acquire: int  # of cl_khr_external_memory, if another API shares the target
    release: int
    host: int
    nbytes: int  # of a download
    operands: order.OPERANDS


class Input(NamedTuple):
    """One picture, and its place in the batch."""

    frame: int  # a kernel argument
    conversion: DeviceConversion
    slot: int


@entry_point()
def _convert(address: int) -> None:
    """It waits for the device, so that no exception can free memory under a kernel."""
    job = record_at(address, _JOB)
    channel, o, inputs = (
        record_at(job.channel, CHANNEL),
        job.operands,
        array_at(job.inputs, 3 * job.count, INT64),
    )
    target = field_address(o, "batch")
    if job.acquire:
        note_status(channel, calls.hand_over(job.acquire, channel.queue, 1, target, 0, 0, 0))
    for at in range(0, len(inputs), 3):
        o.frame, o.conversion, o.slot = inputs[at], inputs[at + 1], inputs[at + 2]
        to_rgb(channel, record_at(job.kernel, KERNEL), o)
    if job.release:
        note_status(channel, calls.hand_over(job.release, channel.queue, 1, target, 0, 0, 0))
    if job.nbytes:
        copy(channel, DOWNLOAD, o.batch, job.host, 0, job.nbytes)
    calls.finish(channel)


class Converter:
    """A queue and a kernel that convert pictures to RGB. Get one from `converter_for`."""

    def __init__(self, placement: Placement, layout: Layout) -> None:
        assert placement.runtime and placement.tuning
        spare_in_children(self)
        self._runtime, self._channel = placement.runtime, Channel(placement.runtime)
        uses_svm = placement.transfer_name == "svm"
        self._kernels = Kernels(self._runtime, layout, placement.tuning, [order.RGB], uses_svm)
        kernel = self._kernels.table[order.RGB :].ctypes.data
        self._job = new(_JOB, channel=self._channel.address, kernel=kernel)
        self.staged: Bytes = np.empty(0, np.uint8)

    def convert(
        self, inputs: Sequence[Input], target: int, handover: tuple[int, int] = (0, 0), nbytes: int = 0
    ) -> None:
        job = self._job
        table = np.array(
            [(frame, address(conversion.record), slot) for frame, conversion, slot in inputs], INT64
        )
        job.inputs, job.count, job.operands.batch = table.ctypes.data, len(table), target
        (job.acquire, job.release), job.nbytes = handover, nbytes
        _convert(address(job))
        check_status(self._channel.state.status)

    def convert_and_download(self, inputs: Sequence[Input]) -> Bytes:
        """Their slots count from 0. The result is valid until the next call."""
        nbytes = len(inputs) * inputs[0].conversion.record.nbytes
        if nbytes > len(self.staged):
            room = round_up(nbytes, 1 << 20)
            self._target = device_buffer(self._runtime, room)
            self.staged = page_aligned(room) if self._runtime.is_cpu else pinned(self._runtime, room)
            self._job.host = self.staged.ctypes.data
        self.convert(inputs, self._target.int_ptr, nbytes=nbytes)
        return self.staged[:nbytes]


idle_converters: dict[object, list[Converter]] = {}


@contextlib.contextmanager
def converter_for(placement: Placement, layout: Layout) -> Iterator[Converter]:
    """Making one takes longer than a small clip's decoding, so they are kept."""
    kind = (
        placement.runtime,
        placement.tuning,
        placement.transfer_name == "svm",
        layout.format,
        len(layout.planes),
    )
    idle = idle_converters.setdefault(kind, [])
    try:
        converter = idle.pop()
    except IndexError:
        converter = Converter(placement, layout)
    yield converter
    if len(idle) < _MOST_IDLE and len(converter.staged) <= STAGED_BYTES:
        idle.append(converter)
