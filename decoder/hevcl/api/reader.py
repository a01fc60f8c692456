"""Owns all that decodes one input: its passes and its seeker."""

import contextlib
import os
import threading
import weakref
from collections.abc import Generator

from hevcl.api.decoding import Decoding
from hevcl.api.frame import Frame
from hevcl.api.options import Options
from hevcl.api.seeking import Seeker
from hevcl.container.source import Input
from hevcl.errors import BitstreamError, FrameIndexError, UsageError
from hevcl.opencl.selection import start_opencl
from hevcl.sequence.reports import Reports
from hevcl.sequence.track import Track
from hevcl.stages.placement import place

# Freeing what a fork copied would take locks that the parent's threads may have held.
_inherited: list[object] = []


class Reader:
    def __init__(self, source: Input, track: int | None, options: Options) -> None:
        self.track, self.options = Track(source, track), options
        try:
            self.track.check_support()  # starting a device takes a second or more
            self.placement = place(options)
        except BaseException:
            self.track.close()
            raise
        self._closed = False
        self._passes: weakref.WeakSet[Generator[Frame, None, None]] = weakref.WeakSet()
        self._seeker: Seeker | None = None
        self._seeker_lock = threading.RLock()
        self._process = os.getpid()

    def check_open(self) -> None:
        if self._closed:
            raise UsageError(f"{self.track.source.name}: the video is closed")

    def frames(self, start: int = 0, reports: Reports | None = None) -> Generator[Frame, None, None]:
        """A pass of its own, from frame `start` to the end."""
        self._check_usable()
        reports = reports or Reports(self.options.on_error)
        seeks = start and self.track.source.seekable
        frames = self._seek_and_decode(start, reports) if seeks else self._decode(start, reports)
        self._passes.add(frames)
        try:
            for frame in frames:
                yield frame
                del frame
                self.check_open()
        finally:
            frames.close()

    def frame(self, index: int) -> Frame:
        """`index` is within the video, and not negative."""
        self._check_usable()
        with self._seeker_lock:
            self.check_open()
            self._seeker = self._seeker or self._new_seeker(Reports(self.options.on_error))
            try:
                return self._seeker.frame(index)
            except BitstreamError:
                raise
            except BaseException:
                self._close_seeker()
                raise

    def close(self) -> None:
        self._closed = True
        self._notice_fork()
        self.track.close()
        for frames in list(self._passes):
            with contextlib.suppress(ValueError):  # it runs in another thread, which will close it
                frames.close()
        with self._seeker_lock:
            self._close_seeker()

    def no_such_frame(self, index: int, count: int) -> FrameIndexError:
        return FrameIndexError(f"{self.track.source.name}: has no frame {index}, only {count} frames")

    def _decode(self, start: int, reports: Reports) -> Generator[Frame, None, None]:
        source = self.track.source
        decoding = Decoding(
            *self.track.start_pass(),
            self.options,
            self.placement,
            name=source.name,
            metadata=source.metadata,
            reports=reports,
        )
        decoding.first_wanted = start
        if not source.seekable:
            decoding.sequencer.on_opening = self.track.note_opening
        yield from decoding.frames()
        if start and start >= decoding.index:
            raise self.no_such_frame(start, decoding.index)

    def _seek_and_decode(self, start: int, reports: Reports) -> Generator[Frame, None, None]:
        if start >= len(self.track.index()):
            raise self.no_such_frame(start, len(self.track.index()))
        with contextlib.closing(self._new_seeker(reports)) as seeker:
            yield from seeker.frames_from(start)

    def _new_seeker(self, reports: Reports) -> Seeker:
        return Seeker(self.track.source, self.track.index(), self.options, self.placement, reports)

    def _close_seeker(self) -> None:
        seeker, self._seeker = self._seeker, None
        if seeker:
            seeker.close()

    def _check_usable(self) -> None:
        self.check_open()
        self._notice_fork()
        if self.placement.runtime:
            start_opencl()  # explains, if this process is a fork

    def _notice_fork(self) -> None:
        if os.getpid() != self._process:
            _inherited.append((self._seeker, list(self._passes)))
            self._seeker, self._seeker_lock, self._passes = None, threading.RLock(), weakref.WeakSet()
            self._process = os.getpid()
