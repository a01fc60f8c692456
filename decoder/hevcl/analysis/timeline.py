"""What ran where and when. `study/recorder.py` fills a timeline, and all of `analysis` reads it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Where = Literal["host", "device", "bus"]

# parsing:    the entropy decoding threads
# submitting: the caller's thread and the device's submitter, a track each; never while they wait
# host:       the threads that run pixel stages which are not offloaded
Resource = Literal["parsing", "submitting", "host", "upload", "kernels", "download"]

_RESOURCES: dict[str, Resource] = {"entropy": "parsing", "upload": "upload", "download": "download"}
_RESOURCES |= dict.fromkeys(("demux", "headers", "submit"), "submitting")

COPYING_MODES = ("pinned", "copy")  # the transfer modes whose copies are explicit


class Span(NamedTuple):
    """One piece of work for one picture. Times are `time.perf_counter_ns`, for the device too."""

    stage: str  # demux, headers, entropy, submit, upload, download, rgb, or one of STAGES
    resource: Resource
    track: int  # which thread or queue of the resource
    picture: int  # in decoding order
    start_ns: int
    end_ns: int
    nbytes: int  # bus: really copied; demux and entropy: coded; pixel stages: least read plus written


class Task(NamedTuple):
    """Where a span stands among its picture's work. See `engine.records.SPAN`."""

    pipeline: int = 0
    step: int = 0
    row: int = 0
    need: int = 0


class Limits(NamedTuple):
    """What the engine allows one stream that has this many threads."""

    threads: int
    workspaces: int
    depth: int  # pictures that are started and not delivered
    # Saved files have these too. Only those of version 0.1 have values.
    burst: int = 0
    pictures_ahead: int = 0
    bytes_ahead: int = 0
    band_share: float = 0.0
    queued_downloads: int = 0


@dataclass
class Timeline:
    """The spans of a run, and how many threads each host resource had."""

    spans: list[Span] = field(default_factory=list)
    picture_types: dict[int, str] = field(default_factory=dict)  # picture to "I", "P" or "B"
    threads: dict[Resource, int] = field(default_factory=dict)
    # What the model needs. The first release did not record it.
    tasks: list[Task] = field(default_factory=list)  # one for each span
    # By picture and reference picture: for each CTB row, how many rows of the reference it needs.
    reads: dict[int, dict[int, list[int]]] = field(default_factory=dict)
    limits: list[Limits] = field(default_factory=list)  # of this run, and then with a thread a core
    pictures_a_pass: int = 1
    # The pictures that had no events. The times of their kernels and copies are estimates; see `sampling`.
    untimed: list[int] = field(default_factory=list)

    def measured(self, spans: Iterable[Span]) -> list[Span]:
        untimed = set(self.untimed)
        return [span for span in spans if span.picture not in untimed or where(span.resource) == "host"]


@dataclass(frozen=True, kw_only=True)
class Run:
    """One measured decode. Its repeats are one long run: frames add up, and picture numbers go on."""

    source: str
    device: str  # its name, or "host"
    offload: tuple[str, ...]
    transfer: str  # never "auto"; "none" with no device
    output: str
    threads: int
    frames: int
    start_ns: int
    end_ns: int
    timeline: Timeline
    md5: str | None = None
    damaged: int = 0  # frames
    bus: float | None = None  # GB/s, if it is emulated
    kernels: str | None = None  # their folder, if they are the user's
    cpu_ns: int | None = None  # that the process got
    copying_ns: int | None = None  # that copies really took
    runtime: Any = field(default=None, compare=False, repr=False)  # the device's Runtime

    @property
    def fps(self) -> float:
        return self.frames * 1e9 / max(self.end_ns - self.start_ns, 1)

    @property
    def cpu_s_per_frame(self) -> float | None:
        """The CPU time of the whole process, with the driver's threads."""
        return None if self.cpu_ns is None else self.cpu_ns / self.frames / 1e9


def resource_of(stage: str, *, on_device: bool) -> Resource:
    return _RESOURCES.get(stage, "kernels" if on_device else "host")


def where(resource: Resource) -> Where:
    if resource == "kernels":
        return "device"
    return "bus" if resource in ("upload", "download") else "host"
