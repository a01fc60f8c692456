"""The reader of parameter sets, and the compiled reader of slice headers."""

import random

import pytest

from hevcl.errors import BitstreamError
from hevcl.native.records import address, address_of_bytes, new
from hevcl.syntax.bits import MAX_UE, BitReader
from hevcl.syntax.compiled_bits import READER, Element, explained
from tests.support.bitwriter import nal_unit, se, u, ue
from tests.support.compiled_reads import INDEX, SE, START, UE, U, read

NAME = Element.slice_type.name


class CompiledReader:
    """With the methods of a `BitReader`. Every element is called NAME."""

    def __init__(self, nal):
        self._nal, self._state = nal, new(READER)
        self._read(START, address_of_bytes(nal), len(nal))

    def _read(self, descriptor, first, second=0):
        try:
            return read(address(self._state), descriptor, first, second)
        except BitstreamError as error:
            raise BitstreamError(explained(error, self._state)) from None

    @property
    def position(self):
        return self._state.position

    def flag(self, name):
        return self.u(name, 1)

    def u(self, name, bits):
        return self._read(U, bits)

    def skip(self, bits):
        self._read(U, bits)

    def ue(self, name, high=MAX_UE):
        return self._read(UE, high)

    def se(self, name, low, high):
        return self._read(SE, low, high)

    def index(self, count):
        return self._read(INDEX, count)


@pytest.fixture(params=[BitReader, CompiledReader])
def reader_of(request):
    return lambda bits: request.param(nal_unit(1, bits))


@pytest.mark.parametrize("seed", range(10))
def test_reads_back_what_was_written_across_escapes_and_windows(reader_of, seed):
    rng = random.Random(seed)
    items, bits = [], ""
    for _ in range(300):
        kind, size = rng.choice(["u", "ue", "se", "flag", "skip"]), rng.randrange(32)
        # Many zeros, for many emulation prevention bytes.
        value = rng.getrandbits(size) if rng.random() < 0.5 else 0
        items.append((kind, size, value))
        codes = {"u": u(size, value), "ue": ue(value), "se": se(-value), "flag": u(1, value & 1)}
        bits += codes.get(kind, "0" * 20 * size)
    reader = reader_of(bits)
    for kind, size, value in items:
        if kind == "u":
            assert reader.u(NAME, size) == value
        elif kind == "ue":
            assert reader.ue(NAME) == value
        elif kind == "se":
            assert reader.se(NAME, -(2**31), 0) == -value
        elif kind == "flag":
            assert reader.flag(NAME) == value & 1
        else:
            reader.skip(20 * size)
    assert reader.position == 16 + len(bits)
    assert isinstance(reader, CompiledReader) or reader.at_trailing_bits()
    assert reader.flag(NAME) == 1


def test_longest_code(reader_of):
    assert reader_of(ue(MAX_UE)).ue(NAME) == MAX_UE
    with pytest.raises(BitstreamError):
        reader_of(ue(MAX_UE + 1)).ue(NAME)


@pytest.mark.parametrize(
    ("bits", "read", "message"),
    [
        (ue(8), lambda r: r.ue(NAME, 7), NAME + r" is 8, outside 0\.\.7"),
        (se(-3), lambda r: r.se(NAME, -2, 2), NAME + r" is -3, outside -2\.\.2"),
        ("0" * 1000, lambda r: r.ue(NAME), "longer than 32 bits"),
        ("00000", lambda r: r.ue(NAME), "ends within"),
        ("", lambda r: r.u(NAME, 9), "ends within"),
        ("", lambda r: r.skip(2**40), "ends within"),
        ("", lambda r: (r.u(NAME, 8), r.flag(NAME)), "ends within"),
    ],
)
def test_faults(reader_of, bits, read, message):
    with pytest.raises(BitstreamError, match=message):
        read(reader_of(bits))


def test_an_index_takes_the_bits_that_its_count_needs():
    reader = CompiledReader(nal_unit(1, "11" + "100" + "101"))
    assert [reader.index(count) for count in (1, 4, 5)] == [0, 3, 4]
    with pytest.raises(BitstreamError, match=NAME + r" is 5, outside 0\.\.4"):
        reader.index(5)


def test_data_is_not_trailing_bits():
    assert not BitReader(nal_unit(1, "1")).at_trailing_bits()
    assert not BitReader(nal_unit(1, "10000000")).at_trailing_bits()
