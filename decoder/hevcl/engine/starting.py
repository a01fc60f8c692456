"""When a parsed picture may start, and the memory and workspace that it starts with."""

from hevcl.engine import budget
from hevcl.engine import records as r
from hevcl.engine.concealment import assess
from hevcl.engine.pools import parse_of, take_memory
from hevcl.engine.reconstruction import needs_profiling_queue
from hevcl.engine.records import PARSE, PICTURE, PLAN_BLOCK, STREAM, WORKSPACE
from hevcl.engine.signals import THE_CALLER, mutex_of, unlock_and_wake
from hevcl.native.intrinsics import (
    address_of,
    array_at,
    field_address,
    load_acquire,
    record_at,
    store_release,
)
from hevcl.native.locks import lock
from hevcl.native.marks import inlined, native
from hevcl.native.records import BYTE
from hevcl.opencl.memory import BUFFER, MEMORY
from hevcl.opencl.storage import STORAGE, discard
from hevcl.plan.records import HEADER, REFERENCE_SLOTS


@native
def _fill(stream: STREAM, storage: STORAGE, pool_on_host: int, on_host: int, on_device: int) -> bool:
    if on_device and not storage.device:
        storage.device = take_memory(stream, pool_on_host + 1)
        if not storage.device:
            return False
        if record_at(storage.device, MEMORY).kind != BUFFER:
            storage.host = storage.device
    if on_host and not storage.host:
        storage.host = take_memory(stream, pool_on_host)
    discard(storage)
    return storage.host != 0 or not on_host


@inlined
def _has_references(picture: PICTURE) -> bool:
    return bool(record_at(parse_of(picture, 0).job.plan, HEADER).used_slots != 0)


@native
def _choose_workspace(stream: STREAM, picture: PICTURE) -> int:
    """The free one that was used longest ago. If the device may still be at that, another is asked for."""
    chosen, least, address, first, width = 0, 0, stream.workspaces, 0, budget.width(stream)
    if stream.order_in_waves and not stream.has_host_steps and width >= budget.WIDTH_WITH_WAVES:
        first = int(_has_references(picture))
        if first or stream.last_had_references:  # a row of intra pictures may use all
            width = budget.WIDTH_WITH_WAVES
    while address:
        workspace = record_at(address, WORKSPACE)
        is_free = first <= workspace.index < width and not workspace.user
        if is_free and (not chosen or workspace.last_ordinal < least):
            chosen, least = address, workspace.last_ordinal
        address = workspace.next
    if stream.workspace_count < width and (not chosen or least >= stream.finished):
        stream.needs |= 1 << r.NEW_WORKSPACE
    return chosen


@native
def _has_plan_handle(stream: STREAM, parse: PARSE, workspace: WORKSPACE) -> bool:
    """A plan is wrapped where it lies, or uploaded to its workspace's buffer."""
    block, nbytes = record_at(parse.block, PLAN_BLOCK), record_at(parse.job.plan, HEADER).nbytes + 0
    if block.wrapper != 0 if stream.wraps_plans else workspace.plan_buffer_bytes >= nbytes:
        return True
    if not stream.needs >> r.PLAN_HANDLE & 1:
        stream.needy = parse.block if stream.wraps_plans else address_of(workspace)
        stream.needed_address, stream.needed_bytes = block.address, block.nbytes
        # Last, as Python reads these without the mutex.
        store_release(field_address(stream, "needs"), stream.needs | 1 << r.PLAN_HANDLE)
    return False


@native
def _takes_events(stream: STREAM, picture: PICTURE) -> int:
    table = array_at(stream.untimed_pictures, stream.untimed_count, BYTE)
    return 0 if len(table) and table[picture.coded.number % len(table)] else stream.is_timed


@native
def _has_pictures(stream: STREAM, picture: PICTURE) -> bool:
    """With the mutex, like the next. It takes what is there, and notes a need for the rest."""
    on_host = stream.has_host_steps | picture.is_fetched & (stream.output == r.TO_HOST)
    is_ready = _fill(stream, picture.frame, r.FRAME_ON_HOST, on_host, stream.has_device)
    converts = picture.is_fetched & (stream.output == r.TO_RGB)
    is_ready &= _fill(stream, picture.rgb, r.RGB_ON_HOST, converts, converts)
    for slot in range(REFERENCE_SLOTS):
        if picture.reads[slot] == r.GREY and not stream.grey_address:
            stream.needs |= 1 << r.GREY_PICTURE
            is_ready = False
    return is_ready


@native
def _equip(stream: STREAM, picture: PICTURE) -> bool:
    address = _choose_workspace(stream, picture)
    if not address:
        return False
    workspace, is_ready = record_at(address, WORKSPACE), _has_pictures(stream, picture)
    for plane in range(stream.planes * stream.has_device_steps):
        is_ready &= _has_plan_handle(stream, parse_of(picture, plane), workspace)
    if is_ready:
        workspace.user, workspace.last_ordinal = address_of(picture), picture.ordinal
        stream.last_had_references = _has_references(picture)
        picture.workspace, picture.step, picture.is_timed = address, -1, _takes_events(stream, picture)
        picture.queue = (
            workspace.timed_channel if needs_profiling_queue(stream, picture) else workspace.channel
        )
    return is_ready


@native
def next_to_start(stream: STREAM) -> int:
    """The next picture, if it is parsed and the budget allows it; else 0."""
    address = load_acquire(field_address(stream, "unstarted"))
    picture = record_at(address, PICTURE)
    if not address or load_acquire(field_address(picture, "unparsed")):
        return 0
    if stream.started - load_acquire(field_address(stream, "delivered")) >= budget.depth(stream):
        return 0
    if not picture.is_assessed:
        assess(stream, picture)
    return address


@native
def start(stream: STREAM, picture: PICTURE, in_a_bundle: bool) -> bool:
    """Returns whether all that it needs was there."""
    lock(mutex_of(stream))
    if stream.output == r.NO_OUTPUT:
        is_ready = True
    else:
        is_ready = _has_pictures(stream, picture) if in_a_bundle else _equip(stream, picture)
    if is_ready:
        picture.phase = r.FETCHING if stream.output == r.NO_OUTPUT else r.RUNNING
        stream.unstarted, stream.unfinished = picture.next, stream.unfinished or address_of(picture)
        stream.started, stream.queued_weight = stream.started + 1, stream.queued_weight - picture.weight
    unlock_and_wake(stream, THE_CALLER)
    return is_ready
