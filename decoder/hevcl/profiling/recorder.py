"""Writes a timeline as a stream is decoded. Spans are kept raw, and worked out after the run."""

from collections import Counter
from collections.abc import Iterator, Sequence
from time import perf_counter_ns
from typing import Any

import numpy as np

from hevcl.container.units import UnitBatch
from hevcl.engine.stream import DecodedPicture, Stream
from hevcl.native.records import Records
from hevcl.plan.layout import Layout
from hevcl.plan.records import INTRA_BLOCK, PREDICTION_BLOCK, TRANSFORM_BLOCK
from hevcl.profiling.timeline import Resource, Span, Timeline
from hevcl.stages import STAGES
from hevcl.stages.order import ACTIVITIES
from hevcl.syntax.active_sets import layout_of

_CALLER, _SUBMITTER = 0, 1  # the tracks of submitting


class Recorder:
    """The engine times its own threads and the device. The caller's thread is timed here.

    That is always in one stage, or waiting; `lap` ends the stretch since the last call.
    """

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self.clear()

    def clear(self) -> None:
        self._laps: list[tuple[str, Sequence[int], int, int, int]] = []
        self._pictures: list[tuple[int, int, Layout, list[Any]]] = []
        self._engine_spans: list[Records] = []
        self.resume()

    def resume(self) -> None:
        """The time since the last lap was not the decoder's."""
        self._lap_start = perf_counter_ns()

    def lap(self, stage: str, pictures: Sequence[int], nbytes: int = 0) -> None:
        """The pictures share the time equally. With none, it goes to those of the next lap that has any."""
        now = perf_counter_ns()
        self._laps.append((stage, pictures, self._lap_start, now, nbytes))
        self._lap_start = now

    def demuxing(self, batches: Iterator[UnitBatch]) -> Iterator[UnitBatch]:
        for batch in batches:
            self.lap("demux", (), int(batch.table["size"].sum()))
            yield batch
            self.lap("headers", ())

    def decoded(self, picture: DecodedPicture) -> None:
        headers = [plan.header for plan in picture.detail.plans]
        self._pictures.append(
            (picture.about.number, picture.about.slice_type, layout_of(picture.sps), headers)
        )

    def stream_ends(self, stream: Stream) -> None:
        self._engine_spans.append(stream.spans())

    def timeline(self, clock_offset: int) -> Timeline:
        """Call once the feed is closed. `clock_offset` leads from the device's clock to the host's."""
        timeline = Timeline(threads={"parsing": self._threads, "submitting": 1})
        traffic = Counter[tuple[int, str]]()
        for number, slice_type, layout, headers in self._pictures:
            timeline.picture_types[number] = "BPI"[slice_type]
            for header in headers:
                for stage, nbytes in least_traffic(layout, header).items():
                    traffic[number, stage] += nbytes
        for span in (*self._caller_spans(), *self._spans_of_engine(clock_offset)):
            if span.stage in STAGES:
                span = span._replace(nbytes=traffic.pop((span.picture, span.stage), 0))
            if span.resource == "host":
                timeline.threads["host"] = self._threads
            if span.picture in timeline.picture_types:
                timeline.spans.append(span)
        return timeline

    def _caller_spans(self) -> list[Span]:
        spans: list[Span] = []
        sharers: Sequence[int] = [self._pictures[-1][0]]
        for stage, pictures, start, end, nbytes in reversed(self._laps):
            sharers = pictures or sharers
            for place, picture in reversed(list(enumerate(sharers))):
                begin, until, first, last = (
                    whole * part // len(sharers)
                    for whole in (end - start, nbytes)
                    for part in (place, place + 1)
                )
                spans.append(
                    Span(stage, "submitting", _CALLER, picture, start + begin, start + until, last - first)
                )
        return spans[::-1]

    def _spans_of_engine(self, clock_offset: int) -> Iterator[Span]:
        spans = np.sort(np.concatenate(self._engine_spans), order="start_ns")
        names = "activity", "is_on_device", "thread", "picture", "start_ns", "end_ns", "nbytes"
        for activity, is_on_device, thread, picture, start, end, nbytes in zip(
            *(spans[name].tolist() for name in names), strict=True
        ):
            stage, offset = ACTIVITIES[activity], clock_offset * is_on_device
            track = _SUBMITTER if stage == "submit" else thread
            yield Span(
                stage, _resource(stage, is_on_device), track, picture, start + offset, end + offset, nbytes
            )


def _resource(stage: str, is_on_device: bool) -> Resource:
    resources: dict[str, Resource] = {
        "upload": "upload",
        "download": "download",
        "entropy": "parsing",
        "submit": "submitting",
    }
    return resources.get(stage, "kernels" if is_on_device else "host")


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
