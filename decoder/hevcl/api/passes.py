"""What every pass over a stream's pictures has: its headers, its feed, and its reports."""

import math
from collections import deque
from collections.abc import Iterator

from hevcl.api.feed import Feed
from hevcl.api.options import Options
from hevcl.container.metadata import NO_CONTAINER, Metadata
from hevcl.container.units import UnitBatch
from hevcl.engine.stream import DecodedPicture
from hevcl.sequence.headers import HeaderPass
from hevcl.sequence.reports import Reports
from hevcl.sequence.sequencer import CodedPictures


class Pass:
    """What iterating and seeking share. Whoever made the feed closes it."""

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
        self._options, self._feed = options, feed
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

    def _keep_offering(self, taken: int) -> bool:
        """Drop the first pictures that are on offer. Returns whether that was all of their run."""
        run = self._offered.popleft()
        if taken < len(run.table):
            self._offered.appendleft(run._replace(table=run.table[taken:]))
        return taken == len(run.table)

    def report(self, picture: DecodedPicture, index: int) -> None:
        """Call before it is handed out as this frame."""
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
