"""A worker's life: task after task, of any stream, without the GIL.

A picture is parsed by any worker at any time. Its motion is derived once that of its collocated picture is
under way. Within a stream, what is nearest to the output goes first.
"""

from hevcl.engine import records as r
from hevcl.engine.pools import take_plan_block
from hevcl.engine.records import ENGINE, LEG, PARSE, PICTURE, PLAN_BLOCK, STREAM, WORKER
from hevcl.engine.rows import move_on, take_row
from hevcl.engine.signals import (
    A_WORKER,
    THE_CALLER,
    THE_SUBMITTER,
    claim_worker,
    fail,
    new_span,
    next_stream,
    unlock_and_wake,
)
from hevcl.entropy import tasks
from hevcl.entropy.state import PARSER, SPLIT
from hevcl.native.intrinsics import (
    address_of,
    call_entry,
    field_address,
    free,
    load_acquire,
    perf_counter_ns,
    record_at,
    store_release,
)
from hevcl.native.jit import entry_point, native
from hevcl.native.locks import FOREVER, free_lock, lock, make_bell, ring, sleep, unlock
from hevcl.native.records import Record
from hevcl.stages.order import ACTIVITIES, NOTHING

STOPPED = 0  # otherwise `work` returns the bytes of a slab that it needs
_ALL_DERIVED = 1 << 62
_ENTROPY = ACTIVITIES.index("entropy")
_NEAR_THE_FRONT = 3  # pictures


@native
def push(queue: Record, parse: Record) -> None:
    parse.next = 0
    if queue.first:
        record_at(queue.last, PARSE).next = address_of(parse)
    else:
        queue.first = address_of(parse)
    queue.last = address_of(parse)


@native
def _pop(queue: Record) -> int:
    address = queue.first
    queue.first = record_at(address, PARSE).next
    return address


@native
def _free_waiters(stream: Record, parse: Record) -> None:
    while parse.waiters:
        waiter = record_at(parse.waiters, PARSE)
        parse.waiters = waiter.next
        push(stream.derivable, waiter)


@native
def _begin_deriving(engine: Record, stream: Record, w: Record, address: int) -> None:
    parse = record_at(address, PARSE)
    w.task, w.subject, parse.state = r.DERIVING, address, r.UNDER_DERIVATION
    if (
        engine.idle_workers
    ):  # those that follow in its wake must wait now and then, which only they can afford
        _free_waiters(stream, parse)


@native
def _is_worth_dividing(engine: Record, stream: Record, parse: Record) -> bool:
    """Parts wait for each other, so whole pictures are the better tasks, unless this one is awaited."""
    is_next = record_at(parse.picture, PICTURE).ordinal - stream.started < _NEAR_THE_FRONT
    has_help = 2 * engine.busy_workers <= engine.cores and 2 * stream.running <= stream.threads
    is_large = parse.job.nbytes >= stream.least_split_bytes
    return (is_next and has_help and is_large) or stream.least_split_bytes == r.ALWAYS


@native
def _take_part(stream: Record, w: Record) -> None:
    """In order, since a part may wait for the one before it."""
    parse = record_at(stream.divided.first, PARSE)
    w.task, w.subject = r.PARSING_PART, stream.divided.first
    record_at(w.parser, PARSER).part = parse.parts_taken
    parse.parts_taken += 1
    if parse.parts_taken == parse.parts:
        _pop(stream.divided)


@native
def _take_task(engine: Record, w: Record) -> None:
    """Sleep until there is one. There is none if the engine stops."""
    lock(engine.mutex)
    w.stream = next_stream(engine)
    while not (w.stream or engine.is_stopping):
        w.next_idle, engine.idle_workers = engine.idle_workers, address_of(w)
        sleep(engine.mutex, w.bell, FOREVER)
        w.stream = next_stream(engine)
    if w.stream:
        stream = record_at(w.stream, STREAM)
        engine.turns, engine.busy_workers = engine.turns + 1, engine.busy_workers + 1
        stream.running, stream.last_turn = stream.running + 1, engine.turns
        if stream.ready_rows:
            take_row(stream, w, r.READY + 0)
        elif stream.derivable.first:
            _begin_deriving(engine, stream, w, _pop(stream.derivable))
        elif stream.divided.first:
            _take_part(stream, w)
        elif stream.unparsed.first:
            w.subject = _pop(stream.unparsed)
            w.task = (
                r.DIVIDING if _is_worth_dividing(engine, stream, record_at(w.subject, PARSE)) else r.PARSING
            )
        else:
            take_row(stream, w, r.MAY_FOLLOW + 0)
        record_at(w.parser, PARSER).stop_flag = field_address(stream, "failure")
    next_worker = claim_worker(engine)
    unlock(engine.mutex)
    ring(next_worker)
    w.start_ns = perf_counter_ns()


@native
def _end_task(stream: Record, w: Record, whom: int) -> None:
    """With the mutex, which this unlocks. The stream may be gone after that."""
    stream.running -= 1
    record_at(stream.engine, ENGINE).busy_workers -= 1
    w.task = w.stream = w.plan_bytes = w.is_abandoned = 0
    unlock_and_wake(stream, whom | (THE_SUBMITTER | THE_CALLER if stream.failure else 0))


