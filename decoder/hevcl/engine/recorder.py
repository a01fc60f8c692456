"""Writes a timeline as the pipeline works. Spans are kept raw, and worked out after the run."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from time import perf_counter_ns
from typing import Any

import numpy as np
import pyopencl as cl

from hevcl.engine.reconstruction import Work
from hevcl.entropy.job import OUTCOME, Outcome
from hevcl.opencl.relay import timed_commands
from hevcl.opencl.relay_loop import BEGIN_TIMES, FINISH_TIMES
from hevcl.plan.layout import Layout
from hevcl.plan.records import HEADER, INTRA_BLOCK, PREDICTION_BLOCK, TRANSFORM_BLOCK, Plan
from hevcl.profiling.timeline import Span, Timeline
from hevcl.sequence.picture import Picture
from hevcl.stages import STAGES

_START, _END = cl.profiling_info.START, cl.profiling_info.END


def _rows(flat: list[Any], width: int) -> Iterator[tuple[Any, ...]]:
    return zip(*[iter(flat)] * width, strict=True)


def _resource(stage: str) -> Any:
    return stage if stage in ("upload", "download") else "kernels"


class Recorder:
    """The caller's thread is always in one stage, or waiting; `lap` ends the stretch since the last call.

    Records lie end to end in flat lists, which cost the least time and memory.
    """

    def __init__(self, threads: int) -> None:
        self.clock_offset = 0  # from the device's clock to the host's
        self._threads = threads
        self._host_tracks: dict[int, int] = {}
        self.clear()

    def clear(self) -> None:
        self._spans: list[Any] = []
        self._parsed: list[Any] = []
        self._batches: list[Any] = []
        self.resume()

    def resume(self) -> None:
        """The time since the last lap was not the decoder's."""
        self._lap_start = perf_counter_ns()

    def lap(self, stage: str, picture: int, nbytes: int = 0) -> None:
        now = perf_counter_ns()
        self._spans += stage, "submitting", 0, picture, self._lap_start, now, nbytes
        self._lap_start = now

    def parsed(self, picture: Picture) -> None:
        coded_bytes = picture.coded_bytes // len(picture.jobs)
        for job in picture.jobs:
            # As bytes, for the fifty integers would take five times the memory, and fresh pages are slow.
            records = job.data[: OUTCOME.size].tobytes(), job.plan.data[: HEADER.itemsize].tobytes()
            self._parsed += picture.number, picture.type, coded_bytes, picture.layout, *records

    def host_work(self, picture: Picture, stage: str, thread: int, start_ns: int) -> None:
        track = self._host_tracks.setdefault(thread, len(self._host_tracks))
        self._spans.extend((stage, "host", track, picture.number, start_ns, perf_counter_ns(), 0))

    def device_work(self, picture: Picture, work: Work) -> None:
        number, track, offset = picture.number, work.bench_index, self.clock_offset
        if work.batch:  # the relay will fill in its times
            self._batches += work.batch.words, number, track, offset
            return
        event: Any
        for stage, event, nbytes in work.commands:
            start, end = event.get_profiling_info(_START), event.get_profiling_info(_END)
            self._spans += stage, _resource(stage), track, number, start + offset, end + offset, nbytes

    def _relayed_spans(self) -> Iterator[Span]:
        for words, number, track, offset in _rows(self._batches, 4):
            for times in (BEGIN_TIMES, FINISH_TIMES):
                yield Span("submit", "submitting", 1, number, words[times], words[times + 1], 0)
            for stage, start, end, nbytes in timed_commands(words):
                yield Span(stage, _resource(stage), track, number, start + offset, end + offset, nbytes)

    def timeline(self) -> Timeline:
        """Call after the scheduler is closed."""
        timeline = Timeline(threads={"parsing": self._threads, "submitting": 1})
        if self._host_tracks:
            timeline.threads["host"] = self._threads
        traffic = Counter[tuple[int, str]]()
        for number, kind, coded_bytes, layout, outcome, plan in _rows(self._parsed, 6):
            job, header = Outcome._make(OUTCOME.unpack(outcome)), Plan(np.frombuffer(plan, np.uint8)).header
            timeline.picture_types[number] = kind
            parse = job.parse_worker, number, job.parse_start, job.parse_end
            timeline.spans.append(Span("entropy", "parsing", *parse, coded_bytes))
            if job.motion_end:
                motion = job.motion_worker, number, job.motion_start, job.motion_end
                timeline.spans.append(Span("entropy", "parsing", *motion, 0))
            for stage, nbytes in least_traffic(layout, header).items():
                traffic[number, stage] += nbytes
        for span in chain(map(Span._make, _rows(self._spans, len(Span._fields))), self._relayed_spans()):
            if span.stage in STAGES:
                span = span._replace(nbytes=traffic.pop((span.picture, span.stage), 0))
            if span.picture in timeline.picture_types:
                timeline.spans.append(span)
        return timeline


def least_traffic(layout: Layout, header: Any) -> dict[str, int]:
    """The bytes that each stage reads and writes if it touches every record and sample of its own once."""
    planes = layout.planes[: 3 if header.chroma_format else 1]
    picture_bytes = sum(plane.width * plane.height for plane in planes) * layout.sample_type.itemsize
    area = header.width * header.height
    residual_bytes = header.residual_samples * layout.format.residual_type.itemsize
    coefficient_bytes = header.coefficients_count * (8 if header.extended_precision else 4)
    return {
        "transform": header.transform_blocks_count * TRANSFORM_BLOCK.itemsize
        + coefficient_bytes
        + residual_bytes,
        "inter": header.prediction_blocks_count * PREDICTION_BLOCK.itemsize
        + picture_bytes * (2 * header.inter_area + header.bi_area) // area,
        "intra": header.intra_blocks_count * INTRA_BLOCK.itemsize
        + picture_bytes * (area - header.inter_area) // area,
        "deblock": 2 * picture_bytes * header.has_deblocking,
        "sao": 2 * picture_bytes * header.has_sao,
    }
