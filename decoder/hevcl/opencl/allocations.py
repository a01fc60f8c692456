"""The kinds of memory that a driver offers, and whether a device has them."""

import contextlib
import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pyopencl as cl

from hevcl.errors import DeviceError
from hevcl.native.memory import PAGE, Bytes, page_aligned
from hevcl.native.process import exit_gate
from hevcl.opencl.loader import call, extension_function
from hevcl.opencl.memory import COARSE_SVM, FINE_SVM, MAP_READ, MAP_WRITE, MAPPED_BUFFER, Memory
from hevcl.opencl.runtime import AMD_VENDOR_ID, Runtime, check_status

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


class Block(Memory):
    """Memory that the host maps. When dropped it is unmapped, so that the driver never copies to freed pages.

    The engine maps and unmaps it as pictures need. These two methods are for setting up, and wait.
    """

    def __init__(
        self, runtime: Runtime, kind: int, nbytes: int, argument: Any, array: Bytes | None = None
    ) -> None:
        super().__init__(kind, nbytes, array=array, argument=argument)
        self._runtime = runtime

    def map(self) -> Bytes:
        state, queue, flags = self.state, self._runtime.queue.int_ptr, MAP_READ | MAP_WRITE
        status = ctypes.c_int32()
        if state.kind == MAPPED_BUFFER:
            arguments = queue, state.handle, True, flags, 0, self.nbytes, 0, 0, 0, ctypes.addressof(status)
            state.address = call("clEnqueueMapBuffer", *arguments, result=ctypes.c_int64)
        elif state.kind == COARSE_SVM:
            status.value = call("clEnqueueSVMMap", queue, True, flags, state.handle, self.nbytes, 0, 0, 0)
        check_status(status.value)
        state.mapped_bytes, state.is_mapped_for_writing = self.nbytes, True
        return np.frombuffer(self.view(state.address), np.uint8)

    def unmap(self) -> None:
        state, queue, status = self.state, self._runtime.queue.int_ptr, 0
        if state.kind == MAPPED_BUFFER:
            status = call("clEnqueueUnmapMemObject", queue, state.handle, state.address, 0, 0, 0)
        elif state.kind == COARSE_SVM:
            status = call("clEnqueueSVMUnmap", queue, state.handle, 0, 0, 0)
        state.mapped_bytes = state.is_mapped_for_writing = 0
        check_status(status or call("clFinish", queue))

    def __del__(self) -> None:
        if cl is None or not hasattr(self, "_runtime"):  # the interpreter is ending, or Ctrl-C came early
            return
        with contextlib.suppress(DeviceError, SystemExit), exit_gate():
            if self.is_lent:
                call("clFinish", self._runtime.callers_queue.int_ptr)
            if self.state.mapped_bytes:
                self.unmap()


def device_buffer(runtime: Runtime, nbytes: int) -> cl.Buffer:
    return cl.Buffer(runtime.context, cl.mem_flags.READ_WRITE, nbytes)


def pinned_takes_device_memory(runtime: Runtime) -> bool:
    """A mapped buffer has a twin on the device. A host-resident one has none, and copies as fast."""
    return missing_feature(runtime, "direct") is not None


def pinned(runtime: Runtime, nbytes: int) -> Bytes:
    """Page-locked, page-aligned host memory: a buffer that stays mapped while any view of it lives."""
    block = (_mapped if pinned_takes_device_memory(runtime) else _direct)(runtime, nbytes + PAGE)
    mapping = block.map()
    return mapping[-mapping.ctypes.data % PAGE :][:nbytes]


def wrapped(runtime: Runtime, host: Bytes) -> Block:
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR
    return Block(runtime, MAPPED_BUFFER, host.nbytes, cl.Buffer(runtime.context, flags, hostbuf=host), host)


def _zero_copy(runtime: Runtime, nbytes: int) -> Block:
    return wrapped(runtime, page_aligned(nbytes))


def _mapped(runtime: Runtime, nbytes: int) -> Block:
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR
    return Block(runtime, MAPPED_BUFFER, nbytes, cl.Buffer(runtime.context, flags, nbytes))


def _persistent(runtime: Runtime, nbytes: int) -> Block:
    flags = cl.mem_flags.READ_WRITE | _USE_PERSISTENT_MEM_AMD
    return Block(runtime, MAPPED_BUFFER, nbytes, cl.Buffer(runtime.context, flags, nbytes))


def _svm(runtime: Runtime, nbytes: int) -> Block:
    fine = svm_grain(runtime) == "fine"
    flags = cl.svm_mem_flags.READ_WRITE | (cl.svm_mem_flags.SVM_FINE_GRAIN_BUFFER if fine else 0)
    # Alignment 0 is the driver's own; it may refuse more than that of its largest type.
    return Block(
        runtime, FINE_SVM if fine else COARSE_SVM, nbytes, cl.SVMAllocation(runtime.context, nbytes, 0, flags)
    )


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
    return Block(runtime, MAPPED_BUFFER, nbytes, buffer)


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
