"""Runs the decoder for a comparison."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from hevcl.analysis.projection import BusModel, Projector, fit
from hevcl.analysis.provenance import provenance
from hevcl.analysis.timeline import COPYING_MODES, Run
from hevcl.output.files import PathLike
from hevcl.reports.comparison import Comparison
from hevcl.reports.profile import analyse
from hevcl.reports.ranking import BY_HASHES, BY_THE_HOST, Entry, ModelCheck, Truth
from hevcl.study import profiling
from hevcl.study.profiling import Frames
from hevcl.study.settings import Setting, listed, settings_for

if TYPE_CHECKING:
    from hevcl.study.measure import Subject

RUN_SECONDS = 0.25
# With no count given, there are as many turns as fit into this time, unless the first few leave no doubt.
TURNS_SECONDS = 32
_LEAST_TURNS, _MOST_TURNS = 3, 9
_BEYOND_DOUBT = 1.2  # each run of one setting, over each run of all others


def compare(
    source: PathLike,
    *,
    device: str | int | Sequence[str | int] = "auto",
    offload: str | Sequence[str | Iterable[str]] | None = None,
    transfer: str | Sequence[str] | None = None,
    threads: int | None = None,
    repeat: int | None = None,
    progress: Callable[[int, int], None] | None = None,
    frames: Frames = None,
    bus: float | Sequence[float] | None = None,
    kernels: PathLike | Sequence[PathLike] | None = None,
) -> Comparison:
    """Rank offload sets and transfer modes against the host, by runs that take turns.

    By default it runs the main settings, each several times for a quarter of a second. `device`, `offload`,
    `transfer` and `bus` take one value or a list, and every combination runs; `kernels` are folders to run
    beside the shipped ones. `repeat` asks for so many runs of one pass each. `progress` is told how many runs
    are done, and of how many. `frames` is as for `profile`. See `Comparison.identical` in the result.
    """
    profiling.check_repeat(repeat)
    for folder in listed(kernels) or [None]:
        profiling.check_options(threads=threads, kernels=folder)
    settings, unavailable = settings_for(device, offload, transfer, bus, kernels)
    host = next(setting for setting in settings if setting.offload == "none")
    modelled = {setting: _modelled_by(setting, settings) for setting in settings if setting != host}
    subject = profiling.open_subject(source, frames)
    unranked = [setting for setting in dict.fromkeys(modelled.values()) if setting not in settings]
    runs = _take_turns(subject, settings, unranked, threads, repeat, progress or (lambda done, total: None))

    medians = {
        setting: sorted(own, key=lambda run: run.fps)[(len(own) - 1) // 2] for setting, own in runs.items()
    }
    machines = {setting: profiling.machine_of(run) for setting, run in medians.items()}
    projectors = {setting: Projector(run, machines[setting]) for setting, run in medians.items()}
    models = {each: fit(projectors[each], medians[host].fps) for each in set(modelled.values())}
    stamp, entries = provenance(run.runtime for run in medians.values()), []
    for setting in settings:
        run = replace(medians[setting], md5=runs[setting][0].md5)
        model = models[modelled[setting]] if setting != host else None
        result = replace(analyse(run, machines[setting], projectors[setting]), model=model, provenance=stamp)
        entries.append(Entry(setting.device_name, result, tuple(each.fps for each in runs[setting])))
    truth = _truth(subject, [host, *settings], [entry.profile.run.md5 for entry in entries])
    checks = _model_checks(entries, [projectors[setting] for setting in settings])
    return Comparison(tuple(entries), tuple(unavailable), truth, tuple(checks))


def _take_turns(
    subject: "Subject",
    settings: list[Setting],
    unranked: list[Setting],
    threads: int | None,
    repeat: int | None,
    progress: Callable[[int, int], None],
) -> dict[Setting, list[Run]]:
    """Back and forth, so that a machine that warms up or slows down favours no setting."""
    runs: dict[Setting, list[Run]] = {setting: [] for setting in (*settings, *unranked)}
    runner, turns, done = profiling.Runner(subject), repeat or _LEAST_TURNS, itertools.count()

    def run_each(chosen: list[Setting]) -> None:
        for setting in chosen:
            progress(next(done), turns * len(settings) + len(unranked))
            options = setting.options | {"threads": threads, "bus": setting.bus}
            wants_md5 = setting in settings and not runs[setting]
            runs[setting].append(runner.run(**options, seconds=0 if repeat else RUN_SECONDS, md5=wants_md5))

    run_each(settings + unranked)
    turn, start = 1, time.perf_counter()
    while turn < turns:
        run_each(settings[:: -1 if turn % 2 else 1])
        if not repeat:  # the first turn also built kernels, and took sums: warm, that is about a turn more
            fitting = int(TURNS_SECONDS * turn / (time.perf_counter() - start)) - 1
            is_settled = _has_clear_winner([[run.fps for run in runs[each]] for each in settings])
            turns = _LEAST_TURNS if is_settled else min(max(fitting, _LEAST_TURNS), _MOST_TURNS)
        turn += 1
    progress(total := next(done), total)
    return runs


def _has_clear_winner(rates: list[list[float]]) -> bool:
    *others, best = sorted(rates, key=max)
    return bool(others) and min(best) > _BEYOND_DOUBT * max(others[-1])


def _modelled_by(setting: Setting, settings: list[Setting]) -> Setting:
    """A model takes a run with explicit copies at full speed."""
    at_full_speed = [setting._replace(transfer=mode, bus=None) for mode in COPYING_MODES]
    if setting.bus:
        return setting._replace(bus=None)
    return next((each for each in at_full_speed if each in settings), at_full_speed[0])


def _truth(subject: "Subject", settings: list[Setting], sums: list[str | None]) -> Truth:
    """The first setting is the host. The others have these sums, and are verified only if it fails."""
    host_md5, is_verified = subject.verify(**settings[0].options)
    if is_verified:
        return Truth(host_md5, BY_HASHES)
    for md5, setting in dict(zip(sums, settings[1:], strict=True)).items():
        if md5 != host_md5 and subject.verify(**setting.options) == (md5, True):
            return Truth(md5, BY_HASHES)
    return Truth(host_md5, BY_THE_HOST)


def _model_checks(entries: list[Entry], projectors: list[Projector]) -> Iterator[ModelCheck]:
    """Of the runs that a model was not made from: those with a slowed bus, and copy beside pinned."""
    for entry, projector in zip(entries, projectors, strict=True):
        result, run = entry.profile, entry.profile.run
        model: BusModel | None = result.model
        if not (model and model.projector):
            continue
        if run.bus:
            predicted = model.predict_fps(run.bus, run.bus)
        elif (run.transfer, model.projector.run.transfer) == ("copy", "pinned"):
            predicted = model.projector.fps_with_copies_of(projector)
        else:
            continue
        offload, error = profiling.offload_spelling(run.offload), predicted / result.fps - 1
        yield ModelCheck(
            entry.device, offload, predicted, result.fps, error, run.transfer, run.bus, run.kernels
        )
