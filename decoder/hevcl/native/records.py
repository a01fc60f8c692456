"""Records that compiled code and Python share. Both reach a field by its name."""

import ctypes
from functools import cache
from typing import Any

import numpy as np
import numpy.typing as npt

Record = Any  # one record, as compiled code or `new` has it
Records = npt.NDArray[Any]

BYTE, INT16, INT32, INT64 = (np.dtype(kind) for kind in ("u1", "i2", "i4", "i8"))


def record(**fields: Any) -> np.dtype[Any]:
    """A C struct. A field is a type, or a type and a shape."""
    return np.dtype(list(fields.items()), align=True)


def integers(names: str, kind: str = "i4") -> dict[str, str]:
    return dict.fromkeys(names.split(), kind)


def words(names: str) -> dict[str, str]:
    """Fields of 64 bits, which also hold addresses and handles. 0 is no address."""
    return integers(names, "i8")


def offset_of(dtype: Any, name: str) -> int:
    return int(dtype.fields[name][1])


@cache
def _c_type(dtype: np.dtype[Any]) -> Any:
    if dtype.subdtype:
        element = _c_type(dtype.base)
        for length in reversed(dtype.shape):
            element *= length
        return element
    if dtype.names:
        fields = [(name, _c_type(dtype[name])) for name in dtype.names]
        return type("Record", (ctypes.Structure,), {"_fields_": fields, "__slots__": ()})
    return np.ctypeslib.as_ctypes_type(dtype)


def new(dtype: np.dtype[Any], **fields: Any) -> Record:
    """A record in memory of its own, zero but for these fields. `address` gives its place."""
    return _c_type(dtype)(**fields)


def at(place: int, dtype: np.dtype[Any]) -> Record:
    """A record in memory that something else keeps alive."""
    return _c_type(dtype).from_address(place)


def copy_of(data: Any, dtype: np.dtype[Any]) -> Record:
    return _c_type(dtype).from_buffer_copy(data)


address = ctypes.addressof


def address_of_bytes(data: bytes) -> int:
    return ctypes.c_void_p.from_buffer(ctypes.c_char_p(data)).value or 0
