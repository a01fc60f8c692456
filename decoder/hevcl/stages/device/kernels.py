"""Launches the kernels for a plan. Nothing here waits for the device."""

import struct
from collections.abc import Sequence
from typing import Any

import pyopencl as cl

from hevcl.errors import DeviceError
from hevcl.native.memory import PAGE
from hevcl.opencl import allocations
from hevcl.opencl.lane import Kernel, Lane
from hevcl.opencl.runtime import Runtime
from hevcl.plan.layout import Layout, SampleFormat
from hevcl.plan.records import Plan
from hevcl.stages.device.program import IntraSchedule, Tuning, decoding_program, transform_matrices

_int = struct.Struct("i").pack
_NO, _YES = _int(0), _int(1)
_LAST_STAMP = 0xFFFF
# Work-groups that wait for their neighbours hold on to the device, so start few more than can work.
_FEWEST_HOLDERS, _USUAL_HOLDERS, _MOST_HOLDERS = 256, 512, 2048


class Kernels:
    """The program for one sample format, ready to launch."""

    def __init__(self, runtime: Runtime, sample_format: SampleFormat, tuning: Tuning) -> None:
        program = decoding_program(runtime, sample_format, tuning)
        self.tuning = tuning
        self.transform = Kernel(program, "transform", "transform", tuning.transform_lanes)
        self.add_inter_residuals = Kernel(program, "add_inter_residuals", "inter", tuning.transform_lanes)
        self.inter = Kernel(program, "inter", "inter", tuning.inter_lanes)
        self.intra = Kernel(program, "intra", "intra", tuning.intra_lanes)
        self.draw_maps = Kernel(program, "draw_maps", "deblock", tuning.maps_lanes)
        self.deblock = Kernel(program, "deblock", "deblock", tuning.deblock_lanes)
        self.sao = Kernel(program, "sao", "sao", tuning.sao_lanes)
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        self.matrices = cl.Buffer(runtime.context, flags, hostbuf=transform_matrices())
        self.alarm: Any = None
        if tuning.intra_schedule == IntraSchedule.BY_TICKET:
            self._alarm = allocations.MAPPABLES["direct" if runtime.is_nvidia else "zero-copy"](runtime, PAGE)
            self._alarm.map(runtime.queue, allocations.READ_WRITE, PAGE).wait()
            assert self._alarm.mapping is not None
            self._alarm.mapping[:] = 0
            self.alarm, self._alarm_bytes = self._alarm.argument, self._alarm.mapping.data

    def check(self) -> None:
        """Call when a picture is done, before anyone sees it."""
        if self.alarm is not None and self._alarm_bytes[0]:
            raise DeviceError("intra prediction gave up waiting for a neighbouring block on the device")


