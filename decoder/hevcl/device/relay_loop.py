"""The relay thread's loop: it makes recorded OpenCL calls, and never takes the GIL.

A batch is an array of int64: a header, then operations. Each operation starts with its code, its
length in words, and an event slot that holds WANTED until the event's handle replaces it.
A batch comes a second time, to be retired: its events are released, and if it is timed, each
command's start and end replace the two words after its slot.
"""

from typing import Any

import numpy as np
from llvmlite import ir

from hevcl.intrinsics import array_at, call_symbol, load64, operation, perf_counter_ns, store_release
from hevcl.jit import entry_point, native
from hevcl.plan import Records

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
# After the event slot:
#   SET_MEMORY    kernel, its first arguments' handles...
#   SET_VALUE     kernel, index, size, value...
#   LAUNCH        kernel, global size (2), local size (2), addresses of the event slots to wait for...
#   WRITE, READ   buffer, size, host address
#   CLEAR         buffer, size, a zero word
SET_VALUE, LAUNCH, WRITE, READ, CLEAR, _FLUSH, _TIME, _RELEASE, SET_MEMORY = range(9)  # these index FUNCTIONS
STATUS, LENGTH, QUEUE, TIMED, RETIRED, START_NS, END_NS, HEADER_WORDS = range(8)
PENDING, WANTED = 1, 1  # a status is otherwise OpenCL's: 0 or negative
RETIRE = 1  # added to a batch's address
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
def _perform(functions: Records, queue: int, address: int, length: int) -> int:
    words = array_at(address, length, _WORD)
    code, target = words[0], words[3]
    event = address + 16 if words[2] == WANTED else 0
    words[2] = 0
    if code == SET_MEMORY:
        status = 0
        for index in range(length - 4):
            status = status or _set_argument(functions[SET_VALUE], target, index, 8, address + 32 + 8 * index)
        return status
    if code == SET_VALUE:
        return _set_argument(functions[code], target, words[4], words[5], address + 48)
    if code == LAUNCH:
        for index in range(8, length):
            words[index] = load64(words[index])
        waits = address + 64 if length > 8 else 0
        return _launch(
            functions[code], queue, target, 2, 0, address + 32, address + 48, length - 8, waits, event
        )
    if code == CLEAR:
        return _fill(functions[code], queue, target, address + 40, 4, 0, words[4], 0, 0, event)
    return _copy(functions[code], queue, target, 0, 0, words[4], words[5], 0, 0, event)


@native
def _enqueue(functions: Records, batch: int, status: int) -> int:
    header = array_at(batch, HEADER_WORDS, _WORD)
    header[START_NS] = perf_counter_ns()
    address = batch + 8 * HEADER_WORDS
    while address < batch + 8 * header[LENGTH] and status == 0:
        status = _perform(functions, header[QUEUE], address, load64(address + 8))
        address += 8 * load64(address + 8)
    status = status or _unary(functions[_FLUSH], header[QUEUE])
    header[END_NS] = perf_counter_ns()
    store_release(batch + 8 * STATUS, status)
    return status


@native
def _retire(functions: Records, batch: int) -> None:
    header = array_at(batch, HEADER_WORDS, _WORD)
    address = batch + 8 * HEADER_WORDS
    while address < batch + 8 * header[LENGTH]:
        event = load64(address + 16)
        if event > WANTED:
            if header[TIMED]:
                _query(functions[_TIME], event, _PROFILING_START, 8, address + 24, 0)
                _query(functions[_TIME], event, _PROFILING_END, 8, address + 32, 0)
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
            if inbox[index] & RETIRE:
                _retire(functions, inbox[index] - RETIRE)
            else:
                status = _enqueue(functions, inbox[index], status)
        if count == 0:
            return
