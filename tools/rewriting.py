"""Writes parameter sets and slice headers anew, with other values for some syntax elements.

The decoder's own parsers drive the writing: they read from a `Scribe`, which makes up each value
and notes its bits. So whatever a changed flag makes present is written too, and slice headers
follow the changed parameter sets.
"""

import contextlib
import random
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FrameType
from typing import Any
from unittest import mock

from hevcl.errors import Error
from hevcl.syntax import descriptors as syntax
from hevcl.syntax import nal, pps, slice_header, sps
from hevcl.syntax.bits import MAX_UE, BitReader, unescape

Key = tuple[str, int]  # an element's name, and how often it has come before in its NAL unit
Values = dict[Key, int]


def _element(frame: FrameType, name: str | None, low: int, high: int) -> tuple[str, int, int]:
    """The name and range of what is being read. A nameless element is known by its place in the code."""
    if frame.f_globals is not vars(syntax):
        return name or f"{frame.f_code.co_name}+{frame.f_lasti}", low, high
    scope = frame.f_locals
    bounds = [
        syntax._evaluate(scope.get(*bound), scope["values"]) for bound in (("low", low), ("high", high))
    ]
    return scope["name"], bounds[0], min(bounds[1], high)


class _Elements:
    """A bit reader's interface, with every read passed to `value`."""

    def __init__(self) -> None:
        self._seen: Counter[str] = Counter()

    def value(self, key: Key, bits: int | None, signed: bool, low: int, high: int) -> int:
        raise NotImplementedError

    def _read(self, name: str | None, bits: int | None, low: int, high: int, signed: bool = False) -> int:
        name, low, high = _element(sys._getframe(2), name, low, high)
        self._seen[name] += 1
        return self.value((name, self._seen[name] - 1), bits, signed, low, high)

    def flag(self) -> int:
        return self._read(None, 1, 0, 1)

    def u(self, bits: int) -> int:
        return self._read(None, bits, 0, (1 << bits) - 1)

    def skip(self, bits: int) -> None:
        self._read(None, bits, 0, (1 << bits) - 1)

    def index(self, name: str, count: int) -> int:
        return self._read(name, (count - 1).bit_length(), 0, count - 1)

    def ue(self, name: str, high: int = MAX_UE) -> int:
        return self._read(name, None, 0, high)

    def se(self, name: str, low: int, high: int) -> int:
        return self._read(name, None, low, high, signed=True)


class _Listener(_Elements):
    """Reads a real NAL unit, and keeps the values."""

    def __init__(self, unit: bytes) -> None:
        super().__init__()
        self._reader = BitReader(unit)
        self.byte_alignment = self._reader.byte_alignment
        self.values: Values = {}

    def value(self, key: Key, bits: int | None, signed: bool, low: int, high: int) -> int:
        reader = self._reader
        if bits is None:
            self.values[key] = reader.se(key[0], low, high) if signed else reader.ue(key[0])
        else:
            self.values[key] = reader.u(bits)
        return self.values[key]


class Scribe(_Elements):
    """Gives the `forced` value, or else the old one, or an extreme if there is none or it is `changed`."""

    def __init__(
        self, old: Values, forced: Mapping[str, int], changed: Sequence[Key], rng: random.Random
    ) -> None:
        super().__init__()
        self._old, self._forced, self._changed, self._rng = old, forced, changed, rng
        self._bits = ""

    def value(self, key: Key, bits: int | None, signed: bool, low: int, high: int) -> int:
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

    def byte_alignment(self) -> int:
        return 0

    def unit(self, header: bytes, data: bytes = b"") -> bytes:
        bits = self._bits + "1" + "0" * (-(len(self._bits) + 1) % 8)
        return header + escape(int(bits, 2).to_bytes(len(bits) // 8) + data)

    def _write(self, value: int, bits: int | None, signed: bool) -> None:
        if bits is None:
            code = format((2 * abs(value) - (value > 0) if signed else abs(value)) + 1, "b")
            self._bits += "0" * (len(code) - 1) + code
        elif bits:
            self._bits += format(value % (1 << bits), f"0{bits}b")


class _Illegal(Exception):
    """A value outside its range was written, so no parser would read on."""


def escape(data: bytes) -> bytes:
    return re.sub(b"\0\0(?=[\0-\3])", b"\0\0\3", data)


def is_slice(unit: bytes) -> bool:
    return unit[0] >> 1 <= nal.RASL_R or nal.BLA_W_LP <= unit[0] >> 1 <= nal.CRA_NUT


class _Parser:
    """The state that reading a stream's headers needs."""

    def __init__(self) -> None:
        self._pps: dict[int, pps.Pps] = {}
        self._sps: dict[int, sps.Sps] = {}
        self._header: slice_header.SliceHeader | None = None

    def walk(self, unit: bytes, reader: Any) -> int:
        """Go through the unit's syntax with this reader. Returns where slice data starts."""
        if is_slice(unit):
            with mock.patch.object(slice_header, "BitReader", lambda _: reader):
                self._header = slice_header.parse_slice_header(unit, self._pps, self._sps, self._header)
            return self._header.data_offset
        if unit[0] >> 1 == nal.SPS_NUT:
            values = syntax.inferred_values(sps.Sps)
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
        if is_slice(unit) or unit[0] >> 1 in (nal.SPS_NUT, nal.PPS_NUT):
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
                unit = scribe.unit(unit[:2], data)
            with contextlib.suppress(Error):
                parser.activate(unit)
        yield unit
