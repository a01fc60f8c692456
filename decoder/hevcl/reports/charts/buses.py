"""Frames a second against the speed of the bus."""

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullLocator

from hevcl.analysis.projection import Curve
from hevcl.analysis.wording import figure
from hevcl.output.files import printable
from hevcl.reports.charts.style import INK, blank_page, image

_COLOURS = ("#228866", "#ee7733", "#4477aa", "#aa3377", "#ccaa22", "#8877cc", "#cc3311", "#555555")
_COLUMNS = 2


def bus_chart(panels: list[tuple[str, list[Curve]]], kind: str = "svg") -> bytes:
    """A panel is a title and its curves."""
    names = dict.fromkeys(curve.name for _, curves in panels for curve in curves)
    colours = {name: _COLOURS[index % len(_COLOURS)] for index, name in enumerate(names)}
    columns = min(len(panels), _COLUMNS)
    rows = -(-len(panels) // columns)
    with blank_page(0.5 + 3.1 * rows) as page:
        for place, (title, curves) in enumerate(panels, 1):
            axes = page.add_subplot(rows, columns, place)
            on_cpu = " (the kernels run on a CPU, not a GPU)" * all(curve.is_on_cpu for curve in curves)
            axes.set_title(title + on_cpu, fontsize=10)
            _panel(axes, curves, colours)
        handles = [
            Line2D([], [], color=colour, label=f"{printable(name)}, modelled")
            for name, colour in colours.items()
        ]
        handles.append(Line2D([], [], color=INK, linestyle="--", linewidth=1, label="the host alone"))
        if any(curve.measured for _, curves in panels for curve in curves):
            handles.append(
                Line2D(
                    [],
                    [],
                    color=INK,
                    marker="o",
                    mfc="white",
                    linestyle="",
                    label="measured on an emulated bus",
                )
            )
        page.legend(handles=handles, loc="outside lower center", ncols=3 if len(handles) > 4 else 4)
        return image(page, kind)


def _panel(axes: Axes, curves: list[Curve], colours: dict[str, str]) -> None:
    for index, (name, model, measured, is_on_cpu) in enumerate(curves):
        colour = colours[name]
        axes.plot(*zip(*model.curve, strict=True), color=colour)
        if measured:
            axes.plot(*zip(*measured, strict=True), "o", color=colour, mfc="white", ms=5)
        if model.host_fps:
            axes.axhline(model.host_fps, color=INK, linestyle="--", linewidth=1)
            if model.crossover_gbps and not is_on_cpu:
                point = model.crossover_gbps, model.host_fps
                axes.plot(*point, "|", color=colour, ms=12, mew=1.5)
                offset, side = ((-6, 6), "right") if index % 2 else ((6, -13), "left")
                axes.annotate(
                    f"{figure(point[0])} GB/s",
                    point,
                    offset,
                    textcoords="offset points",
                    color=colour,
                    ha=side,
                    bbox={"color": "white", "pad": 0.5, "alpha": 0.8},
                )
    axes.set(xscale="log", yscale="log", xlabel="bus, GB/s", ylabel="frames a second")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter(lambda value, _: f"{value:,g}")
        axis.set_minor_locator(NullLocator())
    axes.grid()
