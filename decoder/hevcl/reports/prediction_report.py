"""A prediction and a calibrated machine, in words and tables."""

import math

from hevcl.analysis.wording import figure, file_name, times
from hevcl.model.jobs import kind_of, typical_workload
from hevcl.model.machine import Machine
from hevcl.model.pricing import priced
from hevcl.reports.prediction import Prediction
from hevcl.reports.tables import Report, Table
from hevcl.stages import STAGES

# From tools/benchmarks/placements.py, as in docs/study.md.
_MEASURED_ERROR = "Against real runs, its median error was 9 to 19% by the offload set, and its worst 114%."


def prediction_report(result: Prediction) -> Report:
    fps, best, device = result.fps, result.best, result.machine.device
    others = [name for name in fps if name != "none"]
    if not device:
        finding = f"By the model, the host gives {figure(fps['none'])} fps. There is no device to offload to."
    elif best == "none":
        rival = max(others, key=fps.__getitem__)
        verdict = "does not pay" if fps[rival] <= fps["none"] else "gains too little to count"
        finding = (
            f"By the model, offloading {verdict}: the host gives {figure(fps['none'])} fps, "
            f"and offload {rival} {figure(fps[rival])}."
        )
    else:
        finding = (
            f"By the model, offloading pays: offload {best} gives {figure(fps[best])} fps, "
            f"{times(fps[best] / fps['none'])} the host's speed."
        )
    setting = f"{result.machine.name}; threads {result.threads}"
    setting += " on as many cores" * (result.threads > result.machine.cores)
    if device:
        bus = f" at {result.bus:g} GB/s" if result.bus else ""
        setting += "; shared memory" if result.bus == math.inf else f"; {result.transfer}{bus}"
    has_crossover = device is not None and not device.is_cpu  # kernels on a CPU say nothing of a GPU's
    columns = ["offload", "limit", "fps", "× host", *["loses to the host"] * has_crossover]
    rows = [
        [
            name,
            result.limit[name],
            figure(fps[name]),
            f"{fps[name] / fps['none']:.2f}",
            _crossover(result, name),
        ]
        for name in sorted(fps, key=lambda name: -fps[name])
    ]
    rows = [row[: len(columns)] for row in rows]
    note = f"This is a model of a long run, from {result.pictures} parsed pictures. {_MEASURED_ERROR}"
    table = Table("", columns, rows, note, 2, [row[0] for row in rows].index(best))
    summary = [setting, f"Calibrated {result.machine.measured}"]
    return Report("predict", file_name(result.source), summary, finding, "", [table])


def _crossover(result: Prediction, name: str) -> str:
    if name == "none":
        return "-"
    gbps = result.crossover_gbps[name]
    return "at any speed" if gbps is None else f"below {figure(gbps)} GB/s"


def machine_report(machine: Machine, is_kept: bool) -> Report:
    device, workload = machine.device, typical_workload(kind_of(None))
    sides = [
        priced(workload, machine, offload, machine.cores).ns for offload in [(), STAGES][: 1 + bool(device)]
    ]
    rows = [[stage, *(figure(ns[stage].mean() / 1e3) for ns in sides)] for stage in ("entropy", *STAGES)]
    rows[0][2:] = ["-"] * bool(device)
    columns = ["stage", "on a core", "on the device"][: 1 + len(sides)]
    table = Table("", columns, rows, "Microseconds for a typical picture of streamed 1080p, by these prices.")
    summary = [machine.measured]
    if device:
        up, down = map(figure, device.pinned_gbps)
        summary.append(
            f"The device starts in {device.start_s:.2f} s, and gets transfer mode {device.transfer}. "
            f"Pinned copies reach {up} GB/s up and {down} down."
        )
    kept = "Decoding and `hevcl predict` go by it from now on."
    not_kept = "It is not in the cache, which takes only the default device. Save it with --json."
    return Report("calibrate", machine.name, summary, "Calibrated.", kept if is_kept else not_kept, [table])
