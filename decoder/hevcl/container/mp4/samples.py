"""The samples of a table to NAL units, in compiled code. It stops at the first that is not plain."""

import ctypes
import os
from collections.abc import Generator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from hevcl.container.annexb import CHUNK_BYTES, START_CODE, split_whole
from hevcl.container.byte_input import ByteInput
from hevcl.container.hvcc import parse_hvcc
from hevcl.container.mp4.sample_table import SAMPLE, SampleTable
from hevcl.container.units import UNIT, PacketInfo, UnitBatch
from hevcl.limits import MAX_NAL_BYTES
from hevcl.native.intrinsics import array_at, call_function, record_at
from hevcl.native.marks import entry_point, native
from hevcl.native.records import (
    BYTE,
    Record,
    Records,
    address,
    new,
)
from hevcl.native.routines import Variable, routine, steps
from hevcl.native.values import Value, load, minimum


class _WALK(Record):
    samples: int
    next: int
    end: int
    length_size: int
    skims: int
    least_gap: int
    sets: int  # units that come before the next sample's
    set_count: int
    timescale: float
    pread: int  # if compiled code can read for itself
    file: int
    units: int
    unit_count: int
    unit_capacity: int
    memory: int  # what is read stays here, and the units point into it
    memory_used: int
    memory_size: int
    window: int  # the latest read
    window_start: int
    window_size: int
    place: int  # how far a sample has been split
    first_unit: int  # where its units begin


_DONE, _FULL, _WANTS_BYTES, _IRREGULAR = range(4)

_HEAD_BYTES = 512  # hold all but the rarest slice headers
# Less is read over, as asking again would take longer.
_LEAST_GAP, _LEAST_GAP_IN_PYTHON = 4 << 10, 32 << 10
_FIRST_SAMPLES, FIRST_SKIMMED, _MOST_SAMPLES, _UNITS_A_SAMPLE = 16, 64, 256, 4
_RUN = 32  # bytes
_PREAD = ctypes.cast(ctypes.CDLL(None).pread, ctypes.c_void_p).value if hasattr(os, "pread") else 0


@routine
def _start_code_in_runs(data: Value, count: Value) -> Value:
    """At one of so many places, which are at least a run."""
    found = Variable(count.like(0))
    for start in steps(0, count, _RUN):
        first, second, third = (load(data + minimum(start, count - _RUN) + at, 8, _RUN) for at in range(3))
        found.value |= (first | second | third ^ 1).equals(0).bit_mask()
    return found.value


@native
def _has_start_code(start: int, size: int) -> bool:
    if size - 2 >= _RUN:
        return _start_code_in_runs(start, size - 2) != 0
    data, found = array_at(start, size, BYTE), False
    for at in range(size - 2):
        found |= data[at] == 0 and data[at + 1] == 0 and data[at + 2] == 1
    return found


@native
def _reach_of_read(w: _WALK, start: int, end: int) -> int:
    """How far to read for these bytes: on through the samples that follow closely, and fit."""
    samples, limit = array_at(w.samples, w.end, SAMPLE), start + w.memory_size - w.memory_used
    reach = start
    for number in range(w.next, w.end):
        first, last = max(samples[number].pos, start), samples[number].pos + samples[number].size
        if number > w.next and not reach <= samples[number].pos <= reach + w.least_gap:
            break
        is_cut = w.skims != 0 and last - first > w.least_gap
        last = first + w.length_size + _HEAD_BYTES if is_cut else last
        if last > limit:
            break
        reach = last
        if is_cut:
            break
    return max(reach, end)


@native
def _have(w: _WALK, start: int, end: int) -> int:
    """Bring these bytes into the window."""
    if w.window_start <= start and end <= w.window_start + w.window_size:
        return _DONE
    size = _reach_of_read(w, start, end) - start
    if size > w.memory_size - w.memory_used:
        return _FULL
    w.window, w.window_start, w.window_size = w.memory + w.memory_used, start, size
    w.memory_used += size
    return (
        _DONE if w.pread and call_function(w.pread, w.file, w.window, size, start) == size else _WANTS_BYTES
    )


@native
def _add(w: _WALK, sample: SAMPLE, start: int, size: int, offset: int) -> None:
    unit = array_at(w.units, w.unit_capacity, UNIT)[w.unit_count]
    unit.address, unit.size, unit.offset, unit.packet = start, size, offset, w.next
    unit.is_hidden, unit.follows_edit, unit.loss = sample.is_hidden, 0, 0
    unit.seconds = sample.pts / w.timescale
    unit.duration = sample.duration / w.timescale
    w.unit_count += 1


