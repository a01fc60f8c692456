"""What ran where and when. The decoder fills a timeline; `profiling` reads it."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Where = Literal["host", "device", "bus"]

# parsing:    the entropy decoding threads
# submitting: the caller's thread and the device's submitter, a track each; never while they wait
# host:       the threads that run pixel stages which are not offloaded
Resource = Literal["parsing", "submitting", "host", "upload", "kernels", "download"]


class Span(NamedTuple):
    """One piece of work for one picture. Times are `time.perf_counter_ns`, for the device too."""

    stage: str  # demux, headers, entropy, submit, upload, download, rgb, or one of STAGES
    resource: Resource
    track: int  # which thread or queue of the resource
    picture: int  # in decoding order
    start_ns: int
    end_ns: int
    nbytes: int  # bus: really copied; demux and entropy: coded; pixel stages: least read plus written


@dataclass
class Timeline:
    """The spans of a run, and how many threads each host resource had."""

    spans: list[Span] = field(default_factory=list)
    picture_types: dict[int, str] = field(default_factory=dict)  # picture to "I", "P" or "B"
    threads: dict[Resource, int] = field(default_factory=dict)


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
    runtime: Any = field(default=None, compare=False, repr=False)  # the device's Runtime


def where(resource: Resource) -> Where:
    if resource == "kernels":
        return "device"
    return "bus" if resource in ("upload", "download") else "host"
