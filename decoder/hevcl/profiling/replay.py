"""Plays a recorded run's tasks again, by the engine's rules, on a machine that may differ. It is a model."""

import itertools
import math
from collections import Counter, deque
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from hevcl.profiling.analysis import BUS
from hevcl.profiling.replay_rows import Reference, RunningLeg, Workers
from hevcl.profiling.simulation import Clock, Gate, Process, Slots, Then
from hevcl.profiling.timeline import Limits
from hevcl.profiling.workload import Command, Leg, Picture, Workload

HAND_OVER = "hand-over"  # on the critical path: the time between two jobs
_ALL_ROWS = 1 << 30


class Conditions(NamedTuple):
    limits: Limits
    cores: int
    device_is_cpu: bool
    predicts_on_device: bool
    copies_are_staged: bool
    gbps: tuple[float, float] | None = None  # up and down; None is as recorded, and infinity shared memory
    downloads_frames: bool = True


class Outcome(NamedTuple):
    picture_ns: float
    critical_path: Counter[str]


@dataclass
class _Running:
    number: int
    work: Picture
    unparsed: int
    built: Gate = field(default_factory=Gate)
    final_rows: int = 0
    is_done: bool = False


@dataclass
class _Workspace:
    emptied: Gate = field(default_factory=lambda: Gate(is_open=True))  # its queue, of all that is enqueued


def replay(workload: Workload, conditions: Conditions) -> Outcome:
    return _Replay(workload, conditions).run()


