"""The tasks that turn a picture's slice data into its plan.

A picture is parsed by any worker at any time. Its motion is derived once that of its collocated picture is
under way. A picture that is awaited is divided, if it can be: its parts are parsed by several workers, joined
by the last of them, and then placed in the plan by several, who also derive their motion.
"""

from hevcl.engine import records as r
from hevcl.engine.pools import take_plan_block
from hevcl.engine.records import ENGINE, PARSE, PICTURE, PLAN_BLOCK, QUEUE, STREAM, WORKER
from hevcl.engine.signals import A_WORKER, THE_SUBMITTER, end_task, fail, new_span, unlock_and_wake
from hevcl.entropy import tasks
from hevcl.entropy.state import JOB, PARSER, SPLIT
from hevcl.native.intrinsics import (
    address_of,
    call_entry,
    field_address,
    free,
    load_acquire,
    perf_counter_ns,
    reallocate,
    record_at,
    store_release,
)
from hevcl.native.locks import lock, unlock
from hevcl.native.marks import inlined, native
from hevcl.stages.order import ACTIVITIES

_ALL_DERIVED = 1 << 62
_ENTROPY = ACTIVITIES.index("entropy")
_NEAR_THE_FRONT = 3  # pictures


@native
def push(queue: QUEUE, parse: PARSE) -> None:
    parse.next = 0
    if queue.first:
        record_at(queue.last, PARSE).next = address_of(parse)
    else:
        queue.first = address_of(parse)
    queue.last = address_of(parse)


@native
def _pop(queue: QUEUE) -> int:
    address = queue.first
    queue.first = record_at(address, PARSE).next
    return address


@native
def _free_waiters(stream: STREAM, parse: PARSE) -> None:
    while parse.waiters:
        waiter = record_at(parse.waiters, PARSE)
        parse.waiters = waiter.next
        push(stream.derivable, waiter)


@native
def _begin_deriving(engine: ENGINE, stream: STREAM, w: WORKER, address: int) -> None:
    parse = record_at(address, PARSE)
    w.task, w.subject, parse.state = r.DERIVING, address, r.UNDER_DERIVATION
    # Those that follow in its wake must wait now and then, which only idle workers can afford.
    if engine.idle_workers:
        _free_waiters(stream, parse)


@inlined
def _is_live(stream: STREAM) -> bool:
    """Whether pictures come no faster than they are parsed."""
    return stream.submitted - stream.started <= _NEAR_THE_FRONT


@inlined
def _is_worth_dividing(engine: ENGINE, stream: STREAM, parse: PARSE) -> bool:
    """Parts wait for each other, so whole pictures are the better tasks, as long as there are enough."""
    is_next = record_at(parse.picture, PICTURE).ordinal - stream.started < _NEAR_THE_FRONT
    are_idle = 2 * engine.busy_workers <= engine.cores and 2 * stream.running <= stream.threads
    will_be_idle = _is_live(stream) and 2 * engine.busy_streams <= engine.cores
    gains = stream.threads > 1 and parse.job.nbytes >= stream.least_split_bytes
    return (gains and is_next and (are_idle or will_be_idle)) or stream.least_split_bytes == r.ALWAYS


@native
def _take_part(stream: STREAM, w: WORKER) -> None:
    """In order, since a part may wait for the one before it."""
    parse = record_at(stream.divided.first, PARSE)
    w.task, w.subject = r.PLACING_PART if parse.block else r.PARSING_PART, stream.divided.first
    record_at(w.parser, PARSER).part = parse.parts_taken
    parse.parts_taken += 1
    if parse.parts_taken == parse.parts:
        _pop(stream.divided)


@native
def take_parsing_task(engine: ENGINE, stream: STREAM, w: WORKER) -> None:
    """With the mutex."""
    if stream.derivable.first:
        _begin_deriving(engine, stream, w, _pop(stream.derivable))
    elif stream.divided.first:
        _take_part(stream, w)
    else:
        w.subject = _pop(stream.unparsed)
        w.task = r.DIVIDING if _is_worth_dividing(engine, stream, record_at(w.subject, PARSE)) else r.PARSING


@native
def _after_entropy(engine: ENGINE, stream: STREAM, w: WORKER, has_motion: int) -> None:
    parse, end_ns = record_at(w.subject, PARSE), perf_counter_ns()
    picture = record_at(parse.picture, PICTURE)
    if not has_motion:
        store_release(w.subject, _ALL_DERIVED)
        parse.job.data = free(parse.job.data)
    lock(engine.mutex)
    if stream.is_timed:
        span = new_span(stream, _ENTROPY, w.index, picture, w.start_ns, end_ns)
        span.nbytes = picture.coded.nbytes // stream.planes if w.task != r.DERIVING else 0
    if not has_motion:
        parse.state = r.DERIVED
        _free_waiters(stream, parse)
        store_release(field_address(picture, "unparsed"), picture.unparsed - 1)
        end_task(stream, w, THE_SUBMITTER if parse.picture == stream.unstarted else 0)
        return
    other = record_at(parse.job.collocated, PARSE)
    if not parse.job.collocated or other.state + (engine.idle_workers != 0) >= r.DERIVED:
        w.start_ns = end_ns
        _begin_deriving(engine, stream, w, w.subject)  # here, where its plan is in the cache
        unlock_and_wake(stream, A_WORKER)
    else:
        parse.next, other.waiters = other.waiters, w.subject
        end_task(stream, w, 0)


