"""Numbers and names as findings and reports print them."""

from pathlib import PurePath
from typing import Any

from hevcl.output.files import printable


def figure(value: float | None) -> str:
    """Three significant digits or so, and no exponent."""
    if value is None:
        return "-"
    if value == 0:
        return "0"
    if value < 0:
        return f"-{figure(-value)}"
    return (
        f"{value:,.0f}"
        if value >= 99.95
        else f"{value:.{1 if value >= 9.995 else 2 if value >= 0.1 else 3}f}"
    )


def times(ratio: float) -> str:
    return f"{figure(ratio)} times"


def size(nbytes: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if nbytes >= scale:
            return f"{figure(nbytes / scale)} {unit}"
    return f"{nbytes:.0f} B"


def file_name(source: str) -> str:
    return printable(PurePath(source).name)


def mode_name(run: Any, is_short: bool = False) -> str:
    """The transfer mode of a run or a model's check, with all that sets it apart from the plain mode."""
    bus = "" if not run.bus else f" @{run.bus:g}" if is_short else f" at an emulated {run.bus:g} GB/s"
    return f"{run.transfer}{bus}" + (f" and kernels {run.kernels}" if run.kernels else "")
