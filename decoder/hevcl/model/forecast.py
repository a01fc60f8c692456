"""The model: from what each picture costs to a frame rate, and what limits it.

Each resource bounds the rate by its time a picture, and so does the chain of pictures that wait for each
other. The largest bound is the limit. Costs may be measured in a run, or priced for a machine.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from hevcl.stages import STAGES

ByPicture = npt.NDArray[np.float64]
Gbps = tuple[float, float]  # up and down. Bytes over nanoseconds are GB/s
SHARED: Gbps = math.inf, math.inf

# Bounds that are close hold each other up, as work comes in bursts. So the time a picture is their norm of
# this order: two equal bounds give 1.32 times either, and one of half the largest adds 7%.
NORM = 2.5
HAND_OVER = "hand-over"  # the time in which a picture is ready for its next step, and nothing works on it
COPIES = "upload", "download", "output"  # the last is the download of a frame that only the caller awaits
_MOST_HAND_OVER_NS = 1e6
_FASTEST_GBPS, _SLOWEST_GBPS = 1e3, 1e-4


@dataclass(frozen=True)
class Costs:
    """The costs of pictures in decoding order, which are taken to come over and over."""

    offload: tuple[str, ...]
    # By activity: demux, caller, entropy, submit, the stages, and what each of COPIES takes beside its bytes.
    ns: dict[str, ByPicture]
    device_ns: ByPicture  # for which its kernels fill the device. The rest of their time, others can run too
    nbytes: dict[str, ByPicture]  # by COPIES
    references: Sequence[Iterable[int]]  # earlier ones among these pictures, or below 0 of the time before
    rows: int  # of CTBs: so many workers can share a picture
    hand_over_ns: float = 0


class Conditions(NamedTuple):
    threads: int
    cores: int
    width: int  # pictures that can be under way at once
    depth: int  # those, with the ones that wait to be delivered
    device_is_cpu: bool = False
    gbps: Gbps = SHARED  # that copies reach
    bus: Gbps | None = None  # in place of that
    copies_are_staged: bool = False  # by the driver, one at a time
    downloads_frames: bool = True


class Forecast(NamedTuple):
    bounds: dict[str, float]  # nanoseconds a picture, by the names of a profile's limits

    @property
    def picture_ns(self) -> float:
        return max(math.fsum(ns**NORM for ns in self.bounds.values()) ** (1 / NORM), 1)

    @property
    def fps(self) -> float:
        return 1e9 / self.picture_ns

    @property
    def limit(self) -> str:
        return max(self.bounds, key=self.bounds.__getitem__)


def forecast(costs: Costs, conditions: Conditions) -> Forecast:
    chain = _Chain(costs, conditions)
    return Forecast(_resource_bounds(costs, conditions) | {"latency": chain.picture_ns})


def critical_path(costs: Costs, conditions: Conditions) -> dict[str, float]:
    """Each activity's share of the chain of pictures, the largest first."""
    path = _Chain(costs, conditions).path()
    return {name: ns / path.total() for name, ns in path.most_common() if ns}


def with_hand_over(costs: Costs, conditions: Conditions, fps: float) -> Costs:
    """The costs, with the hand-over that comes closest to a measured rate. No span of a run holds it."""

    def is_too_fast(ns: float) -> bool:
        return forecast(replace(costs, hand_over_ns=ns), conditions).fps > fps

    return replace(costs, hand_over_ns=_last_where(is_too_fast, 100, _MOST_HAND_OVER_NS))


def crossover(fps_over: Callable[[float], float], host_fps: float) -> float | None:
    """The bus speed below which a placement loses to the host. None if it does at any speed."""
    if fps_over(_FASTEST_GBPS) < host_fps:
        return None
    return _last_where(lambda gbps: fps_over(gbps) < host_fps, _SLOWEST_GBPS, _FASTEST_GBPS)


def _last_where(holds: Callable[[float], bool], low: float, high: float) -> float:
    while high > 1.01 * low:
        middle = math.sqrt(low * high)
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low


