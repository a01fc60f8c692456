"""Memory that both OpenCL's kernels and CUDA's can use, through cl_khr_external_memory_opaque_fd.

CUDA's driver allocates it, in the primary context that PyTorch, CuPy and JAX use too.
"""

import contextlib
import ctypes
import os
import threading
import weakref
from collections.abc import Iterator
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from functools import cache, partial
from typing import Annotated, Any

import pyopencl as cl

from hevcl.errors import DeviceError
from hevcl.native.memory import round_up
from hevcl.native.process import spare_in_children
from hevcl.native.records import I32, Array, Record, address, new
from hevcl.native.uninterrupted import run_uninterrupted
from hevcl.opencl.loader import call, extension_function, loader_function
from hevcl.opencl.runtime import Runtime, check_status

_EXTENSION = "cl_khr_external_memory_opaque_fd"
_DEVICE_UUID, _OPAQUE_FD, _DEVICE_LIST, _READ_WRITE = 0x106A, 0x2060, 0x2051, 1  # OpenCL's
_PINNED, _FILE_DESCRIPTOR, _ON_DEVICE, _READ_AND_WRITE = 1, 1, 1, 3  # CUDA's


class _ALLOCATION(Record):
    """CUmemAllocationProp."""

    type: I32
    handle_types: I32
    location: I32
    ordinal: I32
    reserved: Annotated[Array[int], 2]


class _ACCESS(Record):
    """CUmemAccessDesc."""

    location: I32
    ordinal: I32
    flags: I32


# One wait for CUDA makes all dropped blocks safe, so some are let pile up first.
_MOST_DROPPED, _MOST_DROPPED_BYTES = 16, 256 << 20
MOST_IDLE_BYTES = 512 << 20


class Block:
    def __init__(self, pointer: int, nbytes: int, buffer: Any) -> None:
        spare_in_children(self)
        self.pointer, self.nbytes, self.buffer = pointer, nbytes, buffer


class Lease:
    """While it lives, the block is not reused; nor after that, until CUDA has ended all that was queued."""

    def __init__(self, block: Block) -> None:
        self.block = block


class _Loan(weakref.ref[Lease]):
    """Tells when a block is free again.

    Its callback is a list's `append`, which is safe in any thread and runs no Python.
    """

    block: Block


