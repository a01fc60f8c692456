"""One allocation, on the host or on a device, with the record by which compiled code knows it."""

import ctypes
from typing import Any

from hevcl.native.memory import Bytes
from hevcl.native.process import spare_in_children
from hevcl.native.records import Record, address, new

# MEMORY.kind. The host reaches the last three by mapping them.
HOST, BUFFER, MAPPED_BUFFER, COARSE_SVM, FINE_SVM = range(5)
MAP_READ, MAP_WRITE, MAP_INVALIDATE = 1, 2, 4


class MEMORY(Record):
    kind: int
    nbytes: int
    address: int  # on the host: for good, or of the present mapping
    handle: int  # the kernel argument
    mapped_bytes: int
    is_mapped_for_writing: int
    is_copied: int  # by the driver, when it is mapped and unmapped
    pool: int  # this and what follows are for whoever pools it
    next: int
    holds: int


class Memory:
    """A block of memory on the host or on a device.

    It keeps `array` or `argument` alive. `argument` is pyopencl's object.
    """

    is_lent = False  # to the caller's kernels, at any time

    def __init__(self, kind: int, nbytes: int, *, array: Bytes | None = None, argument: Any = None) -> None:
        # Attributes are freed in this order. Freeing `array` can let go of the GIL, and an exit that ends the
        # thread there aborts the process if that happens within pyopencl's destructor.
        self.nbytes, self.argument, self.array = nbytes, argument, array
        if argument is not None:
            spare_in_children(self)
        self.state = new(MEMORY, kind=kind, nbytes=nbytes, address=0 if array is None else array.ctypes.data)
        if kind in (COARSE_SVM, FINE_SVM):
            self.state.handle = self.state.address = argument.svm_ptr
        elif argument is not None:
            self.state.handle = argument.int_ptr
        self.address = address(self.state)

    @property
    def is_mappable(self) -> bool:
        return bool(self.state.kind >= MAPPED_BUFFER)

    def view(self, start: int) -> memoryview:
        """The bytes at the address that the memory has on the host. The view keeps the memory alive."""
        data: Any = (ctypes.c_uint8 * self.nbytes).from_address(start)
        data.owner = self
        return memoryview(data)


def host_memory(array: Bytes) -> Memory:
    return Memory(HOST, array.nbytes, array=array)
