"""Decode for a long time, and fail unless memory, threads and file handles stay flat. For Linux.

    python -m tools.robustness.soak --offload all --transfer pinned

One part opens, decodes and closes the samples in turn. The other decodes one long stream from a pipe.
"""

import argparse
import contextlib
import itertools
import os
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import hevcl

SAMPLES = resources.files("hevcl.samples")
_READINGS = 10
_ROUND = 20  # cycles after which each sample has been used in each way
_TINY_FRAMES = 5
_PATIENCE_SECONDS = 10


class Reading(NamedTuple):
    done: int
    megabytes: float
    threads: int
    handles: int


def _reading(done: int) -> Reading:
    time.sleep(0.1)  # a thread that was joined stays listed for a moment
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    threads, handles = (len(os.listdir(f"/proc/self/{name}")) for name in ("task", "fd"))
    return Reading(done, pages * os.sysconf("SC_PAGE_SIZE") / 1e6, threads, handles)


def _await_idle_engine() -> None:
    """Its threads stay for a moment after the last video. Any that stay for good are counted."""
    for thread in threading.enumerate():
        if thread.name.startswith("hevcl-"):
            thread.join(_PATIENCE_SECONDS)


def cycles(count: int, **options: Any) -> Iterator[Reading]:
    """Videos are read to the end, left half way, searched, or dropped without being closed."""
    names = ["tiny.hevc", "slices.hevc", "clip.mkv", "open-gop.hevc", "damaged"]
    whole = (SAMPLES / "slices.hevc").read_bytes()
    step = _ROUND * max(1, count // _READINGS // _ROUND)
    for done, name in zip(range(1, count + 1), itertools.cycle(names)):
        video = hevcl.open(
            whole[:9000] + whole[9900:] if name == "damaged" else str(SAMPLES / name), **options
        )
        way = done % 4
        with warnings.catch_warnings(), video if way else contextlib.nullcontext():
            warnings.simplefilter("ignore", hevcl.DecodeWarning)
            frames = video[::-4] if way == 3 else list(itertools.islice(video, None if way == 1 else 3))
        del video, frames
        if done % step == 0:
            _await_idle_engine()
            yield _reading(done)


class _Repeats:
    """A pipe that gives the same bytes many times."""

    def __init__(self, data: bytes, times: int) -> None:
        self._data, self._left, self._rest = data, times, b""

    def read(self, count: int) -> bytes:
        if not self._rest and self._left:
            self._rest, self._left = self._data, self._left - 1
        chunk, self._rest = self._rest[:count], self._rest[count:]
        return chunk


def long_stream(count: int, **options: Any) -> Iterator[Reading]:
    # More than is read, so that the last reading is taken in mid-stream like the others.
    pipe: Any = _Repeats((SAMPLES / "tiny.hevc").read_bytes(), count // _TINY_FRAMES + 1000)
    with hevcl.open(pipe, on_error="stop", **options) as video:
        for done, _ in enumerate(itertools.islice(video, count), 1):
            if done % max(1, count // _READINGS) == 0:
                yield _reading(done)


def growth(readings: list[Reading], megabytes: float) -> list[str]:
    """What is higher all through the last third than ever in the first, in which caches fill."""
    third = max(1, len(readings) // 3)
    grown = []
    for name, allowed in {"megabytes": megabytes, "threads": 0, "handles": 0}.items():
        values = [getattr(reading, name) for reading in readings]
        if min(values[-third:]) > max(values[:third]) + allowed:
            grown.append(name)
    return grown


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--cycles", type=int, default=1000)
    parser.add_argument("--frames", type=int, default=100_000)
    parser.add_argument("--megabytes", type=float, default=3, help="growth that counts as flat")
    for name, default in {"offload": "all", "device": "auto", "transfer": "auto"}.items():
        parser.add_argument(f"--{name}", default=default)
    given = parser.parse_args()
    options = {"offload": given.offload, "device": given.device, "transfer": given.transfer}
    failed = False
    for unit, part, count in (("cycles", cycles, given.cycles), ("frames", long_stream, given.frames)):
        print(f"{unit:>8}{'RSS, MB':>10}{'threads':>9}{'handles':>9}")
        readings = []
        for reading in part(count, **options):
            print("{:8}{:10.1f}{:9}{:9}".format(*reading), flush=True)
            readings.append(reading)
        if readings and (grown := growth(readings, given.megabytes)):
            print(f"FAILED: {' and '.join(grown)} grew")
            failed = True
    sys.exit(failed)


if __name__ == "__main__":
    main()
