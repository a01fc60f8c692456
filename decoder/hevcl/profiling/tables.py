"""The words and tables of a report, as plain text. The terminal and the pages both show these."""

from collections import Counter
from dataclasses import dataclass
from pathlib import PurePath

from hevcl.profiling.analysis import POOLS, RESOURCE_NAMES, thread_count
from hevcl.profiling.comparison import Comparison, offload_name
from hevcl.profiling.files import printable
from hevcl.profiling.model import BUSES
from hevcl.profiling.result import Profile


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


def profile_summary(profile: Profile) -> list[str]:
    run = profile.run
    sharing = f" ({profile.machine.sharing})" if profile.machine.sharing else ""
    output = "" if run.output == "host" else f", output {run.output}"
    damaged = f", {run.damaged} damaged," if run.damaged else ""
    return [
        f"{run.frames} frames{damaged} in {figure(profile.wall_s)} s: {profile.fps:.1f} fps on {run.device}",
        f"offload {offload_name(run.offload)}, transfer {run.transfer}{sharing}, "
        f"threads {run.threads}{output}",
    ]


def stage_table(profile: Profile) -> Table:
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


def type_table(profile: Profile) -> Table | None:
    shown = {name: stage.frame_ms_by_type for name, stage in profile.stages.items() if stage.busy_ms}
    kinds = list(next(iter(shown.values()), {}))
    if not kinds:
        return None
    counts = Counter(profile.timeline.picture_types.values())
    rows = [[name, *(figure(times[kind].mean) for kind in kinds)] for name, times in shown.items()]
    columns = ["stage", *(f"{kind} ({counts[kind]})" for kind in kinds)]
    return Table("By picture type", columns, rows, "Mean ms a frame, and the number of pictures.")


def resource_table(profile: Profile) -> Table:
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


def projection_table(profile: Profile) -> Table | None:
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


def comparison_summary(comparison: Comparison) -> list[str]:
    first = comparison.entries[0]
    devices = dict.fromkeys(entry.device for entry in comparison.entries if entry.profile.run.offload)
    damaged = f" ({first.profile.run.damaged} damaged)" if first.profile.run.damaged else ""
    lines = [
        f"{first.profile.frames} frames{damaged} on {', '.join(devices) or 'the host'}, "
        f"threads {first.profile.run.threads}, repeats {len(first.fps_repeats)}"
    ]
    return [*lines, f"All outputs are identical: md5 {comparison.md5}"] if comparison.identical else lines


def comparison_tables(comparison: Comparison) -> list[Table]:
    """A table for each device, the host's run in the first; then what did not run, and the model's error."""
    devices = list(dict.fromkeys(e.device for e in comparison.entries if e.profile.run.offload)) or ["host"]
    tables = [
        _device_table(comparison, device, device == devices[0], device == devices[-1]) for device in devices
    ]

    def on(text: str, device: str) -> str:
        return f"{text} on {device}" if comparison.several_devices else text

    if comparison.unavailable:
        rows = [[on(mode.transfer, mode.device), mode.reason] for mode in comparison.unavailable]
        tables.append(Table("Unavailable", ["transfer", "reason"], rows, text_columns=2))
    if checks := comparison.model_checks:
        rows = [
            [on(c.offload, c.device), figure(c.predicted_fps), figure(c.measured_fps), f"{c.error:+.0%}"]
            for c in checks
        ]
        note = "The fps of copy, predicted from the pinned run and the speeds that copy reached."
        tables.append(
            Table("Error of the bus model", ["offload", "predicted", "measured", "error"], rows, note)
        )
    return tables


def _device_table(comparison: Comparison, device: str, first: bool, last: bool) -> Table:
    entries = [e for e in comparison.entries if (e.device == device if e.profile.run.offload else first)]
    rows = []
    for entry in entries:
        run, diagnosis = entry.profile.run, entry.profile.diagnosis
        limit = diagnosis.limit if diagnosis.limit in ("latency", "cores") else diagnosis.stage
        spread = (max(entry.fps_repeats) - min(entry.fps_repeats)) / 2 / entry.fps if entry.fps else 0
        rows.append(
            [
                offload_name(run.offload),
                run.transfer if run.offload else "-",
                limit if run.md5 == comparison.md5 else "WRONG MD5",
                figure(entry.fps),
                f"±{spread:.0%}" if len(entry.fps_repeats) > 1 else "-",
                *(figure(ms) for ms in entry.frame_ms.values()),
            ]
        )
    note = (
        "fps is the median repeat, and ± half the range. host, bus and kernel are busy ms a frame, "
        "a pool's time divided among its threads; they overlap."
    )
    columns = ["offload", "transfer", "limit", "fps", "±", "host", "bus", "kernel"]
    marked = next((row for row, entry in enumerate(entries) if entry is comparison.fastest), None)
    return Table(device, columns, rows, note if last else "", text_columns=3, marked=marked)
