"""Measures a machine's prices, by timed decoding of generated streams."""

import contextlib
import math
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from hevcl.analysis.measured_costs import measured_costs
from hevcl.analysis.provenance import provenance
from hevcl.analysis.utilisation import measure_load
from hevcl.api.options import Options
from hevcl.api.video import open as open_video
from hevcl.errors import DecodeWarning
from hevcl.model import known
from hevcl.model.fitting import fit_prices
from hevcl.model.forecast import COPIES, SHARED, Conditions, Costs, Gbps, forecast, with_hand_over
from hevcl.model.machine import Device, Machine, Overheads, Prices, StagePrices
from hevcl.model.pricing import SPLIT, WORK_OF, Workload
from hevcl.native.process import usable_cores
from hevcl.opencl import MODES
from hevcl.stages import STAGES
from hevcl.stages.placement import Placement, device_start_seconds
from hevcl.study.measure import Subject
from hevcl.study.profiling import machine_of
from hevcl.study.workloads import sampled_workload

# The counts that each activity's time is made of.
_ON_THE_HOST = {
    "entropy": ("pictures", "coded_bytes", "transform_blocks", "inter_blocks", "intra_blocks"),
    "transform": ("transform_blocks", "coefficients", "residual_samples"),
    "inter": ("inter_blocks", "filtered_blocks", "predicted_samples", "filtered_samples", "distant_samples"),
    "intra": ("intra_blocks", "intra_samples"),
    "deblock": ("leaves", "deblocked_samples", "edges"),
    "sao": ("samples", "sao_samples"),
}
_ON_A_DEVICE = {stage: ("pictures", *_ON_THE_HOST[stage]) for stage in STAGES}
_ON_A_DEVICE["intra"] += ("generations",)
_PICTURES_A_CORE = 8  # of a run that is to keep all cores busy
_DISTURBED = 0.15  # of the time that all runs together wanted on the cores
_MOST_SPLIT_CORE_TIME = 1.25  # more is the drift of the machine between two short runs
_FIRST_SCENE = 5  # pictures of the large stream, which are quickly decoded
_TOGETHER, _PASSES_TOGETHER = 8, 5


class _Sample(NamedTuple):
    workload: Workload
    costs: Costs
    conditions: Conditions
    fps: float


class _Stream:
    def __init__(self, name: str) -> None:
        self.data = (resources.files("hevcl.samples") / "calibration" / f"{name}.hevc").read_bytes()
        self.workload = sampled_workload(self.data)
        self.subject = Subject(self.data)


