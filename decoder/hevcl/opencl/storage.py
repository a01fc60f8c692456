"""Memory that host and device both use, and that knows where its newest copy is.

This one mechanism serves every offload set and transfer mode. Its functions only enqueue: wait for the
channel before touching what `on_host` returns.
"""

from hevcl.native.intrinsics import field_address, record_at
from hevcl.native.marks import entry_point, inlined, native
from hevcl.native.records import Record
from hevcl.opencl import calls
from hevcl.opencl.calls import CHANNEL, DOWNLOAD, UPLOAD, enqueued, event_slot, functions
from hevcl.opencl.memory import FINE_SVM, MAP_INVALIDATE, MAP_READ, MAP_WRITE, MAPPED_BUFFER, MEMORY


class STORAGE(Record):
    """Data that lives on the host, on a device or on both, and knows its newest copy.

    `host` and `device` are addresses of MEMORY: two that are copied between, or a mapped one twice.
    """

    host: int
    device: int
    host_is_stale: int
    device_is_stale: int
    is_empty: int


@native
def discard(storage: STORAGE) -> None:
    """The contents are not needed, so nothing moves until they are written."""
    storage.host_is_stale, storage.device_is_stale, storage.is_empty = 0, 0, 1


@native
def _count(channel: CHANNEL, status: int, direction: int, nbytes: int) -> None:
    channel.copied_up += nbytes * (direction == UPLOAD)
    channel.copied_down += nbytes * (direction == DOWNLOAD)
    enqueued(channel, status, direction, nbytes)


@native
def _enqueue_copy(channel: CHANNEL, direction: int, buffer: int, host: int, start: int, nbytes: int) -> int:
    cl, slot = functions(channel), event_slot(channel, direction)
    function = cl.clEnqueueWriteBuffer if direction == UPLOAD else cl.clEnqueueReadBuffer
    return calls.copy_buffer(function, channel.queue, buffer, 0, start, nbytes, host + start, 0, 0, slot)


@native
def copy(channel: CHANNEL, direction: int, buffer: int, host: int, start: int, nbytes: int) -> None:
    if not channel.status:
        _count(channel, _enqueue_copy(channel, direction, buffer, host, start, nbytes), direction, nbytes)


@native
def refresh(channel: CHANNEL, wrapper: int, host: int, nbytes: int) -> None:
    """Tell a buffer that the host has written the memory which it wraps, since a driver may cache that.

    OpenCL provides for a write from a buffer's own memory. Unlike a map, it needs no wait before the writing.
    """
    if not channel.status:
        _count(channel, _enqueue_copy(channel, UPLOAD, wrapper, host, 0, nbytes), UPLOAD, 0)


@inlined
def copy_part(channel: CHANNEL, storage: STORAGE, direction: int, start: int, nbytes: int) -> None:
    """Copy a part of a storage with two copies. Which of them is stale is left to the caller."""
    buffer, host = record_at(storage.device, MEMORY).handle, record_at(storage.host, MEMORY).address
    copy(channel, direction, buffer, host, start, nbytes)


@native
def _unmap(channel: CHANNEL, memory: MEMORY) -> None:
    if channel.status or not memory.mapped_bytes:
        return
    cl, queue, slot = functions(channel), channel.queue, event_slot(channel, UPLOAD)
    if memory.kind == MAPPED_BUFFER:
        status = calls.unmap_buffer(
            cl.clEnqueueUnmapMemObject, queue, memory.handle, memory.address, 0, 0, slot
        )
    elif memory.kind == FINE_SVM:  # it needs no map, but a profile shows where one would be
        status = calls.enqueue_marker(channel, slot)
    else:
        status = calls.unmap_svm(cl.clEnqueueSVMUnmap, queue, memory.handle, 0, 0, slot)
    _count(channel, status, UPLOAD, memory.mapped_bytes * (memory.is_copied & memory.is_mapped_for_writing))
    memory.mapped_bytes = memory.is_mapped_for_writing = 0


@native
def _map(channel: CHANNEL, memory: MEMORY, flags: int, nbytes: int) -> None:
    _unmap(channel, memory)
    if channel.status:
        return
    cl, queue, slot = functions(channel), channel.queue, event_slot(channel, DOWNLOAD)
    if memory.kind == MAPPED_BUFFER:
        channel.value, error = 0, field_address(channel, "value")
        memory.address = calls.map_buffer(
            cl.clEnqueueMapBuffer, queue, memory.handle, 0, flags, 0, nbytes, 0, 0, slot, error
        )
        status = channel.value << 32 >> 32
    elif memory.kind == FINE_SVM:
        status = calls.enqueue_marker(channel, slot)
    else:
        status = calls.map_svm(cl.clEnqueueSVMMap, queue, 0, flags, memory.handle, nbytes, 0, 0, slot)
    _count(channel, status, DOWNLOAD, nbytes * (memory.is_copied & (flags != MAP_INVALIDATE)))
    if not status:
        memory.mapped_bytes, memory.is_mapped_for_writing = nbytes, flags != MAP_READ


@native
def on_device(channel: CHANNEL, storage: STORAGE, writes: int, used: int) -> int:
    """Returns the kernel argument. `used` limits a transfer to the first bytes, unless it is 0."""
    memory = record_at(storage.device, MEMORY)
    if storage.host == storage.device:
        if writes or memory.is_mapped_for_writing:  # kernels may read a buffer that is mapped for reading
            _unmap(channel, memory)
    elif storage.device_is_stale:
        copy_part(channel, storage, UPLOAD, 0, used or memory.nbytes)
    storage.device_is_stale = 0
    if writes:
        storage.host_is_stale, storage.is_empty = 1, 0
    return memory.handle


@native
def on_host(channel: CHANNEL, storage: STORAGE, writes: int, used: int) -> int:
    """Returns the address. Readers on both sides can share a storage after `on_device` and then this."""
    memory = record_at(storage.host, MEMORY)
    nbytes = used or memory.nbytes
    if storage.host == storage.device:
        if memory.mapped_bytes < nbytes or writes > memory.is_mapped_for_writing:
            flags = MAP_READ if not writes else MAP_INVALIDATE if storage.is_empty else MAP_READ | MAP_WRITE
            _map(channel, memory, flags, nbytes)
    elif storage.host_is_stale:
        copy_part(channel, storage, DOWNLOAD, 0, nbytes)
    storage.host_is_stale = 0
    if writes:
        storage.device_is_stale, storage.is_empty = 1, 0
    return memory.address


@entry_point()
def move(channel: int, address: int, to_host: int, writes: int) -> int:
    """Bring a storage to one side, for Python, where a write replaces all."""
    storage = record_at(address, STORAGE)
    if writes:
        discard(storage)
    if to_host:
        return on_host(record_at(channel, CHANNEL), storage, writes, 0)
    return on_device(record_at(channel, CHANNEL), storage, writes, 0)
