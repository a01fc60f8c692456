"""Interrupt the dropping of an iterator at random moments, and count the Ctrl-Cs that are swallowed."""

import argparse
import random
import signal
import sys
import time
from pathlib import Path

import hevcl

STREAMS = Path(__file__).parent.parent / "streams"
NAMES = "pan.hevc", "clip.mp4", "clip.mkv", "clip.ts"


def is_swallowed(held: list[object], delay: float) -> bool:
    """The signal comes within the drop, or soon after."""
    try:
        signal.setitimer(signal.ITIMER_REAL, delay)
        held.clear()
        while signal.getitimer(signal.ITIMER_REAL)[0]:
            time.sleep(delay)
        for _ in range(200):  # another thread may be the one that got it
            time.sleep(0.001)
    except KeyboardInterrupt:
        return False
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tries", type=int, default=20000)
    parser.add_argument("--offload", default="none")
    arguments, rng, swallowed = parser.parse_args(), random.Random(0), 0
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    sys.unraisablehook = lambda _: None
    kept = {name: hevcl.open(STREAMS / name, offload=arguments.offload) for name in NAMES}
    for _ in range(arguments.tries):
        name, drops_video = rng.choice(NAMES), rng.random() < 0.25
        frames = iter(hevcl.open(STREAMS / name, offload=arguments.offload) if drops_video else kept[name])
        next(frames)
        held: list[object] = [frames]
        del frames
        swallowed += is_swallowed(held, 10 ** rng.uniform(-5.5, -3))
    print(f"{swallowed} of {arguments.tries} swallowed")
    return int(swallowed > 0)


if __name__ == "__main__":
    sys.exit(main())
