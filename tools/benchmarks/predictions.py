"""Holds what one profile projects against what then happens.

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
from hevcl.analysis.projection import Projector
from hevcl.reports.profile_report import crossover_words
from hevcl.study.measure import Subject
from hevcl.study.profiling import machine_of

_SPEEDS = (4, 2, 1, 0.5)  # times that speed


def option(text: str) -> tuple[str, Any]:
    name, value = text.split("=")
    return name, int(value) if value.isdigit() else value


def sized_profile(path: Path, seconds: float, options: dict[str, Any]) -> tuple[hevcl.Profile, Subject, int]:
    subject = Subject(path, options.pop("frames", None))
    count = len(subject.survey.pictures)
    repeat = math.ceil(seconds * subject.measure(**options).fps / count)
    return hevcl.profile(path, repeat=repeat, frames=count, **options), subject, repeat


def buses(path: Path, arguments: argparse.Namespace, options: dict[str, Any]) -> None:
    profile, subject, repeat = sized_profile(
        path, arguments.seconds, options := options | {"transfer": "pinned"}
    )
    model = profile.model
    assert model and model.projector
    first, middle = model.projector, model.crossover_gbps or model.break_even_gbps
    print(f"  {profile.fps:.0f} fps, the host {model.host_fps:.0f}; it {crossover_words(model)}")

    def projector(passes: int = repeat, **changes: Any) -> Projector:
        run = subject.measure(repeat=passes, **options | changes)
        return Projector(run, machine_of(run))

    def attempt(gbps: float | None) -> tuple[float, float]:
        unslowed = projector() if arguments.fresh else first
        if gbps is None:
            copying = projector(transfer="copy")
            return unslowed.fps_with_copies_of(copying), copying.run.fps
        predicted = unslowed.fps_over(gbps, gbps)
        return predicted, projector(math.ceil(repeat * min(2 * predicted / profile.fps, 1)), bus=gbps).run.fps

    for gbps in (*(factor * middle for factor in _SPEEDS), None):
        pairs = sorted((attempt(gbps) for _ in range(arguments.turns)), key=lambda pair: pair[0] / pair[1])
        (predicted, measured), errors = pairs[len(pairs) // 2], [f"{a / b - 1:+.0%}" for a, b in pairs]
        name = "copy" if gbps is None else f"{gbps:.2f} GB/s"
        print(f"  {name}: predicted {predicted:.0f}, measured {measured:.0f}; errors", *errors, flush=True)


def advice(path: Path, arguments: argparse.Namespace, options: dict[str, Any]) -> None:
    profile, subject, repeat = sized_profile(path, arguments.seconds, options)
    print(f"  {profile.fps:.0f} fps. {profile.diagnosis.finding} {profile.diagnosis.advice}")
    for remedy in [each for each in profile.remedies if each.is_flag and each.gain >= 0.1][:2]:
        changed = options | dict([option(remedy.change.removeprefix("--").replace(" ", "="))])
        gains = [
            subject.measure(repeat=repeat, **changed).fps / subject.measure(repeat=repeat, **options).fps - 1
            for _ in range(arguments.turns)
        ]
        replayed = "" if remedy.replayed_gain is None else f" (modelled {remedy.replayed_gain:+.0%})"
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
    parser.add_argument(
        "--fresh", action="store_true", help="a new profile for each run, if the machine drifts"
    )
    arguments = parser.parse_args()
    for path in arguments.files:
        for case in arguments.case or [[("offload", "transform,deblock")], [("offload", "all")]]:
            print(path.name, *(f"{name}={value}" for name, value in case), flush=True)
            check = buses if arguments.check == "buses" else advice
            check(path, arguments, dict(case))
    return 0


if __name__ == "__main__":
    sys.exit(main())
