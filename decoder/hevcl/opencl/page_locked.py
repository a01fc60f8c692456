"""Keeps idle page-locked memory for the next video.

Locking a 4K frame's pages takes as long as decoding ten frames, which would dominate a short clip.
"""

import weakref

import numpy as np

from hevcl.native.memory import Bytes
from hevcl.opencl import allocations
from hevcl.opencl.runtime import Runtime

MOST_IDLE_BYTES = 768 << 20

# The oldest first. It has no lock, which a finalizer could not wait for, and Ctrl-C in one could leave held.
idle_blocks: dict[int, tuple[Runtime, Bytes]] = {}


def page_locked(runtime: Runtime, nbytes: int) -> Bytes:
    for key, (owner, block) in reversed(idle_blocks.copy().items()):
        if owner is runtime and len(block) == nbytes and idle_blocks.pop(key, None) is not None:
            break
    else:
        block = allocations.pinned(runtime, nbytes)
    array = np.frombuffer(block.data, np.uint8)
    weakref.finalize(array, _keep, runtime, block).atexit = False
    return array


def _keep(runtime: Runtime, block: Bytes) -> None:
    idle_blocks[id(block)] = runtime, block
    # It may take the device's memory too, of which the next video may need half.
    room = min(MOST_IDLE_BYTES, runtime.device.global_mem_size // 8)
    for key, (_, idle) in reversed(idle_blocks.copy().items()):
        room -= len(idle)
        if room < 0:
            idle_blocks.pop(key, None)
