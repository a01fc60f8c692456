"""A frame's planes where they lie on the device, as pyopencl arrays."""

import contextlib
import ctypes
import struct
import threading
from functools import cache
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from hevcl.errors import UsageError
from hevcl.opencl.runtime import Runtime, device_errors, new_kernel, runtime_for
from hevcl.opencl.startup import forked
from hevcl.opencl.storage import Storage
from hevcl.plan.layout import Samples
from hevcl.sequence.picture import Picture
from hevcl.stages.device.program import CPU_GROUPS

_ELEMENTS = {1: "uchar", 2: "ushort", 4: "uint", 8: "ulong"}
_GPU_LANES = 64
_gather_lock = threading.Lock()


class DevicePlane(Array):
    """A view of a decoded picture on the device. Only read it: later pictures are predicted from it.

    Its rows are not consecutive, and it need not start where `base_data` does. So:

    - pass `*plane.kernel_arguments` to your own kernel;
    - call `get()` for a NumPy array;
    - call `copy()` for a contiguous array on the device, which pyopencl's own operations need.

    The memory stays valid while this array, a view of it or its `base_data` is referenced. Dropping
    the last of them waits for what is enqueued on `queue`. Wait for work on other queues yourself.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if options.get("data") is None and not self.flags.forc:
            # `empty_like` would give the plane's pitch to memory that has room only for its samples.
            self.strides, self._flags = np.empty(self.shape, self.dtype).strides, None

    @property
    def kernel_arguments(self) -> tuple[Any, np.int32, np.int32]:
        """For `global const T *samples, int origin, int pitch`; read `samples[origin + y * pitch + x]`."""
        size = self.dtype.itemsize
        if self.ndim != 2 or self.strides[1] != size:
            raise UsageError("this view is not rows of consecutive samples; take its copy()")
        return self.base_data, np.int32(self.offset // size), np.int32(self.strides[0] // size)

    def get(self, queue: cl.CommandQueue | None = None, ary: Samples | None = None) -> Samples:
        """Download the samples, into `ary` if it is given."""
        result = np.empty(self.shape, self.dtype) if ary is None else ary
        if self.size:
            reaches = [(length - 1) * stride for length, stride in zip(self.shape, self.strides, strict=True)]
            start = self.offset + sum(reach for reach in reaches if reach < 0)
            span = np.empty(sum(map(abs, reaches)) + self.dtype.itemsize, np.uint8)
            source: Any = self.base_data
            skipped = start
            if isinstance(source, cl.SVM):  # pyopencl wants it to be of the target's size
                source, skipped = cl.SVM(np.asarray(source.mem)[start : start + len(span)]), 0
            queue = queue or self.queue
            assert queue is not None
            cl.enqueue_copy(queue, span, source, src_offset=skipped, wait_for=self.events)
            result[...] = np.ndarray(self.shape, self.dtype, span, self.offset - start, self.strides)
        return result

    def get_async(self, queue: cl.CommandQueue | None = None, ary: Samples | None = None) -> Any:
        """Start a download, and return the array and its event."""
        return self.copy(queue).get_async(ary=ary)

    def copy(self, queue: Any = None) -> Any:
        """A contiguous `pyopencl.array.Array` of the same samples, in memory of its own."""
        queue = queue or self.queue
        if self.ndim > 3:
            raise UsageError("a view of a plane can be copied only if it has at most three axes")
        packed = Array(queue, self.shape, self.dtype)
        if self.size:
            runtime = runtime_for(queue.device)
            strides, lengths = (*self.strides[::-1], 0, 0, 0)[:3], (*self.shape[::-1], 1, 1, 1)[:3]
            place = struct.pack("7q8x", self.offset, *strides, *lengths)
            rows = self.size // lengths[0]
            groups, lanes = (CPU_GROUPS, 1) if runtime.takes_cpu_shape else (rows, _GPU_LANES)
            with _gather_lock:
                kernel: Any = _gather(runtime, self.dtype.itemsize, isinstance(self.base_data, cl.SVMPointer))
                kernel.set_args(self.base_data, place, packed.data)
                sizes = (groups * lanes,), (lanes,)
                packed.add_event(cl.enqueue_nd_range_kernel(queue, kernel, *sizes, None, self.events))
        return packed


class _Loan:
    """Keeps a storage out of its pool, until the caller's work on it is done."""

    def __init__(self, storage: Storage, queue: cl.CommandQueue) -> None:
        self._storage, self._queue = storage, queue

    def __del__(self) -> None:
        if not forked():
            with contextlib.suppress(cl.Error):  # a failed device runs nothing more
                self._queue.finish()


def device_planes(picture: Picture, runtime: Runtime) -> tuple[DevicePlane, ...]:
    """Cropped views of a complete picture. They hold its storage, but not the picture."""
    layout, (left, right, top, bottom) = picture.layout, picture.header.sps.crop
    dtype, planes = layout.sample_type, []
    with device_errors():
        queue = _callers_queue(runtime)
        memory = _handle(picture.on_device, layout.nbytes, _Loan(picture.storage, queue))
    for origin, pitch, width, height in layout.planes:
        across, down = layout.width // width, layout.height // height
        shape = height - (top + bottom) // down, width - (left + right) // across
        offset = (origin + top // down * pitch + left // across) * dtype.itemsize
        strides = pitch * dtype.itemsize, dtype.itemsize
        planes.append(DevicePlane(queue, shape, dtype, data=memory, offset=offset, strides=strides))
    return tuple(planes)


def _handle(memory: Any, nbytes: int, loan: _Loan) -> Any:
    """A second handle to the memory. The pool holds the first, so only this one can carry the loan."""
    if isinstance(memory, cl.MemoryObjectHolder):
        buffer: Any = cl.Buffer.from_int_ptr(memory.int_ptr, retain=True)
        buffer._loan = loan
        return buffer
    shared: Any = (ctypes.c_uint8 * nbytes).from_address(memory.svm_ptr)
    shared._loan = loan
    return cl.SVM(np.frombuffer(shared, np.uint8))


@cache
def _callers_queue(runtime: Runtime) -> cl.CommandQueue:
    """One for all frames, so that a kernel can read several of them."""
    return cl.CommandQueue(runtime.context)


@cache
def _gather(runtime: Runtime, itemsize: int, from_svm: bool) -> cl.Kernel:
    """One for each kind of memory: NVIDIA refuses an argument that changes to or from SVM."""
    return new_kernel(runtime.program(("gather.cl",), f"#define ELEMENT {_ELEMENTS[itemsize]}"), "gather")
