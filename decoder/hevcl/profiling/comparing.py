"""Runs the decoder for a comparison."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from hevcl.errors import DeviceError
from hevcl.output.files import PathLike
from hevcl.profiling import running
from hevcl.profiling.comparison import Comparison
from hevcl.profiling.model import BusModel, Replayer, fit
from hevcl.profiling.provenance import provenance
from hevcl.profiling.ranking import BY_HASHES, BY_THE_HOST, Entry, ModelCheck, Truth, Unavailable
from hevcl.profiling.result import analyse
from hevcl.profiling.running import COPYING_MODES, NO_COPIES, Frames
from hevcl.profiling.timeline import Run

if TYPE_CHECKING:
    from hevcl.profiling.measure import Subject

OFFLOAD_SETS = ("none", "transform", "transform,deblock", "all")


class _Setting(NamedTuple):
    device: str | int
    device_name: str
    offload: str
    transfer: str
    kernels: str | None = None
    bus: float | None = None

    @property
    def options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("device", "offload", "transfer", "kernels")}


def compare(
    source: PathLike,
    *,
    device: str | int | Sequence[str | int] = "auto",
    offload: str | Sequence[str | Iterable[str]] | None = None,
    transfer: str | Sequence[str] | None = None,
    threads: int | None = None,
    repeat: int = 3,
    progress: Callable[[int, int], None] | None = None,
    frames: Frames = None,
    bus: float | Sequence[float] | None = None,
    kernels: PathLike | Sequence[PathLike] | None = None,
) -> Comparison:
    """Run every combination of devices, offload sets and transfer modes, `repeat` times in turn.

    Each of the three takes one value or a list. By default all modes and four offload sets are run.
    `progress` is told how many runs are done, and of how many. See `Comparison.identical` in the result.
    `frames` is as for `profile`. Settings run at each speed of `bus`, and with each folder of `kernels`
    beside the shipped ones.
    """
    running.check_repeat(repeat)
    offloads = list(
        dict.fromkeys(running.offload_spelling(each) for each in _listed(offload) or OFFLOAD_SETS)
    )
    speeds: list[float | None] = list(dict.fromkeys(map(running.checked_bus, _listed(bus))))
    for folder in _listed(kernels) or [None]:
        running.check_options(threads=threads, kernels=folder)
    folders = [None, *dict.fromkeys(map(os.fspath, _listed(kernels)))]
    plain, unavailable = _settings(_listed(device) or ["auto"], offloads, _listed(transfer), bool(speeds))
    settings = [each for each in plain if each.offload == "none"] + [
        each._replace(kernels=folder, bus=speed)
        for each in plain
        if each.offload != "none"
        for folder in folders
        for speed in speeds or [None]
    ]
    # The host is what all are held against, and a model takes a run with explicit copies at full speed.
    host = _Setting(plain[0].device, "host", "none", "auto")
    modelled = {setting: _modelled_by(setting, settings) for setting in settings if setting != host}
    runs: dict[_Setting, list[Run]] = {setting: [] for setting in (*settings, host, *modelled.values())}

    subject = running.open_subject(source, frames)
    # Back and forth, so that a machine that warms up or slows down favours no setting.
    order = [setting for turn in range(repeat) for setting in list(runs)[:: -1 if turn % 2 else 1]]
    for done, setting in enumerate(order):
        if progress is not None:
            progress(done, len(order))
        wants_md5 = setting in settings and not runs[setting]
        runs[setting].append(
            subject.measure(**setting.options, threads=threads, bus=setting.bus, md5=wants_md5)
        )

    medians = {
        setting: sorted(own, key=lambda run: run.fps)[(repeat - 1) // 2] for setting, own in runs.items()
    }
    machines = {setting: running.machine_of(run) for setting, run in medians.items()}
    replayers = {setting: Replayer(run, machines[setting]) for setting, run in medians.items()}
    models = {each: fit(replayers[each], medians[host].fps) for each in set(modelled.values())}
    stamp, entries = provenance(run.runtime for run in medians.values()), []
    for setting in settings:
        run = replace(medians[setting], md5=runs[setting][0].md5)
        model = models[modelled[setting]] if setting != host else None
        result = replace(analyse(run, machines[setting], replayers[setting]), model=model, provenance=stamp)
        entries.append(Entry(setting.device_name, result, tuple(each.fps for each in runs[setting])))
    truth = _truth(subject, [host, *settings], [entry.profile.run.md5 for entry in entries])
    if progress is not None:
        progress(len(order), len(order))
    checks = _model_checks(entries, [replayers[setting] for setting in settings])
    return Comparison(tuple(entries), tuple(unavailable), truth, tuple(checks))


def _modelled_by(setting: _Setting, settings: list[_Setting]) -> _Setting:
    at_full_speed = [setting._replace(transfer=mode, bus=None) for mode in COPYING_MODES]
    if setting.bus:
        return setting._replace(bus=None)
    return next((each for each in at_full_speed if each in settings), at_full_speed[0])


def _truth(subject: "Subject", settings: list[_Setting], sums: list[str | None]) -> Truth:
    """The first setting is the host. The others have these sums, and are verified only if it fails."""
    host_md5, is_verified = subject.verify(**settings[0].options)
    if is_verified:
        return Truth(host_md5, BY_HASHES)
    for md5, setting in dict(zip(sums, settings[1:], strict=True)).items():
        if md5 != host_md5 and subject.verify(**setting.options) == (md5, True):
            return Truth(md5, BY_HASHES)
    return Truth(host_md5, BY_THE_HOST)


def _model_checks(entries: list[Entry], replayers: list[Replayer]) -> Iterator[ModelCheck]:
    """Of the runs that a model was not made from: those with a slowed bus, and copy beside pinned."""
    for entry, replayer in zip(entries, replayers, strict=True):
        result, run = entry.profile, entry.profile.run
        model: BusModel | None = result.model
        if not (model and model.replayer):
            continue
        if run.bus:
            predicted = model.predict_fps(run.bus, run.bus)
        elif (run.transfer, model.replayer.run.transfer) == ("copy", "pinned"):
            predicted = model.replayer.fps_with_copies_of(replayer)
        else:
            continue
        offload, error = running.offload_spelling(run.offload), predicted / result.fps - 1
        yield ModelCheck(
            entry.device, offload, predicted, result.fps, error, run.transfer, run.bus, run.kernels
        )


def _settings(
    specs: list[str | int], offloads: list[str], modes: list[str], has_bus: bool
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
        auto = "pinned" if has_bus else choose_transfer(runtime, "auto").name
        wanted = (auto if mode == "auto" else mode for mode in modes or ([auto] if has_bus else MODES))
        reasons = {
            mode: unavailable(runtime, mode) or (NO_COPIES if has_bus and mode not in COPYING_MODES else None)
            for mode in wanted
        }
        missing += [Unavailable(name, mode, reason) for mode, reason in reasons.items() if reason]
        for offload in offloads:
            if offload != "none":
                settings += [_Setting(spec, name, offload, mode) for mode in reasons if not reasons[mode]]
    if not settings:
        raise DeviceError(f"nothing to compare: {missing[0].transfer} is unavailable, as {missing[0].reason}")
    return settings, missing


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
