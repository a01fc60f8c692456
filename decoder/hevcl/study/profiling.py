"""Runs the decoder for a profile, and what a comparison shares with that."""

import math
import numbers
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from hevcl.analysis.advice import DISTURBED_TRIALS, BetterMode, Remedy, advice_of, find_remedies
from hevcl.analysis.figures import offload_name
from hevcl.analysis.payoff import payoff_of
from hevcl.analysis.projection import Projector, fit
from hevcl.analysis.provenance import provenance
from hevcl.analysis.timeline import COPYING_MODES, Run
from hevcl.analysis.utilisation import Hardware, measure_load
from hevcl.errors import DeviceError, UsageError
from hevcl.native.process import usable_cores
from hevcl.output.files import PathLike
from hevcl.reports.profile import Profile, analyse
from hevcl.stages import STAGES

if TYPE_CHECKING:
    from hevcl.study.measure import Subject

Frames = int | slice | Sequence[int] | None
PROFILE_SECONDS = 1.0
_SLOWEST_BUS = 0.001  # GB/s
_MOST_TRIES = 3


class Runner:
    """Measures a run again if other processes held the cores, unless that was in vain the last time."""

    def __init__(self, subject: "Subject") -> None:
        self._subject, self._stays_disturbed = subject, False
        self.was_disturbed = False  # any run that it gave

    def run(self, **options: Any) -> Run:
        tries = []
        for _ in range(1 if self._stays_disturbed else _MOST_TRIES):
            run = self._subject.measure(**options)
            tries.append((measure_load(run, machine_of(run)), run))
            if not tries[-1][0].is_disturbed:
                break
        load, run = min(tries, key=lambda each: each[0].withheld or 0)
        self._stays_disturbed = load.is_disturbed
        self.was_disturbed |= load.is_disturbed
        return run


def profile(
    source: PathLike,
    *,
    device: str | int = "auto",
    offload: str | Iterable[str] = "all",
    transfer: str = "auto",
    threads: int | None = None,
    output: str = "host",
    repeat: int | None = None,
    frames: Frames = None,
    bus: float | None = None,
    kernels: PathLike | None = None,
    trace: bool = False,
) -> Profile:
    """Decode a file over and over for a second, or `repeat` times, and find what limits the frame rate.

    Further runs, under other settings, tell whether offloading pays and what to change. `frames` takes
    only so many pictures from the start. `bus` slows explicit copies to that many GB/s. `kernels` is a
    folder from `hevcl kernels export`. With `trace`, `Profile.write_trace` has every command of a GPU.
    """
    check_repeat(repeat)
    if bus is not None:
        bus, transfer = checked_bus(bus), "pinned" if transfer == "auto" else transfer
    options: dict[str, Any] = {"device": device, "offload": offload_spelling(offload), "transfer": transfer}
    options |= {"threads": threads, "output": output, "kernels": kernels}
    check_options(**options)
    if bus and transfer not in COPYING_MODES:
        raise UsageError(
            f"transfer mode {transfer} cannot go with a bus: "
            "only the explicit copies of pinned and copy can be slowed"
        )
    subject = open_subject(source, frames)
    runner = Runner(subject)

    def attempt(**changes: Any) -> Run:
        seconds = 0 if repeat else PROFILE_SECONDS
        return runner.run(repeat=repeat or 1, seconds=seconds, bus=bus, **options | changes)

    run = attempt()
    machine = _with_ceilings(machine_of(run), run)
    projector = Projector(run, machine)
    result = analyse(run, machine, projector)

    if not bus:  # which needs the log of commands
        result = replace(result, unprofiled_fps=attempt(timed=False).fps)

    tried = {}
    if run.offload:
        tried["--offload none"] = attempt(offload="none", output="host")
    if len(run.offload) < len(STAGES) and (run.offload or _has_gpu(device, transfer)):
        tried["--offload all"] = attempt(offload="all")
    if run.offload and run.transfer not in COPYING_MODES:
        tried["--transfer pinned"] = attempt(transfer="pinned")
    if on_host := tried.get("--offload none"):
        copying = tried.get("--transfer pinned")
        model = fit(Projector(copying, machine_of(copying)) if copying else projector, on_host.fps)
        result = replace(
            result, model=model, payoff=payoff_of(run, machine, on_host, subject.survey.plan_bytes)
        )
    if stages := _without_slow_kernels(result):
        tried[f"--offload {stages}"] = attempt(offload=stages)
    if output != "host":  # the host's stages leave their frames elsewhere
        tried.pop("--offload none", None)
    result = _advised(
        result, runner, lambda: find_remedies(projector, machine, _better_mode(run), tried, attempt)
    )
    if trace and run.timeline.untimed:
        result = replace(result, traced=attempt(every_event=True))
    return replace(result, provenance=provenance(each.runtime for each in (run, *tried.values())))


