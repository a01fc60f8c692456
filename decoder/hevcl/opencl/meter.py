"""Launches the kernels of bandwidth.cl and layouts.cl."""

import math
import time
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from hevcl.opencl.channel import Channel, Storage
from hevcl.opencl.runtime import Runtime, new_kernel

STEPS, LOCAL_STEPS = 16, 64
STRIDE = 33  # vectors: odd, and more than a cache line at any width
_NO_SUMS = 0xFFFFFFFF
_ROWS = 8  # of work-items in a tile


class Launch(NamedTuple):
    kernel: cl.Kernel
    items: tuple[int, ...]
    group: tuple[int, ...]
    arguments: tuple[Any, ...]
    nbytes: int  # that it must read and write


class Trip(NamedTuple):
    """Seconds, in the order of a round trip."""

    upload: float
    read: float
    write: float
    download: float


class Meter(Channel):
    """Times kernels and transfers for `hevcl bandwidth`.

    It is also the channel of the transfers that it times. Sizes in bytes are powers of four.
    """

    def __init__(self, runtime: Runtime, least: int = _NO_SUMS) -> None:
        super().__init__(runtime, timed=True)
        self._runtime, self._least = runtime, np.uint32(least)
        self.group = min(runtime.device.max_work_group_size, 256)
        self._kernels: dict[tuple[str, str], cl.Kernel] = {}

    def pattern(self, pattern: str, width: int, data: Any, out: Any, nbytes: int, group: int = 0) -> Launch:
        vectors, reader, group = nbytes // width, (data, out, self._least), group or self.group
        mask = np.uint32(vectors - 1)
        name, arguments = {
            "read one address": ("read_strided", (*reader, np.uint32(0), mask)),
            "read linear": ("read_linear", reader),
            "read strided": ("read_strided", (*reader, np.uint32(STRIDE), mask)),
            "write linear": ("write_linear", (data,)),
            "read local memory": ("read_local", reader),
        }[pattern]
        words = width // 4
        constants = {
            "N": words,
            "T": f"uint{words}".removesuffix("1"),
            "STEPS": STEPS,
            "LOCAL_STEPS": LOCAL_STEPS,
        }
        kernel = self._kernel("bandwidth.cl", name, GROUP=group, **constants)
        moved = nbytes * LOCAL_STEPS // STEPS if name == "read_local" else nbytes
        return Launch(kernel, (vectors // STEPS,), (group,), arguments, moved)

    def tiled(self, name: str, data: Any, out: Any, nbytes: int, tile: int = 16, padding: int = 1) -> Launch:
        side, rows = (
            math.isqrt(nbytes // (4 if name.startswith("transpose") else 1)),
            min(_ROWS, self.group // tile),
        )
        kernel = self._kernel("layouts.cl", name, TILE=tile, ROWS=rows, PADDING=padding)
        return Launch(kernel, (side, side // tile * rows), (tile, rows), (data, out), 2 * nbytes)

    def pixels(self, layout: str, components: int, data: Any, out: Any, nbytes: int) -> Launch:
        """A launch that reads `nbytes // 4` pixels in this layout."""
        name = f"{layout}_{'one' if components == 1 else 'all'}"
        kernel = self._kernel("layouts.cl", name, TILE=16, ROWS=min(_ROWS, self.group // 16), PADDING=1)
        return Launch(kernel, (nbytes // 16,), (self.group,), (data, out), nbytes // 4 * (components + 1))

    def fits(self, launch: Launch) -> bool:
        """Whether a kernel runs with such a group.

        It tries, since NVIDIA states 256 as the largest group of any kernel, and runs larger ones.
        """
        try:
            self.gbps(launch)
        except cl.Error as error:
            if error.code not in (cl.status_code.INVALID_WORK_GROUP_SIZE, cl.status_code.OUT_OF_RESOURCES):
                raise
            return False
        return True

    def gbps(self, launch: Launch) -> float:
        """Run it, and wait. This is by the device's clock."""
        for index, argument in enumerate(launch.arguments):
            launch.kernel.set_arg(index, argument)
        event = cl.enqueue_nd_range_kernel(self.queue, launch.kernel, launch.items, launch.group)
        event.wait()
        return launch.nbytes / max(event.profile.end - event.profile.start, 1)

    def round_trip(self, storage: Storage, sums: cl.Buffer) -> Trip:
        """What the host wrote goes to a kernel, and what a kernel wrote to the host."""
        host = storage.on_host(self, writes=True)
        self.finish()
        host.fill(1)
        nbytes = host.nbytes
        del host
        moments = [time.perf_counter()]
        data = storage.on_device(self, writes=False)
        moments.append(self._finished_at())
        self.gbps(self.pattern("read linear", 16, data, sums, nbytes))
        moments.append(self._finished_at())
        self.gbps(self.pattern("write linear", 16, storage.on_device(self, writes=True), None, nbytes))
        moments.append(self._finished_at())
        storage.on_host(self, writes=False)
        moments.append(self._finished_at())
        return Trip(*np.diff(moments).tolist())

    def _finished_at(self) -> float:
        self.finish()
        return time.perf_counter()

    def _kernel(self, file: str, name: str, **constants: object) -> cl.Kernel:
        prelude = "".join(f"#define {constant} {value}\n" for constant, value in constants.items())
        if (name, prelude) not in self._kernels:
            self._kernels[name, prelude] = new_kernel(self._runtime.program((file,), prelude), name)
        return self._kernels[name, prelude]
