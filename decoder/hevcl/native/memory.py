"""Page-aligned host memory, and pools that take a block back when its last view is dropped."""

import contextlib
import ctypes
import mmap
import warnings
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np
import numpy.typing as npt

from hevcl.errors import DecodeWarning, UsageError

Bytes = npt.NDArray[np.uint8]
Allocator = Callable[[int], Any]  # from a size in bytes to a writable buffer
Block = TypeVar("Block")

PAGE = 4096


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def page_aligned(nbytes: int, *, sparse: bool = False) -> Bytes:
    """Zeroed memory that costs nothing until it is touched. It is `sparse` if most of it never will be."""
    try:
        memory = mmap.mmap(-1, nbytes, access=mmap.ACCESS_COPY)
    except OSError as error:
        raise MemoryError(f"cannot allocate {nbytes} bytes") from error
    if not sparse and hasattr(mmap, "MADV_HUGEPAGE"):  # with small pages, each row of a block misses the TLB
        with contextlib.suppress(OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, np.uint8)


def address_of(writable: Bytes) -> int:
    """Four times as fast as `ctypes.data`."""
    return ctypes.addressof(ctypes.c_char.from_buffer(writable.data))


def is_page_aligned(array: Bytes) -> bool:
    return array.ctypes.data % PAGE == 0


def caller_memory(allocator: Allocator) -> Callable[[int], Bytes]:
    """Wrap a caller's allocator into one like `page_aligned`, which checks it and warns only once."""
    if not callable(allocator):
        raise UsageError(f"allocator must be a function of the size in bytes, not {type(allocator).__name__}")
    warned = False

    def allocate(nbytes: int) -> Bytes:
        nonlocal warned
        array = _as_bytes(allocator(nbytes), nbytes)
        if not warned and not is_page_aligned(array):
            warned = True
            message = f"the allocator's memory must be aligned to {PAGE} bytes for a device to share it"
            warnings.warn(f"{message}; frames from a device are copied instead", DecodeWarning, stacklevel=2)
        return array

    return allocate


def _as_bytes(buffer: Any, nbytes: int) -> Bytes:
    try:
        view = memoryview(buffer)
    except (TypeError, ValueError, BufferError):
        raise UsageError(f"the allocator returned {type(buffer).__name__}, which is not a buffer") from None
    if view.readonly:
        raise UsageError("the allocator returned a read-only buffer")
    if not view.c_contiguous:
        raise UsageError("the allocator returned a buffer that is not contiguous")
    if view.nbytes < nbytes:
        raise UsageError(f"the allocator returned {view.nbytes} bytes where {nbytes} were asked for")
    return np.frombuffer(view, np.uint8, nbytes)


class Pool(Generic[Block]):
    """Blocks of one size. Any thread may take and give back."""

    def __init__(self, allocate: Callable[[], Block]) -> None:
        self._allocate = allocate
        self._free: list[Block] = []
        self._closed = False

    def take(self) -> Block:
        try:
            return self._free.pop()
        except IndexError:
            return self._allocate()

    def give_back(self, block: Block) -> None:
        if not self._closed:
            self._free.append(block)

    def close(self) -> None:
        """Free the idle blocks now, and the others as they come back."""
        self._closed = True
        self._free.clear()


def read_only(array: Bytes) -> Bytes:
    """A view that keeps `array` alive, and that cannot be made writable again."""
    return np.frombuffer(array.data.toreadonly(), np.uint8)


def lease(pool: Pool[Bytes]) -> Bytes:
    """Take a block, which returns when the array and all views of it are gone."""
    block = pool.take()
    # NumPy would point views past an array that is itself a view, but not past a memoryview.
    array = np.frombuffer(block.data, np.uint8)
    weakref.finalize(array, pool.give_back, block).atexit = False
    return array
