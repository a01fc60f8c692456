"""Takes one picture through the five stages, each on the side where it is placed.

Storages move the data: a stage only says where it needs them, and how.
"""

from collections.abc import Callable, Sequence
from typing import Any

import pyopencl as cl

from hevcl.engine.workspace import Bench, Workspace
from hevcl.native.memory import read_only
from hevcl.opencl.lane import Command
from hevcl.opencl.storage import READ, REPLACE, UPDATE, Access, Storage
from hevcl.plan.layout import Samples
from hevcl.plan.records import REFERENCE_SLOTS, Plan
from hevcl.sequence.picture import Picture
from hevcl.stages import STAGES
from hevcl.stages.device.kernels import DeviceStages
from hevcl.stages.reference.stages import HostStages


class Work:
    """A picture's reconstruction. It holds all that the device may still read, until it is released."""

    final_events: Sequence[Any] = ()  # it is complete when all these are
    built_event: cl.Event | None = None  # other pictures may read this one from here on
    future: Any = None  # if it runs in a thread
    batch: Any = None  # if its commands were relayed
    bench_index = 0
    is_released = False

    def __init__(self, workspace: Workspace, sources: dict[int, Picture | None]) -> None:
        self.workspace = workspace
        self.sources = sources
        self.commands: list[Command] = []
        self.held: list[Any] = []

    def release(self) -> None:
        self.is_released = True
        self.final_events = ()
        self.built_event = self.future = self.batch = None
        del self.workspace, self.sources, self.commands, self.held


def reconstruct(
    picture: Picture,
    work: Work,
    bench: Bench,
    offload: tuple[str, ...],
    output: str,
    host: Callable[[Plan], HostStages],
) -> None:
    """Returns when the host's part is done and the device's is enqueued."""
    lane, frame = bench.lane, picture.storage
    references = _references(work, bench, "inter" in offload)
    frame_access = REPLACE
    for job in picture.jobs:
        if offload == STAGES:
            _on_device(job.plan, work, bench, references, frame, frame_access)
        else:
            _on_both_sides(job.plan, work, bench, references, frame, frame_access, offload, host(job.plan))
        frame_access = UPDATE

    # From here on the frame is only read, by any thread and on either side.
    converts = output == "rgb" and lane is not None
    if "inter" in offload or output == "device" or converts:
        picture.on_device = frame.on_device(lane, READ)
    work.built_event, work.bench_index = lane.last_event() if lane else None, bench.index
    if converts:
        picture.rgb = _converted(picture, work, bench)
    if "inter" not in offload or not (converts or output == "device"):
        picture.on_host = frame.on_host(lane, READ)
    if lane:
        work.final_events = lane.final_events()
        work.commands, lane.commands = lane.commands, []
        work.batch = lane.flush()


def _converted(picture: Picture, work: Work, bench: Bench) -> Samples:
    """Enqueue the conversion to RGB and its download."""
    assert bench.lane
    converter, pool = work.workspace.rgb
    storage, crop = pool.take(), picture.header.sps.crop
    work.held.append(storage)
    target = storage.on_device(bench.lane, REPLACE)
    converter.convert(bench.lane, picture.on_device, target, crop, *picture.colour_matrix)
    memory = storage.on_host(bench.lane, READ, converter.nbytes(crop))
    return read_only(memory)[: converter.nbytes(crop)].view(converter.dtype).reshape(converter.shape(crop))


def _references(work: Work, bench: Bench, on_device: bool) -> list[Any]:
    references: list[Any] = [None] * REFERENCE_SLOTS
    grey = None
    for slot, source in work.sources.items():
        if source is None:
            grey = grey or work.workspace.grey(bench)
            work.held.append(grey)
            references[slot] = (grey.on_device if on_device else grey.on_host)(bench.lane, READ)
        else:
            references[slot] = source.on_device if on_device else source.on_host
    return references


def _device_stages(plan: Plan, work: Work, bench: Bench) -> DeviceStages:
    workspace = work.workspace
    assert workspace.kernels and bench.lane
    stages = DeviceStages(workspace.kernels, bench.lane, workspace.layout, plan)
    # References may still be under way on other lanes.
    stages.after = [
        event
        for source in work.sources.values()
        if source and (event := source.work.built_event) and source.work.bench_index != bench.index
    ]
    work.held.append(stages)
    return stages


def _on_device(
    plan: Plan, work: Work, bench: Bench, references: list[Any], frame: Storage, frame_access: Access
) -> None:
    lane = bench.lane
    unfiltered = bench.unfiltered.on_device(lane, REPLACE) if plan.header.has_sao else None
    residuals, target = bench.residuals.on_device(lane, REPLACE), frame.on_device(lane, frame_access)
    _device_stages(plan, work, bench).run_all(references, residuals, unfiltered, target)


def _on_both_sides(
    plan: Plan,
    work: Work,
    bench: Bench,
    references: list[Any],
    frame: Storage,
    frame_access: Access,
    offload: tuple[str, ...],
    host: HostStages,
) -> None:
    header, lane, residuals = plan.header, bench.lane, bench.residuals
    target, access = (bench.unfiltered, REPLACE) if header.has_sao else (frame, frame_access)
    used = header.residual_samples * work.workspace.layout.format.residual_type.itemsize
    device = _device_stages(plan, work, bench) if offload else None

    def run(stage: str, step: str, *uses: Any, first: tuple[Any, ...] = ()) -> None:
        """Each use is a storage, an access and a size."""
        if stage in offload:
            getattr(device, step)(
                *first, *[storage.on_device(lane, how, size) for storage, how, size in uses]
            )
            return
        arrays = [storage.on_host(lane, how, size) for storage, how, size in uses]
        if lane:
            lane.queue.finish()
        getattr(host, step)(*first, *arrays)

    if used:
        run("transform", "transform", (residuals, REPLACE, used))
    if header.prediction_blocks_count:
        run("inter", "inter", (target, access, None), first=(references,))
        access = UPDATE
        if used:
            run("inter", "add_inter_residuals", (residuals, READ, used), (target, UPDATE, None))
    if header.intra_blocks_count:
        # With no residuals the argument is never read, but must still hold a whole one.
        run("intra", "intra", (residuals, READ if used else REPLACE, used or 4), (target, access, None))
    if header.has_deblocking:
        run("deblock", "deblock", (target, UPDATE, None))
    if header.has_sao:
        run("sao", "sao", (target, READ, None), (frame, frame_access, None))