@native
def _drop_split(engine: ENGINE, stream: STREAM, job: JOB) -> None:
    """A live stream keeps the memory, since fresh pages would cost it more than parsing does."""
    lock(engine.mutex)
    if _is_live(stream):
        record_at(job.split, SPLIT).next, stream.spare_splits, job.split = stream.spare_splits, job.split, 0
    unlock(engine.mutex)
    job.split = free(job.split)


@native
def _divide(engine: ENGINE, stream: STREAM, w: WORKER) -> None:
    parse = record_at(w.subject, PARSE)
    w.task, job, nbytes = (
        r.PARSING,
        parse.job,
        call_entry(engine.entropy, tasks.SIZE_SPLIT, w.parser, w.subject),
    )
    if not nbytes:
        return
    lock(engine.mutex)
    job.split = stream.spare_splits
    if job.split:
        stream.spare_splits = record_at(job.split, SPLIT).next
    unlock(engine.mutex)
    if not job.split or record_at(job.split, SPLIT).nbytes < nbytes:
        job.split = reallocate(free(job.split), nbytes)
        if not job.split:
            return
        record_at(job.split, SPLIT).nbytes = nbytes
    parse.parts = parse.parts_left = call_entry(engine.entropy, tasks.DIVIDE, w.parser, w.subject)
    if not parse.parts:
        _drop_split(engine, stream, job)
        return
    lock(engine.mutex)
    push(stream.divided, parse)
    _take_part(stream, w)
    unlock_and_wake(stream, A_WORKER)


@native
def _is_last_part(engine: ENGINE, stream: STREAM, w: WORKER) -> bool:
    """If it is not, the task ends."""
    parse = record_at(w.subject, PARSE)
    lock(engine.mutex)
    parse.parts_left -= 1
    if not parse.parts_left:
        unlock(engine.mutex)
        return True
    if stream.is_timed:
        new_span(stream, _ENTROPY, w.index, record_at(parse.picture, PICTURE), w.start_ns, perf_counter_ns())
    end_task(stream, w, 0)
    return False


@native
def _parse_part(engine: ENGINE, stream: STREAM, w: WORKER) -> None:
    parse = record_at(w.subject, PARSE)
    has_failed = field_address(record_at(parse.job.split, SPLIT), "has_failed")
    if not (load_acquire(has_failed) or call_entry(engine.entropy, tasks.PARSE_PART, w.parser, w.subject)):
        store_release(has_failed, 1)
    if _is_last_part(engine, stream, w):
        w.task = r.PARSING
        if load_acquire(has_failed):
            parse.parts = 0
            _drop_split(engine, stream, parse.job)


@native
def _after_placing(engine: ENGINE, stream: STREAM, w: WORKER) -> None:
    if _is_last_part(engine, stream, w):
        has_motion = call_entry(engine.entropy, tasks.CONCLUDE, w.parser, w.subject)
        _drop_split(engine, stream, record_at(w.subject, PARSE).job)
        _after_entropy(engine, stream, w, has_motion)


@inlined
def _begin_placing(stream: STREAM, parse: PARSE) -> None:
    """With the mutex. These parts go before all that are yet to be parsed, which may need their motion."""
    other, queue = record_at(parse.job.collocated, PARSE), stream.divided
    record_at(parse.job.split, SPLIT).derives = not parse.job.collocated or other.state >= r.UNDER_DERIVATION
    parse.parts_taken, parse.parts_left = 0, parse.parts + 1  # packing the rest counts as one
    queue.last = queue.last if queue.first else address_of(parse)
    parse.next, queue.first = queue.first, address_of(parse)


@native
def _parse(engine: ENGINE, stream: STREAM, w: WORKER) -> int:
    parse = record_at(w.subject, PARSE)
    if not w.plan_bytes:
        w.plan_bytes = call_entry(engine.entropy, tasks.PARSE, w.parser, w.subject)
    lock(engine.mutex)
    block = take_plan_block(stream, w.plan_bytes)
    if not block or stream.failure:  # a stream that is closing takes no more slabs
        fail(stream, r.OUT_OF_MEMORY)
        end_task(stream, w, 0)
        return 0
    if block < 0:
        unlock(engine.mutex)
        return -block
    parse.block, parse.job.plan = block, record_at(block, PLAN_BLOCK).address
    if parse.parts:
        _begin_placing(stream, parse)
    unlock_and_wake(stream, A_WORKER if parse.parts else 0)
    has_motion = call_entry(engine.entropy, tasks.PACK, w.parser, w.subject)
    if parse.parts:
        _after_placing(engine, stream, w)
    else:
        _after_entropy(engine, stream, w, has_motion)
    return 0


@native
def run_parsing_task(engine: ENGINE, stream: STREAM, w: WORKER) -> int:
    """It ends, or becomes the picture's next. Returns the bytes of a slab, if it needs one first."""
    if w.task == r.PARSING:
        return _parse(engine, stream, w)
    if w.task == r.DIVIDING:
        _divide(engine, stream, w)
    elif w.task == r.PARSING_PART:
        _parse_part(engine, stream, w)
    elif w.task == r.PLACING_PART:
        call_entry(engine.entropy, tasks.PLACE_PART, w.parser, w.subject)
        _after_placing(engine, stream, w)
    else:
        call_entry(engine.entropy, tasks.DERIVE, w.parser, w.subject)
        _after_entropy(engine, stream, w, 0)
    return 0
