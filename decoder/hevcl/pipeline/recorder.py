"""Writes a timeline as the pipeline works. Spans are kept raw, and worked out after the run."""

from collections.abc import Callable
from time import perf_counter_ns
from typing import Any

import pyopencl as cl

from hevcl.device.lane import Command
from hevcl.device.relay_loop import END_NS, START_NS
from hevcl.entropy.job import Outcome
from hevcl.layout import Layout
from hevcl.pipeline.picture import Picture
from hevcl.pipeline.reconstruction import Work
from hevcl.plan import INTRA_BLOCK, PREDICTION_BLOCK, TRANSFORM_BLOCK
from hevcl.timeline import STAGES, Resource, Span, Timeline

_START, _END = cl.profiling_info.START, cl.profiling_info.END
_Place = tuple[int, int, int]  # the picture, its lane, and the clock's offset
_Row = tuple[str, Resource, int, int, int, int, int]


def _event_times(event: Any) -> tuple[int, int]:
    return event.get_profiling_info(_START), event.get_profiling_info(_END)


class Recorder:
    """The caller's thread is always in one stage, or waiting; `lap` ends the stretch since the last call."""

    def __init__(self, threads: int) -> None:
        self.clock_offset = 0  # from the device's clock to the host's
        self._threads = threads
        self._rows: list[_Row] = []
        self._parsed: list[tuple[int, str, int, Layout, Outcome, Any]] = []
        self._relayed: list[tuple[_Place, list[Command], Any]] = []
        self._host_tracks: dict[int, int] = {}
        self._lap_start = perf_counter_ns()

    def clear(self) -> None:
        self._rows.clear()
        self._relayed.clear()
        self._parsed.clear()
        self.resume()

    def resume(self) -> None:
        """The time since the last lap was not the decoder's."""
        self._lap_start = perf_counter_ns()

    def lap(self, stage: str, picture: int, nbytes: int = 0) -> None:
        now = perf_counter_ns()
        self._rows.append((stage, "submitting", 0, picture, self._lap_start, now, nbytes))
        self._lap_start = now

    def parsed(self, picture: Picture) -> None:
        for job in picture.jobs:
            coded_bytes = picture.coded_bytes // len(picture.jobs)
            self._parsed.append(
                (picture.number, picture.type, coded_bytes, picture.layout, job.outcome, job.plan.header)
            )

    def host_work(self, picture: Picture, stage: str, thread: int, start_ns: int) -> None:
        track = self._host_tracks.setdefault(thread, len(self._host_tracks))
        self._rows.append((stage, "host", track, picture.number, start_ns, perf_counter_ns(), 0))

    def device_work(self, picture: Picture, work: Work) -> None:
        place = picture.number, work.bench_index, self.clock_offset
        if work.batch:  # the relay will fill in its times
            self._relayed.append((place, work.commands, work.batch))
        else:
            self._add_commands(place, work.commands, _event_times)

    def _add_commands(
        self, place: _Place, commands: list[Command], times: Callable[[Any], tuple[int, int]]
    ) -> None:
        number, track, offset = place
        for stage, event, nbytes in commands:
            resource: Any = stage if stage in ("upload", "download") else "kernels"
            start, end = times(event)
            self._rows.append((stage, resource, track, number, start + offset, end + offset, nbytes))

    def timeline(self) -> Timeline:
        """Call once, after the scheduler is closed."""
        for place, commands, batch in self._relayed:
            self._rows.append(
                ("submit", "submitting", 1, place[0], batch.words[START_NS], batch.words[END_NS], 0)
            )
            self._add_commands(place, commands, batch.times)
        timeline = Timeline(threads={"parsing": self._threads, "submitting": 1})
        if self._host_tracks:
            timeline.threads["host"] = self._threads
        traffic: dict[tuple[int, str], int] = {}
        for number, kind, coded_bytes, layout, job, header in self._parsed:
            timeline.picture_types[number] = kind
            parse = job.parse_worker, number, job.parse_start, job.parse_end
            timeline.spans.append(Span("entropy", "parsing", *parse, coded_bytes))
            if job.motion_end:
                motion = job.motion_worker, number, job.motion_start, job.motion_end
                timeline.spans.append(Span("entropy", "parsing", *motion, 0))
            for stage, nbytes in least_traffic(layout, header).items():
                traffic[number, stage] = traffic.get((number, stage), 0) + nbytes
        for row in self._rows:
            span = Span(*row)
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
