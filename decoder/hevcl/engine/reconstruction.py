"""Takes a picture through its stream's steps, each on the side where it is placed. Nothing here waits.

Storages move the data: a step only says which it needs, and how. Only the submitter runs this.
"""

from hevcl.engine import budget
from hevcl.engine import records as r
from hevcl.engine.pools import parse_of
from hevcl.engine.records import PICTURE, PLAN_BLOCK, WORKSPACE
from hevcl.engine.signals import A_WORKER, mutex_of, unlock_and_wake
from hevcl.native.intrinsics import address_of, array_at, field_address, load_acquire, record_at
from hevcl.native.jit import inlined, native
from hevcl.native.locks import lock
from hevcl.native.records import Record
from hevcl.opencl.calls import CHANNEL, UPLOAD, flush, marker, settle
from hevcl.opencl.memory import BUFFER, MEMORY
from hevcl.opencl.storage import copy, discard, on_device, on_host
from hevcl.plan.records import HEADER, REFERENCE_SLOTS
from hevcl.stages import order
from hevcl.stages.device.launches import PROGRAM, launch
from hevcl.stages.order import STEP, WRITES


@inlined
def channel_for(stream: Record, picture: Record, address: int) -> Record:
    channel = record_at(address, CHANNEL)
    channel.log = field_address(picture, "log") if stream.is_timed else 0
    return channel


@native
def _facts(h: Record) -> int:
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
    )


@native
def _begin_plane(stream: Record, picture: Record, workspace: Record, channel: Record) -> None:
    parse = parse_of(picture, picture.plane)
    plan = parse.job.plan
    picture.facts = _facts(record_at(plan, HEADER))
    discard(workspace.residuals)
    discard(workspace.unfiltered)
    workspace.on_host.header = workspace.on_host.plan = workspace.on_device.header = plan
    if stream.wraps_plans:
        workspace.on_device.plan = record_at(parse.block, PLAN_BLOCK).wrapper
    elif stream.has_device_steps:
        workspace.on_device.plan = workspace.plan_buffer
        copy(channel, UPLOAD, workspace.on_device.plan, plan, record_at(plan, HEADER).nbytes + 0)


@native
def _has_references(stream: Record, picture: Record, o: Record) -> bool:
    """On the host they must be done. A device needs them only enqueued, and waits for other queues itself."""
    o.wait_count = 0
    for slot in range(REFERENCE_SLOTS):
        address = picture.reads[slot]
        other = record_at(address, PICTURE)
        if address == 0:
            o.references[slot] = 0
        elif address == r.GREY:
            o.references[slot] = stream.grey_argument if stream.predicts_on_device else stream.grey_address
        elif other.phase < (r.BUILDING if stream.predicts_on_device else r.DONE):
            return False
        else:
            o.references[slot] = other.frame_argument if stream.predicts_on_device else other.frame_address
            if other.built and other.queue != picture.queue:
                o.waits[o.wait_count] = other.built
                o.wait_count += 1
    return True


@native
def _reach(channel: Record, step: Record, storage: Record, use: int, used: int) -> int:
    if use == order.UNUSED:
        return 0
    if step.is_on_device:
        return on_device(channel, storage, int(use == WRITES), used)
    return on_host(channel, storage, int(use == WRITES), used)


@native
def _gather(
    stream: Record, picture: Record, workspace: Record, channel: Record, step: Record, o: Record
) -> None:
    # With no residuals the argument is never read, but must still hold a whole one.
    used = max(record_at(o.header, HEADER).residual_samples, 1) * stream.residual_size
    target = workspace.unfiltered if picture.facts & order.HAS_SAO else picture.frame
    o.operation = step.operation
    o.residuals = _reach(channel, step, workspace.residuals, step.residuals, used)
    o.target = _reach(channel, step, target, step.target, 0)
    o.frame = _reach(channel, step, picture.frame, step.frame, 0)


