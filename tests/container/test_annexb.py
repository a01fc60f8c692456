import random

import pytest

from hevcl.container import units
from hevcl.container.annexb import CHUNK_BYTES, AnnexBSplitter
from hevcl.container.units import Unit
from hevcl.errors import UnsupportedError


def split(data, step):
    splitter = AnnexBSplitter()
    found = [unit for at in range(0, len(data), step) for unit in splitter.feed(data[at : at + step])]
    return [*found, *splitter.flush()]


@pytest.mark.parametrize("step", [1, 2, 3, 5, 100])
def test_junk_padding_and_stubs_are_dropped(step):
    data = b"junk\0\0\0\1AB\0\0\3\1\0\0\0\0\0\1C\0\0\1\0\0\1\0\1D\0\0"
    assert split(data, step) == [Unit(b"AB\0\0\3\1", 8), Unit(b"\0\1D", 27)]


@pytest.mark.parametrize("seed", range(20))
def test_units_do_not_depend_on_the_chunking(seed):
    data = bytes(random.Random(seed).choices([0, 0, 0, 1, 3, 64], k=600))
    whole = split(data, len(data))
    assert whole
    assert all(data[unit.offset - 3 :].startswith(b"\0\0\1" + unit.data) for unit in whole)
    for step in (1, 2, 3, 4, 7, 64):
        assert split(data, step) == whole


@pytest.mark.parametrize("count", [2046, 2047, 2048, 10_000])
def test_a_chunk_may_hold_any_number_of_units(count):
    expected = [Unit(b"%05d" % index, 8 * index + 3) for index in range(count)]
    assert split(b"".join(b"\0\0\1" + unit.data for unit in expected), CHUNK_BYTES) == expected


def test_peek_shows_the_unfinished_unit():
    splitter = AnnexBSplitter()
    splitter.feed(b"junk")
    assert splitter.peek(3) == b""
    assert list(splitter.feed(memoryview(b"\0\0\1\x02\x01\0"))) == []
    assert splitter.peek(3) == b"\x02\x01"
    splitter.feed(b"\x80\x55")
    assert splitter.peek(4) == b"\x02\x01\0\x80"


@pytest.mark.parametrize("step", [77, CHUNK_BYTES])
def test_the_limit_counts_data_but_not_padding(monkeypatch, step):
    limit = CHUNK_BYTES  # a unit within one chunk is never measured
    monkeypatch.setattr(units, "MAX_NAL_BYTES", limit)
    assert split(b"\0\0\1" + b"x" * limit + bytes(2 * limit), step) == [Unit(b"x" * limit, 3)]
    for tail in (b"", b"\0\0\1AB"):
        with pytest.raises(UnsupportedError, match="at byte 3 is larger"):
            split(b"\0\0\1" + b"x" * (limit + 1) + tail, step)
