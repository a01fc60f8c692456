"""An entry point for the descriptors of compiled_bits. A compiler must be able to import its module."""

from hevcl.native.marks import entry_point
from hevcl.syntax import compiled_bits
from hevcl.syntax.compiled_bits import READER, Element

START, U, UE, SE, INDEX = range(5)


@entry_point(READER)
def read(r, descriptor, first, second):
    if descriptor == START:
        return compiled_bits.start_reading(r, first, second)[0]
    if descriptor == U:
        return compiled_bits.u(r, first)
    if descriptor == UE:
        return compiled_bits.ue(r, Element.slice_type, first)
    if descriptor == SE:
        return compiled_bits.se(r, Element.slice_type, first, second)
    return compiled_bits.index(r, Element.slice_type, first)
