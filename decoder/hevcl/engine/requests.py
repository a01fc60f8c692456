"""All that Python can ask of the engine.

Each request is one call of compiled code, which no exception can interrupt. So whatever happens to a
caller's thread, the engine's state is whole. Only `collect` lets go of the GIL: getting that back from a
busy thread costs both threads more than any other request takes.
"""

from hevcl.engine import budget
from hevcl.engine import records as r
from hevcl.engine.admission import OFFER, admit, new_picture
from hevcl.engine.pools import parse_of, release_held, release_memory, release_shown, release_storage
from hevcl.engine.records import (
    DELIVERY,
    DETAIL,
    ENGINE,
    PICTURE,
    PLAN_BLOCK,
    SPAN,
    STREAM,
    SUBMITTER,
    WORKSPACE,
)
from hevcl.engine.signals import (
    A_WORKER,
    THE_CALLER,
    THE_SUBMITTER,
    caller_has_news,
    fail,
    mutex_of,
    submitter_to_wake,
    unlock_and_wake,
    worker_to_wake,
)
from hevcl.native.intrinsics import (
    address_of,
    allocate_zeros,
    array_at,
    clear_bytes,
    copy_bytes,
    copy_record,
    field_address,
    reallocate,
    record_at,
    size_of,
    store_release,
)
from hevcl.native.locks import lock, make_wakeup, new_lock, sleep, unlock, wake
from hevcl.native.marks import entry_point, native
from hevcl.native.records import INT64
from hevcl.opencl.calls import LOG
from hevcl.opencl.memory import MEMORY
from hevcl.plan.records import REFERENCE_SLOTS
from hevcl.sequence.state import CODED_PICTURE

# Of a stream. Beyond these, `SUPPLY + need` gives it what it needs.
ATTACH, RESTART, ADD_SLAB, TAKE_SPANS, RESERVE_SPANS, FAIL, SUPPLY = range(7)
# Of the engine
MAKE_MUTEX, MAKE_WAKEUP, STOP = range(3)

_BURST_PATIENCE, _PATIENCE = 20_000, 50_000  # microseconds. After the latter, Python looks for signals


@native
def _attach(stream: STREAM) -> int:
    engine, submitter = record_at(stream.engine, ENGINE), record_at(stream.submitter, SUBMITTER)
    stream.spans.address, stream.spans.capacity = allocate_zeros(size_of(SPAN)), 1
    if not stream.spans.address:
        raise MemoryError
    make_wakeup(stream.wakeup)
    lock(engine.mutex)
    stream.next, engine.streams = engine.streams, address_of(stream)
    stream.next_of_submitter, submitter.streams = submitter.streams, address_of(stream)
    stream.is_detached, stream.has_room = 0, 1
    unlock(engine.mutex)
    return 0


@entry_point(releases_gil=False)
def submit(stream_address: int, offer_address: int) -> int:
    """Returns how many of the offer's pictures it took."""
    stream, offer, count = record_at(stream_address, STREAM), record_at(offer_address, OFFER), 0
    lock(mutex_of(stream))
    stream.caller_count += 1
    while count < offer.count and stream.has_room and not stream.failure:
        unlock_and_wake(stream, A_WORKER if count == 1 else 0)
        address = new_picture(stream, offer, count)
        lock(mutex_of(stream))
        if address:
            stream.has_room = admit(stream, record_at(address, PICTURE))
            count += 1
        else:
            fail(stream, r.OUT_OF_MEMORY)
    stream.caller_count -= 1
    unlock_and_wake(stream, A_WORKER if count else 0)
    return count


@native
def _deliver(stream: STREAM, picture: PICTURE, row: DELIVERY, detail: DETAIL) -> None:
    coded = picture.coded
    row.number, row.base_offset, row.poc, row.slice_type = (
        coded.number,
        coded.base_offset,
        coded.poc,
        coded.slice_type,
    )
    row.is_shown, row.is_damaged, row.is_doubtful = coded.is_shown, coded.fault.kind != 0, picture.is_doubtful
    row.is_key, row.memory, row.start = coded.is_key, 0, picture.frame_address
    if picture.is_fetched and stream.output == r.TO_RGB:
        row.memory, row.start = picture.rgb.host, picture.rgb_address
    elif picture.is_fetched:
        row.memory = picture.frame.device if stream.output == r.TO_DEVICE else picture.frame.host
    if row.memory:
        record_at(row.memory, MEMORY).holds += 1
    release_storage(stream, picture.rgb)
    if stream.predicts_on_device and picture.frame.host != picture.frame.device:
        picture.frame.host = release_memory(stream, picture.frame.host)
    if row.is_damaged or stream.is_detailed:
        copy_record(detail.coded, coded, CODED_PICTURE)
        copy_bytes(
            field_address(detail, "sources"),
            field_address(picture, "source_numbers"),
            REFERENCE_SLOTS * size_of(INT64),
        )
        for plane in range(stream.planes):
            detail.plans[plane], detail.parts = (
                parse_of(picture, plane).job.plan,
                parse_of(picture, plane).parts,
            )


