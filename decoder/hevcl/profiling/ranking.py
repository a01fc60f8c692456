"""The figures of one stream under several settings, and which setting won."""

from dataclasses import asdict, dataclass, field
from typing import Any

from hevcl.profiling.analysis import BUS, POOLS
from hevcl.profiling.figures import SCHEMA, offload_name
from hevcl.profiling.pairs import Ratio, paired_ratio
from hevcl.profiling.result import Profile
from hevcl.profiling.tables import mode_name

BY_HASHES, BY_THE_HOST = "the stream's picture hashes", "the host"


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
    """A run against its prediction from another: a slowed bus from a fast one, or else copy from pinned."""

    device: str
    offload: str
    predicted_fps: float
    measured_fps: float
    error: float  # as a share of the measured rate
    transfer: str = "copy"
    bus: float | None = None
    kernels: str | None = None


@dataclass(frozen=True)
class Truth:
    md5: str | None
    basis: str


@dataclass(frozen=True)
class Ranking:
    """What reports are made from. `Comparison` adds the writing of them."""

    entries: tuple[Entry, ...]
    unavailable: tuple[Unavailable, ...]
    truth: Truth
    checks: tuple[ModelCheck, ...] = field(default=(), repr=False)

    @property
    def source(self) -> str:
        return self.entries[0].profile.run.source

    @property
    def md5(self) -> str | None:
        """The right sum: that of the stream's picture hashes, or else the host's."""
        return self.truth.md5

    @property
    def differing(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.profile.run.md5 != self.md5]

    @property
    def identical(self) -> bool:
        """Whether every setting gave the right frames."""
        return not self.differing

    @property
    def fastest(self) -> Entry:
        """Of the settings that gave the right frames, if any did."""
        return max(self._contenders, key=lambda entry: entry.fps)

    @property
    def within_noise(self) -> list[Entry]:
        """The others, fastest first, that the fastest setting does not surely lead."""
        close = [e for e in self._contenders if e is not self.fastest and self._lead_over(e).low <= 1]
        return sorted(close, key=lambda entry: -entry.fps)

    @property
    def _contenders(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.profile.run.md5 == self.md5] or list(self.entries)

    def _lead_over(self, entry: Entry) -> Ratio:
        field = [each.fps_repeats for each in self._contenders]
        return paired_ratio(self.fastest.fps_repeats, entry.fps_repeats, field)

    @property
    def several_devices(self) -> bool:
        return len({entry.device for entry in self.entries if entry.profile.run.offload}) > 1

    def label(self, entry: Entry) -> str:
        run = entry.profile.run
        if not run.offload:
            return "offload none"
        setting = f"offload {offload_name(run.offload)} with {mode_name(run)}"
        return f"{setting} on {entry.device}" if self.several_devices else setting

    @property
    def verdict(self) -> str:
        if self.identical:
            return self._winner()
        wrong = f"Wrong by {self.truth.basis}: {'; '.join(map(self.label, self.differing))}."
        return wrong if len(self.differing) == len(self.entries) else f"{wrong} Of the rest: {self._winner()}"

    def _winner(self) -> str:
        best, close = self.fastest, self.within_noise
        named = f"{self.label(best)}, at {best.fps:.1f} fps"
        if len(self._contenders) == 1:
            return f"Only one setting ran: {named}." if self.identical else f"{named}."
        if len(best.fps_repeats) == 1:
            return f"The fastest was {named}, but one repeat cannot tell that from noise."
        if close:
            more = f" and {len(close) - 1} more" if len(close) > 1 else ""
            rivals = f"{self.label(close[0])} ({self._lead_over(close[0]).interval}){more}"
            return f"The fastest was {named}, but its lead over {rivals} is within the noise."
        second = max((entry for entry in self._contenders if entry is not best), key=lambda entry: entry.fps)
        lead = self._lead_over(second)
        return f"The best is {named}: {lead.value - 1:.0%} ({lead.interval}) ahead of {self.label(second)}."

    @property
    def model_checks(self) -> list[ModelCheck]:
        return list(self.checks)

    def to_json(self) -> dict[str, Any]:
        """Plain data. Each of `runs` is a profile without its timeline, and with its repeats."""
        index = {id(entry): position for position, entry in enumerate(self.entries)}
        return {
            "schema": SCHEMA,
            "runs": [
                entry.profile.to_json(timeline=False)
                | {
                    "label": self.label(entry),
                    "device_label": entry.device,
                    "fps_repeats": list(entry.fps_repeats),
                    "frame_ms": entry.frame_ms,
                }
                for entry in self.entries
            ],
            "truth": asdict(self.truth),
            "identical": self.identical,
            "fastest": index[id(self.fastest)],
            "within_noise": [index[id(entry)] for entry in self.within_noise],
            "verdict": self.verdict,
            "unavailable": [asdict(mode) for mode in self.unavailable],
            "model_checks": [asdict(check) for check in self.model_checks],
        }
