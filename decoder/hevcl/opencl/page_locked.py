"""Keeps idle page-locked memory for the next video.

Locking a 4K frame's pages takes as long as decoding ten frames, which would dominate a short clip.
"""

import threading
import weakref

import numpy as np

from hevcl.native.memory import Bytes
from hevcl.opencl import allocations
from hevcl.opencl.runtime import Runtime

MOST_IDLE_BYTES = 768 << 20

_idle: list[tuple[Runtime, Bytes]] = []  # the oldest first
_lock = threading.Lock()


def page_locked(runtime: Runtime, nbytes: int) -> Bytes:
    with _lock:
        fitting = [
            index for index, (owner, idle) in enumerate(_idle) if owner is runtime and len(idle) == nbytes
        ]
        block = _idle.pop(fitting[-1])[1] if fitting else None
    if block is None:
        block = allocations.pinned(runtime, nbytes)
    array = np.frombuffer(block.data, np.uint8)
    weakref.finalize(array, _keep, runtime, block).atexit = False
    return array


def _keep(runtime: Runtime, block: Bytes) -> None:
    # A finalizer can interrupt the lock's holder, so it must not wait. The block is then just freed.
    if _lock.acquire(blocking=False):
        try:
            _idle.append((runtime, block))
            # It may take the device's memory too, of which the next video may need half.
            most = min(MOST_IDLE_BYTES, runtime.device.global_mem_size // 8)
            while sum(len(idle) for _, idle in _idle) > most:
                del _idle[0]
        finally:
            _lock.release()
