"""A device's ceilings: how fast kernels move memory in each way, and how fast each transfer mode is."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hevcl.native.memory import Bytes, page_aligned
from hevcl.opencl import MODES, rates
from hevcl.opencl.allocations import device_buffer
from hevcl.opencl.channel import Storage
from hevcl.opencl.meter import STEPS, Launch, Meter, Trip
from hevcl.opencl.rates import MemoryRate, Rate, TransferRate, Trial, rate_of
from hevcl.opencl.runtime import Runtime, device_errors
from hevcl.opencl.transfer import choose_transfer, unavailable

WIDTHS = (4, 8, 16, 32, 64)  # bytes in a vector
PATTERNS = ("read one address", "read linear", "read strided", "write linear", "read local memory")
TRANSPOSES = {"transpose direct": "transpose_direct", "transpose through local memory": "transpose_local"}
GROUP_SIZES = (32, 64, 128, 256, 512, 1024)
TILE_SIDES = (8, 16, 32)
SIZES = (64 << 10, 1 << 20, 16 << 20)
_HOST_BYTES = 64 << 20
_CEILING_ROUNDS = 3

Key = TypeVar("Key")
Result = TypeVar("Result")


class Ceilings(NamedTuple):
    memory_gbps: float
    upload_gbps: float | None  # None where nothing is copied
    download_gbps: float | None
    ceiling_spread: float  # the largest of the three


def _in_turns(ways: dict[Key, Callable[[], Result]], seconds: float) -> dict[Key, list[Result]]:
    """Each for about `seconds` and at least twice, after a try that may compile and fault pages in."""
    for attempt in ways.values():
        attempt()
    turns: list[list[Result]] = []
    deadline = time.perf_counter() + seconds * len(ways)
    while len(turns) < 2 or time.perf_counter() < deadline:
        turns.append([attempt() for attempt in ways.values()])
    return {key: [turn[index] for turn in turns] for index, key in enumerate(ways)}


class _Memory:
    """Two buffers, larger than the last cache: that of a GPU can hold 50 MB."""

    def __init__(self, runtime: Runtime, seconds: float) -> None:
        nbytes = (64 if runtime.is_cpu else 256) << 20
        while nbytes > min(runtime.device.max_mem_alloc_size, runtime.device.global_mem_size // 8):
            nbytes //= 4
        self.meter, self._seconds = Meter(runtime), seconds
        self.buffers = device_buffer(runtime, nbytes), device_buffer(runtime, nbytes), nbytes
        self.meter.gbps(self.pattern("write linear", 16))  # untouched pages would all be one page

    def pattern(self, pattern: str, width: int, group: int = 0) -> Launch:
        return self.meter.pattern(pattern, width, *self.buffers, group)

    def tries(self, launches: dict[Key, Launch]) -> dict[Key, list[float]]:
        meter = self.meter
        ways = {key: partial(meter.gbps, launch) for key, launch in launches.items() if meter.fits(launch)}
        return _in_turns(dict[Key, Callable[[], float]](ways), self._seconds)

    def trials(self, question: str, job: str, ways: dict[str, Launch]) -> Iterator[Trial]:
        return (Trial(question, job, way, *rate_of(tries)) for way, tries in self.tries(ways).items())


def _kernel_rates(runtime: Runtime, seconds: float) -> Iterator[MemoryRate | Trial]:
    memory = _Memory(runtime, seconds)
    meter, buffers = memory.meter, memory.buffers
    groups = [size for size in GROUP_SIZES if size <= runtime.device.max_work_group_size]
    for pattern in PATTERNS:
        by_width = memory.tries({width: memory.pattern(pattern, width) for width in WIDTHS})
        yield from (MemoryRate(pattern, width, *rate_of(tries)) for width, tries in by_width.items())
        yield from memory.trials(
            rates.GROUPS, pattern, {str(size): memory.pattern(pattern, 16, size) for size in groups}
        )
    by_pattern = memory.tries({pattern: meter.tiled(name, *buffers) for pattern, name in TRANSPOSES.items()})
    yield from (MemoryRate(pattern, 4, *rate_of(tries)) for pattern, tries in by_pattern.items())

    for job, count in (("one component of three", 1), ("all three", 3)):
        ways = {layout: meter.pixels(layout, count, *buffers) for layout in ("planar", "interleaved")}
        yield from memory.trials(rates.PLANES, job, ways)
    smaller = (*buffers[:2], buffers[2] // 4)  # as this is the slowest by far
    ways = {
        "direct": meter.tiled("filter_direct", *smaller),
        "local tile": meter.tiled("filter_local", *smaller),
    }
    yield from memory.trials(rates.FILTERS, "mean of 5x5 bytes", ways)
    for side in TILE_SIDES:
        ways = {
            "direct": meter.tiled("transpose_direct", *buffers, side),
            "local tile": meter.tiled("transpose_local", *buffers, side, padding=0),
            "padded local tile": meter.tiled("transpose_local", *buffers, side),
        }
        yield from memory.trials(rates.TILES, f"{side}x{side}", ways)


@contextlib.contextmanager
def _storage(runtime: Runtime, mode: str, nbytes: int) -> Iterator[tuple[Meter, Storage]]:
    meter, storage = Meter(runtime), Storage(*choose_transfer(runtime, mode).both_sides(nbytes))
    try:
        yield meter, storage
    finally:
        meter.finish()  # an interrupt must not free memory under a running kernel


def timed_trips(runtime: Runtime, mode: str, nbytes: int, seconds: float) -> list[Trip]:
    sums = device_buffer(runtime, nbytes // STEPS)
    with _storage(runtime, mode, nbytes) as (meter, storage):
        return _in_turns({mode: lambda: meter.round_trip(storage, sums)}, seconds)[mode]


def _rate(nbytes: int, seconds: Any) -> Rate:
    return rate_of((nbytes / np.maximum(seconds, 1e-9) / 1e9).tolist())


def transfer_rate(runtime: Runtime, mode: str, nbytes: int, seconds: float) -> TransferRate:
    """The rate of a mode's transfers, by the host's clock."""
    transfer = choose_transfer(runtime, mode)
    upload, read, write, download = np.array(timed_trips(runtime, mode, nbytes, seconds)).T
    up, down = _rate(nbytes, upload + read), _rate(nbytes, write + download)
    alone = () if transfer.copies_nothing else (_rate(nbytes, upload).gbps, _rate(nbytes, download).gbps)
    return TransferRate(mode, transfer.sharing, nbytes, up.gbps, down.gbps, up.spread, down.spread, *alone)


def _host_access(way: str, memory: Bytes, seconds: float) -> list[Trial]:
    def timed(access: Callable[[], object]) -> float:
        start = time.perf_counter()
        access()
        return time.perf_counter() - start

    jobs: dict[str, Callable[[], float]] = {
        "write": partial(timed, lambda: memory.fill(1)),
        "read": partial(timed, memory.max),
    }
    tries = _in_turns(jobs, seconds)
    return [
        Trial(rates.HOST_ACCESS, job, way, *_rate(memory.nbytes, tries[job])) for job in ("read", "write")
    ]


def all_rates(runtime: Runtime, seconds: float = 0.1) -> Iterator[MemoryRate | TransferRate | Trial]:
    """Every measurement, each repeated for about `seconds`."""
    with device_errors():
        yield from _kernel_rates(runtime, seconds)
        yield from _host_access(rates.ORDINARY, page_aligned(_HOST_BYTES), seconds)
        for mode in MODES:
            if unavailable(runtime, mode) is None:
                yield from (transfer_rate(runtime, mode, nbytes, seconds) for nbytes in SIZES)
                with _storage(runtime, mode, _HOST_BYTES) as (meter, storage):
                    mapped = storage.on_host(meter, writes=True)
                    meter.finish()
                    yield from _host_access(mode, mapped, seconds)


@functools.cache
def memory_ceiling(runtime: Runtime) -> Rate:
    """Each round has buffers of its own, since the rate also depends on the pages that they get."""
    cases, tries = [("read linear", 16), ("write linear", 16), ("read linear", 64)], list[float]()
    with device_errors():
        for _ in range(_CEILING_ROUNDS):
            memory = _Memory(runtime, 0.02)
            tries += max(memory.tries({case: memory.pattern(*case) for case in cases}).values(), key=max)
    return rate_of(tries)


@functools.cache
def ceilings(runtime: Runtime, mode: str) -> Ceilings:
    """A quick measurement, to put beside the rates of a profile."""
    memory = memory_ceiling(runtime)
    if choose_transfer(runtime, mode).copies_nothing:
        return Ceilings(memory.gbps, None, None, memory.spread)
    with device_errors():
        trips = [trip for _ in range(_CEILING_ROUNDS) for trip in timed_trips(runtime, mode, SIZES[-1], 0.03)]
    up, down = (_rate(SIZES[-1], [getattr(trip, way) for trip in trips]) for way in ("upload", "download"))
    return Ceilings(memory.gbps, up.gbps, down.gbps, max(memory.spread, up.spread, down.spread))
