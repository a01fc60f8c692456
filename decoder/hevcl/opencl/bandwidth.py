"""A device's ceilings: how fast kernels can move memory, and how fast each transfer mode is."""

import functools
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from hevcl.opencl import MODES
from hevcl.opencl.allocations import device_buffer
from hevcl.opencl.channel import Channel, Storage
from hevcl.opencl.runtime import Runtime, device_errors, new_kernel
from hevcl.opencl.transfer import choose_transfer, unavailable

WIDTHS = (4, 8, 16, 32, 64)  # bytes in a vector
PATTERNS = ("read one address", "read linear", "read strided", "write linear", "read local memory")
TRANSPOSES = ("transpose direct", "transpose through local memory")
SIZES = (64 << 10, 1 << 20, 16 << 20)

STEPS = 16
LOCAL_STEPS = 64
STRIDE = 33  # vectors: odd, and more than a cache line at any width
_NO_SUMS = 0xFFFFFFFF


@dataclass(frozen=True)
class MemoryRate:
    pattern: str
    vector_bytes: int
    gbps: float


@dataclass(frozen=True)
class TransferRate:
    """Shared and remote memory are not copied, so their rate is that of a map and a kernel's pass."""

    mode: str
    sharing: str
    nbytes: int
    upload_gbps: float
    download_gbps: float


class Ceilings(NamedTuple):
    memory_gbps: float
    upload_gbps: float | None  # None where nothing is copied
    download_gbps: float | None


