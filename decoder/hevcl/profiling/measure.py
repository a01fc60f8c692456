"""Decodes a stream against the clock."""

import contextlib
import gc
import time
import warnings
from collections.abc import Iterator
from typing import Any

from hevcl.api.decoding import Decoding
from hevcl.api.options import Options, checked_options
from hevcl.container.annexb import Unit
from hevcl.container.source import Input, Source, open_source
from hevcl.engine.recorder import Recorder
from hevcl.engine.scheduler import Scheduler
from hevcl.errors import DecodeWarning, InputError
from hevcl.output.digest import Digest
from hevcl.profiling.timeline import Run, Timeline
from hevcl.stages.placement import Placement, place

_WARM_UP_PICTURES = 256


def measure(source: Input, *, repeat: int = 1, timed: bool = True, md5: bool = False, **options: Any) -> Run:
    """Decode `repeat` times without a pause, after a pass that compiles the kernels and fills the pools."""
    checked = checked_options(**options)
    placement = place(checked)
    recorder = Recorder(checked.threads) if timed else None
    with (
        open_source(source) as opened,
        contextlib.closing(Scheduler(checked, placement, recorder)) as scheduler,
    ):
        if not opened.seekable:
            raise InputError(f"{opened.name}: a profile reads its input several times, so it needs a file")
        digest = Digest()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DecodeWarning)  # the timed pass gives them
            count, limit = (1, None) if md5 else (repeat, _WARM_UP_PICTURES)
            for frame in _passes(opened, count, limit, checked, placement, None).frames(scheduler):
                if md5:
                    digest.add(frame.planes)
        scheduler.drain()

        decoding = _passes(opened, repeat, None, checked, placement, recorder)
        frames = damaged = 0
        if recorder:
            recorder.clear()
        with _no_garbage_collection():
            start = time.perf_counter_ns()
            for frame in decoding.frames(scheduler):
                damaged += frame.corrupt
                frames += 1
            scheduler.drain()
            end = time.perf_counter_ns()
    if not frames:
        raise InputError(f"{opened.name}: has no picture that can be decoded")
    return Run(
        source=opened.name,
        device=placement.device_name,
        offload=placement.offload,
        transfer=placement.transfer_name,
        output=checked.output,
        threads=checked.threads,
        frames=frames,
        start_ns=start,
        end_ns=end,
        timeline=recorder.timeline() if recorder else Timeline(),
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


def _passes(
    source: Source,
    count: int,
    limit: int | None,
    options: Options,
    placement: Placement,
    recorder: Recorder | None,
) -> Decoding:
    """The stream `count` times over, or its first `limit` pictures."""

    def units() -> Iterator[Unit]:
        for _ in range(count):
            for unit in source.units():
                if limit is not None and decoding.sequencer.pictures > limit:
                    return
                yield unit
            decoding.sequencer.end_stream()

    decoding = Decoding(
        units(), source.faults, options, placement, recorder, name=source.name, metadata=source.metadata
    )
    return decoding
