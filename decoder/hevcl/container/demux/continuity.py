"""Where a transport stream (H.222.0, 2.4.3) has lost data.

libavformat only flags a packet near the place, now and then none, and does the same where streams are joined.
"""

from typing import Annotated

import numpy as np

from hevcl.container.demux.programs import PAT, PMT, Programs
from hevcl.container.demux.scanning import COUNTER_RESTARTS, COUNTER_SKIPS, SPOILED, Break, Join, Scanner
from hevcl.native.intrinsics import array_at, record_at
from hevcl.native.marks import entry_point, native
from hevcl.native.records import (
    BYTE,
    I32,
    U8,
    Array,
    Record,
    Records,
    address,
    address_of_bytes,
    new,
)

_PACKET, _SYNC, _NULL_PID = 188, 0x47, 0x1FFF
_STRIDES = (188, 192, 204)
_MIDDLE = 100  # of a packet: an offset that no demuxer takes for its start
_SEEN, _COUNTS = 16, 32  # beside a PID's counter. Some muxers leave it at 0 for good
_TABLE = -1  # in place of a break's kind: a packet of a PAT or a PMT


class _FOUND(Record):
    pid: int
    offset: int
    kind: int


class _SCANNER(Record):
    stride: int  # 0 without sync
    last_pid: int
    last_offset: int
    found: int
    found_count: int
    found_capacity: int
    counters: Annotated[Array[U8], _NULL_PID]
    has_tables: Annotated[Array[U8], _NULL_PID]
    bytes_due: Annotated[Array[I32], _NULL_PID]  # of a PES packet that states its length


@native
def _note(s: _SCANNER, pid: int, offset: int, kind: int) -> None:
    found = array_at(s.found, s.found_capacity, _FOUND)[s.found_count]
    found.pid, found.offset, found.kind = pid, offset, kind
    s.found_count += 1


@native
def _check_packet(s: _SCANNER, packet: Records, pid: int, offset: int) -> None:
    has_field, starts = packet[3] & 0x20 != 0, packet[1] & 0x40 != 0
    payload = 5 + packet[4] if has_field else 4
    counter, known = packet[3] & 15, s.counters[pid] + 0
    if packet[3] & 0x10:
        s.counters[pid] = counter | _SEEN | (_COUNTS if counter else known & _COUNTS)
        if known & _SEEN and s.counters[pid] & _COUNTS and counter != (known + 1) & 15:
            is_announced = has_field and packet[4] > 0 and packet[5] & 0x80 != 0
            if starts:
                _note(s, pid, offset, COUNTER_RESTARTS if is_announced or not counter else COUNTER_SKIPS)
            else:
                _note(s, pid, offset + _MIDDLE, SPOILED)
        elif starts and s.bytes_due[pid] > 0:  # sixteen are lost, or a multiple
            _note(s, pid, offset - _PACKET + _MIDDLE, SPOILED)
        if starts:
            length = packet[payload + 4] * 256 + packet[payload + 5] if payload + 6 <= _PACKET else 0
            s.bytes_due[pid] = length + 6 if length else 0
            table = payload + 1 + packet[payload] if payload < _PACKET else _PACKET
            is_section = table + 1 < _PACKET and packet[table + 1] & 0x80 != 0  # as no start code is
            s.has_tables[pid] = is_section and (packet[table] == PAT or packet[table] == PMT)
        if s.has_tables[pid]:
            _note(s, pid, offset, _TABLE)
        s.bytes_due[pid] = max(s.bytes_due[pid] - max(_PACKET - payload, 0), 0)
    if packet[1] & 0x80:  # transport_error_indicator
        _note(s, pid, offset + _MIDDLE, SPOILED)


@entry_point(releases_gil=False)
def _scan(scanner: int, start: int, size: int, offset: int) -> int:
    s, data, at = record_at(scanner, _SCANNER), array_at(start, size, BYTE), 0
    while at + (_PACKET if s.stride else 2 * _STRIDES[2] + 1) <= size:
        if data[at] != _SYNC:
            s.stride = 0
            at += 1
            continue
        if not s.stride:
            for stride in _STRIDES:
                if not s.stride and data[at + stride] == _SYNC and data[at + 2 * stride] == _SYNC:
                    s.stride = stride
            if not s.stride:
                at += 1
                continue
            if s.last_pid != _NULL_PID:  # bytes may be missing within the last packet
                _note(s, s.last_pid, s.last_offset + _MIDDLE, SPOILED)
        s.last_pid, s.last_offset = (data[at + 1] & 31) * 256 + data[at + 2], offset + at
        if s.last_pid != _NULL_PID:
            _check_packet(s, array_at(start + at, _PACKET, BYTE), s.last_pid, offset + at)
        at += s.stride
    return at


class Continuity(Scanner):
    def __init__(self) -> None:
        super().__init__()
        self._state = new(_SCANNER, last_pid=_NULL_PID)
        self._breaks: dict[int, list[Break]] = {}
        self._programs = Programs()
        self._pid: int | None = None  # that is wanted
        self._scan(b"", 0)  # compile here, and not under the demuxer

    def breaks(self, stream_id: int) -> list[Break]:
        self._pid = stream_id
        self._breaks = {stream_id: self._breaks.get(stream_id, [])}
        if join := self.join():  # from there on, the PID may carry anything
            self._breaks[stream_id][:] = [each for each in self._breaks[stream_id] if each.offset < join.end]
        return self._breaks[stream_id]

    def join(self) -> Join | None:
        return self._programs.join(self._pid)

    def _scan(self, data: bytes, offset: int) -> int:
        s, found = self._state, np.empty(4 * (len(data) // _PACKET + 1), _FOUND)
        s.found, s.found_count, s.found_capacity = found.ctypes.data, 0, len(found)
        used = _scan(address(s), address_of_bytes(data), len(data), offset)
        for pid, place, kind in found[: s.found_count].tolist():
            if kind == _TABLE:
                self._programs.see(pid, place, data[place - offset : place - offset + _PACKET])
            elif self._pid is None or (pid == self._pid and not self.join()):
                self._breaks.setdefault(pid, []).append(Break(place, kind))
        return used
