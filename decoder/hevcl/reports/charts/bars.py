"""Where a frame's time goes under each setting."""

import numpy as np

from hevcl.analysis.figures import offload_name
from hevcl.analysis.wording import figure, file_name, mode_name
from hevcl.output.files import printable
from hevcl.reports.charts.style import INK, PLACES, canvas, image, legend
from hevcl.reports.ranking import Ranking


def bar_chart(comparison: Ranking, kind: str = "svg", subtitle: str = "") -> bytes:
    """Host, transfer and kernel time stacked, and the wall time that they overlap into."""
    entries = comparison.entries
    groups = [(entry.device, entry.profile.run.offload) for entry in entries]
    rows = np.cumsum(
        [1 if group == before else 1.5 for group, before in zip(groups, [None, *groups], strict=False)]
    )
    labels = []
    for entry in entries:
        run = entry.profile.run
        device = f"{entry.device[:32]} · " if comparison.several_devices else ""
        label = (
            f"{device}{offload_name(run.offload)} · {mode_name(run)}" if run.offload else "none (host only)"
        )
        labels.append(printable(label) + " · WRONG" * (run.md5 != comparison.md5))
    colours = {"host": PLACES["host"], "transfer": PLACES["bus"], "kernel": PLACES["device"]}
    with canvas(0.9 + 0.45 * bool(subtitle) + 0.23 * rows[-1]) as (page, axes):
        left = np.zeros(len(entries))
        for name, colour in colours.items():
            widths = np.array([entry.frame_ms[name] for entry in entries])
            axes.barh(rows, widths, 0.76, left, color=colour)
            left = left + widths
        rates = np.array([(e.fps, max(e.fps_repeats), min(e.fps_repeats)) for e in entries]).T
        wall, least, most = 1e3 / np.maximum(rates, 1e-9)
        axes.hlines(rows, least, most, color=INK, linewidth=1)
        marks = axes.plot(wall, rows, "D", ms=5, mfc="white", color=INK, label="wall time, and its range")
        axes.set_yticks(rows, labels)
        for row, entry, tick in zip(rows, entries, axes.get_yticklabels(), strict=True):
            weight = "bold" if entry is comparison.fastest else "normal"
            tick.set_fontweight(weight)
            place = axes.get_yaxis_transform()
            axes.text(
                1.1, row, f"{figure(entry.fps)} fps", transform=place, ha="right", va="center", weight=weight
            )
        axes.set(xlim=(0, None), ylim=(rows[-1] + 0.8, rows[0] - 0.8))
        axes.set_xlabel("busy ms a frame; host time is divided among its threads")
        if subtitle:
            page.suptitle(f"{file_name(comparison.source)}\n{printable(subtitle)}", fontsize=10)
        legend(page, colours, *marks)
        return image(page, kind)
