"""Takes a picture through its stream's steps, each on the side where it is placed. Nothing here waits.

Storages move the data: a step only says which it needs, and how. Only the submitter runs this.
"""

from hevcl.engine import budget
from hevcl.engine import records as r
from hevcl.engine.bus import is_on_the_bus
from hevcl.engine.pipelines import add_step, hand_to_workers
from hevcl.engine.pools import parse_of
from hevcl.engine.records import PICTURE, PLAN_BLOCK, STREAM, WORKSPACE
from hevcl.engine.strips import serve_strips
from hevcl.native.intrinsics import array_at, field_address, load_acquire, record_at
from hevcl.native.marks import entry_point, inlined, native
from hevcl.native.records import INT32
from hevcl.opencl.calls import CHANNEL, DOWNLOAD, UPLOAD, flush, follow, marker, settle
from hevcl.opencl.memory import BUFFER, MEMORY
from hevcl.opencl.storage import STORAGE, copy, discard, on_device, on_host, refresh
from hevcl.plan.records import HEADER, REFERENCE_SLOTS
from hevcl.stages import order
from hevcl.stages.device.launches import PROGRAM, launch
from hevcl.stages.order import NO_STEP, OPERANDS, STEP, WRITES


@inlined
def channel_for(stream: STREAM, picture: PICTURE, address: int) -> CHANNEL:
    channel = record_at(address, CHANNEL)
    channel.log = field_address(picture, "log") if stream.is_timed else 0
    needed = int(stream.bus_gbps != 0) << DOWNLOAD  # an emulated bus asks when each began
    channel.untimed = 0 if picture.is_timed else ~needed
    channel.label.pipeline, channel.label.step = picture.pipeline_count, NO_STEP
    return channel


@inlined
def needs_profiling_queue(stream: STREAM, picture: PICTURE) -> bool:
    return picture.is_timed != 0 or stream.bus_gbps != 0


@native
def facts_of(h: HEADER) -> int:
    has_residuals, has_inter, has_intra = (
        h.residual_samples > 0,
        h.prediction_blocks_count > 0,
        h.intra_blocks_count > 0,
    )
    return (
        has_residuals * order.HAS_RESIDUALS
        | has_inter * order.HAS_INTER
        | (has_inter & has_residuals) * order.HAS_INTER_RESIDUALS
        | has_intra * order.HAS_INTRA
        | (has_intra & (h.constrained_intra_pred != 0)) * order.HAS_CONSTRAINED_INTRA
        | (h.has_deblocking != 0) * order.HAS_DEBLOCKING
        | (h.has_sao != 0) * order.HAS_SAO
        | ((h.has_sao != 0) & (h.has_unfiltered != 0)) * order.HAS_SAO_EXCEPTIONS
        | (has_residuals & (h.has_screen_residuals != 0)) * order.HAS_SCREEN_RESIDUALS
        | (h.halves_end != 0) * order.HAS_HALVES
        | (h.copy_area != 0) * order.HAS_COPIES
    )


@native
def _begin_plane(stream: STREAM, picture: PICTURE, workspace: WORKSPACE, channel: CHANNEL) -> None:
    parse = parse_of(picture, picture.plane)
    plan = parse.job.plan
    picture.facts = facts_of(record_at(plan, HEADER))
    discard(workspace.residuals)
    discard(workspace.unfiltered)
    workspace.on_host.header = workspace.on_host.plan = workspace.on_device.header = plan
    if stream.has_device_steps:
        wrapper, nbytes = (
            record_at(parse.block, PLAN_BLOCK).wrapper,
            array_at(plan + stream.plan_end, 1, INT32)[0],
        )
        workspace.on_device.plan, channel.label.cargo = wrapper or workspace.plan_buffer, order.PLAN
        if wrapper:
            refresh(channel, wrapper, plan, nbytes + 0)
        else:
            copy(channel, UPLOAD, workspace.plan_buffer, plan, 0, nbytes + 0)
        is_on_the_bus(stream, picture, channel, UPLOAD)


