"""Which OpenCL devices exist, and which one a `--device` value means."""

import contextlib
import os
import re
import shutil
import signal
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass

import pyopencl as cl

from hevcl.device.bundled_pocl import name_unknown_cpu
from hevcl.device.caches import prepare_caches
from hevcl.errors import DeviceError, UsageError

_lock = threading.Lock()
_first_user: int | None = None  # the process that started the drivers


@dataclass(frozen=True)
class ListedDevice:
    index: int
    device: cl.Device
    name: str
    platform: str
    kind: str  # gpu, cpu or accelerator
    unusable: str | None  # the reason


def forked() -> bool:
    """Whether this process inherited running drivers, whose threads a fork leaves behind."""
    return _first_user is not None and _first_user != os.getpid()


def start_opencl() -> None:
    """Call before any use of OpenCL, and before taking a lock that a fork may have copied."""
    global _first_user
    if forked():
        raise DeviceError(
            "OpenCL does not work in a process forked from one that has used it; "
            "start workers with multiprocessing's 'spawn' method"
        )
    with _lock:
        if _first_user is None:
            prepare_caches()
            _first_user = os.getpid()


@contextlib.contextmanager
def starting_driver_threads() -> Iterator[None]:
    """They and their children inherit a deafness to Ctrl-C. PoCL ends the process if its linker is killed."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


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
                        ListedDevice(len(listed), device, name, label, _kind(device), _flaw(device))
                    )
            except cl.Error:
                continue  # a driver without its hardware must not hide the others
    return listed


def choose_device(spec: str | int) -> cl.Device | None:
    """The device for auto, gpu, cpu, an index or part of a name. Only auto can give None."""
    if isinstance(spec, bool) or not isinstance(spec, str | int) or not str(spec).strip():
        raise UsageError(f"device must be auto, gpu, cpu, an index or a name, not {spec!r}")
    wanted = str(spec).strip().casefold()
    listed = list_devices()
    matches = _matching(listed, wanted)
    for entry in matches:
        if entry.unusable is None:
            return entry.device
    if wanted == "auto":
        return None
    if matches:
        raise DeviceError(f"device {matches[0].index} ({matches[0].name}) is unusable: {matches[0].unusable}")
    found = ", ".join(f"{entry.index}: {entry.name} ({entry.kind})" for entry in listed) or "none"
    raise DeviceError(f"no OpenCL device matches {spec!r}; found {found}")


def _matching(listed: list[ListedDevice], wanted: str) -> list[ListedDevice]:
    """The candidates, best first."""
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
        return 2 if entry.kind == "cpu" else 3
    try:
        return 1 if entry.device.host_unified_memory else 0
    except cl.Error:  # the query is deprecated
        return 1


def _kind(device: cl.Device) -> str:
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
    is_pocl_cpu = device.platform.name == "Portable Computing Language" and _kind(device) == "cpu"
    # Without a linker, PoCL ends the process at the first launch.
    if is_pocl_cpu and sys.platform == "linux" and shutil.which("ld") is None:
        return "PoCL needs the linker `ld` on the PATH (install binutils)"
    return None
