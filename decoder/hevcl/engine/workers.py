"""A worker's life: task after task, of any stream, without the GIL.

Within a stream, what is nearest to the output goes first.
"""

from hevcl.engine import records as r
from hevcl.engine.parsing import run_parsing_task, take_parsing_task
from hevcl.engine.records import ENGINE, PICTURE, PIPELINE, STREAM, WORKER
from hevcl.engine.rows import move_on, take_row
from hevcl.engine.signals import (
    A_WORKER,
    THE_SUBMITTER,
    end_task,
    fail,
    new_span,
    next_stream,
    unlock_and_wake,
    worker_to_wake,
)
from hevcl.entropy.state import PARSER
from hevcl.native.intrinsics import address_of, call_entry, field_address, perf_counter_ns, record_at
from hevcl.native.locks import FOREVER, free_lock, lock, make_wakeup, sleep, unlock, wake
from hevcl.native.marks import entry_point, native
from hevcl.stages.order import ABOVE_PAST, ABOVE_UNDER_WAY, NOTHING

STOPPED = 0  # otherwise `work` returns the bytes of a slab that it needs


@native
def _take_task(engine: ENGINE, w: WORKER) -> None:
    """Sleep until there is one. There is none if the engine stops."""
    lock(engine.mutex)
    w.stream = next_stream(engine)
    while not (w.stream or engine.is_stopping):
        w.next_idle, engine.idle_workers = engine.idle_workers, address_of(w)
        sleep(engine.mutex, w.wakeup, FOREVER)
        w.stream = next_stream(engine)
    if w.stream:
        stream = record_at(w.stream, STREAM)
        engine.turns, engine.busy_workers = engine.turns + 1, engine.busy_workers + 1
        stream.running, stream.last_turn = stream.running + 1, engine.turns
        if stream.ready_rows:
            take_row(stream, w, r.READY)
        elif stream.derivable.first | stream.divided.first | stream.unparsed.first:
            take_parsing_task(engine, stream, w)
        else:
            take_row(stream, w, r.MAY_FOLLOW)
        record_at(w.parser, PARSER).stop_flag = field_address(stream, "failure")
    next_worker = worker_to_wake(engine)
    # Parts are short, so their workers are woken as a tree and not as a chain.
    another = worker_to_wake(engine) if w.stream and record_at(w.stream, STREAM).divided.first else 0
    unlock(engine.mutex)
    wake(next_worker)
    wake(another)
    w.start_ns = perf_counter_ns()


@native
def _note_step(stream: STREAM, pipeline: PIPELINE, w: WORKER, step: int) -> None:
    """With the mutex."""
    picture = record_at(pipeline.picture, PICTURE)
    span = new_span(stream, pipeline.activities[step], w.index, picture, w.start_ns, w.step_ends[step])
    span.pipeline, span.step, span.row, span.need = picture.pipeline_count, step, w.row, pipeline.awaits[step]
    if span.need == ABOVE_PAST and not pipeline.has_intra[w.row]:
        span.need = NOTHING
    elif span.need == ABOVE_PAST and pipeline.has_wavefront:
        span.need = ABOVE_UNDER_WAY
    w.start_ns = w.step_ends[step]


@native
def _stage(engine: ENGINE, stream: STREAM, w: WORKER) -> None:
    """Take a row up to the next step that awaits something. The task goes on if that is there."""
    pipeline = record_at(w.subject, PIPELINE)
    step = first = pipeline.row_steps[w.row] + 0
    while step == first or (step < pipeline.length and pipeline.awaits[step] == NOTHING):
        call_entry(pipeline.entries[step], pipeline.operands, w.row, w.scratch)
        w.step_ends[step] = perf_counter_ns() if stream.is_timed else 0
        step += 1
    lock(engine.mutex)
    for each in range(first, step if stream.is_timed else 0):
        _note_step(stream, pipeline, w, each)
    goes_on, has_news = move_on(stream, pipeline, w.row, step)
    if goes_on:
        unlock_and_wake(stream, A_WORKER)
        w.start_ns = perf_counter_ns() if stream.is_timed else 0
    else:
        end_task(stream, w, THE_SUBMITTER if has_news else 0)


@entry_point()
def work(address: int) -> int:
    """After it returns for a slab, or raises, it resumes its task when it is called again."""
    w = record_at(address, WORKER)
    engine = record_at(w.engine, ENGINE)
    if not w.wakeup.lock:
        make_wakeup(w.wakeup)
        record_at(w.parser, PARSER).pause_lock = engine.pause_lock
    while True:
        if not w.task:
            _take_task(engine, w)
            if not w.task:
                w.wakeup.lock = free_lock(w.wakeup.lock)
                return STOPPED
        stream = record_at(w.stream, STREAM)
        if w.is_abandoned:
            record_at(w.parser, PARSER).started = 0
            lock(engine.mutex)
            fail(stream, r.RAISED)
            end_task(stream, w, 0)
        elif w.task == r.STAGING:
            _stage(engine, stream, w)
        else:
            slab_bytes = run_parsing_task(engine, stream, w)
            if slab_bytes:
                return slab_bytes
