"""A device's context and built programs, shared by everything in the process."""

import contextlib
import re
import threading
import time
import warnings
from collections.abc import Iterator
from typing import Any

import pyopencl as cl

from hevcl.errors import BuildError, DeviceError
from hevcl.native.process import spare_in_children
from hevcl.opencl.sources import SourceFile, shipped
from hevcl.opencl.startup import forked, start_opencl, starting_driver_threads

AMD_VENDOR_ID, _NVIDIA_VENDOR_ID = 0x1002, 0x10DE
BUILD_OPTIONS = "-cl-std=CL1.2", "-w"
_OUT_OF_MEMORY: dict[int, str] = {
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE: "the device is out of memory",
    cl.status_code.INVALID_BUFFER_SIZE: "the device is out of memory for a buffer this large",
    cl.status_code.OUT_OF_HOST_MEMORY: "the OpenCL driver is out of memory on the host",
    # NVIDIA also reports a kernel's fault this way.
    cl.status_code.OUT_OF_RESOURCES: "the device is out of memory or other resources, or a kernel failed",
}


def device_error(code: int, detail: str) -> DeviceError:
    return DeviceError(f"{_OUT_OF_MEMORY.get(code, 'the OpenCL device failed')} ({detail})")


def check_status(status: int) -> None:
    """Raise the error, if any, of a call that was made without pyopencl."""
    if status:
        raise device_error(status, cl.status_code.to_string(status, "OpenCL status %d"))  # type: ignore[operator]


@contextlib.contextmanager
def device_errors() -> Iterator[None]:
    """Turn pyopencl's errors into a DeviceError of one line."""
    try:
        yield
    except cl.Error as error:
        code = getattr(error, "code", 0)  # absent if pyopencl raised it from Python
        detail = str(error).strip().partition("\n")[0]
        raise device_error(code, detail) from error


def claims_host_memory(device: cl.Device) -> bool:
    """Whether the driver says that the device has no memory of its own. Some APUs' drivers do not."""
    try:
        return bool(device.host_unified_memory)
    except cl.Error:  # the query is deprecated
        return False


class Runtime:
    """A device with its context and its programs.

    Get one from `runtime_for`. `queue` is for setting memory up and freeing it, not for decoding.
    """

    def __init__(self, device: cl.Device) -> None:
        spare_in_children(self)
        self.device = device
        self.name: str = device.name.strip()
        self.driver = f"{device.platform.name} {device.driver_version}"
        # A simulator claims every type, and should be given the GPU's work.
        self.is_simulator = bool(device.type & cl.device_type.CPU and device.type & cl.device_type.GPU)
        self.is_cpu = bool(device.type & cl.device_type.CPU) and not self.is_simulator
        # llvmpipe spreads work-items over its vector lanes as a GPU does, and cuts long loops short.
        self.takes_cpu_shape = self.is_cpu and not self.name.startswith("llvmpipe")
        self.is_nvidia = device.vendor_id == _NVIDIA_VENDOR_ID and "NVIDIA" in device.platform.name
        self.context = cl.Context([device])
        self.queue = cl.CommandQueue(self.context)
        self.callers_queue = cl.CommandQueue(self.context)  # of all frames on the device
        self._programs: dict[tuple[tuple[str | SourceFile, ...], str, tuple[str, ...]], cl.Program] = {}

    def in_use(self) -> contextlib.AbstractContextManager[None]:
        if forked():
            start_opencl()  # it explains
        return device_errors()

    def clock_offset(self) -> int:
        """What to add to this device's times to get `perf_counter_ns`. It errs a few microseconds late."""
        source, target = cl.Buffer(self.context, cl.mem_flags.READ_WRITE, 64), bytearray(4)
        queue, offsets = self.new_queue(timed=True), []
        for _ in range(12):
            event = cl.enqueue_copy(queue, target, source)
            offsets.append(time.perf_counter_ns() - event.profile.end)
        return int(min(offsets))

    def new_queue(self, timed: bool) -> cl.CommandQueue:
        properties: Any = cl.command_queue_properties.PROFILING_ENABLE if timed else 0
        return cl.CommandQueue(self.context, properties=properties)

    def program(
        self, files: tuple[str | SourceFile, ...], prelude: str = "", options: tuple[str, ...] = ()
    ) -> cl.Program:
        """The prelude and then these files, built once. A name alone is that of a file of hevcl.kernels."""
        start_opencl()
        key = files, prelude, options
        if key not in self._programs:
            with _build_lock:
                if key not in self._programs:
                    self._programs[key] = self._build(program_source(files, prelude), options)
        return self._programs[key]

    def _build(self, source: str, options: tuple[str, ...]) -> cl.Program:
        with warnings.catch_warnings():
            # Compilers chatter, and pyopencl builds without its binary cache when that is broken.
            warnings.simplefilter("ignore", cl.CompilerWarning)
            warnings.filterwarnings("ignore", "PyOpenCL compiler caching failed")
            try:
                return cl.Program(self.context, source).build([*BUILD_OPTIONS, *options])
            except cl.Error as error:
                lines = [line.strip() for line in str(error).strip().splitlines()]
                errors = [line for line in lines if re.search(r"\berror\b.*:", line, re.IGNORECASE)]
                causes = "\n".join(dict.fromkeys(_in_files(line, source) for line in errors or lines[:1]))
                raise BuildError(f"kernels failed to build for {self.name}: {causes}") from error


def program_source(files: tuple[str | SourceFile, ...], prelude: str) -> str:
    sources = [shipped(file) if isinstance(file, str) else file for file in files]
    return "\n".join([prelude, *(f'#line 1 "{name}"\n{text}' for name, text in sources)])


def _in_files(message: str, source: str) -> str:
    """NVIDIA's compiler ignores #line, and counts the lines of the whole text."""

    def located(place: re.Match[str]) -> str:
        for distance, line in enumerate(reversed(source.split("\n")[: int(place[1])])):
            if start := re.fullmatch(r'#line 1 "(.*)"', line):
                return f"{start[1]}:{distance}"
        return place[0]

    return re.sub(r"<kernel>:(\d+)", located, message)


def take_times(event: int) -> tuple[int, int]:
    """The start and end of a command, by the device's clock. Its event is released."""
    profile = cl.Event.from_int_ptr(event, retain=False).profile
    return profile.start, profile.end


def new_kernel(program: cl.Program, name: str) -> cl.Kernel:
    with _kernel_lock:  # pyopencl generates Python code for it, and warns if two threads do so at once
        return cl.Kernel(program, name)


_kernel_lock = threading.Lock()
_build_lock = threading.Lock()  # one for all devices, as the warning filters are global
_runtimes_lock = threading.Lock()
started_runtimes: dict[int, Runtime] = {}


def runtime_for(device: cl.Device) -> Runtime:
    start_opencl()
    with _runtimes_lock, device_errors(), starting_driver_threads():
        if device.int_ptr not in started_runtimes:
            started_runtimes[device.int_ptr] = Runtime(device)
        return started_runtimes[device.int_ptr]
