"""A submitter's life: it moves the parsed pictures of its streams on, and makes every driver call for them.

It looks at events, as the driver's wait may spin and cannot be ended. It waits only after a failed call, or
for a stream that is overdue: a device that is lost may leave its events as they are.
"""

from hevcl.engine import records as r
from hevcl.engine.bundles import has_room_for_a_bundle, is_for_a_bundle, release_ended_bundles, send_bundle
from hevcl.engine.bus import is_on_the_bus
from hevcl.engine.pools import release_held, release_picture, release_shown, release_sources
from hevcl.engine.reconstruction import channel_for, fetch, needs_profiling_queue, run_steps
from hevcl.engine.records import BUNDLER, ENGINE, PICTURE, PLAN_BLOCK, SPAN, STREAM, SUBMITTER
from hevcl.engine.rows import ALL_LINES, finalise_lines
from hevcl.engine.signals import A_WORKER, THE_CALLER, fail, mutex_of, new_span, unlock_and_wake
from hevcl.engine.starting import next_to_start, start
from hevcl.entropy.state import SPLIT
from hevcl.native.intrinsics import (
    address_of,
    array_at,
    field_address,
    free,
    load64,
    load_acquire,
    perf_counter_ns,
    record_at,
    store64,
    store_release,
)
from hevcl.native.locks import FOREVER, free_lock, lock, sleep, unlock
from hevcl.native.marks import entry_point, native
from hevcl.native.records import BYTE
from hevcl.opencl import calls
from hevcl.opencl.calls import CHANNEL, COMMAND, flush, log_command, marker, release_event, settle
from hevcl.stages.order import ACTIVITIES

_MOVED, _AWAITS_DEVICE = 1, 2
_SUBMIT = ACTIVITIES.index("submit")
_LONGEST_PAUSE = 1000  # microseconds
_PATIENCE_NS = 1_000_000_000
# On NVIDIA, a kernel that waits for another queue's event also waits for all downloads that were enqueued
# before that event. So a large one is enqueued only when it can run, and few at a time.
MOST_DOWNLOADS = 3


@native
def _empty_log(stream: STREAM, picture: PICTURE) -> None:
    """With the mutex. The events are read after the run, so that asking for their times does not slow it."""
    commands = array_at(picture.log.address, picture.log.count, COMMAND)
    if not len(commands):
        return
    queue, stream.timed_channel = record_at(picture.queue, CHANNEL).index, picture.queue
    for index in range(len(commands)):
        command, label = commands[index], commands[index].label
        span = new_span(stream, command.stage, queue, picture, command.carried_from, command.carried_until)
        span.event, span.nbytes, span.enqueued_ns = command.event, command.nbytes, command.enqueued_ns
        span.pipeline, span.step, span.row, span.need = label.pipeline, label.step, label.row, label.cargo
    picture.log.count = picture.log.address = free(picture.log.address)


@native
def _has_failed(stream: STREAM, address: int) -> bool:
    status, bundler = record_at(address, CHANNEL).status if address else 0, record_at(stream.bundler, BUNDLER)
    alarm = bundler.alarm if stream.bundler and address == bundler.channel else stream.alarm
    if status or array_at(alarm, 1, BYTE)[0]:
        lock(mutex_of(stream))
        fail(stream, status or r.INTRA_GAVE_UP)
        unlock_and_wake(stream, THE_CALLER)
    return stream.failure != 0


@native
def _await_device(stream: STREAM, picture: PICTURE) -> bool:
    """Of a picture whose kernels are all enqueued. Returns whether it has moved on."""
    channel = record_at(picture.queue, CHANNEL)
    picture.built = settle(channel, picture.built, stream.is_overdue != 0)
    if picture.built or _has_failed(stream, picture.queue):
        return False
    if picture.phase == r.BUILDING:
        if stream.fetching >= MOST_DOWNLOADS:
            return False
        downloads = stream.timed_downloads if needs_profiling_queue(stream, picture) else stream.downloads
        fetch(stream, picture, channel_for(stream, picture, downloads))
        flush(record_at(downloads, CHANNEL))
        picture.is_counted, stream.fetching = 1, stream.fetching + 1
        return not _has_failed(stream, downloads)
    picture.event = settle(channel, picture.event, stream.is_overdue != 0)
    if picture.event or _has_failed(stream, picture.queue):
        return False
    if is_on_the_bus(stream, picture, channel, calls.DOWNLOAD):
        return False
    picture.phase, stream.fetching = r.DONE, stream.fetching - picture.is_counted
    if picture.frame_address and not stream.predicts_on_device and picture.final_lines != ALL_LINES:
        lock(mutex_of(stream))
        finalise_lines(stream, picture, ALL_LINES)
        unlock_and_wake(stream, A_WORKER)
    return True


