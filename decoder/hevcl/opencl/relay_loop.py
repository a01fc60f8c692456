"""The relay thread's loop: it makes recorded OpenCL calls, and never takes the GIL.

A batch is an array of 64-bit words: a header, then operations. Each operation starts with its code,
its length in words, an event slot that holds WANTED until the event's handle replaces it, and its
target. A batch comes three times: to be enqueued up to its read; to be finished; and to be retired.
Then its events are released, and if it is timed, each command's start and end replace its slot and
its target.
"""

from typing import Any

import numpy as np
from llvmlite import ir

from hevcl.native.intrinsics import array_at, call_symbol, load64, operation, perf_counter_ns, store_release
from hevcl.native.jit import entry_point, native
from hevcl.plan.records import Records

FUNCTIONS = (
    "clSetKernelArg",
    "clEnqueueNDRangeKernel",
    "clEnqueueWriteBuffer",
    "clEnqueueReadBuffer",
    "clEnqueueFillBuffer",
    "clFlush",
    "clGetEventProfilingInfo",
    "clReleaseEvent",
)
# From the target on:
#   LAUNCH   kernel, stage, global size (2), local size (2), the lengths of the first two lists; then
#            the first arguments' handles, addresses of the event slots to wait for, and for each
#            further argument its size in bytes and its value
#   WRITE    buffer, size, host address
#   READ     the same, and the place in this batch of the event slot to wait for
#   CLEAR    buffer, size, a zero word
_SET_ARGUMENT, LAUNCH, WRITE, READ, CLEAR, _FLUSH, _TIME, _RELEASE = range(8)  # these index FUNCTIONS
LAUNCH_WORDS = 11  # before its lists
ENQUEUED, FAILURE, LENGTH, READ_PLACE, QUEUE, READ_QUEUE, TIMED, RETIRED = range(8)
BEGIN_TIMES, FINISH_TIMES, HEADER_WORDS = 8, 10, 12  # the relay's own start and end
WANTED = 1
BEGIN, FINISH, RETIRE = range(3)  # added to a batch's address
_PROFILING_START, _PROFILING_END = 0x1282, 0x1283

_I32, _I64, _WORD = ir.IntType(32), ir.IntType(64), np.dtype("i8")


def _opencl_call(parameters: str) -> Any:
    """Call the function whose address comes first. `i` is a 32-bit parameter, `q` one of 64 bits."""
    kinds = [_I32 if letter == "i" else _I64 for letter in parameters]

    def emit(b: Any, address: Any, *arguments: Any) -> Any:
        function = b.inttoptr(address, ir.FunctionType(_I32, kinds).as_pointer())
        values = [b.trunc(value, kind) for value, kind in zip(arguments, kinds, strict=True)]
        return b.sext(b.call(function, values), _I64)

    return operation(1 + len(kinds), emit)


_set_argument = _opencl_call("qiqq")
_launch = _opencl_call("qqiqqqiqq")
_copy = _opencl_call("qqiqqqiqq")
_fill = _opencl_call("qqqqqqiqq")
_unary = _opencl_call("q")
_query = _opencl_call("qiqqq")
_read_pipe = operation(
    3, lambda b, pipe, to, size: call_symbol(b, "read", _I64, b.trunc(pipe, _I32), to, size)
)


@native
def _set_and_launch(functions: Records, queue: int, address: int, length: int, event: int) -> int:
    words, setter = array_at(address, length, _WORD), functions[_SET_ARGUMENT]
    kernel, handles, waits = words[3], words[9], words[10]
    first_wait, status = LAUNCH_WORDS + handles, 0
    for index in range(handles):
        status = status or _set_argument(setter, kernel, index, 8, address + 8 * (LAUNCH_WORDS + index))
    for place in range(first_wait, first_wait + waits):
        words[place] = load64(words[place])
    place, index = first_wait + waits, handles
    while place < length:
        status = status or _set_argument(setter, kernel, index, words[place], address + 8 * place + 8)
        place, index = place + 1 + (words[place] + 7) // 8, index + 1
    wait_list = address + 8 * first_wait if waits else 0
    return status or _launch(
        functions[LAUNCH], queue, kernel, 2, 0, address + 40, address + 56, waits, wait_list, event
    )


@native
def _perform(functions: Records, batch: int, queue: int, address: int, length: int) -> int:
    words = array_at(address, length, _WORD)
    code, target = words[0], words[3]
    if code == CLEAR:
        return _fill(functions[code], queue, target, address + 40, 4, 0, words[4], 0, 0, 0)
    event = address + 16 if words[2] == WANTED or load64(batch + 8 * TIMED) else 0
    words[2] = 0
    if code == LAUNCH:
        return _set_and_launch(functions, queue, address, length, event)
    waits, wait_list = (1, batch + 8 * words[6]) if code == READ else (0, 0)
    return _copy(functions[code], queue, target, 0, 0, words[4], words[5], waits, wait_list, event)


@native
def _enqueue(functions: Records, batch: int, step: int, status: int) -> int:
    header = array_at(batch, HEADER_WORDS, _WORD)
    if step == BEGIN:
        first, end, queue, times = HEADER_WORDS, header[READ_PLACE], header[QUEUE], BEGIN_TIMES
    else:
        first, end, queue, times = header[READ_PLACE], header[LENGTH], header[READ_QUEUE], FINISH_TIMES
    header[times] = perf_counter_ns()
    address = batch + 8 * first
    while address < batch + 8 * end and status == 0:
        status = _perform(functions, batch, queue, address, load64(address + 8))
        address += 8 * load64(address + 8)
    if first < end:
        status = status or _unary(functions[_FLUSH], queue)
    header[FAILURE], header[times + 1] = -status, perf_counter_ns()
    store_release(batch + 8 * ENQUEUED, step == FINISH)
    return status


@native
def _retire(functions: Records, batch: int) -> None:
    header = array_at(batch, HEADER_WORDS, _WORD)
    address = batch + 8 * HEADER_WORDS
    while address < batch + 8 * header[LENGTH]:
        event = load64(address + 16)
        if event > WANTED:
            if header[TIMED]:
                _query(functions[_TIME], event, _PROFILING_START, 8, address + 16, 0)
                _query(functions[_TIME], event, _PROFILING_END, 8, address + 24, 0)
            _unary(functions[_RELEASE], event)
        address += 8 * load64(address + 8)
    store_release(batch + 8 * RETIRED, 1)


@entry_point()
def relay_batches(functions: Records, pipe: int, inbox: Records) -> None:
    """Read batches' addresses from the pipe until one is 0. After a failure, all later batches fail."""
    status = 0
    while True:
        count = _read_pipe(pipe, inbox.ctypes.data, inbox.nbytes)  # negative if a signal came
        for index in range(count // 8):
            if inbox[index] == 0:
                return
            batch, step = inbox[index] & ~7, inbox[index] & 7
            if step == RETIRE:
                _retire(functions, batch)
            else:
                status = _enqueue(functions, batch, step, status)
        if count == 0:
            return
