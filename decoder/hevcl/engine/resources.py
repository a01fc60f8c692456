"""All that a stream's records point to: its kernels, its workspaces and its memory."""

import bisect
import threading
import weakref
from collections import deque
from typing import Any

import numpy as np

from hevcl.engine import records, requests
from hevcl.engine.budget import SAMPLES_A_BYTE
from hevcl.engine.records import DELIVERY, DETAIL, MOST_DELIVERIES, MOST_RETURNS, STREAM, WORKSPACE
from hevcl.engine.settings import Settings
from hevcl.engine.sizing import width_and_depth
from hevcl.engine.threads import Engine
from hevcl.entropy.intra_waves import order_in_waves
from hevcl.native.marks import entry_address, prepare
from hevcl.native.memory import PAGE, Bytes, caller_memory, page_aligned, round_up
from hevcl.native.records import INT64, address, new, offset_of
from hevcl.native.uninterrupted import load
from hevcl.opencl.calls import CHANNEL
from hevcl.opencl.memory import Memory, host_memory
from hevcl.opencl.storage import STORAGE
from hevcl.plan.layout import Layout
from hevcl.plan.records import HEADER
from hevcl.stages import order
from hevcl.stages.colour import arithmetic
from hevcl.stages.device.bundle_launches import fits_a_bundle
from hevcl.stages.device.tuning import IntraSchedule
from hevcl.stages.placement import Placement

_FIRST_SLAB, _LARGEST_SLAB = 1 << 20, 32 << 20
_LEAST_PLAN_BUFFER = 1 << 22
LEAST_SPLIT_BYTES = 1 << 14  # of a coded picture: less is parsed before other workers are awake
LEAST_STRIP_BYTES, _MOST_STRIPS = 1 << 20, 6  # a strip takes seven commands, whatever its size
LARGE_DOWNLOAD = 1 << 20  # from here on, it pays to keep downloads out of the kernels' queues
_OUTPUTS = {"host": records.TO_HOST, "device": records.TO_DEVICE, "rgb": records.TO_RGB}