@native
def _advance(stream: STREAM, picture: PICTURE) -> bool:
    start_ns, was_running = perf_counter_ns() if stream.is_timed else 0, picture.phase == r.RUNNING
    has_moved = run_steps(stream, picture) if was_running else _await_device(stream, picture)
    if stream.is_timed and has_moved and (stream.has_device or picture.phase != r.DONE):
        # In the picture's log, as taking the mutex for it would slow what is timed.
        address = log_command(channel_for(stream, picture, picture.queue), _SUBMIT)
        if address:
            command = record_at(address, COMMAND)
            command.carried_from, command.carried_until = start_ns, perf_counter_ns()
    return not _has_failed(stream, picture.queue) and has_moved


@native
def _publish(stream: STREAM) -> None:
    """Pictures are delivered in decoding order."""
    lock(mutex_of(stream))
    while stream.finished < stream.started and record_at(stream.unfinished, PICTURE).phase == r.DONE:
        picture = record_at(stream.unfinished, PICTURE)
        _empty_log(stream, picture)
        release_sources(stream, picture)
        stream.finished += 1
        stream.unfinished = picture.next if stream.finished < stream.started else 0
    unlock_and_wake(stream, THE_CALLER)


@native
def _serve(stream: STREAM) -> int:
    """One turn. It starts one picture at most, so that no stream keeps the others waiting."""
    state, address, is_blocked = 0, stream.unfinished, 0
    for _ in range(stream.started - stream.finished):
        picture = record_at(address, PICTURE)
        # Behind a picture that still waits for the same thing, a look would be in vain.
        kind = 0 if picture.phase == r.RUNNING else 1 if picture.built else 1 << picture.phase
        if picture.phase != r.DONE and not is_blocked & kind and not stream.failure:
            if _advance(stream, picture):
                state |= _MOVED
            else:
                is_blocked |= 1 if picture.built else kind
        state |= _AWAITS_DEVICE if picture.built | picture.event else 0
        address = picture.next
    if stream.unfinished and record_at(stream.unfinished, PICTURE).phase == r.DONE:
        _publish(stream)
    address = 0 if stream.failure else next_to_start(stream)
    picture = record_at(address, PICTURE)
    if address and not is_for_a_bundle(stream, picture) and start(stream, picture, False):
        _advance(stream, picture)
        state |= _MOVED
    return state


@native
def _send_bundles(submitter: SUBMITTER, first_stream: int) -> int:
    """One for each bundler, if it can."""
    state, address = 0, first_stream
    while address:
        stream = record_at(address, STREAM)
        bundler = record_at(load_acquire(field_address(stream, "bundler")), BUNDLER)
        if address_of(bundler) and bundler.last_turn != submitter.turn:
            bundler.last_turn = submitter.turn
            if not has_room_for_a_bundle(bundler):
                state |= _AWAITS_DEVICE
            elif send_bundle(bundler, first_stream):
                state |= _MOVED
        address = stream.next_of_submitter
    return state


@native
def _is_device_idle(stream: STREAM) -> bool:
    """Of a stream that is closing: its memory must outlast all that is enqueued."""
    address, is_idle = stream.unfinished, True
    for _ in range(stream.started - stream.finished):
        picture = record_at(address, PICTURE)
        channel = record_at(picture.queue, CHANNEL)
        if picture.phase == r.RUNNING and stream.has_device:
            picture.phase, picture.built = r.FETCHING, marker(channel)
            flush(channel)
        picture.built = settle(channel, picture.built, stream.is_overdue != 0)
        picture.event = settle(channel, picture.event, stream.is_overdue != 0)
        is_idle &= picture.built | picture.event == 0
        address = picture.next
    return is_idle