@native
def _take(stream: STREAM) -> int:
    """With the mutex. Returns how many pictures it delivered."""
    count = min(stream.finished - stream.delivered, budget.burst(stream))
    for index in range(count):
        picture = record_at(stream.oldest, PICTURE)
        row, detail = (
            array_at(stream.deliveries, count, DELIVERY)[index],
            array_at(stream.details, count, DETAIL)[index],
        )
        _deliver(stream, picture, row, detail)
        stream.oldest, picture.next, stream.shown = picture.next, stream.shown, address_of(picture)
    if not stream.is_detailed:
        release_shown(stream)
    store_release(field_address(stream, "delivered"), stream.delivered + count)
    record_at(stream.engine, ENGINE).busy_streams -= count > 0 and not stream.oldest
    stream.has_room |= budget.has_room(stream, 7)  # or each picture would be submitted on its own
    return count


@native
def _supply(stream: STREAM, need: int, first: int, second: int) -> None:
    if need < r.POOLS:
        memory = record_at(first, MEMORY)
        memory.pool, memory.holds = need, 1
        release_memory(stream, first)
    elif need == r.NEW_WORKSPACE:
        workspace = record_at(first, WORKSPACE)
        workspace.index, workspace.last_ordinal, workspace.next = (
            stream.workspace_count,
            -1,
            stream.workspaces,
        )
        stream.workspaces, stream.workspace_count = first, stream.workspace_count + 1
    elif need == r.GREY_PICTURE:
        stream.grey_address, stream.grey_argument = first, second
    elif need == r.A_BUNDLER:
        store_release(field_address(stream, "bundler"), first)
    elif stream.wraps_plans:
        record_at(stream.needy, PLAN_BLOCK).wrapper = first
    else:
        workspace = record_at(stream.needy, WORKSPACE)
        workspace.plan_buffer, workspace.plan_buffer_bytes = first, second
    stream.needs &= ~(1 << need)


@native
def _reserve_spans(spans: LOG, count: int) -> None:
    grown = reallocate(spans.address, count * size_of(SPAN)) if count > spans.capacity else 0
    if grown:
        spans.address, spans.capacity = grown, count
    clear_bytes(spans.address + spans.count * size_of(SPAN), (spans.capacity - spans.count) * size_of(SPAN))


@entry_point(releases_gil=False)
def ask(request: int, address: int, first: int, second: int) -> int:
    """A stream that is closing ignores all."""
    stream = record_at(address, STREAM)
    if request == ATTACH:
        return _attach(stream)
    result, whom = 0, THE_SUBMITTER
    lock(mutex_of(stream))
    if stream.is_closing:
        whom = 0
    elif request == RESTART:
        release_held(stream)
        stream.opens_pass = 1
    elif request == ADD_SLAB:
        stream.slab_next, stream.slab_end = first, first + second
    elif request == TAKE_SPANS:
        result = min(stream.spans.count, second)
        stream.spans.count -= result
        copy_bytes(first, stream.spans.address + stream.spans.count * size_of(SPAN), result * size_of(SPAN))
    elif request == RESERVE_SPANS:
        _reserve_spans(stream.spans, first)
    elif request == FAIL:
        fail(stream, first)
        store_release(field_address(stream, "is_closing"), first == r.CLOSED)
        whom |= THE_CALLER
    else:
        _supply(stream, request - SUPPLY, first, second)
    unlock_and_wake(stream, whom)
    return result


@native
def _wait(stream: STREAM) -> None:
    """With the mutex: until the stream has news for its caller, or for a while."""
    # Waking for a burst saves passing the GIL. A reader who has only just begun wants its frame.
    stream.awaited = min(budget.burst(stream), stream.submitted - stream.delivered, stream.delivered // 8)
    if stream.awaited > 1 and not caller_has_news(stream):
        sleep(mutex_of(stream), stream.wakeup, _BURST_PATIENCE)
    stream.awaited = 1
    if not caller_has_news(stream):
        sleep(mutex_of(stream), stream.wakeup, _PATIENCE)


@entry_point()
def collect(address: int, returned: int) -> int:
    """Take back this much of the lent memory, wait if need be, and deliver. Returns how many pictures."""
    stream, count = record_at(address, STREAM), 0
    lock(mutex_of(stream))
    stream.caller_count += 1
    if not stream.is_closing:
        for index in range(returned):
            release_memory(stream, array_at(stream.returns, r.MOST_RETURNS, INT64)[index])
        release_shown(stream)
        if stream.finished == stream.delivered:
            _wait(stream)
    if not stream.is_closing:
        count = _take(stream)
    stream.caller_count -= 1
    unlock_and_wake(stream, THE_SUBMITTER if count and stream.unstarted else 0)
    return count


@entry_point(releases_gil=False)
def manage(request: int, address: int, submitter_address: int) -> None:
    engine, submitter = record_at(address, ENGINE), record_at(submitter_address, SUBMITTER)
    if request == MAKE_MUTEX:
        engine.mutex, engine.pause_lock = new_lock(), new_lock()
        lock(engine.pause_lock)
    elif request == MAKE_WAKEUP:
        make_wakeup(submitter.wakeup)
    else:
        lock(engine.mutex)
        engine.is_stopping = 1
        sleeper = worker_to_wake(engine)
        other = submitter_to_wake(submitter_address) if submitter_address else 0
        unlock(engine.mutex)
        wake(sleeper)
        wake(other)
