"""What ran where and when. The decoder fills a timeline; `profiling` reads it."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

STAGES = ("transform", "inter", "intra", "deblock", "sao")

Where = Literal["host", "device", "bus"]

# parsing:    the entropy decoding threads
# submitting: the caller's thread, while it demuxes, reads headers and enqueues; never while it waits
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


def where(resource: Resource) -> Where:
    if resource == "kernels":
        return "device"
    return "bus" if resource in ("upload", "download") else "host"
