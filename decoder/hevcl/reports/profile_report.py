"""The words and tables of a profile."""

import itertools
import math
from collections import Counter

from hevcl.analysis.advice import WORTHWHILE
from hevcl.analysis.diagnosis import SATURATED
from hevcl.analysis.figures import Figures, offload_name
from hevcl.analysis.payoff import TRANSFERS
from hevcl.analysis.projection import BUSES, BusModel, Curve
from hevcl.analysis.wording import figure, file_name, size
from hevcl.reports.load_table import load_table
from hevcl.reports.tables import NOISY, Chart, Report, Table

BUS_TITLE = "Frames a second against the bus"
BUS_NOTE = "Lines are a model: a run's costs, at each speed. A tick marks where one meets the host."
_LANES = {BUSES["PCIe 3"] / 2**power: f"PCIe 3, {16 >> power} lanes" for power in range(1, 4)}
_BUS_NAMES = {gbps: name for name, gbps in BUSES.items()} | _LANES | {BUSES["PCIe 3"] / 16: "PCIe 3, 1 lane"}
_PLATEAU = 0.97  # of the best rate: faster buses than the last that reaches this get no row


def profile_report(profile: Figures) -> Report:
    makers = stage_table, type_table, slowest_table, path_table, payoff_table, projection_table, remedy_table
    details, diagnosis = [table for make in makers if (table := make(profile))], profile.diagnosis
    name, summary, tables = file_name(profile.run.source), profile_summary(profile), [load_table(profile)]
    return Report(
        "profile",
        name,
        summary,
        diagnosis.finding,
        diagnosis.advice,
        tables,
        details,
        lambda: _charts(profile),
    )


def _charts(profile: Figures) -> list[Chart]:
    from hevcl.reports.charts.buses import bus_chart
    from hevcl.reports.charts.stages import load_chart, stage_chart, timeline_chart

    close_up = "A row is a thread or a queue. Of a long run, this is the stretch between the dashed lines."
    if profile.timeline.untimed:
        close_up += " Pale spans are estimates, of pictures that had no events."
    charts = [
        Chart("Load over the run", load_chart(profile), "A full lane is a resource that never rests."),
        Chart("Timeline", timeline_chart(profile), close_up),
        Chart("Time a frame", stage_chart(profile)),
    ]
    if profile.model and profile.model.curve and not profile.machine.device_is_cpu:
        curve = Curve(offload_name(profile.run.offload), profile.model, [])
        charts.append(Chart(BUS_TITLE, bus_chart([("", [curve])]), BUS_NOTE))
    return charts


def profile_summary(profile: Figures) -> list[str]:
    run = profile.run
    sharing = f" ({profile.machine.sharing})" if profile.machine.sharing else ""
    output = "" if run.output == "host" else f", output {run.output}"
    damaged = f", {run.damaged} damaged," if run.damaged else ""
    bus = f", over an emulated bus of {run.bus:g} GB/s" if run.bus else ""
    kernels = f", kernels {run.kernels}" if run.kernels else ""
    cpu = (
        "" if run.cpu_s_per_frame is None else f", with {figure(1e3 * run.cpu_s_per_frame)} ms of CPU a frame"
    )
    return [
        f"{run.frames} frames{damaged} in {figure(profile.wall_s)} s: {profile.fps:.1f} fps{cpu}",
        f"on {run.device}" + ", which is the CPU itself" * profile.machine.device_is_cpu,
        f"offload {offload_name(run.offload)}, transfer {run.transfer}{sharing}{bus}, "
        f"threads {run.threads}{output}{kernels}",
        *_cost_of_profiling(profile),
        *(
            f"the slowest picture is number {each.picture} ({each.type}, {size(each.bytes)}): "
            f"{figure(each.ms)} ms of work, {figure(each.stage_ms)} in {each.stage}"
            for each in profile.slowest_pictures[:1]
        ),
        *([str(profile.provenance)] if profile.provenance else []),
    ]


def _cost_of_profiling(profile: Figures) -> list[str]:
    if profile.unprofiled_fps is None or profile.unprofiled_fps < (1 + WORTHWHILE) * profile.fps:
        return []
    return [f"a run without profiling gave {profile.unprofiled_fps:.1f} fps"]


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
    if (spread := profile.machine.ceiling_spread or 0) > NOISY:
        note += f" Its own measurement spread by {spread:.0%}, so take it as rough."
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


