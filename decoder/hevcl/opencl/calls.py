"""OpenCL's functions for compiled code, which makes every call for a picture without the GIL.

Nothing here imports pyopencl. A CHANNEL keeps the first error, and enqueues nothing after it.
"""

from typing import Annotated, Any

from llvmlite import ir

from hevcl.native.intrinsics import (
    clear_bytes,
    copy_record,
    field_address,
    perf_counter_ns,
    reallocate,
    record_at,
    size_of,
)
from hevcl.native.marks import inlined, native, operation
from hevcl.native.records import Array, Record


class FUNCTIONS(Record):
    clSetKernelArg: int
    clSetKernelArgSVMPointer: int
    clEnqueueNDRangeKernel: int
    clEnqueueFillBuffer: int
    clEnqueueWriteBuffer: int
    clEnqueueReadBuffer: int
    clEnqueueMapBuffer: int
    clEnqueueUnmapMemObject: int
    clEnqueueSVMMap: int
    clEnqueueSVMUnmap: int
    clEnqueueMarkerWithWaitList: int
    clFlush: int
    clFinish: int
    clGetEventInfo: int
    clGetEventProfilingInfo: int
    clRetainEvent: int
    clReleaseEvent: int
    clWaitForEvents: int


class LABEL(Record):
    """What a timed channel notes of each command. The stage is a place in `stages.order.ACTIVITIES`.
    The cargo of a copy is one in `stages.order.CARGOES`. See `engine.records.SPAN` for the rest of a label.
    """

    cargo: int
    pipeline: int
    step: int
    row: int


class COMMAND(Record):
    event: int
    stage: int
    nbytes: int
    enqueued_ns: int
    carried_from: int
    carried_until: int
    label: LABEL


class LOG(Record):
    address: int
    count: int
    capacity: int


UPLOAD, DOWNLOAD = range(2)


class CHANNEL(Record):
    """An in-order queue."""

    functions: int
    queue: int
    index: int  # names it in a timeline
    status: int
    log: int  # the address of a LOG, if it is timed
    label: LABEL  # of the next commands in that log
    untimed: int  # a bit for each stage whose commands that log counts, but takes no event of
    is_busy: int  # something was enqueued since this was last cleared
    keeps_event: int  # `event` is to be that of the latest command, and the caller's to release
    event: int
    newest_event: int
    copied_up: int
    copied_down: int  # bytes
    value: int
    sizes: Annotated[Array[int], 4]


_I32, _I64 = ir.IntType(32), ir.IntType(64)
_OUT_OF_HOST_MEMORY = -6
_EXECUTION_STATUS = 0x11D3
_PROFILING_START = 0x1282


def _prototype(parameters: str, result: Any = _I32) -> Any:
    """Calls the function whose address comes first. `i` is a 32-bit parameter, `q` one of 64 bits."""
    kinds = [_I32 if letter == "i" else _I64 for letter in parameters]

    def emit(b: Any, address: Any, *arguments: Any) -> Any:
        function = b.inttoptr(address, ir.FunctionType(result, kinds).as_pointer())
        values = [b.trunc(value, kind) for value, kind in zip(arguments, kinds, strict=True)]
        return b.sext(b.call(function, values), _I64)

    return operation(1 + len(kinds), emit)


set_argument = _prototype("qiqq")
set_svm_argument = _prototype("qiq")
launch_kernel = _prototype("qqiqqqiqq")
fill_buffer = _prototype("qqqqqqiqq")
copy_buffer = _prototype("qqiqqqiqq")
map_buffer = _prototype("qqiqqqiqqq", _I64)
unmap_buffer = _prototype("qqqiqq")
map_svm = _prototype("qiqqqiqq")
unmap_svm = _prototype("qqiqq")
hand_over = _prototype("qiqiqq")  # to acquire or release external memory
_mark = _prototype("qiqq")
_unary = _prototype("q")
_wait = _prototype("iq")
_query = _prototype("qiqqq")


@inlined
def functions(channel: CHANNEL) -> FUNCTIONS:
    return record_at(channel.functions, FUNCTIONS)


@inlined
def _is_timed(channel: CHANNEL, stage: int) -> bool:
    return (channel.log != 0) & (channel.untimed >> stage & 1 == 0)


@inlined
def event_slot(channel: CHANNEL, stage: int) -> int:
    """The last argument of a command. Pass its status to `enqueued`."""
    return field_address(channel, "newest_event") if channel.keeps_event or _is_timed(channel, stage) else 0


