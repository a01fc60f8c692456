"""The relay thread's loop: it makes recorded OpenCL calls, and never takes the GIL.

A batch is an array of int64: a header, then operations. Each operation starts with its code, its
length in words, and an event slot that holds WANTED until the event's handle replaces it.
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
)
# After the event slot:
#   SET_MEMORY    kernel, its first arguments' handles...
#   SET_VALUE     kernel, index, size, value...
#   LAUNCH        kernel, global size (2), local size (2), addresses of the event slots to wait for...
#   WRITE, READ   buffer, size, host address
#   CLEAR         buffer, size, a zero word
SET_VALUE, LAUNCH, WRITE, READ, CLEAR, FLUSH, SET_MEMORY = range(7)  # the first six index FUNCTIONS
STATUS, LENGTH, QUEUE, START_NS, END_NS, HEADER_WORDS = range(6)
PENDING, WANTED = 1, 1  # a status is otherwise OpenCL's: 0 or negative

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
_flush = _opencl_call("q")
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


@entry_point()
def relay_batches(functions: Records, pipe: int, inbox: Records) -> None:
    """Read batches' addresses from the pipe until one is 0. After a failure, all later batches fail."""
    status = 0
    while True:
        if _read_pipe(pipe, inbox.ctypes.data, 8) < 0:  # a signal came
            continue
        if inbox[0] == 0:
            return
        header = array_at(inbox[0], HEADER_WORDS, _WORD)
        header[START_NS] = perf_counter_ns()
        address, end = inbox[0] + 8 * HEADER_WORDS, inbox[0] + 8 * header[LENGTH]
        while address < end and status == 0:
            length = load64(address + 8)
            status = _perform(functions, header[QUEUE], address, length)
            address += 8 * length
        status = status or _flush(functions[FLUSH], header[QUEUE])
        header[END_NS] = perf_counter_ns()
        store_release(inbox[0] + 8 * STATUS, status)
        inbox[0] = 0
