"""Memory that host and device both use, and that knows where its newest copy is."""

import enum
import weakref
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pyopencl as cl

from hevcl.errors import DeviceError
from hevcl.native.memory import Bytes, Pool, lease


class Access(enum.Enum):
    READ = enum.auto()
    UPDATE = enum.auto()
    REPLACE = enum.auto()  # the old contents are not needed, so nothing moves


READ, UPDATE, REPLACE = Access  # faster to look up


class Channel(ABC):
    """An in-order queue that is told of each transfer and of the bytes that it really copies."""

    queue: cl.CommandQueue

    @abstractmethod
    def transferred(self, stage: str, event: cl.Event, nbytes: int) -> None: ...

    # cl.enqueue_copy spends longer choosing among its overloads than the driver does on the call.
    def write(self, buffer: cl.Buffer, source: Bytes) -> None:
        event = cl._cl._enqueue_write_buffer(self.queue, buffer, source, 0, None, False)
        self.transferred("upload", event, source.nbytes)

    def read(self, buffer: cl.Buffer, target: Bytes) -> None:
        event = cl._cl._enqueue_read_buffer(self.queue, buffer, target, 0, None, False)
        self.transferred("download", event, target.nbytes)


class Storage(ABC):
    """Both methods only enqueue. Wait for the channel before touching what `on_host` returns.

    `used` limits a transfer to the first bytes. Readers on both sides can share a storage once
    `on_device` and then `on_host` were called with READ.
    """

    @abstractmethod
    def on_device(self, channel: Any, access: Access, used: int | None = None) -> Any:
        """Return the kernel argument."""

    @abstractmethod
    def on_host(self, channel: Any, access: Access, used: int | None = None) -> Bytes:
        """Return the bytes. They stay valid while they are referenced and nobody writes."""


class HostStorage(Storage):
    """For when there is no device."""

    def __init__(self, pool: Pool[Bytes]) -> None:
        self._host = lease(pool)

    def on_device(self, channel: Any, access: Access, used: int | None = None) -> Any:
        raise DeviceError("there is no device")

    def on_host(self, channel: Any, access: Access, used: int | None = None) -> Bytes:
        return self._host


class CopiedStorage(Storage):
    """A host array and a device buffer, each taken from its pool on first use.

    They go back separately, so frames that the caller keeps hold no device memory.
    """

    def __init__(self, host_pool: Pool[Bytes], device_pool: Pool[cl.Buffer]) -> None:
        self._host_pool, self._device_pool = host_pool, device_pool
        self._host: Bytes | None = None
        self._device: cl.Buffer | None = None
        self._host_stale = self._device_stale = False

    def __del__(self) -> None:
        if self._device is not None:
            self._device_pool.give_back(self._device)

    def on_device(self, channel: Channel, access: Access, used: int | None = None) -> cl.Buffer:
        if self._device is None:
            self._device = self._device_pool.take()
        if self._device_stale and access is not REPLACE:
            assert self._host is not None
            channel.write(self._device, self._host[:used] if used else self._host)
        self._device_stale = False
        self._host_stale |= access is not READ
        return self._device

    def on_host(self, channel: Channel, access: Access, used: int | None = None) -> Bytes:
        if self._host is None:
            self._host = lease(self._host_pool)
        if self._host_stale and access is not REPLACE:
            assert self._device is not None
            channel.read(self._device, self._host[:used] if used else self._host)
        self._host_stale = False
        self._device_stale |= access is not READ
        return self._host


class Mappable(ABC):
    """One allocation that the host reaches by mapping it. It stays mapped while it is pooled."""

    argument: Any
    nbytes: int
    mapping: Bytes | None = None
    mapped_for_writing = False

    @abstractmethod
    def map(self, queue: cl.CommandQueue, flags: int, nbytes: int) -> cl.Event:
        """Enqueue a map of the first bytes, and set `mapping`."""

    @abstractmethod
    def unmap(self, queue: cl.CommandQueue) -> cl.Event:
        """Enqueue the end of `mapping`."""


_MAP_FLAGS = {
    READ: cl.map_flags.READ,
    UPDATE: cl.map_flags.READ | cl.map_flags.WRITE,
    REPLACE: cl.map_flags.WRITE_INVALIDATE_REGION,
}


class MappedStorage(Storage):
    """Memory handed back and forth by map and unmap. `hidden_copy` says that the driver copies then."""

    def __init__(self, pool: Pool[Mappable], hidden_copy: bool) -> None:
        self._pool, self._hidden_copy = pool, hidden_copy
        self._block = pool.take()

    def __del__(self) -> None:
        if hasattr(self, "_block"):
            self._pool.give_back(self._block)

    def on_device(self, channel: Channel, access: Access, used: int | None = None) -> Any:
        # Kernels may read a buffer that is mapped for reading.
        if self._block.mapped_for_writing or access is not READ:
            self._unmap(channel)
        return self._block.argument

    def on_host(self, channel: Channel, access: Access, used: int | None = None) -> Bytes:
        block, nbytes = self._block, used or self._block.nbytes
        writes = access is not READ
        if (
            block.mapping is None
            or block.mapping.nbytes < nbytes
            or (writes and not block.mapped_for_writing)
        ):
            self._unmap(channel)
            event = block.map(channel.queue, _MAP_FLAGS[access], nbytes)
            block.mapped_for_writing = writes
            copies = self._hidden_copy and access is not REPLACE
            channel.transferred("download", event, nbytes if copies else 0)
        assert block.mapping is not None
        view = np.frombuffer(block.mapping.data, np.uint8)
        weakref.finalize(view, _release, self).atexit = False
        return view

    def _unmap(self, channel: Channel) -> None:
        block = self._block
        if block.mapping is not None:
            copies = self._hidden_copy and block.mapped_for_writing
            channel.transferred("upload", block.unmap(channel.queue), block.mapping.nbytes if copies else 0)
            block.mapping, block.mapped_for_writing = None, False


def _release(storage: Storage) -> None:
    """A view's finalizer holds the storage until now, which keeps its block out of the pool."""
