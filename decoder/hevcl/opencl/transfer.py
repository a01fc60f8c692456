"""The transfer modes: where pictures live, and how they cross between host and device."""

import pyopencl as cl

from hevcl.errors import DeviceError, UsageError
from hevcl.native.memory import Allocator, Bytes, caller_memory, is_page_aligned, page_aligned
from hevcl.opencl import MODES, allocations
from hevcl.opencl.memory import BUFFER, Memory, host_memory
from hevcl.opencl.page_locked import page_locked
from hevcl.opencl.probe import Sharing, probe
from hevcl.opencl.runtime import Runtime

_HOST_OWNED = ("copy", "zero-copy")
_IN_HOST_MEMORY = ("zero-copy", "mapped", "direct")


class Transfer:
    """One mode on one device. Get it from `choose_transfer`.

    Memory `for_frames` is that of the pictures which the caller gets, and comes from its allocator.
    """

    def __init__(self, runtime: Runtime, name: str, allocator: Allocator | None) -> None:
        self.name = name
        self.sharing: Sharing = probe(runtime, name)
        self.wraps_plans = name == "zero-copy" and self.sharing == "shared"
        self.copies_nothing = self.sharing in ("shared", "remote")
        self.frames_take_device_memory = not (self.copies_nothing and name in _IN_HOST_MEMORY)
        self.host_memory_is_on_device_too = name == "pinned" and allocations.pinned_takes_device_memory(
            runtime
        )
        self._runtime = runtime
        self._caller_memory = None if allocator is None else caller_memory(allocator)
        self._misaligned: list[Bytes] | None = None  # once there is some, the caller's memory is copied to

    def host_block(self, nbytes: int) -> Bytes:
        """Page-aligned memory to copy from and to, with any contents. Any thread may ask."""
        return page_aligned(nbytes) if self.name in _HOST_OWNED else page_locked(self._runtime, nbytes)

    def plain_memory(self, nbytes: int) -> Memory:
        """A buffer for kernels alone."""
        return Memory(BUFFER, nbytes, argument=allocations.device_buffer(self._runtime, nbytes))

    def device_memory(self, nbytes: int, *, for_frames: bool = False) -> Memory:
        """The host maps it, or else needs `host_memory` beside it."""
        from_caller = self._caller_memory if for_frames else None
        if self.sharing == "explicit copy" or (from_caller and self._misaligned is not None):
            return self.plain_memory(nbytes)
        if not from_caller:
            block = allocations.MAPPABLES[self.name](self._runtime, nbytes)
        elif is_page_aligned(array := from_caller(nbytes)):
            block = allocations.wrapped(self._runtime, array)
        else:
            self._misaligned = [array]
            return self.plain_memory(nbytes)
        block.state.is_copied = self.sharing == "hidden copy"
        return block

    def host_memory(self, nbytes: int, *, for_frames: bool = False) -> Memory:
        if not (for_frames and self._caller_memory):
            return host_memory(self.host_block(nbytes))
        if self._misaligned and len(array := self._misaligned.pop()) == nbytes:
            return host_memory(array)
        return host_memory(self._caller_memory(nbytes))

    def wrapper(self, plans: Bytes) -> Memory:
        """OpenCL forbids two buffers over the same memory, so keep this one for all the plans that lie there.

        Each needs a `storage.refresh`.
        """
        flags = cl.mem_flags.READ_ONLY | cl.mem_flags.USE_HOST_PTR
        buffer = cl.Buffer(self._runtime.context, flags, hostbuf=plans)
        return Memory(BUFFER, plans.nbytes, array=plans, argument=buffer)

    def uploaded(self, array: Bytes) -> Memory:
        """A copy that any queue's kernels can take in place of a frame."""
        memory = self.device_memory(array.nbytes)
        if isinstance(memory, allocations.Block):
            memory.map()[:] = array
            memory.unmap()
        else:
            cl.enqueue_copy(self._runtime.queue, memory.argument, array)
            self._runtime.queue.finish()
        return memory

    def both_sides(self, nbytes: int) -> tuple[Memory, Memory]:
        """The host's and the device's part of a storage."""
        device = self.device_memory(nbytes)
        return device if device.is_mappable else self.host_memory(nbytes), device


def unavailable(runtime: Runtime, name: str) -> str | None:
    """Why the device lacks this mode, or None if it has it."""
    if name not in MODES:
        raise UsageError(f"unknown transfer mode {name!r}; choose auto, {', '.join(MODES)}")
    return allocations.missing_feature(runtime, name)


def mode_finding(runtime: Runtime, name: str) -> str:
    """What the probe says of the mode, or why it cannot."""
    try:
        return f"unavailable: {reason}" if (reason := unavailable(runtime, name)) else probe(runtime, name)
    except DeviceError as error:
        return f"failed: {error}"


def choose_transfer(runtime: Runtime, name: str, allocator: Allocator | None = None) -> Transfer:
    if name == "auto":
        sharers, otherwise = (
            (("zero-copy", "mapped"), "pinned") if allocator is None else (("zero-copy",), "copy")
        )
        name = next((mode for mode in sharers if probe(runtime, mode) == "shared"), otherwise)
    reason = unavailable(runtime, name)
    if allocator is not None and name not in _HOST_OWNED:
        raise UsageError(
            f"an allocator cannot be used with transfer mode {name}, where the driver owns the memory; "
            "use auto, copy or zero-copy"
        )
    if reason is not None:
        raise DeviceError(f"transfer mode {name} is unavailable on {runtime.name}: {reason}")
    return Transfer(runtime, name, allocator)
