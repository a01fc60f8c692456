"""What each picture of a run cost, apart from when it was done: the model's input, as measured."""

from typing import Any

import numpy as np

from hevcl.analysis.timeline import Run, Span, Task
from hevcl.analysis.utilisation import BUS, POOLS, Hardware, copies_are_staged
from hevcl.model.forecast import COPIES, ByPicture, Conditions, Costs
from hevcl.stages import STAGES
from hevcl.stages.order import OUTPUT

_ACTIVITIES = "demux", "caller", "entropy", "submit", *STAGES, *COPIES
_COPY_LATENCY_NS = 10_000  # at most


def measured_costs(run: Run, hardware: Hardware) -> tuple[Costs, Conditions]:
    """The costs of the pictures of one pass, as the mean of all passes. The hand-over is not among them."""
    line, is_cpu = run.timeline, hardware.device_is_cpu
    count, cores = line.pictures_a_pass, hardware.cores or run.threads
    kinds = np.array(
        [_ACTIVITIES.index(_activity(*each, run)) for each in zip(line.spans, line.tasks, strict=True)]
    )
    pictures, starts, ends, nbytes = np.array([span[3:] for span in line.spans], np.int64).T
    passes = np.maximum(np.bincount(np.unique(pictures) % count, minlength=count), 1)

    def by_activity(amounts: Any) -> dict[str, ByPicture]:
        sums = np.zeros((len(_ACTIVITIES), count))
        np.add.at(sums, (kinds, pictures % count), amounts)
        return dict(zip(_ACTIVITIES, sums / passes, strict=True))

    ns, elapsed = by_activity(unshared_times(run, hardware)), by_activity(np.maximum(ends - starts, 0))
    device_ns = sum((ns[stage] for stage in run.offload), np.zeros(count))
    is_staged = copies_are_staged(run.transfer, is_cpu, run.bus)
    if not is_cpu:
        ns |= {name: elapsed[name] for name in (*run.offload, *(() if is_staged else COPIES))}
    elif run.cpu_ns and device_ns.any():  # a kernel's events do not tell how many cores it kept busy
        others = sum(each.mean() for name, each in ns.items() if name not in run.offload)
        device_ns *= np.clip((run.cpu_ns / passes.sum() - others) / cores / device_ns.mean(), 1 / cores, 2)

    copied = by_activity(nbytes)
    is_copy = np.isin(kinds, [_ACTIVITIES.index(name) for name in COPIES])
    latency = by_activity(np.min((ends - starts)[is_copy], initial=_COPY_LATENCY_NS).clip(0))
    gbps = []
    for names in COPIES[:1], COPIES[1:]:
        moving = 0.0
        for name in names:
            overhead = np.where(copied[name], np.minimum(latency[name], ns[name]), ns[name])
            moving, ns[name] = moving + (ns[name] - overhead).sum(), overhead
        gbps.append(float(sum(copied[name].sum() for name in names) / max(moving, 1)) or np.inf)

    reads = [line.reads.get(number, {}) for number in range(count)]
    rows = max((len(each) for own in reads for each in own.values()), default=run.threads)
    costs = Costs(run.offload, ns, device_ns, {name: copied[name] for name in COPIES}, reads, rows)
    limits = line.limits[0]
    return costs, Conditions(
        run.threads, cores, limits.workspaces, limits.depth, is_cpu, (gbps[0], gbps[1]), None, is_staged
    )


def _activity(span: Span, task: Task, run: Run) -> str:
    if span.stage == "download" and task.need == OUTPUT and "inter" in run.offload:
        return "output"
    if span.stage == "headers" or (span.stage == "submit" and not span.track):
        return "caller"
    return span.stage if span.stage in _ACTIVITIES else STAGES[-1]


def unshared_times(run: Run, hardware: Hardware) -> list[float]:
    """A span lasts longer when others share its cores or device. This is each one's time alone."""
    spans, cores = run.timeline.spans, hardware.cores or run.threads
    resources, starts, ends, nbytes = (
        np.array([getattr(span, name) for span in spans])
        for name in ("resource", "start_ns", "end_ns", "nbytes")
    )
    edges, places = np.unique([starts, np.maximum(ends, starts)], return_inverse=True)
    first, last = places.reshape(2, -1)

    def running(chosen: Any) -> Any:
        begun, ended = (np.bincount(each[chosen], minlength=len(edges)) for each in (first, last))
        return (begun - ended).cumsum()[:-1]

    def spent(pace: Any) -> Any:
        done = np.concatenate([[0], (np.diff(edges) * pace).cumsum()])
        return done[last] - done[first]

    is_kernel, is_copy = resources == "kernels", np.isin(resources, BUS)
    kernels, wanted = running(is_kernel), running(np.isin(resources, POOLS))
    if hardware.device_is_cpu:
        wanted += cores * (kernels > 0) + (0 if run.bus else running(is_copy))
    pace = cores / np.maximum(wanted, cores)
    times = np.where(
        is_kernel, spent((pace if hardware.device_is_cpu else 1) / np.maximum(kernels, 1)), spent(pace)
    )
    if copies_are_staged(run.transfer, hardware.device_is_cpu, run.bus):
        times = np.where(is_copy, spent(1 / np.maximum(running(is_copy), 1)), times)
    if run.bus:
        times[is_copy] = nbytes[is_copy] * (run.copying_ns or 0) / max(nbytes[is_copy].sum(), 1)
    return list(times.tolist())
