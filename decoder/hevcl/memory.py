"""Page-aligned host memory, and pools that take a block back when its last view is dropped."""

import mmap
import weakref
from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np
import numpy.typing as npt

Bytes = npt.NDArray[np.uint8]
Block = TypeVar("Block")

PAGE = 4096


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def page_aligned(nbytes: int) -> Bytes:
    """Zeroed memory that costs nothing until it is touched."""
    return np.frombuffer(mmap.mmap(-1, nbytes, access=mmap.ACCESS_COPY), np.uint8)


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


def lease(pool: Pool[Bytes]) -> Bytes:
    """Take a block, which returns when the array and all views of it are gone."""
    block = pool.take()
    # NumPy would point views past an array that is itself a view, but not past a memoryview.
    array = np.frombuffer(block.data, np.uint8)
    weakref.finalize(array, pool.give_back, block).atexit = False
    return array
