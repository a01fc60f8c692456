"""What the driver really does with each transfer mode. No query tells, so a scratch buffer is tried."""

import functools
import time
from typing import Any, Literal

import numpy as np
import pyopencl as cl

from hevcl.errors import DeviceError
from hevcl.native.memory import PAGE
from hevcl.opencl.allocations import MAPPABLES, Block, device_buffer, missing_feature, svm_grain
from hevcl.opencl.runtime import Runtime, claims_host_memory, device_errors, new_kernel

# Both sides reach "shared" and "remote" memory without a copy, but remote memory lies across a bus from one.
Sharing = Literal["shared", "remote", "hidden copy", "explicit copy"]

# About a frame, in case a driver places small buffers differently.
_SCRATCH = 4 << 20
# Moving this much takes 0.5 ms on the fastest PCIe bus, far more than a map's fixed cost varies.
_TIMED_SCRATCH = 32 << 20
_FASTER_THAN_ANY_BUS = 400e9  # bytes a second
# A discrete GPU reads its own memory at least this many times as fast as the host's.
_ACROSS_A_BUS = 3
_READ_BYTES, _READ_GROUP = 256, 64  # of a work-item, and the work-items of a group


@functools.cache
def check_kernels_run(runtime: Runtime) -> None:
    """Raise a DeviceError unless the device builds a kernel and runs it right."""
    with device_errors():
        words = np.full(PAGE // 4, 41, np.uint32)
        buffer = device_buffer(runtime, PAGE)
        cl.enqueue_copy(runtime.queue, buffer, words)
        _answer(runtime.queue, _kernel(runtime, "answer"), buffer, 1)
        cl.enqueue_copy(runtime.queue, words, buffer)
    if words[1] != 42:
        raise DeviceError(f"a trial kernel gave a wrong answer on {runtime.name}")


@functools.cache
def probe(runtime: Runtime, mode: str) -> Sharing:
    if mode in ("copy", "pinned"):
        return "explicit copy"
    if reason := missing_feature(runtime, mode):
        raise DeviceError(f"transfer mode {mode} is unavailable on {runtime.name}: {reason}")
    with device_errors():
        if map_is_a_copy(runtime, mode):
            return "hidden copy"
        # A simulator has no bus, and would take many minutes over the trial.
        if runtime.is_cpu or runtime.is_simulator or claims_host_memory(runtime.device):
            return "shared"
        # Persistent memory is the device's own, and it is the host that reaches across.
        slowdown = read_slowdown(runtime, "mapped" if mode == "persistent" else mode)
        return "remote" if slowdown >= _ACROSS_A_BUS else "shared"


def _kernel(runtime: Runtime, name: str) -> cl.Kernel:
    return new_kernel(runtime.program(("probe.cl",)), name)


def map_is_a_copy(runtime: Runtime, mode: str) -> bool:
    queue, kernel = cl.CommandQueue(runtime.context), _kernel(runtime, "answer")
    allocate = functools.partial(MAPPABLES[mode], runtime)
    # Coarse SVM may be pages that migrate on demand: both sides see every write, yet all is copied.
    if mode == "svm" and svm_grain(runtime) == "coarse":
        large, small = (map_seconds(queue, kernel, allocate(size)) for size in (_TIMED_SCRATCH, PAGE))
        if large - small > _TIMED_SCRATCH / _FASTER_THAN_ANY_BUS:
            return True
    return not _both_see_writes(queue, kernel, allocate(_SCRATCH))


def read_slowdown(runtime: Runtime, mode: str) -> float:
    """How many times as long a kernel takes to read this mode's memory as a plain buffer."""
    queue = runtime.new_queue(timed=True)

    def least_time(argument: Any) -> int:
        kernel = _kernel(runtime, "read_all")  # NVIDIA refuses an argument that changes from SVM
        kernel.set_arg(0, argument)
        sizes = (_TIMED_SCRATCH // _READ_BYTES,), (_READ_GROUP,)
        events = [cl.enqueue_nd_range_kernel(queue, kernel, *sizes) for _ in range(5)]
        queue.finish()
        return max(min(event.profile.end - event.profile.start for event in events), 1)

    block, plain = MAPPABLES[mode](runtime, _TIMED_SCRATCH), device_buffer(runtime, _TIMED_SCRATCH)
    return least_time(block.argument) / least_time(plain)


def _answer(queue: cl.CommandQueue, kernel: cl.Kernel, argument: Any, pages: int) -> None:
    kernel.set_arg(0, argument)
    cl.enqueue_nd_range_kernel(queue, kernel, (pages,), (1,)).wait()


def _both_see_writes(queue: cl.CommandQueue, kernel: cl.Kernel, block: Block) -> bool:
    """The driver's memory stays mapped throughout, so the host touches only what is surely there."""
    _answer(queue, kernel, block.argument, 1)  # a driver that uploads on first use does so now
    host = block.map() if block.array is None else block.array
    words = host.view(np.uint32)
    for question in (0x48455643, 0x12345678):
        words[:2] = question, 0
        try:
            _answer(queue, kernel, block.argument, 1)
        except cl.LogicError:  # a driver may refuse a kernel on mapped memory
            return False
        if words[1] != question + 1:
            return False
    return True


def map_seconds(queue: cl.CommandQueue, kernel: cl.Kernel, block: Block) -> float:
    """The least time to map a block that a kernel has just written."""
    times = []
    for _ in range(5):
        _answer(queue, kernel, block.argument, block.nbytes // PAGE)
        start = time.perf_counter()
        block.map()
        times.append(time.perf_counter() - start)
        block.unmap()
    return min(times)
