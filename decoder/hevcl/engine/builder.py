"""Keeps several pictures' reconstruction in flight, and knows when each is done."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from hevcl.api.options import Options
from hevcl.engine.reconstruction import Work, reconstruct
from hevcl.engine.recorder import Recorder
from hevcl.engine.workspace import Bench, Workspace
from hevcl.opencl.relay import Batch
from hevcl.plan.records import Plan
from hevcl.sequence.picture import Picture
from hevcl.stages import STAGES
from hevcl.stages.placement import Placement
from hevcl.stages.reference.stages import HostStages, Task


class Builder:
    """With all stages on the device, the caller's thread enqueues them and never waits. Otherwise
    each picture gets a thread, which spreads its host stages over a shared pool.
    """

    def __init__(self, options: Options, placement: Placement, recorder: Recorder | None) -> None:
        self._options, self._placement, self._recorder = options, placement, recorder
        self._workspace: Workspace | None = None
        self._in_flight: deque[Picture] = deque()
        self._started = 0
        self._drivers: ThreadPoolExecutor | None = None
        self._helpers: ThreadPoolExecutor | None = None
        if placement.offload != STAGES:
            self._drivers = ThreadPoolExecutor(options.threads, "hevcl-picture")
            self._helpers = ThreadPoolExecutor(options.threads, "hevcl-stage")

    @property
    def depth(self) -> int:
        """How many pictures are worth building beyond the one that is awaited."""
        return self._workspace.depth if self._workspace else 1

    def start(self, picture: Picture, sources: dict[int, Picture | None]) -> None:
        workspace = self._workspace
        if workspace is None or workspace.layout.key != picture.layout.key:
            workspace = self._change_layout(picture)
        in_flight = self._in_flight
        while len(in_flight) > workspace.depth + workspace.width:
            self.wait(in_flight[0])
        picture.storage = workspace.frames.take()
        work = picture.work = Work(workspace, sources)
        in_flight.append(picture)
        self._started += 1
        if self._drivers:
            work.future = self._drivers.submit(self._drive, picture, work)
        else:
            self._reconstruct(picture, work, workspace.benches[self._started % workspace.width])

    def send(self, awaited: Batch | None = None) -> None:
        """Let the device have all that was started. Call before blocking; `wait` does."""
        if self._workspace and self._workspace.relay:
            self._workspace.relay.send(awaited)

    def wait(self, picture: Picture) -> None:
        """Return when the picture is complete, and release what its reconstruction held."""
        work: Work = picture.work
        self.send(work.batch)
        if work.is_released:
            return
        if self._recorder:
            self._recorder.lap("submit", picture.number)
        if work.future:
            work.future.result()
        else:
            for event in work.final_events:
                event.wait()
        if work.workspace.kernels:
            work.workspace.kernels.check()
        if self._recorder:
            self._recorder.resume()
            self._recorder.device_work(picture, work)
        if work.workspace.relay and work.batch:
            work.workspace.relay.retire(work.batch)
        work.release()
        self._in_flight.remove(picture)

    def drain(self) -> None:
        while self._in_flight:
            self.wait(self._in_flight[0])

    def close(self) -> None:
        for pool in (self._drivers, self._helpers):
            if pool:
                pool.shutdown(cancel_futures=pool is self._drivers)
        if self._workspace:
            self._workspace.close()
        for picture in self._in_flight:
            picture.work.release()
        self._in_flight.clear()
        self._workspace = None

    def _change_layout(self, picture: Picture) -> Workspace:
        self.drain()
        if self._workspace:
            self._workspace.close()
        self._workspace = None
        options, held = self._options, picture.header.sps.max_dec_pic_buffering
        timed = self._recorder is not None
        self._workspace = Workspace(
            self._placement, picture.layout, held, options.threads, options.allocator, timed
        )
        if self._recorder and (lane := self._workspace.benches[0].lane):
            self._recorder.clock_offset = lane.clock_offset()
        return self._workspace

    def _reconstruct(self, picture: Picture, work: Work, bench: Bench) -> None:
        host = partial(self._host_stages, picture)
        reconstruct(picture, work, bench, self._placement.offload, self._options.output, host)

    def _drive(self, picture: Picture, work: Work) -> None:
        # References first: a picture that waited with a bench in hand could keep them from getting one.
        for source in work.sources.values():
            if source and (future := source.work.future):
                future.result()
        bench = work.workspace.idle_benches.get()
        try:
            self._reconstruct(picture, work, bench)
            if bench.lane:
                bench.lane.queue.finish()
        finally:
            work.workspace.idle_benches.put(bench)

    def _host_stages(self, picture: Picture, plan: Plan) -> HostStages:
        return HostStages(picture.layout, plan, partial(self._run_tasks, picture), self._options.threads)

    def _run_tasks(self, picture: Picture, stage: str, tasks: Sequence[Task]) -> None:
        def run(task: Task) -> None:
            start = time.perf_counter_ns()
            task()
            if self._recorder:
                self._recorder.host_work(picture, stage, threading.get_ident(), start)

        assert self._helpers
        for future in [self._helpers.submit(run, task) for task in tasks]:
            future.result()
