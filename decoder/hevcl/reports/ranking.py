"""The figures of one stream under several settings, and which setting won."""

from dataclasses import dataclass, field

from hevcl.analysis.figures import offload_name
from hevcl.analysis.pairs import surely_faster
from hevcl.analysis.utilisation import BUS, POOLS
from hevcl.analysis.wording import mode_name
from hevcl.reports.profile import Profile

BY_HASHES, BY_THE_HOST = "the stream's picture hashes", "the host"
_LEAST_LEAD = 1.03  # a smaller one can be steady within a process, and turn round in the next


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
    def contenders(self) -> list[Entry]:
        """The settings that gave the right frames, if any did."""
        return [entry for entry in self.entries if entry.profile.run.md5 == self.md5] or list(self.entries)

    @property
    def host(self) -> Entry | None:
        """None if it was wrong, or in a file whose release did not rank it."""
        return next((entry for entry in self.contenders if not entry.profile.run.offload), None)

    @property
    def fastest(self) -> Entry:
        return max(self.contenders, key=lambda entry: entry.fps)

    @property
    def within_noise(self) -> list[Entry]:
        """The others, fastest first, that the fastest setting does not surely lead."""
        best = self.fastest
        tied = [entry for entry in self.contenders if entry is not best and not self.leads(best, entry)]
        return sorted(tied, key=lambda entry: -entry.fps)

    def leads(self, entry: Entry, other: Entry) -> bool:
        """Surely. A lead over one setting is a lead over all that are slower still."""
        field = [each.fps_repeats for each in self.contenders]
        between = [each for each in self.contenders if other.fps <= each.fps <= entry.fps / _LEAST_LEAD]
        return any(surely_faster(entry.fps_repeats, each.fps_repeats, field) for each in between)

    @property
    def disturbed(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.profile.load.is_disturbed]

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
    def model_checks(self) -> list[ModelCheck]:
        return list(self.checks)