class _Calibration:
    def __init__(self, device: str | int) -> None:
        self._device, self.placement = device, placement_to_calibrate(device)
        self._wanted_ns = self._withheld_ns = 0.0
        self._chain = _Stream("chain")
        self._by_depth = [[_Stream(f"{size}-{depth}bit") for size in ("large", "small")] for depth in (8, 10)]
        self._large = self._by_depth[0][0]

    def machine(self) -> Machine:
        on_host = [[self._run(stream, offload="none") for stream in pair] for pair in self._by_depth]
        self._crowded, lone = on_host[0][0], self._run(self._by_depth[0][1], offload="none", threads=1)
        overheads = self._overheads("none", self._crowded, SHARED)
        device = self._priced_device(overheads) if self.placement.runtime else None
        stamp, cores = provenance([self.placement.runtime]), usable_cores() or 1
        return Machine(
            name=f"{device.name if device else 'no OpenCL device'}, with {cores} cores ({stamp.cpu})",
            measured=str(stamp),
            cores=cores,
            lone_core_time=min(_core_time(lone, on_host[0][1]), 1),
            host=StagePrices(*(_fitted(samples, _ON_THE_HOST) for samples in on_host)),
            overheads=overheads,
            device=device,
            disturbed=self._withheld_ns >= _DISTURBED * self._wanted_ns,
        )

    def _run(self, stream: _Stream, **options: Any) -> _Sample:
        cores, count = options.get("threads") or usable_cores() or 1, len(stream.workload.counts)
        passes = max(math.ceil(_PICTURES_A_CORE * cores / count), 1 if "threads" in options else 2)
        run = stream.subject.measure(device=self._device, repeat=passes, **options)
        hardware = machine_of(run)
        withheld = measure_load(run, hardware).withheld or 0
        wanted_ns = (run.cpu_ns or 0) / max(1 - withheld, 0.01)
        self._wanted_ns, self._withheld_ns = (
            self._wanted_ns + wanted_ns,
            self._withheld_ns + withheld * wanted_ns,
        )
        return _Sample(stream.workload, *measured_costs(run, hardware), run.fps)

    def _overheads(self, offload: str, large: _Sample, gbps: Gbps) -> Overheads:
        """Those of a picture come from the chain, and what grows with its size from a large stream."""
        chain = self._run(self._chain, offload=offload)
        samples = [_beyond_bytes(each, gbps) for each in (chain, large)]
        # With all stages on the device, a picture takes about as many commands at any size.
        growing = COPIES if offload == "all" else ("submit", *COPIES)
        prices = _fitted(samples[:1], dict.fromkeys(("caller", "submit"), ("pictures",)))
        prices |= _fitted(samples[1:], {"demux": ("coded_bytes",)})
        prices |= _fitted(samples, dict.fromkeys(growing, ("pictures", "frame_octaves")))
        steady_fps = self._chain.subject.measure(
            device=self._device, offload=offload, repeat=3, timed=False
        ).fps
        hand_over_ns = with_hand_over(chain.costs, chain.conditions, steady_fps).hand_over_ns
        return Overheads(prices, hand_over_ns, self._opening_ns(self._chain, offload, steady_fps), 0)

    def _opening_ns(self, stream: _Stream, offload: str, steady_fps: float) -> float:
        """What a new video takes beyond its pictures."""
        start = time.perf_counter()
        frames = sum(1 for _ in open_video(stream.data, device=self._device, offload=offload))
        return max(time.perf_counter() - start - frames / steady_fps, 0) * 1e9

    def _priced_device(self, on_host: Overheads) -> Device:
        from hevcl.opencl.transfer import mode_finding

        runtime = self.placement.runtime
        assert runtime
        # With one parsing thread, kernels seldom overlap, and so each has its own time.
        alone = [
            [self._run(stream, offload="all", threads=1, every_event=True) for stream in pair]
            for pair in self._by_depth
        ]
        findings = {mode: mode_finding(runtime, mode) for mode in MODES}
        first_scene = Subject(self._large.data, _FIRST_SCENE)
        speeds = {mode: self._copy_speed(first_scene, mode) for mode in ("pinned", "copy")}
        if (mode := self.placement.transfer_name) in speeds:
            # What the cores have just written is slow to copy. That is priced as the split's overhead.
            up, down = np.max([speeds[mode], *(pair[0].conditions.gbps for pair in alone)], 0).tolist()
            speeds[mode] = up, down
        gbps, large = speeds.get(mode, SHARED), alone[0][0]
        whole = self._overheads("all", self._run(self._large, offload="all"), gbps)
        steady = forecast(large.costs, large.conditions._replace(threads=large.conditions.cores))
        opening_ns = max(self._opening_ns(self._large, "all", steady.fps) - whole.open_ns, 0)
        split = self._run(self._large, offload=",".join(SPLIT))
        return Device(
            name=runtime.name,
            driver=runtime.driver,
            is_cpu=runtime.is_cpu,
            kernels=StagePrices(*(_fitted(map(_filling_the_device, pair), _ON_A_DEVICE) for pair in alone)),
            whole=replace(
                whole,
                prices=whole.prices | {"demux": on_host.prices["demux"]},
                open_ns_a_byte=opening_ns / large.workload.layout.nbytes,
            ),
            split=self._overheads(",".join(SPLIT), split, gbps),
            split_core_time=min(max(_core_time(split, self._crowded), 1), _MOST_SPLIT_CORE_TIME),
            transfer=self.placement.transfer_name,
            modes={mode: finding for mode, finding in findings.items() if ":" not in finding},
            pinned_gbps=speeds["pinned"],
            copy_gbps=speeds["copy"],
            start_s=device_start_seconds() or 0,
            bundled_submit_ns=self._picture_ns_together() if self.placement.can_bundle else None,
        )

    def _copy_speed(self, subject: Subject, mode: str) -> Gbps:
        """With the last stage alone on the device, whole pictures go up and down."""
        options: dict[str, Any] = {"offload": STAGES[-1], "transfer": mode, "every_event": True}
        run = subject.measure(device=self._device, repeat=2, **options)
        return measured_costs(run, machine_of(run))[1].gbps

    def _picture_ns_together(self) -> float:
        """Of several small videos at once."""
        starts: list[float] = []
        barrier = threading.Barrier(_TOGETHER, lambda: starts.append(time.perf_counter()))

        def decode(data: bytes) -> tuple[int, float]:
            with open_video(data, device=self._device, offload="all") as video, _or_broken(barrier):
                frames = iter(video)
                next(frames)
                barrier.wait()
                return sum(1 for _ in frames), time.perf_counter()

        with ThreadPoolExecutor(_TOGETHER) as pool:
            counts, ends = zip(
                *pool.map(decode, [self._chain.data * _PASSES_TOGETHER] * _TOGETHER), strict=True
            )
        return float((max(ends) - starts[0]) * 1e9 / sum(counts))


