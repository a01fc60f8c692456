"""How the engine's threads and callers tell each other of news, and what a timed stream notes."""

from hevcl.engine.records import ENGINE, OUT_OF_MEMORY, PICTURE, SPAN, STREAM, SUBMITTER, WORKER
from hevcl.native.intrinsics import field_address, reallocate, record_at, size_of, store_release
from hevcl.native.locks import prepare_wake, unlock, wake
from hevcl.native.marks import inlined, native

# Whom `unlock_and_wake` wakes
A_WORKER, THE_SUBMITTER, THE_CALLER = 1, 2, 4


@inlined
def mutex_of(stream: STREAM) -> int:
    return record_at(stream.engine, ENGINE).mutex


@native
def fail(stream: STREAM, failure: int) -> None:
    """With the mutex. No more of the stream's work is started, and only the first failure is kept."""
    store_release(field_address(stream, "failure"), stream.failure or failure)


@native
def next_stream(engine: ENGINE) -> int:
    """With the mutex: of the streams that have a task, the one with the fewest workers, in turn."""
    chosen, least, address = 0, 0, engine.streams
    while address:
        stream = record_at(address, STREAM)
        has_task = (
            stream.ready_rows | stream.derivable.first | stream.divided.first | stream.unparsed.first != 0
        )
        rank = (int(not has_task) << 60) + (stream.running << 48) + stream.last_turn
        if (
            (has_task or stream.following_rows)
            and stream.running < stream.threads
            and not stream.failure
            and (not chosen or rank < least)
        ):
            chosen, least = address, rank
        address = stream.next
    return chosen


@native
def worker_to_wake(engine: ENGINE) -> int:
    """With the mutex. Each worker that wakes does this too, while there is more to do."""
    if not (engine.idle_workers and (engine.is_stopping or next_stream(engine))):
        return 0
    worker = record_at(engine.idle_workers, WORKER)
    engine.idle_workers = worker.next_idle
    return prepare_wake(worker.wakeup)


@inlined
def submitter_to_wake(address: int) -> int:
    """With the mutex. One that is awake looks once more before it sleeps."""
    submitter = record_at(address, SUBMITTER)
    submitter.has_news = 1
    return prepare_wake(submitter.wakeup)


@native
def caller_has_news(stream: STREAM) -> bool:
    return stream.failure | stream.needs != 0 or stream.finished - stream.delivered >= stream.awaited


@native
def unlock_and_wake(stream: STREAM, whom: int) -> None:
    engine = record_at(stream.engine, ENGINE)
    worker = worker_to_wake(engine) if whom & A_WORKER else 0
    submitter = submitter_to_wake(stream.submitter) if whom & THE_SUBMITTER else 0
    caller = prepare_wake(stream.wakeup) if whom & THE_CALLER and caller_has_news(stream) else 0
    unlock(engine.mutex)
    wake(worker)
    wake(submitter)
    wake(caller)


@native
def end_task(stream: STREAM, w: WORKER, whom: int) -> None:
    """With the mutex, which this unlocks. The stream may be gone after that."""
    stream.running -= 1
    record_at(stream.engine, ENGINE).busy_workers -= 1
    w.task = w.stream = w.plan_bytes = w.is_abandoned = 0
    unlock_and_wake(stream, whom | (THE_SUBMITTER | THE_CALLER if stream.failure else 0))


@native
def new_span(
    stream: STREAM, activity: int, thread: int, picture: PICTURE, start_ns: int, end_ns: int
) -> SPAN:
    """With the mutex."""
    spans = stream.spans
    if spans.count == spans.capacity:
        grown = reallocate(spans.address, 2 * spans.capacity * size_of(SPAN))
        if grown:
            spans.address, spans.capacity = grown, 2 * spans.capacity
        else:
            fail(stream, OUT_OF_MEMORY)
            spans.count = 0
    span = record_at(spans.address + spans.count * size_of(SPAN), SPAN)
    spans.count += 1
    span.activity, span.thread, span.picture = activity, thread, picture.coded.number
    span.start_ns, span.end_ns, span.event, span.nbytes = start_ns, end_ns, 0, 0
    span.enqueued_ns = span.pipeline = span.step = span.row = span.need = 0
    return span
