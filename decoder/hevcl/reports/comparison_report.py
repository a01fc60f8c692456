"""The words and tables of a comparison, and of several together."""

from collections.abc import Sequence
from dataclasses import replace

from hevcl.analysis.figures import offload_name
from hevcl.analysis.projection import Curve
from hevcl.analysis.wording import figure, file_name, mode_name, size
from hevcl.reports.profile_report import BUS_NOTE, BUS_TITLE, crossover_words
from hevcl.reports.ranking import Entry, Ranking
from hevcl.reports.spreadsheet import Records, setting_record
from hevcl.reports.tables import Chart, Report, Table
from hevcl.reports.verdict import remarks_on, verdict_of


def comparison_report(comparison: Ranking) -> Report:
    return Report(
        "compare",
        file_name(comparison.source),
        comparison_summary(comparison),
        verdict_of(comparison),
        remarks_on(comparison),
        [ranking_table(comparison), *_unavailable_table(comparison)],
        detail_tables(comparison),
        lambda: [_bars(comparison), *_bus_charts([comparison])],
    )


def ranking_table(comparison: Ranking) -> Table:
    entries, host, rows = sorted(comparison.entries, key=lambda entry: -entry.fps), comparison.host, []
    tied = {id(entry) for entry in comparison.within_noise}
    for entry in entries:
        run, cpu_s = entry.profile.run, entry.profile.cpu_s_per_frame
        spread = (max(entry.fps_repeats) - min(entry.fps_repeats)) / 2 / entry.fps if entry.fps else 0
        place = "best" if entry is comparison.fastest else "tied" if id(entry) in tied else ""
        route = _on(comparison, mode_name(run, is_short=True), entry.device) if run.offload else "-"
        rows.append(
            [
                place if run.md5 == comparison.md5 else "WRONG",
                offload_name(run.offload),
                route,
                _limit(entry) + "*" * entry.profile.load.is_disturbed,
                figure(entry.fps),
                f"{spread:.0%}" if len(entry.fps_repeats) > 1 else "-",
                figure(entry.fps / host.fps if host else None),
                figure(cpu_s and 1e3 * cpu_s),
            ]
        )
    note = "fps is the median run, and ± half the range. CPU ms are a frame's, on all cores."
    note += " @ marks an emulated bus, in GB/s." * any(entry.profile.run.bus for entry in entries)
    note += " * marks a disturbed run." * bool(comparison.disturbed)
    columns = ["", "offload", "transfer", "limit", "fps", "±", "× host", "CPU ms"]
    marked = next(row for row, entry in enumerate(entries) if entry is comparison.fastest)
    return Table("", columns, rows, note, text_columns=4, marked=marked)


def _limit(entry: Entry) -> str:
    diagnosis = entry.profile.diagnosis
    return diagnosis.limit if diagnosis.limit in ("latency", "cores") else diagnosis.stage


def _on(comparison: Ranking, text: str, device: str) -> str:
    return f"{text} on {device}" if comparison.several_devices else text


def _unavailable_table(comparison: Ranking) -> list[Table]:
    rows = [[_on(comparison, mode.transfer, mode.device), mode.reason] for mode in comparison.unavailable]
    return [Table("Unavailable", ["transfer", "reason"], rows, text_columns=2)] if rows else []


def study_report(comparisons: Sequence[Ranking]) -> Report:
    """The winner of each input, and how the crossovers move from one to the next."""
    by_input = [{curve.name: curve.model for curve in _gpu_curves(each)} for each in comparisons]
    names, rows = list(dict.fromkeys(name for models in by_input for name in models)), []
    for each, models in zip(comparisons, by_input, strict=True):
        first, best = each.entries[0].profile, each.fastest
        output_bytes = min((curve.model.download_bytes for curve in curves_of(each)), default=None)
        facts = [
            each.label(best).removeprefix("offload "),
            figure(best.fps / each.host.fps if each.host else None),
            size(first.stages["entropy"].bytes / first.frames),
            "-" if output_bytes is None else size(output_bytes),
        ]
        crossovers = [
            "-"
            if name not in models
            else figure(models[name].crossover_gbps)
            if models[name].crossover_gbps
            else "always"
            for name in names
        ]
        rows.append([file_name(each.source), *facts, *crossovers])
    note = "Coded bytes a frame, and the least that any set downloads."
    note += " Under each set is the GB/s below which it loses to the host, by a model." * bool(names)
    table = Table("", ["input", "fastest", "× host", "coded", "down", *names], rows, note, text_columns=2)
    name = f"{len(comparisons)} inputs"
    return Report("compare", name, [], "", "", [table], (), lambda: _bus_charts(comparisons))


def _bars(comparison: Ranking) -> Chart:
    from hevcl.reports.charts.bars import bar_chart

    note = "The three overlap, so a bar can be longer than the wall time of a frame."
    return Chart("Where a frame's time goes", bar_chart(comparison), note)


def _bus_charts(comparisons: Sequence[Ranking]) -> list[Chart]:
    is_telling = any(not c.is_on_cpu or c.measured for each in comparisons for c in curves_of(each))
    return [Chart(BUS_TITLE, bus_image(comparisons), BUS_NOTE)] if is_telling else []


