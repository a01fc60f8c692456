"""What decoding costs beside speed: memory, the wait for the first frame, thread scaling, profiling.

Memory and the first frame are measured in a fresh process with a warm cache. Device memory is
the rise that nvidia-smi reports, with the driver's context, and is left out on other devices.
"""

import argparse
import json
import math
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from hevcl.api.options import thread_count
from hevcl.profiling.measure import measure
from paired import summary

_CHILD = """
import json, sys, time
import hevcl
path, device = sys.argv[1:]
with hevcl.open(path, device=device) as video:
    first = [time.time() for _ in video][0]
start = time.perf_counter()
with hevcl.open(path, device=device) as video:
    again = [time.perf_counter() - start for _ in video][0]
for _ in hevcl.open(open(path, "rb").read() * 4, device=device):
    pass
with open("/proc/self/status") as status:
    peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
print(json.dumps([first, again, peak]))
"""
_WATCH = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits", "--id=0", "--loop-ms=20"]


def fresh_process(path: Path, device: str) -> str:
    watcher = subprocess.Popen(_WATCH, stdout=subprocess.PIPE, text=True) if shutil.which(_WATCH[0]) else None
    idle_mib = int(watcher.stdout.readline()) if watcher and watcher.stdout else 0
    start = time.time()
    first, again, peak_kib = json.loads(subprocess.check_output([sys.executable, "-c", _CHILD, path, device]))
    text = f"first frame {first - start:.2f} s from launch, {1000 * again:.0f} ms from a later open"
    text += f"; host {peak_kib * 1024 / 1e6:.0f} MB"
    if watcher:
        watcher.terminate()
        peak_mib = max(map(int, watcher.communicate()[0].split()), default=idle_mib)
        text += f", device {(peak_mib - idle_mib) * 2**20 / 1e6:.0f} MB"
    return text


def rate(path: Path, seconds: float, expected: tuple[float, int], **options: Any) -> tuple[float, int]:
    """Frames a second, and frames in the stream. `expected` is the same pair, to size the run."""
    repeat = math.ceil(seconds * expected[0] / expected[1])
    run = measure(path, repeat=repeat, **options)
    return run.frames * 1e9 / (run.end_ns - run.start_ns), run.frames // repeat


def scaling(path: Path, device: str, seconds: float) -> str:
    result = 1.0, 1
    parts: list[str] = []
    for threads in (1 << power for power in range(thread_count(None).bit_length())):
        result = rate(path, 2 * seconds if parts else 1, result, device=device, threads=threads, timed=False)
        parts.append(f"{threads}: {result[0]:.0f}")
    return "fps by threads " + ", ".join(parts)


def profiling_cost(path: Path, device: str, seconds: float, pairs: int) -> str:
    expected = rate(path, 1, (1, 1), device=device, timed=False)
    costs = []
    for pair in range(pairs):
        order = (False, True) if pair % 2 else (True, False)
        rates = {timed: rate(path, seconds, expected, device=device, timed=timed)[0] for timed in order}
        costs.append(1 - rates[True] / rates[False])
    return f"profiling costs {summary(costs)}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--seconds", type=float, default=1.0, help="about how long a run lasts")
    parser.add_argument("--pairs", type=int, default=5, help="of runs with and without profiling")
    parser.add_argument("--only", choices=("memory", "threads", "profiling"))
    arguments = parser.parse_args()
    parts: dict[str, Callable[[Path, str], str]] = {
        # memory first, before this process has a device context of its own
        "memory": fresh_process,
        "threads": partial(scaling, seconds=arguments.seconds),
        "profiling": partial(profiling_cost, seconds=arguments.seconds, pairs=arguments.pairs),
    }
    for part in [arguments.only] if arguments.only else parts:
        for path in arguments.files:
            print(f"{path.name}: {parts[part](path, arguments.device)}", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
