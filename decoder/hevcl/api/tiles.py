"""A photo that is a grid: its tiles are decoded all at once, and joined on the host."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hevcl.api.feed import Feed, Findings
from hevcl.api.frame import AlphaSource
from hevcl.api.options import Options
from hevcl.api.passes import Pass, Selection
from hevcl.api.reader import Reader
from hevcl.api.seeking import Seeker
from hevcl.engine.stream import DecodedPicture, Lease
from hevcl.errors import BitstreamError, InputError, UnsupportedError
from hevcl.native.helpers import with_helpers
from hevcl.native.memory import caller_memory, page_aligned
from hevcl.native.process import exit_gate
from hevcl.native.records import Records, rows_of
from hevcl.output.planes import host_planes
from hevcl.output.rgb import to_rgb
from hevcl.sequence import display
from hevcl.sequence.photo import TiledPhoto
from hevcl.sequence.reports import Reports
from hevcl.sequence.sequencer import CodedPictures
from hevcl.stages.conversion import RgbOptions, original_of
from hevcl.syntax.active_sets import layout_of
from hevcl.syntax.sps import Sps

_CHUNK_BYTES = 2 << 20


def _shape(sps: Sps) -> object:
    return layout_of(sps).key, sps.crop


class _TilePass(Pass):
    """Decodes a photo's tiles into one frame. What no tile fills is grey."""

    def __init__(self, track: TiledPhoto, options: Options, feed: Feed, reports: Reports) -> None:
        source = track.source
        super().__init__(source.batches(), options, feed, name=source.name, reports=reports, layer=0)
        self._source, self._grid, self._opening = source, track.grid, track.opening()
        self._metadata = source.display_metadata
        self._tile, layout = track.coded_opening().sps, layout_of(self._opening.sps)
        sides = zip(self._grid.size, display.cropped_size(self._tile), strict=True)
        columns, rows = (-(-whole // tile) for whole, tile in sides)
        self._needed = columns * rows  # more than it has, if its tiles are too small to fill it
        rows, columns = min(rows, self._grid.rows), min(columns, self._grid.columns)
        self._unread = {row * self._grid.columns + column for row in range(rows) for column in range(columns)}
        self._opaque = self._unread & self._grid.opaque
        self._needed -= len(self._opaque)
        self._places: dict[int, int] = {}  # by the number of the picture
        self._done: list[DecodedPicture] = []
        allocate = caller_memory(options.allocator) if options.allocator else page_aligned
        self._memory = allocate(layout.nbytes) if options.pixels else None
        self._planes = [] if self._memory is None else layout.views(self._memory)
        self._is_grey = False

    def joined(self) -> DecodedPicture:
        self._feed.restart()
        while (tiles := self.advance()) is not None:
            self._place(tiles)
        self._source.check_open()
        if isinstance(failure := self.headers.failure, InputError) or not self._done:
            raise failure or InputError(f"{self._source.name}: has no tile that can be decoded")
        first, damage = self._done[0], next(filter(None, (tile.damage for tile in self._done)), None)
        if missing := self._needed - len(self._done):
            damage = BitstreamError(
                f"{missing} of its {self._needed} tiles are missing, or are not like the first"
            )
        if self._memory is not None:
            self._memory.flags.writeable = False
        has_hash = all(tile.detail and tile.detail.has_hash for tile in self._done)
        about = first.about._replace(number=self.sequencer.state.next_number)
        return DecodedPicture(
            about, self._opening.sps, first.hints, self._memory, damage, Findings(None, has_hash)
        )

    def _select(self, run: CodedPictures) -> Selection:
        """The first picture of each place, if it is like the first of all."""
        places: dict[int, int] = {}
        for at, place in enumerate(run.table["packet"].tolist()):
            if place in self._unread and _shape(run.sps) == _shape(self._tile):
                places.setdefault(place, at)
        table = rows_of(run.table, list(places.values()))
        table["is_shown"], table["follows_another"] = 1, 0  # another tile is nothing to conceal with
        return table, [*places.values(), len(run.table)]

    def _note_submitted(self, table: Records, passed: int) -> None:
        self._places |= dict(table[["number", "packet"]].tolist())
        self._unread.difference_update(table["packet"].tolist())

    def _awaits_pictures(self) -> bool:
        if not self._is_grey:  # while the first tiles are decoded
            self._fill_with_grey()
        return True

    def _place(self, tiles: list[DecodedPicture]) -> None:
        for tile in tiles:
            row, column = divmod(self._places[tile.about.number], self._grid.columns)
            parts = host_planes(tile.samples, tile.sps) if self._planes else ()
            for whole, part in zip(self._planes, parts, strict=True):
                height, width = part.shape
                area = whole[row * height :, column * width :][:height, :width]
                area[...] = part[: area.shape[0], : area.shape[1]]
            self._done.append(tile._replace(samples=None))

    def _fill_with_grey(self) -> None:
        """On several threads, since the first touch of new memory takes longer than copying the tiles."""
        luma, chroma = display.bit_depths(self._tile)
        chunks = [
            (chunk, 1 << (chroma if index else luma) - 1)
            for index, plane in enumerate(self._planes)
            for chunk in np.array_split(plane, 1 + plane.nbytes // _CHUNK_BYTES)
        ]
        hands = min(
            self._options.settings.threads, 1 + sum(plane.nbytes for plane in self._planes) // _CHUNK_BYTES
        )
        with_helpers([lambda chunk: chunk[0].fill(chunk[1])] * hands, chunks)
        width, height = display.cropped_size(self._tile)
        for place in self._opaque if self._planes else ():
            row, column = divmod(place, self._grid.columns)
            self._planes[0][row * height :, column * width :][:height, :width] = (1 << luma) - 1
        self._is_grey = True


class _TileSeeker(Seeker):
    def __init__(
        self, track: TiledPhoto, options: Options, feed: Feed, reports: Reports, alpha: AlphaSource | None
    ) -> None:
        super().__init__(track.source, track.frame_list(), options, feed, reports, alpha)
        self._track = track

    def pictures(self, frames: Sequence[int], reads_on: bool = False) -> Iterator[tuple[int, DecodedPicture]]:
        if not frames:
            return
        options, is_on_host = self.options.for_planes("host"), self.options.output == "host"
        with exit_gate(), options.placement().in_use(), contextlib.ExitStack() as stack:
            feed = (
                self.feed
                if is_on_host
                else stack.enter_context(contextlib.closing(self.feed.add_companion(options)))
            )
            self.reports.pending.clear()
            joining = _TilePass(self._track, options, feed, self.reports)
            picture = joining.joined()
            picture = picture if is_on_host else picture._replace(samples=self._as_output(picture))
        joining.report(picture, 0)
        yield 0, picture

    def _as_output(self, picture: DecodedPicture) -> Any:
        """What the engine would have given."""
        placement = self.options.placement()
        if self.options.output == "device" and placement.transfer:
            return Lease(placement.transfer.uploaded(picture.samples))
        if not placement.runtime:
            return picture.samples
        original = original_of(picture.sps, picture.hints, self.source.display_metadata)
        rgb = to_rgb(
            host_planes(picture.samples, picture.sps), original, RgbOptions(), self.options.settings.threads
        )
        return rgb.data.toreadonly()


class TiledPhotoReader(Reader):
    """The reader of a photo that is made of tiles.

    Its one frame is fetched by the seeker that joins tiles, also in iteration.
    """

    track: TiledPhoto

    def check_support(self) -> None:
        self.track.check_support()
        if self.options.side_data:
            name = self.track.source.name
            raise UnsupportedError(f"{name}: side data of a photo made of tiles is not supported")

    def new_seeker(self, options: Options, feed: Feed, reports: Reports) -> Seeker:
        return _TileSeeker(self.track, options, feed, reports, self._find_alpha())

    def options_for_batch(self, options: Options, to: str) -> Options:
        return options.for_batch(to, is_joined=True)

    def _seeks_to(self, start: int) -> bool:
        return True
