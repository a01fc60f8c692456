"""A pass from a random-access point, which leaves out the pictures that no wanted frame needs."""

import itertools
from collections.abc import Iterator, Sequence

from hevcl.api.feed import Feed
from hevcl.api.options import Options
from hevcl.api.passes import Pass
from hevcl.container.source import Source
from hevcl.container.units import UnitBatch
from hevcl.engine.stream import DecodedPicture
from hevcl.errors import InputError
from hevcl.native.records import Records
from hevcl.sequence.entries import ASKED, NEEDED
from hevcl.sequence.index import Index
from hevcl.sequence.reports import Reports

_MOST_AHEAD = 1024  # pictures: more than the engine takes, and few to index


class Replay(Pass):
    _end: int  # of the pictures to submit, for now

    def __init__(
        self, source: Source, index: Index, options: Options, feed: Feed, reports: Reports, point: int
    ) -> None:
        self.index, self._source, self._wanted = index, source, -1
        self._kept: dict[int, DecodedPicture] = {}  # by number, from the wanted frame on
        super().__init__(
            self._batches(point), options, feed, name=source.name, reports=reports, layer=source.layer
        )
        self._resume(point)

    def leads_to(self, frame: int, origin: int) -> bool:
        """Whether reading on gives the frame, and no later than a restart would."""
        raise NotImplementedError

    def picture(self, frame: int) -> DecodedPicture:
        """Of a frame that this pass leads to."""
        number, is_next = int(self.index.numbers(frame)), frame == self._wanted + 1
        self._wanted = frame
        self._kept = {other: picture for other, picture in self._kept.items() if self._is_to_come(other)}
        while number not in self._kept:
            while self._next_number < self._end and self._feed.has_room and self._submit():
                pass
            if not (self._feed.stream and self._feed.stream.is_busy):
                raise self.headers.failure or InputError(
                    f"{self._source.name}: has changed since it was opened"
                )
            for picture in self._feed.collect():
                if self._is_to_come(picture.about.number):
                    self._kept[picture.about.number] = picture
        if not is_next:
            self.reports.pass_over(number)
        return self._kept[number]

    def concealed_otherwise(self, picture: DecodedPicture) -> bool:
        """Whether a pass over the whole stream might have concealed this picture's damage differently."""
        return bool(picture.about.is_doubtful)

    def finish(self) -> None:
        while not self.headers.has_ended:
            self.headers.read_untimed()
        self._conclude()

    def _is_to_come(self, number: int) -> bool:
        raise NotImplementedError

    def _roles(self, first: int, end: int) -> Records:
        """What each of these pictures is to the caller, as `Index.roles` has it."""
        raise NotImplementedError

    def _batches(self, point: int) -> Iterator[UnitBatch]:
        start = self.index.points[point]
        return _without_first(self._source.batches(start.position), start.units_before)

    def _resume(self, point: int) -> None:
        start, self._edition = self.index.points[point], self.index.edition
        if start.checkpoint:
            self.sequencer.resume(start.checkpoint, self.index.lost_starts())
        self._point, self._next_number = point, start.number

    def _submit(self) -> bool:
        """Some of the next pictures. Returns whether there may be room for more."""
        if not self._offered:
            self._offered += self.headers.read_untimed()[0]
        if not self._offered:
            return False
        run, first = self._offered[0], self._next_number
        roles = self._roles(first, min(first + len(run.table), self._end))
        places = roles.nonzero()[0]
        table = run.table.take(places)
        table["is_shown"] = roles[places] >= ASKED
        taken = self._feed.submit(run._replace(table=table), self._source.looks) if len(table) else 0
        passed = len(roles) if taken == len(table) else int(places[taken])
        self._next_number += passed
        self._keep_offering(passed)
        return taken == len(table)


class OpenReplay(Replay):
    """For a caller who may want any later frame next. If `thorough`, it leaves nothing out."""

    def __init__(
        self,
        source: Source,
        index: Index,
        options: Options,
        feed: Feed,
        reports: Reports,
        point: int,
        thorough: bool,
    ) -> None:
        super().__init__(source, index, options, feed, reports, point)
        self._thorough, self._read_ahead_by, self._end = thorough, 0, 0

    def leads_to(self, frame: int, origin: int) -> bool:
        is_ahead = frame >= self._wanted and origin >= self._point
        if not (is_ahead and self.index.points[origin].number <= self._next_number):
            return False
        self._end_for(frame)
        return self._edition == self.index.edition

    def picture(self, frame: int) -> DecodedPicture:
        self._end = self._end_for(frame)
        self._read_ahead_by += 2
        return super().picture(frame)

    def concealed_otherwise(self, picture: DecodedPicture) -> bool:
        return super().concealed_otherwise(picture) and not (self._thorough and not self._point)

    def _end_for(self, frame: int) -> int:
        """One frame reads nothing ahead. A reader that goes on gets ever more overlap."""
        number = int(self.index.numbers(frame))
        return number + len(self.index.entries(number, number + 1 + min(self._read_ahead_by, _MOST_AHEAD)))

    def _is_to_come(self, number: int) -> bool:
        return bool(self.index.entries(number, number + 1)["frame"][0] >= self._wanted)

    def _roles(self, first: int, end: int) -> Records:
        entries = self.index.entries(first, end)
        roles = ASKED * (entries["frame"] >= self._wanted) | NEEDED * (
            entries["is_reference"] | self._thorough
        )
        return roles * (entries["origin"] >= self._point)  # type: ignore[no-any-return]


class StrictReplay(Replay):
    """For these rising frames alone. It jumps to later points while earlier pictures are under way."""

    def __init__(
        self,
        source: Source,
        index: Index,
        options: Options,
        feed: Feed,
        reports: Reports,
        frames: Sequence[int],
    ) -> None:
        numbers = index.numbers(list(frames))
        self._frames, self._asked = dict(zip(numbers.tolist(), frames, strict=True)), set(frames)
        numbers.sort()
        origins = index.entries(0, int(numbers[-1]) + 1)["origin"][numbers].tolist()
        # From the last picture back, each with the point from which it and all later ones can be decoded.
        self._stops = list(zip(numbers.tolist()[::-1], itertools.accumulate(origins[::-1], min), strict=True))
        point = self._stops[-1][1]
        super().__init__(source, index, options, feed, reports, point)
        self._first, self._all_roles = self._next_number, index.roles(point, numbers)
        self._end = self._first + len(self._all_roles)

    def leads_to(self, frame: int, origin: int) -> bool:
        return frame >= self._wanted and frame in self._asked

    def _is_to_come(self, number: int) -> bool:
        return self._frames[number] >= self._wanted

    def _roles(self, first: int, end: int) -> Records:
        return self._all_roles[first - self._first : end - self._first]

    def _submit(self) -> bool:
        while self._stops[-1][0] < self._next_number:
            self._stops.pop()
        point = self._stops[-1][1]
        if self.index.points[point].number > self.sequencer.state.next_number:
            self._read_from(self._batches(point), self._source.name)
            self._resume(point)
        return super()._submit()


def _without_first(batches: Iterator[UnitBatch], count: int) -> Iterator[UnitBatch]:
    for batch in batches:
        yield batch.after(count) if count else batch
        count = max(count - len(batch), 0)
