"""Random access: decode from a random-access point, with the index in place of the bumping process."""

import itertools
import weakref
from collections import deque
from collections.abc import Iterator

from hevcl.api.decoding import Decoding
from hevcl.api.frame import Frame
from hevcl.api.options import Options
from hevcl.container.source import Source
from hevcl.engine.scheduler import Scheduler
from hevcl.errors import BitstreamError, InputError
from hevcl.opencl.runtime import device_errors
from hevcl.plan.records import SLICE_I
from hevcl.sequence.index import Index
from hevcl.sequence.intake import unlink
from hevcl.sequence.picture import Picture
from hevcl.sequence.reports import Reports
from hevcl.stages.placement import Placement


class Seeker:
    """Keeps its place and its threads between frames. For one thread at a time."""

    def __init__(
        self, source: Source, index: Index, options: Options, placement: Placement, reports: Reports
    ) -> None:
        self.source, self.index, self.reports = source, index, reports
        self.options, self.placement = options, placement
        self._scheduler = Scheduler(options, placement)
        self._replay: _Replay | None = None
        weakref.finalize(self, self._scheduler.close).atexit = False

    def frame(self, frame: int) -> Frame:
        """After an exception other than a BitstreamError, the seeker is of no more use."""
        index, replay = self.index, self._replay
        origin = index.origins[index.numbers[frame]]
        with device_errors():
            self._scheduler.check_process()
            if not (replay and replay.leads_to(frame, origin)):
                replay = self._restart(origin, thorough=False)
            picture = replay.picture(frame, self._scheduler)
            # Concealment copies from pictures that no header names, so the index cannot foresee it.
            step = 0
            while picture.corrupt and replay.concealed_otherwise(picture):
                replay = self._restart(max(origin - step, 0), thorough=True)
                picture = replay.picture(frame, self._scheduler)
                step = 2 * step or 1
            return replay.hand_out(picture)

    def frames_from(self, first: int) -> Iterator[Frame]:
        """Ends as iteration does: with what is wrong after the last frame."""
        for frame in range(first, len(self.index)):
            yield self.frame(frame)
        if self._replay:
            self._replay.finish()

    def close(self) -> None:
        self._scheduler.close()
        self._replay = None

    def _restart(self, point: int, thorough: bool) -> "_Replay":
        self._scheduler.drain()
        self.reports.pending.clear()
        self._replay = _Replay(self, point, thorough)
        return self._replay


class _Replay(Decoding):
    """A pass from a point. Unless `thorough`, it leaves out the pictures that no wanted frame needs."""

    def __init__(self, seeker: Seeker, point: int, thorough: bool) -> None:
        source, start = seeker.source, seeker.index.points[point]
        faults: list[BitstreamError] = []
        super().__init__(
            itertools.islice(source.units(start.position, faults), start.units_before, None),
            faults,
            seeker.options,
            seeker.placement,
            name=source.name,
            metadata=source.metadata,
            reports=seeker.reports,
        )
        self.intake.ends_at_fault = False
        if start.checkpoint:
            self.sequencer.resume(start.checkpoint, seeker.index.lost_starts)
        self.index = -1
        self._name, self._map = source.name, seeker.index
        self._point, self._thorough = point, thorough
        self._next_number = start.number
        self._read_ahead_by = 0
        self._kept: dict[int, Picture] = {}  # by frame, from the current one on
        self._deprived: deque[Picture] = deque()  # lack a picture that concealment could choose
        self._first_doubt: int | None = None  # the number of the first of those that is damaged

    def leads_to(self, frame: int, origin: int) -> bool:
        """Whether reading on gives the frame, and no later than a restart would."""
        is_ahead = frame >= self.index and origin >= self._point
        return is_ahead and self._map.points[origin].number <= self._next_number

    def picture(self, frame: int, scheduler: Scheduler) -> Picture:
        """The complete picture of a frame that this pass leads to."""
        number, is_next = self._map.numbers[frame], frame == self.index + 1
        self.index = frame
        self._kept = {later: picture for later, picture in self._kept.items() if later >= frame}
        while frame not in self._kept:
            if not scheduler.window.has_room:
                scheduler.advance()
            elif self._next_number > number or not self._take_picture(scheduler):
                raise self.intake.failure or InputError(f"{self._name}: has changed since it was opened")
        # One frame reads nothing ahead. A reader that goes on gets ever more overlap.
        last = number + self._read_ahead_by
        self._read_ahead_by += 2
        while self._next_number <= last and scheduler.window.has_room and self._take_picture(scheduler):
            pass
        scheduler.complete(self._kept[frame])
        self._settle_doubts(scheduler)
        if not is_next:
            self.reports.pass_over(number)
        return self._kept[frame]

    def concealed_otherwise(self, picture: Picture) -> bool:
        """Whether a pass over the whole stream might have concealed this picture's damage differently."""
        return self._first_doubt is not None and self._first_doubt <= picture.number

    def hand_out(self, picture: Picture) -> Frame:
        self._check(picture)
        return Frame(picture, self.index, self._map.seconds(self.index), self.framing)

    def finish(self) -> None:
        while picture := self.intake.next_picture():
            unlink(picture)
        self._conclude()

    def _take_picture(self, scheduler: Scheduler) -> bool:
        picture, index = self.intake.next_picture(), self._map
        self.sequencer.due.clear()
        if picture is None or picture.number >= len(index.frames):
            return False
        number = picture.number
        self._next_number = number + 1
        is_wanted = index.frames[number] >= self.index
        is_needed = is_wanted or index.is_reference[number] or self._thorough
        if not is_needed or index.origins[number] < self._point:
            unlink(picture)
            return True
        if self._cut_absent_links(picture):
            self._deprived.append(picture)
        self._submit(picture, scheduler)
        if is_wanted:
            self._kept[index.frames[number]] = picture
        self._settle_doubts(scheduler)
        return True

    def _cut_absent_links(self, picture: Picture) -> bool:
        """Returns whether the picture lacks one that it has in a pass over the whole stream."""
        picture.slots = [other if other and other.jobs else None for other in picture.slots]
        if picture.previous and not picture.previous.jobs:
            picture.previous = None
        if self._thorough and not self._point:
            return False
        # The index sees to the references of inter pictures.
        lacks_slot = picture.slice_type == SLICE_I and None in picture.slots
        return lacks_slot or (picture.number > 0 and picture.previous is None)

    def _settle_doubts(self, scheduler: Scheduler) -> None:
        while self._deprived and scheduler.is_started(self._deprived[0]):
            picture = self._deprived.popleft()
            if picture.corrupt and self._first_doubt is None:
                self._first_doubt = picture.number
