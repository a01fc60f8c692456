"""What decoding costs beside speed: memory, the wait for the first frame, thread scaling, profiling,
and the speed that is left to another Python thread.

Memory and the first frame are measured in a fresh process with a warm cache. Device memory is
the rise that nvidia-smi reports, with the driver's context, and is left out on other devices.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from hevcl.analysis.pairs import paired_ratio
from hevcl.api.options import thread_count
from hevcl.study.measure import Subject
from tools.benchmarks.contenders import byte_stream, hevcl_frames
from tools.benchmarks.many_streams import running_together

_CHILD = """
import json, sys, time
from concurrent.futures import ThreadPoolExecutor
import hevcl
path, device, videos = *sys.argv[1:3], int(sys.argv[3])
with hevcl.open(path, device=device, offload="all") as video:
    first = [time.time() for _ in video][0]
start = time.perf_counter()
with hevcl.open(path, device=device, offload="all") as video:
    again = [time.perf_counter() - start for _ in video][0]
longer = open(path, "rb").read() * 4
with ThreadPoolExecutor(videos) as pool:
    list(pool.map(lambda _: sum(1 for _ in hevcl.open(longer, device=device, offload="all")), range(videos)))
with open("/proc/self/status") as status:
    peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
print(json.dumps([first, again, peak]))
"""
_WATCH = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits", "--id=0", "--loop-ms=20"]


def fresh_process(path: Path, device: str, videos: int) -> str:
    watcher = subprocess.Popen(_WATCH, stdout=subprocess.PIPE, text=True) if shutil.which(_WATCH[0]) else None
    idle_mib = int(watcher.stdout.readline()) if watcher and watcher.stdout else 0
    start = time.time()
    command = [sys.executable, "-c", _CHILD, str(path), device, str(videos)]
    first, again, peak_kib = json.loads(subprocess.check_output(command))
    text = f"first frame {first - start:.2f} s from launch, {1000 * again:.0f} ms from a later open"
    text += f"; host {peak_kib * 1024 / 1e6:.0f} MB"
    if watcher:
        watcher.terminate()
        peak_mib = max(map(int, watcher.communicate()[0].split()), default=idle_mib)
        text += f", device {(peak_mib - idle_mib) * 2**20 / 1e6:.0f} MB"
    return text


def scaling(path: Path, device: str, seconds: float) -> str:
    subject, parts = Subject(path), []
    for threads in (1 << power for power in range(thread_count(None).bit_length())):
        run = subject.measure(seconds=seconds, device=device, offload="all", threads=threads, timed=False)
        parts.append(f"{threads}: {run.fps:.0f}")
    return "fps by threads " + ", ".join(parts)


def profiling_cost(path: Path, device: str, seconds: float, pairs: int) -> str:
    subject = Subject(path)
    rates: dict[bool, list[float]] = {True: [], False: []}
    for pair in range(pairs):
        for timed in (False, True) if pair % 2 else (True, False):
            run = subject.measure(seconds=seconds, device=device, offload="all", timed=timed)
            rates[timed].append(run.fps)
    ratio = paired_ratio(rates[True], rates[False])
    unprofiled = f"{statistics.median(rates[False]):.0f} fps"
    return f"profiling changes the rate of {unprofiled} by {ratio.change} ({ratio.interval})"


def _calls_a_second(seconds: float) -> float:
    """Of a function that lets go of the GIL for a few microseconds, as PyTorch's do."""
    numbers, calls, end = np.ones(1 << 14, np.float32), 0, time.perf_counter() + seconds
    while time.perf_counter() < end:
        np.maximum(numbers, numbers, out=numbers)
        calls += 1
    return calls / seconds


def neighbour(path: Path, device: str, seconds: float, pairs: int) -> str:
    decode, stream, shares, rates = (
        partial(hevcl_frames, device=device, offload="all"),
        byte_stream(path),
        [],
        [],
    )
    for _ in range(pairs):
        alone = _calls_a_second(seconds / 2)
        with running_together(decode, stream, 1, in_processes=False) as frames:
            before = frames()
            shares.append(_calls_a_second(seconds) / alone)
            rates.append((frames() - before) / seconds)
    kept = f"{statistics.median(shares):.0%} ({min(shares):.0%} to {max(shares):.0%})"
    return f"another thread keeps {kept} of its speed, beside {statistics.median(rates):.0f} fps"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--seconds", type=float, default=1.0, help="about how long a run lasts")
    parser.add_argument(
        "--pairs", type=int, default=5, help="of runs with and without profiling, or a decode"
    )
    parser.add_argument("--only", choices=("memory", "threads", "profiling", "neighbour"))
    parser.add_argument("--videos", type=int, default=1, help="decoded at once, for the memory")
    arguments = parser.parse_args()
    parts: dict[str, Callable[[Path, str], str]] = {
        # memory first, before this process has a device context of its own
        "memory": partial(fresh_process, videos=arguments.videos),
        "threads": partial(scaling, seconds=arguments.seconds),
        "profiling": partial(profiling_cost, seconds=arguments.seconds, pairs=arguments.pairs),
        "neighbour": partial(neighbour, seconds=arguments.seconds, pairs=arguments.pairs),
    }
    for part in [arguments.only] if arguments.only else parts:
        for path in arguments.files:
            print(f"{path.name}: {parts[part](path, arguments.device)}", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
