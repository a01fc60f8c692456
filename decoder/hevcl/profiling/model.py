"""A model of the frame rate over other buses.

The resources overlap, and the two directions of the bus are independent, so a frame takes as long as
the busiest of them, plus the waiting that was measured. It holds all else fixed: it misses a copy that
blocks a thread, and one that the next picture must wait for.
"""

import math
from dataclasses import dataclass

from hevcl.errors import UsageError
from hevcl.profiling.analysis import BUS, Load, wall_ns
from hevcl.profiling.timeline import Run

# What pinned copies reach over 16 lanes: four fifths of the signalling rate.
BUSES = {"PCIe 3": 12.5, "PCIe 4": 25.0, "PCIe 5": 50.0, "shared memory": math.inf}


@dataclass(frozen=True)
class BusModel:
    """All for one frame. Bytes over nanoseconds are GB/s."""

    upload_bytes: float
    download_bytes: float
    other_ns: float  # the busiest resource besides the bus
    waiting_ns: float

    def predict_fps(self, upload_gbps: float, download_gbps: float) -> float:
        if not (upload_gbps > 0 and download_gbps > 0):
            raise UsageError("a bus speed must be above 0 GB/s")
        slowest = max(self.other_ns, self.upload_bytes / upload_gbps, self.download_bytes / download_gbps)
        return 1e9 / (slowest + self.waiting_ns)

    @property
    def break_even_gbps(self) -> float:
        """The speed below which the bus is the busiest resource."""
        return max(self.upload_bytes, self.download_bytes) / self.other_ns

    @property
    def projected_fps(self) -> dict[str, float]:
        return {name: self.predict_fps(gbps, gbps) for name, gbps in BUSES.items()}


def traffic_of(run: Run) -> tuple[float, float]:
    """The bytes uploaded and downloaded for a frame."""
    up, down = (sum(s.nbytes for s in run.timeline.spans if s.resource == direction) for direction in BUS)
    return up / max(run.frames, 1), down / max(run.frames, 1)


def fit(run: Run, load: Load, traffic: tuple[float, float]) -> BusModel | None:
    """None if nothing would cross a bus."""
    if not run.frames or not any(traffic):
        return None
    frame_ns = wall_ns(run) / run.frames
    others = {resource: share for resource, share in load.busy.items() if resource not in BUS}
    others["submitting"] = others.get("submitting", 0) - load.blocked
    other = max(*others.values(), load.cores or 0)
    busiest = max(other, *(load.busy.get(direction, 0) for direction in BUS))
    return BusModel(*traffic, other_ns=max(other * frame_ns, 1), waiting_ns=(1 - busiest) * frame_ns)
