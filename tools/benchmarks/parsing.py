"""CPU milliseconds that entropy decoding takes for a frame, on one thread and with no pixel stage.

With --beside, another checkout is measured too, in runs that alternate with this one's. Other work only
ever adds time, so the fastest run counts.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

# It uses only the public interface, so any release can run it. The first pass fills the pools.
_RUN = """
import sys, time, hevcl
for line in sys.stdin:
    data = open(line.strip(), "rb").read()
    count = len(hevcl.open(data, pixels=False))
    with hevcl.open(3 * data, pixels=False, threads=1) as video:
        moments = [time.process_time() - time.thread_time() for _ in video]
    print(1000 * (moments[2 * count - 1] - moments[count - 1]) / count, flush=True)
"""


def _runner(checkout: Path | None) -> subprocess.Popen[str]:
    path = [str(checkout / "decoder")] if checkout else []
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([*path, *sys.path])}
    pipe = subprocess.PIPE
    return subprocess.Popen([sys.executable, "-c", _RUN], env=environment, stdin=pipe, stdout=pipe, text=True)


def _milliseconds(runner: subprocess.Popen[str], path: Path) -> float:
    assert runner.stdin and runner.stdout
    print(path, file=runner.stdin, flush=True)
    return float(runner.stdout.readline())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="Annex B streams")
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT")
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    runners = [_runner(None), *([_runner(arguments.beside)] if arguments.beside else [])]
    for path in arguments.files:
        runs = [[_milliseconds(runner, path) for runner in runners] for _ in range(arguments.runs)]
        own, *other = map(min, zip(*runs, strict=True))
        text = f"{path.name:36}{own:8.2f} ms" + "".join(f", {own / each:.2f} of {each:.2f}" for each in other)
        print(text, flush=True)
    for runner in runners:
        runner.communicate()


if __name__ == "__main__":
    main()
