"""One pass over the headers of a stream. Every pass, with samples or without, starts here."""

from collections import deque
from collections.abc import Iterator

from hevcl.container.metadata import NO_CONTAINER, Metadata
from hevcl.container.prefetch import Prefetcher
from hevcl.container.units import UnitBatch
from hevcl.errors import BitstreamError, Error, InputError
from hevcl.sequence.clock import Clock, Due
from hevcl.sequence.joining import Scout
from hevcl.sequence.layers import NoSuchLayer
from hevcl.sequence.pictures import UndecidedStart
from hevcl.sequence.reports import Reports
from hevcl.sequence.sequencer import CodedPictures, Sequencer
from hevcl.sequence.state import DECODES_AT_ONCE, MOST_PICTURES


class _Faults:
    """Hears of skipped data. It is apart from the pass, which its sequencer must not keep alive."""

    def __init__(self, reports: Reports | None) -> None:
        self.reports, self.ends_pass = reports, False
        self.first: BitstreamError | None = None

    def __call__(self, fault: BitstreamError, next_picture: int) -> None:
        if self.ends_pass:
            raise fault
        self.first = self.first or fault
        if self.reports:
            self.reports.skipped(fault, next_picture)


class HeaderPass:
    """Reads the headers of a stream, and gives coded pictures and their output order.

    `name` is the input's, for messages.
    """

    def __init__(
        self,
        batches: Iterator[UnitBatch],
        name: str,
        reports: Reports | None = None,
        *,
        metadata: Metadata = NO_CONTAINER,
        max_pixels: int | None = None,
        most_pictures: int = MOST_PICTURES,
        layer: int = 0,
    ) -> None:
        self.batches, self.faults = batches, _Faults(reports)
        self.sequencer, self.clock = Sequencer(self.faults, max_pixels, most_pictures, layer), Clock(metadata)
        self.expects_more = False  # of a live source: the stream goes on after these batches
        self.has_ended = False
        self.copies: deque[UnitBatch] | None = None  # gets all that is read, for a pass over another layer
        self.failure: Error | None = None  # to be raised once the frames before it are out
        self._name, self._is_fed = name, False
        self._scout: Scout | None = None
        self._scouted: deque[UnitBatch] = deque()

    def read(self, *, may_wait: bool = True) -> tuple[list[CodedPictures], list[Due]]:
        """More pictures and more of the output order. Both are empty at the end, or if there is none yet."""
        runs, due = self.read_untimed(may_wait=may_wait)
        for run in runs:
            self.clock.add(run.table, run.sps.vui.frame_rate)
        timed = self.clock.timed(due)
        return runs, timed + self.clock.stop_waiting() if self.has_ended else timed

    def read_untimed(self, *, may_wait: bool = True) -> tuple[list[CodedPictures], list[int]]:
        """Like `read`, for a pass that has no use for the clock."""
        sequencer, state = self.sequencer, self.sequencer.state
        try:
            while not (self.has_ended or state.pictures.count):
                if self._is_fed and not self._scout:
                    self._read_batch()
                elif not (may_wait or self.is_ready()) or not self._take_batch():
                    break
        except Error as error:
            if isinstance(error, NoSuchLayer):
                error = InputError(f"{self._name}: {error}")
            self.failure = error
            self._end()
        return sequencer.take()

    def is_ready(self) -> bool:
        """Whether reading on needs no wait for a pipe."""
        has_units = (self._is_fed or self._scouted) and not self._scout
        return bool(has_units) or not isinstance(self.batches, Prefetcher) or self.batches.is_ready()

    def _read_batch(self) -> None:
        try:
            self._is_fed = not self.sequencer.read()
        except UndecidedStart:
            self._scout = Scout(self.sequencer.recovery_point is not None)
            self._decide(self._scout.verdict(self.sequencer.unread()))

    def _take_batch(self) -> bool:
        """Returns whether reading can go on."""
        batch = self._scouted.popleft() if self._scouted and not self._scout else next(self.batches, None)
        if batch is None and self.expects_more:
            return False
        if self._scout:
            self._scouted.extend([] if batch is None else [batch])
            self._decide(DECODES_AT_ONCE if batch is None else self._scout.verdict(batch))
        elif batch is None:
            self._end()
        else:
            self.sequencer.feed(batch)
            if self.copies is not None and len(batch):
                self.copies.append(batch)
            self._is_fed = True
        return True

    def _decide(self, start: int | None) -> None:
        if start is not None:
            self.sequencer.state.start, self._scout = start, None

    def _end(self) -> None:
        self.has_ended, self._is_fed = True, False
        try:
            self.sequencer.end_stream()
        except Error as error:
            self.failure = self.failure or error
        if not (self.sequencer.state.next_number and self.sequencer.has_begun):
            if self.faults.reports:
                self.faults.reports.pending.clear()
            cause = self.faults.first or "there are no slices"
            where = f" in layer {self.sequencer.layer}" if self.sequencer.layer else ""
            message = f"{self._name}: has no picture{where} that can be decoded: {cause}"
            self.failure = self.failure or InputError(message)
