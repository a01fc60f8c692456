"""Does `hevcl compare`, with no flags, give the same answer twice, and that of long unprofiled runs?

Each run is a process of its own. Run the command once before, so that the caches are warm.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from hevcl.analysis.figures import offload_name
from hevcl.study.measure import Subject


def compare_once() -> tuple[dict[str, Any], str, float]:
    """What it saved, what it printed on 80 columns, and its seconds."""
    with tempfile.TemporaryDirectory() as folder:
        path, start = Path(folder, "compare.json"), time.perf_counter()
        command = [sys.executable, "-m", "hevcl", "compare", "--json", str(path)]
        printed = subprocess.check_output(command, text=True, env=os.environ | {"COLUMNS": "80"})
        return json.loads(path.read_text()), printed, time.perf_counter() - start


def best_by_set(saved: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The fastest first."""
    best: dict[str, dict[str, Any]] = {}
    for run in sorted(saved["runs"], key=lambda run: -run["fps"]):
        best.setdefault(offload_name(tuple(run["offload"])), run)
    return best


def long_rates(saved: dict[str, Any], seconds: float) -> dict[str, float]:
    """Of each set's best mode: the median of three turns."""
    best = best_by_set(saved)
    subject, rates = Subject(saved["runs"][0]["source"]), {name: list[float]() for name in best}
    for name, run in [*best.items()] * 3:
        transfer = run["transfer"] if run["offload"] else "auto"
        rates[name].append(subject.measure(seconds=seconds, timed=False, offload=name, transfer=transfer).fps)
    return {name: statistics.median(own) for name, own in rates.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--seconds", type=float, default=2, help="of each long run")
    arguments = parser.parse_args()
    last, orders, is_steady = None, set(), True
    for _ in range(arguments.runs):
        saved, printed, seconds = compare_once()
        leaders = [saved["runs"][index]["label"] for index in (saved["fastest"], *saved["within_noise"])]
        rates = {name: run["fps"] for name, run in best_by_set(saved).items()}
        is_steady &= (last or leaders[0]) in leaders and 3 * (len(leaders) - 1) <= len(saved["runs"])
        last = leaders[0]
        orders.add(tuple(rates))
        print(
            f"{seconds:.0f} s, {len(printed.splitlines())} lines, {last}, tied with {len(leaders) - 1} of "
            f"{len(saved['runs'])} rows{', disturbed' * saved['disturbed']}:",
            *(f"{name} {fps:.0f}" for name, fps in rates.items()),
            flush=True,
        )
    long = dict(sorted(long_rates(saved, arguments.seconds).items(), key=lambda item: -item[1]))
    print("long and unprofiled:", *(f"{name} {fps:.0f}" for name, fps in long.items()))
    print(f"steady: {is_steady}; always in the order of long runs: {orders == {tuple(long)}}\n\n{printed}")
    return int(not is_steady)


if __name__ == "__main__":
    sys.exit(main())
