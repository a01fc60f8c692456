"""Holds `hevcl predict` and `offload="auto"` against long runs of each fixed placement.

A case is a condition: `plain`, `threads=N`, `bus=GBPS` for an emulated bus, or `slow=N` for kernels that do
their work N times, which stands in for a weak GPU. The machine is calibrated under the last two.
The case `crossover` checks the predicted crossovers on an emulated bus.
"""

import argparse
import contextlib
import math
import re
import statistics
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import hevcl
from hevcl.analysis.figures import offload_name
from hevcl.api.opening import open_reader
from hevcl.api.options import OpenOptions
from hevcl.model import known
from hevcl.model.pricing import Workload
from hevcl.stages import STAGES
from hevcl.stages.device.folder import export_folder
from hevcl.stages.device.tuning import TUNINGS
from hevcl.study.measure import Subject
from hevcl.study.prediction import predict_workload, this_machine
from hevcl.study.workloads import sampled_workload

# A kernel's head, with all that it declares in local memory.
_HEAD = re.compile(
    r"^kernel .*\nvoid \w+\([^{]*\{\n(?:(?:#if TRANSFORM| +local| +DECLARE).*\n(?:#else\n.*\n#endif\n)?)*",
    re.M,
)
_AROUND = 1.4  # a crossover is sought within this factor of the predicted one
_BARRIER = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);"


def slow_kernels(folder: Path, times: int) -> None:
    """Their frames are wrong."""
    export_folder(str(folder))
    for path in (folder / f"{name}.cl" for name in (*STAGES, "maps")):
        text = path.read_text()
        for head in reversed(list(_HEAD.finditer(text))):
            start, end = head.end(), text.index("\n}\n", head.end())
            loop = f"for (int again = 0; again < {times}; again++) {{ {_BARRIER}\n{text[start:end]}\n}}"
            text = text[:start] + loop + text[end:]
        path.write_text(text)


@contextlib.contextmanager
def under(case: str) -> Iterator[dict[str, Any]]:
    """Every measured run within this, a calibration's too, has the condition. It gives the options."""
    name, _, value = case.partition("=")
    with contextlib.ExitStack() as stack:
        forced: dict[str, Any] = {}
        if name == "bus":
            forced = {"bus": float(value), "transfer": "pinned", "timed": True}
        elif name == "slow":
            stack.enter_context(
                mock.patch.dict(TUNINGS, nvidia=TUNINGS["gpu"])
            )  # a ticket is drawn only once
            forced = {"kernels": Path(stack.enter_context(tempfile.TemporaryDirectory()))}
            slow_kernels(forced["kernels"], int(value))
        measure = Subject.measure

        def forcing(subject: Subject, **options: Any) -> Any:
            return measure(subject, **options | (forced if options["offload"] != "none" else {}))

        stack.enter_context(mock.patch.object(Subject, "measure", forcing))
        yield {"threads": int(value)} if name == "threads" else {}


def chosen(path: Path, machine: hevcl.Machine, options: dict[str, Any]) -> str:
    """For a long job of this stream, with no other beside it."""
    with (
        mock.patch.object(known, "machine_to_go_by", lambda: (machine, True)),
        mock.patch("hevcl.api.options.may_have_a_gpu", lambda: True),
        contextlib.closing(open_reader(path, OpenOptions(**options))) as reader,
    ):
        while reader.options_for(math.inf).awaits_choice:
            pass
        assert reader.options.chosen
        return offload_name(reader.options.chosen.offload)


def try_case(case: str, streams: dict[Path, tuple[Subject, Workload]], arguments: argparse.Namespace) -> None:
    predicted, measured, choices = (defaultdict[Any, list[Any]](list) for _ in range(3))
    machine = None if case.startswith(("bus", "slow")) else known.kept_machine()
    transfer = "pinned" if case.startswith("bus") else None
    with under(case) as options, mock.patch.object(known, "keep"):
        for _ in range(arguments.turns):
            machine = hevcl.calibrate() if arguments.fresh or not machine else machine
            for path, (subject, workload) in streams.items():
                choices[path].append(chosen(path, machine, options))
                threads = min(options.get("threads", machine.cores), machine.cores)
                prediction = predict_workload("", workload, machine, threads=threads, transfer=transfer)
                for name, fps in prediction.fps.items():
                    run = subject.measure(offload=name, seconds=arguments.seconds, timed=False, **options)
                    predicted[path, name].append(fps)
                    measured[path, name].append(run.fps)

    errors, shares = defaultdict[str, list[float]](list), []
    for path in streams:
        rates = {name: statistics.median(own) for (same, name), own in measured.items() if same == path}
        for name, fps in rates.items():
            errors[name].append(statistics.median(predicted[path, name]) / fps - 1)
        worst = min(choices[path], key=rates.__getitem__)
        shares.append(rates[worst] / max(rates.values()))
        figures = (f"{fps:6.0f} {errors[name][-1]:+4.0%}" for name, fps in rates.items())
        print(f"{path.name[:24]:24}", *figures, f" auto: {worst}, {shares[-1]:.2f} of the best")
    for name, own in errors.items():
        median, largest = statistics.median(map(abs, own)), max(own, key=abs)
        print(f"{case}, {name}: the median error is {median:.0%}, and the worst {largest:+.0%}", flush=True)


def try_crossover(path: Path, subject: Subject, workload: Workload, arguments: argparse.Namespace) -> None:
    """Runs on a slower and a faster bus than the predicted one give the real crossover."""

    def fps(**options: Any) -> float:
        runs = [subject.measure(seconds=arguments.seconds, **options).fps for _ in range(arguments.turns)]
        return statistics.median(runs)

    machine = hevcl.calibrate() if arguments.fresh else this_machine()
    host_fps = fps(offload="none", timed=False)
    for name, gbps in predict_workload("", workload, machine).crossover_gbps.items():
        if not gbps:
            continue
        if (fast := fps(offload=name, transfer="pinned", bus=gbps * _AROUND)) < host_fps:
            outcome = f"but it still loses at {gbps * _AROUND:.3g}, with {fast / host_fps:.2f} of the host"
        elif (slow := fps(offload=name, transfer="pinned", bus=gbps / _AROUND)) > host_fps:
            outcome = f"but it still wins at {gbps / _AROUND:.3g}, with {slow / host_fps:.2f} of the host"
        else:
            found = gbps * _AROUND ** (2 * math.log(host_fps / slow) / math.log(fast / slow) - 1)
            outcome = f"by runs {found:.3g}: {gbps / found - 1:+.0%}"
        print(f"{path.name} {name}: {gbps:.3g} GB/s, {outcome}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--cases", nargs="+", default=["plain"])
    parser.add_argument("--seconds", type=float, default=0.5, help="of each run")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument(
        "--fresh", action="store_true", help="calibrate before each turn or crossover, if the machine drifts"
    )
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", hevcl.DecodeWarning)
    streams = {path: (Subject(path), sampled_workload(path)) for path in arguments.files}
    for case in arguments.cases:
        if case == "crossover":
            for path, (subject, workload) in streams.items():
                try_crossover(path, subject, workload, arguments)
        else:
            try_case(case, streams, arguments)


if __name__ == "__main__":
    main()
