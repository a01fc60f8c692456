"""What the model expects of a stream on a machine, under each placement."""

import math
import numbers
import warnings
from collections.abc import Iterable, Sequence

from hevcl.analysis.figures import offload_name
from hevcl.api.options import check_choice, offload_set, thread_count
from hevcl.container.byte_input import Input, name_of
from hevcl.errors import DecodeWarning, UsageError
from hevcl.model.forecast import Forecast, crossover, forecast
from hevcl.model.known import kept_machine
from hevcl.model.machine import Machine, load_machine
from hevcl.model.pricing import MAIN_SETS, Workload, conditions_on, priced
from hevcl.opencl import MODES
from hevcl.output.files import PathLike
from hevcl.reports.prediction import Prediction
from hevcl.study.calibration import calibrate
from hevcl.study.profiling import checked_bus
from hevcl.study.settings import listed
from hevcl.study.workloads import sampled_workload


def predict(
    source: Input,
    machine: Machine | PathLike | None = None,
    threads: int | None = None,
    bus: float | None = None,
    transfer: str | None = None,
    *,
    offload: str | Sequence[str | Iterable[str]] | None = None,
) -> Prediction:
    """Estimate the frame rate of each placement from a sample of the stream, with no pixel decoded.

    Args:
        source: A path, bytes, or a binary file object.
        machine: One from `calibrate` or `load_machine`, or what the latter takes. By default it is this
            one, which is calibrated first if it has not been.
        threads: By default, one a core. More stand for a machine with so many cores.
        bus: The speed of explicit copies in GB/s; `math.inf` is shared memory.
        transfer: A transfer mode. By default it is the device's own, or pinned with a `bus`.
        offload: Further sets, beside "none", "transform,deblock" and "all".
    """
    sets = list(dict.fromkeys([*MAIN_SETS, *map(offload_set, listed(offload))]))
    threads = threads if threads is None else thread_count(threads)
    if bus is not None and not (isinstance(bus, numbers.Real) and bus == math.inf):
        bus = checked_bus(bus)
    check_choice("transfer", transfer or "auto", ("auto", *MODES))
    transfer = None if transfer == "auto" else transfer
    if bus and transfer not in (None, "pinned", "copy"):
        raise UsageError(f"transfer mode {transfer} cannot go with a bus, which is that of pinned and copy")
    if machine is not None and not isinstance(machine, Machine):
        machine = load_machine(machine)
    workload = sampled_workload(source)
    return predict_workload(
        name_of(source), workload, machine or this_machine(), sets, threads, bus, transfer
    )


def this_machine() -> Machine:
    machine = kept_machine() or calibrate()
    if machine.disturbed:
        warnings.warn("other processes held the cores, so this calibration is too slow", DecodeWarning, 3)
    return machine


def predict_workload(
    name: str,
    workload: Workload,
    machine: Machine,
    sets: Sequence[tuple[str, ...]] = MAIN_SETS,
    threads: int | None = None,
    bus: float | None = None,
    transfer: str | None = None,
) -> Prediction:
    device, threads = machine.device, threads or machine.cores
    if not device and (bus or transfer or len(sets) > len(MAIN_SETS)):
        raise UsageError(f"this machine has no device to offload to: {machine.name}")
    costs = {each: priced(workload, machine, each, threads) for each in (sets if device else [()])}

    def under(offload: tuple[str, ...], mode: str | None, gbps: float | None) -> Forecast:
        return forecast(costs[offload], conditions_on(machine, workload.layout, offload, threads, mode, gbps))

    def meeting(offload: tuple[str, ...]) -> float | None:
        return crossover(lambda gbps: under(offload, "pinned", gbps).fps, forecasts["none"].fps)

    forecasts = {offload_name(each): under(each, transfer, bus) for each in costs}
    return Prediction(
        source=name,
        machine=machine,
        threads=threads,
        transfer=transfer or ("none" if not device else "pinned" if bus else device.transfer),
        bus=bus,
        pictures=len(workload.counts),
        fps={name: each.fps for name, each in forecasts.items()},
        limit={name: each.limit for name, each in forecasts.items()},
        crossover_gbps={offload_name(each): meeting(each) for each in costs if each},
    )
