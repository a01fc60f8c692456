"""Which OpenCL devices exist, and which one a `--device` value means."""

import contextlib
import functools
import re
import shutil
import sys
import threading
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import pyopencl as cl

from hevcl.errors import DecodeWarning, DeviceError, UsageError
from hevcl.opencl.probe import check_kernels_run, probe
from hevcl.opencl.quirks.bundled_pocl import name_unknown_cpu
from hevcl.opencl.quirks.pocl_cache import remove_leftovers
from hevcl.opencl.runtime import AMD_VENDOR_ID, claims_host_memory, runtime_for
from hevcl.opencl.startup import start_opencl, starting_driver_threads

_DISCRETE, _INTEGRATED, _CPU, _OTHER = range(4)  # the order of preference

_lock = threading.Lock()


@dataclass(frozen=True)
class ListedDevice:
    index: int
    device: cl.Device
    name: str
    platform: str
    kind: str  # gpu, cpu or accelerator
    stated_flaw: str | None  # why its own description rules it out

    @functools.cached_property
    def unusable(self) -> str | None:
        """The reason. A half-installed driver describes its device well, so this also tries a kernel."""
        try:
            if self.stated_flaw is None:
                check_kernels_run(runtime_for(self.device))
        except DeviceError as error:
            return str(error).partition("\n")[0]
        return self.stated_flaw


def list_devices() -> list[ListedDevice]:
    """Every device of every platform, in the loader's order. Empty if there is no driver."""
    start_opencl()
    listed: list[ListedDevice] = []
    with _lock, starting_driver_threads():  # some loaders and drivers race while they start
        try:
            platforms = cl.get_platforms()
        except cl.Error:
            return []
        for platform in platforms:
            try:
                for device in platform.get_devices():
                    name_unknown_cpu(device)
                    name, label = device.name.strip(), _platform_label(platform)
                    listed.append(
                        ListedDevice(len(listed), device, name, label, device_kind(device), _flaw(device))
                    )
            except cl.Error:
                continue  # a driver without its hardware must not hide the others
        remove_leftovers()
    return listed


def hidden_devices_hint() -> str | None:
    """Mesa's rusticl lists most GPUs only when it is told to."""
    start_opencl()
    with _lock, starting_driver_threads(), contextlib.suppress(cl.Error):
        for platform in cl.get_platforms():
            if platform.name == "rusticl" and "gpu" not in map(device_kind, platform.get_devices()):
                return (
                    "Mesa's rusticl is installed, but lists no GPU. It hides most until RUSTICL_ENABLE names "
                    "their driver: try RUSTICL_ENABLE=radeonsi for AMD, or RUSTICL_ENABLE=iris for Intel."
                )
    return None


def choose_device(spec: str | int, skips_cpus: bool = False) -> cl.Device | None:
    """The best usable device for auto, gpu, cpu, an index or part of a name. Only auto can give None."""
    matches = matching_devices(spec)
    failed: list[ListedDevice] = []
    for entry in _discrete_first([entry for entry in matches if not (skips_cpus and entry.kind == "cpu")]):
        if entry.unusable is None:
            for better in failed:
                _warn_once(f"{_refusal(better)}; using device {entry.index} ({entry.name})")
            return entry.device
        if entry.stated_flaw is None:
            failed.append(entry)
    if _wanted(spec) == "auto":
        return None
    raise DeviceError(_refusal(matches[0]))


def matching_devices(spec: str | int) -> list[ListedDevice]:
    """The candidates, best first, with none of them started. Only auto may have none."""
    wanted = _wanted(spec)
    listed = list_devices()
    matches = _matching(listed, wanted)
    if not matches and wanted != "auto":
        found = ", ".join(f"{entry.index}: {entry.name} ({entry.kind})" for entry in listed) or "none"
        raise DeviceError(f"no OpenCL device matches {spec!r}; found {found}")
    return matches


def _wanted(spec: str | int) -> str:
    if isinstance(spec, bool) or not isinstance(spec, str | int) or not str(spec).strip():
        raise UsageError(f"device must be auto, gpu, cpu, an index or a name, not {spec!r}")
    return str(spec).strip().casefold()


def _refusal(entry: ListedDevice) -> str:
    return f"device {entry.index} ({entry.name}) is unusable: {entry.unusable}"


@functools.cache
def _warn_once(message: str) -> None:
    warnings.warn(message, DecodeWarning, stacklevel=1)


def _matching(listed: list[ListedDevice], wanted: str) -> list[ListedDevice]:
    if re.fullmatch(r"-?[0-9]+", wanted):
        return [entry for entry in listed if entry.index == int(wanted)]
    ranked = sorted(listed, key=_rank)
    if wanted == "auto":
        return ranked
    if wanted in ("gpu", "cpu"):
        bit = cl.device_type.GPU if wanted == "gpu" else cl.device_type.CPU
        return [entry for entry in ranked if entry.device.type & bit]
    exact = [entry for entry in ranked if wanted == entry.name.casefold()]
    return exact or [entry for entry in ranked if wanted in f"{entry.name}\n{entry.platform}".casefold()]


def _rank(entry: ListedDevice) -> int:
    if entry.kind != "gpu":
        return _CPU if entry.kind == "cpu" else _OTHER
    return _INTEGRATED if claims_host_memory(entry.device) else _DISCRETE


def _discrete_first(ranked: list[ListedDevice]) -> Iterator[ListedDevice]:
    """Older ROCm describes an APU as discrete. Only the probe tells, so try it where it could matter."""
    discrete = [entry for entry in ranked if _rank(entry) == _DISCRETE]
    apus = []
    for entry in discrete:
        in_doubt = entry is not discrete[-1] and entry.device.vendor_id == AMD_VENDOR_ID
        if in_doubt and entry.unusable is None and probe(runtime_for(entry.device), "zero-copy") == "shared":
            apus.append(entry)
        else:
            yield entry
    yield from apus + ranked[len(discrete) :]


def device_kind(device: cl.Device) -> str:
    if device.type & cl.device_type.GPU:
        return "gpu"
    return "cpu" if device.type & cl.device_type.CPU else "accelerator"


def _platform_label(platform: cl.Platform) -> str:
    """Two PoCL builds have the same name, so theirs is the version."""
    pocl = re.search(r"PoCL \S+", platform.version)
    return pocl.group() if pocl else platform.name.strip()


def _flaw(device: cl.Device) -> str | None:
    if not device.available:
        return "the driver reports it as not available"
    if not device.compiler_available:
        return "it has no OpenCL C compiler"
    if re.match(r"OpenCL 1\.[01]\b", device.version):
        return "it is older than OpenCL 1.2"
    if not device.endian_little:
        return "it is big-endian"
    is_pocl_cpu = device.platform.name == "Portable Computing Language" and device_kind(device) == "cpu"
    # Without a linker, PoCL ends the process at the first launch.
    if is_pocl_cpu and sys.platform == "linux" and shutil.which("ld") is None:
        return "PoCL needs the linker `ld` on the PATH (install binutils)"
    return None
