"""Send Ctrl-C at random moments, and count those swallowed: as an iterator is dropped, and in `len`."""

import argparse
import random
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path

import hevcl

STREAMS = Path(__file__).parents[2] / "streams"
NAMES = "pan.hevc", "clip.mp4", "clip.mkv", "clip.ts"


def is_swallowed(action: Callable[[], object], delay: float) -> bool:
    """The signal comes within the action, or soon after."""
    try:
        signal.setitimer(signal.ITIMER_REAL, delay)
        action()
        while signal.getitimer(signal.ITIMER_REAL)[0]:
            time.sleep(delay)
        for _ in range(200):  # another thread may be the one that got it
            time.sleep(0.001)
    except KeyboardInterrupt:
        return False
    return True


def in_drops(tries: int, offload: str, rng: random.Random) -> int:
    kept, swallowed = {name: hevcl.open(STREAMS / name, offload=offload) for name in NAMES}, 0
    for _ in range(tries):
        name, drops_video = rng.choice(NAMES), rng.random() < 0.25
        held = [iter(hevcl.open(STREAMS / name, offload=offload) if drops_video else kept[name])]
        next(held[0])
        swallowed += is_swallowed(held.clear, 10 ** rng.uniform(-5.5, -3))
    return swallowed


def in_lengths(tries: int, offload: str, rng: random.Random) -> int:
    seconds, swallowed = {}, 0
    for name in NAMES * 2:  # the first round loads code
        with hevcl.open(STREAMS / name, offload=offload) as video:
            start, _ = time.perf_counter(), len(video)
            seconds[name] = time.perf_counter() - start
    for name in rng.choices(NAMES, k=tries):
        with hevcl.open(STREAMS / name, offload=offload) as video:
            swallowed += is_swallowed(video.__len__, rng.uniform(1e-6, seconds[name]))
    return swallowed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tries", type=int, default=20000, help="of each kind")
    parser.add_argument("--offload", default="none")
    arguments, total = parser.parse_args(), 0
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    sys.unraisablehook = lambda _: None
    for name, count in ("a drop", in_drops), ("len", in_lengths):
        total += (swallowed := count(arguments.tries, arguments.offload, random.Random(0)))
        print(f"in {name}: {swallowed} of {arguments.tries} swallowed", flush=True)
    return int(total > 0)


if __name__ == "__main__":
    sys.exit(main())
