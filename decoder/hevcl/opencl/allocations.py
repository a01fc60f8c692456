"""The kinds of memory that a driver offers, and whether a device has them."""

import ctypes
import functools
import weakref
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import pyopencl as cl

from hevcl.errors import DeviceError
from hevcl.native.memory import PAGE, Bytes, page_aligned
from hevcl.opencl.loader import extension_function
from hevcl.opencl.runtime import AMD_VENDOR_ID, Runtime
from hevcl.opencl.startup import forked
from hevcl.opencl.storage import Mappable

READ_WRITE = cl.map_flags.READ | cl.map_flags.WRITE

_BYTE = np.dtype(np.uint8)
_USE_PERSISTENT_MEM_AMD = 1 << 6
_LOCATION_HOST_NV = 1 << 0

# cl_mem clCreateBufferNV(context, flags, flags_NV, size, host_ptr, errcode_ret)
_CreateBufferNV = ctypes.CFUNCTYPE(
    ctypes.c_void_p,
    ctypes.c_void_p,
    ctypes.c_uint64,
    ctypes.c_uint64,
    ctypes.c_size_t,
    ctypes.c_void_p,
    ctypes.POINTER(ctypes.c_int32),
)


class Block(Mappable):
    """When dropped, it ends its mapping and waits, so that the driver never copies to freed memory."""

    owned: Bytes | None = None  # the host array that it wraps, which is there whether mapped or not

    def __init__(self, runtime: Runtime, argument: Any, nbytes: int) -> None:
        self.argument, self.nbytes = argument, nbytes
        self._queue = runtime.queue
        self._last: cl.Event | None = None
        self._is_mapped = False

    @abstractmethod
    def _map(self, queue: cl.CommandQueue, flags: Any, nbytes: int) -> tuple[Bytes, cl.Event]: ...

    @abstractmethod
    def _unmap(self, queue: cl.CommandQueue) -> cl.Event: ...

    def map(self, queue: cl.CommandQueue, flags: int, nbytes: int) -> cl.Event:
        self.mapping, self._last = self._map(queue, flags, nbytes)
        self._is_mapped = True
        return self._last

    def unmap(self, queue: cl.CommandQueue) -> cl.Event:
        self._last = self._unmap(queue)
        self._is_mapped = False
        return self._last

    def __del__(self) -> None:
        if cl is None:  # the interpreter is ending, and has cleared this module
            return
        try:
            if not forked():
                if self._last is not None:
                    self._last.wait()
                if self._is_mapped:
                    self.unmap(self._queue).wait()
                return
        except cl.Error:
            pass
        # The driver is beyond use. Leak, for pyopencl's own unmap would end the process on failing.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(dict(vars(self))))


class _BufferBlock(Block):
    def __init__(self, runtime: Runtime, buffer: cl.Buffer, nbytes: int, host: Bytes | None = None) -> None:
        super().__init__(runtime, buffer, nbytes)
        self.owned = host
        self._memory_map: Any = None

    def _map(self, queue: cl.CommandQueue, flags: Any, nbytes: int) -> tuple[Bytes, cl.Event]:
        result: Any = cl.enqueue_map_buffer(
            queue, self.argument, flags, 0, (nbytes,), _BYTE, is_blocking=False
        )
        array, event = result
        self._memory_map = array.base
        # A wrapped array is mapped at its own address, and views of it do not hold the driver's object.
        return array if self.owned is None else self.owned[:nbytes], event

    def _unmap(self, queue: cl.CommandQueue) -> cl.Event:
        event: cl.Event = self._memory_map.release(queue)
        self._memory_map = None
        return event


class _SvmBlock(Block):
    """Fine-grained memory needs no map, but the host must still wait its turn: a marker stands in."""

    def __init__(self, runtime: Runtime, allocation: cl.SVMAllocation, nbytes: int, fine: bool) -> None:
        super().__init__(runtime, allocation, nbytes)
        self._fine = fine
        memory = (ctypes.c_uint8 * nbytes).from_address(allocation.svm_ptr)
        self._host = np.frombuffer(memoryview(memory), np.uint8)

    def _map(self, queue: cl.CommandQueue, flags: Any, nbytes: int) -> tuple[Bytes, cl.Event]:
        if self._fine:
            return self._host[:nbytes], cl.enqueue_marker(queue)
        return self._host[:nbytes], cl._cl._enqueue_svm_map(queue, False, flags, self.argument, None, nbytes)

    def _unmap(self, queue: cl.CommandQueue) -> cl.Event:
        return cl.enqueue_marker(queue) if self._fine else cl._cl._enqueue_svm_unmap(queue, self.argument)


def device_buffer(runtime: Runtime, nbytes: int) -> cl.Buffer:
    return cl.Buffer(runtime.context, cl.mem_flags.READ_WRITE, nbytes)


