"""Frames a second on screen content at its worst for a GPU: each block of a picture copies the one before."""

import argparse
import itertools

from hevcl.study.measure import Subject
from tests.support.screen_model import Aim
from tests.support.screen_writer import ScreenStream
from tests.support.slice_writer import Inter, Pcm

_WIDTH, _HEIGHT, _BLOCK = 1920, 1088, 32
_PICTURES = 64


def chain_of_copies() -> bytes:
    stream = ScreenStream(_WIDTH, _HEIGHT, _BLOCK, 8, (8, 8), copies=True)
    places = [(x, y) for y in range(0, _HEIGHT, _BLOCK) for x in range(0, _WIDTH, _BLOCK)]
    units: dict[tuple[int, int], object] = {places[0]: Pcm(_BLOCK)}
    for (from_x, from_y), (x, y) in itertools.pairwise(places):
        units[x, y] = Inter(_BLOCK, [(Aim((4 * (from_x - x), 4 * (from_y - y)), 0, 0), None)])
    stream.add_picture(0, units)
    return bytes(stream) * _PICTURES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1, help="of each run")
    arguments, subject = parser.parse_args(), Subject(chain_of_copies())
    for offload in "all", "none":
        run = subject.measure(offload=offload, seconds=arguments.seconds, timed=False, on_error="stop")
        print(f"{offload}: {run.fps:.0f} fps")


if __name__ == "__main__":
    main()