def bus_image(comparisons: Sequence[Ranking], kind: str = "svg") -> bytes:
    from hevcl.reports.charts.buses import bus_chart

    return bus_chart([(file_name(each.source), curves_of(each)) for each in comparisons], kind)


def curves_of(comparison: Ranking) -> list[Curve]:
    """A setting that gave wrong frames has none."""
    curves: dict[str, Curve] = {}
    for entry in comparison.entries:
        run, model = entry.profile.run, entry.profile.model
        if model and model.curve and run.md5 == comparison.md5:
            name = offload_name(run.offload) + (
                f" with {run.transfer}" if run.bus and run.transfer != "pinned" else ""
            )
            name += f", kernels {run.kernels}" if run.kernels else ""
            name += f" on {entry.device}" if comparison.several_devices else ""
            own = (entry.device, offload_name(run.offload), run.transfer, run.kernels)
            checks = [c for c in comparison.checks if (c.device, c.offload, c.transfer, c.kernels) == own]
            points = {*model.curve, *((check.bus, check.predicted_fps) for check in checks if check.bus)}
            model = replace(model, curve=tuple(sorted(points, reverse=True)))
            curve = curves.setdefault(name, Curve(name, model, [], entry.profile.machine.device_is_cpu))
            curve.measured.extend([(run.bus, entry.fps)] if run.bus else [])
    return list(curves.values())


def _gpu_curves(comparison: Ranking) -> list[Curve]:
    """No bus lies between a CPU and itself, so its kernels have no crossover worth stating."""
    return [curve for curve in curves_of(comparison) if not curve.is_on_cpu]


def comparison_summary(comparison: Ranking) -> list[str]:
    first = comparison.entries[0]
    devices = dict.fromkeys(entry.device for entry in comparison.entries if entry.profile.run.offload)
    run = first.profile.run
    damaged = f", {run.damaged} damaged of {run.frames} frames" if run.damaged else ""
    lines = [
        f"{', '.join(devices) or 'The host'}, threads {run.threads}, "
        f"runs of each setting {len(first.fps_repeats)}{damaged}"
    ]
    lines += [str(first.profile.provenance)] if first.profile.provenance else []
    opening = "All outputs are identical, and right" if comparison.identical else "The right output,"
    return [*lines, f"{opening} by {comparison.truth.basis}: md5 {comparison.md5}"]


def detail_tables(comparison: Ranking) -> list[Table]:
    """A table for each device, the host's run in the first; then the model's findings, and its error."""
    devices = list(dict.fromkeys(e.device for e in comparison.entries if e.profile.run.offload)) or ["host"]
    tables = [
        _device_table(comparison, device, device == devices[0], device == devices[-1]) for device in devices
    ]
    if curves := _gpu_curves(comparison):
        rows = [
            [
                name,
                crossover_words(model),
                size(model.upload_bytes),
                size(model.download_bytes),
                figure(model.projected_fps["PCIe 5"]),
            ]
            for name, model, *_ in curves
        ]
        note = f"By the model. The host alone gave {figure(curves[0].model.host_fps)} fps."
        columns = ["offload", "against the host", "up", "down", "fps on PCIe 5"]
        tables.append(Table("Crossover", columns, rows, note, text_columns=2))
    if checks := comparison.model_checks:
        rows = [
            [
                _on(comparison, c.offload, c.device),
                mode_name(c),
                figure(c.predicted_fps),
                figure(c.measured_fps),
                f"{c.error:+.0%}",
            ]
            for c in checks
        ]
        note = "An emulated bus is predicted from a run at full speed; copy from pinned, at its own speeds."
        columns = ["offload", "transfer", "predicted", "measured", "error"]
        tables.append(Table("Error of the bus model", columns, rows, note, text_columns=2))
    return tables


def _device_table(comparison: Ranking, device: str, first: bool, last: bool) -> Table:
    entries = [e for e in comparison.entries if (e.device == device if e.profile.run.offload else first)]
    rows = [
        [
            offload_name(run.offload),
            mode_name(run) if run.offload else "-",
            str(run.frames),
            *map(figure, (1e3 / entry.fps, *entry.frame_ms.values())),
        ]
        for entry in entries
        for run in [entry.profile.run]
    ]
    note = (
        "Of the median run. Wall is ms a frame; host, bus and kernel are busy ms a frame, "
        "a pool's time divided among its threads, and they overlap."
    )
    columns = ["offload", "transfer", "frames", "wall", "host", "bus", "kernel"]
    return Table(device, columns, rows, note if last else "", text_columns=2)


def setting_records(comparison: Ranking) -> Records:
    return [
        setting_record(entry.profile)
        | {"slowest_fps": min(entry.fps_repeats), "fastest_fps": max(entry.fps_repeats)}
        | {"md5": entry.profile.run.md5, "is_right": entry.profile.run.md5 == comparison.md5}
        | {"limit": entry.profile.diagnosis.limit, "bottleneck": entry.profile.bottleneck}
        | {f"{kind}_ms": ms for kind, ms in entry.frame_ms.items()}
        | {"crossover_gbps": entry.profile.model and entry.profile.model.crossover_gbps}
        | {"cpu_s_per_frame": entry.profile.cpu_s_per_frame, "disturbed": entry.profile.load.is_disturbed}
        for entry in comparison.entries
    ]