def pinned_takes_device_memory(runtime: Runtime) -> bool:
    """A mapped buffer has a twin on the device. A host-resident one has none, and copies as fast."""
    return missing_feature(runtime, "direct") is not None


def pinned(runtime: Runtime, nbytes: int) -> Bytes:
    """Page-locked, page-aligned host memory: a buffer that stays mapped while any view of it lives."""
    block = (_mapped if pinned_takes_device_memory(runtime) else _direct)(runtime, nbytes + PAGE)
    block.map(runtime.queue, READ_WRITE, block.nbytes).wait()
    assert block.mapping is not None
    start = -block.mapping.ctypes.data % PAGE
    array = np.frombuffer(block.mapping.data, np.uint8, nbytes, start)
    weakref.finalize(array, id, block).atexit = False  # only to hold the block until then
    return array


def wrapped(runtime: Runtime, host: Bytes) -> Block:
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR
    return _BufferBlock(runtime, cl.Buffer(runtime.context, flags, hostbuf=host), host.nbytes, host)


def _zero_copy(runtime: Runtime, nbytes: int) -> Block:
    return wrapped(runtime, page_aligned(nbytes))


def _mapped(runtime: Runtime, nbytes: int) -> Block:
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR
    return _BufferBlock(runtime, cl.Buffer(runtime.context, flags, nbytes), nbytes)


def _persistent(runtime: Runtime, nbytes: int) -> Block:
    flags = cl.mem_flags.READ_WRITE | _USE_PERSISTENT_MEM_AMD
    return _BufferBlock(runtime, cl.Buffer(runtime.context, flags, nbytes), nbytes)


def _svm(runtime: Runtime, nbytes: int) -> Block:
    fine = svm_grain(runtime) == "fine"
    flags = cl.svm_mem_flags.READ_WRITE | (cl.svm_mem_flags.SVM_FINE_GRAIN_BUFFER if fine else 0)
    # Alignment 0 is the driver's own; it may refuse more than that of its largest type.
    return _SvmBlock(runtime, cl.SVMAllocation(runtime.context, nbytes, 0, flags), nbytes, fine)


def _direct(runtime: Runtime, nbytes: int) -> Block:
    create = _create_buffer_nv(runtime)
    assert create is not None
    status = ctypes.c_int32()
    flags = int(cl.mem_flags.READ_WRITE)
    handle = create(runtime.context.int_ptr, flags, _LOCATION_HOST_NV, nbytes, None, ctypes.byref(status))
    if status.value or not handle:
        cause = cl.status_code.to_string(status.value, "error %d")  # type: ignore[operator]
        raise DeviceError(
            f"no {nbytes} bytes of host memory for the device (clCreateBufferNV failed: {cause})"
        )
    buffer: Any = cl.Buffer.from_int_ptr(handle, retain=False)
    return _BufferBlock(runtime, buffer, nbytes)


MAPPABLES: dict[str, Callable[[Runtime, int], Block]] = {
    "zero-copy": _zero_copy,
    "mapped": _mapped,
    "svm": _svm,
    "direct": _direct,
    "persistent": _persistent,
}


def missing_feature(runtime: Runtime, mode: str) -> str | None:
    extensions = runtime.device.extensions.split()
    if mode == "svm" and svm_grain(runtime) is None:
        return "the device has no shared virtual memory"
    if mode == "direct" and "cl_nv_create_buffer" not in extensions:
        return "it needs NVIDIA's cl_nv_create_buffer"
    if mode == "direct" and _create_buffer_nv(runtime) is None:
        return "the driver does not export clCreateBufferNV"
    if mode == "persistent" and "cl_amd_device_memory_flags" not in extensions and not _is_amd_pal(runtime):
        return "it needs AMD's PAL driver, or cl_amd_device_memory_flags"
    return None


def _is_amd_pal(runtime: Runtime) -> bool:
    """This back end honours the flag of persistent memory, though it does not list the extension."""
    return runtime.device.vendor_id == AMD_VENDOR_ID and "(PAL" in runtime.device.driver_version


@functools.cache
def svm_grain(runtime: Runtime) -> str | None:
    """The best shared virtual memory of the device: fine, coarse or None."""
    if runtime.device.version.startswith("OpenCL 1."):
        return None
    try:
        capabilities = runtime.device.svm_capabilities
    except (cl.Error, AttributeError):  # the latter where pyopencl was built for OpenCL 1.2
        return None
    if capabilities & cl.device_svm_capabilities.FINE_GRAIN_BUFFER:
        return "fine"
    return "coarse" if capabilities & cl.device_svm_capabilities.COARSE_GRAIN_BUFFER else None


@functools.cache
def _create_buffer_nv(runtime: Runtime) -> Any:
    address = extension_function(runtime.device.platform, b"clCreateBufferNV")
    return _CreateBufferNV(address) if address else None