@native
def note_status(channel: CHANNEL, status: int) -> None:
    """After an error there may be no event to tell when the queue is done with its memory, so wait here."""
    if status and not channel.status:
        channel.status = status
        _unary(functions(channel).clFinish, channel.queue)


@native
def retain_event(channel: CHANNEL, event: int) -> int:
    if event:
        _unary(functions(channel).clRetainEvent, event)
    return event


@native
def release_event(channel: CHANNEL, event: int) -> int:
    if event:
        _unary(functions(channel).clReleaseEvent, event)
    return 0


@native
def log_command(channel: CHANNEL, stage: int) -> int:
    """Returns the address of a new COMMAND with no event and no times, or 0 if there is no memory for it."""
    log = record_at(channel.log, LOG)
    if log.count == log.capacity:
        grown = reallocate(log.address, (2 * log.count + 16) * size_of(COMMAND))
        if not grown:
            return 0
        log.address, log.capacity = grown, 2 * log.count + 16
    address, log.count = log.address + log.count * size_of(COMMAND), log.count + 1
    clear_bytes(address, size_of(COMMAND))
    record_at(address, COMMAND).stage = stage
    return address


@native
def enqueued(channel: CHANNEL, status: int, stage: int, nbytes: int) -> None:
    channel.is_busy = 1
    note_status(channel, status)
    if status:
        return
    if channel.keeps_event:
        release_event(channel, channel.event)
        channel.event = channel.newest_event
    address = log_command(channel, stage) if channel.log else 0
    if channel.log and not address:
        note_status(channel, _OUT_OF_HOST_MEMORY)
    elif address:
        command = record_at(address, COMMAND)
        command.event = channel.newest_event if _is_timed(channel, stage) else 0
        command.nbytes, command.enqueued_ns = nbytes, perf_counter_ns()
        copy_record(command.label, channel.label, LABEL)
        if channel.keeps_event:
            retain_event(channel, command.event)


@native
def enqueue_marker(channel: CHANNEL, slot: int) -> int:
    return _mark(functions(channel).clEnqueueMarkerWithWaitList, channel.queue, 0, 0, slot)


@native
def marker(channel: CHANNEL) -> int:
    """An event that is complete when all before it on this channel is, or 0 if the driver gives none."""
    status = enqueue_marker(channel, field_address(channel, "value"))
    note_status(channel, status)
    return 0 if status else channel.value


@native
def flush(channel: CHANNEL) -> None:
    note_status(channel, _unary(functions(channel).clFlush, channel.queue))


@native
def follow_event(channel: CHANNEL, event: int) -> None:
    """What is enqueued from now on runs after it. Its own queue must have been flushed."""
    function, channel.value = functions(channel).clEnqueueMarkerWithWaitList, event
    note_status(channel, _mark(function, channel.queue, 1, field_address(channel, "value"), 0))


@native
def follow(channel: CHANNEL, other: CHANNEL) -> None:
    """What is enqueued from now on runs after all that the other channel has so far."""
    event = marker(other)
    if event:
        flush(other)
        follow_event(channel, event)
        release_event(channel, event)


@native
def finish(channel: CHANNEL) -> None:
    note_status(channel, _unary(functions(channel).clFinish, channel.queue))


@native
def settle(channel: CHANNEL, event: int, waits: bool) -> int:
    """Returns the event while it is under way. Once it has ended, it is released, and this returns 0.

    Only a wait makes a command's results visible, and only a wait tells that Intel's driver has lost its GPU.
    So one follows when the status says that it will not block, or at once if the caller `waits`.
    """
    if not event:
        return 0
    cl, place, channel.value = functions(channel), field_address(channel, "value"), 0
    status = _query(cl.clGetEventInfo, event, _EXECUTION_STATUS, 4, place, 0) or channel.value << 32 >> 32
    if status > 0 and not (waits or channel.status):
        return event
    channel.value = event  # which may be another queue's, so `note_status` would not wait for it
    outcome = _wait(cl.clWaitForEvents, 1, place)
    note_status(channel, min(status, 0) or outcome)
    return release_event(channel, event)


@native
def start_time(channel: CHANNEL, event: int) -> int:
    query, place = functions(channel).clGetEventProfilingInfo, field_address(channel, "value")
    _query(query, event, _PROFILING_START, 8, place, 0)
    return channel.value
