"""The figures of a run: each stage's time and bytes, and how busy each resource was."""

import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from hevcl.analysis.intervals import clipped, merged, overlap_ns, summed_ns, union_ns
from hevcl.analysis.sampling import spread_of_mean
from hevcl.analysis.timeline import Resource, Run, Span, Where, where
from hevcl.stages import STAGES

POOLS: tuple[Resource, ...] = ("submitting", "parsing", "host")
BUS: tuple[Resource, ...] = ("upload", "download")
RESOURCES: tuple[Resource, ...] = (*POOLS, "upload", "kernels", "download")
RESOURCE_NAMES: dict[Resource, str] = {
    "submitting": "submitting thread",
    "parsing": "parsing threads",
    "host": "host stage threads",
    "upload": "upload",
    "kernels": "kernels",
    "download": "download",
}

HELD = 0.2  # of the time that the decoder wanted on the cores: if it lost more, the figures are not its own
_LEAST_WITHHELD_NS = 30_000_000  # some systems count a process's time in ticks of 10 ms

_SLOWEST = 5  # pictures that are listed

STAGE_ORDER = ("demux", "headers", "entropy", "submit", "upload", *STAGES, "rgb", "download")


@dataclass(frozen=True, kw_only=True)
class Hardware:
    """What a timeline does not tell of where it was made. None is unknown."""

    cores: int | None = None
    device_is_cpu: bool = False
    sharing: str | None = None  # what the probe found for the transfer mode
    memory_gbps: float | None = None
    upload_gbps: float | None = None
    download_gbps: float | None = None
    ceiling_spread: float | None = None  # see `opencl.rates`

    @property
    def copies_nothing(self) -> bool:
        return self.sharing in ("shared", "remote")


@dataclass(frozen=True)
class FrameTimes:
    """Milliseconds a picture. A picture that skips the stage counts as 0, so means add up."""

    mean: float
    median: float
    p95: float


@dataclass(frozen=True)
class StageFigures:
    where: Where
    busy_ms: float
    bytes: int
    gbps: float | None  # while it ran
    ceiling_gbps: float | None
    frame_ms: FrameTimes
    frame_ms_by_type: dict[str, FrameTimes]
    spread: float | None = None  # of the mean, if it is estimated from the pictures that had events


@dataclass(frozen=True)
class SlowPicture:
    """Times are the work that it took, by the median of the passes."""

    picture: int  # in decoding order
    type: str
    bytes: int  # coded
    ms: float
    stage: str  # that took longest
    stage_ms: float


@dataclass(frozen=True)
class Load:
    """Shares of the wall time, from 0 to 1."""

    busy: dict[Resource, float]
    bus: float  # upload or download
    blocked: float  # the submitting thread, inside a copy of pageable memory
    cores: float | None  # all that ran on the CPU's cores, about
    withheld: float | None = None  # of the time that the decoder wanted on the cores, what it did not get

    @property
    def is_disturbed(self) -> bool:
        return (self.withheld or 0) >= HELD

    @property
    def workers(self) -> float:
        """How busy the workers were. They both parse and run the host's stages."""
        return min(self.busy.get("parsing", 0) + self.busy.get("host", 0), 1.0)


def copies_are_staged(transfer: str, device_is_cpu: bool, bus: float | None = None) -> bool:
    """See `staging`. The driver does that for one copy at a time. An emulated bus's times replace it."""
    return transfer == "copy" and not (device_is_cpu or bus)


def wall_ns(run: Run) -> int:
    return max(run.end_ns - run.start_ns, 1)


def spans_by_resource(run: Run) -> dict[Resource, list[Span]]:
    """The spans within the run, for the resources that have any."""
    found: dict[Resource, list[Span]] = {resource: [] for resource in RESOURCES}
    for span in clipped(run.timeline.spans, run.start_ns, run.end_ns):
        found[span.resource].append(span)
    return {resource: spans for resource, spans in found.items() if spans}


def thread_count(run: Run, resource: Resource) -> int:
    stated = run.timeline.threads.get(resource)
    return stated or len({span.track for span in run.timeline.spans if span.resource == resource}) or 1


def pace_setting(resource: Resource, spans: list[Span]) -> list[Span]:
    """The caller's thread and the submitter work in series, so only the busier one counts."""
    if resource != "submitting":
        return spans
    tracks = {span.track for span in spans}
    return max(([span for span in spans if span.track == track] for track in tracks), key=summed_ns)


def measure_load(run: Run, machine: Hardware) -> Load:
    wall, spans = wall_ns(run), spans_by_resource(run)
    busy = {
        resource: min(summed_ns(pace_setting(resource, own)) / thread_count(run, resource) / wall, 1.0)
        if resource in POOLS
        else union_ns(own) / wall
        for resource, own in spans.items()
    }
    transfers = spans.get("upload", []) + spans.get("download", [])
    blocked = 0.0
    if copies_are_staged(run.transfer, machine.device_is_cpu):  # some drivers do that within the call
        submits = [span for span in spans.get("submitting", []) if span.stage == "submit"]
        blocked = overlap_ns(submits, transfers) / wall
    cores = None
    if machine.cores:
        core_ns: float = sum(summed_ns(spans.get(resource, [])) for resource in POOLS)
        if machine.device_is_cpu:  # a kernel spreads over all cores; a copy takes one
            core_ns += busy.get("kernels", 0) * wall * machine.cores
            core_ns += run.copying_ns or 0 if run.bus else summed_ns(transfers)
        cores = min(core_ns / machine.cores / wall, 1.0)
    return Load(busy, union_ns(transfers) / wall, blocked, cores, _withheld(run, machine, spans))


