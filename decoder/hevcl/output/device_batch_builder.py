"""A batch that is put together on the device, from pictures that never leave it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from pyopencl.array import Array

from hevcl.engine.stream import DecodedPicture, Lease
from hevcl.opencl import cuda
from hevcl.output.cuda_array import CudaArray
from hevcl.plan.layout import Layout
from hevcl.stages.conversion import Conversion
from hevcl.stages.device.conversion import DeviceConversion, on_device
from hevcl.stages.device.converter import STAGED_BYTES, Input, converter_for
from hevcl.stages.placement import Placement
from hevcl.syntax.active_sets import layout_of

_MOST_HELD_BYTES = 64 << 20  # of pictures that wait, so that one call and one download serve many


class _Waiting(NamedTuple):
    lease: Lease
    conversion: DeviceConversion
    slot: int


class DeviceBatchBuilder:
    """Puts a batch together on the device. `to` is that of `Video.batch`."""

    def __init__(self, count: int, placement: Placement, to: str) -> None:
        assert placement.runtime
        self._count, self._placement, self._runtime, self._to = count, placement, placement.runtime, to
        self._pool = cuda.pool_for(self._runtime) if to == "cuda" else None
        self._result: Any = None
        self._waiting: list[_Waiting] = []
        self._layout: Layout | None = None

    def add(self, picture: DecodedPicture, conversion: Conversion, slots: Sequence[int]) -> None:
        layout = layout_of(picture.sps)
        own = on_device(self._runtime, conversion, layout, picture.sps.crop)
        most = _MOST_HELD_BYTES // layout.nbytes
        if self._to == "host":
            most = min(most, STAGED_BYTES // conversion.nbytes)
        for slot in slots:
            if layout is not self._layout or len(self._waiting) >= most:
                self._convert(conversion)
            self._layout = layout
            self._waiting.append(_Waiting(picture.samples, own, slot))

    def finish(self, conversion: Conversion) -> Any:
        self._convert(conversion)
        return self._result

    def _convert(self, conversion: Conversion) -> None:
        if self._result is None:
            self._result = self._new_result((self._count, *conversion.shape), conversion.dtype)
        if not (self._waiting and self._layout):
            return
        waiting, self._waiting, result = self._waiting, [], self._result
        places = range(len(waiting)) if self._to == "host" else [each.slot for each in waiting]
        inputs = [
            Input(each.lease.memory.state.handle, each.conversion, place)
            for each, place in zip(waiting, places, strict=True)
        ]
        with converter_for(self._placement, self._layout) as converter:
            if self._to == "host":
                staged = (
                    converter.convert_and_download(inputs).view(result.dtype).reshape(-1, *conversion.shape)
                )
                result[[each.slot for each in waiting]] = staged
            elif self._pool:
                converter.convert(inputs, result.lease.block.buffer.int_ptr, self._pool.handover)
            else:
                converter.convert(inputs, result.base_data.int_ptr)

    def _new_result(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        if self._pool:
            return CudaArray(self._pool, shape, dtype)
        return (
            np.empty(shape, dtype) if self._to == "host" else Array(self._runtime.callers_queue, shape, dtype)
        )
