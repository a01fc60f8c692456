"""Records: C structs that compiled code, Python and the kernels share. All reach a field by its name."""

import ctypes
import inspect
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, Generic, Protocol, TypeVar, get_args

import numpy as np
import numpy.typing as npt

Records = npt.NDArray[Any]  # a NumPy array of them, or of numbers

BYTE, INT16, INT32, INT64 = (np.dtype(kind) for kind in ("u1", "i2", "i4", "i8"))
I8 = Annotated[int, "i1"]
I16 = Annotated[int, "i2"]
I32 = Annotated[int, "i4"]
U8 = Annotated[int, "u1"]
U16 = Annotated[int, "u2"]
U32 = Annotated[int, "u4"]

Element = TypeVar("Element")


class Array(Generic[Element]):
    """A field of a fixed shape: `Annotated[Array[I32], 2, 16]` is C's `int32_t[2][16]`."""

    def __getitem__(self, index: Any) -> Any: ...
    def __setitem__(self, index: Any, value: Any) -> None: ...
    def __iter__(self) -> Any: ...
    def __len__(self) -> Any: ...


def _dtype_of(kind: Any) -> np.dtype[Any]:
    if kind is int or kind is float:
        return INT64 if kind is int else np.dtype("f8")
    if isinstance(kind, RecordType):
        return kind.dtype
    if kind.__origin__ is int:
        return np.dtype(kind.__metadata__[0])  # type: ignore[no-any-return]
    return np.dtype((_dtype_of(get_args(kind.__origin__)[0]), kind.__metadata__))


class RecordType(type):
    """Lays a record out from its annotations. NumPy takes the class wherever it takes a dtype."""

    dtype: np.dtype[Any]
    itemsize: int

    def __init__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any]) -> None:
        declared = [each for base in cls.__mro__[::-1] for each in inspect.get_annotations(base).items()]
        fields = [(field, _dtype_of(kind)) for field, kind in declared]
        cls.dtype = np.dtype(fields, align=True)
        cls.itemsize = cls.dtype.itemsize


class Record(metaclass=RecordType):
    """A subclass declares a C struct, and is named in capitals. Its instances come from `new` and `at`.

    A field of type `int` has 64 bits, and can also hold an address or a handle. 0 is no address.
    """

    def __buffer__(self, flags: int, /) -> Any: ...


AnyRecord = TypeVar("AnyRecord", bound=Record)


class View(Protocol[Element]):
    """Records that follow each other in memory, as compiled code has them from `array_at`."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int) -> Element: ...
    def __setitem__(self, index: int, value: Element) -> None: ...


def offset_of(kind: Any, name: str) -> int:
    return int(kind.dtype.fields[name][1])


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


def new(kind: type[AnyRecord], /, **fields: Any) -> AnyRecord:
    """A record in memory of its own, zero but for these fields. `address` gives its place."""
    return _c_type(kind.dtype)(**fields)  # type: ignore[no-any-return]


def at(place: int, kind: type[AnyRecord]) -> AnyRecord:
    """A record in memory that something else keeps alive."""
    return _c_type(kind.dtype).from_address(place)  # type: ignore[no-any-return]


def copy_of(data: Any, kind: type[AnyRecord]) -> AnyRecord:
    return _c_type(kind.dtype).from_buffer_copy(data)  # type: ignore[no-any-return]


address: Callable[[Any], int] = ctypes.addressof


def rows_of(table: Records, places: Any) -> Records:
    """A copy of these records. NumPy's index copies field by field, and its `take` gives up the GIL."""
    rows: Records = table.view(f"V{table.itemsize}")[places].view(table.dtype)
    return rows


def address_of_bytes(data: bytes) -> int:
    return ctypes.c_void_p.from_buffer(ctypes.c_char_p(data)).value or 0
