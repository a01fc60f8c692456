"""Random access: decode from a random-access point, with the index in place of the bumping process."""

from collections.abc import Generator, Iterator

import numpy as np

from hevcl.api.decoding import Pass
from hevcl.api.feed import Feed
from hevcl.api.frame import Frame
from hevcl.api.options import Options
from hevcl.container.source import Source
from hevcl.container.units import UnitBatch
from hevcl.engine.stream import DecodedPicture
from hevcl.errors import InputError
from hevcl.native.process import exit_gate
from hevcl.sequence.index import Index
from hevcl.sequence.reports import Reports


class Seeker:
    """Keeps its place between frames. For one thread at a time. Whoever made the feed closes it."""

    def __init__(self, source: Source, index: Index, options: Options, feed: Feed, reports: Reports) -> None:
        self.source, self.index, self.reports = source, index, reports
        self.options, self.feed = options, feed
        self._replay: _Replay | None = None

    def frame(self, frame: int) -> Frame:
        """After an exception other than a BitstreamError, the seeker is of no more use."""
        index, replay = self.index, self._replay
        origin = index.origins[index.numbers[frame]]
        with exit_gate(), self.options.placement().in_use():
            if not (replay and replay.leads_to(frame, origin)):
                replay = self._restart(origin, thorough=False)
            picture = replay.picture(frame)
            # Concealment copies from pictures that no header names, so the index cannot foresee it.
            step = 0
            while (picture.damage or picture.about.is_damaged) and replay.concealed_otherwise(picture):
                replay = self._restart(max(origin - step, 0), thorough=True)
                picture = replay.picture(frame)
                step = 2 * step or 1
            return replay.hand_out(picture)

    def frames_from(self, first: int) -> Generator[Frame, None, None]:
        """Ends as iteration does: with what is wrong after the last frame."""
        for frame in range(first, len(self.index)):
            yield self.frame(frame)
        if self._replay:
            self._replay.finish()

    def _restart(self, point: int, thorough: bool) -> "_Replay":
        self.feed.restart()
        self.reports.pending.clear()
        self._replay = _Replay(self, point, thorough)
        return self._replay


class _Replay(Pass):
    """A pass from a point. Unless `thorough`, it leaves out the pictures that no wanted frame needs."""

    def __init__(self, seeker: Seeker, point: int, thorough: bool) -> None:
        source, start = seeker.source, seeker.index.points[point]
        super().__init__(
            _without_first(source.batches(start.position), start.units_before),
            seeker.options,
            seeker.feed,
            name=source.name,
            metadata=source.metadata,
            reports=seeker.reports,
        )
        if start.checkpoint:
            self.sequencer.resume(start.checkpoint, seeker.index.lost_starts)
        self._name, self._index = source.name, seeker.index
        self._point, self._thorough = point, thorough
        self._wanted, self._next_number = -1, start.number
        self._read_ahead_by = 0
        self._kept: dict[int, DecodedPicture] = {}  # by frame, from the wanted one on

    def leads_to(self, frame: int, origin: int) -> bool:
        """Whether reading on gives the frame, and no later than a restart would."""
        is_ahead = frame >= self._wanted and origin >= self._point
        return is_ahead and self._index.points[origin].number <= self._next_number

    def picture(self, frame: int) -> DecodedPicture:
        """Of a frame that this pass leads to."""
        number, is_next = self._index.numbers[frame], frame == self._wanted + 1
        self._wanted = frame
        self._kept = {later: picture for later, picture in self._kept.items() if later >= frame}
        # One frame reads nothing ahead. A reader that goes on gets ever more overlap.
        last = number + self._read_ahead_by
        self._read_ahead_by += 2
        while frame not in self._kept:
            while self._next_number <= last and self._submit_through(last):
                pass
            if not (self._feed.stream and self._feed.stream.is_busy):
                raise self.headers.failure or InputError(f"{self._name}: has changed since it was opened")
            for picture in self._feed.collect():
                if (shown_as := self._index.frames[picture.about.number]) >= frame:
                    self._kept[shown_as] = picture
        if not is_next:
            self.reports.pass_over(number)
        return self._kept[frame]

    def concealed_otherwise(self, picture: DecodedPicture) -> bool:
        """Whether a pass over the whole stream might have concealed this picture's damage differently."""
        return bool(picture.about.is_doubtful) and not (self._thorough and not self._point)

    def hand_out(self, picture: DecodedPicture) -> Frame:
        return self._frame(picture, self._wanted, self._index.seconds(self._wanted))

    def finish(self) -> None:
        while not self.headers.has_ended:
            self.headers.read()
        self._conclude()

    def _submit_through(self, last: int) -> bool:
        """Some of the pictures up to this number. Returns whether there may be room for more."""
        index = self._index
        if not self._offered:
            self._offered += self.headers.read()[0]
        if not self._offered or self._next_number >= len(index.frames):
            return False
        run, first = self._offered[0], self._next_number
        span = slice(first, min(first + len(run.table), last + 1, len(index.frames)))
        is_wanted = np.array(index.frames[span]) >= self._wanted
        is_needed = is_wanted | np.array(index.is_reference[span], bool) | self._thorough
        places = np.flatnonzero(is_needed & (np.array(index.origins[span]) >= self._point))
        table = run.table[places]
        table["is_shown"] = is_wanted[places]
        taken = self._feed.submit(run._replace(table=table), self.framing.metadata) if len(table) else 0
        passed = len(is_wanted) if taken == len(table) else int(places[taken])
        self._next_number += passed
        self._keep_offering(passed)
        return taken == len(table)


def _without_first(batches: Iterator[UnitBatch], count: int) -> Iterator[UnitBatch]:
    for batch in batches:
        yield batch.after(count)
        count = max(count - len(batch), 0)