@native
def _split_unit(w: _WALK, sample: SAMPLE) -> int:
    start, end = sample.pos + w.place + w.length_size, sample.pos + sample.size
    if start + 2 > end or sample.size > MAX_NAL_BYTES:
        return _IRREGULAR
    status = _have(w, start - w.length_size, start + 1 if w.skims else end)
    if status:
        return status
    head, size = array_at(w.window + start - w.length_size - w.window_start, w.length_size + 1, BYTE), 0
    for at in range(w.length_size):
        size = size << 8 | head[at]
    if start + size > end:
        return _IRREGULAR
    is_slice = head[w.length_size] < 64
    kept = min(size, _HEAD_BYTES) if w.skims and is_slice else size
    status = _have(w, start - w.length_size, start + max(kept, 1))
    if status:
        return status
    body, unread = w.window + start - w.window_start, size - kept
    while kept and not unread and not array_at(body, kept, BYTE)[kept - 1]:
        kept -= 1
    if kept < 2 or _has_start_code(body, kept):
        return _IRREGULAR
    if w.unit_count + w.set_count >= w.unit_capacity:
        return _FULL
    for index in range(0 if w.place else w.set_count):
        known = array_at(w.sets, w.set_count, UNIT)[index]
        _add(w, sample, known.address, known.size, sample.pos)
    _add(w, sample, body, kept, start)
    w.place += w.length_size + size
    return _DONE


@entry_point()
def _walk(address: int) -> int:
    w = record_at(address, _WALK)
    while w.next < w.end:
        sample = array_at(w.samples, w.end, SAMPLE)[w.next]
        status = _split_unit(w, sample)
        if status:
            return status
        if w.place == sample.size:
            w.next, w.first_unit = w.next + 1, w.unit_count
            w.place = w.set_count = 0
    return _DONE


class _Packets(Sequence[PacketInfo]):
    """Few are ever looked at, and those several times in a row."""

    def __init__(self, table: SampleTable, numbers: Records) -> None:
        self._table, self._numbers, self._made = table, numbers, dict[int, PacketInfo]()

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return _Packets(self._table, self._numbers[key])
        if (number := self._numbers.item(key)) not in self._made:
            self._made[number] = self._table.packet(number)
        return self._made[number]


@lru_cache(maxsize=16)
def _configuration(extradata: bytes) -> tuple[int, UnitBatch]:
    length_size, bodies, _ = parse_hvcc(extradata)
    return length_size, UnitBatch.of(split_whole(b"".join(START_CODE + body for body in bodies)))


def sample_batches(
    data: ByteInput, table: SampleTable, start: PacketInfo, skims: bool
) -> Generator[UnitBatch, None, int]:
    """Returns the number of the first sample that it has not given. If it `skims`, slices are cut short."""
    (length_size, sets), file = _configuration(table.extradata), data.descriptor
    w = new(
        _WALK,
        samples=table.samples.ctypes.data,
        next=start.number,
        length_size=length_size,
        skims=skims,
        least_gap=_LEAST_GAP if skims and file is not None else _LEAST_GAP_IN_PYTHON,
        sets=sets.table.ctypes.data,
        set_count=len(sets) * start.extradata_is_new,
        timescale=table.timescale,
        pread=0 if file is None else _PREAD,
        file=file or 0,
    )
    most, growth, status = FIRST_SKIMMED if skims else _FIRST_SAMPLES, 1, _DONE
    while w.next < len(table.samples) and status != _IRREGULAR:
        w.end = min(w.next + most, len(table.samples))
        first_size = min(int(table.samples["size"][w.next]), MAX_NAL_BYTES)
        memory = np.empty(max(CHUNK_BYTES, growth * first_size), BYTE)
        units = np.empty(growth * (_UNITS_A_SAMPLE * most + w.set_count), UNIT)
        w.memory, w.memory_size, w.unit_capacity = memory.ctypes.data, len(memory), len(units)
        w.units = units.ctypes.data
        w.memory_used = w.window_size = w.unit_count = w.first_unit = w.place = 0
        while (status := _walk(address(w))) == _WANTS_BYTES:
            chunk = data.read_fully(w.window_start, w.window_size)
            ctypes.memmove(w.window, chunk, len(chunk))
            if len(chunk) < w.window_size:
                status = _IRREGULAR
                break
        data.check_unchanged()
        count = w.first_unit
        most, growth = (min(16 * most, _MOST_SAMPLES), 1) if count else (most, 2 * growth)
        if count:
            yield UnitBatch(units[:count], (memory, sets), _Packets(table, units["packet"][:count]))
    return int(w.next)
