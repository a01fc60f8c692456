"""Owns all that decodes one input: its passes and its seeker."""

import contextlib
import threading
import weakref
from collections.abc import Generator, Iterator
from typing import TypeVar

from hevcl.api.decoding import Decoding
from hevcl.api.feed import Feed
from hevcl.api.frame import Frame
from hevcl.api.options import OpenOptions
from hevcl.api.seeking import Seeker
from hevcl.container.byte_input import Input
from hevcl.errors import BitstreamError, FrameIndexError, UsageError
from hevcl.native.process import PerProcess, exit_gate
from hevcl.sequence.index import Index
from hevcl.sequence.reports import Reports
from hevcl.sequence.stream_info import VideoInfo
from hevcl.sequence.track import Track

Member = TypeVar("Member")


def _members(weak: "weakref.WeakSet[Member]") -> list[Member]:
    """Iterating would fail if another thread added one meanwhile."""
    references = weak.data.copy()  # type: ignore[attr-defined]
    return [member for reference in references if (member := reference()) is not None]


class _Work:
    """What one process does with a reader. A fork starts afresh."""

    def __init__(self) -> None:
        self.feeds: weakref.WeakSet[Feed] = weakref.WeakSet()
        self.passes: weakref.WeakSet[Generator[Frame, None, None]] = weakref.WeakSet()
        self.seeker: Seeker | None = None  # absent while it is in use, so that an exception drops it
        self.seeker_lock = threading.RLock()


class Reader:
    """Any thread may use it, and any may close it: those that are reading then get a UsageError."""

    def __init__(self, source: Input, options: OpenOptions) -> None:
        self.options, self._closed, self._work = options, False, PerProcess(_Work)
        with exit_gate():
            self.track = Track(source, options.track, options.max_pixels)
            try:
                self.track.check_support()  # starting a device takes a second or more
                options.check_machine()
            except BaseException:
                self.track.close()
                raise

    def check_open(self) -> None:
        if self._closed:
            raise UsageError(f"{self.track.source.name}: the video is closed") from None

    def index(self) -> Index:
        with exit_gate(), self._while_open():
            return self.track.index()

    def info(self) -> VideoInfo:
        with exit_gate(), self._while_open():
            return self.track.info()

    def frames(self, start: int = 0, reports: Reports | None = None) -> Generator[Frame, None, None]:
        """A pass of its own, from frame `start` to the end."""
        reports = reports or Reports(self.options.on_error)
        with self._while_open(), contextlib.closing(self._new_feed()) as feed:
            seeks = start and self.track.source.seekable
            decoded = (self._seek_and_decode if seeks else self._decode)(start, feed, reports)
            self._work().passes.add(decoded)
            for frame in decoded:
                self.check_open()
                frames = [frame]
                del frame
                yield frames.pop()  # so that only the caller holds it

    def frame(self, index: int) -> Frame:
        """`index` is within the video, and not negative."""
        work = self._work()
        with self._while_open(), work.seeker_lock:
            seeker, work.seeker = work.seeker, None
            seeker = seeker or self._new_seeker(self._new_feed(), Reports(self.options.on_error))
            try:
                frame = seeker.frame(index)
            except BitstreamError:
                work.seeker = seeker
                raise
            except BaseException:
                seeker.feed.close()
                raise
            work.seeker = None if self._closed else seeker
            return frame

    def close(self) -> None:
        self._closed, work = True, self._work()
        self.track.close()
        for feed in _members(work.feeds):
            feed.close()
        for decoded in _members(work.passes):  # a suspended one holds pictures
            with contextlib.suppress(ValueError):  # one that is running ends by itself
                decoded.close()
        work.seeker = None

    def no_such_frame(self, index: int, count: int) -> FrameIndexError:
        return FrameIndexError(f"{self.track.source.name}: has no frame {index}, only {count} frames")

    @contextlib.contextmanager
    def _while_open(self) -> Iterator[None]:
        """Closing pulls the input and the memory from under a reader. Whatever comes of that, this is why."""
        self.check_open()
        try:
            yield
        except Exception:
            self.check_open()
            raise
        self.check_open()

    def _new_feed(self) -> Feed:
        self._work().feeds.add(feed := Feed(self.options))
        self.check_open()
        return feed

    def _decode(self, start: int, feed: Feed, reports: Reports) -> Generator[Frame, None, None]:
        source = self.track.source
        with exit_gate():
            batches = self.track.start_pass()
        decoding = Decoding(
            batches, self.options, feed, name=source.name, metadata=source.metadata, reports=reports
        )
        decoding.first_wanted = start
        if not source.seekable:
            decoding.sequencer.on_opening = self.track.note_opening
        yield from decoding.frames()
        if start and start >= decoding.index:
            raise self.no_such_frame(start, decoding.index)

    def _seek_and_decode(self, start: int, feed: Feed, reports: Reports) -> Generator[Frame, None, None]:
        if start >= len(self.index()):
            raise self.no_such_frame(start, len(self.index()))
        return self._new_seeker(feed, reports).frames_from(start)

    def _new_seeker(self, feed: Feed, reports: Reports) -> Seeker:
        return Seeker(self.track.source, self.index(), self.options, feed, reports)
