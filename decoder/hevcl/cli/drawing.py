"""Draws a frame's side data over its luma, a panel for each view."""

import io
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, LogNorm, Normalize, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, NullLocator

from hevcl.output.side_data import SideData
from hevcl.plan.layout import Samples

_PAPER, _INK, _FAINT = "#14181d", "#e8ecf0", "#9aa5b1"
_MODES = {
    "intra": (SideData.INTRA, "#ff6b4a"),
    "inter": (SideData.INTER, "#2f9bff"),
    "skip": (SideData.SKIP, "#39434e"),
    "concealed": (SideData.CONCEALED, "#ff2fd0"),
    "palette": (SideData.PALETTE, "#ffd23f"),
    "copied": (SideData.COPIED, "#3ddc84"),
}
_DIRECTIONS = {
    -1: ("#ffffff", "into earlier frames"),
    0: ("#3ddc84", "into this instant"),  # the same picture, or another view
    1: ("#5ff0d0", "into later frames"),
}
_STYLE = {
    "text.parse_math": False,  # a $ in a name is only a $
    "font.size": 9,
    "text.color": _INK,
    "xtick.color": _FAINT,
    "axes.labelcolor": _FAINT,
    "agg.path.chunksize": 20000,
}
# In inches. The resolution follows from the width that is asked for, so the lettering scales with it.
_PANEL, _MARGIN, _HEADING, _TITLE, _KEY = 7.0, 0.2, 0.45, 0.3, 0.5
_SMALLEST_PANEL, _LARGEST_PANEL = 900, 2560  # pixels


class Subject(NamedTuple):
    luma: Samples
    side: SideData
    poc: int


class _Panel(NamedTuple):
    axes: Axes  # in samples of the coded picture
    key: Axes  # the strip below, for a legend or a colour bar
    sample: float  # the size of a sample, in points


def draw(subject: Subject, views: Sequence[str], heading: str, width: int | None = None) -> bytes:
    """A PNG, `width` pixels wide; by default wide enough to show each sample."""
    rows, columns = subject.luma.shape
    across = 1 if len(views) == 1 else 2
    down = math.ceil(len(views) / across)
    shown = _PANEL / max(rows, columns)  # inches a sample
    cell_width, cell_height = _PANEL + _MARGIN, _TITLE + rows * shown + _KEY
    size = _MARGIN + across * cell_width, _HEADING + down * cell_height
    dpi = width / size[0] if width else min(max(rows, columns, _SMALLEST_PANEL), _LARGEST_PANEL) / _PANEL

    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        wide, high = ((round(inches * dpi) + 0.01) / dpi for inches in size)  # pixels are rounded down
        figure = Figure((wide, high), dpi, facecolor=_PAPER)

        def place(left: float, top: float, wide: float, high: float) -> Axes:
            box = left / size[0], 1 - (top + high) / size[1], wide / size[0], high / size[1]
            return figure.add_axes(box)

        figure.text(_MARGIN / size[0], 1 - 0.32 / size[1], heading, fontsize=13, fontweight="bold")
        backdrop = _backdrop(subject.luma)
        x, y = subject.side.window[:2]
        for index, view in enumerate(views):
            left = _MARGIN + index % across * cell_width
            top = _HEADING + index // across * cell_height + _TITLE
            axes = place(left, top, columns * shown, rows * shown)
            extent = x, x + columns, y + rows, y
            axes.imshow(backdrop, cmap="gray", vmin=0, vmax=1, extent=extent, aspect="auto")
            key = place(left, top + rows * shown + 0.08, _PANEL, 0.12)
            key.set_axis_off()
            title = _VIEWS[view](_Panel(axes, key, 72 * shown), subject)
            axes.set_title(title, loc="left", fontsize=10, pad=5)
            axes.set(xlim=extent[:2], ylim=extent[2:])
            axes.set_axis_off()
        file = io.BytesIO()
        figure.savefig(file, format="png", dpi=dpi, metadata={"Software": None})
    return file.getvalue()


def _backdrop(luma: Samples) -> Samples:
    """Stretched, so that any depth, range and transfer curve gives a picture; dimmed, to carry lines."""
    dark, light = np.percentile(luma[::4, ::4], (0.5, 99.5)).tolist()
    return 0.8 * np.clip((luma.astype(np.float32) - dark) / max(light - dark, 1), 0, 1)


def _tint(panel: _Panel, values: Any, cell: int, alpha: float, **colours: Any) -> Any:
    extent = 0, values.shape[1] * cell, values.shape[0] * cell, 0
    return panel.axes.imshow(
        values, extent=extent, alpha=alpha, interpolation="nearest", aspect="auto", **colours
    )


def _colour_bar(panel: _Panel, image: Any, unit: str, ticks: Any) -> None:
    strip = panel.key.inset_axes((0.01, 0, 0.34, 1))
    bar: Any = panel.key.figure.colorbar(image, strip, orientation="horizontal", ticks=ticks, format="{x:,g}")
    bar.outline.set_visible(False)
    bar.solids.set_alpha(1)
    strip.xaxis.set_minor_locator(NullLocator())
    strip.tick_params(length=2, pad=2, labelsize=8)
    panel.key.text(0.365, 0.45, unit, va="center", color=_FAINT)


