"""Decodes a stream against the clock."""

import contextlib
import gc
import time
import warnings
from collections.abc import Iterator
from typing import Any

from hevcl.api.decoding import Decoding
from hevcl.api.feed import Feed
from hevcl.api.options import Options
from hevcl.container.byte_input import Input
from hevcl.container.source import Source, open_source
from hevcl.container.units import UnitBatch
from hevcl.errors import DecodeWarning, InputError
from hevcl.output.digest import Digest
from hevcl.profiling.recorder import Recorder
from hevcl.profiling.timeline import Run, Timeline

_WARM_UP_PICTURES = 256


def measure(source: Input, *, repeat: int = 1, timed: bool = True, md5: bool = False, **options: Any) -> Run:
    """Decode `repeat` times without a pause, after a pass that compiles the kernels and fills the pools."""
    checked = Options(**options)
    placement, threads = checked.placement(), checked.settings.threads
    recorder = Recorder(threads) if timed else None
    with open_source(source) as opened, contextlib.closing(Feed(checked, recorder)) as feed:
        if not opened.seekable:
            raise InputError(f"{opened.name}: a profile reads its input several times, so it needs a file")
        digest = Digest()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DecodeWarning)  # the timed pass gives them
            count, limit = (1, None) if md5 else (repeat, _WARM_UP_PICTURES)
            for frame in _passes(opened, count, limit, checked, feed, None).frames():
                if md5:
                    digest.add(frame.planes)
        _drain(feed)
        feed.restart()

        decoding = _passes(opened, repeat, None, checked, feed, recorder)
        frames = damaged = 0
        if recorder and feed.stream:
            feed.stream.spans()
            recorder.clear()
        with _no_garbage_collection():
            start = time.perf_counter_ns()
            for frame in decoding.frames():
                damaged += frame.corrupt
                frames += 1
            _drain(feed)
            end = time.perf_counter_ns()
    if not frames:
        raise InputError(f"{opened.name}: has no picture that can be decoded")
    with placement.in_use():
        clock_offset = placement.runtime.clock_offset() if placement.runtime and recorder else 0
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
        timeline=recorder.timeline(clock_offset) if recorder else Timeline(),
        md5=digest.hexdigest() if md5 else None,
        damaged=damaged,
        runtime=placement.runtime,
    )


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


def _passes(
    source: Source, count: int, limit: int | None, options: Options, feed: Feed, recorder: Recorder | None
) -> Decoding:
    """The stream `count` times over, or about its first `limit` pictures."""

    def batches() -> Iterator[UnitBatch]:
        for _ in range(count):
            for batch in source.batches():
                if limit is not None and decoding.sequencer.state.next_number > limit:
                    return
                yield batch
            decoding.sequencer.end_stream()

    timed = recorder.demuxing(batches()) if recorder else batches()
    decoding = Decoding(timed, options, feed, name=source.name, metadata=source.metadata)
    decoding.stopwatch = recorder
    return decoding
