"""A batch in CUDA's memory, as PyTorch, CuPy and JAX take it."""

import ctypes
import math
import types
from typing import Any

import numpy as np

from hevcl.native.records import I32, Record, at
from hevcl.opencl.cuda import Pool

_DL_CUDA = 2


class _DL_TENSOR(Record):
    """The first fields of DLPack's tensor."""

    data: int  # its first fields
    device_type: I32
    device_id: I32


_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class CudaArray:
    """Contiguous and writable. Its values are complete, so any CUDA stream may use them at once.

    Take it with `torch.from_dlpack`, `cupy.from_dlpack` or `jax.numpy.from_dlpack`. None of them copies.
    """

    def __init__(self, pool: Pool, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.shape, self.dtype, self.ndim = shape, dtype, len(shape)
        self.nbytes = math.prod(shape) * dtype.itemsize
        self._ordinal, self.lease = pool.ordinal, pool.take(self.nbytes)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        data = self.lease.block.pointer if self.nbytes else 0, False
        return {"shape": self.shape, "typestr": self.dtype.str, "data": data, "strides": None, "version": 3}

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DL_CUDA, self._ordinal

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """NumPy makes the capsule, from an array that nothing reads: its deleter is safe in any thread."""
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError(
                "a CUDA batch can only be shared, on its own GPU; copy the tensor that takes it"
            )
        interface = self.__cuda_array_interface__ | {"data": (self.lease.block.pointer, False)}
        stand_in = np.asarray(types.SimpleNamespace(__array_interface__=interface, lease=self.lease))
        capsule = stand_in.__dlpack__()
        tensor = at(_capsule_pointer(capsule, b"dltensor"), _DL_TENSOR)
        tensor.device_type, tensor.device_id = self.__dlpack_device__()
        return capsule

    def __array__(self, *arguments: Any, **keywords: Any) -> Any:
        raise TypeError("the batch is in CUDA's memory; take it with from_dlpack, or ask for to='host'")

    def __repr__(self) -> str:
        return f"<hevcl CUDA array {self.shape} of {self.dtype} on GPU {self._ordinal}>"
