"""The decoding loop: read ahead, and hand out finished pictures in output order."""

import math
from collections.abc import Generator, Iterator

from hevcl.api.frame import Frame, Framing
from hevcl.api.options import Options
from hevcl.container.annexb import Unit
from hevcl.container.metadata import NO_CONTAINER, Metadata
from hevcl.engine.recorder import Recorder
from hevcl.engine.scheduler import Scheduler
from hevcl.errors import BitstreamError
from hevcl.opencl.runtime import device_errors
from hevcl.sequence.clock import Clock
from hevcl.sequence.display import colour
from hevcl.sequence.intake import Intake
from hevcl.sequence.picture import Picture
from hevcl.sequence.reports import Reports
from hevcl.stages.placement import Placement


class Decoding:
    """One pass over NAL units. `source_faults` is a list that the units' source appends to."""

    def __init__(
        self,
        units: Iterator[Unit],
        source_faults: list[BitstreamError],
        options: Options,
        placement: Placement,
        recorder: Recorder | None = None,
        *,
        name: str = "<stream>",
        metadata: Metadata = NO_CONTAINER,
        reports: Reports | None = None,
    ) -> None:
        self.reports = reports or Reports(options.on_error)
        self.intake = Intake(units, source_faults, name, self.reports, recorder)
        self.intake.ends_at_fault = self.reports.stops
        self.sequencer = self.intake.sequencer
        self.index = 0  # of the picture that is being handed out, or else of the next
        self.first_wanted = 0  # damage before this frame is of no interest
        self._options, self._placement, self._recorder = options, placement, recorder
        self.framing, self._clock = Framing(options, metadata, placement.runtime), Clock()

    def frames(self, lent: Scheduler | None = None) -> Generator[Frame, None, None]:
        pictures = self.pictures(lent)
        try:
            for picture in pictures:
                seconds = self._clock.seconds(picture)
                if self.index >= self.first_wanted:
                    yield Frame(picture, self.index, seconds, self.framing)
                del picture
        finally:
            pictures.close()

    def pictures(self, lent: Scheduler | None = None) -> Generator[Picture, None, None]:
        """Closing the generator stops the threads and frees the memory, unless the scheduler is `lent`.

        While the intake expects more, this ends when no picture is due, and can be called again.
        """
        due, recorder, intake = self.sequencer.due, self._recorder, self.intake
        if not lent and not intake.has_picture():  # refuse before anything is compiled
            self._conclude()
            return
        scheduler = lent or Scheduler(self._options, self._placement, recorder)
        try:
            with device_errors():
                while True:
                    scheduler.check_process()
                    is_starved = self._read_ahead(scheduler)
                    if due and due[0].jobs and scheduler.is_started(due[0]):
                        picture = due.popleft()
                        scheduler.complete(picture)
                        if self.index >= self.first_wanted:
                            self._check(picture)
                        else:
                            self.reports.pass_over(picture.number)
                        number = picture.number
                        yield picture
                        del picture
                        self.index += 1
                        if recorder:  # `measure` only makes the frame, and drops the last one
                            recorder.lap("submit", number)
                    elif scheduler.parsing and (due or intake.ended or not is_starved):
                        scheduler.advance()
                    else:
                        break
        finally:
            if not lent:
                scheduler.close()
        if intake.ended:
            self._conclude()

    def _read_ahead(self, scheduler: Scheduler) -> bool:
        """Returns whether the pictures ran out before the room did."""
        while scheduler.window.has_room:
            picture = self.intake.next_picture()
            if picture is None:
                return True
            self._submit(picture, scheduler)
            if self._recorder:
                self._recorder.lap("headers", picture.number)
        return False

    def _submit(self, picture: Picture, scheduler: Scheduler) -> None:
        if self._options.output == "rgb":
            described = colour(picture.header.sps, picture.hints, self.framing.metadata)
            picture.colour_matrix = described.matrix, described.full_range
        scheduler.submit(picture)

    def _check(self, picture: Picture) -> None:
        reports = self.reports
        if reports.pending:
            reports.reach(picture.number)
        if self._options.verify:
            reports.verified += picture.verified is not None
        if picture.corrupt:
            reports.frame(picture, self.index)

    def _conclude(self) -> None:
        self.reports.reach(math.inf)
        self.reports.leading_pictures(self.sequencer.skipped_leading)
        self.sequencer.skipped_leading = 0
        if self.intake.failure:
            raise self.intake.failure
