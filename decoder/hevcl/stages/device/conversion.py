"""A conversion as a device needs it."""

from functools import lru_cache

import numpy as np
import pyopencl as cl

from hevcl.native.process import spare_in_children
from hevcl.native.records import BYTE, Records, new
from hevcl.opencl.runtime import Runtime
from hevcl.plan.layout import Layout
from hevcl.stages.conversion import RECIPE, Conversion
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
    """Get one from `on_device`, and keep it while a kernel may use `record`, a CONVERSION.

    `crop` is the conformance window: left, right, top and bottom. What `is_plain` suits rgb.cl.
    """

    def __init__(
        self,
        runtime: Runtime,
        conversion: Conversion,
        layout: Layout,
        crop: tuple[int, int, int, int],
        is_plain: bool = False,
    ) -> None:
        (left, _, top, _), recipe = crop, conversion.recipe
        luma, cb, cr = (layout.planes * 3)[:3]
        corner = (top >> layout.format.shift_y) * cb.pitch + (left >> layout.format.shift_x)
        origins = luma.origin + top * luma.pitch + left, cb.origin + corner, cr.origin + corner
        self.record = new(
            CONVERSION,
            place=(*origins, luma.pitch, cb.pitch, recipe["width"], recipe["height"]),
            weights=tuple(recipe["weights"]),
            width=recipe["width"],
            height=recipe["height"],
            nbytes=conversion.nbytes,
        )
        if not is_plain:
            data = np.array(conversion.data)
            placed = data.view(BYTE)[: RECIPE.itemsize].view(RECIPE)
            placed["origins"], placed["pitches"] = origins, (luma.pitch, cb.pitch, cr.pitch)
            self._recipe = self._curves = _Table(runtime, data)
            if conversion.curves is not None:
                self._curves = _shared_table(runtime, conversion.curves)
            self.record.recipe, self.record.curves = self._recipe.buffer.int_ptr, self._curves.buffer.int_ptr


on_device = lru_cache(maxsize=64)(DeviceConversion)
