"""One pass over the headers of a stream. Every pass, with samples or without, starts here."""

from collections.abc import Iterator

from hevcl.container.prefetch import Prefetcher
from hevcl.container.units import UnitBatch
from hevcl.errors import BitstreamError, Error, InputError
from hevcl.sequence.reports import Reports
from hevcl.sequence.sequencer import CodedPictures, Sequencer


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
    """`name` is the input's, for messages."""

    def __init__(self, batches: Iterator[UnitBatch], name: str, reports: Reports | None = None) -> None:
        self.batches, self.faults = batches, _Faults(reports)
        self.sequencer = Sequencer(self.faults)
        self.expects_more = False  # of a live source: the stream goes on after these batches
        self.has_ended = False
        self.failure: Error | None = None  # to be raised once the frames before it are out
        self._name, self._is_fed = name, False

    def read(self, *, may_wait: bool = True) -> tuple[list[CodedPictures], list[int]]:
        """More pictures and more of the output order. Both are empty at the end, or if there is none yet."""
        sequencer, state = self.sequencer, self.sequencer.state
        try:
            while not (self.has_ended or state.pictures.count):
                if not self._is_fed:
                    if not (may_wait or self.is_ready()):
                        break
                    batch = next(self.batches, None)
                    if batch is None:
                        if not self.expects_more:
                            self._end()
                        break
                    sequencer.feed(batch)
                self._is_fed = not sequencer.read()
        except Error as error:
            self.failure = error
            self._end()
        return sequencer.take()

    def is_ready(self) -> bool:
        """Whether reading on needs no wait for a pipe."""
        return self._is_fed or not isinstance(self.batches, Prefetcher) or self.batches.is_ready()

    def _end(self) -> None:
        self.has_ended, self._is_fed = True, False
        try:
            self.sequencer.end_stream()
        except Error as error:
            self.failure = self.failure or error
        if not self.sequencer.state.next_number:
            if self.faults.reports:
                self.faults.reports.pending.clear()
            cause = self.faults.first or "there are no slices"
            message = f"{self._name}: has no picture that can be decoded: {cause}"
            self.failure = self.failure or InputError(message)
