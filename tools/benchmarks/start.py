"""Whole commands and first frames, each in a new process, beside FFmpeg's commands and PyAV.

Runs alternate, caches are warm, and medians are printed. With --cold, it times first runs on an empty cache.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

_HEVCL = sys.executable, "-m", "hevcl"
_FIRST_FRAME = """import sys, hevcl
with hevcl.open(sys.argv[1], **({"offload": sys.argv[2]} if sys.argv[2:] else {})) as video:
    next(iter(video)).planes"""
_PYAV_FIRST_FRAME = """import sys, av, numpy
with av.open(sys.argv[1]) as container:
    container.streams.video[0].thread_type = "AUTO"
    [numpy.frombuffer(plane, "u1") for plane in next(container.decode(video=0)).planes]"""
# What the driver alone takes: importing pyopencl, and a context on the first GPU.
_DRIVER = """import numpy, sys
if sys.argv[1:]:
    import pyopencl as cl
    devices = [each for platform in cl.get_platforms() for each in platform.get_devices()]
    gpus = [each for each in devices if each.type & cl.device_type.GPU]
    cl.CommandQueue(cl.Context(gpus[:1])).finish()"""

Command = tuple[str | Path, ...]


def seconds(command: Command, count: int = 1, **variables: str) -> tuple[float, float]:
    """Wall and CPU time of so many at once. A process that a command starts counts, once that has ended."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    quiet = subprocess.DEVNULL
    start, before = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    processes = [
        subprocess.Popen(command, env=environment | variables, stdin=quiet, stdout=quiet, stderr=quiet)
        for _ in range(count)
    ]
    if any([process.wait() for process in processes]):
        raise SystemExit(f"failed: {command}")
    return time.perf_counter() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def compare(label: str, own: Command, peer: Command, runs: int) -> None:
    times = [[seconds(command) for command in (own, peer)] for _ in range(1 + runs)][1:]
    pairs = np.median(times, axis=0).T  # by wall and CPU time
    print(
        f"{label:48}",
        *(f"{mine:7.2f}{theirs:6.2f}{mine / theirs:6.2f}" for mine, theirs in pairs),
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="videos, and HEIC photos")
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--ffmpeg", action=argparse.BooleanOptionalAction, default=True, help="its commands")
    parser.add_argument(
        "--gpu", action="store_true", help="also the first frame on it and off it, and the driver's start"
    )
    parser.add_argument(
        "--host", action="store_true", help="only `decode`, with `--offload none` as its peer"
    )
    parser.add_argument("--cold", type=int, nargs="+", metavar="N", help="so many processes at once")
    arguments = parser.parse_args()
    python, runs = (sys.executable, "-c"), arguments.runs
    for count in arguments.cold or ():
        with tempfile.TemporaryDirectory() as cache:
            wall, cpu = seconds(
                (*python, _FIRST_FRAME, arguments.files[0], "none"), count, HEVCL_CACHE_DIR=cache
            )
        print(f"{count} on an empty cache: {wall:.1f} s, and {cpu:.1f} CPU seconds", flush=True)
    if arguments.cold:
        return
    print(f"{'seconds of hevcl and its peer, and their ratio':48}{'wall':>20}{'CPU':>20}")
    for path in arguments.files:
        if arguments.host:
            decode = *_HEVCL, "decode", path
            compare(f"decode, {path.name}", decode, (*decode, "--offload", "none"), runs)
            continue
        pyav = *python, _PYAV_FIRST_FRAME, path
        compare(f"first frame, {path.name}", (*python, _FIRST_FRAME, path), pyav, runs)
        if arguments.gpu:
            compare("  on the GPU", (*python, _FIRST_FRAME, path, "all"), pyav, runs)
            compare("  on the host", (*python, _FIRST_FRAME, path, "none"), pyav, runs)
            compare("  starting the driver, and not", (*python, _DRIVER, "gpu"), (*python, _DRIVER), runs)
        if arguments.ffmpeg:
            compare("  decode", (*_HEVCL, "decode", path), ("ffmpeg", "-i", path, "-f", "null", "-"), runs)
            compare("  info", (*_HEVCL, "info", path), ("ffprobe", path), runs)


if __name__ == "__main__":
    main()
