"""Converts planes to RGB on the host, row by row, as conversion.py says. cl/rgb.cl gives the same bytes."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Annotated, Any

import numpy as np

from hevcl.native.helpers import with_helpers
from hevcl.native.intrinsics import address_of, array_at, call_entry, copy_bytes, record_at, size_of
from hevcl.native.marks import entry_address, entry_point, specialised_entry
from hevcl.native.memory import round_up
from hevcl.native.records import Array, Record, address, new
from hevcl.plan.layout import Samples
from hevcl.stages.colour import arithmetic
from hevcl.stages.conversion import RGB_PARAMETERS, UINT16, VALUE_TYPES, Conversion
from hevcl.stages.host.curves import apply_curves
from hevcl.stages.host.matrix import ROW, convert_row
from hevcl.stages.host.resize import RESIZING, resize_row
from hevcl.stages.host.turn import SQUARE, turn_chunk
from hevcl.stages.resampling import VECTOR


class _JOB(Record):
    parameters: int
    target: int
    value_size: int
    sample_size: int
    curves: int
    floats: int
    scratch: int
    scratch_pitch: int
    chunk_lines: int  # that are converted before they are placed
    held_lines: int  # that wait for it now
    # Entry points, or 0 for a step that is not needed
    resize: int
    convert: int
    apply_curves: int
    place: int
    planes: Annotated[Array[int], 3]
    pitches: Annotated[Array[int], 3]
    row: ROW
    resizing: RESIZING


_WORDS = np.dtype("u2")
_TURNED_CHUNK = 32  # lines: a column of them fills whole cache lines of the result
PIXELS_A_THREAD, PIXELS_A_SHARE = 1 << 19, 1 << 18


def place_chunk(value: np.dtype[Any], stored: np.dtype[Any], is_float: bool) -> Callable[..., int]:
    is_plain = value == stored and not is_float

    def run(address: int, chunk: int, top: int) -> int:
        job = record_at(address, _JOB)
        lines = job.held_lines
        r, floats = record_at(job.parameters, RGB_PARAMETERS), array_at(job.floats, 1 << 16, stored)
        pitch = 3 * job.scratch_pitch // size_of(value)
        values, target = (
            array_at(chunk, lines * pitch, value),
            array_at(job.target, 3 * r.width * r.height, stored),
        )
        outer, inner = (lines, pitch, r.step_y + 0), (r.width + 0, 3, r.step_x + 0)
        if lines > 1:
            outer, inner = inner, outer
        first, channel_step = r.first + top * r.step_y, r.step_channel + 0
        if is_plain and channel_step == 1 and r.step_x == 3 and lines == 1:
            copy_bytes(job.target + first * size_of(value), chunk, 3 * r.width * size_of(value))
            return 0
        if is_plain and channel_step == 1 and min(lines, r.width) >= SQUARE:
            turn_chunk(
                value, chunk, pitch, r.width, lines, job.target + first * size_of(value), r.step_x, r.step_y
            )
            return 0
        for run in range(outer[0]):
            source, to = run * outer[1], first + run * outer[2]
            for _ in range(inner[0]):
                for channel in range(3):
                    found = values[np.uint64(source + channel)]
                    target[np.uint64(to + channel * channel_step)] = floats[found] if is_float else found
                source, to = source + inner[1], to + inner[2]
        return 0

    return run


@entry_point()
def _render(address: int, top: int, bottom: int) -> None:
    job = record_at(address, _JOB)
    r, row, resizing = record_at(job.parameters, RGB_PARAMETERS), job.row, job.resizing
    row.parameters, row.shift_x = job.parameters, 0 if job.resize else r.shift_x
    resizing.parameters, resizing.blended = job.parameters, job.scratch + 3 * job.scratch_pitch
    skipped, packed = r.left & row.shift_x, job.scratch + 4 * job.scratch_pitch
    for y in range(top, bottom):
        for plane in range(3):
            is_chroma = int(plane > 0)
            if job.resize:
                resizing.samples, resizing.pitch = job.planes[plane], job.pitches[plane]
                resizing.is_chroma, row.planes[plane] = is_chroma, job.scratch + plane * job.scratch_pitch
                if job.planes[plane] != job.planes[0] or not plane:
                    call_entry(job.resize, address_of(resizing), y, row.planes[plane])
            else:
                line, x = r.top + y >> r.shift_y * is_chroma, r.left - skipped >> r.shift_x * is_chroma
                row.planes[plane] = job.planes[plane] + line * job.pitches[plane] + x * job.sample_size
        if job.place:
            held, start = (y - top) % job.chunk_lines, packed + skipped * (3 if r.white == 255 else 6)
            call_entry(job.convert, address_of(row), packed + 3 * held * job.scratch_pitch, r.width + skipped)
            if job.apply_curves:
                call_entry(job.apply_curves, job.curves, start + 3 * held * job.scratch_pitch, r.width)
            if held + 1 == job.chunk_lines or y + 1 == bottom:
                job.held_lines = held + 1
                call_entry(job.place, address, start, y - held)
        else:
            call_entry(
                job.convert, address_of(row), job.target + (r.first + y * r.step_y) * job.value_size, r.width
            )


@cache
def float_table(dtype: np.dtype[Any]) -> Samples:
    return (np.arange(1 << 16, dtype=np.float32) * np.float32(1 / 65535)).astype(dtype)


def _entry(make: Callable[..., Any], *choices: object) -> int:
    return entry_address(specialised_entry(make, *choices))


def variants() -> Iterator[Any]:
    """All the entry points that a `Renderer` may specialise."""
    for depth, rgb_depth in itertools.product((8, 10, 16), (8, 16)):
        sample, (value, total, _) = np.dtype("u1" if depth == 8 else "u2"), arithmetic(depth, rgb_depth)
        yield from (
            specialised_entry(resize_row, sample),
            specialised_entry(convert_row, sample, total, value),
        )
        yield specialised_entry(apply_curves, value)
        for dtype in VALUE_TYPES[1:] if rgb_depth == 16 else [value]:
            yield specialised_entry(place_chunk, value, np.dtype(f"u{dtype.itemsize}"), dtype.kind == "f")


class Renderer:
    """Carries out a conversion on the host, for one thread at a time."""

    def __init__(self, conversion: Conversion) -> None:
        self._conversion, parameters, dtype = conversion, conversion.parameters, conversion.dtype
        sample = np.dtype("u1" if max(conversion.original.bit_depths) == 8 else "u2")
        value, total, _ = conversion.arithmetic
        pitch = 2 * (int(max(parameters["width"], parameters["window_width"])) + 2 * VECTOR)
        chunk_lines = _TURNED_CHUNK if abs(parameters["step_x"]) > 3 else 1
        self._scratch = np.empty((4 + 3 * chunk_lines) * pitch, np.uint8)
        job = self._job = new(
            _JOB,
            parameters=conversion.data.ctypes.data,
            value_size=dtype.itemsize,
            sample_size=sample.itemsize,
            scratch=self._scratch.ctypes.data,
            scratch_pitch=pitch,
            chunk_lines=chunk_lines,
            convert=_entry(convert_row, _WORDS if parameters["is_resized"] else sample, total, value),
        )
        if parameters["is_resized"]:
            job.resize = _entry(resize_row, sample)
        if conversion.curves is not None:
            value = dtype if dtype.itemsize == 1 else value
            job.curves, job.apply_curves = conversion.curves.data.ctypes.data, _entry(apply_curves, value)
        if is_float := bool(parameters["value_type"] > UINT16):
            self.float_table = float_table(
                dtype
            )  # of two threads that fill a cache at once, it keeps only one's
            job.floats = self.float_table.ctypes.data
        starts_between = parameters["left"] & parameters["shift_x"] and not job.resize
        if (
            job.curves
            or is_float
            or starts_between
            or (parameters["step_x"], parameters["step_channel"]) != (3, 1)
        ):
            job.place = _entry(place_chunk, value, np.dtype(f"u{dtype.itemsize}"), is_float)

    def render(self, planes: Sequence[Samples], target: Samples, threads: int = 1) -> None:
        """The planes' rows, and the target, are contiguous and as the conversion has them."""
        width, height = int(self._conversion.parameters["width"]), int(self._conversion.parameters["height"])
        helpers = min(threads, width * height // PIXELS_A_THREAD) - 1
        if helpers <= 0:
            self._render_lines(planes, target, range(height))
            return
        step = round_up(PIXELS_A_SHARE // width, _TURNED_CHUNK)
        shares = [range(top, min(top + step, height)) for top in range(0, height, step)]
        own = [self, *(Renderer(self._conversion) for _ in range(helpers))]
        with_helpers([partial(each._render_lines, planes, target) for each in own], shares)

    def _render_lines(self, planes: Sequence[Samples], target: Samples, lines: range) -> None:
        job, three = self._job, (*planes, planes[0], planes[0])[:3]
        job.planes[:] = [plane.ctypes.data for plane in three]
        job.pitches[:], job.target = [plane.strides[0] for plane in three], target.ctypes.data
        _render(address(job), lines.start, lines.stop)