class Meter(Channel):
    """Launches the kernels of bandwidth.cl. It is also the channel of the transfers that it times."""

    def __init__(self, runtime: Runtime, least: int = _NO_SUMS) -> None:
        super().__init__(runtime, timed=True)
        self.tile = 16 if runtime.device.max_work_group_size >= 256 else 8
        self.group = self.tile**2
        constants = {"GROUP": self.group, "TILE": self.tile, "STEPS": STEPS, "LOCAL_STEPS": LOCAL_STEPS}
        prelude = "".join(f"#define {name} {value}\n" for name, value in constants.items())
        self._program = runtime.program(("bandwidth.cl",), prelude)
        self._kernels: dict[str, cl.Kernel] = {}
        self._least = np.uint32(least)

    def finished_at(self) -> float:
        self.finish()
        return time.perf_counter()

    def launch(self, pattern: str, width: int, data: Any, out: Any, nbytes: int) -> tuple[cl.Event, int]:
        """One pass over `nbytes`, a power of four. Returns the event and the bytes read and written."""
        if pattern in TRANSPOSES:
            name = "transpose_direct" if pattern == TRANSPOSES[0] else "transpose_local"
            side = math.isqrt(nbytes // 4)
            return self._enqueue(name, (side, side), (self.tile, self.tile), data, out), 2 * nbytes
        vectors, reader = nbytes // width, (data, out, self._least)
        mask = np.uint32(vectors - 1)
        name, arguments = {
            "read one address": ("read_strided", (*reader, np.uint32(0), mask)),
            "read linear": ("read_linear", reader),
            "read strided": ("read_strided", (*reader, np.uint32(STRIDE), mask)),
            "write linear": ("write_linear", (data,)),
            "read local memory": ("read_local", reader),
        }[pattern]
        event = self._enqueue(f"{name}{width // 4}", (vectors // STEPS,), (self.group,), *arguments)
        return event, nbytes * LOCAL_STEPS // STEPS if name == "read_local" else nbytes

    def _enqueue(
        self, name: str, items: tuple[int, ...], group: tuple[int, ...], *arguments: Any
    ) -> cl.Event:
        if name not in self._kernels:
            self._kernels[name] = new_kernel(self._program, name)
        for index, argument in enumerate(arguments):
            self._kernels[name].set_arg(index, argument)
        return cl.enqueue_nd_range_kernel(self.queue, self._kernels[name], items, group)

    def round_trip(self, storage: Storage, sums: cl.Buffer, shared: bool) -> tuple[float, float]:
        """Seconds to get what the host wrote to a kernel, and what a kernel wrote to the host."""
        host = storage.on_host(self, writes=True)
        self.finish()
        host.fill(1)
        nbytes = host.nbytes
        del host
        start = time.perf_counter()
        data = storage.on_device(self, writes=False)
        copied = self.finished_at()
        self.launch("read linear", 16, data, sums, nbytes)
        read = self.finished_at()
        self.launch("write linear", 16, storage.on_device(self, writes=True), None, nbytes)
        written = self.finished_at()
        storage.on_host(self, writes=False)
        end = self.finished_at()
        return (read - start, end - read) if shared else (copied - start, end - written)


def _tries(seconds: float) -> Iterator[None]:
    """At least three, as the first may compile and fault pages in; then until the time is up."""
    yield
    deadline = time.perf_counter() + seconds
    yield
    yield
    while time.perf_counter() < deadline:
        yield


def memory_rates(runtime: Runtime, cases: list[tuple[str, int]], seconds: float) -> Iterator[MemoryRate]:
    """The best rate of each pattern and width, by the device's clock."""
    # Larger than the last cache: that of a GPU can hold 50 MB.
    nbytes = (64 if runtime.is_cpu else 256) << 20
    while nbytes > min(runtime.device.max_mem_alloc_size, runtime.device.global_mem_size // 8):
        nbytes //= 4
    with device_errors():
        meter = Meter(runtime)
        data = device_buffer(runtime, nbytes)
        transposes = any(pattern in TRANSPOSES for pattern, _ in cases)
        out = device_buffer(runtime, nbytes if transposes else nbytes // STEPS)
        meter.launch("write linear", 16, data, None, nbytes)  # untouched pages would all be one page
        for pattern, width in cases:
            best = 0.0
            for _ in _tries(seconds):
                event, moved = meter.launch(pattern, width, data, out, nbytes)
                event.wait()
                best = max(best, moved / max(event.profile.end - event.profile.start, 1))
            yield MemoryRate(pattern, width, best)


def transfer_rate(runtime: Runtime, mode: str, nbytes: int, seconds: float) -> TransferRate:
    """The best rate each way, by the host's clock."""
    with device_errors():
        transfer, meter = choose_transfer(runtime, mode), Meter(runtime)
        storage, sums = Storage(*transfer.both_sides(nbytes)), device_buffer(runtime, nbytes // STEPS)
        try:
            trips = [meter.round_trip(storage, sums, transfer.copies_nothing) for _ in _tries(seconds)]
        finally:
            meter.finish()  # an interrupt must not free memory under a running kernel
    up, down = (nbytes / min(times) / 1e9 for times in zip(*trips[1:], strict=True))
    return TransferRate(mode, transfer.sharing, nbytes, up, down)


def all_rates(runtime: Runtime, seconds: float = 0.1) -> Iterator[MemoryRate | TransferRate]:
    """Every measurement, each repeated for about `seconds`."""
    cases = [(pattern, width) for pattern in PATTERNS for width in WIDTHS]
    yield from memory_rates(runtime, cases + [(pattern, 4) for pattern in TRANSPOSES], seconds)
    for mode in MODES:
        if unavailable(runtime, mode) is None:
            for nbytes in SIZES:
                yield transfer_rate(runtime, mode, nbytes, seconds)


@functools.cache
def ceilings(runtime: Runtime, mode: str) -> Ceilings:
    """A quick measurement, to put beside the rates of a profile."""
    cases = [("read linear", 16), ("write linear", 16), ("read linear", 64)]
    memory = max(rate.gbps for rate in memory_rates(runtime, cases, 0.02))
    if choose_transfer(runtime, mode).copies_nothing:
        return Ceilings(memory, None, None)
    rate = transfer_rate(runtime, mode, SIZES[-1], 0.05)
    return Ceilings(memory, rate.upload_gbps, rate.download_gbps)