class _Replay:
    def __init__(self, workload: Workload, conditions: Conditions) -> None:
        self._workload, self._conditions, self._limits = workload, conditions, conditions.limits
        self._clock = Clock(conditions.cores)
        self._workers = Workers(self._clock, self._limits.threads)
        self._pictures = [
            _Running(number, work, len(work.parts_ns)) for number, work in enumerate(workload.pictures)
        ]
        self._workspaces = deque(_Workspace() for _ in range(self._limits.workspaces))
        self._submitter, self._device, self._bus = Slots(), Slots(), {str(way): Slots() for way in BUS}
        if conditions.copies_are_staged:
            self._bus["download"] = self._bus["upload"]
        self._downloads = Slots(self._limits.queued_downloads or len(self._pictures))
        self._is_shared = conditions.gbps == (math.inf, math.inf)
        self._submitted = self._started = self._finished = self._delivered = self._queued_bytes = 0
        self._awaited, self._news = 0, Gate()
        self._outcome: Outcome | None = None

    def run(self) -> Outcome:
        self._clock.start(self._caller())
        self._clock.run()
        if self._outcome is None:
            raise ValueError("its tasks wait for each other")
        return self._outcome

    def _caller(self) -> Process:
        pictures, limits, clock = self._pictures, self._limits, self._clock
        while self._delivered < len(pictures):
            while self._submitted < len(pictures) and self._has_room():
                picture = pictures[self._submitted]
                yield partial(clock.compute, "headers", picture.work.reading_ns)
                self._submitted, self._queued_bytes = (
                    self._submitted + 1,
                    self._queued_bytes + picture.work.coded_bytes,
                )
                self._workers.parses += [(ns, partial(self._parsed, picture)) for ns in picture.work.parts_ns]
                self._workers.take_tasks()
            if self._finished == self._delivered:
                self._awaited, self._news = min(self._delivered + limits.burst, self._submitted), Gate()
                yield self._news.wait
            taken = pictures[self._delivered : min(self._finished, self._delivered + limits.burst)]
            self._delivered += len(taken)
            self._start_pictures()
            yield partial(clock.compute, "submit", sum(picture.work.delivering_ns for picture in taken))
        self._outcome = Outcome(clock.now / len(pictures), clock.critical_path())

    def _has_room(self) -> bool:
        count, limits = self._submitted - self._started, self._limits
        return (
            count < limits.pictures_ahead and self._queued_bytes < limits.bytes_ahead
        ) or count <= limits.threads + 1

    def _parsed(self, picture: _Running) -> None:
        picture.unparsed -= 1
        self._start_pictures()

    def _start_pictures(self) -> None:
        while self._workspaces and self._started < min(self._submitted, self._delivered + self._limits.depth):
            picture = self._pictures[self._started]
            if picture.unparsed:
                return
            self._started, self._queued_bytes = (
                self._started + 1,
                self._queued_bytes - picture.work.coded_bytes,
            )
            self._clock.start(self._build(picture, self._workspaces.popleft()))

    def _build(self, picture: _Running, workspace: _Workspace) -> Process:
        route = picture.work.route
        for part in route:
            if isinstance(part, Leg):
                yield from self._leg(picture, workspace, part, is_last=part is route[-1])
            else:
                yield from self._trip(picture, workspace, part, is_last=part is route[-1])
        if not route or isinstance(route[-1], Leg):
            self._free(workspace)
        picture.built.open()
        is_on_device = bool(route) and not isinstance(route[-1], Leg)
        output = picture.work.output if self._conditions.downloads_frames else []
        if is_on_device and (self._limits.queued_downloads or not output):
            yield self._notice
        if output:
            yield self._downloads.take
            yield from self._trip(picture, _Workspace(), output)
            self._downloads.release()
        picture.is_done, picture.final_rows = True, _ALL_ROWS
        self._workers.lines_are_final()
        self._workers.take_tasks()
        while self._finished < len(self._pictures) and self._pictures[self._finished].is_done:
            self._finished += 1
        if self._finished >= self._awaited:
            self._news.open()

    def _free(self, workspace: _Workspace) -> None:
        self._workspaces.append(workspace)
        self._start_pictures()

    def _notice(self, then: Then) -> None:
        self._clock.wait(HAND_OVER, self._workload.notice_ns, then)

    def _sources(self, picture: _Running) -> list[tuple[_Running, list[int]]]:
        return [(self._pictures[source], rows) for source, rows in picture.work.reads.items()]

    def _leg(self, picture: _Running, workspace: _Workspace, leg: Leg, is_last: bool) -> Process:
        def band(share: float, then: Then) -> Process:
            yield from self._trip(picture, workspace, [command.part(share) for command in leg.band])
            then()

        yield self._submitter.take
        yield partial(self._clock.compute, "submit", self._workload.call_ns)
        self._submitter.release()
        on_host = not self._conditions.predicts_on_device
        running = RunningLeg(
            self._workers,
            leg,
            picture.number,
            list[tuple[Reference, list[int]]](self._sources(picture) if on_host else ()),
            picture if is_last and on_host else None,
            1 if self._is_shared else self._limits.band_share,
            lambda share, then: self._clock.start(band(share, then)),
        )
        running.open()
        yield running.done.wait

    def _trip(
        self, picture: _Running, workspace: _Workspace, commands: list[Command], is_last: bool = False
    ) -> Process:
        """These are enqueued together. Unless they are the picture's last, the submitter awaits them."""
        yield self._submitter.take
        yield partial(self._clock.compute, "submit", self._workload.call_ns * len(commands))
        before, emptied = workspace.emptied, Gate()
        workspace.emptied = emptied
        self._submitter.release()
        if is_last:
            self._free(workspace)
        yield before.wait
        for stage, alike in itertools.groupby(commands, lambda command: command.stage):
            if stage == "inter" and self._conditions.predicts_on_device:
                for source, _ in self._sources(picture):
                    yield source.built.wait
            yield partial(self._clock.wait, HAND_OVER, self._workload.gap_ns)
            if stage in BUS:
                yield from self._copies(stage, list(alike))
            else:
                for command in alike:
                    yield from self._kernel(command)
        emptied.open()
        if not is_last:
            yield self._notice

    def _copies(self, way: str, commands: list[Command]) -> Process:
        """Those that follow each other in a queue keep the bus."""
        if self._is_shared:
            return
        conditions, work_ns = self._conditions, sum(command.work_ns for command in commands)
        if conditions.gbps:
            gbps, least = conditions.gbps[BUS.index(way)], self._workload.least_copy_ns
            ns = sum(max(command.nbytes / gbps, least) for command in commands)
        else:
            ns = sum(command.ns for command in commands)
        yield self._bus[way].take
        if conditions.device_is_cpu:
            self._clock.compute(way, work_ns, lambda: None)
        yield partial(self._clock.wait, way, ns)
        self._bus[way].release()

    def _kernel(self, command: Command) -> Process:
        """Kernels take turns on the device. On a GPU one may outlast its turn, as it leaves others room."""
        clock, start = self._clock, self._clock.now
        yield self._device.take
        if self._conditions.device_is_cpu:
            yield partial(clock.compute, command.stage, command.work_ns, cores=self._conditions.cores)
            self._device.release()
        else:
            yield partial(clock.wait, command.stage, command.work_ns)
            self._device.release()
            yield partial(clock.wait, command.stage, max(start + command.ns - clock.now, 0))
