"""The words and tables of a report, as plain text. The terminal and the pages both show these."""

from collections import Counter
from dataclasses import dataclass
from pathlib import PurePath

from hevcl.output.files import printable
from hevcl.profiling.analysis import POOLS, RESOURCE_NAMES, thread_count
from hevcl.profiling.figures import Figures, offload_name
from hevcl.profiling.model import BUSES


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: list[list[str]]
    note: str = ""
    text_columns: int = 1  # the first ones; the rest are figures
    marked: int | None = None  # the row to look at


def figure(value: float | None) -> str:
    """Three significant digits or so, and no exponent."""
    if value is None:
        return "-"
    if value == 0:
        return "0"
    return (
        f"{value:,.0f}"
        if value >= 99.95
        else f"{value:.{1 if value >= 9.995 else 2 if value >= 0.1 else 3}f}"
    )


def size(nbytes: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if nbytes >= scale:
            return f"{figure(nbytes / scale)} {unit}"
    return f"{nbytes:.0f} B"


def file_name(source: str) -> str:
    return printable(PurePath(source).name)


def profile_summary(profile: Figures) -> list[str]:
    run = profile.run
    sharing = f" ({profile.machine.sharing})" if profile.machine.sharing else ""
    output = "" if run.output == "host" else f", output {run.output}"
    damaged = f", {run.damaged} damaged," if run.damaged else ""
    return [
        f"{run.frames} frames{damaged} in {figure(profile.wall_s)} s: {profile.fps:.1f} fps on {run.device}",
        f"offload {offload_name(run.offload)}, transfer {run.transfer}{sharing}, "
        f"threads {run.threads}{output}",
    ]


def stage_table(profile: Figures) -> Table:
    shown = {name: stage for name, stage in profile.stages.items() if stage.busy_ms or stage.bytes}
    rows = []
    for name, stage in shown.items():
        times = [figure(ms) for ms in (stage.frame_ms.mean, stage.frame_ms.median, stage.frame_ms.p95)]
        nbytes = size(stage.bytes) if stage.bytes or stage.where == "bus" else "-"
        rows.append([name, stage.where, *times, nbytes, figure(stage.gbps), figure(stage.ceiling_gbps)])
    note = (
        "Times are ms a frame; bytes are the run's total. Stages overlap, so their sum is not the wall time."
    )
    if any(stage.ceiling_gbps for stage in shown.values()):
        note += " The ceiling is the GB/s of the device's memory or the transfer mode; caches can beat it."
    if profile.machine.sharing == "hidden copy":
        note += " The driver copies when memory is mapped and unmapped; that counts as transfers."
    columns = ["stage", "where", "mean", "median", "p95", "bytes", "GB/s", "ceiling"]
    blamed = profile.diagnosis.limit != "latency" and profile.bottleneck in shown
    marked = list(shown).index(profile.bottleneck) if blamed else None
    return Table("Stages", columns, rows, note, text_columns=2, marked=marked)


def type_table(profile: Figures) -> Table | None:
    shown = {name: stage.frame_ms_by_type for name, stage in profile.stages.items() if stage.busy_ms}
    kinds = list(next(iter(shown.values()), {}))
    if not kinds:
        return None
    counts = Counter(profile.timeline.picture_types.values())
    rows = [[name, *(figure(times[kind].mean) for kind in kinds)] for name, times in shown.items()]
    columns = ["stage", *(f"{kind} ({counts[kind]})" for kind in kinds)]
    return Table("By picture type", columns, rows, "Mean ms a frame, and the number of pictures.")


def resource_table(profile: Figures) -> Table:
    load, limit = profile.load, profile.diagnosis.limit
    rows = {
        str(resource): [
            RESOURCE_NAMES[resource],
            str(thread_count(profile.run, resource)) if resource in POOLS else "",
            f"{share:.0%}",
        ]
        for resource, share in load.busy.items()
    }
    if limit == "bus":
        rows["bus"] = ["upload or download", "", f"{load.bus:.0%}"]
    if load.cores is not None:
        rows["cores"] = ["all CPU cores, about", str(profile.machine.cores), f"{load.cores:.0%}"]
    marked = list(rows).index(limit) if limit in rows else None
    return Table(
        "How busy each resource was", ["resource", "count", "busy"], list(rows.values()), marked=marked
    )


def projection_table(profile: Figures) -> Table | None:
    model = profile.model
    if model is None:
        return None
    rows = [
        [name, figure(BUSES[name]) if name.startswith("PCIe") else "-", figure(fps)]
        for name, fps in model.projected_fps.items()
    ]
    note = (
        f"Over a bus, a frame takes {size(model.upload_bytes)} up and {size(model.download_bytes)} down, "
        f"so transfers would be the bottleneck below {figure(model.break_even_gbps)} GB/s. "
        "The model changes only the speed of the bus (16 lanes), and keeps this host and device."
    )
    if profile.diagnosis.limit == "latency":
        note += " It holds waiting fixed, so it is rough for a run like this, which latency limits."
    return Table("Projection: a model, not a measurement", ["bus", "GB/s", "fps"], rows, note)
