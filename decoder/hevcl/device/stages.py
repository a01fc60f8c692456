"""Launches the kernels for a plan. Nothing here waits for the device."""

from collections.abc import Sequence
from typing import Any

import pyopencl as cl

from hevcl.device import allocations
from hevcl.device.lane import Kernel, Lane
from hevcl.device.program import IntraSchedule, Tuning, decoding_program, transform_matrices
from hevcl.device.runtime import Runtime
from hevcl.errors import DeviceError
from hevcl.layout import Layout, SampleFormat
from hevcl.memory import PAGE
from hevcl.plan import Plan

_LAST_STAMP = 0xFFFF
# Work-groups that wait for their neighbours hold on to the device, so start few more than can work.
_TICKET_HOLDERS = range(256, 2048)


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

    def __init__(self, kernels: Kernels, lane: Lane, layout: Layout, plan: Plan) -> None:
        self._kernels, self._lane, self._layout, self._plan = kernels, lane, layout, plan
        self._tuning, self._header = kernels.tuning, plan.header
        self._planes = 3 if plan.header.chroma_format else 1
        self._buffer = lane.send_plan(plan)
        self.after: list[cl.Event] | None = None  # what inter prediction waits for
        self._edges: cl.Buffer | None = None
        self._motion: cl.Buffer | None = None

    def _edge_map(self, needed: int = True) -> cl.Buffer | None:
        if needed and self._edges is None:
            self._edges = self._lane.scratch("edges", 2 * self._layout.map_entries)
            self._motion = self._lane.scratch("motion", 4 * self._layout.map_entries)
            groups = -(
                -(self._header.leaves_count + self._header.prediction_blocks_count) // self._tuning.maps_batch
            )
            self._lane.launch(self._kernels.draw_maps, groups, 1, (self._buffer, self._edges, self._motion))
        return self._edges

    def _transform_groups(self) -> int:
        return -(-self._header.transform_blocks_count // self._tuning.transform_batch)

    def transform(self, residuals: Any, predicted: Any = None) -> None:
        """Given the `predicted` picture, this does `add_inter_residuals` in the same pass."""
        arguments = (
            self._buffer,
            self._kernels.matrices,
            residuals,
            predicted,
            int(predicted is not None),
        )
        self._lane.launch(self._kernels.transform, self._transform_groups(), 1, arguments)

    def inter(self, references: Sequence[Any], picture: Any) -> None:
        groups = -(-self._header.prediction_blocks_count // self._tuning.inter_batch) * self._planes
        self._lane.launch(self._kernels.inter, groups, 1, (self._buffer, picture, *references), self.after)

    def add_inter_residuals(self, residuals: Any, picture: Any) -> None:
        arguments = self._buffer, residuals, picture
        self._lane.launch(self._kernels.add_inter_residuals, self._transform_groups(), 1, arguments)

    def intra(self, residuals: Any, picture: Any) -> None:
        header, lane, kernel = self._header, self._lane, self._kernels.intra
        schedule = self._tuning.intra_schedule
        edges = self._edge_map(header.constrained_intra_pred or schedule == IntraSchedule.BY_TICKET)
        shared = self._buffer, residuals, edges, picture
        if schedule == IntraSchedule.BY_TICKET:
            holders = 4 * header.intra_blocks_count // header.wavefronts_count
            holders = min(
                max(holders, _TICKET_HOLDERS.start), _TICKET_HOLDERS.stop, header.intra_blocks_count
            )
            lane.launch(kernel, holders, 1, (*shared, self._mailbox(), self._kernels.alarm, lane.stamp))
        elif schedule == IntraSchedule.IN_ORDER:
            lane.launch(kernel, self._planes, 1, (*shared, None, None, 0))
        else:
            first = 0
            for end in self._plan.section("wavefronts").tolist():
                lane.launch(kernel, end - first, 1, (*shared, None, None, first))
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
        planes = self._layout.planes[: self._planes]
        groups = -(-(planes[0].width // 8 + 1) // self._tuning.deblock_batch)
        rows = planes[0].height // 8 + 1 + (self._planes - 1) * (planes[-1].height // 8 + 1)
        self._lane.launch(
            self._kernels.deblock, groups, rows, (self._buffer, self._edge_map(), self._motion, picture)
        )

    def sao(self, source: Any, frame: Any) -> None:
        groups = -(-self._header.ctbs_count // self._tuning.sao_batch) * self._planes
        edges = self._edge_map(self._header.has_unfiltered)
        self._lane.launch(self._kernels.sao, groups, 1, (self._buffer, edges, source, frame))
