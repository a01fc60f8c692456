"""The decoding loop: read ahead, and hand out finished pictures in output order."""

from collections.abc import Generator, Iterator

from hevcl.bitstream.annexb import Unit
from hevcl.device.runtime import device_errors
from hevcl.errors import BitstreamError, Error
from hevcl.pipeline.options import Options
from hevcl.pipeline.picture import Picture
from hevcl.pipeline.placement import Placement
from hevcl.pipeline.recorder import Recorder
from hevcl.pipeline.reports import Reports
from hevcl.pipeline.scheduler import Scheduler
from hevcl.pipeline.sequencer import Sequencer
from hevcl.pipeline.verification import verify


class Decoding:
    """One pass over NAL units. `source_faults` is a list that the units' source appends to."""

    def __init__(
        self,
        units: Iterator[Unit],
        source_faults: list[BitstreamError],
        options: Options,
        placement: Placement,
        recorder: Recorder | None = None,
    ) -> None:
        self.sequencer, self.reports = Sequencer(), Reports(options.on_error)
        self._units, self._source_faults = units, source_faults
        self._options, self._placement, self._recorder = options, placement, recorder
        self._ended = False
        self._failure: Error | None = None  # raised once the frames before it are out

    def pictures(self, lent: Scheduler | None = None) -> Generator[Picture, None, None]:
        """Closing the generator stops the threads and frees the memory, unless the scheduler is `lent`."""
        due, recorder, index = self.sequencer.due, self._recorder, 0
        scheduler = lent or Scheduler(self._options, self._placement, recorder)
        try:
            with device_errors():
                while True:
                    scheduler.check_process()
                    self._read_ahead(scheduler)
                    if due and due[0].jobs and scheduler.is_started(due[0]):
                        picture = due.popleft()
                        scheduler.complete(picture)
                        if self._options.verify:
                            verify(picture)
                        if picture.corrupt:
                            self.reports.frame(picture, index)
                        if recorder:
                            recorder.lap("submit", picture.number)
                        yield picture
                        del picture
                        index += 1
                        if recorder:
                            recorder.resume()
                    elif scheduler.parsing:
                        scheduler.advance()
                    else:
                        break
        finally:
            if not lent:
                scheduler.close()
        self.reports.flush()
        self.reports.leading_pictures(self.sequencer.skipped_leading)
        if self._failure:
            raise self._failure

    def _read_ahead(self, scheduler: Scheduler) -> None:
        sequencer, recorder = self.sequencer, self._recorder
        while scheduler.has_room:
            if sequencer.coded:
                picture = sequencer.coded.popleft()
                scheduler.submit(picture)
                if recorder:
                    recorder.lap("headers", picture.number)
            elif self._ended:
                return
            else:
                self._read_picture()

    def _read_picture(self) -> None:
        sequencer, recorder = self.sequencer, self._recorder
        try:
            for unit in self._units:
                if recorder:
                    recorder.lap("demux", max(sequencer.pictures - 1, 0), len(unit.data))
                sequencer.push(unit)
                if sequencer.faults or self._source_faults:
                    self._report_faults()
                if recorder:
                    recorder.lap("headers", max(sequencer.pictures - 1, 0))
                if sequencer.coded:
                    return
            self._report_faults()
        except Error as error:
            self._failure = error
        self._ended = True
        try:
            sequencer.end_stream()
        except Error as error:
            self._failure = self._failure or error

    def _report_faults(self) -> None:
        faults = [*self._source_faults, *self.sequencer.faults]
        self._source_faults.clear()
        self.sequencer.faults.clear()
        for fault in faults:
            if self.reports.stops:
                raise fault
            self.reports.skipped(fault)
        if self.sequencer.current:
            self.reports.flush()
