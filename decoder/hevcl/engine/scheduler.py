"""Overlaps the parsing, transfers and kernels of different pictures.

Parsing runs far ahead, since a plan is small and one large picture can take as long as fifty
others. Reconstruction runs only a few pictures ahead, since frames are large. Both go in bursts:
waking another thread costs as much as reading a header, and Python runs faster in a tight loop.
"""

import atexit
import os
import threading
import weakref
from collections import deque

from hevcl.api.options import Options
from hevcl.engine.builder import Builder
from hevcl.engine.concealment import assess
from hevcl.engine.recorder import Recorder
from hevcl.engine.window import Window
from hevcl.engine.workers import Workers
from hevcl.entropy.parameters import coding_for
from hevcl.errors import UsageError
from hevcl.native.memory import page_aligned
from hevcl.output.verification import verify
from hevcl.plan.records import SLICE_I
from hevcl.sequence.picture import Picture
from hevcl.stages.device.program import IntraSchedule
from hevcl.stages.placement import Placement

_BURSTS_A_DEPTH = 4  # what stays queued must keep the device busy while a burst is prepared

_open: "weakref.WeakSet[Scheduler]" = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    """The workers must stop before the interpreter frees their memory."""
    for scheduler in list(_open):
        scheduler.close()


class Scheduler:
    """Submit pictures in decoding order, and complete them in any order. For one thread at a time."""

    def __init__(self, options: Options, placement: Placement, recorder: Recorder | None = None) -> None:
        schedule = IntraSchedule.IN_ORDER
        if "intra" in placement.offload and placement.tuning:
            schedule = placement.tuning.intra_schedule
        sorts_intra, self._has_tickets = (
            schedule != IntraSchedule.IN_ORDER,
            schedule == IntraSchedule.BY_TICKET,
        )
        allocate = placement.transfer.host_block if placement.transfer else page_aligned
        self._workers = Workers(options.threads, allocate, sorts_intra)
        self._builder = Builder(options, placement, recorder) if options.pixels else None
        self._recorder, self._threads = recorder, options.threads
        self.window = Window(options.threads)
        self.parsing: deque[Picture] = deque()
        self._verifies = options.verify
        self._unverified: deque[tuple[Picture, list[Picture | None]]] = deque()  # with their sources
        self._horizon = self._intra_run = 0
        self._process = os.getpid()
        _open.add(self)

    def check_process(self) -> None:
        if os.getpid() != self._process:
            raise UsageError("decoding began before a fork, which stops its threads; open the video again")

    def submit(self, picture: Picture) -> None:
        """Start parsing. Call `advance` first if the window has no room."""
        header, collocated = picture.header, picture.collocated
        coding = coding_for(header.sps, header.pps)
        groups = [picture.segments]
        if picture.layout.separate_planes:
            groups = [
                [s for s in picture.segments if s.header.colour_plane_id == plane] for plane in range(3)
            ]
        # In a run of intra pictures, parsing is the limit and latency does not matter.
        self._intra_run = self._intra_run + 1 if picture.slice_type == SLICE_I else 0
        picture.jobs = [
            self._workers.submit(
                segments,
                coding,
                picture.references,
                collocated.jobs[plane] if collocated else None,
                plane,
                picture.may_be_cut,
                self._has_tickets and self._intra_run > 2,
            )
            for plane, segments in enumerate(groups)
        ]
        if len(self.parsing) < self._threads or picture.number % 4 == 0:
            self._workers.wake()
        self.parsing.append(picture)
        self.window.enter(picture)

    def advance(self) -> None:
        """Wait until the oldest picture is parsed, and start to build it."""
        picture, recorder = self.parsing[0], self._recorder
        for job in picture.jobs:
            if not self._workers.is_done(job):
                if self._builder:
                    self._builder.send()
                if recorder:
                    recorder.lap("submit", picture.number)
                self._workers.wait(job)
                if picture.number and self._workers.idle_threads > self._threads // 4:
                    self.window.widen()
                if recorder:
                    recorder.resume()
        for job in picture.jobs:
            self._workers.collect(job)
        self.parsing.popleft()
        self.window.leave(picture)
        collocated, sources = picture.collocated, assess(picture)
        if self._builder:
            self._builder.start(picture, sources)
        if self._verifies:
            self._unverified.append((picture, [collocated, *sources.values()]))
            self._verify_through(-1)
        if recorder:
            recorder.parsed(picture)
            recorder.lap("submit", picture.number)

    def is_started(self, picture: Picture) -> bool:
        return not self.parsing or picture.number < self.parsing[0].number

    def complete(self, picture: Picture) -> None:
        """Wait for a submitted picture's samples, after starting the next ones that are parsed."""
        while not self.is_started(picture):
            self.advance()
        if self._builder:
            self._horizon = max(self._horizon, picture.number)
            depth, parsing = self._builder.depth, self.parsing
            if parsing and parsing[0].number <= self._horizon + depth - depth // _BURSTS_A_DEPTH:
                last, is_done = self._horizon + depth, self._workers.is_done
                while parsing and parsing[0].number <= last and is_done(parsing[0].jobs[-1]):
                    self.advance()
            self._builder.wait(picture)
        if self._unverified:
            self._verify_through(picture.number)

    def drain(self) -> None:
        """Finish all that was submitted. Picture numbers may then start again."""
        while self.parsing:
            self.advance()
        if self._builder:
            self._builder.drain()
        self._verify_through(-1)
        self._horizon = 0

    def close(self) -> None:
        """Stop the threads, and free the memory that no frame refers to."""
        if self not in _open or os.getpid() != self._process:
            return
        if threading.current_thread().name.startswith("hevcl-"):
            # The garbage collector runs in any thread, and a thread cannot wait for itself.
            threading.Thread(target=self.close).start()
            return
        _open.discard(self)
        if self._builder:
            self._builder.close()
        self._workers.close()
        self.parsing.clear()
        self._unverified.clear()

    def _verify_through(self, number: int) -> None:
        """Up to this picture, and any that are built. In decoding order, since a mismatch is passed on."""
        waiting = self._unverified
        while (
            self._builder and waiting and (waiting[0][0].number <= number or waiting[0][0].work.is_released)
        ):
            self._builder.wait(waiting[0][0])
            verify(*waiting.popleft())
