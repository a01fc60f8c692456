"""The memory and queues for pictures of one layout."""

import contextlib
import queue
from functools import cached_property, partial

import numpy as np
import pyopencl as cl

from hevcl.engine.sizing import width_and_depth
from hevcl.native.memory import PAGE, Allocator, Bytes, Pool, caller_memory, page_aligned, round_up
from hevcl.opencl.lane import Lane
from hevcl.opencl.relay import Relay, RelayedLane
from hevcl.opencl.storage import Access, HostStorage, Storage
from hevcl.opencl.transfer import StoragePool, Transfer
from hevcl.plan.layout import Layout
from hevcl.stages import STAGES
from hevcl.stages.device.kernels import Kernels
from hevcl.stages.device.rgb import RgbConverter
from hevcl.stages.placement import Placement


class Bench:
    """What one picture at a time is built on: a lane, if there is a device, and scratch storages."""

    def __init__(self, index: int, lane: Lane | None, workspace: "Workspace") -> None:
        self.index, self.lane = index, lane
        self._pictures, self._residuals = workspace.scratch_pictures, workspace.scratch_residuals

    @cached_property
    def unfiltered(self) -> Storage:
        """The picture before SAO."""
        return self._pictures.take()

    @cached_property
    def residuals(self) -> Storage:
        return self._residuals.take()


class Workspace:
    """`width` pictures are built at once, and up to `depth` ahead of the output."""

    def __init__(
        self,
        placement: Placement,
        layout: Layout,
        held: int,
        threads: int,
        allocator: Allocator | None,
        timed: bool,
    ) -> None:
        runtime, transfer = placement.runtime, placement.transfer
        self.layout, self._placement = layout, placement
        self.kernels: Kernels | None = None
        all_on_device = placement.offload == STAGES
        if runtime and transfer and placement.tuning:
            self.kernels = Kernels(runtime, layout.format, placement.tuning) if placement.offload else None
            # Scratch that the host never sees is plain device memory, whatever the mode.
            scratch = Transfer(runtime, "copy", None) if all_on_device else transfer
            self.frames = transfer.storages(layout.nbytes, frames=True)
            self.scratch_pictures = scratch.storages(layout.nbytes)
            self.scratch_residuals = scratch.storages(layout.residual_bytes)
        else:
            self.frames = _host_storages(layout.nbytes, allocator)
            self.scratch_pictures = _host_storages(layout.nbytes, None)
            self.scratch_residuals = _host_storages(layout.residual_bytes, None)
        self._pools = [self.frames, self.scratch_pictures, self.scratch_residuals]
        self.width, self.depth = width_and_depth(placement, layout, held, threads)
        self.relay: Relay | None = None
        lanes: list[Lane | None] = [None] * self.width
        if runtime and transfer:
            if all_on_device and transfer.sharing == "explicit copy" and Relay.is_possible():
                self.relay = Relay(runtime, timed, self.depth // 4)
                lanes = [RelayedLane(runtime, transfer, timed, self.relay) for _ in lanes]
            else:
                lanes = [Lane(runtime, transfer, timed) for _ in lanes]
        self.benches = [Bench(index, lane, self) for index, lane in enumerate(lanes)]
        self.idle_benches: queue.SimpleQueue[Bench] = queue.SimpleQueue()
        for bench in self.benches:
            self.idle_benches.put(bench)

    def grey(self, bench: Bench) -> Storage:
        """A picture in the middle of each plane's range, for when there is nothing to conceal with."""
        storage = self.scratch_pictures.take()
        memory: Bytes = storage.on_host(bench.lane, Access.REPLACE)
        if bench.lane:
            bench.lane.queue.finish()
        depths = self.layout.format.bit_depth_luma, *[self.layout.format.bit_depth_chroma] * 2
        for index, plane in enumerate(self.layout.views(memory)):
            plane[:] = np.uint16(1 << (depths[0 if self.layout.separate_planes else index] - 1))
        return storage

    @cached_property
    def rgb(self) -> tuple[RgbConverter, StoragePool]:
        assert self._placement.runtime and self._placement.transfer
        converter = RgbConverter(self._placement.runtime, self.layout)
        self._pools.append(self._placement.transfer.storages(round_up(converter.nbytes((0, 0, 0, 0)), PAGE)))
        return converter, self._pools[-1]

    def close(self) -> None:
        """Wait for the device, and free the memory that no frame refers to."""
        queues = [bench.lane.queue for bench in self.benches if bench.lane]
        if self.relay:
            self.relay.close()
            queues.append(self.relay.read_queue)
        for commands in queues:
            with contextlib.suppress(cl.Error):  # a failed device has been reported already
                commands.finish()
        for pool in self._pools:
            pool.close()


def _host_storages(nbytes: int, allocator: Allocator | None) -> StoragePool:
    pool = Pool(partial(caller_memory(allocator) if allocator else page_aligned, nbytes))
    return StoragePool(partial(HostStorage, pool), pool)
