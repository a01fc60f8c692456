"""Holds what one profile predicts against what then happens.

`buses` runs at emulated speeds around the crossover, or, for a set that never beats the host, around the
speed at which the bus becomes the busiest resource. `advice` follows the profile's first advice.
"""

import argparse
import math
import statistics
import sys
from pathlib import Path
from typing import Any

import hevcl
from hevcl.profiling.measure import Subject
from hevcl.profiling.model import Replayer
from hevcl.profiling.profile_report import crossover_words
from hevcl.profiling.running import machine_of

_SPEEDS = (4, 2, 1, 0.5)  # times that speed


def option(text: str) -> tuple[str, Any]:
    name, value = text.split("=")
    return name, int(value) if value.isdigit() else value


def sized_profile(path: Path, seconds: float, options: dict[str, Any]) -> tuple[hevcl.Profile, Subject, int]:
    subject = Subject(path, options.pop("frames", None))
    count = len(subject.survey.pictures)
    repeat = math.ceil(seconds * subject.measure(**options).fps / count)
    return hevcl.profile(path, repeat=repeat, frames=count, **options), subject, repeat


def buses(path: Path, seconds: float, turns: int, options: dict[str, Any]) -> None:
    profile, subject, repeat = sized_profile(path, seconds, options := options | {"transfer": "pinned"})
    model = profile.model
    assert model and model.replayer
    middle = model.crossover_gbps or model.break_even_gbps
    print(f"  {profile.fps:.0f} fps, the host {model.host_fps:.0f}; it {crossover_words(model)}")
    for gbps in (factor * middle for factor in _SPEEDS):
        predicted = profile.predict_fps(gbps, gbps)
        passes = math.ceil(repeat * min(2 * predicted / profile.fps, 1))
        measured = statistics.median(
            subject.measure(repeat=passes, bus=gbps, **options).fps for _ in range(turns)
        )
        _print_check(f"{gbps:.2f} GB/s", predicted, measured)
    options["transfer"] = "copy"
    run = sorted((subject.measure(repeat=repeat, **options) for _ in range(turns)), key=lambda run: run.fps)[
        turns // 2
    ]
    _print_check("copy", model.replayer.fps_with_copies_of(Replayer(run, machine_of(run))), run.fps)


def _print_check(name: str, predicted: float, measured: float) -> None:
    print(f"  {name}: predicted {predicted:.0f}, measured {measured:.0f}, {predicted / measured - 1:+.0%}")


def advice(path: Path, seconds: float, turns: int, options: dict[str, Any]) -> None:
    profile, subject, repeat = sized_profile(path, seconds, options)
    print(f"  {profile.fps:.0f} fps. {profile.diagnosis.finding} {profile.diagnosis.advice}")
    for remedy in [each for each in profile.remedies if each.is_flag and each.gain >= 0.1][:2]:
        changed = options | dict([option(remedy.change.removeprefix("--").replace(" ", "="))])
        gains = [
            subject.measure(repeat=repeat, **changed).fps / subject.measure(repeat=repeat, **options).fps - 1
            for _ in range(turns)
        ]
        replayed = "" if remedy.replayed_gain is None else f" (replayed {remedy.replayed_gain:+.0%})"
        followed = statistics.median(gains)
        print(f"  {remedy.change}: stated {remedy.gain:+.0%}{replayed}, followed {followed:+.0%}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=("buses", "advice"))
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument(
        "--case", nargs="+", type=option, action="append", help="such as offload=all threads=4"
    )
    parser.add_argument("--seconds", type=float, default=1, help="of each run at full speed")
    parser.add_argument("--turns", type=int, default=3)
    arguments = parser.parse_args()
    for path in arguments.files:
        for case in arguments.case or [[("offload", "transform,deblock")], [("offload", "all")]]:
            print(path.name, *(f"{name}={value}" for name, value in case), flush=True)
            check = buses if arguments.check == "buses" else advice
            check(path, arguments.seconds, arguments.turns, dict(case))
    return 0


if __name__ == "__main__":
    sys.exit(main())
