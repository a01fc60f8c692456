"""The loop that submits coded pictures and collects decoded ones, and the pass that iterates with it."""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

from hevcl.api.feed import Feed
from hevcl.api.frame import AlphaSource, Frame, Framing
from hevcl.api.luma_hashes import LumaHashes
from hevcl.api.options import Options
from hevcl.container.metadata import NO_CONTAINER, Metadata
from hevcl.container.units import UnitBatch
from hevcl.engine.stream import DecodedPicture
from hevcl.native.process import exit_gate
from hevcl.native.records import Records
from hevcl.sequence.clock import Due
from hevcl.sequence.headers import HeaderPass
from hevcl.sequence.reports import Reports
from hevcl.sequence.sequencer import CodedPictures

# The pictures of a run that are to be decoded, and their places in it. One more place follows: the first
# picture that is held back for later, or else the run's length. The pictures in between are skipped.
Selection = tuple[Records, Sequence[int]]

_MOST_EARLY_BATCHES = 256  # from the parameter sets to the end of the first picture


class Pass:
    """One reading of a stream, whose pictures go through the engine. Whoever made the feed closes it.

    `advance` is the only loop that drives a feed. Iteration, seeking, tiles and alpha differ in what
    they `_read` and `_select` for it.
    """

    def __init__(
        self,
        batches: Iterator[UnitBatch],
        options: Options,
        feed: Feed,
        *,
        name: str = "<stream>",
        metadata: Metadata = NO_CONTAINER,
        reports: Reports | None = None,
        layer: int | None = None,
    ) -> None:
        self._layer = options.layer if layer is None else layer
        self.reports = reports or Reports(options.on_error)
        self._options, self._feed, self._metadata = options, feed, metadata
        self._read_from(batches, name, metadata)

    def _read_from(self, batches: Iterator[UnitBatch], name: str, metadata: Metadata = NO_CONTAINER) -> None:
        """`metadata` is for the clock."""
        self.headers = HeaderPass(
            batches,
            name,
            self.reports,
            metadata=metadata,
            max_pixels=self._options.max_pixels,
            layer=self._layer,
        )
        self.sequencer = self.headers.sequencer
        self._offered: deque[CodedPictures] = deque()  # read, and not yet submitted

    def advance(self) -> list[DecodedPicture] | None:
        """Submit what there is room for, and wait a while for the next pictures. None if none can come."""
        while self._wants_more() and (self._offered or (self._feed.has_room and self._read())):
            if self._offered and not self._submit(self._offered.popleft()):
                break
        return self._feed.collect() if self._feed.is_busy and self._awaits_pictures() else None

    def _submit(self, run: CodedPictures) -> bool:
        """Returns whether all of the run is dealt with. Any rest stays on offer."""
        table, places = self._select(run)
        taken = self._feed.submit(run.with_table(table), self._metadata) if len(table) else 0
        passed = places[taken]
        self._note_submitted(table[:taken], passed)
        if passed < len(run.table):
            self._offered.appendleft(run.with_table(run.table[passed:]))
        return passed == len(run.table)

    def _wants_more(self) -> bool:
        return True

    def _read(self) -> bool:
        """Put more pictures on offer. Returns whether anything was read."""
        self._offered += self.headers.read_untimed()[0]
        return bool(self._offered)

    def _select(self, run: CodedPictures) -> Selection:
        return run.table, range(len(run.table) + 1)

    def _note_submitted(self, table: Records, passed: int) -> None:
        """`passed` counts the skipped pictures too."""

    def _awaits_pictures(self) -> bool:
        return True

    def report(self, picture: DecodedPicture, index: int) -> None:
        """Report the damage up to a picture. Call it before the picture is handed out as this frame."""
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


class SequentialPass(Pass):
    """Decodes every picture, reading ahead, and hands out the frames in output order."""

    index = 0  # of the next frame
    first_wanted = 0  # frames before this one, and their damage, are of no interest
    recorder: Any = None  # is told what the caller's thread does
    luma_hashes: LumaHashes | None = None

    def __init__(
        self,
        batches: Iterator[UnitBatch],
        options: Options,
        feed: Feed,
        find_alpha: Callable[["SequentialPass"], AlphaSource | None] | None = None,
        *,
        name: str = "<stream>",
        metadata: Metadata = NO_CONTAINER,
        reports: Reports | None = None,
        layer: int | None = None,
    ) -> None:
        """`find_alpha` is called once the first picture is known. The units read until then are kept."""
        super().__init__(batches, options, feed, name=name, metadata=metadata, reports=reports, layer=layer)
        self._find_alpha = find_alpha if options.pixels else None
        self.headers.copies = deque(maxlen=_MOST_EARLY_BATCHES) if self._find_alpha else None
        self.headers.faults.ends_pass = self.reports.stops
        self.framing = Framing(options, metadata)
        self._due: deque[Due] = deque()
        self._decoded: dict[int, DecodedPicture] = {}

    def begin_stream(self, metadata: Metadata) -> None:
        """Call when a live source starts a stream."""
        self._metadata, self.framing = metadata, self.framing._replace(metadata=metadata)
        self.headers.clock.begin(metadata)
        self.sequencer.watch_times(None)

    def frames(self) -> Generator[Frame, None, None]:
        """The frames in output order. A live source ends it when none is due, and calls it again."""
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
                    if self.recorder:
                        self.recorder.lap("submit", [number])
        if self.headers.has_ended:
            if self.framing.alpha:
                self.framing.alpha.end_stream()
            self._conclude()

    def _work(self) -> bool:
        """Come nearer to the next frame. False if there is nothing to wait for.

        Input is waited for only when no frame can be finished without it.
        """
        with exit_gate():
            if not (self._awaits_pictures() or self._read(may_wait=True)):
                return False
            if self._awaits_pictures():
                with self._options.placement().in_use():
                    for picture in self.advance() or ():
                        checked = self.luma_hashes.checked(picture) if self.luma_hashes else picture
                        self._decoded[picture.about.number] = checked
        return True

    def _awaits_pictures(self) -> bool:
        return bool(self._due or self._offered)

    def _read(self, may_wait: bool = False) -> bool:
        runs, due = self.headers.read(may_wait=may_wait)
        self._offered += runs
        self._due += due
        if self._find_alpha and self.sequencer.opening:
            early, find, self._find_alpha = self.headers.copies, self._find_alpha, None
            self.framing = self.framing._replace(alpha=find(self))
            if self.headers.copies is early:  # no other pass follows this one
                self.headers.copies = None
        if self.recorder:
            self.recorder.has_read(self.sequencer.state.next_number)
        return bool(runs or due)

    def _note_submitted(self, table: Records, passed: int) -> None:
        if self.luma_hashes:
            self.luma_hashes.expect(table)
        if self.recorder:
            self.recorder.lap("submit", table["number"].tolist())
