"""Feeds NAL units to a sequencer, a picture at a time. Every pass over a stream starts here."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from hevcl.container.annexb import Unit
from hevcl.errors import BitstreamError, Error, InputError
from hevcl.sequence.picture import Picture
from hevcl.sequence.reports import Reports
from hevcl.sequence.sequencer import Sequencer

if TYPE_CHECKING:
    from hevcl.engine.recorder import Recorder


class Intake:
    """`source_faults` is a list that the units' source appends to. `name` is the input's, for messages."""

    def __init__(
        self,
        units: Iterator[Unit],
        source_faults: list[BitstreamError],
        name: str,
        reports: Reports | None = None,
        recorder: "Recorder | None" = None,
    ) -> None:
        self.sequencer = Sequencer()
        self.units = units
        self.expects_more = False  # of a live source: the stream goes on after these units
        self.ends_at_fault = False
        self.ended = False
        self.failure: Error | None = None  # to be raised once the frames before it are out
        self._source_faults, self._name = source_faults, name
        self._reports, self._recorder = reports, recorder
        self._first_fault: BitstreamError | None = None

    def next_picture(self) -> Picture | None:
        """In decoding order. None if there is no more, or none yet."""
        return self.sequencer.coded.popleft() if self.has_picture() else None

    def has_picture(self) -> bool:
        """Whether `next_picture` will give one."""
        if not self.sequencer.coded and not self.ended:
            self._read()
        return bool(self.sequencer.coded)

    def _read(self) -> None:
        sequencer, recorder = self.sequencer, self._recorder
        try:
            for unit in self.units:
                if recorder:
                    recorder.lap("demux", max(sequencer.pictures - 1, 0), len(unit.data))
                sequencer.push(unit)
                if sequencer.faults or self._source_faults:
                    self._take_faults()
                if recorder:
                    recorder.lap("headers", max(sequencer.pictures - 1, 0))
                if sequencer.coded:
                    return
            self._take_faults()
            if self.expects_more:
                return
        except Error as error:
            self.failure = error
        self._end()

    def _end(self) -> None:
        self.ended = True
        try:
            self.sequencer.end_stream()
        except Error as error:
            self.failure = self.failure or error
        if not self.sequencer.pictures:
            if self._reports:
                self._reports.pending.clear()
            cause = self._first_fault or "there are no slices"
            self.failure = self.failure or InputError(
                f"{self._name}: has no picture that can be decoded: {cause}"
            )

    def _take_faults(self) -> None:
        faults = [*self._source_faults, *self.sequencer.faults]
        self._source_faults.clear()
        self.sequencer.faults.clear()
        for fault in faults:
            if self.ends_at_fault:
                raise fault
            self._first_fault = self._first_fault or fault
            if self._reports:
                self._reports.skipped(fault, self.sequencer.pictures)


def unlink(picture: Picture) -> None:
    """For a picture that will not be decoded: it would keep all those before it alive."""
    picture.slots, picture.collocated, picture.previous, picture.segments = (), None, None, []
