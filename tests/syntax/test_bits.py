import random

import pytest

from bitwriter import aligned, nal_unit, se, u, ue
from hevcl.errors import BitstreamError
from hevcl.syntax.bits import MAX_UE, BitReader


def reader_of(bits):
    return BitReader(nal_unit(1, bits))


@pytest.mark.parametrize("seed", range(10))
def test_reads_back_what_was_written_across_escapes_and_windows(seed):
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
            assert reader.u(size) == value
        elif kind == "ue":
            assert reader.ue("x") == value
        elif kind == "se":
            assert reader.se("x", -(2**31), 0) == -value
        elif kind == "flag":
            assert reader.flag() == value & 1
        else:
            reader.skip(20 * size)
    assert reader.position == 16 + len(bits)
    assert reader.at_trailing_bits()
    assert reader.byte_alignment() == 2 + len(aligned(bits))


def test_longest_code():
    assert reader_of(ue(MAX_UE)).ue("x") == MAX_UE
    with pytest.raises(BitstreamError):
        reader_of(ue(MAX_UE + 1)).ue("x")


@pytest.mark.parametrize(
    ("bits", "read", "message"),
    [
        (ue(8), lambda r: r.ue("x", 7), r"x is 8, outside 0\.\.7"),
        (se(-3), lambda r: r.se("x", -2, 2), r"x is -3, outside -2\.\.2"),
        ("101", lambda r: r.index("x", 5), r"x is 5, outside 0\.\.4"),
        ("0" * 1000, lambda r: r.ue("x"), "longer than 32 bits"),
        ("00000", lambda r: r.ue("x"), "ends within"),
        ("", lambda r: r.u(9), "ends within"),
        ("", lambda r: r.skip(2**40), "ends within"),
        ("", lambda r: (r.u(8), r.flag()), "ends within"),
        ("0", lambda r: r.byte_alignment(), "alignment_bit_equal_to_one"),
    ],
)
def test_faults(bits, read, message):
    with pytest.raises(BitstreamError, match=message):
        read(reader_of(bits))


def test_data_is_not_trailing_bits():
    assert not reader_of("1").at_trailing_bits()
    assert not reader_of("10000000").at_trailing_bits()