@native
def _has_references(stream: STREAM, picture: PICTURE, o: OPERANDS) -> bool:
    """For a device, which needs them only enqueued, and waits for other queues itself."""
    o.wait_count = 0
    for slot in range(REFERENCE_SLOTS):
        address = picture.reads[slot]
        other = record_at(address, PICTURE)
        if address == 0:
            o.references[slot] = 0
        elif address == r.GREY:
            o.references[slot] = stream.grey_argument
        elif other.phase < r.BUILDING:
            return False
        else:
            o.references[slot] = other.frame_argument
            if other.built and other.queue != picture.queue:
                o.waits[o.wait_count] = other.built
                o.wait_count += 1
    return True


@native
def _reach(channel: CHANNEL, step: STEP, storage: STORAGE, use: int, used: int) -> int:
    if use == order.UNUSED:
        return 0
    if step.is_on_device:
        return on_device(channel, storage, int(use == WRITES), used)
    return on_host(channel, storage, int(use == WRITES), used)


@native
def _gather(
    stream: STREAM, picture: PICTURE, workspace: WORKSPACE, channel: CHANNEL, step: STEP, o: OPERANDS
) -> None:
    # With no residuals the argument is never read, but must still hold a whole one.
    h = record_at(o.header, HEADER)
    used = max(h.residual_samples + 0, h.halves_end + 0, 1) * stream.residual_size
    has_two = stream.has_unfiltered_picture and picture.facts & order.HAS_SAO
    target = workspace.unfiltered if has_two else picture.frame
    o.operation, channel.label.cargo = step.operation, order.RESIDUAL
    o.residuals = _reach(channel, step, workspace.residuals, step.residuals, used) or o.residuals
    channel.label.cargo = order.UNFINISHED_PICTURE
    o.target = _reach(channel, step, target, step.target, 0) or o.target
    o.frame = _reach(channel, step, picture.frame, step.frame, 0)


@native
def _launch_step(
    stream: STREAM, picture: PICTURE, workspace: WORKSPACE, channel: CHANNEL, step: STEP
) -> bool:
    """Returns whether it could."""
    o = workspace.on_device
    if step.operation == order.INTER and not _has_references(stream, picture, o):
        return False
    _gather(stream, picture, workspace, channel, step, o)
    if is_on_the_bus(stream, picture, channel, UPLOAD):
        return False
    launch(channel, record_at(stream.program, PROGRAM), o)
    return True


@native
def _prepare_pipeline(stream: STREAM, picture: PICTURE, workspace: WORKSPACE, channel: CHANNEL) -> None:
    """Of all steps up to the next on the device, unless that goes by strips."""
    steps, workspace.pipeline.length, workspace.pipeline.strip_step = (
        array_at(stream.steps, stream.step_count, STEP),
        0,
        NO_STEP,
    )
    while picture.step < len(steps):
        step = steps[picture.step]
        if step.is_for & picture.facts:
            if not step.is_on_device:
                _gather(stream, picture, workspace, channel, step, workspace.on_host)
            elif not (stream.has_strips and step.operation == order.DEBLOCK):
                break
            add_step(stream, workspace.pipeline, step)
        picture.step += 1
        if step.operation == order.INTRA and picture.facts & order.HAS_COPIES:
            break  # a copy may read any row above it, which must not be filtered until then
    picture.is_prepared = 1
    if channel.is_busy:
        picture.event, channel.is_busy = marker(channel), 0


@native
def bring_to_host(stream: STREAM, picture: PICTURE, channel: CHANNEL) -> None:
    """What the caller, and prediction there, will read."""
    channel.label.cargo, is_fetched = order.OUTPUT, picture.is_fetched != 0
    if is_fetched and stream.output == r.TO_RGB:
        picture.rgb_address = on_host(channel, picture.rgb, 0, picture.conversion.nbytes)
    if not stream.predicts_on_device or (is_fetched and stream.output == r.TO_HOST):
        picture.frame_address = on_host(channel, picture.frame, 0, 0)


