"""Writes parameter sets and slice headers anew, with other values for some syntax elements.

The decoder's own parsers drive the writing: they read from a `Scribe`, which makes up each value
and notes its bits. So whatever a changed flag makes present is written too, and slice headers
follow the changed parameter sets. The parsers that Numba compiles run here as plain Python.
"""

import contextlib
import ctypes
import random
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from types import FrameType, FunctionType, SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np

from hevcl.errors import BitstreamError, Error
from hevcl.native.marks import Compiled, Entry
from hevcl.native.records import BYTE, Records
from hevcl.syntax import compiled_bits, nal, pps, ref_pic_set, slice_header, sps, weights
from hevcl.syntax import descriptors as syntax
from hevcl.syntax.active_sets import ActiveSets, activate
from hevcl.syntax.bits import MAX_UE, BitReader, unescape

Key = tuple[str, int]  # an element's name, and how often it has come before in its NAL unit
Values = dict[Key, int]
Name = str | Enum


def _element(frame: FrameType, name: str, low: int, high: int) -> tuple[str, int, int]:
    """The name and range of what is being read."""
    if frame.f_globals is not vars(syntax):
        return name, low, high
    scope = frame.f_locals
    bounds = [
        syntax._evaluate(scope.get(*bound), scope["values"]) for bound in (("low", low), ("high", high))
    ]
    return scope["name"], bounds[0], min(bounds[1], high)


class _Elements:
    """A bit reader's interface, with every read passed to `take`."""

    next = 0  # a reader's place among escaped bytes, which is of no use here

    nal = b""
    position = 0

    def __init__(self) -> None:
        self._seen: Counter[str] = Counter()

    def take(self, key: Key, bits: int | None, signed: bool, low: int, high: int) -> int:
        raise NotImplementedError

    def _read(self, label: Name, bits: int | None, low: int, high: int, signed: bool = False) -> int:
        if bits == 0:
            return 0
        name, low, high = _element(
            sys._getframe(2), label.name if isinstance(label, Enum) else label, int(low), int(high)
        )
        self._seen[name] += 1
        return self.take((name, self._seen[name] - 1), bits, signed, low, high)

    def flag(self, name: Name) -> int:
        return self._read(name, 1, 0, 1)

    def u(self, name: Name, bits: int) -> int:
        return self._read(name, int(bits), 0, (1 << int(bits)) - 1)

    fixed = u

    def index(self, name: Name, count: int) -> int:
        return self._read(name, int(count - 1).bit_length(), 0, count - 1)

    def ue(self, name: Name, high: int = MAX_UE) -> int:
        return self._read(name, None, 0, high)

    def se(self, name: Name, low: int, high: int) -> int:
        return self._read(name, None, low, high, signed=True)


class _Listener(_Elements):
    """Reads a real NAL unit, and keeps the values."""

    def __init__(self, unit: bytes) -> None:
        super().__init__()
        self._reader = BitReader(unit)
        self.values: Values = {}

    def take(self, key: Key, bits: int | None, signed: bool, low: int, high: int) -> int:
        reader = self._reader
        if bits is None:
            self.values[key] = reader.se(key[0], low, high) if signed else reader.ue(key[0])
        else:
            self.values[key] = reader.u(key[0], bits)
        self.position = reader.position
        return self.values[key]