@native
def _after_entropy(engine: Record, stream: Record, w: Record, has_motion: int) -> None:
    parse, end_ns = record_at(w.subject, PARSE), perf_counter_ns()
    picture = record_at(parse.picture, PICTURE)
    if not has_motion:
        store_release(w.subject, _ALL_DERIVED)
        parse.job.data = free(parse.job.data)
    lock(engine.mutex)
    if stream.is_timed:
        span = new_span(stream, _ENTROPY, w.index, picture, w.start_ns, end_ns)
        span.nbytes = picture.coded.nbytes // stream.planes if w.task == r.PARSING else 0
    if not has_motion:
        parse.state = r.DERIVED
        _free_waiters(stream, parse)
        store_release(field_address(picture, "unparsed"), picture.unparsed - 1)
        _end_task(stream, w, THE_SUBMITTER if parse.picture == stream.unstarted else 0)
        return
    other = record_at(parse.job.collocated, PARSE)
    if not parse.job.collocated or other.state + (engine.idle_workers != 0) >= r.DERIVED:
        w.start_ns = end_ns
        _begin_deriving(engine, stream, w, w.subject)  # here, where its plan is in the cache
        unlock_and_wake(stream, A_WORKER)
    else:
        parse.next, other.waiters = other.waiters, w.subject
        _end_task(stream, w, 0)


@native
def _divide(engine: Record, stream: Record, w: Record) -> None:
    parse = record_at(w.subject, PARSE)
    parse.parts = parse.parts_left = call_entry(engine.entropy, tasks.DIVIDE, w.parser, w.subject)
    w.task = r.PARSING
    if parse.parts:
        lock(engine.mutex)
        push(stream.divided, parse)
        _take_part(stream, w)
        unlock_and_wake(stream, A_WORKER)


@native
def _parse_part(engine: Record, stream: Record, w: Record) -> None:
    """Whoever ends the last part goes on with the whole picture."""
    parse = record_at(w.subject, PARSE)
    has_failed = field_address(record_at(parse.job.split, SPLIT), "has_failed")
    if not (load_acquire(has_failed) or call_entry(engine.entropy, tasks.PARSE_PART, w.parser, w.subject)):
        store_release(has_failed, 1)
    lock(engine.mutex)
    parse.parts_left -= 1
    if parse.parts_left:
        if stream.is_timed:
            new_span(
                stream, _ENTROPY, w.index, record_at(parse.picture, PICTURE), w.start_ns, perf_counter_ns()
            )
        _end_task(stream, w, 0)
    else:
        w.task, parse.parts = r.PARSING, 0 if load_acquire(has_failed) else parse.parts
        unlock(engine.mutex)


@native
def _parse(engine: Record, stream: Record, w: Record) -> int:
    """Returns the bytes of a slab, if it needs one first."""
    parse = record_at(w.subject, PARSE)
    if not w.plan_bytes:
        w.plan_bytes = call_entry(engine.entropy, tasks.PARSE, w.parser, w.subject)
    lock(engine.mutex)
    block = take_plan_block(stream, w.plan_bytes)
    if not block or stream.failure:  # a stream that is closing takes no more slabs
        fail(stream, r.OUT_OF_MEMORY)
        _end_task(stream, w, 0)
        return 0
    unlock(engine.mutex)
    if block < 0:
        return -block
    parse.block, parse.job.plan = block, record_at(block, PLAN_BLOCK).address
    _after_entropy(engine, stream, w, call_entry(engine.entropy, tasks.PACK, w.parser, w.subject))
    return 0


@native
def _stage(engine: Record, stream: Record, w: Record) -> None:
    """Take a row up to the next step that awaits something. The task goes on if that is there."""
    leg = record_at(w.subject, LEG)
    step = first = leg.row_steps[w.row] + 0
    while step == first or (step < leg.length and leg.awaits[step] == NOTHING):
        call_entry(leg.entries[step], leg.operands, w.row, w.scratch)
        w.step_ends[step] = perf_counter_ns() if stream.is_timed else 0
        step += 1
    lock(engine.mutex)
    for each in range(first, step if stream.is_timed else 0):
        new_span(
            stream,
            leg.activities[each],
            w.index,
            record_at(leg.picture, PICTURE),
            w.start_ns,
            w.step_ends[each],
        )
        w.start_ns = w.step_ends[each]
    state = move_on(stream, leg, w.row, step)
    if state == r.TAKEN:
        unlock_and_wake(stream, A_WORKER)
        w.start_ns = perf_counter_ns() if stream.is_timed else 0
    else:
        _end_task(stream, w, THE_SUBMITTER if state == r.ALL_FINISHED else 0)


@entry_point()
def work(address: int) -> int:
    """After it returns for a slab, or raises, it resumes its task when it is called again."""
    w = record_at(address, WORKER)
    engine = record_at(w.engine, ENGINE)
    if not w.bell.lock:
        make_bell(w.bell)
        record_at(w.parser, PARSER).pause_lock = engine.pause_lock
    while True:
        if not w.task:
            _take_task(engine, w)
            if not w.task:
                w.bell.lock = free_lock(w.bell.lock)
                return STOPPED
        stream = record_at(w.stream, STREAM)
        if w.is_abandoned:
            record_at(w.parser, PARSER).started = 0
            lock(engine.mutex)
            fail(stream, r.RAISED)
            _end_task(stream, w, 0)
        elif w.task == r.STAGING:
            _stage(engine, stream, w)
        elif w.task == r.DIVIDING:
            _divide(engine, stream, w)
        elif w.task == r.PARSING_PART:
            _parse_part(engine, stream, w)
        elif w.task == r.DERIVING:
            call_entry(engine.entropy, tasks.DERIVE, w.parser, w.subject)
            _after_entropy(engine, stream, w, 0)
        else:
            slab_bytes = _parse(engine, stream, w)
            if slab_bytes:
                return slab_bytes
