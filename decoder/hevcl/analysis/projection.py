"""The frame rate of a measured run under other conditions, by the model."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from hevcl.analysis.measured_costs import measured_costs
from hevcl.analysis.timeline import Run
from hevcl.analysis.utilisation import BUS, Hardware, measure_load, wall_ns
from hevcl.errors import UsageError
from hevcl.model.forecast import Conditions, Costs, Gbps, critical_path, crossover, forecast, with_hand_over

# What pinned copies reach over 16 lanes: four fifths of the signalling rate.
BUSES = {"PCIe 3": 12.5, "PCIe 4": 25.0, "PCIe 5": 50.0, "shared memory": math.inf}
_LOWEST_SHARE = 0.25  # a curve goes down to this part of its best rate, and below the host's
_SLOWEST_GBPS = 1e-4

Point = tuple[float, float]  # GB/s, and frames a second


class Projector:
    def __init__(self, run: Run, machine: Hardware) -> None:
        self.run, self.machine = run, machine

    @cached_property
    def _fitted(self) -> tuple[Costs, Conditions, float]:
        """With the real time a picture, which also counts those that are never shown."""
        costs, conditions = measured_costs(self.run, self.machine)
        picture_ns = wall_ns(self.run) / len(self.run.timeline.picture_types)
        return with_hand_over(costs, conditions, 1e9 / picture_ns), conditions, picture_ns

    @property
    def as_recorded(self) -> Conditions:
        return self._fitted[1]

    @property
    def critical_path(self) -> dict[str, float]:
        return critical_path(*self._fitted[:2])

    def fps(self, **changes: Any) -> float:
        """The frame rate with these of its `Conditions` changed.

        What the model misses of the real rate is made up for in full where the change helps, and ever less
        where it brings a limit of its own.
        """
        costs, conditions, real_ns = self._fitted
        unchanged_ns = forecast(costs, conditions).picture_ns
        slowdown = forecast(costs, conditions._replace(**changes)).picture_ns / unchanged_ns
        return float(self.run.fps / slowdown * (real_ns / unchanged_ns) ** (1 - min(1, slowdown**-2)))

    def fps_over(self, upload_gbps: float, download_gbps: float) -> float:
        """The speeds are the whole copy's, so no staging comes on top."""
        return self.fps(bus=(upload_gbps, download_gbps), copies_are_staged=False)

    def fps_with_copies_of(self, other: "Projector") -> float:
        """If copies took as long for a byte as in the other run, and were staged as there."""
        return self.fps(gbps=other.reached_gbps, copies_are_staged=other.as_recorded.copies_are_staged)

    @property
    def reached_gbps(self) -> Gbps:
        """Infinity where nothing was copied."""
        return self.as_recorded.gbps


@dataclass(frozen=True)
class BusModel:
    """The first four are for one frame. Bytes over nanoseconds are GB/s."""

    upload_bytes: float
    download_bytes: float
    other_ns: float  # the busiest resource besides the bus
    waiting_ns: float
    projected_fps: dict[str, float]  # by the names of BUSES
    curve: tuple[Point, ...] = ()  # from the fastest bus down. The first release saved none
    crossover_gbps: float | None = None  # None if it loses to the host at any speed, or that is unknown
    host_fps: float | None = None
    projector: Projector | None = field(default=None, compare=False, repr=False)

    def predict_fps(self, upload_gbps: float, download_gbps: float) -> float:
        if not (upload_gbps > 0 and download_gbps > 0):
            raise UsageError("a bus speed must be above 0 GB/s")
        if self.projector:
            return self.projector.fps_over(upload_gbps, download_gbps)
        # A profile of the first release has no dependencies, which leaves only the bound of full overlap.
        slowest = max(self.other_ns, self.upload_bytes / upload_gbps, self.download_bytes / download_gbps)
        return 1e9 / (slowest + self.waiting_ns)

    @property
    def break_even_gbps(self) -> float:
        """The speed below which the bus is the busiest resource."""
        return max(self.upload_bytes, self.download_bytes) / self.other_ns


class Curve(NamedTuple):
    name: str
    model: BusModel
    measured: list[Point]  # on an emulated bus
    is_on_cpu: bool = False


def fit(projector: Projector, host_fps: float | None) -> BusModel | None:
    """The bus model of a run with explicit copies. None if nothing crossed the bus."""
    run, load = projector.run, measure_load(projector.run, projector.machine)
    up, down = (sum(s.nbytes for s in run.timeline.spans if s.resource == way) / run.frames for way in BUS)
    if not (up or down):
        return None
    others = {resource: share for resource, share in load.busy.items() if resource not in BUS}
    others["submitting"] = others.get("submitting", 0) - load.blocked
    other = max(*others.values(), load.workers, load.cores or 0)
    busiest, frame_ns = max(other, *(load.busy.get(way, 0) for way in BUS)), 1e9 / run.fps

    shared, gbps, curve = projector.fps_over(math.inf, math.inf), BUSES["PCIe 5"], list[Point]()
    lowest = min(_LOWEST_SHARE * shared, host_fps or math.inf)
    while gbps >= BUSES["PCIe 3"] or (curve[-1][1] >= lowest and gbps > _SLOWEST_GBPS):
        curve.append((gbps, projector.fps_over(gbps, gbps)))
        gbps /= 2
    projected = {name: dict(curve).get(speed, shared) for name, speed in BUSES.items()}
    meeting = crossover(lambda speed: projector.fps_over(speed, speed), host_fps) if host_fps else None
    if meeting and host_fps:
        curve.append((meeting, host_fps))
    return BusModel(
        up,
        down,
        max(other * frame_ns, 1),
        (1 - busiest) * frame_ns,
        projected,
        tuple(sorted(curve, reverse=True)),
        meeting,
        host_fps,
        projector,
    )
