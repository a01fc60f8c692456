"""One pass over a stream: read ahead, and hand out frames in output order."""

import math
from collections import deque
from collections.abc import Generator, Iterator
from typing import Any

from hevcl.api.feed import Feed
from hevcl.api.frame import Frame, Framing
from hevcl.api.options import Options
from hevcl.container.metadata import NO_CONTAINER, Metadata
from hevcl.container.units import UnitBatch
from hevcl.engine.stream import DecodedPicture
from hevcl.native.process import exit_gate
from hevcl.sequence.clock import Due
from hevcl.sequence.headers import HeaderPass
from hevcl.sequence.reports import Reports
from hevcl.sequence.sequencer import CodedPictures


class Pass:
    """What iterating and seeking share. Whoever made the feed closes it."""

    def __init__(
        self,
        batches: Iterator[UnitBatch],
        options: Options,
        feed: Feed,
        *,
        name: str = "<stream>",
        metadata: Metadata = NO_CONTAINER,
        reports: Reports | None = None,
    ) -> None:
        self.reports = reports or Reports(options.on_error)
        self._options, self._feed = options, feed
        self._read_from(batches, name, metadata)

    def _read_from(self, batches: Iterator[UnitBatch], name: str, metadata: Metadata = NO_CONTAINER) -> None:
        """`metadata` is for the clock."""
        self.headers = HeaderPass(
            batches, name, self.reports, metadata=metadata, max_pixels=self._options.max_pixels
        )
        self.sequencer = self.headers.sequencer
        self._offered: deque[CodedPictures] = deque()  # read, and not yet submitted

    def _keep_offering(self, taken: int) -> bool:
        """Drop the first pictures that are on offer. Returns whether that was all of their run."""
        run = self._offered.popleft()
        if taken < len(run.table):
            self._offered.appendleft(run._replace(table=run.table[taken:]))
        return taken == len(run.table)

    def report(self, picture: DecodedPicture, index: int) -> None:
        """Call before it is handed out as this frame."""
        reports = self.reports
        if reports.pending:
            reports.reach(picture.about.number)
        if picture.detail:
            reports.verified += picture.detail.has_hash
        if picture.damage:
            reports.frame(picture.damage, index)

    def _conclude(self) -> None:
        state = self.sequencer.state
        self.reports.reach(math.inf)
        self.reports.leading_pictures(state.skipped_leading)
        state.skipped_leading = 0
        if self.headers.failure:
            raise self.headers.failure


class Decoding(Pass):
    index = 0  # of the next frame
    first_wanted = 0  # frames before this one, and their damage, are of no interest
    stopwatch: Any = None  # is told what the caller's thread does

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.framing = Framing(self._options, keywords.get("metadata", NO_CONTAINER))
        self.headers.faults.ends_pass = self.reports.stops
        self._due: deque[Due] = deque()
        self._decoded: dict[int, DecodedPicture] = {}

    def frames(self) -> Generator[Frame, None, None]:
        """While the headers expect more, this ends when no picture is due, and can be called again."""
        due, decoded = self._due, self._decoded
        while True:
            if not (due and (number := max(due[0][0], ~due[0][0])) in decoded):
                if self._work():
                    continue
                break
            picture, (entry, seconds) = decoded.pop(number), due.popleft()
            if entry >= 0:
                index = self.index
                self.index += 1
                if index < self.first_wanted:
                    self.reports.pass_over(number)
                else:
                    self.report(picture, index)
                    frames = [Frame(picture, index, seconds, self.framing)]
                    del picture
                    yield frames.pop()  # so that only the caller holds it
                    if self.stopwatch:
                        self.stopwatch.lap("submit", [number])
        if self.headers.has_ended:
            self._conclude()

    def _work(self) -> bool:
        """Submit what there is room for, and wait for what is nearest. False if there is nothing to wait for.

        Input is waited for only when no frame can be finished without it.
        """
        with exit_gate():
            if not (self._due or self._offered or self._read(may_wait=True)):
                return False
            if not (self._due or self._offered):
                return True
            with self._options.placement().in_use():
                while self._offered or (self._feed.has_room and self._read(may_wait=False)):
                    if self._offered and not self._submit():
                        break
                if self._due or self._offered:
                    self._collect()
        return True

    def _read(self, may_wait: bool) -> bool:
        runs, due = self.headers.read(may_wait=may_wait)
        self._offered += runs
        self._due += due
        if self.stopwatch:
            self.stopwatch.has_read(self.sequencer.state.next_number)
        return bool(runs or due)

    def _submit(self) -> bool:
        run = self._offered[0]
        taken = self._feed.submit(run, self.framing.metadata)
        if self.stopwatch:
            self.stopwatch.lap("submit", run.table["number"][:taken].tolist())
        return self._keep_offering(taken)

    def _collect(self) -> None:
        for picture in self._feed.collect():
            self._decoded[picture.about.number] = picture