class Pool:
    """Blocks of memory that CUDA and OpenCL share. Get one from `pool_for`. Any thread may take from it."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._lock = runtime, threading.Lock()
        self._loans: dict[int, _Loan] = {}
        self._dropped: list[_Loan] = []
        self._idle: list[Block] = []
        if not runtime.is_nvidia:
            raise self._refusal("it is not an NVIDIA GPU")
        acquire, release = (
            extension_function(runtime.device.platform, b"clEnqueue%sExternalMemObjectsKHR" % verb)
            for verb in (b"Acquire", b"Release")
        )
        has_functions = acquire and release and loader_function("clCreateBufferWithProperties")
        if _EXTENSION not in runtime.device.extensions.split() or not has_functions:
            raise self._refusal(f"its driver lacks {_EXTENSION}")
        self.handover = acquire or 0, release or 0
        try:
            self._driver = ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            raise self._refusal(f"CUDA's driver cannot be loaded ({error})") from error
        self._call("cuInit", 0)
        self.ordinal, device = self._find_device()
        self._context, granularity = c_void_p(), c_size_t()
        self._call("cuDevicePrimaryCtxRetain", byref(self._context), device)
        self._kind = new(
            _ALLOCATION,
            type=_PINNED,
            handle_types=_FILE_DESCRIPTOR,
            location=_ON_DEVICE,
            ordinal=self.ordinal,
        )
        with self._in_context():
            self._call("cuMemGetAllocationGranularity", byref(granularity), c_void_p(address(self._kind)), 0)
        self._granularity = granularity.value

    def take(self, nbytes: int) -> Lease:
        nbytes = round_up(max(nbytes, 1), self._granularity)
        is_main = threading.current_thread() is threading.main_thread()
        return run_uninterrupted(partial(self._take, nbytes)) if is_main else self._take(nbytes)

    def _take(self, nbytes: int) -> Lease:
        with self._lock, self._in_context():
            block, dropped = self._idle_block(nbytes), self._dropped[:]
            dropped_bytes = sum(loan.block.nbytes for loan in dropped)
            if not block and (len(dropped) >= _MOST_DROPPED or dropped_bytes >= _MOST_DROPPED_BYTES):
                self._call("cuCtxSynchronize")
                del self._dropped[: len(dropped)]
                self._idle += [self._loans.pop(loan.block.pointer).block for loan in dropped]
                block = self._idle_block(nbytes)
                while sum(idle.nbytes for idle in self._idle) > MOST_IDLE_BYTES:
                    self._free(self._idle.pop(0))
            lease = Lease(block or self._allocate(nbytes))
            loan = self._loans[lease.block.pointer] = _Loan(lease, self._dropped.append)
            loan.block = lease.block
            return lease

    def _idle_block(self, nbytes: int) -> Block | None:
        fitting = [at for at, block in enumerate(self._idle) if nbytes <= block.nbytes < 2 * nbytes]
        return self._idle.pop(fitting[-1]) if fitting else None

    def _allocate(self, nbytes: int) -> Block:
        size, zero, handle, pointer, file = c_size_t(nbytes), c_uint64(0), c_uint64(), c_uint64(), c_int()
        with contextlib.ExitStack() as always, contextlib.ExitStack() as on_failure:
            self._call("cuMemCreate", byref(handle), size, c_void_p(address(self._kind)), zero)
            always.callback(self._call, "cuMemRelease", handle)  # the mapping keeps the memory
            self._call("cuMemAddressReserve", byref(pointer), size, zero, zero, zero)
            on_failure.callback(self._call, "cuMemAddressFree", pointer, size)
            self._call("cuMemMap", pointer, size, zero, handle, zero)
            on_failure.callback(self._call, "cuMemUnmap", pointer, size)
            access = new(_ACCESS, location=_ON_DEVICE, ordinal=self.ordinal, flags=_READ_AND_WRITE)
            self._call("cuMemSetAccess", pointer, size, c_void_p(address(access)), c_size_t(1))
            self._call("cuMemExportToShareableHandle", byref(file), handle, _FILE_DESCRIPTOR, zero)
            on_failure.callback(os.close, file.value)  # an import that succeeds takes it over
            properties = (c_uint64 * 6)(
                _OPAQUE_FD, file.value, _DEVICE_LIST, self._runtime.device.int_ptr, 0, 0
            )
            status = ctypes.c_int32()
            arguments = (
                self._runtime.context.int_ptr,
                address(properties),
                _READ_WRITE,
                nbytes,
                0,
                address(status),
            )
            memory = call("clCreateBufferWithProperties", *arguments, result=ctypes.c_int64)
            check_status(status.value)
            on_failure.pop_all()
        return Block(pointer.value, nbytes, cl.Buffer.from_int_ptr(memory, retain=False))

    def _free(self, block: Block) -> None:
        block.buffer.release()
        for name in ("cuMemUnmap", "cuMemAddressFree"):
            self._call(name, c_uint64(block.pointer), c_size_t(block.nbytes))

    def _find_device(self) -> tuple[int, c_int]:
        wanted, count = ctypes.create_string_buffer(16), c_int()
        check_status(
            call("clGetDeviceInfo", self._runtime.device.int_ptr, _DEVICE_UUID, 16, address(wanted), 0)
        )
        self._call("cuDeviceGetCount", byref(count))
        for ordinal in range(count.value):
            device, uuid = c_int(), ctypes.create_string_buffer(16)
            self._call("cuDeviceGet", byref(device), ordinal)
            self._call("cuDeviceGetUuid", uuid, device)
            if uuid.raw == wanted.raw:
                return ordinal, device
        raise self._refusal("CUDA does not list it; see CUDA_VISIBLE_DEVICES")

    @contextlib.contextmanager
    def _in_context(self) -> Iterator[None]:
        self._call("cuCtxPushCurrent_v2", self._context)
        try:
            yield
        finally:
            self._call("cuCtxPopCurrent_v2", byref(c_void_p()))

    def _call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._driver, name)(*arguments):
            text = ctypes.c_char_p()
            self._driver.cuGetErrorString(status, byref(text))
            raise self._refusal(f"{name} failed: {(text.value or b'error %d' % status).decode()}")

    def _refusal(self, reason: str) -> DeviceError:
        return DeviceError(f"cannot hand a batch to CUDA from {self._runtime.name}: {reason}")


@cache
def pool_for(runtime: Runtime) -> Pool:
    return run_uninterrupted(partial(Pool, runtime))