@native
def _unlink(link: int, stream: STREAM, name_offset: int) -> None:
    """`link` is the address of a list's head, and `name_offset` the place of its links in a STREAM."""
    while load64(link) != address_of(stream):
        link = load64(link) + name_offset
    store64(link, load64(address_of(stream) + name_offset))


@native
def _wind_down(submitter: SUBMITTER, stream: STREAM) -> int:
    if not _is_device_idle(stream):
        return _note_stall(stream, _AWAITS_DEVICE)
    if stream.bundler:
        release_ended_bundles(record_at(stream.bundler, BUNDLER))
    engine, here = record_at(stream.engine, ENGINE), address_of(stream)
    lock(engine.mutex)
    if stream.running or stream.caller_count:
        unlock(engine.mutex)
        return _AWAITS_DEVICE
    _unlink(field_address(engine, "streams"), stream, field_address(stream, "next") - here)
    _unlink(field_address(submitter, "streams"), stream, field_address(stream, "next_of_submitter") - here)
    engine.busy_streams -= stream.submitted > stream.delivered
    release_held(stream)
    release_shown(stream)
    while stream.oldest:
        picture = record_at(stream.oldest, PICTURE)
        stream.oldest = picture.next
        _empty_log(stream, picture)
        release_sources(stream, picture)
        release_picture(stream, address_of(picture))
    while stream.plan_blocks:
        block = stream.plan_blocks
        stream.plan_blocks = record_at(block, PLAN_BLOCK).next_cut
        free(block)
    while stream.spare_splits:
        split = stream.spare_splits
        stream.spare_splits = record_at(split, SPLIT).next
        free(split)
    spans = array_at(stream.spans.address, stream.spans.count, SPAN)
    for index in range(len(spans)):
        release_event(record_at(stream.timed_channel, CHANNEL), spans[index].event)
    free(stream.spans.address)
    free_lock(stream.wakeup.lock)
    store_release(field_address(stream, "is_detached"), 1)
    unlock(engine.mutex)
    return _MOVED


@native
def _note_stall(stream: STREAM, state: int) -> int:
    now = perf_counter_ns() if state == _AWAITS_DEVICE else 0
    stream.stalled_since = now and (stream.stalled_since or now)
    stream.is_overdue = now - stream.stalled_since > _PATIENCE_NS
    return state


@entry_point()
def submit(address: int) -> None:
    """It returns when the engine stops. If it raises, fail the streams that it served, and call it again."""
    submitter = record_at(address, SUBMITTER)
    engine, last_move = record_at(submitter.engine, ENGINE), perf_counter_ns()
    while True:
        lock(engine.mutex)
        submitter.has_news, first_stream, is_over = 0, submitter.streams, engine.is_stopping
        submitter.turn, submitter.busy_streams = submitter.turn + 1, engine.busy_streams
        unlock(engine.mutex)
        if is_over:
            return
        submitter.stream = submitter.wakes_at = 0
        state, submitter.stream = _send_bundles(submitter, first_stream), first_stream
        while submitter.stream:
            stream = record_at(submitter.stream, STREAM)
            following = stream.next_of_submitter
            if load_acquire(field_address(stream, "is_closing")):
                state |= _wind_down(submitter, stream)
            elif not load_acquire(field_address(stream, "failure")):
                state |= _note_stall(stream, _serve(stream))
            submitter.stream = following
        if state & _MOVED:
            last_move = perf_counter_ns()
            continue
        # The longer nothing has happened, the less a late look matters.
        pause = min(max((perf_counter_ns() - last_move) // 4000, submitter.least_pause), _LONGEST_PAUSE)
        if submitter.wakes_at:
            until_then = max((submitter.wakes_at - perf_counter_ns()) // 1000, 1)
            pause, state = min(pause, until_then) if state else until_then, _AWAITS_DEVICE
        lock(engine.mutex)
        if not submitter.has_news:
            sleep(engine.mutex, submitter.wakeup, pause if state else FOREVER)
        unlock(engine.mutex)