@contextlib.contextmanager
def _or_broken(barrier: threading.Barrier) -> Iterator[None]:
    try:
        yield
    except BaseException:
        barrier.abort()
        raise


def placement_to_calibrate(device: str | int) -> Placement:
    with warnings.catch_warnings(action="ignore", category=DecodeWarning):  # the result says if there is none
        return Options(device=device, offload="all").placement()


def _core_time(sample: _Sample, other: _Sample) -> float:
    """Of the work that both do on the host, against the other's."""
    names = [name for name in _ON_THE_HOST if name not in sample.costs.offload]
    own, others = (sum(each.costs.ns[name].sum() for name in names) for each in (sample, other))
    return float(own / others)


def _beyond_bytes(sample: _Sample, gbps: Gbps) -> _Sample:
    """With the time that its copies took beyond that of their bytes at this speed."""
    ns, reached = dict(sample.costs.ns), sample.conditions.gbps
    for name in COPIES:
        way = name != "upload"
        ns[name] = np.maximum(ns[name] + sample.costs.nbytes[name] * (1 / reached[way] - 1 / gbps[way]), 0)
    return sample._replace(costs=replace(sample.costs, ns=ns))


def _filling_the_device(sample: _Sample) -> _Sample:
    """On a CPU, a kernel's price is the time for which it would fill all cores."""
    costs = sample.costs
    if not sample.conditions.device_is_cpu:
        return sample
    share = costs.device_ns.sum() / sum(costs.ns[stage].sum() for stage in STAGES)
    return sample._replace(
        costs=replace(costs, ns=costs.ns | {stage: share * costs.ns[stage] for stage in STAGES})
    )


def _fitted(samples: Any, counts_of: dict[str, Sequence[str]] | Any) -> Prices:
    samples = list(samples)
    columns = [sample.workload.columns() for sample in samples]
    counts = {name: np.concatenate([each[name] for each in columns]) for name in columns[0]}
    prices = {}
    for activity, names in counts_of.items():
        has_work = counts[WORK_OF.get(activity, "pictures")] > 0
        ns = np.concatenate([sample.costs.ns[activity] for sample in samples])
        prices[activity] = fit_prices({name: counts[name][has_work] for name in names}, ns[has_work])
    return prices


def calibrate(device: str | int = "auto") -> Machine:
    """Measure what decoding costs on this machine's cores and on a device, in a few seconds.

    The result for the default device is kept, and `offload="auto"` and `predict` go by it from then on.
    One that other processes disturbed is not: see `Machine.disturbed`.
    """
    calibration = _Calibration(device)
    machine = calibration.machine()
    if not machine.disturbed and calibration.placement.runtime is placement_to_calibrate("auto").runtime:
        known.keep(machine)
    return machine
