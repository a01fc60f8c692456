"""What the driver really does with each transfer mode. No query tells, so a scratch buffer is tried."""

import functools
import time
from typing import Literal

import numpy as np
import pyopencl as cl

from hevcl.device.allocations import MAPPABLES, READ_WRITE, Block, missing_feature, svm_grain
from hevcl.device.runtime import Runtime, device_errors, new_kernel
from hevcl.errors import DeviceError
from hevcl.memory import PAGE

Sharing = Literal["shared", "hidden copy", "explicit copy"]

# About a frame, in case a driver places small buffers differently.
_SCRATCH = 4 << 20
# Moving this much takes 0.5 ms on the fastest PCIe bus, far more than a map's fixed cost varies.
_TIMED_SCRATCH = 32 << 20
_FASTER_THAN_ANY_BUS = 400e9  # bytes a second


@functools.cache
def probe(runtime: Runtime, mode: str) -> Sharing:
    if mode in ("copy", "pinned"):
        return "explicit copy"
    if reason := missing_feature(runtime, mode):
        raise DeviceError(f"transfer mode {mode} is unavailable on {runtime.name}: {reason}")
    with device_errors():
        queue = cl.CommandQueue(runtime.context)
        kernel = new_kernel(runtime.program(("probe.cl",)), "answer")
        allocate = functools.partial(MAPPABLES[mode], runtime)
        # Coarse SVM may be pages that migrate on demand: both sides see every write, yet all is copied.
        if mode == "svm" and svm_grain(runtime) == "coarse":
            large, small = (_map_seconds(queue, kernel, allocate(size)) for size in (_TIMED_SCRATCH, PAGE))
            if large - small > _TIMED_SCRATCH / _FASTER_THAN_ANY_BUS:
                return "hidden copy"
        return "shared" if _both_see_writes(queue, kernel, allocate(_SCRATCH)) else "hidden copy"


def _answer(queue: cl.CommandQueue, kernel: cl.Kernel, block: Block, pages: int) -> None:
    kernel.set_arg(0, block.argument)
    cl.enqueue_nd_range_kernel(queue, kernel, (pages,), (1,)).wait()


def _both_see_writes(queue: cl.CommandQueue, kernel: cl.Kernel, block: Block) -> bool:
    """The driver's memory stays mapped throughout, so the host touches only what is surely there."""
    _answer(queue, kernel, block, 1)  # a driver that uploads on first use does so now
    host = block.owned
    if host is None:
        block.map(queue, READ_WRITE, block.nbytes).wait()
        host = block.mapping
    assert host is not None
    words = host.view(np.uint32)
    for question in (0x48455643, 0x12345678):
        words[:2] = question, 0
        try:
            _answer(queue, kernel, block, 1)
        except cl.LogicError:  # a driver may refuse a kernel on mapped memory
            return False
        if words[1] != question + 1:
            return False
    return True


def _map_seconds(queue: cl.CommandQueue, kernel: cl.Kernel, block: Block) -> float:
    """The least time to map a block that a kernel has just written."""
    times = []
    for _ in range(5):
        _answer(queue, kernel, block, block.nbytes // PAGE)
        start = time.perf_counter()
        block.map(queue, READ_WRITE, block.nbytes).wait()
        times.append(time.perf_counter() - start)
        block.unmap(queue).wait()
    return min(times)
