"""Where the stages run: the device and transfer mode that the options come to on this machine."""

import warnings
from dataclasses import dataclass

from hevcl.api.options import Options
from hevcl.errors import DecodeWarning, DeviceError
from hevcl.opencl.runtime import Runtime, device_errors, runtime_for
from hevcl.opencl.selection import choose_device, matching_devices
from hevcl.opencl.transfer import Transfer, choose_transfer
from hevcl.stages.device.program import Tuning, tuning_for


@dataclass(frozen=True)
class Placement:
    """With no runtime, everything is on the host."""

    offload: tuple[str, ...] = ()
    runtime: Runtime | None = None
    transfer: Transfer | None = None
    tuning: Tuning | None = None

    @property
    def device_name(self) -> str:
        return self.runtime.name if self.runtime else "host"

    @property
    def transfer_name(self) -> str:
        return self.transfer.name if self.transfer else "none"


def place(options: Options) -> Placement:
    needs_device = options.pixels and (bool(options.offload) or options.output == "device")
    if not needs_device:
        if options.device != "auto":
            matching_devices(options.device)  # a name that fits nothing is an error all the same
        return Placement()
    device = choose_device(options.device)
    if device is None:
        if options.output == "device" or options.transfer != "auto":
            wish = "output=device" if options.output == "device" else f"transfer mode {options.transfer}"
            raise DeviceError(f"{wish} needs an OpenCL device, and none is usable; see `hevcl devices`")
        reason = next((listed.unusable for listed in matching_devices("auto")), "no driver lists one")
        message = f"no usable OpenCL device ({reason}); decoding on the host, which is slow"
        warnings.warn(message, DecodeWarning, stacklevel=1)
        return Placement()
    with device_errors():
        runtime = runtime_for(device)
        transfer = choose_transfer(runtime, options.transfer, options.allocator)
        return Placement(options.offload, runtime, transfer, tuning_for(runtime))