class DeviceStages:
    """The five stages for one plan. Pictures and residuals are kernel arguments."""

    after: Sequence[Any] = ()  # events that inter prediction waits for
    _edges: cl.Buffer | None = None
    _motion: cl.Buffer | None = None

    def __init__(self, kernels: Kernels, lane: Lane, layout: Layout, plan: Plan) -> None:
        self._kernels, self._lane, self._layout, self._plan = kernels, lane, layout, plan
        self._tuning, self._header = kernels.tuning, plan.header
        self._planes = 3 if plan.header.chroma_format else 1
        self._buffer = lane.send_plan(plan)

    def run_all(self, references: Sequence[Any], residuals: Any, unfiltered: Any, frame: Any) -> None:
        """The transform comes second here, and adds to the prediction, which saves a pass."""
        header = self._header
        picture = unfiltered if header.has_sao else frame
        self._edge_map(header.has_deblocking)  # first, since it need not wait for the references
        if header.prediction_blocks_count:
            self.inter(references, picture)
        if header.transform_blocks_count:
            self.transform(residuals, picture)
        if header.intra_blocks_count:
            self.intra(residuals, picture)
        if header.has_deblocking:
            self.deblock(picture)
        if header.has_sao:
            self.sao(picture, frame)

    def _edge_map(self, needed: int = True) -> cl.Buffer | None:
        if needed and self._edges is None:
            lane, header, entries = self._lane, self._header, self._layout.map_entries
            self._edges, self._motion = (
                lane.scratch("edges", 2 * entries),
                lane.scratch("motion", 4 * entries),
            )
            groups = self._tuning.groups(
                header.leaves_count + header.prediction_blocks_count, self._tuning.maps_batch
            )
            lane.launch(self._kernels.draw_maps, groups, 1, (self._buffer, self._edges, self._motion))
        return self._edges

    def transform(self, residuals: Any, predicted: Any = None) -> None:
        """Given the `predicted` picture, this does `add_inter_residuals` in the same pass."""
        groups = self._tuning.groups(self._header.transform_blocks_count, self._tuning.transform_batch)
        memory = self._buffer, self._kernels.matrices, residuals, predicted
        self._lane.launch(self._kernels.transform, groups, 1, memory, (_NO if predicted is None else _YES,))

    def inter(self, references: Sequence[Any], picture: Any) -> None:
        groups = (
            self._tuning.groups(self._header.prediction_blocks_count, self._tuning.inter_batch) * self._planes
        )
        self._lane.launch(
            self._kernels.inter, groups, 1, (self._buffer, picture, *references), (), self.after
        )

    def add_inter_residuals(self, residuals: Any, picture: Any) -> None:
        groups = self._tuning.groups(self._header.transform_blocks_count, self._tuning.transform_batch)
        self._lane.launch(self._kernels.add_inter_residuals, groups, 1, (self._buffer, residuals, picture))

    def intra(self, residuals: Any, picture: Any) -> None:
        header, lane, kernel = self._header, self._lane, self._kernels.intra
        by_ticket, count = self._kernels.alarm is not None, header.intra_blocks_count
        memory = self._buffer, residuals, self._edge_map(by_ticket or header.constrained_intra_pred), picture
        if by_ticket:
            wanted = 4 * count // header.generations_count if header.generations_count else _USUAL_HOLDERS
            holders = min(max(wanted, _FEWEST_HOLDERS), _MOST_HOLDERS, count)
            lane.launch(
                kernel, holders, 1, (*memory, self._mailbox(), self._kernels.alarm), (_int(lane.stamp),)
            )
        elif self._tuning.intra_schedule == IntraSchedule.IN_ORDER:
            lane.launch(kernel, self._planes, 1, (*memory, None, None), (_NO,))
        else:
            first = 0
            for end in self._plan.section("generations").tolist():
                lane.launch(kernel, end - first, 1, (*memory, None, None), (_int(first),))
                first = end

    def _mailbox(self) -> cl.Buffer:
        """Take the next stamp. A lane serves one layout, so its mailbox is made once."""
        lane, nbytes = self._lane, 8 + 2 * self._layout.samples
        mailbox = lane.scratch("mailbox", nbytes)
        lane.stamp = lane.stamp % _LAST_STAMP + 1
        if lane.stamp == 1:
            lane.clear(mailbox, nbytes)
        return mailbox

    def deblock(self, picture: Any) -> None:
        header, chroma_height = self._header, self._layout.planes[-1].height
        groups = self._tuning.groups(header.width // 8 + 1, self._tuning.deblock_batch)
        rows = header.height // 8 + 1 + (self._planes - 1) * (chroma_height // 8 + 1)
        memory = self._buffer, self._edge_map(), self._motion, picture
        self._lane.launch(self._kernels.deblock, groups, 1 if self._tuning.on_cpu else rows, memory)

    def sao(self, source: Any, frame: Any) -> None:
        groups = self._tuning.groups(self._header.ctbs_count, self._tuning.sao_batch) * self._planes
        edges = self._edge_map(self._header.has_unfiltered)
        self._lane.launch(self._kernels.sao, groups, 1, (self._buffer, edges, source, frame))
