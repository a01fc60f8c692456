"""Total frames a second of several decoders at once. Each decodes its own copy of a stream, over and over.

Counting starts once all have had time to fill their pools, so this is the lasting rate.
"""

import contextlib
import multiprocessing
import os
import statistics
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

Decoder = Callable[[bytes], Iterable[Any]]

_STREAM_BYTES = 256 << 20  # so that a decoder is seldom opened again
_SETTLING_FRAMES, _SETTLING_SECONDS, _FIRST_FRAME_SECONDS = 32, 1.0, 120
_SLOT = 16  # words, so that no two counters share a cache line


def _decode_on(decode: Decoder, stream: bytes, counts: Any, index: int, running: Any) -> None:
    while running.value:
        with contextlib.closing(decode(stream)) as frames:  # type: ignore[type-var]
            for _ in frames:
                counts[index] += 1
                if not running.value:
                    return


def _decode_copies(decode: Decoder, shared: Any, *rest: Any) -> None:
    _decode_on(decode, _lengthened(shared.raw, _STREAM_BYTES // 8), *rest)


def _lengthened(stream: bytes, nbytes: int) -> bytes:
    return stream * (nbytes // len(stream) + 1)


def _busy_seconds() -> float:
    """Of all cores of a Linux machine. Beside a rate, it shows whether a decoder had them to itself."""
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK")


@contextlib.contextmanager
def running_together(
    decode: Decoder, stream: bytes, count: int, in_processes: bool
) -> Iterator[Callable[[], int]]:
    """Gives a function for the frames so far."""
    context = multiprocessing.get_context("spawn")
    counts, running = context.RawArray("q", _SLOT * count), context.RawValue("b", 1)
    make, target = (context.Process, _decode_copies) if in_processes else (threading.Thread, _decode_on)
    data = context.RawArray("c", stream) if in_processes else _lengthened(stream, _STREAM_BYTES)
    runners = [make(target=target, args=(decode, data, counts, _SLOT * at, running)) for at in range(count)]
    try:
        for runner in runners:
            runner.start()
        deadline = time.monotonic() + _FIRST_FRAME_SECONDS
        while min(counts[::_SLOT]) < _SETTLING_FRAMES:
            if time.monotonic() > deadline or not all(runner.is_alive() for runner in runners):
                raise RuntimeError("a decoder gives no frames")
            time.sleep(0.01)
        time.sleep(_SETTLING_SECONDS)
        yield lambda: sum(counts[::_SLOT])
    finally:
        running.value = 0
        for runner in runners:
            runner.join()


def total_rate(
    decode: Decoder, stream: bytes, count: int, seconds: float, runs: int, in_processes: bool = False
) -> dict[str, Any]:
    rates, cpu_ms = [], []
    with running_together(decode, stream, count, in_processes) as frames:
        for _ in range(runs):
            start, before, busy = time.perf_counter(), frames(), _busy_seconds()
            time.sleep(seconds)
            done = frames() - before
            rates.append(done / (time.perf_counter() - start))
            cpu_ms.append(1000 * (_busy_seconds() - busy) / max(done, 1))
    return {"fps": statistics.median(rates), "runs": rates, "cpu_ms": statistics.median(cpu_ms)}
