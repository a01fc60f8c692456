"""The transfer modes: where pictures live, and how they cross between host and device."""

from collections.abc import Callable
from functools import partial
from typing import Any

from hevcl.errors import DeviceError, UsageError
from hevcl.native.memory import Allocator, Bytes, Pool, caller_memory, is_page_aligned, page_aligned
from hevcl.opencl import allocations
from hevcl.opencl.page_locked import page_locked
from hevcl.opencl.probe import Sharing, probe
from hevcl.opencl.runtime import Runtime
from hevcl.opencl.storage import CopiedStorage, Mappable, MappedStorage, Storage

MODES = ("copy", "pinned", "zero-copy", "mapped", "svm", "direct", "persistent")

_HOST_OWNED = ("copy", "zero-copy")


class StoragePool:
    """Storages of one size. Their memory comes back when they and their views are dropped."""

    def __init__(self, take: Callable[[], Storage], *pools: Pool[Any]) -> None:
        self.take = take
        self._pools = pools

    def close(self) -> None:
        """Free the idle memory. Storages and views that are still in use stay valid."""
        for pool in self._pools:
            pool.close()


class Transfer:
    """One mode on one device. Get it from `choose_transfer`."""

    def __init__(self, runtime: Runtime, name: str, allocator: Allocator | None) -> None:
        self.name = name
        self.sharing: Sharing = probe(runtime, name)
        self.wraps_plans = name == "zero-copy" and self.sharing == "shared"
        self.copies_nothing = self.sharing in ("shared", "remote")
        self._runtime = runtime
        self._caller_memory = None if allocator is None else caller_memory(allocator)

    def host_block(self, nbytes: int) -> Bytes:
        """Page-aligned memory to upload from, with any contents. Any thread may ask."""
        return page_aligned(nbytes) if self.name in _HOST_OWNED else page_locked(self._runtime, nbytes)

    def storages(self, nbytes: int, frames: bool = False) -> StoragePool:
        """`frames` marks the pictures that the caller gets, which live in its allocator's memory."""
        from_caller = self._caller_memory if frames else None
        if self.sharing == "explicit copy":
            hosts = Pool(partial(from_caller or self.host_block, nbytes))
            buffers = Pool(partial(allocations.device_buffer, self._runtime, nbytes))
            return StoragePool(partial(CopiedStorage, hosts, buffers), hosts, buffers)
        if from_caller is not None:
            return self._wrapping(from_caller, nbytes)
        blocks: Pool[Mappable] = Pool(partial(allocations.MAPPABLES[self.name], self._runtime, nbytes))
        return StoragePool(partial(MappedStorage, blocks, self.sharing == "hidden copy"), blocks)

    def _wrapping(self, from_caller: Callable[[int], Bytes], nbytes: int) -> StoragePool:
        """Wrap the caller's memory until a block is misaligned; from then on, copy."""
        runtime, hidden_copy = self._runtime, self.sharing == "hidden copy"
        hosts = Pool(partial(from_caller, nbytes))
        buffers = Pool(partial(allocations.device_buffer, runtime, nbytes))
        aligned = True

        def wrap() -> Mappable:
            host = from_caller(nbytes)
            if not is_page_aligned(host):
                hosts.give_back(host)
                raise _Misaligned
            return allocations.wrapped(runtime, host)

        def take() -> Storage:
            nonlocal aligned
            if aligned:
                try:
                    return MappedStorage(blocks, hidden_copy)
                except _Misaligned:
                    aligned = False
                    blocks.close()
            return CopiedStorage(hosts, buffers)

        blocks = Pool(wrap)
        return StoragePool(take, blocks, hosts, buffers)


class _Misaligned(Exception):
    pass


def unavailable(runtime: Runtime, name: str) -> str | None:
    """Why the device lacks this mode, or None if it has it."""
    if name not in MODES:
        raise UsageError(f"unknown transfer mode {name!r}; choose auto, {', '.join(MODES)}")
    return allocations.missing_feature(runtime, name)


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
