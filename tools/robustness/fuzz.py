"""Decode damaged streams, and fail on a crash, a hang or any exception other than hevcl.Error.

    python -m tools.robustness.fuzz --cases 50000 --jobs 16
    python -m tools.robustness.fuzz --cases 10000 --jobs 16 --offload all --device cpu --compare
    python -m tools.robustness.fuzz --cases 300 --offload all --device oclgrind --tiny

Repeat a failure with the same flags, and `--first NUMBER --cases 1`.
"""

import argparse
import faulthandler
import multiprocessing
import os
import shutil
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Iterator
from multiprocessing.connection import Connection, wait
from pathlib import Path

from tools.robustness.mutations import Scope
from tools.robustness.trials import Settings, attempt, case_of

OUTCOMES = ("clean", "damaged", "refused")


def _start_oclgrind(folder: Path) -> Path:
    """Returns its log. The `oclgrind` command preloads a library, which pyopencl's loader never sees."""
    prefix = Path(shutil.which("oclgrind") or "/usr/bin/oclgrind").resolve().parent.parent
    for driver in [*prefix.glob("lib*/liboclgrind-rt-icd.so"), *prefix.glob("lib*/*/liboclgrind-rt-icd.so")]:
        (folder / "oclgrind.icd").write_text(f"{driver}\n")
    os.environ |= {
        "OCL_ICD_VENDORS": str(folder),
        "OCLGRIND_DATA_RACES": "1",
        "OCLGRIND_UNIFORM_WRITES": "1",
        "OCLGRIND_MAX_ERRORS": "10",
        "OCLGRIND_NUM_THREADS": "1",
        "OCLGRIND_LOG": str(folder / "log"),
        # Oclgrind 21.10 misreads the optimiser's switches on integers of odd widths.
        "OCLGRIND_BUILD_OPTIONS": "-cl-opt-disable",
        "PYOPENCL_NO_CACHE": "1",
    }
    (folder / "log").touch()
    return folder / "log"


def _serve(settings: Settings, pipe: Connection, log: Path | None, seconds: float) -> None:
    """Answer each case's number with an outcome, or with what went wrong."""
    faulthandler.enable()
    unraisable: list[str] = []
    sys.unraisablehook = lambda event: unraisable.append(f"{event.exc_value!r} in {event.object!r}")
    while (number := pipe.recv()) is not None:
        faulthandler.dump_traceback_later(seconds, exit=True)
        try:
            outcome = attempt(settings, number)
        except Exception:
            outcome = traceback.format_exc()
        faulthandler.cancel_dump_traceback_later()
        pipe.send("".join(unraisable) or (log and log.read_text()) or outcome)


class _Worker:
    """A process, so that a crash or a hang costs one case."""

    def __init__(self, settings: Settings, seconds: float, folder: str) -> None:
        log = _start_oclgrind(Path(tempfile.mkdtemp(dir=folder))) if settings.device == "oclgrind" else None
        context = multiprocessing.get_context("spawn")
        self.pipe, other_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(settings, other_end, log, seconds), daemon=True)
        self._process.start()
        other_end.close()
        self.number = -1

    def outcome(self) -> str:
        try:
            return str(self.pipe.recv())
        except (EOFError, ConnectionError):
            self._process.join()
            return f"the process crashed or hung, and ended with status {self._process.exitcode}"

    def stop(self) -> None:
        if self._process.is_alive():
            self.pipe.send(None)
            self._process.join(30)
            self._process.kill()
        self.pipe.close()


def run(settings: Settings, numbers: range, jobs: int, seconds: float) -> Iterator[tuple[int, str]]:
    """Each case's number, with one of OUTCOMES or else what went wrong."""
    idle: list[_Worker] = []
    busy: dict[object, _Worker] = {}
    left = list(reversed(numbers))
    with tempfile.TemporaryDirectory() as folder:
        while left or busy:
            while left and len(busy) < jobs:
                worker = idle.pop() if idle else _Worker(settings, seconds, folder)
                worker.number, busy[worker.pipe] = left.pop(), worker
                worker.pipe.send(worker.number)
            for pipe in wait([worker.pipe for worker in busy.values()]):
                worker = busy.pop(pipe)
                outcome = worker.outcome()
                if outcome in OUTCOMES:
                    idle.append(worker)
                else:
                    worker.stop()  # its state is in doubt
                yield worker.number, outcome
        for worker in idle:
            worker.stop()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--cases", type=int, default=1000)
    add("--seed", type=int, default=0)
    add("--first", type=int, default=0, help="the number of the first case")
    add("--jobs", type=int, default=1, help="worker processes")
    add("--offload", default="none")
    add(
        "--device", default="auto", help="as for hevcl; oclgrind also sets the simulator up and reads its log"
    )
    add("--transfer", default="auto")
    add("--compare", action="store_true", help="decode twice in dirty memory, and compare with the host")
    add("--tiny", action="store_true", help="only three pictures of a few blocks, for a simulator")
    add("--formats", choices=("few", "any"), help="by default few with a device, where each costs a build")
    add("--no-containers", action="store_true", help="do without PyAV")
    add("--streams", type=Path, nargs="+", help="files up to 720p, in place of the samples")
    add("--timeout", type=float, default=300, help="seconds until a case, with its compiling, is a hang")
    add("--save", type=Path, metavar="FOLDER", help="write the streams that fail here")
    given = parser.parse_args()
    few_formats = given.formats == "few" if given.formats else given.offload != "none"
    streams = tuple(str(path.resolve()) for path in given.streams) if given.streams else Scope.streams
    scope = Scope(given.tiny, few_formats, not given.no_containers, streams)
    settings = Settings(given.seed, given.offload, given.device, given.transfer, given.compare, scope)

    counts, start = Counter(dict.fromkeys((*OUTCOMES, "failed"), 0)), time.monotonic()
    for number, outcome in run(
        settings, range(given.first, given.first + given.cases), given.jobs, given.timeout
    ):
        counts[outcome if outcome in OUTCOMES else "failed"] += 1
        if outcome not in OUTCOMES:
            print(f"FAILED --seed {given.seed} --first {number}: {outcome}", flush=True)
            case = case_of(settings, number)
            print(f"The case: {'; '.join(case.steps)}", flush=True)
            if given.save:
                given.save.mkdir(parents=True, exist_ok=True)
                (given.save / f"{given.seed}-{number}.bin").write_bytes(case.data)
    summary = ", ".join(f"{count} {name}" for name, count in counts.items())
    print(f"{given.cases} cases in {time.monotonic() - start:.0f} s: {summary}")
    sys.exit(counts["failed"] > 0)


if __name__ == "__main__":
    main()
