"""An open input, and what its headers tell. Nothing here needs OpenCL."""

from collections.abc import Iterator
from fractions import Fraction

from hevcl.container.byte_input import READ_FAILURES
from hevcl.container.prefetch import Prefetcher
from hevcl.container.source import Source
from hevcl.container.units import UnitBatch
from hevcl.errors import Error, InputError, NotSeekableError, UnsupportedError
from hevcl.limits import MAX_SLICE_SEGMENTS
from hevcl.sequence.frame_list import FrameList
from hevcl.sequence.headers import HeaderPass
from hevcl.sequence.index import Index
from hevcl.sequence.layers import Layer
from hevcl.sequence.sequencer import Opening
from hevcl.sequence.stream_info import VideoInfo, describe
from hevcl.sequence.table_index import TableIndex


class Track:
    """A video's source, with its first picture, its layers and its index. Get one from `open_track`."""

    def __init__(self, source: Source, max_pixels: int | None, is_approximate: bool) -> None:
        self.source, self._max_pixels = source, max_pixels
        self._opening: Opening | None = None
        self._index, self._table_index = Index(self.source, max_pixels), None
        if is_approximate and self.source.table:
            by_table = TableIndex(self.source, self.source.table, self._index, max_pixels)
            self._table_index = by_table if by_table.is_usable else None
        self._info: VideoInfo | None = None
        self._unread: list[Iterator[UnitBatch]] = []  # a pipe's, if only `info` has looked at it

    def start_pass(self) -> Iterator[UnitBatch]:
        return self._unread.pop() if self._unread else self.source.batches()

    def check_support(self) -> None:
        """Refuse a file whose first picture cannot be decoded here. A pipe is not waited for."""
        failure: Error | None = None
        if self.source.layer and self.source.seekable:
            self.opening()
        elif self.source.table:  # its index starts as cheaply, and is mostly wanted
            try:
                self._index.entries(0, 1)
                self._opening = self._index.opening
            except (InputError, UnsupportedError) as error:
                failure = error
        elif self.source.seekable:
            headers = self._first_picture(_at_most(self.source.batches(), 2 * MAX_SLICE_SEGMENTS))
            self._opening = headers.sequencer.opening
            if isinstance(headers.failure, InputError) or not headers.sequencer.state.next_number:
                failure = headers.failure
        # A file's own exception may not come again.
        if failure and (
            isinstance(failure, UnsupportedError) or isinstance(failure.__cause__, READ_FAILURES)
        ):
            raise failure

    def index(self) -> Index:
        if not self.source.seekable:
            raise NotSeekableError(f"{self.source.name}: a pipe has no length, and can only be iterated")
        return self._index

    def frame_list(self) -> FrameList:
        """The frames, found by the seek mode."""
        return self.index() if self._table_index is None else self._table_index

    def opening(self) -> Opening:
        """The headers of the first frame."""
        return self.coded_opening()

    def coded_opening(self) -> Opening:
        """The headers of the first picture, which may be a tile."""
        return self._opening or self._index.opening or self._read_opening()

    def layers(self) -> tuple[Layer, ...]:
        return self.opening().layers()

    def frame_of(self, picture: int) -> int | None:
        """The frame that shows a picture, if any does."""
        frame = int(self._index.entries(picture, picture + 1)["frame"][0])
        return frame if frame >= 0 else None

    def pictures_to_decode(self, frames: float) -> float:
        """About how many, for a request of so many frames."""
        return min(frames, self.source.estimated_pictures[0])

    def frame_beside(self, base_offset: int, guess: int) -> int | None:
        """The frame that goes with one of another layer."""
        return self._index.frame_beside(base_offset, guess)

    def info(self) -> VideoInfo:
        if self._info is None:
            self._info = describe(
                self.opening(),
                self.layers(),
                self.source.metadata,
                self.frame_list() if self.source.seekable else None,
            )
        return self._info

    def frame_rate(self) -> Fraction | None:
        """The frame rate, as in `info`. A bare stream needs no pass over the whole file for it."""
        if self.source.metadata.has_timestamps:
            return self.info().frame_rate
        return self.opening().sps.vui.frame_rate

    def note_opening(self, opening: Opening) -> None:
        """Keep the first picture's headers. It spares a second reading, which a pipe does not allow."""
        self._opening = self._opening or opening

    def pause(self) -> None:
        """Free the buffers of unfinished indexes. What they know stays."""
        self._index.pause()
        if self._table_index is not None:
            self._table_index.pause()

    def close(self) -> None:
        self._unread.clear()
        self.pause()
        self.source.close()

    def _first_picture(self, batches: Iterator[UnitBatch]) -> HeaderPass:
        headers = HeaderPass(
            batches, self.source.name, max_pixels=self._max_pixels, most_pictures=1, layer=self.source.layer
        )
        while not (headers.has_ended or headers.sequencer.opening):
            headers.read_untimed()
        return headers

    def _read_opening(self) -> Opening:
        """Read the first picture. What that takes from a pipe is put back."""
        batches, taken = self.start_pass(), list[UnitBatch]()
        try:
            headers = self._first_picture(_noting(batches, taken))
        finally:
            if isinstance(batches, Prefetcher):
                batches.put_back(taken)
                self._unread.append(batches)
        self._opening = headers.sequencer.opening
        if self._opening is None:
            raise headers.failure or InputError(f"{self.source.name}: has no picture that can be decoded")
        return self._opening


def _at_most(batches: Iterator[UnitBatch], units: int) -> Iterator[UnitBatch]:
    for batch in batches:
        yield batch
        if (units := units - len(batch)) <= 0:
            return


def _noting(batches: Iterator[UnitBatch], taken: list[UnitBatch]) -> Iterator[UnitBatch]:
    for batch in batches:
        taken.append(batch)
        yield batch
