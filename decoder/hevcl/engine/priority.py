"""A worker must not keep a core from the threads that feed it, take its frames, or use them."""

import contextlib
import ctypes
import os
import platform
import struct
import sys

_NICENESS = 5
# Since Linux 6.12, a thread that wakes takes the core at once only from one with a longer time slice.
_SLICE_NS = 20_000_000
_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}  # glibc has no function for it


def give_way() -> None:
    """For the calling thread alone, which only Linux allows."""
    if sys.platform != "linux":
        return
    with contextlib.suppress(OSError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        niceness = os.nice(_NICENESS)
        if (number := _SCHED_SETATTR.get(platform.machine())) and os.environ.get("SL") != "0":
            attributes = struct.pack(
                "=IIQiIQQQ",
                48,
                os.SCHED_IDLE if os.environ.get("SL") == "i" else os.SCHED_BATCH,
                0,
                niceness,
                0,
                _SLICE_NS,
                0,
                0,
            )
            ctypes.CDLL(None).syscall(ctypes.c_long(number), ctypes.c_long(0), attributes, ctypes.c_long(0))
