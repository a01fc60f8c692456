"""The kernels of one stream, as the PROGRAM record that launches them."""

from collections.abc import Iterable

import numpy as np
import pyopencl as cl

from hevcl.errors import InputError
from hevcl.native.memory import PAGE
from hevcl.native.process import spare_in_children
from hevcl.native.records import address, new
from hevcl.opencl import allocations
from hevcl.opencl.runtime import Runtime, new_kernel
from hevcl.plan.layout import Layout
from hevcl.stages import order
from hevcl.stages.device.folder import OwnKernels
from hevcl.stages.device.launches import KERNEL, PROGRAM, UNSET
from hevcl.stages.device.program import bundle_program, decoding_program, rgb_program, transform_matrices
from hevcl.stages.device.tuning import Tuning

# By operation: the kernel, what its time counts as, and whose tuning it has.
_KERNELS = {
    order.DRAW_MAPS: ("draw_maps", "deblock", "maps"),
    order.TRANSFORM: ("transform", "transform", "transform"),
    order.INTER: ("inter", "inter", "inter"),
    order.ADD_RESIDUALS: ("add_inter_residuals", "inter", "transform"),
    order.TRANSFORM_AND_ADD: ("transform", "transform", "transform"),
    order.INTRA: ("intra", "intra", "intra"),
    order.DEBLOCK: ("deblock", "deblock", "deblock"),
    order.SAO: ("sao", "sao", "sao"),
    order.SCREEN_RESIDUALS: ("screen_residuals", "transform", "transform"),
    order.KEEP_HALVES: ("keep_halves", "inter", "inter"),
    order.RGB: ("to_rgb", "rgb", "rgb"),
}


class Kernels:
    """The kernels for these operations. One thread at a time may launch them, on any queue."""

    def __init__(
        self,
        runtime: Runtime,
        layout: Layout,
        tuning: Tuning,
        operations: Iterable[int],
        uses_svm: bool = False,
        own: OwnKernels | None = None,
        for_bundles: bool = False,
    ) -> None:
        spare_in_children(self)
        self.table, self._kernels = np.zeros(order.OPERATIONS, KERNEL), []
        self.table["arguments"], self.table["uses_svm"] = UNSET, uses_svm
        for operation in operations:
            if operation in (order.SCREEN_RESIDUALS, order.KEEP_HALVES) and not layout.format.screen_content:
                continue
            name, activity, tuned_as = _KERNELS[operation]
            if for_bundles:
                program, name = bundle_program(runtime, layout, tuning), f"{name}_of_bundle"
            elif operation == order.RGB:
                program = rgb_program(runtime, layout, tuning)
            else:
                program = decoding_program(runtime, layout, tuning, own)
            if own and name not in program.kernel_names.split(";"):
                raise InputError(f"{own.name}: has no kernel named {name}")
            self._kernels.append(new_kernel(program, name))
            row = self.table[operation]
            row["handle"], row["activity"] = self._kernels[-1].int_ptr, order.ACTIVITIES.index(activity)
            row["lanes"], row["batch"] = (
                getattr(tuning, f"{tuned_as}_lanes"),
                getattr(tuning, f"{tuned_as}_batch", 1),
            )
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        self._matrices = cl.Buffer(runtime.context, flags, hostbuf=transform_matrices())
        self.state = new(
            PROGRAM,
            kernels=self.table.ctypes.data,
            has_cpu_shape=tuning.on_cpu,
            intra_schedule=tuning.intra_schedule,
            matrices=self._matrices.int_ptr,
        )
        self.address = address(self.state)
        self.alarm = np.zeros(1, np.uint8)  # not 0 once intra prediction has given up a wait
        if tuning.has_tickets:
            block = allocations.MAPPABLES["direct" if runtime.is_nvidia else "zero-copy"](runtime, PAGE)
            self.alarm, self.state.alarm = block.map(), block.state.handle
            self.alarm[:] = 0
