"""The placement that should finish a job first, beside the other jobs that the process is at."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hevcl.engine.settings import Settings
from hevcl.model.forecast import NORM, forecast
from hevcl.model.jobs import Job, Kind, Use, typical_workload
from hevcl.model.machine import Machine
from hevcl.model.pricing import MAIN_SETS, conditions_on, priced
from hevcl.stages import STAGES
from hevcl.stages.device.bundle_launches import fits_a_bundle

_SHARED = "cores", "caller", "submitting", "kernels", "upload", "download", "bus"  # the GIL joins the callers
_SUBMITTER = _SHARED.index("submitting")
LEAST_GAIN = 1.05  # less is within the model's error
_ROUNDS = 24


class Demand(NamedTuple):
    """What one job takes of each resource under one placement, in nanoseconds a picture."""

    shared_ns: tuple[float, ...]  # by _SHARED
    latency_ns: float
    alone_ns: float
    host_ns: float  # alone on the host: the worth of a picture, beside those of other jobs
    bundled_ns: float | None  # of the submitter, if it can go in bundles


class Choice(NamedTuple):
    offload: tuple[str, ...]
    reason: str
    demand: Demand | None = None
    forgone_s: float = 0  # that a device would have saved, had it been started
    holds_below: float = math.inf  # pictures; a job that grows to so many should choose again


def demands_of(kind: Kind, machine: Machine, threads: int, use: Use) -> list[Demand]:
    """A job's demand under each of MAIN_SETS."""
    workload, demands = typical_workload(kind), list[Demand]()
    threads = min(threads, machine.cores)
    for offload in MAIN_SETS:
        conditions = conditions_on(machine, kind.layout, offload, threads)
        conditions = conditions._replace(downloads_frames=not use.conversions)
        own, crowded = (priced(workload, machine, offload, each) for each in (threads, machine.cores))
        for costs in own, crowded:
            costs.ns["caller"] += _use_ns(use, kind, machine, offload)
        alone = forecast(own, conditions)
        bounds = forecast(crowded, conditions._replace(threads=machine.cores)).bounds
        shared = tuple(bounds.get(name, 0) * (bool(offload) or name != "submitting") for name in _SHARED)
        is_bundled = offload == STAGES and fits_a_bundle(kind.layout)
        bundled_ns = machine.device.bundled_submit_ns if machine.device and is_bundled else None
        host_ns = demands[0].host_ns if demands else alone.picture_ns
        demands.append(Demand(shared, bounds["latency"], alone.picture_ns, host_ns, bundled_ns))
    return demands


def _use_ns(use: Use, kind: Kind, machine: Machine, offload: tuple[str, ...]) -> float:
    """The host converts a sample in about the time that it takes to predict one through a filter."""
    prices = machine.host.narrow["inter"]
    sample_ns = prices.get("predicted_samples", 0) + prices.get("filtered_samples", 0)
    conversion_ns = 0 if STAGES[-1] in offload else sample_ns * kind.layout.samples
    return use.conversions * conversion_ns + use.openings * machine.overheads.open_ns


def choose(
    job: Job, demands: list[Demand], machine: Machine, others: Sequence[Demand], start_s: float
) -> Choice:
    """`start_s` is what the device's start would cost now."""
    assert machine.device
    rates = _rates_beside(demands, others)
    best = max(range(1, len(rates)), key=rates.__getitem__)
    name, beside = "all stages" if MAIN_SETS[best] == STAGES else " and ".join(MAIN_SETS[best]), len(others)
    figures = f"about {rates[0]:,.0f} fps on the host, and {rates[best]:,.0f} with {name} on the device"
    figures += f", beside {beside} other video{'s' * (beside > 1)}" * bool(beside)
    if rates[best] < LEAST_GAIN * rates[0]:
        return Choice((), f"the device gains nothing: {figures}", demands[0])

    frame_bytes, saved_s = job.kind.layout.nbytes, 1 / rates[0] - 1 / rates[best]
    open_s = max(machine.device.whole.open_s(frame_bytes) - machine.overheads.open_s(frame_bytes), 0)
    pays_from = (start_s + open_s) / saved_s
    if job.pictures >= pays_from:
        return Choice(MAIN_SETS[best], figures, demands[best])
    reason = (
        f"the job is short: the device would save {job.pictures * saved_s:.2f} s on about "
        f"{job.pictures:,.0f} pictures, and take {start_s + open_s:.2f} s to start"
    )
    return Choice((), reason, demands[0], max(job.pictures * saved_s - open_s, 0), pays_from)


def _rates_beside(demands: list[Demand], others: Sequence[Demand]) -> list[float]:
    """Of a new job under each placement, with what the others gain or lose against its taking the host."""
    if not others:
        return [1e9 / demand.alone_ns for demand in demands]
    rates = [_shared_rates([*others, demand]) for demand in demands]
    worths = np.array([each.host_ns for each in (*others, demands[0])]) / demands[0].host_ns
    return [float(rates[0][-1] + (each - rates[0]) @ worths) for each in rates]


def _shared_rates(jobs: list[Demand]) -> np.ndarray:
    """A job waits at a resource behind each other job for the share of the time that this is held there."""
    shared = np.array([job.shared_ns for job in jobs])
    if len(jobs) >= Settings._field_defaults["bundles_among"]:
        bundled = [math.inf if job.bundled_ns is None else job.bundled_ns for job in jobs]
        shared[:, _SUBMITTER] = np.minimum(shared[:, _SUBMITTER], bundled)
    latency, alone = np.array([(job.latency_ns, job.alone_ns) for job in jobs]).T
    held = np.zeros_like(shared)
    for _ in range(_ROUNDS):
        powers = (shared * (1 + held.sum(0) - held)) ** NORM
        totals = powers.sum(1) + latency**NORM
        held += (powers / totals[:, None] - held) / (NORM + 1)  # or it swings between two resources
    rates: np.ndarray = 1e9 / np.maximum(totals ** (1 / NORM), alone)
    return rates