def least_strip_bytes(layout: Layout) -> int:
    return LEAST_STRIP_BYTES and max(LEAST_STRIP_BYTES, layout.nbytes // _MOST_STRIPS)


class Resources:
    """The caller's thread makes them as the engine comes to need them; only slabs come from workers."""

    def __init__(
        self,
        engine: Engine,
        owner: object,
        settings: Settings,
        placement: Placement,
        layout: Layout,
        held: int,
    ) -> None:
        self.owner = weakref.ref(owner, engine.news.put)
        self.device_key: object = placement.runtime
        self.failure: BaseException | None = None
        self.pooled: dict[int, Memory] = {}  # by the address of its record
        self.codings: deque[object] = deque()  # for each offer whose pictures are not all delivered
        self.returns = np.zeros(MOST_RETURNS, INT64)
        self.deliveries, self.details = np.zeros(MOST_DELIVERIES, DELIVERY), np.zeros(MOST_DELIVERIES, DETAIL)
        self._engine, self._settings, self._placement, self._layout = engine, settings, placement, layout
        self._kept: list[object] = []
        self._timed_channels: list[Any] = []  # by workspace
        self._slabs: list[tuple[int, Bytes]] = []  # by address
        self._slab_lock = threading.Lock()
        self._host_frames = caller_memory(settings.allocator) if settings.allocator else page_aligned

        schedule = (
            placement.tuning.intra_schedule if placement.tuning and "intra" in placement.offload else None
        )
        has_tickets = schedule == IntraSchedule.BY_TICKET
        self._steps = steps = order.steps_for(placement.offload, has_tickets, layout.format.screen_content)
        output = _OUTPUTS[settings.output if placement.runtime else "host"]
        width, depth = (
            width_and_depth(placement, layout, held, settings.threads) if settings.pixels else (1, 0)
        )
        self.state = new(
            STREAM,
            threads=settings.threads,
            width=width,
            depth=depth + 1 if settings.pixels else 4 * MOST_DELIVERIES,
            frame_bytes=layout.nbytes if settings.pixels else 1,
            least_weight=layout.width * layout.height // SAMPLES_A_BYTE,
            least_split_bytes=LEAST_SPLIT_BYTES,
            least_strip_bytes=least_strip_bytes(layout),
            has_strips=placement.deblocks_in_strips,
            sample_size=layout.sample_type.itemsize,
            planes=3 if layout.separate_planes else 1,
            residual_size=layout.format.residual_type.itemsize,
            luma_origins=tuple(plane.origin for plane in layout.planes),
            steps=steps.ctypes.data,
            step_count=len(steps),
            plan_end=offset_of(HEADER, f"{order.first_unread_section(placement.offload)}_offset"),
            has_unfiltered_picture="sao" in placement.offload,
            output=output if settings.pixels else records.NO_OUTPUT,
            has_device=placement.runtime is not None,
            has_device_steps=bool(placement.offload),
            has_host_steps=not steps["is_on_device"].all(),
            predicts_on_device="inter" in placement.offload,
            wraps_plans=bool(placement.offload and placement.transfer and placement.transfer.wraps_plans),
            sorts_intra=settings.sorts_intra or has_tickets,
            order_in_waves=entry_address(order_in_waves) if schedule == IntraSchedule.BY_WAVE else 0,
            notes_reaches=settings.notes_reaches or (settings.pixels and "inter" not in placement.offload),
            has_tickets=has_tickets,
            is_timed=settings.is_timed,
            is_detailed=settings.is_detailed,
            fetches_all=settings.fetches_all,
            returns=self.returns.ctypes.data,
            deliveries=self.deliveries.ctypes.data,
            details=self.details.ctypes.data,
            is_detached=True,
        )
        self.address = address(self.state)
        if (untimed := settings.untimed_pictures) is not None:
            self.state.untimed_pictures, self.state.untimed_count = untimed.ctypes.data, len(untimed)
        self.state.alarm = self._keep(np.zeros(1, np.uint8)).ctypes.data
        if settings.pixels:
            self._prepare_stages()

    @property
    def nbytes(self) -> int:
        layout, state = self._layout, self.state
        scratch_bytes = layout.residual_bytes + layout.nbytes * state.has_unfiltered_picture
        plan_bytes = sum(len(slab) for _, slab in self._slabs) - (state.slab_end - state.slab_next)
        return int(len(self.pooled) * layout.nbytes + state.workspace_count * scratch_bytes + plan_bytes)

    def add_slab(self, nbytes: int) -> None:
        """For plans. Several workers may ask at once."""
        with self._slab_lock:
            if self.state.slab_end - self.state.slab_next < nbytes:
                size = max(nbytes, min(_FIRST_SLAB << 2 * len(self._slabs), _LARGEST_SLAB))
                transfer = self._placement.transfer
                slab = transfer.host_block(size) if transfer else page_aligned(size)
                bisect.insort(self._slabs, (slab.ctypes.data, slab))
                requests.ask(requests.ADD_SLAB, self.address, slab.ctypes.data, size)

    def slab_from(self, start: int) -> Bytes:
        slabs = list(self._slabs)
        first, slab = slabs[bisect.bisect(slabs, start, key=lambda pair: pair[0]) - 1]
        return slab[start - first :]

    def supply(self, need: int) -> None:
        layout, state, second = self._layout, self.state, 0
        if need < records.POOLS:
            is_rgb = need >= records.RGB_ON_HOST
            nbytes = self._rgb_bytes() if is_rgb else layout.nbytes
            make = self._device_memory if need & 1 else self._host_memory
            memory = make(nbytes, for_frames=not is_rgb)
            first, self.pooled[memory.address] = memory.address, memory
        elif need == records.NEW_WORKSPACE:
            first = address(self.new_workspace())
        elif need == records.GREY_PICTURE:
            first, second = self._new_grey_picture()
        elif need == records.A_BUNDLER:
            bundler_for = load("hevcl.engine.bundler").bundler_for  # it needs pyopencl
            operations = self._steps["operation"].tolist()
            first = self._keep(bundler_for(self._placement, layout, operations)).address
        elif state.wraps_plans:
            plans = self.slab_from(state.needed_address)[: state.needed_bytes]
            first = self._keep(self._transfer.wrapper(plans)).state.handle
        else:
            second = max(_LEAST_PLAN_BUFFER, 1 << state.needed_bytes.bit_length())
            first = self._keep(self._transfer.plain_memory(second)).state.handle
        requests.ask(requests.SUPPLY + need, self.address, first, second)

    def fail(self, error: BaseException) -> None:
        self.failure = self.failure or error
        requests.ask(requests.FAIL, self.address, records.RAISED, 0)

    def begin_closing(self) -> None:
        requests.ask(requests.FAIL, self.address, records.CLOSED, 0)

    def free(self) -> None:
        """Once it is detached. What frames refer to stays."""
        self.pooled, self._kept, self._slabs, self._timed_channels = {}, [], [], []
        self._engine.clients.pop(self.address, None)
        self._engine.news.put(None)

    @property
    def _transfer(self) -> Any:
        return self._placement.transfer

    def _keep(self, thing: Any) -> Any:
        self._kept.append(thing)
        return thing

    def _rgb_bytes(self) -> int:
        layout = self._layout
        rgb_type = arithmetic(max(layout.format.bit_depth_luma, layout.format.bit_depth_chroma)).rgb_type
        return round_up(layout.width * layout.height * 3 * rgb_type.itemsize, PAGE)

    def _host_memory(self, nbytes: int, *, for_frames: bool = False) -> Memory:
        if self._placement.transfer:
            return self._placement.transfer.host_memory(nbytes, for_frames=for_frames)
        return host_memory((self._host_frames if for_frames else page_aligned)(nbytes))

    def _device_memory(self, nbytes: int, *, for_frames: bool = False) -> Memory:
        memory: Memory = self._transfer.device_memory(nbytes, for_frames=for_frames)
        return memory

    def _prepare_stages(self) -> None:
        """This compiles what has not been, in the caller's thread, where Ctrl-C is heard."""
        state, placement, steps = self.state, self._placement, self._steps
        if state.has_host_steps:
            load("hevcl.stages.host.entries")
            from hevcl.stages.host.entries import entry_for

            on_host = steps["operation"][steps["is_on_device"] == 0].tolist()
            entries = {operation: entry_for(operation, self._layout.format) for operation in on_host}
            prepare(*entries.values())
            for operation, entry in entries.items():
                state.entries[operation] = entry_address(entry)
        if placement.runtime and placement.tuning:
            load("hevcl.opencl.channel")
            load("hevcl.stages.device.kernels")
            from hevcl.opencl.channel import Channel
            from hevcl.stages.device.kernels import Kernels

            operations = steps["operation"][steps["is_on_device"] != 0].tolist()
            operations += [order.RGB] * (state.output == records.TO_RGB)
            uses_svm = placement.transfer_name == "svm"
            kernels = self._keep(
                Kernels(
                    placement.runtime,
                    self._layout,
                    placement.tuning,
                    operations,
                    uses_svm,
                    placement.own_kernels,
                )
            )
            state.program, state.alarm = kernels.address, kernels.alarm.ctypes.data
            if placement.can_bundle and fits_a_bundle(self._layout) and not state.is_timed:
                state.bundles_among = self._settings.bundles_among
            if state.is_timed:  # first, so that a driver deals its hardware queues to the others as ever
                count = state.width + 1
                self._timed_channels = [
                    self._keep(Channel(placement.runtime, timed=True)) for _ in range(count)
                ]
            if self._settings.bus_gbps:
                state.bus_gbps, state.clock_offset = self._settings.bus_gbps, placement.runtime.clock_offset()
            if self._layout.nbytes >= LARGE_DOWNLOAD and self._transfer.sharing == "explicit copy":
                state.timed_downloads = self._timed_channels.pop().address if state.is_timed else 0
                state.downloads = self._keep(Channel(placement.runtime)).address

    def new_workspace(self) -> WORKSPACE:
        layout, state, runtime = self._layout, self.state, self._placement.runtime
        workspace = self._keep(new(WORKSPACE))
        if runtime:
            from hevcl.opencl.channel import Channel

            channel = self._keep(Channel(runtime)).state
        else:
            channel = self._keep(new(CHANNEL))
        timed = self._timed_channels[state.workspace_count].state if self._timed_channels else channel
        workspace.channel, workspace.timed_channel = address(channel), address(timed)
        channel.index = timed.index = state.workspace_count
        self._fill_scratch(workspace.residuals, "residuals", layout.residual_bytes)
        if state.has_unfiltered_picture:
            self._fill_scratch(workspace.unfiltered, "target", layout.nbytes)
        on_host, on_device = workspace.on_host, workspace.on_device
        if state.has_host_steps:
            on_host.picture_bytes, on_host.residual_bytes = layout.nbytes, layout.residual_bytes
            on_host.map_entries = layout.map_entries
            on_host.pause_lock = self._engine.state.pause_lock
            on_host.stop_flag = self.address + offset_of(STREAM, "failure")
            for name, nbytes in order.host_operand_bytes(layout).items():
                setattr(on_host, name, self._keep(page_aligned(nbytes)).ctypes.data)
        if state.has_device_steps:
            on_device.edges = self._keep(self._transfer.plain_memory(2 * layout.map_entries)).state.handle
            on_device.motion = self._keep(self._transfer.plain_memory(4 * layout.map_entries)).state.handle
            if not state.wraps_plans:
                workspace.plan_buffer = self._keep(
                    self._transfer.plain_memory(_LEAST_PLAN_BUFFER)
                ).state.handle
                workspace.plan_buffer_bytes = _LEAST_PLAN_BUFFER
        if state.has_tickets:
            on_device.mailbox_bytes = layout.mailbox_bytes
            on_device.mailbox = self._keep(self._transfer.plain_memory(on_device.mailbox_bytes)).state.handle
        return workspace

    def _fill_scratch(self, storage: STORAGE, role: str, nbytes: int) -> None:
        """Scratch that one side alone uses is that side's plain memory, unless kernels take only SVM."""
        sides = set(self._steps["is_on_device"][self._steps[role] != order.UNUSED].tolist())
        if sides == {False}:
            storage.host = self._keep(host_memory(page_aligned(nbytes))).address
        elif sides == {True} and self._placement.transfer_name != "svm":
            storage.device = self._keep(self._transfer.plain_memory(nbytes)).address
        else:
            storage.host, storage.device = (
                memory.address for memory in self._keep(self._transfer.both_sides(nbytes))
            )

    def _new_grey_picture(self) -> tuple[int, int]:
        samples = self._keep(page_aligned(self._layout.nbytes))
        self._layout.fill_with_grey(samples)
        handle = (
            self._keep(self._transfer.uploaded(samples)).state.handle if self.state.predicts_on_device else 0
        )
        return samples.ctypes.data, handle