def _legend(panel: _Panel, handles: list[Any], place: Any) -> None:
    panel.key.legend(
        handles=handles,
        loc=place,
        ncols=len(handles),
        frameon=False,
        borderaxespad=0,
        borderpad=0,
        handlelength=1.3,
        handletextpad=0.5,
        columnspacing=1.3,
        labelcolor=_FAINT,
    )


def _outline(panel: _Panel, sizes: Samples, colour: str, samples_wide: float, alpha: float) -> None:
    """The left and top edges of each block of a map of sizes, as one broken line."""
    rows, columns = np.mgrid[: 4 * sizes.shape[0] : 4, : 4 * sizes.shape[1] : 4]
    corners = (rows % sizes == 0) & (columns % sizes == 0)
    x, y, size = columns[corners], rows[corners], sizes[corners]
    gap = np.full(len(x), np.nan)
    line = np.column_stack([x, x, x + size, gap]).ravel(), np.column_stack([y + size, y, y, gap]).ravel()
    panel.axes.plot(*line, color=colour, linewidth=min(samples_wide * panel.sample, 0.7), alpha=alpha)


def _blocks(panel: _Panel, subject: Subject) -> str:
    side = subject.side
    _tint(panel, to_rgba_array([colour for _, colour in _MODES.values()])[side.prediction_mode], 4, 0.5)
    _outline(panel, side.transform_block_size, "black", 0.7, 0.45)
    _outline(panel, side.coding_block_size, "white", 0.9, 0.75)
    handles: list[Any] = [
        Patch(color=colour, label=f"{name} {share:.0%}")
        for name, (mode, colour) in _MODES.items()
        if (share := np.mean(side.prediction_mode == mode))
    ]
    handles.append(Line2D([], [], color="white", linewidth=1, label="coding block"))
    handles.append(Patch(facecolor=_FAINT, edgecolor="black", hatch="++", label="transform blocks"))
    _legend(panel, handles, "center left")
    return "Blocks and their prediction"


def _motion(panel: _Panel, subject: Subject) -> str:
    side, rows = subject.side, subject.side.motion_vectors
    if not len(rows):
        return "Motion: none in this frame"
    used = side.ref_poc != side.NO_REFERENCE
    steps = np.maximum(np.abs(side.ref_poc.astype(np.int64) - subject.poc), 1)
    speeds = np.hypot(side.motion[..., 0], side.motion[..., 1]) / (4 * steps)
    speed = np.ma.masked_array(speeds.sum(2) / np.maximum(used.sum(2), 1), ~used.any(2))
    fastest = max(float(np.percentile(speed.compressed(), 99.5)), 1)
    image = _tint(panel, speed, 4, 0.7, cmap="plasma", norm=Normalize(0, fastest))
    _colour_bar(panel, image, "samples a POC step", MaxNLocator(5))

    # Slow motion would leave arrows too short to see.
    rows = rows[(rows["mv_x"] != 0) | (rows["mv_y"] != 0)]
    lengths = np.hypot(rows["mv_x"], rows["mv_y"]) / 4
    gain = int(np.clip(6 / panel.sample / np.median(lengths), 1, 8)) if len(rows) else 1
    handles = []
    for sign, (colour, name) in _DIRECTIONS.items():
        chosen = rows[np.sign(rows["ref_poc"].astype(np.int64) - subject.poc) == sign]
        if len(chosen):
            centres = chosen["x"] + chosen["width"] / 2, chosen["y"] + chosen["height"] / 2
            panel.axes.quiver(
                *centres,
                chosen["mv_x"] / 4 * gain,
                chosen["mv_y"] / 4 * gain,
                color=colour,
                angles="xy",
                scale_units="xy",
                scale=1,
                units="inches",
                width=0.007,
                headwidth=4,
                headlength=4,
                headaxislength=3.6,
                minlength=0,
            )
            handles.append(Line2D([], [], color=colour, label=name))
    if handles:
        _legend(panel, handles, "center right")
    return "Motion vectors" + (f", drawn {gain} times as long" if gain > 1 else "")


def _qp(panel: _Panel, subject: Subject) -> str:
    side = subject.side
    qp = np.ma.masked_array(side.qp, side.prediction_mode == side.CONCEALED)
    if not qp.count():
        return "QP: none in this frame"
    lowest, highest = int(qp.min()), int(qp.max())
    steps = BoundaryNorm(np.arange(lowest - 0.5, highest + 1), 256)
    image = _tint(panel, qp, 4, 0.75, cmap="viridis", norm=steps)
    _colour_bar(panel, image, "QP; lower is finer", range(lowest, highest + 1, (highest - lowest) // 10 + 1))
    return f"Quantisation: QP {qp.mean():.1f} on average"


def _bits(panel: _Panel, subject: Subject) -> str:
    bits = subject.side.ctu_bits
    most = max(int(bits.max()), 10)
    least = max(min(int(bits.min()), most // 10), 1)
    scale = LogNorm(least, most)
    image = _tint(panel, np.maximum(bits, 1), subject.side.ctu_size, 0.75, cmap="magma", norm=scale)
    _colour_bar(panel, image, "bits a CTU", [10**power for power in range(6) if least <= 10**power <= most])
    return f"Bits: {int(bits.sum()):,} in all"


_VIEWS: dict[str, Callable[[_Panel, Subject], str]] = {
    "blocks": _blocks,
    "motion": _motion,
    "qp": _qp,
    "bits": _bits,
}
