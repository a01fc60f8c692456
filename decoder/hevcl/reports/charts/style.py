"""What all charts share."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

_WIDTH = 9.6  # inches
INK, _GREY = "#1f2933", "#9aa5b1"
PLACES = {"host": "#4477aa", "bus": "#ee7733", "device": "#228866"}
_STYLE = {
    "text.parse_math": False,  # a $ in a name is only a $
    "svg.fonttype": "none",
    "svg.hashsalt": "hevcl",
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "text.color": INK,
    "axes.edgecolor": _GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.axisbelow": True,
    "grid.color": "#e4e7eb",
    "ytick.left": False,
    "legend.frameon": False,
}


@contextlib.contextmanager
def blank_page(height: float) -> Iterator[Figure]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure((_WIDTH, height), layout="constrained")


@contextlib.contextmanager
def canvas(height: float) -> Iterator[tuple[Figure, Axes]]:
    with blank_page(height) as page:
        axes = page.add_subplot()
        axes.grid(axis="x")
        yield page, axes


def image(page: Figure, kind: str = "svg") -> bytes:
    output = io.BytesIO()
    metadata = dict.fromkeys(("Creator", "Date", "Format", "Type")) if kind == "svg" else None
    page.savefig(output, format=kind, dpi=150, metadata=metadata)
    return output.getvalue()


def legend(page: Figure, colours: dict[str, str], *more: Any) -> None:
    handles = [Patch(color=colour, label=name) for name, colour in colours.items()] + list(more)
    if handles:
        page.legend(handles=handles, loc="outside lower center", ncols=12, handlelength=1, columnspacing=1.1)