def slowest_table(profile: Figures) -> Table | None:
    rows = [
        [str(each.picture), each.type, each.stage, size(each.bytes), figure(each.ms), figure(each.stage_ms)]
        for each in profile.slowest_pictures
    ]
    note = "Numbered in decoding order. The work of all its stages, and of the one that held it longest."
    columns = ["picture", "type", "held by", "coded", "ms", "ms in that"]
    return Table("The slowest pictures", columns, rows, note, text_columns=3) if rows else None


def path_table(profile: Figures) -> Table | None:
    load = profile.load
    if (
        not profile.critical_path
        or max(load.workers, load.bus, load.cores or 0, *load.busy.values()) >= SATURATED
    ):
        return None
    rows = [
        [name, f"{share:.0%}", figure(share * 1e3 / profile.fps)]
        for name, share in profile.critical_path.items()
        if share >= 0.005
    ]
    note = "By the model: the pictures of which each waits for another. Hand-over lies between steps."
    return Table("Critical path", ["stage", "share", "ms a frame"], rows, note)


def payoff_table(profile: Figures) -> Table | None:
    payoff = profile.payoff
    if payoff is None:
        return None
    stages = payoff.stages.values()
    times = {
        "on the host, one core": [stage.host_ms for stage in stages],
        "on the host, all threads": [stage.host_shared_ms for stage in stages],
        "on the device": [stage.device_ms for stage in stages],
        **{f"transfers: {kind}": [stage.transfer_ms[kind] for stage in stages] for kind in TRANSFERS},
        "net gain": [stage.net_ms for stage in stages],
    }
    rows = [[name, *map(figure, (*values, sum(values)))] for name, values in times.items()]
    note = (
        "The net gain is the host's time with all threads, less the device's and the transfers, as if "
        f"nothing overlapped. Measured whole, the host alone gave {payoff.host_fps:.1f} fps, and offloading "
        f"{profile.fps / payoff.host_fps - 1:+.0%}."
    )
    return Table(
        "Does it pay? Milliseconds a frame", ["", *payoff.stages, "sum"], rows, note, marked=len(rows) - 1
    )


def crossover_words(model: BusModel) -> str:
    return (
        "loses at any speed"
        if model.crossover_gbps is None
        else f"loses below {figure(model.crossover_gbps)} GB/s"
    )


def projection_table(profile: Figures) -> Table | None:
    model = profile.model
    if model is None or profile.machine.device_is_cpu:  # no bus lies between a CPU and itself
        return None
    note = (
        f"Over a bus, a frame takes {size(model.upload_bytes)} up and {size(model.download_bytes)} down, "
        f"so the bus is the busiest resource below {figure(model.break_even_gbps)} GB/s."
    )
    if model.curve:
        ladder = [point for point in model.curve if math.log2(BUSES["PCIe 5"] / point[0]).is_integer()]
        plateau = len(list(itertools.takewhile(lambda point: point[1] >= _PLATEAU * ladder[0][1], ladder)))
        rows = [["shared memory", "-", figure(model.projected_fps["shared memory"])]]
        rows += [[_BUS_NAMES.get(gbps, ""), figure(gbps), figure(fps)] for gbps, fps in ladder[plateau - 1 :]]
        rows[1][1] += " or more" * (plateau > 1)
        note += f" Against the host, it {crossover_words(model)}."
    else:
        speeds = {name: figure(BUSES[name]) if name.startswith("PCIe") else "-" for name in BUSES}
        rows = [[name, speeds[name], figure(fps)] for name, fps in model.projected_fps.items()]
        note += " This file has no dependencies, so its rates assume that transfers overlap all else."
    return Table("Projection: a model, not a measurement", ["bus", "GB/s", "fps"], rows, note)


def remedy_table(profile: Figures) -> Table | None:
    rows = [
        [
            remedy.change,
            *(
                "-" if gain is None else f"{gain:+.0%}"
                for gain in (remedy.replayed_gain, remedy.measured_gain)
            ),
        ]
        for remedy in profile.remedies
    ]
    return Table("What a change gains", ["change", "modelled", "tried"], rows) if rows else None