def _copy_ns(costs: Costs, conditions: Conditions, name: str) -> ByPicture:
    """A slower bus hides a copy's overhead, and a faster one does not remove it."""
    own, bus = (each[name != "upload"] for each in (conditions.gbps, conditions.bus or conditions.gbps))
    nbytes = costs.nbytes[name]
    if name == "output" and not conditions.downloads_frames:
        return 0 * nbytes
    return np.maximum(nbytes / bus, costs.ns[name] + nbytes / max(own, bus))


def _resource_bounds(costs: Costs, conditions: Conditions) -> dict[str, float]:
    mean = {name: float(ns.mean()) for name, ns in costs.ns.items()}
    up, down, output = (float(_copy_ns(costs, conditions, name).mean()) for name in COPIES)
    caller, device = mean["demux"] + mean["caller"], float(costs.device_ns.mean())
    workers = mean["entropy"] + sum(mean[stage] for stage in STAGES if stage not in costs.offload)
    on_cores = workers + caller + mean["submit"]
    if conditions.device_is_cpu:
        on_cores, device = on_cores + device * conditions.cores, 0
        if conditions.bus != SHARED:
            on_cores += sum(float(costs.nbytes[name].mean()) for name in COPIES) / min(conditions.gbps)
    cores = max(on_cores / conditions.cores, workers / conditions.threads)
    cores += costs.hand_over_ns / conditions.width  # other pictures fill most of that time, but not all
    copies = {"upload": up, "download": down + output}
    if conditions.copies_are_staged:
        copies = {"bus": sum(copies.values())}
    return {"cores": cores, "caller": caller, "submitting": mean["submit"], "kernels": device} | copies


class _Chain:
    """When each picture would be built and delivered, if no resource had to be shared."""

    def __init__(self, costs: Costs, conditions: Conditions) -> None:
        on_host = [stage for stage in STAGES if stage not in costs.offload]
        parts = {stage: costs.ns[stage] / (costs.rows if stage in on_host else 1) for stage in STAGES}
        parts |= {name: _copy_ns(costs, conditions, name) for name in ("upload", "download")}
        parts[HAND_OVER] = np.full_like(costs.device_ns, costs.hand_over_ns)
        if on_host:  # or it is all enqueued ahead
            parts["submit"] = costs.ns["submit"]
        self._parts, self._output_ns = parts, _copy_ns(costs, conditions, "output").tolist()
        spans, count = np.sum(list(parts.values()), 0), len(costs.references)
        if conditions.device_is_cpu:  # that time is the cores', and counted there
            spans = np.maximum(spans - costs.device_ns, 0)
        self._count, settling = count, count * math.ceil(2 * conditions.depth / count)

        # A picture is two events, built and delivered, each with the one that it waited for. -1 is the start.
        times, self._causes = [0.0] * (4 * settling + 1), [-1] * (4 * settling)
        for number, span in enumerate(np.resize(spans, 2 * settling).tolist()):
            own = number % count
            awaited = [max(2 * (number - own + reference), -1) for reference in costs.references[own]]
            awaited += max(2 * (number - conditions.width), -1), max(2 * (number - conditions.depth) + 1, -1)
            built, delivered = 2 * number, 2 * number + 1
            self._causes[built] = cause = max(awaited, key=times.__getitem__)
            times[built] = times[cause] + span
            times[delivered], self._causes[delivered] = max(
                (times[built] + self._output_ns[own], built), (times[delivered - 2], delivered - 2)
            )
        self.picture_ns = (times[-2] - times[2 * settling - 1]) / settling

    def path(self) -> Counter[str]:
        times: Any = Counter()
        event = len(self._causes) - 1
        while event >= 0:
            cause, own = self._causes[event], event // 2 % self._count
            if event % 2 == 0:
                times.update({name: float(ns[own]) for name, ns in self._parts.items()})
            elif cause == event - 1:
                times["download"] += self._output_ns[own]
            event = cause
        return Counter(times)
