"""The words and tables of a comparison, as plain text."""

from hevcl.profiling.figures import offload_name
from hevcl.profiling.ranking import Ranking
from hevcl.profiling.tables import Table, figure


def comparison_summary(comparison: Ranking) -> list[str]:
    first = comparison.entries[0]
    devices = dict.fromkeys(entry.device for entry in comparison.entries if entry.profile.run.offload)
    damaged = f" ({first.profile.run.damaged} damaged)" if first.profile.run.damaged else ""
    lines = [
        f"{first.profile.frames} frames{damaged} on {', '.join(devices) or 'the host'}, "
        f"threads {first.profile.run.threads}, repeats {len(first.fps_repeats)}"
    ]
    return [*lines, f"All outputs are identical: md5 {comparison.md5}"] if comparison.identical else lines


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
