"""A pass from a random-access point, which leaves out the pictures that no wanted frame needs."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Protocol

from hevcl.api.feed import Feed
from hevcl.api.options import Options
from hevcl.api.passes import Pass, Selection
from hevcl.container.source import Source
from hevcl.container.units import UnitBatch
from hevcl.engine.stream import DecodedPicture
from hevcl.errors import InputError
from hevcl.native.records import Records, rows_of
from hevcl.sequence.entries import ASKED, NEEDED
from hevcl.sequence.index import Index
from hevcl.sequence.reports import Reports
from hevcl.sequence.sequencer import CodedPictures

_MOST_AHEAD = 1024  # pictures: more than the engine takes, and few to index


class WantedFrames(Protocol):
    """The frames that a seek is for. Frames count in output order, and pictures in decoding order."""

    index: Index
    end: int  # of the pictures to submit, for now
    is_whole: bool  # whether every picture from the start of the stream is decoded

    def point_for(self, picture: int) -> int:
        """The random-access point from which what is wanted from this picture on can be decoded."""

    def includes(self, frame: int, origin: int, next_picture: int) -> bool:
        """Whether reading on gives a frame, which needs the point `origin`, as soon as a restart would."""

    def reach(self, frame: int) -> None:
        """This frame is wanted now."""

    def frame_of(self, picture: int) -> int: ...

    def roles(self, first: int, end: int, wanted: int) -> Records:
        """What each of these pictures is to a caller who has come to frame `wanted`; see `Index.roles`."""


class AnyLaterFrame:
    """The frames of a caller who may want any later frame next. If `thorough`, no picture is left out."""

    def __init__(self, index: Index, point: int, thorough: bool) -> None:
        self.index, self.end, self.is_whole = index, 0, thorough and not point
        self._point, self._thorough, self._edition = point, thorough, index.edition
        self._read_ahead_by = 0

    def point_for(self, picture: int) -> int:
        return self._point

    def includes(self, frame: int, origin: int, next_picture: int) -> bool:
        if origin < self._point or self.index.points[origin].number > next_picture:
            return False
        self._end_for(frame)  # reading the index that far may revise it
        return self._edition == self.index.edition

    def reach(self, frame: int) -> None:
        self.end = self._end_for(frame)
        self._read_ahead_by += 2

    def frame_of(self, picture: int) -> int:
        return int(self.index.entries(picture, picture + 1)["frame"][0])

    def roles(self, first: int, end: int, wanted: int) -> Records:
        entries = self.index.entries(first, end)
        roles = ASKED * (entries["frame"] >= wanted) | NEEDED * (entries["is_reference"] | self._thorough)
        return roles * (entries["origin"] >= self._point)  # type: ignore[no-any-return]

    def _end_for(self, frame: int) -> int:
        """One frame reads nothing ahead. A reader that goes on gets ever more overlap."""
        number = int(self.index.numbers(frame))
        return number + len(self.index.entries(number, number + 1 + min(self._read_ahead_by, _MOST_AHEAD)))


class ListedFrames:
    """These rising frames, and no others.

    The pass jumps to later points while earlier pictures are under way.
    """

    is_whole = False

    def __init__(self, index: Index, frames: Sequence[int]) -> None:
        numbers = index.numbers(list(frames))
        self.index, self._asked = index, set(frames)
        self._frames = dict(zip(numbers.tolist(), frames, strict=True))
        numbers.sort()
        origins = index.entries(0, int(numbers[-1]) + 1)["origin"][numbers].tolist()
        # From the last picture back, each with the point from which it and all later ones can be decoded.
        self._stops = list(zip(numbers.tolist()[::-1], itertools.accumulate(origins[::-1], min), strict=True))
        point = self._stops[-1][1]
        self._first, self._roles = index.points[point].number, index.roles(point, numbers)
        self.end = self._first + len(self._roles)

    def point_for(self, picture: int) -> int:
        while self._stops[-1][0] < picture:
            self._stops.pop()
        return int(self._stops[-1][1])

    def includes(self, frame: int, origin: int, next_picture: int) -> bool:
        return frame in self._asked

    def reach(self, frame: int) -> None:
        pass

    def frame_of(self, picture: int) -> int:
        return self._frames[picture]

    def roles(self, first: int, end: int, wanted: int) -> Records:
        return self._roles[first - self._first : end - self._first]


class SeekPass(Pass):
    """Decodes what the wanted frames need. The index takes the place of the output process."""

    def __init__(
        self, source: Source, frames_wanted: WantedFrames, options: Options, feed: Feed, reports: Reports
    ) -> None:
        self.index, self.frames_wanted, self._source, self._wanted = (
            frames_wanted.index,
            frames_wanted,
            source,
            -1,
        )
        self._kept: dict[int, DecodedPicture] = {}  # by number, from the wanted frame on
        point = frames_wanted.point_for(0)
        super().__init__(
            self._batches(point), options, feed, name=source.name, reports=reports, layer=source.layer
        )
        self._metadata = source.display_metadata
        self._resume(point)

    def leads_to(self, frame: int, origin: int) -> bool:
        return frame >= self._wanted and self.frames_wanted.includes(frame, origin, self._next_number)

    def picture(self, frame: int) -> DecodedPicture:
        """The picture of a frame that this pass leads to."""
        self.frames_wanted.reach(frame)
        number, is_next = int(self.index.numbers(frame)), frame == self._wanted + 1
        self._wanted, frame_of = frame, self.frames_wanted.frame_of
        self._kept = {other: picture for other, picture in self._kept.items() if frame_of(other) >= frame}
        while number not in self._kept:
            if (pictures := self.advance()) is None:
                changed = InputError(f"{self._source.name}: has changed since it was opened")
                raise self.headers.failure or changed
            self._kept |= {
                each.about.number: each for each in pictures if frame_of(each.about.number) >= frame
            }
        if not is_next:
            self.reports.pass_over(number)
        return self._kept[number]

    def finish(self) -> None:
        """Report what is wrong after the last frame."""
        while not self.headers.has_ended:
            self.headers.read_untimed()
        self._conclude()

    def _batches(self, point: int) -> Iterator[UnitBatch]:
        start = self.index.points[point]
        return _without_first(self._source.batches(start.position), start.units_before)

    def _resume(self, point: int) -> None:
        start = self.index.points[point]
        if start.checkpoint:
            self.sequencer.resume(start.checkpoint, self.index.lost_starts())
        self._next_number = start.number

    def _wants_more(self) -> bool:
        return self._next_number < self.frames_wanted.end and self._feed.has_room

    def _read(self) -> bool:
        point = self.frames_wanted.point_for(self._next_number)
        if self.index.points[point].number > self.sequencer.state.next_number:
            self._read_from(self._batches(point), self._source.name)
            self._resume(point)
        return super()._read()

    def _select(self, run: CodedPictures) -> Selection:
        first = self._next_number
        roles = self.frames_wanted.roles(
            first, min(first + len(run.table), self.frames_wanted.end), self._wanted
        )
        places = roles.nonzero()[0]
        table = rows_of(run.table, places)
        table["is_shown"] = roles[places] >= ASKED
        return table, [*places.tolist(), len(roles)]

    def _note_submitted(self, table: Records, passed: int) -> None:
        self._next_number += passed


def _without_first(batches: Iterator[UnitBatch], count: int) -> Iterator[UnitBatch]:
    for batch in batches:
        yield batch.after(count) if count else batch
        count = max(count - len(batch), 0)