class Scribe(_Elements):
    """Gives the `forced` value, or else the old one, or an extreme if there is none or it is `changed`."""

    def __init__(
        self, old: Values, forced: Mapping[str, int], changed: Sequence[Key], rng: random.Random
    ) -> None:
        super().__init__()
        self._old, self._forced, self._changed, self._rng = old, forced, changed, rng
        self._bits = ""

    def take(self, key: Key, bits: int | None, signed: bool, low: int, high: int) -> int:
        rng, old = self._rng, self._old.get(key)
        if key[0] in self._forced:
            value = max(low, min(self._forced[key[0]], high))
        elif key in self._changed and rng.random() < 0.1:
            value = rng.choice([high + 1, low - 1, 255, 2**16, 2**31 - 1, MAX_UE])
            self._write(value, bits, signed)
            raise _Illegal
        elif old is None or key in self._changed:
            choices = [low, high, min(low + 1, high), rng.randint(low, max(low, high))]
            value = rng.choice([choice for choice in choices if choice != old] or choices)
        else:
            value = max(low, min(old, high))
        self._write(value, bits, signed)
        return value

    def unit(self, header: bytes, data: bytes = b"", has_stop_bit: bool = False) -> bytes:
        bits = self._bits if has_stop_bit else self._bits + "1"
        bits += "0" * (-len(bits) % 8)
        return header + escape(int(bits, 2).to_bytes(len(bits) // 8) + data)

    def _write(self, value: int, bits: int | None, signed: bool) -> None:
        if bits is None:
            code = format((2 * abs(value) - (value > 0) if signed else abs(value)) + 1, "b")
            self._bits += "0" * (len(code) - 1) + code
        else:
            self._bits += format(value % (1 << bits), f"0{bits}b")


class _Illegal(Exception):
    """A value outside its range was written, so no parser would read on."""


def escape(data: bytes) -> bytes:
    return re.sub(b"\0\0(?=[\0-\3])", b"\0\0\3", data)


def is_slice(unit: bytes) -> bool:
    return nal.is_slice(unit[0] >> 1)


def _array_at(address: int, count: int, dtype: Any) -> Records:
    memory = (ctypes.c_char * int(count * dtype.itemsize)).from_address(int(address))
    return np.ndarray(count, dtype, memoryview(memory)).view(np.recarray)


def _address_of(record: Any) -> int:
    return np.frombuffer(record, BYTE).ctypes.data


def _interpreted() -> SimpleNamespace:
    """Copies of the compiled parsers' functions, whose reader is an `_Elements`."""
    scope: dict[str, Any] = {}
    for module in (compiled_bits, ref_pic_set, weights, slice_header):
        scope |= vars(module)
    for name, function in list(scope.items()):
        if isinstance(function, Compiled | Entry):
            scope[name] = FunctionType(function.function.__code__, scope)
    scope |= {name: getattr(_Elements, name) for name in ("flag", "fixed", "index", "ue", "se")}
    scope |= {
        "start_reading": lambda _, unit, __: (unit[0] >> 1, unit[1] & 7),
        "array_at": lambda place, *rest: (
            _array_at(int(place), *rest) if isinstance(place, int | np.integer) else place
        ),
        "record_at": lambda address, dtype: _array_at(address, 1, dtype)[0],
        "address_of": _address_of,
        "size_of": lambda dtype: dtype.itemsize,
        "clear_bytes": lambda address, size: ctypes.memset(address, 0, size),
        "copy_bytes": ctypes.memmove,
        "count_ones": lambda bits: int(bits).bit_count(),
    }
    return SimpleNamespace(**scope)


_PARSERS = _interpreted()


def _short_term_sets(reader: _Elements, count: int) -> Records:
    """In place of `sets_of_sps`."""
    sets = np.zeros(count, ref_pic_set.SHORT_TERM_SET).view(np.recarray)
    for index in range(count):
        _PARSERS.st_ref_pic_set(reader, sets[index], sets[:index], 0)
    return sets


def _blank_header() -> Any:
    return np.zeros(1, slice_header.SLICE_HEADER).view(np.recarray)[0]


class _Parser:
    """The state that reading a stream's headers needs."""

    def __init__(self) -> None:
        self._pps: dict[int, pps.Pps] = {}
        self._sps: dict[int, sps.Sps] = {}
        self._active: set[ActiveSets] = set()  # headers have only their addresses
        self._header = _blank_header()

    def __getitem__(self, pps_id: int) -> int:
        """The address of the ACTIVE_SETS, as the slice header's parser looks it up."""
        picture_set = self._pps.get(pps_id)
        if picture_set is None or picture_set.pps_seq_parameter_set_id not in self._sps:
            raise BitstreamError("a parameter set is missing")
        sequence_set = self._sps[picture_set.pps_seq_parameter_set_id]
        self._active.add(sets := activate(sequence_set, pps.check_pps(picture_set, sequence_set)))
        return sets.address

    def walk(self, unit: bytes, reader: Any) -> int:
        """Go through the unit's syntax with this reader. Returns where slice data starts."""
        if is_slice(unit):
            header, place = _blank_header(), SimpleNamespace(address=unit, size=len(unit))
            _PARSERS.slice_segment_header(reader, place, header, self._header, self)
            self._header = header
            return int(header.data_offset)
        if unit[0] >> 1 == nal.SPS_NUT:
            values = syntax.inferred_values(sps.Sps)
            values.layer, values.nuh_layer_id = None, 0
            with mock.patch.object(sps, "sets_of_sps", _short_term_sets):
                sps._SEQ_PARAMETER_SET.read(reader, values)
            values.has_extensions = sps._has_extensions(values)
            sps._TAIL.read(reader, values)
        else:
            values = syntax.inferred_values(pps.Pps)
            pps._PIC_PARAMETER_SET.read(reader, values)
            if values.pps_extension_present_flag:
                pps._EXTENSIONS.read(reader, values)
        return len(unit)

    def activate(self, unit: bytes) -> None:
        if unit[0] >> 1 == nal.SPS_NUT:
            sequence_set = sps.parse_sps(unit)
            self._sps[sequence_set.sps_seq_parameter_set_id] = sequence_set
        elif unit[0] >> 1 == nal.PPS_NUT:
            picture_set = pps.parse_pps(unit)
            self._pps[picture_set.pps_pic_parameter_set_id] = picture_set


Reading = tuple[bytes, Values, bytes]  # a NAL unit, the values of its header if it has one, and slice data


def read(units: Sequence[bytes]) -> Iterator[Reading]:
    """The stream must be intact."""
    parser = _Parser()
    for unit in units:
        in_base_layer = not (unit[0] & 1 or unit[1] >> 3)
        if in_base_layer and (is_slice(unit) or unit[0] >> 1 in (nal.SPS_NUT, nal.PPS_NUT)):
            listener = _Listener(unit)
            start = parser.walk(unit, listener)
            parser.activate(unit)
            yield unit, listener.values, unescape(unit)[start:]
        else:
            yield unit, {}, b""


def write(readings: Sequence[Reading], scribe_for: Callable[[int], Scribe]) -> Iterator[bytes]:
    """`scribe_for` is given each reading's index."""
    parser = _Parser()
    for index, (unit, values, data) in enumerate(readings):
        if values:
            scribe = scribe_for(index)
            try:
                parser.walk(unit, scribe)
            except (Error, _Illegal):
                # A slice whose parameter sets are broken stays as it was.
                unit = scribe.unit(unit[:2], data) if len(scribe._bits) > 8 else unit
            else:
                unit = scribe.unit(unit[:2], data, has_stop_bit=is_slice(unit))
            with contextlib.suppress(Error):
                parser.activate(unit)
        yield unit