def _advised(result: Profile, runner: Runner, find: Callable[[], list[Remedy]]) -> Profile:
    """A gain is no gain if either of its runs was disturbed."""
    if result.load.is_disturbed:
        return result
    remedies = [] if runner.was_disturbed else find()
    if runner.was_disturbed:
        remedies, advice = [], DISTURBED_TRIALS
    else:
        advice = advice_of(result.run, remedies, result.payoff.host_fps if result.payoff else None)
    return replace(result, diagnosis=replace(result.diagnosis, advice=advice), remedies=tuple(remedies))


def open_subject(source: PathLike, frames: Frames) -> "Subject":
    from hevcl.study.measure import Subject  # late: reading a saved profile needs no decoder

    return Subject(source, _picture_count(frames))


def check_options(**options: Any) -> None:
    from hevcl.api.options import Options

    Options(**options).check_machine()


def machine_of(run: Run) -> Hardware:
    cores = usable_cores()
    if run.runtime is None or not run.offload:
        return Hardware(cores=cores)

    from hevcl.opencl.probe import probe

    return Hardware(cores=cores, device_is_cpu=run.runtime.is_cpu, sharing=probe(run.runtime, run.transfer))


def offload_spelling(stages: str | Iterable[str]) -> str:
    """One for each set, so that none runs twice."""
    from hevcl.api.options import offload_set

    return offload_name(offload_set(stages))


def check_repeat(repeat: int | None) -> None:
    if repeat is not None and (isinstance(repeat, bool) or not isinstance(repeat, int) or repeat < 1):
        raise UsageError(f"repeat must be a whole number of at least 1, not {repeat!r}")


def checked_bus(gbps: Any) -> float:
    if isinstance(gbps, bool) or not (
        isinstance(gbps, numbers.Real) and _SLOWEST_BUS <= float(gbps) < math.inf
    ):
        raise UsageError(f"bus must be a speed of at least {_SLOWEST_BUS} GB/s, not {gbps!r}")
    return float(gbps)


def _picture_count(frames: Any) -> int | None:
    count = frames
    if isinstance(frames, slice) and frames.start in (None, 0) and frames.step in (None, 1):
        count = frames.stop
    elif isinstance(frames, Sequence) and all(index == place for place, index in enumerate(frames)):
        count = len(frames)
    if count is not None and (
        isinstance(count, bool) or not isinstance(count, numbers.Integral) or int(count) < 1
    ):
        raise UsageError(
            f"frames must be a count of at least 1, or the first frames in a row, not {frames!r}"
        )
    return None if count is None else int(count)


def _with_ceilings(machine: Hardware, run: Run) -> Hardware:
    if run.runtime is None or not run.offload:
        return machine

    from hevcl.opencl.bandwidth import ceilings

    found = ceilings(run.runtime, run.transfer)
    if run.bus and found.upload_gbps and found.download_gbps:
        found = found._replace(
            upload_gbps=min(found.upload_gbps, run.bus), download_gbps=min(found.download_gbps, run.bus)
        )
    return replace(machine, **found._asdict())


def _without_slow_kernels(result: Profile) -> str:
    """The stages that are faster on the device, if kernels are the limit and others are not."""
    if result.payoff is None or result.diagnosis.limit != "kernels":
        return ""
    kept = [name for name, stage in result.payoff.stages.items() if stage.device_ms < stage.host_shared_ms]
    return ",".join(kept) if len(kept) < len(result.run.offload) else ""


def _has_gpu(device: str | int, transfer: str) -> bool:
    """Kernels on the CPU are slower than the host's own stages, and not worth their build."""
    from hevcl.opencl.runtime import runtime_for
    from hevcl.opencl.selection import choose_device
    from hevcl.opencl.transfer import unavailable

    try:
        chosen = choose_device(device, True)
    except DeviceError:
        return False
    return chosen is not None and (transfer == "auto" or unavailable(runtime_for(chosen), transfer) is None)


def _better_mode(run: Run) -> BetterMode | None:
    if run.runtime is None or run.bus:
        return None

    from hevcl.opencl.bandwidth import ceilings
    from hevcl.opencl.transfer import choose_transfer

    if (name := choose_transfer(run.runtime, "auto").name) == run.transfer:
        return None
    found = ceilings(run.runtime, name)
    return BetterMode(name, (found.upload_gbps or math.inf, found.download_gbps or math.inf))
