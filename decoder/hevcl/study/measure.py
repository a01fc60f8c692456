"""Decodes a stream against the clock."""

import contextlib
import gc
import math
import time
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

from hevcl.analysis.timeline import Run, Timeline
from hevcl.analysis.utilisation import copies_are_staged
from hevcl.api.feed import Feed
from hevcl.api.options import Options
from hevcl.api.passes import SequentialPass
from hevcl.container.byte_input import Input
from hevcl.container.source import Source, open_source
from hevcl.container.units import UnitBatch
from hevcl.errors import DecodeWarning, InputError
from hevcl.output.digest import Digest
from hevcl.stages.placement import Placement
from hevcl.study.plans import count_units, first_units
from hevcl.study.recorder import Recorder
from hevcl.study.survey import Survey, survey

_WARM_UP_A_THREAD, _MOST_WARM_UP = 16, 256  # pictures
# A pilot finds the rate, and so how many pictures can be timed.
_PILOT_SECONDS, _MOST_PILOT = 0.05, 1024


class _Length(NamedTuple):
    """Whole passes: at least so many, and for so long. A pass may be of only the first `pictures`."""

    passes: int
    seconds: float = 0
    pictures: int | None = None


class Subject:
    """A file, or its first `frames` pictures, to be decoded under one setting after another."""

    def __init__(self, source: Input, frames: int | None = None) -> None:
        self._source = source
        with open_source(source) as opened:
            if not opened.seekable:
                raise InputError(
                    f"{opened.name}: a profile reads its input several times, so it needs a file"
                )
            self.survey: Survey = survey(opened, frames)
        self._rates: dict[tuple[Any, ...], float] = {}  # the latest of each setting

    def measure(
        self,
        *,
        repeat: int = 1,
        seconds: float = 0,
        timed: bool = True,
        every_event: bool = False,
        md5: bool = False,
        bus: float | None = None,
        **options: Any,
    ) -> Run:
        """Decode without a pause, at least `repeat` times and for `seconds`, after warming up."""
        checked = Options(**options)
        checked.settings = checked.settings._replace(bus_gbps=bus or 0)
        placement, threads = checked.placement(), checked.settings.threads
        setting, count = (placement.runtime, repr(options), bus), len(self.survey.pictures)
        recorder = Recorder(self.survey, placement, threads) if timed else None
        with open_source(self._source) as opened, contextlib.closing(Feed(checked, recorder)) as feed:

            def untimed(length: _Length, digest: Digest | None = None) -> float:
                with _quietly():  # the timed pass gives the warnings
                    frames, start = 0, time.perf_counter()
                    for frame in self._passes(opened, length, checked, feed, None).frames():
                        frames += 1
                        if digest:
                            digest.add(frame.planes)
                _drain(feed)
                feed.restart()
                return frames / (time.perf_counter() - start)

            digest = Digest()
            if md5:
                untimed(_Length(1), digest)
            # The first time, kernels are built as pictures need them. After that, only pools must fill.
            is_built = md5 or setting in self._rates
            pictures = min(max(_WARM_UP_A_THREAD * threads, 0 if is_built else count), _MOST_WARM_UP)
            passes = math.ceil(pictures / count)
            if passes > 1 or not md5:
                untimed(_Length(passes if seconds else min(passes, repeat), 0, pictures))
            expected = 0  # pictures
            if recorder and events_are_costly(placement) and not every_event:
                if setting not in self._rates:
                    recorder.sample(math.inf, len(recorder.untimed_pictures))
                    self._rates[setting] = untimed(_Length(1, _PILOT_SECONDS, _MOST_PILOT))
                fps = self._rates[setting]
                recorder.sample(fps, expected := max(repeat * count, round(seconds * fps)))

            decoding = self._passes(opened, _Length(repeat, seconds), checked, feed, recorder)
            frames = damaged = 0
            if recorder and feed.stream:
                recorder.begin_anew(feed.stream, expected)
            with _no_garbage_collection():
                cpu_start, start = time.process_time_ns(), time.perf_counter_ns()
                for frame in decoding.frames():
                    damaged += frame.corrupt
                    frames += 1
                _drain(feed)
                end, cpu_end = time.perf_counter_ns(), time.process_time_ns()
        if not frames:
            raise InputError(f"{opened.name}: has no picture that can be decoded")
        self._rates[setting] = frames * 1e9 / (end - start)
        is_on_cpu = not placement.runtime or placement.runtime.is_cpu
        is_staged = copies_are_staged(placement.transfer_name, is_on_cpu, bus)
        return Run(
            source=opened.name,
            device=placement.device_name,
            offload=placement.offload,
            transfer=placement.transfer_name,
            output=checked.output,
            threads=threads,
            frames=frames,
            start_ns=start,
            end_ns=end,
            timeline=recorder.timeline(is_staged) if recorder else Timeline(),
            md5=digest.hexdigest() if md5 else None,
            damaged=damaged,
            bus=bus if placement.runtime else None,
            kernels=placement.own_kernels.name if placement.own_kernels else None,
            cpu_ns=cpu_end - cpu_start,
            copying_ns=recorder.copying_ns if recorder else None,
            runtime=placement.runtime,
        )

    def verify(self, **options: Any) -> tuple[str, bool]:
        """The md5, and whether every frame has a picture hash and matches it."""
        checked, digest, damaged = Options(**options, verify=True), Digest(), 0
        with open_source(self._source) as opened, contextlib.closing(Feed(checked)) as feed, _quietly():
            decoding = self._passes(opened, _Length(1), checked, feed, None)
            for frame in decoding.frames():
                digest.add(frame.planes)
                damaged += frame.corrupt
        return digest.hexdigest(), not damaged and decoding.reports.verified == digest.frames

    def _passes(
        self, source: Source, length: _Length, options: Options, feed: Feed, recorder: Recorder | None
    ) -> SequentialPass:
        is_cut = length.pictures is not None and length.pictures < len(self.survey.pictures)
        units = count_units(source, length.pictures) if is_cut else self.survey.units

        def begun() -> int:
            return int(decoding.sequencer.state.next_number)

        def batches() -> Iterator[UnitBatch]:
            passes, deadline = 0, time.perf_counter() + length.seconds
            while passes < length.passes or time.perf_counter() < deadline:
                passes += 1
                yield from first_units(source, units)
                decoding.sequencer.end_stream()

        timed = recorder.demuxing(batches(), begun) if recorder else batches()
        decoding = SequentialPass(timed, options, feed, name=source.name, metadata=source.metadata)
        decoding.recorder = recorder
        return decoding


def events_are_costly(placement: Placement) -> bool:
    """On PoCL they cost nothing that can be measured."""
    return placement.runtime is not None and not placement.runtime.is_cpu


def _quietly() -> contextlib.AbstractContextManager[None]:
    return warnings.catch_warnings(action="ignore", category=DecodeWarning)


@contextlib.contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """A full one is rare, but takes 50 ms, which a short profile would blame on the stage that it hits."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _drain(feed: Feed) -> None:
    """Pictures that are never shown may still be under way."""
    while feed.stream and feed.stream.is_busy:
        feed.collect()
