"""Where the stages run: the device and transfer mode that a caller's demands come to on this machine."""

import contextlib
import time
import warnings
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from hevcl.errors import DecodeWarning, DeviceError
from hevcl.native.memory import Allocator
from hevcl.native.process import PerProcess
from hevcl.native.uninterrupted import run_uninterrupted
from hevcl.stages import STAGES
from hevcl.stages.device.tuning import Tuning

if TYPE_CHECKING:  # decoding on the host needs no pyopencl
    from hevcl.opencl.runtime import Runtime
    from hevcl.opencl.transfer import Transfer
    from hevcl.stages.device.folder import OwnKernels

_said = PerProcess(set[str])
measured_starts: list[float] = []


@dataclass(frozen=True)
class Placement:
    """The device, the stages that run on it, and the transfer mode.

    With no runtime, everything is on the host.
    """

    offload: tuple[str, ...] = ()
    runtime: "Runtime | None" = None
    transfer: "Transfer | None" = None
    tuning: Tuning | None = None
    own_kernels: "OwnKernels | None" = None

    @property
    def device_name(self) -> str:
        return self.runtime.name if self.runtime else "host"

    @property
    def transfer_name(self) -> str:
        return self.transfer.name if self.transfer else "none"

    @property
    def deblocks_in_strips(self) -> bool:
        """Memory that is mapped cannot be with the host and with a kernel at once."""
        is_copied = self.transfer is not None and self.transfer.sharing == "explicit copy"
        return is_copied and self.offload in (("deblock",), ("transform", "deblock"))

    @property
    def can_bundle(self) -> bool:
        """Whether small pictures may share launches. A CPU's cost is in the kernels, not in the calls."""
        is_on_a_gpu = self.offload == STAGES and self.tuning is not None and not self.tuning.on_cpu
        return is_on_a_gpu and self.transfer_name != "svm" and not self.own_kernels

    def in_use(self) -> contextlib.AbstractContextManager[None]:
        """Within this, the driver's errors become ours. It refuses a device that a fork has left behind."""
        return self.runtime.in_use() if self.runtime else contextlib.nullcontext()


def place(
    device: str | int,
    offload: tuple[str, ...],
    transfer: str,
    keeps_frames: bool,
    skips_cpus: bool,
    allocator: Allocator | None,
    own: "OwnKernels | None",
) -> Placement:
    """`keeps_frames` asks for a device even if no stage runs there. With `skips_cpus`, only a GPU will do."""
    if not (offload or keeps_frames) and device == "auto":
        return Placement()
    start = time.perf_counter()
    placement = run_uninterrupted(
        partial(_place_on_device, device, offload, transfer, keeps_frames, skips_cpus, allocator, own)
    )
    if placement.runtime and not measured_starts:
        measured_starts.append(time.perf_counter() - start)
    return placement


def device_start_seconds() -> float | None:
    """How long the first placement on a device took in this process. None before that."""
    return measured_starts[0] if measured_starts else None


def _host_instead(reason: str) -> Placement:
    """It says so once a process, as a worker may open thousands of videos."""
    if reason not in _said():
        warnings.warn(f"{reason}; decoding on the host", DecodeWarning, stacklevel=1)
        _said().add(reason)
    return Placement()


def _place_on_device(
    device: str | int,
    offload: tuple[str, ...],
    transfer: str,
    keeps_frames: bool,
    skips_cpus: bool,
    allocator: Allocator | None,
    own: "OwnKernels | None",
) -> Placement:
    from hevcl.opencl.runtime import runtime_for
    from hevcl.opencl.selection import choose_device, matching_devices
    from hevcl.opencl.startup import forked
    from hevcl.opencl.transfer import choose_transfer
    from hevcl.stages.device.program import tuning_for

    if not (offload or keeps_frames):
        matching_devices(device)  # a name that fits nothing is an error all the same
        return Placement()
    may_take_host = device == transfer == "auto" and not (keeps_frames or own)
    if may_take_host and forked():
        return _host_instead("OpenCL does not work in a process forked from one that has used it")
    chosen = choose_device(device, skips_cpus)
    if chosen is None:
        demands = {
            "output=device": keeps_frames,
            "a folder of kernels": own,
            f"transfer mode {transfer}": transfer != "auto",
        }
        if demand := next((name for name, is_made in demands.items() if is_made), None):
            raise DeviceError(f"{demand} needs an OpenCL device, and none is usable; see `hevcl devices`")
        listed = matching_devices("auto")
        tried = [entry for entry in listed if not (skips_cpus and entry.kind == "cpu")]
        if listed and not tried:
            return Placement()
        return _host_instead(
            f"no usable OpenCL device ({tried[0].unusable if tried else 'no driver lists one'})"
        )
    runtime = runtime_for(chosen)
    with runtime.in_use():
        mode = choose_transfer(runtime, transfer, allocator)
        return Placement(offload, runtime, mode, tuning_for(runtime, own), own)