def _withheld(run: Run, machine: Hardware, spans: dict[Resource, list[Span]]) -> float | None:
    """A span lasts on while its thread waits for a core, and the process's CPU time does not."""
    if run.cpu_ns is None or not machine.cores:
        return None
    stretches = [(span.start_ns, span.end_ns) for resource in POOLS for span in spans.get(resource, [])]
    if machine.device_is_cpu:  # kernels want at least one core
        stretches += merged(spans.get("kernels", []))
    moments = np.array(stretches).ravel()
    order = moments.argsort(kind="stable")
    running = np.where(order % 2, -1, 1).cumsum()[:-1]
    wanted = float((np.diff(moments[order]) * np.minimum(running, machine.cores)).sum())
    return 1 - run.cpu_ns / wanted if wanted - run.cpu_ns > _LEAST_WITHHELD_NS else 0.0


def stage_figures(run: Run, machine: Hardware) -> dict[str, StageFigures]:
    """The usual stages, even those that never ran, and any others that did."""
    by_stage: dict[str, list[Span]] = defaultdict(list)
    for spans in spans_by_resource(run).values():
        for span in spans:
            by_stage[span.stage].append(span)
    types = run.timeline.picture_types
    pictures = sorted({span.picture for spans in by_stage.values() for span in spans})
    kinds = np.array([types.get(picture, "") for picture in pictures], str)
    is_timed = ~np.isin(pictures, run.timeline.untimed)
    names = [name for name in STAGE_ORDER if name in by_stage or name not in ("submit", "rgb")]
    figures = {}
    for name in names + sorted(by_stage.keys() - set(names)):
        spans = by_stage.get(name, [])
        place = _place(run, name, spans)
        times: Counter[int] = Counter()
        for span in spans:
            times[span.picture] += span.end_ns - span.start_ns
        ms = np.array([times[picture] for picture in pictures]) / 1e6
        nbytes = int(sum(span.nbytes for span in spans))
        # Queues share one bus and one memory, so their rate is a joint one; on the host it is a thread's.
        active = summed_ns(spans) if place == "host" else union_ns(spans)
        ceilings = {"upload": machine.upload_gbps, "download": machine.download_gbps}
        figures[name] = StageFigures(
            where=place,
            busy_ms=summed_ns(spans) / 1e6,
            bytes=nbytes,
            gbps=nbytes / active if nbytes and active else None,
            ceiling_gbps=machine.memory_gbps if place == "device" else ceilings.get(name),
            frame_ms=_frame_times(ms),
            frame_ms_by_type={kind: _frame_times(ms[kinds == kind]) for kind in "IPB" if kind in kinds},
            spread=None if place == "host" or is_timed.all() else spread_of_mean(ms, kinds, is_timed),
        )
    return figures


def slowest_pictures(run: Run) -> tuple[SlowPicture, ...]:
    """A pass in which a picture had events counts before those in which it had none."""
    line, times, coded = run.timeline, defaultdict[int, Counter[str]](Counter), Counter[int]()
    for span in line.spans:
        times[span.picture][span.stage] += span.end_ns - span.start_ns
        if span.stage == "entropy":
            coded[span.picture] += span.nbytes
    passes, untimed, found = defaultdict(list), set(line.untimed), []
    for number in line.picture_types:
        passes[number % line.pictures_a_pass].append(number)
    for picture, numbers in passes.items():
        numbers = [number for number in numbers if number not in untimed] or numbers
        stages = {stage for number in numbers for stage in times[number]}
        ms = {stage: statistics.median(times[number][stage] for number in numbers) / 1e6 for stage in stages}
        stage, kind = max(sorted(ms), key=ms.__getitem__), line.picture_types[numbers[0]]
        found.append(SlowPicture(picture, kind, coded[numbers[0]], sum(ms.values()), stage, ms[stage]))
    return tuple(sorted(found, key=lambda each: -each.ms)[:_SLOWEST])


def _place(run: Run, name: str, spans: list[Span]) -> Where:
    if spans:
        places: Counter[Where] = Counter()
        for span in spans:
            places[where(span.resource)] += span.end_ns - span.start_ns
        return places.most_common(1)[0][0]
    if name in BUS:
        return "bus"
    return "device" if name in run.offload else "host"


def _frame_times(ms: np.ndarray) -> FrameTimes:
    if not ms.size:
        return FrameTimes(0.0, 0.0, 0.0)
    return FrameTimes(float(ms.mean()), float(np.median(ms)), float(np.percentile(ms, 95)))
