"""A frame's alpha comes from a pass of its own over another layer, so no fault of it harms the colours."""

import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol

from hevcl.api.frame import Frame, Framing
from hevcl.api.options import OpenOptions, Options
from hevcl.api.passes import Pass, Selection
from hevcl.container.byte_input import ByteInput
from hevcl.container.metadata import NO_CONTAINER
from hevcl.container.units import UnitBatch
from hevcl.engine.stream import DecodedPicture
from hevcl.errors import DecodeWarning, DeviceError, Error
from hevcl.native.process import PerProcess, exit_gate
from hevcl.sequence.layers import Layer, alpha_of
from hevcl.sequence.reports import Reports
from hevcl.sequence.sequencer import CodedPictures

_MOST_WAITING = 40  # pictures, whose frames were lost or are yet to come


def _give_up(error: Error, options: Options) -> None:
    if options.on_error == "stop" or isinstance(error, DeviceError) or error.__cause__:
        raise error
    warnings.warn(f"the alpha cannot be decoded: {error}", DecodeWarning, stacklevel=1)


class _Reader(Protocol):
    def frame_beside(self, base_offset: int, guess: int) -> Frame | None: ...
    def close(self) -> None: ...


class FileAlpha:
    """The alpha of a file. It opens the file a second time when first asked, and again after a `close`."""

    def __init__(
        self,
        layer: Layer,
        options: OpenOptions,
        input_again: Callable[[], ByteInput],
        open_reader: Callable[[ByteInput, OpenOptions], _Reader],
    ) -> None:
        self.is_premultiplied, self._options = layer.premultiplied, options.for_alpha(layer.index)
        self._input_again, self._open_reader = input_again, open_reader
        self._reader: _Reader | None = None
        self._lock = PerProcess(threading.Lock)

    def for_frame(self, index: int, base_offset: int) -> Callable[[], Frame | None]:
        return partial(self._frame, index, base_offset)

    def end_stream(self) -> None:
        pass

    def close(self) -> None:
        reader, self._reader = self._reader, None
        if reader:
            reader.close()

    def _frame(self, index: int, base_offset: int) -> Frame | None:
        with self._lock():
            data = None if self._reader else self._input_again()
            try:
                reader = self._reader = self._open_reader(data, self._options) if data else self._reader
                return reader.frame_beside(base_offset, index) if reader else None
            except Error as error:
                _give_up(error, self._options)
                return None


class LiveAlpha(Pass):
    """A pipe's data does not come again, so each frame's alpha is decoded along with it."""

    def __init__(self, layer: Layer, colours: Pass) -> None:
        options, leader = colours._options.for_alpha(layer.index), colours.headers
        self._copies = leader.copies = deque(leader.copies or ())
        super().__init__(iter(()), options, colours._feed.add_companion(options))
        self._last_wanted = 0  # a base offset
        self.headers.faults.reports, self.headers.expects_more = None, True
        self.is_premultiplied, self._leader = layer.premultiplied, leader
        self._decoded: dict[int, DecodedPicture] = {}  # by base offset
        self._latest: DecodedPicture | None = None

    def for_frame(self, index: int, base_offset: int) -> Callable[[], Frame | None]:
        try:
            with exit_gate(), self._options.placement().in_use():
                self._last_wanted = base_offset
                while base_offset not in self._decoded and (pictures := self.advance()) is not None:
                    self._decoded |= {picture.about.base_offset: picture for picture in pictures}
                    self._decoded = dict(list(self._decoded.items())[-_MOST_WAITING:])
        except Error as error:
            self.headers.failure, self.headers.has_ended = error, True
            self._offered.clear()
            self._feed.restart()
        self._latest = self._decoded.pop(base_offset, None if self.headers.has_ended else self._latest)
        return partial(_frame_of, self._latest, self.headers.failure, index, self._options, self.reports)

    def end_stream(self) -> None:
        self.headers.batches = self._batches()
        while not self.headers.has_ended and self.headers.read_untimed()[0]:
            pass
        self._offered.clear()
        self._decoded, self._latest = {}, None

    def _batches(self) -> Iterator[UnitBatch]:
        while self._copies:
            yield self._copies.popleft()
        if not self._leader.sequencer.state.is_open:
            self.sequencer.end_picture()

    def _read(self) -> bool:
        if self.headers.has_ended:
            self._copies.clear()
            return False
        self.headers.batches = self._batches()
        return super()._read()

    def _select(self, run: CodedPictures) -> Selection:
        count = int((run.table["base_offset"] <= self._last_wanted).cumprod().sum())
        return run.table[:count], range(count + 1)


def live_alpha(colours: Pass) -> LiveAlpha | None:
    """The alpha for a pass over a pipe or a live source that has met its first picture.

    None if there is no alpha.
    """
    assert colours.sequencer.opening
    layer = alpha_of(colours.sequencer.opening.layers(), colours.sequencer.layer)
    return LiveAlpha(layer, colours) if layer else None


def _frame_of(
    picture: DecodedPicture | None, failure: Error | None, index: int, options: Options, reports: Reports
) -> Frame | None:
    if picture is None:
        if failure:
            _give_up(failure, options)
        return None
    if picture.damage:
        reports.frame(picture.damage, index)
    return Frame(picture, index, None, Framing(options, NO_CONTAINER))
