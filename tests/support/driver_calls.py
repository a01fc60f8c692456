"""Puts Python in place of the OpenCL functions that compiled code calls."""

import contextlib
import ctypes
from functools import partial

import pyopencl as cl

from hevcl.native.process import leak
from hevcl.opencl.channel import _functions
from hevcl.opencl.loader import call

_PARAMETER_COUNTS = {
    "clSetKernelArg": 4,
    "clEnqueueNDRangeKernel": 9,
    "clEnqueueWriteBuffer": 9,
    "clEnqueueReadBuffer": 9,
    "clEnqueueMapBuffer": 10,
    "clEnqueueUnmapMemObject": 6,
    "clEnqueueMarkerWithWaitList": 4,
    "clFlush": 1,
    "clGetEventInfo": 5,
    "clWaitForEvents": 2,
}


@contextlib.contextmanager
def replaced(name, substitute):
    """`substitute` gets the driver's function, and then the arguments as words."""
    result = ctypes.c_int64 if name == "clEnqueueMapBuffer" else ctypes.c_int32
    prototype = ctypes.CFUNCTYPE(result, *[ctypes.c_size_t] * _PARAMETER_COUNTS[name])
    callback = prototype(partial(substitute, partial(call, name, result=result)))
    leak(callback)  # a thread may still be within it afterwards
    original = getattr(_functions(), name)
    setattr(_functions(), name, ctypes.cast(callback, ctypes.c_void_p).value)
    try:
        yield
    finally:
        setattr(_functions(), name, original)


def watching_launches(watch):
    """`watch` gets each launch's queue, kernel, work-items and group."""

    def launch(real, queue, kernel, dimensions, offset, items, group, *rest):
        sizes = [tuple((ctypes.c_size_t * (dimensions & 3)).from_address(each)) for each in (items, group)]
        watch(cl.CommandQueue.from_int_ptr(queue), cl.Kernel.from_int_ptr(kernel), *sizes)
        return real(queue, kernel, dimensions, offset, items, group, *rest)

    return replaced("clEnqueueNDRangeKernel", launch)
