"""The words and tables of a comparison, and of several together."""

from collections.abc import Sequence
from dataclasses import replace

from hevcl.profiling.analysis import HELD
from hevcl.profiling.figures import offload_name
from hevcl.profiling.model import Curve
from hevcl.profiling.profile_report import BUS_NOTE, BUS_TITLE, crossover_words
from hevcl.profiling.ranking import Ranking
from hevcl.profiling.spreadsheet import Records, setting_record
from hevcl.profiling.tables import Chart, Report, Table, figure, file_name, mode_name, size


def comparison_report(comparison: Ranking) -> Report:
    held = sum((entry.profile.load.withheld or 0) >= HELD for entry in comparison.entries)
    warning = (
        f"Other processes held the cores during {held} of the settings, so run it again." if held else ""
    )
    name, summary = file_name(comparison.source), comparison_summary(comparison)
    return Report(
        "compare",
        name,
        summary,
        comparison.verdict,
        warning,
        comparison_tables(comparison),
        lambda: [_bars(comparison), *_bus_charts([comparison])],
    )


def study_report(comparisons: Sequence[Ranking]) -> Report:
    """How the crossovers move from input to input."""
    by_input = [{curve.name: curve.model for curve in curves_of(each)} for each in comparisons]
    names, rows = list(dict.fromkeys(name for models in by_input for name in models)), []
    for each, models in zip(comparisons, by_input, strict=True):
        first = each.entries[0].profile
        output_bytes = min((model.download_bytes for model in models.values()), default=None)
        facts = [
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
    note = "Coded bytes a frame, and the least that any set downloads. The speeds come from a model."
    table = Table(
        "The GB/s below which each set loses to the host", ["input", "coded", "down", *names], rows, note
    )
    return Report(
        "compare", f"{len(comparisons)} inputs", [], "", "", [table], lambda: _bus_charts(comparisons)
    )


def _bars(comparison: Ranking) -> Chart:
    from hevcl.profiling.charts.bars import bar_chart

    note = "The three overlap, so a bar can be longer than the wall time of a frame."
    return Chart("Where a frame's time goes", bar_chart(comparison), note)


def _bus_charts(comparisons: Sequence[Ranking]) -> list[Chart]:
    return [Chart(BUS_TITLE, bus_image(comparisons), BUS_NOTE)] if any(map(curves_of, comparisons)) else []


def bus_image(comparisons: Sequence[Ranking], kind: str = "svg") -> bytes:
    from hevcl.profiling.charts.buses import bus_chart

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
            curve = curves.setdefault(name, Curve(name, model, []))
            curve.measured.extend([(run.bus, entry.fps)] if run.bus else [])
    return list(curves.values())


def comparison_summary(comparison: Ranking) -> list[str]:
    first = comparison.entries[0]
    devices = dict.fromkeys(entry.device for entry in comparison.entries if entry.profile.run.offload)
    damaged = f" ({first.profile.run.damaged} damaged)" if first.profile.run.damaged else ""
    lines = [
        f"{first.profile.frames} frames{damaged} on {', '.join(devices) or 'the host'}, "
        f"threads {first.profile.run.threads}, repeats {len(first.fps_repeats)}"
    ]
    lines += [str(first.profile.provenance)] if first.profile.provenance else []
    opening = "All outputs are identical, and right" if comparison.identical else "The right output,"
    return [*lines, f"{opening} by {comparison.truth.basis}: md5 {comparison.md5}"]


def comparison_tables(comparison: Ranking) -> list[Table]:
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
    if curves := curves_of(comparison):
        rows = [
            [
                name,
                crossover_words(model),
                size(model.upload_bytes),
                size(model.download_bytes),
                figure(model.projected_fps["PCIe 5"]),
            ]
            for name, model, _ in curves
        ]
        note = f"From replays, which are a model. The host alone gave {figure(curves[0].model.host_fps)} fps."
        columns = ["offload", "against the host", "up", "down", "fps on PCIe 5"]
        tables.append(Table("Crossover", columns, rows, note, text_columns=2))
    if checks := comparison.model_checks:
        rows = [
            [
                on(c.offload, c.device),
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
    rows = []
    for entry in entries:
        run, diagnosis = entry.profile.run, entry.profile.diagnosis
        limit = diagnosis.limit if diagnosis.limit in ("latency", "cores") else diagnosis.stage
        spread = (max(entry.fps_repeats) - min(entry.fps_repeats)) / 2 / entry.fps if entry.fps else 0
        rows.append(
            [
                offload_name(run.offload),
                mode_name(run) if run.offload else "-",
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


def setting_records(comparison: Ranking) -> Records:
    return [
        setting_record(entry.profile)
        | {"slowest_fps": min(entry.fps_repeats), "fastest_fps": max(entry.fps_repeats)}
        | {"md5": entry.profile.run.md5, "is_right": entry.profile.run.md5 == comparison.md5}
        | {"limit": entry.profile.diagnosis.limit, "bottleneck": entry.profile.bottleneck}
        | {f"{kind}_ms": ms for kind, ms in entry.frame_ms.items()}
        | {"crossover_gbps": entry.profile.model and entry.profile.model.crossover_gbps}
        for entry in comparison.entries
    ]
