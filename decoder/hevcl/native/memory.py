"""Page-aligned host memory: our own, or the caller's."""

import contextlib
import mmap
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt

from hevcl.errors import DecodeWarning, UsageError

Bytes = npt.NDArray[np.uint8]
Allocator = Callable[[int], Any]  # from a size in bytes to a writable buffer

PAGE = mmap.PAGESIZE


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
