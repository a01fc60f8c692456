"""Memory with a page on each side that ends the process when touched. For code with no bounds checks."""

import ctypes
import mmap

import numpy as np

from hevcl.native.memory import Bytes, round_up

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def _between_guards(nbytes: int) -> Bytes:
    page, inner = mmap.PAGESIZE, round_up(nbytes, mmap.PAGESIZE)
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * page, access=mmap.ACCESS_COPY), np.uint8)
    for start in (0, page + inner):
        if _libc.mprotect(memory.ctypes.data + start, page, 0):
            raise OSError(ctypes.get_errno(), "cannot protect a page")
    return memory[page : page + inner]


def after_a_guard(nbytes: int) -> Bytes:
    return _between_guards(nbytes)[:nbytes]


def ending_at_a_guard(nbytes: int) -> Bytes:
    memory = _between_guards(nbytes)
    return memory[len(memory) - nbytes :]
