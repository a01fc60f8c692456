"""A frame's planes where they lie on the device, as pyopencl arrays."""

import ctypes
import struct
import threading
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from hevcl.engine.stream import Lease
from hevcl.errors import UsageError
from hevcl.native.process import exit_gate
from hevcl.opencl.allocations import device_buffer
from hevcl.opencl.runtime import Runtime, new_kernel, runtime_for
from hevcl.opencl.startup import start_opencl
from hevcl.output.planes import cropped_views
from hevcl.plan.layout import Samples
from hevcl.stages.device.tuning import CPU_GROUPS
from hevcl.syntax.sps import Sps

_ELEMENTS = {1: "uchar", 2: "ushort", 4: "uint", 8: "ulong"}
_GPU_LANES = 64
_gather_lock = threading.Lock()


class DevicePlane(Array):
    """A view of a decoded picture on the device. Only read it: later pictures are predicted from it.

    Its rows are not consecutive, and it need not start where `base_data` does. So:

    - pass `*plane.kernel_arguments` to your own kernel;
    - call `get()` for a NumPy array;
    - call `copy()` for a contiguous array on the device, which pyopencl's own operations need.

    The memory stays valid while this array, a view of it or its `base_data` is referenced. After
    that, it is not reused before what is enqueued on `queue` is done. Wait for other queues yourself.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if options.get("data") is None and not self.flags.forc:
            # `empty_like` would give the plane's pitch to memory that has room only for its samples.
            self.strides, self._flags = np.empty(self.shape, self.dtype).strides, None

    @property
    def kernel_arguments(self) -> tuple[Any, np.int32, np.int32]:
        """The arguments for `global const T *samples, int origin, int pitch`; read `samples[origin + y *
        pitch + x]`.
        """
        size = self.dtype.itemsize
        if self.ndim != 2 or self.strides[1] != size:
            raise UsageError("this view is not rows of consecutive samples; take its copy()")
        return self.base_data, np.int32(self.offset // size), np.int32(self.strides[0] // size)

    def get(self, queue: cl.CommandQueue | None = None, ary: Samples | None = None) -> Samples:
        """Download the samples, into `ary` if it is given."""
        start_opencl()  # after a fork, the driver would never answer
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
            with exit_gate():
                cl.enqueue_copy(queue, span, source, src_offset=skipped, wait_for=self.events)
            result[...] = np.ndarray(self.shape, self.dtype, span, self.offset - start, self.strides)
        return result

    def get_async(self, queue: cl.CommandQueue | None = None, ary: Samples | None = None) -> Any:
        """Start a download, and return the array and its event."""
        return self.copy(queue).get_async(ary=ary)

    def copy(self, queue: Any = None) -> Any:
        """A contiguous `pyopencl.array.Array` of the same samples, in memory of its own."""
        start_opencl()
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
            with exit_gate(), _gather_lock:
                kernel: Any = _gather(runtime, self.dtype.itemsize, isinstance(self.base_data, cl.SVMPointer))
                kernel.set_args(self.base_data, place, packed.data)
                sizes = (groups * lanes,), (lanes,)
                packed.add_event(cl.enqueue_nd_range_kernel(queue, kernel, *sizes, None, self.events))
        return packed


def device_planes(lease: Lease, sps: Sps, runtime: Runtime) -> tuple[DevicePlane, ...]:
    """Cropped views, which keep the picture's memory from being reused."""
    memory, planes = _handle(lease), []
    for fields in _plane_fields(sps, runtime):
        plane = object.__new__(DevicePlane)  # pyopencl's constructor takes longer than all else for a frame
        vars(plane).update(fields, base_data=memory, events=[])
        planes.append(plane)
    return tuple(planes)


@lru_cache(maxsize=32)
def _plane_fields(sps: Sps, runtime: Runtime) -> list[dict[str, Any]]:
    anything = device_buffer(runtime, 1)
    return [
        vars(DevicePlane(runtime.callers_queue, shape, dtype, data=anything, offset=offset, strides=strides))
        | {"base_data": None}
        for shape, dtype, offset, strides in cropped_views(sps)
    ]


def _handle(lease: Lease) -> Any:
    """A second handle to the memory. The pool holds the first, so only this one can carry the lease."""
    memory = lease.memory
    memory.is_lent = True
    if isinstance(memory.argument, cl.MemoryObjectHolder):
        buffer: Any = cl.Buffer.from_int_ptr(memory.state.handle, retain=True)
        buffer._lease = lease
        return buffer
    shared: Any = (ctypes.c_uint8 * memory.nbytes).from_address(memory.state.handle)
    shared._lease = lease
    return cl.SVM(np.frombuffer(shared, np.uint8))


@cache
def _gather(runtime: Runtime, itemsize: int, from_svm: bool) -> cl.Kernel:
    """One for each kind of memory: NVIDIA refuses an argument that changes to or from SVM."""
    return new_kernel(runtime.program(("gather.cl",), f"#define ELEMENT {_ELEMENTS[itemsize]}"), "gather")