@native
def _hand_to_workers(stream: Record, picture: Record, operation: int) -> None:
    picture.entry, picture.parts_taken = stream.entries[operation], 0
    picture.parts = picture.parts_left = 1 if operation == order.DRAW_MAPS else stream.stage_parts
    lock(mutex_of(stream))
    earlier, later = 0, stream.staged
    while later and record_at(later, PICTURE).ordinal < picture.ordinal:
        earlier, later = later, record_at(later, PICTURE).next_staged
    picture.next_staged = later
    if earlier:
        record_at(earlier, PICTURE).next_staged = address_of(picture)
    else:
        stream.staged = address_of(picture)
    unlock_and_wake(stream, A_WORKER)


@native
def _take_step(stream: Record, picture: Record, workspace: Record, channel: Record, step: Record) -> bool:
    """Returns whether the next step can follow at once."""
    o = workspace.on_device if step.is_on_device else workspace.on_host
    if not picture.is_prepared:
        if step.operation == order.INTER and not _has_references(stream, picture, o):
            return False
        _gather(stream, picture, workspace, channel, step, o)
        if step.is_on_device:
            launch(channel, record_at(stream.program, PROGRAM), o)
            picture.step += 1
            return True
        if channel.is_busy and step.operation != order.DRAW_MAPS:
            picture.is_prepared, picture.event, channel.is_busy = 1, marker(channel), 0
            return False
    picture.is_prepared, picture.step = 0, picture.step + 1
    if not channel.status:
        _hand_to_workers(stream, picture, step.operation)
    return False


@native
def fetch(stream: Record, picture: Record, channel: Record) -> None:
    """Bring to the host what the caller, and prediction there, will read."""
    channel.keeps_event, is_fetched = 1, picture.is_fetched != 0
    if is_fetched and stream.output == r.TO_RGB:
        picture.rgb_address = on_host(channel, picture.rgb, 0, picture.conversion.nbytes)
    if not stream.predicts_on_device or (is_fetched and stream.output == r.TO_HOST):
        picture.frame_address = on_host(channel, picture.frame, 0, 0)
    picture.event, picture.phase = channel.event, r.FETCHING
    channel.keeps_event = channel.event = 0


@native
def _conclude(stream: Record, picture: Record, workspace: Record, channel: Record) -> None:
    """From here on the frame is only read, by any thread and on either side."""
    converts = stream.output == r.TO_RGB and picture.is_fetched != 0
    if stream.predicts_on_device or stream.output == r.TO_DEVICE or converts:
        picture.frame_argument = on_device(channel, picture.frame, 0, 0)
    if converts:
        o = workspace.on_device
        o.operation, o.frame, o.conversion = (
            order.RGB,
            picture.frame_argument,
            field_address(picture, "conversion"),
        )
        o.rgb = on_device(channel, picture.rgb, 1, 0)
        launch(channel, record_at(stream.program, PROGRAM), o)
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


@native
def run_steps(stream: Record, picture: Record) -> bool:
    """Go on as far as can be done at once. Returns whether that was anything."""
    workspace = record_at(picture.workspace, WORKSPACE)
    channel = channel_for(stream, picture, workspace.channel)
    picture.event = settle(channel, picture.event)
    if picture.event or load_acquire(field_address(picture, "parts_left")):
        return False
    steps, before = (
        array_at(stream.steps, stream.step_count, STEP),
        (picture.plane, picture.step, picture.is_prepared),
    )
    while picture.plane < stream.planes:
        if picture.step < 0:
            _begin_plane(stream, picture, workspace, channel)
            picture.step = 0
        if picture.step == len(steps):
            picture.plane, picture.step = picture.plane + 1, -1
        elif not steps[picture.step].is_for & picture.facts:
            picture.step += 1
        elif not _take_step(stream, picture, workspace, channel, steps[picture.step]):
            break
    if picture.plane == stream.planes:
        _conclude(stream, picture, workspace, channel)
    has_moved = before != (picture.plane, picture.step, picture.is_prepared)
    if has_moved and stream.has_device:
        flush(channel)
    return has_moved
