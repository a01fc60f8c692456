"""The frame rate under other conditions, from replays of one run. All of it is a model."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from hevcl.errors import UsageError
from hevcl.profiling.analysis import BUS, Machine, copies_are_staged, measure_load, wall_ns
from hevcl.profiling.replay import Conditions, Outcome, replay
from hevcl.profiling.timeline import Run
from hevcl.profiling.workload import Workload, workload_of

# What pinned copies reach over 16 lanes: four fifths of the signalling rate.
BUSES = {"PCIe 3": 12.5, "PCIe 4": 25.0, "PCIe 5": 50.0, "shared memory": math.inf}
_LOWEST_SHARE = 0.25  # a curve goes down to this part of its best rate, and below the host's
_SLOWEST_GBPS = 1e-4
_HALVINGS = 4  # of the interval that holds a crossover, which leaves 4% of it

Point = tuple[float, float]  # GB/s, and frames a second


class Replayer:
    def __init__(self, run: Run, machine: Machine) -> None:
        self.run, self.machine = run, machine
        self.as_recorded = Conditions(
            run.timeline.limits[0],
            machine.cores or run.threads,
            machine.device_is_cpu,
            "inter" in run.offload,
            copies_are_staged(run.transfer, machine.device_is_cpu, run.bus),
        )

    @cached_property
    def _workload(self) -> Workload:
        return workload_of(self.run, self.machine)

    @cached_property
    def _unchanged(self) -> Outcome:
        return replay(self._workload, self.as_recorded)

    @property
    def critical_path(self) -> dict[str, float]:
        """Each stage's share of it, the largest first."""
        path = self._unchanged.critical_path
        return {label: ns / path.total() for label, ns in path.most_common() if ns}

    def fps(self, **changes: Any) -> float:
        """With these of its `Conditions` changed.

        The unchanged replay misses the real rate by what was not recorded. That is made up for in full
        where the change helps, and ever less where it brings a limit of its own.
        """
        unchanged_ns = max(self._unchanged.picture_ns, 1)
        slowdown = (
            max(replay(self._workload, self.as_recorded._replace(**changes)).picture_ns, 1) / unchanged_ns
        )
        miss = wall_ns(self.run) / len(self.run.timeline.picture_types) / unchanged_ns
        return self.run.fps / slowdown * miss ** (1 - min(1, slowdown**-2))

    def fps_over(self, upload_gbps: float, download_gbps: float) -> float:
        """The speeds are the whole copy's, so no staging comes on top."""
        return self.fps(gbps=(upload_gbps, download_gbps), copies_are_staged=False)

    def fps_with_copies_of(self, other: "Replayer") -> float:
        """If copies took as long for a byte as in the other run, and were staged as there."""
        return self.fps(gbps=other.reached_gbps, copies_are_staged=other.as_recorded.copies_are_staged)

    @cached_property
    def reached_gbps(self) -> tuple[float, float]:
        """Up and down; infinity where nothing was copied."""
        rates = []
        for way in BUS:
            copies = [c for picture in self._workload.pictures for c in picture.commands() if c.stage == way]
            nbytes = sum(copy.nbytes for copy in copies)
            rates.append(nbytes / max(sum(copy.ns for copy in copies), 1) or math.inf)
        return rates[0], rates[1]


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
    replayer: Replayer | None = field(default=None, compare=False, repr=False)

    def predict_fps(self, upload_gbps: float, download_gbps: float) -> float:
        if not (upload_gbps > 0 and download_gbps > 0):
            raise UsageError("a bus speed must be above 0 GB/s")
        if self.replayer:
            return self.replayer.fps_over(upload_gbps, download_gbps)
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


def fit(replayer: Replayer, host_fps: float | None) -> BusModel | None:
    """Of a run with explicit copies. None if nothing crossed the bus."""
    run, load = replayer.run, measure_load(replayer.run, replayer.machine)
    up, down = (sum(s.nbytes for s in run.timeline.spans if s.resource == way) / run.frames for way in BUS)
    if not (up or down):
        return None
    others = {resource: share for resource, share in load.busy.items() if resource not in BUS}
    others["submitting"] = others.get("submitting", 0) - load.blocked
    other = max(*others.values(), load.workers, load.cores or 0)
    busiest, frame_ns = max(other, *(load.busy.get(way, 0) for way in BUS)), 1e9 / run.fps

    shared, gbps, curve = replayer.fps_over(math.inf, math.inf), BUSES["PCIe 5"], list[Point]()
    lowest = min(_LOWEST_SHARE * shared, host_fps or math.inf)
    while gbps >= BUSES["PCIe 3"] or (curve[-1][1] >= lowest and gbps > _SLOWEST_GBPS):
        curve.append((gbps, replayer.fps_over(gbps, gbps)))
        gbps /= 2
    projected = {name: dict(curve).get(speed, shared) for name, speed in BUSES.items()}
    crossover = _crossover(replayer, curve, host_fps) if host_fps else None
    return BusModel(
        up,
        down,
        max(other * frame_ns, 1),
        (1 - busiest) * frame_ns,
        projected,
        tuple(sorted(curve, reverse=True)),
        crossover,
        host_fps,
        replayer,
    )


def _crossover(replayer: Replayer, curve: list[Point], host_fps: float) -> float | None:
    """The points that it tries are added to the curve."""
    fast = min((gbps for gbps, fps in curve if fps >= host_fps), default=None)
    if fast is None:
        return None
    slow = fast / 2
    for _ in range(_HALVINGS):
        middle = math.sqrt(fast * slow)
        curve.append((middle, replayer.fps_over(middle, middle)))
        fast, slow = (middle, slow) if curve[-1][1] >= host_fps else (fast, middle)
    return math.sqrt(fast * slow)
