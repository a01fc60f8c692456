"""The result of `hevcl.predict`."""

import math
from dataclasses import dataclass
from typing import Any

from hevcl.analysis.figures import SCHEMA
from hevcl.model.choice import LEAST_GAIN
from hevcl.model.machine import Machine


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """What a model expects of a long run; nothing here is measured. The dicts are by offload set.

    Attributes:
        fps: Frames a second, delivered to host memory.
        limit: What holds each back: cores, caller, submitting, kernels, upload, download, bus or latency.
        crossover_gbps: The bus speed below which a set loses to the host. None if it does at any speed.
        best: The fastest set, or "none" if no other gains 5% on that.
        pictures: How many were parsed for it.
    """

    source: str
    machine: Machine
    threads: int
    transfer: str  # "none" without a device
    bus: float | None
    pictures: int
    fps: dict[str, float]
    limit: dict[str, str]
    crossover_gbps: dict[str, float | None]

    @property
    def best(self) -> str:
        return max(self.fps, key=lambda name: self.fps[name] * (LEAST_GAIN if name == "none" else 1))

    def to_json(self) -> dict[str, Any]:
        """Plain data, with the machine's name in place of its prices. A `bus` of shared memory is "inf"."""
        bus = "inf" if self.bus == math.inf else self.bus
        return {"schema": SCHEMA} | vars(self) | {"machine": self.machine.name, "bus": bus, "best": self.best}
