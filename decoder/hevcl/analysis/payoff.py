"""Does each offloaded stage pay? Its time on either side, and the transfers that it causes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from hevcl.analysis.measured_costs import unshared_times
from hevcl.analysis.timeline import Run, Span
from hevcl.analysis.utilisation import BUS, Hardware
from hevcl.stages import order

TRANSFERS = ("plan", "residual", "picture up", "picture down", "output")


@dataclass(frozen=True)
class StagePayoff:
    """Milliseconds a frame."""

    host_ms: float  # of one core
    host_shared_ms: float  # among the threads
    device_ms: float
    transfer_ms: dict[str, float]  # by the names of TRANSFERS
    net_ms: float  # gained, if nothing overlapped


@dataclass(frozen=True)
class Payoff:
    host_fps: float
    stages: dict[str, StagePayoff]


def payoff_of(run: Run, machine: Hardware, on_host: Run, plan_bytes: Mapping[str, int]) -> Payoff:
    """`plan_bytes` are those of each stage's own sections."""
    host, device = _stage_ms(on_host, Hardware(cores=machine.cores)), _stage_ms(run, machine)
    caused: dict[str, dict[str, float]] = {stage: dict.fromkeys(TRANSFERS, 0.0) for stage in run.offload}
    whole_plan = sum(plan_bytes[stage] for stage in run.offload)
    for span, name, stage in _transfers(run):
        shares = (
            {each: plan_bytes[each] / max(whole_plan, 1) for each in run.offload}
            if name == "plan"
            else {stage: 1}
        )
        for each, share in shares.items():
            caused[each][name] += share * (span.end_ns - span.start_ns) / run.frames / 1e6
    stages = {}
    for stage, transfers in caused.items():
        shared = host[stage] / min(on_host.threads, machine.cores or on_host.threads)
        net = shared - device[stage] - sum(transfers.values())
        stages[stage] = StagePayoff(host[stage], shared, device[stage], transfers, net)
    return Payoff(on_host.fps, stages)


def _stage_ms(run: Run, machine: Hardware) -> dict[str, float]:
    """Of the side that the run offloads to, or of the host if there is none."""
    times: dict[str, float] = defaultdict(float)
    for span, ns in zip(run.timeline.spans, unshared_times(run, machine), strict=True):
        if span.resource == ("kernels" if run.offload else "host"):
            times[span.stage] += ns / run.frames / 1e6
    return times


def _transfers(run: Run) -> Iterator[tuple[Span, str, str]]:
    """Each with its name and its stage: the kernel that an upload comes before, or a download after."""
    commands = defaultdict(list)
    for span, task in zip(run.timeline.spans, run.timeline.tasks, strict=True):
        if span.resource in BUS or (span.resource == "kernels" and span.stage in run.offload):
            commands[span.picture].append((span, task.need))
    # A finished picture goes up only to be a reference, or to be handed out there.
    reader = "inter" if "inter" in run.offload else run.offload[-1]
    for own in commands.values():
        for at, (span, cargo) in enumerate(own):
            if span.resource in BUS:
                is_up, name = span.resource == "upload", order.CARGOES[cargo]
                neighbours = own[at:] if is_up else reversed(own[:at])
                stage = next((other.stage for other, _ in neighbours if other.resource == "kernels"), reader)
                if cargo == order.UNFINISHED_PICTURE:
                    name += " up" if is_up else " down"
                yield span, name, "transform" if cargo == order.RESIDUAL and not is_up else stage
