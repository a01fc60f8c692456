"""What a stream's counts cost on a machine, under a placement."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from hevcl.engine.sizing import wanted_width_and_ahead
from hevcl.errors import UsageError
from hevcl.model.counts import Counts
from hevcl.model.forecast import COPIES, SHARED, ByPicture, Conditions, Costs
from hevcl.model.machine import Device, Machine, Prices
from hevcl.plan.layout import Layout
from hevcl.stages import STAGES, order

SPLIT = "transform", "deblock"
MAIN_SETS = (), SPLIT, STAGES

# A picture skips a stage if it has none of this.
WORK_OF = {
    "transform": "transform_blocks",
    "inter": "inter_blocks",
    "intra": "intra_blocks",
    "deblock": "deblocked_samples",
    "sao": "sao_samples",
}
_WAITS = "pictures", "generations"  # a kernel's time for these leaves the device to other pictures


class Workload(NamedTuple):
    """Pictures of one size and format, in decoding order."""

    counts: Sequence[Counts]
    references: Sequence[Iterable[int]]
    layout: Layout
    rows: int  # of CTBs

    def columns(self) -> dict[str, ByPicture]:
        return dict(zip(Counts._fields, np.array(self.counts, np.float64).T, strict=True))


def priced(workload: Workload, machine: Machine, offload: tuple[str, ...], threads: int) -> Costs:
    counts, device = workload.columns(), machine.device
    nothing, kind = 0 * counts["pictures"], "narrow" if workload.layout.sample_type.itemsize == 1 else "wide"

    def cost(prices: Prices, activity: str, but: tuple[str, ...] = ()) -> ByPicture:
        ns = sum((each * counts[name] for name, each in prices[activity].items() if name not in but), nothing)
        return np.where(counts[WORK_OF.get(activity, "pictures")], ns, 0)

    idle_share = max(machine.cores - threads, 0) / max(machine.cores - 1, 1)
    pace, on_host = 1 + (machine.lone_core_time - 1) * idle_share, getattr(machine.host, kind)
    ns = {activity: pace * cost(on_host, activity) for activity in on_host}
    overheads, device_ns, share = machine.overheads, nothing, 1.0
    crossings, nbytes = _crossings(offload, counts)
    if offload:
        assert device
        kernels, overheads = getattr(device.kernels, kind), device.whole
        device_ns = sum((cost(kernels, stage, () if device.is_cpu else _WAITS) for stage in offload), nothing)
        if offload != STAGES:
            overheads, share = device.split, crossings / _crossings(SPLIT, counts)[0]
            ns = {
                name: each * (1 + (device.split_core_time - 1) * (1 - idle_share))
                for name, each in ns.items()
            }
        ns |= {stage: cost(kernels, stage) for stage in offload}
    for activity in overheads.prices:
        ns[activity] = cost(overheads.prices, activity) * (share if activity in ("submit", *COPIES) else 1)
    hand_over_ns = share * overheads.hand_over_ns
    return Costs(offload, ns, device_ns, nbytes, workload.references, workload.rows, hand_over_ns)


def conditions_on(
    machine: Machine,
    layout: Layout,
    offload: tuple[str, ...],
    threads: int,
    transfer: str | None = None,
    bus: float | None = None,
) -> Conditions:
    """More threads than it has cores stand for a machine with that many."""
    device = machine.device if offload else None
    width, ahead = wanted_width_and_ahead(
        layout, threads, bool(device and not device.is_cpu) and offload == STAGES
    )
    conditions = Conditions(threads, max(machine.cores, threads), width, ahead + 1)
    if not device:
        return conditions
    transfer = transfer or ("pinned" if bus else device.transfer)
    conditions = conditions._replace(
        device_is_cpu=device.is_cpu,
        gbps=SHARED if _is_shared(device, transfer) else device.pinned_gbps,
        bus=(bus, bus) if bus else None,
    )
    if bus or transfer == "pinned" or conditions.gbps == SHARED:
        return conditions
    # Any other copy, a driver's hidden one too, is like a slower bus: its speed includes its overhead.
    return conditions._replace(bus=device.copy_gbps, copies_are_staged=not device.is_cpu)


def _is_shared(device: Device, transfer: str) -> bool:
    priced_modes = [mode for mode, finding in device.modes.items() if finding != "remote"]
    if transfer not in priced_modes:
        raise UsageError(
            f"{device.name} has no prices for transfer mode {transfer}, only for {', '.join(priced_modes)}"
        )
    return device.modes[transfer] == "shared"


def _crossings(offload: tuple[str, ...], counts: dict[str, ByPicture]) -> tuple[int, dict[str, ByPicture]]:
    """How often a picture changes sides, and its bytes. What the other side wrote must cross."""
    moves, holders, side, changes = Counter[tuple[str, str]](), dict[str, set[bool]](), False, 0

    def use(thing: str, on_device: bool, writes: bool, way: str = "") -> None:
        if on_device not in holders.setdefault(thing, {on_device}):
            moves[way or ("upload" if on_device else "download"), thing] += 1
        holders[thing] = {on_device} if writes else holders[thing] | {on_device}

    for step in order.steps_for(offload, False, False):
        on_device = bool(step["is_on_device"])
        changes, side = changes + (on_device != side), on_device
        if step["residuals"]:
            use("residual_bytes", on_device, step["residuals"] == order.WRITES)
        if step["target"] or step["frame"]:
            use("frame_bytes", on_device, True)
    use("frame_bytes", "inter" in offload, False)  # as a reference
    use("frame_bytes", False, False, "output")
    moves["upload", "plan_bytes"] = bool(offload)
    nbytes = {way: 0 * counts["pictures"] for way in COPIES}
    for (way, thing), times in moves.items():
        nbytes[way] += times * counts[thing]
    return changes + side, nbytes
