"""Name the bottleneck from how busy each resource was, and say what to do about it."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from hevcl.profiling.analysis import BUS, RESOURCE_NAMES, Load, Machine, spans_by_resource, thread_count
from hevcl.profiling.timeline import Resource, Run
from hevcl.stages import STAGES

# A pipeline fills and drains, so even its narrowest part is idle for some of a run.
SATURATED = 0.8
# Where pictures wait for each other nothing saturates. The bus is the limit if most of that wait is its own.
_MOST_OF_THE_TIME, _CLEAR_LEAD = 0.5, 2
_SHORT_RUN = 200  # frames

# Besides one resource: both directions of the bus in turn, the CPU's cores as a whole, or nothing.
Limit = Resource | Literal["bus", "cores", "latency"]


@dataclass(frozen=True)
class Diagnosis:
    limit: Limit
    stage: str  # the largest stage of the limit, or of the busiest resource if nothing is saturated
    finding: str
    advice: str


def diagnose(run: Run, load: Load, machine: Machine) -> Diagnosis:
    if not load.busy:
        return Diagnosis("latency", "demux", "No work was recorded.", "Profile a longer stream.")
    busy = load.busy
    ranked = sorted(busy, key=busy.__getitem__, reverse=True)
    top = ranked[0]
    direction = max(BUS, key=lambda resource: busy.get(resource, 0))

    if top == "submitting" and busy[top] >= SATURATED and load.blocked >= busy[top] / 2:
        finding = (
            f"Transfers are the bottleneck: copies of pageable memory, mostly {direction}s, "
            f"held the submitting thread for {load.blocked:.0%} of the time."
        )
        return Diagnosis("bus", direction, finding, _advice(run, machine, direction, direction))

    stage = _largest_stage(run, top)
    if busy[top] >= SATURATED:
        finding = f"The bottleneck is {_title(stage, top)}: {_was_busy(run, top, busy[top])}."
        if len(ranked) > 1 and busy[ranked[1]] >= SATURATED:
            finding += f" Relieving it alone gains little, as {_was_busy(run, ranked[1], busy[ranked[1]])}."
        return Diagnosis(top, stage, finding, _advice(run, machine, top, stage))

    if load.bus >= SATURATED:
        finding = (
            f"Transfers are the bottleneck: uploads and downloads in turn took {load.bus:.0%} of the time."
        )
        return Diagnosis("bus", direction, finding, _advice(run, machine, direction, direction))

    if load.cores is not None and load.cores >= SATURATED:
        user = max(busy, key=lambda resource: busy[resource] * _cores_used(run, machine, resource))
        stage = _largest_stage(run, user)
        finding = (
            f"The bottleneck is the CPU: the stages share {_count(machine.cores or 1, 'core')}, "
            f"busy about {load.cores:.0%} of the time, and the largest user is {_title(stage, user)}."
        )
        advice = (
            "More threads will not help; move stages to a GPU (--device gpu --offload all), or add cores."
        )
        return Diagnosis("cores", stage, finding, advice)

    others = max([load.cores or 0, *(share for resource, share in busy.items() if resource not in BUS)])
    if load.bus >= max(_MOST_OF_THE_TIME, _CLEAR_LEAD * others):
        finding = (
            f"Transfers are the bottleneck: pictures wait for them. One was under way {load.bus:.0%} of "
            f"the time, and nothing else was busy more than {others:.0%}."
        )
        return Diagnosis("bus", direction, finding, _advice(run, machine, direction, direction))

    finding = (
        "Nothing is saturated, so the limit is latency: stages and pictures wait for one another. "
        f"Even as the busiest resource, {_was_busy(run, top, busy[top])}, mainly with {stage}."
    )
    advice = "Pictures that depend on each other cannot overlap; several streams at once would fill the gaps."
    if 0 < len(run.offload) < len(STAGES):
        advice = "With --offload all, a picture no longer waits for trips to the device and back."
    if run.frames < _SHORT_RUN:
        advice += " A run this short also spends much of its time starting and draining."
    return Diagnosis("latency", stage, finding, advice)


def _largest_stage(run: Run, resource: Resource) -> str:
    times: Counter[str] = Counter()
    for span in spans_by_resource(run)[resource]:
        times[span.stage] += span.end_ns - span.start_ns
    return times.most_common(1)[0][0]


def _cores_used(run: Run, machine: Machine, resource: Resource) -> int:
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


def _advice(run: Run, machine: Machine, resource: Resource, stage: str) -> str:
    if resource in BUS:
        return _transfer_advice(run, machine, resource)
    if resource == "submitting":
        return "One thread pays that for each picture: decode several streams in separate processes."
    if resource == "kernels":
        if machine.device_is_cpu:
            return (
                "This device is the CPU, so kernels and parsing share the cores and more threads will not "
                "help. Use a GPU (--device gpu), or see whether --offload none is faster."
            )
        if run.transfer == "direct":
            return "With direct, kernels read and write across the bus: use --transfer pinned."
        return (
            f"Keep {stage} on the host if cores are idle (hevcl compare tries that), or use a faster device."
        )
    spare_cores = machine.cores is None or thread_count(run, resource) < machine.cores
    if resource == "host":
        offload = f"Offload {stage} (--offload all)"
        if machine.device_is_cpu:
            offload += " to a GPU, as this device shares the same cores"
        return f"{offload}, or raise --threads." if spare_cores else f"{offload}."
    if spare_cores:
        shared = ", though kernels share the cores on this device" if machine.device_is_cpu else ""
        return f"Raise --threads{shared}. Faster kernels or transfers would change little."
    if machine.device_is_cpu:
        return "Kernels share the cores with parsing on this device: a GPU (--device gpu) would free them."
    return "Every core already parses, so only more cores or a lower bit rate will help."


def _transfer_advice(run: Run, machine: Machine, direction: Resource) -> str:
    steps = []
    if machine.device_is_cpu and run.transfer in ("copy", "pinned"):
        steps.append("use --transfer zero-copy, as this device shares the host's memory")
    elif run.transfer == "copy":
        steps.append("use --transfer pinned, whose copies are faster and overlap other work")
    elif machine.sharing == "hidden copy":
        steps.append(f"use --transfer pinned, as the driver copies {run.transfer} memory anyway")
    if len(run.offload) < len(STAGES):
        steps.append("use --offload all, which keeps pictures on the device between stages")
    if direction == "download" and run.output != "device":
        steps.append("leave frames on the device (--output device) if they are used there")
    sentence = "; ".join(steps) or "only a faster bus or shared memory will help"
    return f"{sentence[0].upper()}{sentence[1:]}."
