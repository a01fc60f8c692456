"""Names the bottleneck, from how busy each resource was and from the critical path."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from hevcl.analysis.timeline import Resource, Run
from hevcl.analysis.utilisation import (
    BUS,
    RESOURCE_NAMES,
    STAGE_ORDER,
    Hardware,
    Load,
    spans_by_resource,
    thread_count,
)

# A pipeline fills and drains, so even its narrowest part is idle for some of a run.
SATURATED = 0.8
_MOST_OF_THE_PATH = 0.5

# Besides one resource: both directions of the bus in turn, the CPU's cores as a whole, or nothing.
Limit = Resource | Literal["bus", "cores", "latency"]


@dataclass(frozen=True)
class Diagnosis:
    limit: Limit
    stage: str  # the largest stage of the limit, or of the critical path if nothing is saturated
    finding: str
    advice: str = "A profile of this setting alone says what to change."


def diagnose(run: Run, load: Load, machine: Hardware, path: dict[str, float]) -> Diagnosis:
    """`path` has the shares of the critical path, the largest first."""
    if not load.busy:
        return Diagnosis("latency", "demux", "No work was recorded.", "Profile a longer stream.")
    if not load.is_disturbed:
        return _limit(run, load, machine, path)
    top = max(load.busy, key=load.busy.__getitem__)
    finding = (
        f"This run was disturbed: other processes, or a quota, held the cores for {load.withheld:.0%} of the "
        "time that the decoder wanted them, so its stages look slower than they are. "
        f"The busiest resource was {_title(_largest_stage(run, top), top)}: "
        f"{_was_busy(run, top, load.busy[top])}."
    )
    return Diagnosis(top, _largest_stage(run, top), finding, "Profile again on an idle machine.")


def _limit(run: Run, load: Load, machine: Hardware, path: dict[str, float]) -> Diagnosis:
    busy = load.busy
    ranked = sorted(busy, key=busy.__getitem__, reverse=True)
    top = ranked[0]
    direction = max(BUS, key=lambda resource: busy.get(resource, 0))
    user = max(busy, key=lambda resource: busy[resource] * _cores_used(run, machine, resource))

    if top == "submitting" and busy[top] >= SATURATED and load.blocked >= busy[top] / 2:
        finding = (
            f"Transfers are the bottleneck: copies of pageable memory, mostly {direction}s, "
            f"held the submitting thread for {load.blocked:.0%} of the time."
        )
        return Diagnosis("bus", direction, finding)

    stage = _largest_stage(run, top)
    if busy[top] >= SATURATED:
        finding = f"The bottleneck is {_title(stage, top)}: {_was_busy(run, top, busy[top])}."
        if len(ranked) > 1 and busy[ranked[1]] >= SATURATED:
            finding += f" Besides, {_was_busy(run, ranked[1], busy[ranked[1]])}."
        return Diagnosis(top, stage, finding)

    if load.bus >= SATURATED:
        finding = (
            f"Transfers are the bottleneck: uploads and downloads in turn took {load.bus:.0%} of the time."
        )
        return Diagnosis("bus", direction, finding)

    if load.cores is not None and load.cores >= SATURATED:
        stage = _largest_stage(run, user)
        finding = (
            f"The bottleneck is the CPU: the stages share {_count(machine.cores or 1, 'core')}, "
            f"busy about {load.cores:.0%} of the time, and the largest user is {_title(stage, user)}."
        )
        return Diagnosis("cores", stage, finding)

    if load.workers >= SATURATED:
        pool: Resource = "host" if busy.get("host", 0) > busy.get("parsing", 0) else "parsing"
        stage = _largest_stage(run, pool)
        finding = (
            f"The bottleneck is the workers: parsing and the host's stages kept "
            f"{_count(run.threads, 'thread')} busy {load.workers:.0%} of the time, "
            f"and the largest user is {_title(stage, pool)}."
        )
        return Diagnosis(pool, stage, finding)

    if (on_the_bus := sum(path.get(way, 0) for way in BUS)) >= _MOST_OF_THE_PATH:
        finding = (
            "Transfers are the bottleneck: nothing is saturated, but pictures wait for them. "
            f"They are {on_the_bus:.0%} of the critical path."
        )
        return Diagnosis("bus", max(BUS, key=lambda way: path.get(way, 0)), finding)

    finding = "Nothing is saturated, so the limit is latency: stages and pictures wait for one another."
    if path:
        finding += (
            f" The critical path is {', '.join(f'{path[name]:.0%} {name}' for name in list(path)[:3])}."
        )
    return Diagnosis("latency", next((name for name in path if name in STAGE_ORDER), stage), finding)


def _largest_stage(run: Run, resource: Resource) -> str:
    times: Counter[str] = Counter()
    for span in spans_by_resource(run)[resource]:
        times[span.stage] += span.end_ns - span.start_ns
    return times.most_common(1)[0][0]


def _cores_used(run: Run, machine: Hardware, resource: Resource) -> int:
    if resource == "kernels":
        return (machine.cores or 1) if machine.device_is_cpu else 0
    return int(machine.device_is_cpu) if resource in BUS else thread_count(run, resource)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _title(stage: str, resource: Resource) -> str:
    if resource == "kernels":
        return f"the {stage} kernels"
    if resource == "host":
        return f"{stage} on the host"
    titles = {"entropy": "entropy decoding", "submit": "enqueueing", "demux": "demuxing"}
    return titles.get(stage, "header parsing" if stage == "headers" else stage)


def _was_busy(run: Run, resource: Resource, share: float) -> str:
    if resource in ("parsing", "host"):
        threads = thread_count(run, resource)
        subject = _count(threads, RESOURCE_NAMES[resource].removesuffix("s"))
        return f"{subject} {'was' if threads == 1 else 'were'} busy {share:.0%} of the time"
    if resource == "submitting":
        return f"the submitting thread was busy {share:.0%} of the time"
    return f"{resource.removesuffix('s')}s ran {share:.0%} of the time"
