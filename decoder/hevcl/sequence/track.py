"""An open input, and what its headers tell. Nothing here needs OpenCL."""

import itertools
from collections.abc import Iterator
from fractions import Fraction

from hevcl.container.source import Input, Unit, open_source
from hevcl.errors import BitstreamError, Error, InputError, NotSeekableError, UnsupportedError
from hevcl.limits import MAX_SLICE_SEGMENTS
from hevcl.sequence.display import frame_rate
from hevcl.sequence.index import Index
from hevcl.sequence.intake import Intake
from hevcl.sequence.sequencer import Opening
from hevcl.sequence.stream_info import VideoInfo, describe


class Track:
    def __init__(self, source: Input, track: int | None) -> None:
        self.source = open_source(source, track=track)
        self._opening: Opening | None = None
        self._index: Index | None = None
        self._info: VideoInfo | None = None
        self._put_back: tuple[Iterator[Unit], list[BitstreamError]] | None = None

    def start_pass(self) -> tuple[Iterator[Unit], list[BitstreamError]]:
        """The units from the start, and the list that their faults are appended to."""
        put_back, self._put_back = self._put_back, None
        faults: list[BitstreamError] = []
        return put_back or (self.source.units(faults=faults), faults)

    def check_support(self) -> None:
        """Refuse a file whose first picture cannot be decoded here. A pipe is not waited for."""
        if self.source.seekable:
            units = itertools.islice(self.source.units(faults=[]), 2 * MAX_SLICE_SEGMENTS)
            intake = Intake(units, [], self.source.name)
            if not intake.has_picture() and isinstance(intake.failure, UnsupportedError):
                raise intake.failure

    def index(self) -> Index:
        if not self.source.seekable:
            raise NotSeekableError(f"{self.source.name}: a pipe has no length, and can only be iterated")
        if self._index is None:
            self._index = Index(self.source)
        return self._index

    def info(self) -> VideoInfo:
        if self._info is None:
            opening = self._opening or self._read_opening()
            self._info = describe(
                opening, self.source.metadata, self.index() if self.source.seekable else None
            )
        return self._info

    def frame_rate(self) -> Fraction | None:
        """As in `info`, without its pass over the whole file."""
        return frame_rate((self._opening or self._read_opening()).sps, self.source.metadata)

    def note_opening(self, opening: Opening) -> None:
        """For the pass over a pipe, which no other can follow."""
        self._opening = opening

    def close(self) -> None:
        self._put_back = None
        self.source.close()

    def _read_opening(self) -> Opening:
        """Read the first picture. What that takes from a pipe is put back."""
        units, faults = self.start_pass()
        if not self.source.seekable:
            units, again = itertools.tee(units)
        intake = Intake(units, [], self.source.name)
        intake.next_picture()
        if not self.source.seekable:
            self._put_back = _then_raise(again, intake.failure if intake.ended else None), faults
        self._opening = intake.sequencer.opening
        if self._opening is None:
            raise intake.failure or InputError(f"{self.source.name}: has no picture that can be decoded")
        return self._opening


def _then_raise(units: Iterator[Unit], failure: Error | None) -> Iterator[Unit]:
    yield from units
    if failure:
        raise failure
