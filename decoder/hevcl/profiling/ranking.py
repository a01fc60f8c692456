"""The figures of one stream under several settings, and which setting won."""

import math
from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any

from hevcl.profiling.analysis import BUS, POOLS
from hevcl.profiling.figures import SCHEMA, offload_name
from hevcl.profiling.result import Profile


@dataclass(frozen=True)
class Entry:
    """One setting: the profile of its median repeat, and the frame rate of every repeat."""

    device: str  # the name, made unique among the devices compared
    profile: Profile = field(repr=False)
    fps_repeats: tuple[float, ...]

    @property
    def fps(self) -> float:
        return self.profile.fps

    @property
    def frame_ms(self) -> dict[str, float]:
        """How long a frame kept each kind of resource busy. A pool's time is divided among its threads."""
        busy, frame = self.profile.load.busy, 1e3 / self.fps if self.fps else 0
        kinds = {"host": POOLS, "transfer": BUS, "kernel": ("kernels",)}
        return {kind: frame * sum(busy[r] for r in busy if r in own) for kind, own in kinds.items()}


@dataclass(frozen=True)
class Unavailable:
    device: str
    transfer: str
    reason: str


@dataclass(frozen=True)
class ModelCheck:
    """The bus model of a pinned run, given the speeds that copy reached, against the copy run."""

    device: str
    offload: str
    predicted_fps: float
    measured_fps: float
    error: float  # as a share of the measured rate


@dataclass(frozen=True)
class Ranking:
    """What reports are made from. `Comparison` adds the writing of them."""

    entries: tuple[Entry, ...]
    unavailable: tuple[Unavailable, ...] = ()

    @property
    def source(self) -> str:
        return self.entries[0].profile.run.source

    @property
    def md5(self) -> str | None:
        """The sum that most settings gave."""
        return Counter(entry.profile.run.md5 for entry in self.entries).most_common(1)[0][0]

    @property
    def differing(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.profile.run.md5 != self.md5]

    @property
    def identical(self) -> bool:
        return not self.differing

    @property
    def fastest(self) -> Entry:
        return max(self.entries, key=lambda entry: entry.fps)

    @property
    def within_noise(self) -> list[Entry]:
        """The others, fastest first, whose best repeat reached the fastest setting's worst."""
        best = self.fastest
        close = [e for e in self.entries if e is not best and max(e.fps_repeats) >= min(best.fps_repeats)]
        return sorted(close, key=lambda entry: -entry.fps)

    @property
    def several_devices(self) -> bool:
        return len({entry.device for entry in self.entries if entry.profile.run.offload}) > 1

    def label(self, entry: Entry) -> str:
        run = entry.profile.run
        if not run.offload:
            return "offload none"
        setting = f"offload {offload_name(run.offload)} with {run.transfer}"
        return f"{setting} on {entry.device}" if self.several_devices else setting

    @property
    def verdict(self) -> str:
        if not self.identical:
            wrong = "; ".join(self.label(entry) for entry in self.differing)
            return f"The outputs are not identical. These differ from the rest: {wrong}."
        best, close = self.fastest, self.within_noise
        named = f"{self.label(best)}, at {best.fps:.1f} fps"
        if len(self.entries) == 1:
            return f"Only one setting ran: {named}."
        if len(best.fps_repeats) == 1:
            return f"The fastest was {named}, but one repeat cannot tell that from noise."
        if close:
            more = f" and {len(close) - 1} more" if len(close) > 1 else ""
            rivals = f"{self.label(close[0])}{more}"
            return f"The fastest was {named}, but its lead over {rivals} is within the noise."
        second = max((entry for entry in self.entries if entry is not best), key=lambda entry: entry.fps)
        return f"The best is {named}: {best.fps / second.fps - 1:.0%} ahead of {self.label(second)}."

    @property
    def model_checks(self) -> list[ModelCheck]:
        found = {(e.device, e.profile.run.offload, e.profile.run.transfer): e.profile for e in self.entries}
        checks = []
        for (device, offload, transfer), pinned in found.items():
            copy = found.get((device, offload, "copy"))
            if transfer == "pinned" and copy is not None and pinned.model is not None:
                predicted = pinned.predict_fps(*(copy.stages[way].gbps or math.inf for way in BUS))
                checks.append(
                    ModelCheck(device, offload_name(offload), predicted, copy.fps, predicted / copy.fps - 1)
                )
        return checks

    def to_json(self) -> dict[str, Any]:
        """Plain data. Each of `runs` is a profile without its timeline, and with its repeats."""
        index = {id(entry): position for position, entry in enumerate(self.entries)}
        return {
            "schema": SCHEMA,
            "runs": [
                entry.profile.to_json(timeline=False)
                | {
                    "label": self.label(entry),
                    "fps_repeats": list(entry.fps_repeats),
                    "frame_ms": entry.frame_ms,
                }
                for entry in self.entries
            ],
            "identical": self.identical,
            "fastest": index[id(self.fastest)],
            "within_noise": [index[id(entry)] for entry in self.within_noise],
            "verdict": self.verdict,
            "unavailable": [asdict(mode) for mode in self.unavailable],
            "model_checks": [asdict(check) for check in self.model_checks],
        }