@native
def fetch(stream: STREAM, picture: PICTURE, channel: CHANNEL) -> None:
    channel.keeps_event = 1
    bring_to_host(stream, picture, channel)
    picture.event, picture.phase = channel.event, r.FETCHING
    channel.keeps_event = channel.event = 0


@native
def convert_to_rgb(stream: STREAM, picture: PICTURE, channel: CHANNEL, o: OPERANDS) -> None:
    o.operation = order.RGB
    o.frame, o.conversion = picture.frame_argument, field_address(picture, "conversion")
    o.rgb = on_device(channel, picture.rgb, 1, 0)
    launch(channel, record_at(stream.program, PROGRAM), o)


@native
def _conclude(stream: STREAM, picture: PICTURE, workspace: WORKSPACE, channel: CHANNEL) -> None:
    """From here on the frame is only read, by any thread and on either side."""
    converts = stream.output == r.TO_RGB and picture.is_fetched != 0
    if stream.predicts_on_device or stream.output == r.TO_DEVICE or converts:
        channel.label.cargo = order.UNFINISHED_PICTURE
        picture.frame_argument = on_device(channel, picture.frame, 0, 0)
        if is_on_the_bus(stream, picture, channel, UPLOAD):
            return
    if converts:
        convert_to_rgb(stream, picture, channel, workspace.on_device)
    is_copied = picture.frame.device != 0 and record_at(picture.frame.device, MEMORY).kind == BUFFER
    # A copy's own event will do, if other queues seldom wait for it.
    # A map that has nothing to copy may end too early.
    is_copied_now = (
        is_copied and not stream.downloads and stream.output == r.TO_HOST and picture.is_fetched != 0
    )
    picture.phase = r.BUILDING
    if is_copied_now and picture.frame.host_is_stale and budget.width(stream) == 1:
        fetch(stream, picture, channel)
        picture.built, picture.event = picture.event, 0
    else:
        picture.built = marker(channel) if channel.is_busy else 0
        if not (stream.downloads and is_copied):
            fetch(stream, picture, channel)
    workspace.user = picture.workspace = 0


@entry_point(STREAM, PICTURE)
def run_steps(stream: STREAM, picture: PICTURE) -> bool:
    """Go on as far as can be done at once. Returns whether that was anything."""
    workspace = record_at(picture.workspace, WORKSPACE)
    channel = channel_for(stream, picture, picture.queue)
    if workspace.last_channel and workspace.last_channel != picture.queue:
        follow(channel, record_at(workspace.last_channel, CHANNEL))
    workspace.last_channel = picture.queue
    picture.event = settle(channel, picture.event, stream.is_overdue != 0)
    if picture.event or channel.status or is_on_the_bus(stream, picture, channel, DOWNLOAD):
        return False
    if load_acquire(field_address(picture, "is_with_workers")):
        return workspace.pipeline.strip_step != NO_STEP and serve_strips(stream, picture, workspace, channel)
    steps, before = (
        array_at(stream.steps, stream.step_count, STEP),
        (picture.plane, picture.step, picture.is_prepared),
    )
    while picture.plane < stream.planes:
        if picture.step < 0:
            _begin_plane(stream, picture, workspace, channel)
            picture.step = 0
        if picture.is_prepared:
            if not (picture.event or channel.status):
                is_last = picture.step == len(steps) and picture.plane == stream.planes - 1
                hand_to_workers(stream, picture, workspace.pipeline, workspace.on_host, is_last)
                picture.is_prepared = 0
            break
        if picture.step == len(steps):
            picture.plane, picture.step = picture.plane + 1, -1
        elif not steps[picture.step].is_for & picture.facts:
            picture.step += 1
        elif not steps[picture.step].is_on_device:
            _prepare_pipeline(stream, picture, workspace, channel)
        elif _launch_step(stream, picture, workspace, channel, steps[picture.step]):
            picture.step += 1
        else:
            break
    if picture.plane == stream.planes:
        _conclude(stream, picture, workspace, channel)
    has_moved = before != (picture.plane, picture.step, picture.is_prepared) or not picture.workspace
    if has_moved and stream.has_device:
        flush(channel)
    return has_moved
