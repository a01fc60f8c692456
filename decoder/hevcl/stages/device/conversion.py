"""A conversion as a device needs it."""

from functools import lru_cache

import numpy as np
import pyopencl as cl

from hevcl.native.process import spare_in_children
from hevcl.native.records import BYTE, Records, new
from hevcl.opencl.runtime import Runtime
from hevcl.plan.layout import Layout
from hevcl.stages.conversion import RGB_PARAMETERS, Conversion
from hevcl.stages.curves import Curves
from hevcl.stages.order import CONVERSION


class _Table:
    def __init__(self, runtime: Runtime, data: Records) -> None:
        spare_in_children(self)
        flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
        self.buffer = cl.Buffer(runtime.context, flags, hostbuf=data)


@lru_cache(maxsize=16)
def _shared_table(runtime: Runtime, curves: Curves) -> _Table:
    return _Table(runtime, curves.data)


class DeviceConversion:
    """A conversion's parameters in a device's memory.

    Get one from `on_device`, and keep it while a kernel may use `record`, a CONVERSION.

    `crop` is the conformance window: left, right, top and bottom.
    """

    def __init__(
        self, runtime: Runtime, conversion: Conversion, layout: Layout, crop: tuple[int, int, int, int]
    ) -> None:
        (left, _, top, _), data = crop, np.array(conversion.data)
        luma, cb, cr = (layout.planes * 3)[:3]
        corner = (top >> layout.format.shift_y) * cb.pitch + (left >> layout.format.shift_x)
        parameters = data.view(BYTE)[: RGB_PARAMETERS.itemsize].view(RGB_PARAMETERS)[0]
        parameters["origins"] = luma.origin + top * luma.pitch + left, cb.origin + corner, cr.origin + corner
        parameters["pitches"] = luma.pitch, cb.pitch, cr.pitch
        self._parameters = self._curves = _Table(runtime, data)
        if conversion.curves is not None:
            self._curves = _shared_table(runtime, conversion.curves)
        self.record = new(
            CONVERSION,
            width=parameters["width"],
            height=parameters["height"],
            nbytes=conversion.nbytes,
            is_plain=parameters["is_plain"],
            parameters=self._parameters.buffer.int_ptr,
            curves=self._curves.buffer.int_ptr,
        )


on_device = lru_cache(maxsize=64)(DeviceConversion)
