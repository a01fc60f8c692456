"""What the fuzzer does with one damaged stream."""

import contextlib
import hashlib
import random
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any
from unittest import mock

import numpy as np
import pyopencl as cl

import hevcl
from hevcl.engine import records, resources, threads
from hevcl.engine.stream import Stream
from hevcl.entropy import parser
from hevcl.entropy.state import JOB
from hevcl.native.memory import Bytes, page_aligned
from hevcl.opencl import allocations, transfer
from hevcl.opencl.runtime import Runtime
from tools.robustness.guard_pages import after_a_guard, ending_at_a_guard
from tools.robustness.mutations import Case, Scope, make_case

_POISONED_LIST_BYTES = 1 << 18
_NEVER = 1 << 60
_MOST_PIXELS = 1 << 22
_parsers = weakref.WeakSet[parser.Parser]()  # they outlast a video, with their threads


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    offload: str = "none"
    device: str = "auto"
    transfer: str = "auto"
    compare: bool = False
    scope: Scope = Scope()  # noqa: RUF009


def case_of(settings: Settings, number: int) -> Case:
    return make_case(random.Random(f"{settings.seed} {number}"), settings.scope)


def attempt(settings: Settings, number: int) -> str:
    """Returns how the case ended: clean, damaged or refused. Any exception is a failure."""
    case, rng = case_of(settings, number), random.Random(f"use {settings.seed} {number}")
    options: dict[str, Any] = {"offload": settings.offload, "threads": rng.choice([1, 2, 3])}
    if case.layers > 1 or not case.is_bare:  # only a base layer's size is checked beforehand
        options |= {"layer": rng.randrange(case.layers), "max_pixels": _MOST_PIXELS}
    if settings.offload != "none":
        options |= {"device": settings.device, "transfer": settings.transfer}
    with contextlib.ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        if rng.random() < 0.7:
            stack.enter_context(_keeping_garbage())
        if rng.random() < 0.5:
            stack.enter_context(
                mock.patch.multiple(
                    resources, LEAST_SPLIT_BYTES=records.ALWAYS, LEAST_STRIP_BYTES=records.ALWAYS
                )
            )
        stack.enter_context(_guarded_memory(rng.choice([after_a_guard, ending_at_a_guard])))
        warnings.simplefilter("ignore", hevcl.DecodeWarning)
        if settings.compare:
            return _compare(case, options)
        try:
            return "damaged" if sum(frame.corrupt for frame in _use(case, options, rng)) else "clean"
        except hevcl.DeviceError:
            raise  # no input may cause one
        except hevcl.Error:
            return "refused"


@contextlib.contextmanager
def _guarded_memory(allocate: Callable[[int], Bytes]) -> Iterator[None]:
    """Frames, residuals, maps and scratch on the host, which its vector code reaches without checks."""
    with (
        mock.patch.object(resources, "page_aligned", allocate),
        mock.patch.object(threads, "page_aligned", allocate),
    ):
        yield


@contextlib.contextmanager
def _keeping_garbage() -> Iterator[None]:
    """Keep a slice's CTBs up to its fault, as for a stream that is cut off there.

    Otherwise nearly all garbage is concealed, and the pixel stages never see it.
    """
    skip_segment = parser.Parser.skip_segment

    def skip_the_rest(self: parser.Parser, job: JOB, error: hevcl.BitstreamError) -> int:
        job.may_be_cut = True
        return skip_segment(self, job, error)

    with (
        mock.patch.object(parser.Parser, "skip_segment", skip_the_rest),
        mock.patch.object(parser, "DataEndsError", Exception),
    ):
        yield


def _use(case: Case, options: dict[str, Any], rng: random.Random) -> Iterator[hevcl.Frame]:
    """Mostly plain iteration; otherwise another part of the public interface."""
    way = rng.choice(["stop", "verify", "residual", "rgb", "seek", "live", *["plain"] * 14])
    extras: dict[str, dict[str, Any]] = {
        "stop": {"on_error": "stop"},
        "verify": {"verify": True},
        "residual": {"residual": True},
        "rgb": {"output": "rgb"},
    }
    options |= extras.get(way, {})
    if way == "live" and case.is_bare:
        with hevcl.Decoder(**options) as decoder:
            size = rng.choice([61, 1400, 1 << 20])
            for start in range(0, len(case.data), size):
                yield from map(_look_at, decoder.decode(case.data[start : start + size]))
            yield from map(_look_at, decoder.flush())
        return
    with hevcl.open(case.data, **options) as video:
        frames: Iterable[hevcl.Frame] = video
        if way == "seek":
            frames = (video[rng.randrange(count)] for count in [video.info.frame_count] * 3 if count)
        yield from map(_look_at, frames)


