"""The rows of a comparison: which settings it runs."""

import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from hevcl.analysis.projection import BUSES
from hevcl.analysis.timeline import COPYING_MODES
from hevcl.errors import DeviceError
from hevcl.output.files import PathLike
from hevcl.reports.ranking import Unavailable
from hevcl.study import profiling

OFFLOAD_SETS = ("none", "transform", "transform,deblock", "all")
_MAIN_SETS = ("none", "transform,deblock", "all")
_DISCRETE_GBPS = BUSES["PCIe 3"]  # an emulated bus cannot be faster than a copy in memory

Route = tuple[str, float | None]  # a transfer mode, and the speed of its emulated bus


class Setting(NamedTuple):
    device: str | int
    device_name: str
    offload: str
    transfer: str
    kernels: str | None = None
    bus: float | None = None

    @property
    def options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("device", "offload", "transfer", "kernels")}


def settings_for(
    device: str | int | Sequence[str | int],
    offload: str | Sequence[str | Iterable[str]] | None,
    transfer: str | Sequence[str] | None,
    bus: float | Sequence[float] | None,
    kernels: PathLike | Sequence[PathLike] | None,
) -> tuple[list[Setting], list[Unavailable]]:
    """The host is always among them: first if it was asked for, and else last."""
    from hevcl.opencl.runtime import runtime_for
    from hevcl.opencl.selection import choose_device
    from hevcl.opencl.transfer import unavailable

    specs, sets, modes = listed(device) or ["auto"], listed(offload), listed(transfer)
    speeds = list(dict.fromkeys(map(profiling.checked_bus, listed(bus))))
    usual_sets = OFFLOAD_SETS if modes or speeds else _MAIN_SETS
    offloads = list(dict.fromkeys(map(profiling.offload_spelling, sets or usual_sets)))
    folders = [None, *dict.fromkeys(map(os.fspath, listed(kernels)))]
    settings, missing = list[Setting](), list[Unavailable]()
    chosen = {choose_device(spec): spec for spec in specs}
    names = [each.name.strip() for each in chosen if each is not None]
    for each, spec in chosen.items():
        if each is None:
            missing.append(Unavailable("host", "every mode", "there is no usable OpenCL device"))
            continue
        runtime = runtime_for(each)
        name = runtime.name if names.count(runtime.name) == 1 else f"{runtime.name} ({spec})"
        routes = _routes(runtime, bool(sets), modes, speeds)
        reasons = {mode: unavailable(runtime, mode) for mode, _ in routes}
        missing += [Unavailable(name, mode, reason) for mode, reason in reasons.items() if reason]
        settings += [
            Setting(spec, name, stages, mode, folder, speed)
            for stages in offloads
            if stages != "none"
            for mode, reason in reasons.items()
            if not reason
            for folder in folders
            for same, speed in routes
            if same == mode
        ]
    host = Setting(specs[0], "host", "none", "auto")
    if "none" in offloads:
        return [host, *settings], missing
    if not settings:
        raise DeviceError(f"nothing to compare: {missing[0].transfer} is unavailable, as {missing[0].reason}")
    return [*settings, host], missing


def _routes(runtime: Any, has_sets: bool, modes: list[str], speeds: list[float]) -> list[Route]:
    """A bus slows only the modes that copy. The others stand beside them as they are."""
    from hevcl.opencl import MODES
    from hevcl.opencl.probe import probe
    from hevcl.opencl.transfer import choose_transfer

    best = choose_transfer(runtime, "auto").name
    if not (has_sets or modes or speeds):
        discrete: list[Route] = [("pinned", _DISCRETE_GBPS)] * (probe(runtime, best) == "shared")
        return [*((mode, None) for mode in dict.fromkeys(["copy", best])), *discrete]
    if not speeds:
        return [(mode, None) for mode in dict.fromkeys(best if m == "auto" else m for m in modes or MODES)]
    modes = ["pinned" if mode == "auto" else mode for mode in modes]
    if not set(modes) & set(COPYING_MODES):
        modes = ["pinned", *(modes if modes or has_sets else [best])]
    return [
        (mode, speed)
        for mode in dict.fromkeys(modes)
        for speed in (speeds if mode in COPYING_MODES else [None])
    ]


def listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
