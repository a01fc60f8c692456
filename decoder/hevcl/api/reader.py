"""Owns all that decodes one input: its passes and its seeker."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import TypeVar

from hevcl.api.alpha import FileAlpha, live_alpha
from hevcl.api.feed import Feed
from hevcl.api.frame import Frame
from hevcl.api.idle import IdleSeeker
from hevcl.api.options import OpenOptions, Options
from hevcl.api.passes import SequentialPass
from hevcl.api.seeking import Seeker
from hevcl.container.byte_input import ByteInput
from hevcl.engine.threads import see_off_dropped_streams
from hevcl.errors import BitstreamError, FrameIndexError, UsageError
from hevcl.native.process import PerProcess, exit_gate
from hevcl.native.weak import WeakMembers
from hevcl.sequence.frame_list import FrameList
from hevcl.sequence.layers import alpha_of
from hevcl.sequence.reports import Reports
from hevcl.sequence.stream_info import VideoInfo
from hevcl.sequence.track import Track

Answer = TypeVar("Answer")
LEAD_IN = 16  # pictures that a frame takes to reach, by a guess


def pictures_for(frames: Sequence[int]) -> int:
    """About how many are decoded for these."""
    return min(max(frames) - min(frames) + LEAD_IN, LEAD_IN * len(frames)) if frames else 0


class _Work:
    """What one process does with a reader. A fork starts afresh."""

    def __init__(self) -> None:
        self.feeds, self.passes = WeakMembers[Feed](), WeakMembers[Generator[Frame, None, None]]()
        self.seekers: dict[int, IdleSeeker] = {}  # by the id of their options
        self.seeker_lock = threading.RLock()


class Reader:
    """An open input with its passes and its seeker. Get one from `open_reader`.

    Any thread may use it, and any may close it: those that are reading then get a UsageError.
    """

    def __init__(
        self, track: Track, options: OpenOptions, open_again: Callable[[ByteInput, OpenOptions], "Reader"]
    ) -> None:
        """`open_again` opens the same file for its alpha."""
        self.track, self.options, self._open_again = track, options, open_again
        self._closed, self._work = False, PerProcess(_Work)
        self._alpha: FileAlpha | None = None

    def check_support(self) -> None:
        self.track.check_support()

    def check_open(self) -> None:
        if self._closed:
            raise UsageError(f"{self.track.source.name}: the video is closed") from None

    def ask(self, question: Callable[[FrameList], Answer]) -> Answer:
        with exit_gate(), self._while_open():
            return question(self.track.frame_list())

    def info(self) -> VideoInfo:
        with exit_gate(), self._while_open():
            return self.track.info()

    def options_for(self, pictures: float, converted: int = 0) -> OpenOptions:
        """The options, with the placement for a request that decodes about so many; see `for_job`."""
        if self.options.awaits_choice:
            self.check_open()
            if (options := self.options.for_job(self.track, pictures, converted)) is not self.options:
                self.options, self._work().seekers = options, {}
        return self.options

    def placed_options(self) -> OpenOptions:
        """The options of the latest request, or before any, of a pass over the whole."""
        return self.options if self.options.chosen or self._closed else self.options_for(math.inf)

    def frames(
        self, start: int = 0, reports: Reports | None = None, expected: float = math.inf
    ) -> Generator[Frame, None, None]:
        """A pass of its own, from frame `start` to the end. The caller may stop after the `expected` frames.

        Dropping it must run no Python, which would swallow a Ctrl-C. The engine then closes its stream.
        """
        options, began = self.options_for(expected + LEAD_IN * bool(start)), time.monotonic()
        reports, feed = reports or Reports(options.on_error), self._new_feed(options)
        try:
            decoded = (self._seek_and_decode if self._seeks_to(start) else self._decode)(start, feed, reports)
            self._work().passes.add(decoded)
            for frame in decoded:
                self.check_open()
                frames = [frame]
                del frame
                yield frames.pop()  # so that only the caller holds it
        except GeneratorExit:
            raise
        except BaseException as error:
            feed.close()
            if isinstance(error, Exception):
                self.check_open()
            raise
        feed.close()
        self.check_open()
        if options.chosen:
            options.chosen.add_time(time.monotonic() - began)
            options.chosen.end_job()

    def fetch(self, indices: Sequence[int], reads_on: bool = False) -> list[Frame]:
        """The indices rise, are within the video, and are not negative."""
        return self.with_seeker(
            self.options_for(pictures_for(indices)), lambda seeker: seeker.frames(indices, reads_on)
        )

    def frame_beside(self, base_offset: int, guess: int) -> Frame | None:
        """The one that goes with a frame of another layer."""
        own = self.ask(lambda _: self.track.frame_beside(base_offset, guess))
        return None if own is None else self.fetch([own], reads_on=True)[0]

    def with_seeker(self, options: Options, use: Callable[[Seeker], Answer]) -> Answer:
        work, began = self._work(), time.monotonic()
        with self._while_open(), work.seeker_lock:
            idle = work.seekers.setdefault(id(options), IdleSeeker(self.track))
            seeker = idle.take()  # so that an exception drops it
            seeker = seeker or self.new_seeker(options, self._new_feed(options), Reports(options.on_error))
            try:
                answer = use(seeker)
            except BitstreamError:
                idle.put(seeker)
                raise
            except BaseException:
                seeker.feed.close()
                raise
            if not self._closed:
                idle.put(seeker)
            if options.chosen:
                options.chosen.add_time(time.monotonic() - began)
            return answer

    def new_seeker(self, options: Options, feed: Feed, reports: Reports) -> Seeker:
        return Seeker(self.track.source, self.track.frame_list(), options, feed, reports, self._find_alpha())

    def options_for_batch(self, options: Options, to: str) -> Options:
        return options.for_batch(to)

    def close(self) -> None:
        self._closed, work = True, self._work()
        self.track.close()
        if self._alpha:
            self._alpha.close()
        for feed in work.feeds:
            feed.close()
        for decoded in work.passes:  # a suspended one holds pictures
            with contextlib.suppress(ValueError):  # one that is running ends by itself
                decoded.close()
        work.seekers.clear()
        see_off_dropped_streams()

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

    def _seeks_to(self, start: int) -> bool:
        return start > 0 and self.track.source.seekable

    def _find_alpha(self) -> FileAlpha | None:
        with exit_gate():
            layer = alpha_of(self.track.layers(), self.options.layer) if self.options.pixels else None
        if layer and self._alpha is None:
            self._alpha = FileAlpha(layer, self.options, self.track.source.input_again, self._open_again)
        return self._alpha

    def _new_feed(self, options: Options) -> Feed:
        self._work().feeds.add(feed := Feed(options))
        self.check_open()
        return feed

    def _decode(self, start: int, feed: Feed, reports: Reports) -> Generator[Frame, None, None]:
        source = self.track.source
        with exit_gate():
            metadata, batches = source.metadata, self.track.start_pass()
        decoding = SequentialPass(
            batches,
            feed.options,
            feed,
            (lambda _: self._find_alpha()) if source.seekable else live_alpha,
            name=source.name,
            metadata=metadata,
            reports=reports,
            layer=source.layer,
        )
        decoding.first_wanted, decoding.sequencer.on_opening = start, self.track.note_opening
        yield from decoding.frames()
        if start and start >= decoding.index:
            raise self.no_such_frame(start, decoding.index)

    def _seek_and_decode(self, start: int, feed: Feed, reports: Reports) -> Generator[Frame, None, None]:
        if not self.ask(lambda frames: frames.has(start)):
            raise self.no_such_frame(start, self.ask(len))
        return self.new_seeker(feed.options, feed, reports).frames_from(start)