def _look_at(frame: hevcl.Frame) -> hevcl.Frame:
    for thing in filter(None, (frame, frame.side_data)):
        for name in dir(thing):
            if not name.startswith("_"):
                getattr(thing, name)
    return frame


def _compare(case: Case, options: dict[str, Any]) -> str:
    """Frames must be the same on the host and as asked, whatever the memory held before."""
    with _dirty_memory(0x00), mock.patch.object(resources, "LEAST_SPLIT_BYTES", _NEVER):
        shared = {name: options[name] for name in options.keys() & {"layer", "max_pixels"}}
        expected = _summary(case, shared | {"offload": "none", "threads": 1})
    for filler in (0xA5, 0x7E):
        with _dirty_memory(filler):
            actual = _summary(case, options)
        if actual != expected:
            first = next((pair for pair in zip(actual, expected, strict=False) if pair[0] != pair[1]), None)
            raise AssertionError(
                f"with memory full of {filler:#x}, the output differs from the host's: {first}"
            )
    return (
        "refused"
        if "Error" in "".join(expected[-1:])
        else "damaged"
        if "corrupt" in str(expected)
        else "clean"
    )


def _summary(case: Case, options: dict[str, Any]) -> list[str]:
    lines = []
    try:
        with hevcl.open(case.data, **options) as video:
            for frame in video:
                sums = [hashlib.md5(plane.tobytes()).hexdigest()[:8] for plane in frame.planes]
                lines.append(f"{frame} {frame.bit_depths} {sums}")
    except hevcl.Error as error:
        lines.append(repr(error))
    return lines


@contextlib.contextmanager
def _dirty_memory(filler: int) -> Iterator[None]:
    """Fill new memory on both sides, the parsers' lists, and each frame on its way back to its pool."""
    take, reserve = Stream._list_returns, parser.Parser._reserve
    held_back = weakref.WeakKeyDictionary[Stream, list[Any]]()

    def dirty_pages(nbytes: int) -> Bytes:
        memory = page_aligned(nbytes)
        memory.fill(filler)
        return memory

    def dirty_buffer(runtime: Runtime, nbytes: int) -> cl.Buffer:
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        return cl.Buffer(runtime.context, flags, hostbuf=np.full(nbytes, filler, np.uint8))

    def dirty_reserve(self: parser.Parser, name: str, dtype: np.dtype, capacity: int) -> bool:
        _parsers.add(self)
        if grew := reserve(self, name, dtype, capacity):
            self._lists[name][:_POISONED_LIST_BYTES] = filler
        return grew

    def dirty_take(stream: Stream) -> int:
        """A frame that is still a reference goes back only once the engine has let go of it."""
        loans, held_back[stream] = held_back.get(stream, []), []
        while stream._returned:
            loans.append(stream._returned.pop())
        for loan in loans:
            memory = stream._resources.pooled[loan.memory]
            if memory.state.holds > 1:
                held_back[stream].append(loan)
                continue
            if memory.array is not None:
                memory.array.fill(filler)
            stream._returned.append(loan)
        return take(stream)

    for idle in _parsers:
        for items in idle._lists.values():
            items[:_POISONED_LIST_BYTES] = filler
    with (
        mock.patch.object(resources, "page_aligned", dirty_pages),
        mock.patch.object(transfer, "page_aligned", dirty_pages),
        mock.patch.object(allocations, "page_aligned", dirty_pages),
        mock.patch.object(allocations, "device_buffer", dirty_buffer),
        mock.patch.object(parser.Parser, "_reserve", dirty_reserve),
        mock.patch.object(Stream, "_list_returns", dirty_take),
    ):
        yield
