"""Writes a timeline as a stream is decoded. Spans are kept raw, and worked out after the run."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from time import perf_counter_ns

import numpy as np

from hevcl.analysis.sampling import Command, untimed_pictures, with_estimates
from hevcl.analysis.staging import add_staging
from hevcl.analysis.timeline import Limits, Span, Task, Timeline, resource_of
from hevcl.container.units import UnitBatch
from hevcl.engine.records import SPAN
from hevcl.engine.sizing import width_and_depth
from hevcl.engine.stream import Stream
from hevcl.native.process import usable_cores
from hevcl.native.records import Records
from hevcl.stages import STAGES
from hevcl.stages.order import ACTIVITIES, NO_STEP
from hevcl.stages.placement import Placement
from hevcl.study.survey import Survey, Surveyed
from hevcl.syntax.active_sets import layout_of

_CALLER, _SUBMITTER = 0, 1  # the tracks of submitting
_LEAST_PERIOD = 1 << 14  # of the choice of timed pictures


class Recorder:
    """The engine times its own threads and the device. The caller's thread is timed here.

    That is always in one stage, or waiting; `lap` ends the stretch since the last call.
    """

    def __init__(self, survey: Survey, placement: Placement, threads: int) -> None:
        self._survey, self._placement, self._threads = survey, placement, threads
        count = len(survey.pictures)
        self.untimed_pictures = np.zeros(count * -(-_LEAST_PERIOD // count), np.uint8)  # the engine reads it
        self._clear()

    def sample(self, fps: float, expected: int) -> None:
        """Take events of only so many pictures as such a run can afford. Call it while none is decoded."""
        types = [picture.kind for picture in self._survey.pictures]
        self.untimed_pictures[:] = untimed_pictures(types, len(self.untimed_pictures), fps, expected)

    def begin_anew(self, stream: Stream, expected: int) -> None:
        """Forget the warm-up, and make room for about so many pictures."""
        self.stream_ends(stream)
        stream.reserve_spans(expected * 5 // 4, len(self._engine_spans[-1]))
        self._clear()

    def _clear(self) -> None:
        self._laps: list[tuple[str, Sequence[int], int, int, int]] = []
        self._engine_spans: list[Records] = [np.empty(0, SPAN)]
        self._event_times = [np.empty((0, 2), np.int64)]  # start and end for each of those, or 0
        self.copying_ns = 0  # that copies really took
        self._begun = 0  # pictures whose headers have been met
        self.resume()

    def resume(self) -> None:
        """The time since the last lap was not the decoder's."""
        self._lap_start = perf_counter_ns()

    def lap(self, stage: str, pictures: Sequence[int], nbytes: int = 0) -> None:
        """The pictures share the time. With none, it goes to those of the next lap that has any."""
        now = perf_counter_ns()
        self._laps.append((stage, pictures, self._lap_start, now, nbytes))
        self._lap_start = now

    def has_read(self, begun: int) -> None:
        """A picture is handed on only once the next begins, but its headers were read when it began."""
        self.lap("headers", range(self._begun, begun) or [max(begun - 1, 0)])
        self._begun = begun

    def demuxing(self, batches: Iterator[UnitBatch], begun: Callable[[], int]) -> Iterator[UnitBatch]:
        """A batch belongs to the pictures that begin in it, or else to the one that it goes on with."""
        for batch in batches:
            first, holders = begun(), list[int]()
            self.lap("demux", holders, int(batch.table["size"].sum()))
            yield batch
            holders += range(first, begun()) or [max(first - 1, 0)]
            self.has_read(begun())

    def stream_ends(self, stream: Stream) -> None:
        spans = stream.spans()
        times = np.zeros((len(spans), 2), np.int64)
        if (runtime := self._placement.runtime) and (timed := np.flatnonzero(spans["event"])).size:
            from hevcl.opencl.runtime import take_times

            with runtime.in_use():
                times[timed] = [take_times(event) for event in spans["event"][timed].tolist()]
                times[timed] += runtime.clock_offset()
        self._engine_spans.append(spans)
        self._event_times.append(times)

    def timeline(self, is_staged: bool) -> Timeline:
        """Call once the feed is closed."""
        timeline = Timeline(threads={"parsing": self._threads, "submitting": 1})
        counts = dict.fromkeys([self._threads, max(usable_cores() or 1, self._threads)])
        timeline.limits = [self._limits(threads) for threads in counts]
        timeline.pictures_a_pass, counted = len(self._survey.pictures), set()
        for span, task in (*self._caller_spans(), *self._spans_of_engine()):
            number, picture = span.picture, self._surveyed(span.picture)
            if span.stage in STAGES and (number, span.stage) not in counted:
                counted.add((number, span.stage))
                span = span._replace(nbytes=picture.traffic[span.stage])
            if span.resource == "host":
                timeline.threads["host"] = self._threads
            if number not in timeline.picture_types:
                timeline.picture_types[number], timeline.reads[number] = picture.kind, self._reads(number)
            timeline.spans.append(span)
            timeline.tasks.append(task)
        period = len(self.untimed_pictures)
        timeline.untimed = sorted(n for n in timeline.picture_types if self.untimed_pictures[n % period])
        if is_staged:
            add_staging(timeline.spans)
        return timeline

    def _surveyed(self, number: int) -> Surveyed:
        return self._survey.pictures[number % len(self._survey.pictures)]

    def _reads(self, number: int) -> dict[int, list[int]]:
        first = number - number % len(self._survey.pictures)  # of its pass
        return {first + source: rows for source, rows in self._surveyed(number).reads.items()}

    def _limits(self, threads: int) -> Limits:
        sps, placement = self._survey.sps, self._placement
        width, ahead = width_and_depth(placement, layout_of(sps), sps.max_dec_pic_buffering, threads)
        return Limits(threads, width, ahead + 1)

    def _caller_spans(self) -> list[tuple[Span, Task]]:
        spans: list[Span] = []
        sharers: Sequence[int] = [max(self._begun - 1, 0)]
        for stage, pictures, start, end, nbytes in reversed(self._laps):
            sharers = pictures or sharers
            weights = [self._surveyed(number).coded_bytes if stage == "demux" else 1 for number in sharers]
            edges = list(itertools.accumulate(weights, initial=0))
            for place, picture in reversed(list(enumerate(sharers))):
                begin, until, first, last = (
                    whole * edge // edges[-1]
                    for whole in (end - start, nbytes)
                    for edge in edges[place : place + 2]
                )
                spans.append(
                    Span(stage, "submitting", _CALLER, picture, start + begin, start + until, last - first)
                )
        return [(span, Task()) for span in reversed(spans)]

    def _spans_of_engine(self) -> Iterator[tuple[Span, Task]]:
        spans = np.concatenate(self._engine_spans)
        places = np.flatnonzero(spans["enqueued_ns"])
        if places.size:
            places = places[np.argsort(spans["enqueued_ns"][places], kind="stable")]
            own = spans[places]
            commands = list(self._commands(own, np.concatenate(self._event_times)[places]))
            starts, ends = np.array([each[-2:] for each in with_estimates(commands, self._reads)]).T
            real_ns = ends - starts
            self.copying_ns = int(real_ns[own["nbytes"] > 0].sum())
            starts = np.where(own["start_ns"], own["start_ns"], starts)  # an emulated bus has its own times
            spans["start_ns"][places] = starts
            spans["end_ns"][places] = np.maximum(starts + real_ns, own["end_ns"])
        names = "activity", "enqueued_ns", "thread", "picture", "start_ns", "end_ns", "nbytes", *Task._fields
        rows = spans[np.argsort(spans["start_ns"], kind="stable")][list(names)].tolist()
        for activity, is_command, thread, picture, start, end, nbytes, *task in rows:
            stage = ACTIVITIES[activity]
            resource = resource_of(stage, on_device=bool(is_command))
            track = _SUBMITTER if stage == "submit" else thread
            yield Span(stage, resource, track, picture, start, end, nbytes), Task(*task)

    def _commands(self, spans: Records, times: np.ndarray) -> Iterator[Command]:
        names = "activity", "thread", "picture", "nbytes", "step", "need", "enqueued_ns"
        counts = Counter[tuple[int, str]]()
        for row, (start, end) in zip(spans[list(names)].tolist(), times.tolist(), strict=True):
            activity, queue, number, nbytes, step, cargo, enqueued = row
            stage, picture, is_strip = ACTIVITIES[activity], self._surveyed(number), step != NO_STEP
            resource = resource_of(stage, on_device=True)
            if resource == "kernels":  # a stage may have several, in a fixed order
                counts[number, stage] += not is_strip
                role, size = (is_strip, counts[number, stage], picture.kind), picture.traffic[stage] or 1
            else:
                role, size = (is_strip, cargo, ""), nbytes
            yield Command(number, queue, resource, stage, role, size, enqueued, start, end)
