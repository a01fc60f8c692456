"""Run the decoder for a profile or a comparison. All else in this package only reads what ran."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from hevcl.errors import DeviceError, UsageError
from hevcl.native.process import usable_cores
from hevcl.output.files import PathLike
from hevcl.profiling.analysis import Machine
from hevcl.profiling.comparison import Comparison
from hevcl.profiling.figures import offload_name
from hevcl.profiling.model import traffic_of
from hevcl.profiling.ranking import Entry, Unavailable
from hevcl.profiling.result import Profile, analyse
from hevcl.profiling.timeline import Run

OFFLOAD_SETS = ("none", "transform", "transform,deblock", "all")


class _Setting(NamedTuple):
    device: str | int
    device_name: str
    offload: str
    transfer: str


def profile(
    source: PathLike,
    *,
    device: str | int = "auto",
    offload: str | Iterable[str] = "all",
    transfer: str = "auto",
    threads: int | None = None,
    output: str = "host",
    repeat: int = 1,
) -> Profile:
    """Decode a file `repeat` times, after a pass to warm up, and find what limits the frame rate."""
    _check_repeat(repeat)
    options = {"device": device, "offload": _offload_set(offload), "threads": threads, "output": output}
    run = _measure(source, transfer=transfer, repeat=repeat, **options)
    machine = _machine(run)
    if run.runtime is None or not run.offload:
        return analyse(run, machine)

    from hevcl.opencl.bandwidth import ceilings

    machine = replace(machine, **ceilings(run.runtime, run.transfer)._asdict())
    if not machine.copies_nothing:
        return analyse(run, machine)
    # Shared memory copies nothing, so a run that does copy counts what a bus would carry.
    return analyse(run, machine, traffic_of(_measure(source, transfer="copy", **options)))


def compare(
    source: PathLike,
    *,
    device: str | int | Sequence[str | int] = "auto",
    offload: str | Sequence[str | Iterable[str]] | None = None,
    transfer: str | Sequence[str] | None = None,
    threads: int | None = None,
    repeat: int = 3,
    progress: Callable[[int, int], None] | None = None,
) -> Comparison:
    """Run every combination of devices, offload sets and transfer modes, `repeat` times in turn.

    Each of the three takes one value or a list. By default all modes and four offload sets are run.
    `progress` is told how many runs are done, and of how many. See `Comparison.identical` in the result.
    """
    _check_repeat(repeat)
    offloads = list(dict.fromkeys(_offload_set(stages) for stages in _listed(offload) or OFFLOAD_SETS))
    settings, unavailable = _settings(_listed(device) or ["auto"], offloads, _listed(transfer))
    runs: dict[_Setting, list[Run]] = {setting: [] for setting in settings}
    # Back and forth, so that a machine that warms up or slows down favours no setting.
    order = [setting for turn in range(repeat) for setting in settings[:: -1 if turn % 2 else 1]]
    for done, setting in enumerate(order):
        if progress is not None:
            progress(done, len(order))
        options = {"device": setting.device, "offload": setting.offload, "transfer": setting.transfer}
        runs[setting].append(
            _measure(source, **options, threads=threads, output="host", md5=not runs[setting])
        )
    if progress is not None:
        progress(len(order), len(order))

    entries = []
    for setting, repeats in runs.items():
        rates = [run.frames * 1e9 / max(run.end_ns - run.start_ns, 1) for run in repeats]
        median = replace(repeats[rates.index(sorted(rates)[(repeat - 1) // 2])], md5=repeats[0].md5)
        machine = _machine(median)
        copying = runs.get(setting._replace(transfer="copy")) if machine.copies_nothing else None
        result = analyse(median, machine, traffic_of(copying[0]) if copying else None)
        entries.append(Entry(setting.device_name, result, tuple(rates)))
    return Comparison(tuple(entries), tuple(unavailable))


def _settings(
    specs: list[str | int], offloads: list[str], modes: list[str]
) -> tuple[list[_Setting], list[Unavailable]]:
    from hevcl.opencl import MODES
    from hevcl.opencl.runtime import runtime_for
    from hevcl.opencl.selection import choose_device
    from hevcl.opencl.transfer import choose_transfer, unavailable

    settings = [_Setting(specs[0], "host", "none", "auto")] if "none" in offloads else []
    missing: list[Unavailable] = []
    chosen = {choose_device(spec): spec for spec in specs}
    names = [device.name.strip() for device in chosen if device is not None]
    for device, spec in chosen.items():
        if device is None:
            missing.append(Unavailable("host", "every mode", "there is no usable OpenCL device"))
            continue
        runtime = runtime_for(device)
        name = runtime.name if names.count(runtime.name) == 1 else f"{runtime.name} ({spec})"
        wanted = (choose_transfer(runtime, mode).name if mode == "auto" else mode for mode in modes or MODES)
        reasons = {mode: unavailable(runtime, mode) for mode in wanted}
        missing += [Unavailable(name, mode, reason) for mode, reason in reasons.items() if reason]
        for offload in offloads:
            if offload != "none":
                settings += [_Setting(spec, name, offload, mode) for mode in reasons if not reasons[mode]]
    if not settings:
        raise DeviceError(f"nothing to compare: {missing[0].transfer} is unavailable, as {missing[0].reason}")
    return settings, missing


def _measure(source: PathLike, **options: Any) -> Run:
    # Imported late: reading a saved profile needs no decoder.
    from hevcl.profiling.measure import measure

    return measure(source, **options)


def _machine(run: Run) -> Machine:
    cores = usable_cores()
    if run.runtime is None or not run.offload:
        return Machine(cores=cores)

    from hevcl.opencl.probe import probe

    return Machine(cores=cores, device_is_cpu=run.runtime.is_cpu, sharing=probe(run.runtime, run.transfer))


def _offload_set(stages: str | Iterable[str]) -> str:
    """One spelling for each set, so that none runs twice."""
    from hevcl.api.options import offload_set

    return offload_name(offload_set(stages))


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return [value] if isinstance(value, str | int) else list(value)


def _check_repeat(repeat: int) -> None:
    if isinstance(repeat, bool) or not isinstance(repeat, int) or repeat < 1:
        raise UsageError(f"repeat must be a whole number of at least 1, not {repeat!r}")
