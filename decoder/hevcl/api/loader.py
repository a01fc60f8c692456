"""Batches of many videos, with several clips in flight on the shared engine."""

import _thread
import contextlib
import queue
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy.typing as npt

from hevcl.api.batch import Frames, make_batch, options_for
from hevcl.api.feed import Feed
from hevcl.api.keys import indices_for
from hevcl.api.opening import open_reader
from hevcl.api.options import OpenOptions, Options
from hevcl.api.reader import Reader, pictures_for
from hevcl.api.video import Video
from hevcl.container.byte_input import Input, name_of
from hevcl.errors import Error, UsageError
from hevcl.native.memory_at_hand import memory_at_hand
from hevcl.native.process import Origin, exit_gate, usable_cores
from hevcl.native.uninterrupted import load
from hevcl.output.rgb import Crop, checked_rgb_options
from hevcl.sequence.reports import Reports
from hevcl.syntax.active_sets import layout_of

if TYPE_CHECKING:
    from hevcl.api.choosing import Chosen

_Wanted = Frames | Callable[[Video], Frames]
Clip = tuple[Input | Video, _Wanted] | tuple[Input | Video, _Wanted, Mapping[str, Any]]

_MOST_THREADS = 16
_MOST_CHOICES = 1024
_LOOK_SECONDS = 0.1
MOST_BYTES_AHEAD = 4 << 30  # of all clips in flight
_FRAMES_A_CLIP = 32  # that decoding one holds, with its references and scratch memory


class _Job:
    """One clip that a thread decodes. It has a batch or a failure before `done` is released."""

    def __init__(self, clip: Any, failure: BaseException | None = None) -> None:
        self.clip, self.failure, self.done, self.nbytes = clip, failure, threading.Lock(), 0
        self.batch: Any = None
        self.done.acquire()


class _ClipDecoding:
    """The threads' work and shared state. They do not refer to the iterator, so dropping that ends them."""

    def __init__(self, options: OpenOptions, keywords: dict[str, Any], to: str) -> None:
        self.jobs: queue.SimpleQueue[object] = queue.SimpleQueue()  # anything but a job ends the work
        self.is_closed = False
        self._options, self._keywords, self._to = options, keywords, to
        # A stream's memory and kernels cost more to make than a small clip does to decode.
        self._idle: list[Feed] = []
        self._feeds: list[Feed] = []
        self._by_thread, self._by_offload = dict[object, OpenOptions](), dict[object, OpenOptions]()
        self._began = time.monotonic()
        self._lock, self._closing = threading.Lock(), threading.RLock()

    def work(self, owner: "weakref.ref[Batches]") -> None:
        while isinstance(job := self.jobs.get(), _Job):
            try:
                if self.is_closed or owner() is None:
                    raise UsageError("the batches are closed")
                job.batch = self._batch(job)
            except BaseException as error:
                job.failure = error
            job.clip = None
            job.done.release()
            del job
        self.close()

    def close(self) -> None:
        self.is_closed = True
        self.jobs.put(None)
        with self._closing:  # so that whoever closes returns only when all is freed
            for feed in self._feeds[:]:
                feed.close()
            self._feeds.clear()

    def _batch(self, job: _Job) -> Any:
        try:
            parts = tuple(job.clip)
            source, frames, own = (*parts, {}) if len(parts) == 2 else parts
            keywords = self._keywords | dict(own)
        except (TypeError, ValueError):
            raise UsageError(
                f"a clip must be a source, its frames and perhaps a dict of keywords, not {job.clip!r:.80}"
            ) from None
        is_open = isinstance(source, Video)
        with (
            _naming(source._reader.track.source.name if is_open else name_of(source)),
            contextlib.ExitStack() as stack,
        ):
            if unknown := keywords.keys() - self._keywords.keys():
                raise UsageError(
                    f"a clip's own keywords are {', '.join(self._keywords)}; not {unknown.pop()!r}"
                )
            rgb_options = checked_rgb_options(**keywords)
            video = source if is_open else stack.enter_context(Video(open_reader(source, self._options)))
            reader = video._reader
            wanted = indices_for(reader, frames(video) if callable(frames) else frames)
            placed, chosen = self._placed(reader, wanted, not is_open)
            options = options_for(reader, placed, rgb_options, self._to)
            layout = layout_of(reader.ask(lambda _: reader.track.opening()).sps)
            feed = self._take_feed(options, layout_of(reader.track.coded_opening().sps).key)
            if chosen:
                chosen.feeds.add(feed)
            try:
                seeker = reader.new_seeker(options, feed, Reports(options.on_error, reader.track.source.name))
                batch = make_batch(reader, seeker, wanted, rgb_options, self._to)
            except BaseException:
                feed.close()
                with contextlib.suppress(ValueError):
                    self._feeds.remove(feed)
                raise
            self._idle.append(feed)
            job.nbytes = batch.nbytes + _FRAMES_A_CLIP * layout.nbytes
            return batch

    def _placed(
        self, reader: Reader, frames: list[int], opens_a_file: bool
    ) -> "tuple[OpenOptions, Chosen | None]":
        """Each thread has a placement for each size and format, as if its clips were one video."""
        if self._to != "host" or not self._options.awaits_choice:
            return self._options, None
        if len(self._by_thread) > _MOST_CHOICES:
            self._by_thread = {}
        key = threading.get_ident(), layout_of(reader.ask(lambda _: reader.track.coded_opening()).sps).key
        options = self._by_thread[key] = self._by_thread.get(key, self._options).for_job(
            reader.track, pictures_for(frames), len(frames), opens_a_file
        )
        assert options.chosen
        # Equal placements share their options, and so their streams.
        return self._by_offload.setdefault(options.chosen.offload, options), options.chosen

    def end_job(self) -> None:
        """Once all clips are done."""
        if options := next(iter(self._by_offload.values()), None):
            assert options.chosen
            options.chosen.add_time(time.monotonic() - self._began)
            options.chosen.end_job()

    def _take_feed(self, options: Options, key: object) -> Feed:
        """The one used last of those that suit, or else the one used longest ago."""
        with self._lock:
            idle = [feed for feed in self._idle if feed.options is options]
            suiting = [feed for feed in idle if feed.stream and feed.stream.layout.key == key]
            if idle:
                self._idle.remove(feed := suiting[-1] if suiting else idle[0])
                return feed
        self._feeds.append(feed := Feed(options))
        if self.is_closed:
            feed.close()
        return feed


class Batches(Iterator[Any]):
    """What `batches` returns. For one thread at a time, though any may close it. So does dropping it."""

    def __init__(self, clips: Iterable[Clip], decoding: _ClipDecoding) -> None:
        self._clips: Iterator[Clip] | None = iter(clips)
        self._decoding, self._origin, self._jobs = decoding, Origin(), deque[_Job]()
        self._owner = weakref.ref(self, decoding.jobs.put)  # the callback runs no Python
        self._threads, self._most_threads = 0, min((usable_cores() or 1) + 1, _MOST_THREADS)
        self._budget, self._sizes = (
            min(MOST_BYTES_AHEAD, memory_at_hand() / 2),
            deque[int](maxlen=2 * _MOST_THREADS),
        )

    def __next__(self) -> Any:
        if self._origin.is_inherited:
            raise UsageError("the batches were begun before a fork, which stops their threads; begin again")
        if self._decoding.is_closed:
            raise StopIteration
        self._take_clips()
        if not (jobs := self._jobs):
            self.close()
            self._decoding.end_job()
            raise StopIteration
        job = jobs[0]
        while job.batch is None and job.failure is None:
            if not job.done.acquire(timeout=_LOOK_SECONDS) and self._decoding.is_closed:
                break
        jobs.popleft()
        if self._decoding.is_closed:
            raise UsageError("the batches are closed")
        if job.failure:
            raise job.failure
        self._sizes.append(job.nbytes)
        self._take_clips()
        return job.batch

    def close(self) -> None:
        """Stop all decoding. Batches that were returned stay valid."""
        if not self._origin.is_inherited:
            self._decoding.close()
            self._jobs = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _take_clips(self) -> None:
        """Twice the threads, so that a slow clip holds up none. Until a batch's size is known, two."""
        fitting = int(self._budget // max(self._sizes)) if self._sizes else 0
        while self._clips and len(self._jobs) < min(max(fitting, 2), 2 * self._most_threads):
            try:
                job = _Job(next(self._clips))
            except StopIteration:
                self._clips = None
                return
            except Exception as error:  # it comes in its turn
                self._jobs.append(_Job(None, error))
                return
            if self._threads <= min(len(self._jobs), self._most_threads - 1):
                self._start_thread()
            self._decoding.jobs.put(job)  # first, so that Ctrl-C leaves no job to wait for that nobody has
            self._jobs.append(job)

    def _start_thread(self) -> None:
        try:
            _thread.start_new_thread(self._decoding.work, (self._owner,))
            self._threads += 1
        except RuntimeError as error:
            if not self._threads:
                raise MemoryError("cannot start a thread") from error


@contextlib.contextmanager
def _naming(name: str) -> Iterator[None]:
    """Among thousands of files, an error is of no use without the name."""
    try:
        yield
    except Error as error:
        if name not in str(error):
            error.args = (f"{name}: {error}",)
        raise
    except Exception as error:
        error.add_note(f"in the clip of {name}")
        raise


def batches(
    clips: Iterable[Clip],
    *,
    crop: Crop = None,
    size: tuple[int, int] | int | None = None,
    dtype: npt.DTypeLike = "uint8",
    upright: bool = True,
    sdr: bool = True,
    alpha: bool = False,
    matrix: int | None = None,
    full_range: bool | None = None,
    layout: str = "NHWC",
    to: str = "host",
    **options: Any,
) -> Batches:
    """One array for each clip, in their order, as `Video.batch` gives it. Many are decoded at once.

    A clip is a source, or an open `Video`, and its frames: a slice, indices, or a function of the video
    that gives either, which runs in another thread. A dict may follow, with keywords for this clip alone,
    such as its `crop`. `clips` may be endless; a few are taken ahead. The further options are those of
    `hevcl.open`.

    A bad clip raises an error that names its file. The next call of `next` goes on with the clip after it.
    """
    keywords: dict[str, Any] = {"crop": crop, "size": size, "dtype": dtype, "upright": upright, "sdr": sdr}
    keywords |= {"alpha": alpha, "matrix": matrix, "full_range": full_range, "layout": layout}
    checked_rgb_options(**keywords)
    checked = OpenOptions(**options)
    if not isinstance(clips, Iterable):
        raise UsageError(f"clips must be pairs of a source and its frames, not {clips!r:.80}")
    with exit_gate():
        placement = None if to == "host" and checked.awaits_choice else checked.for_batch(to).placement()
        if placement and to == "cuda":
            load("hevcl.opencl.cuda").pool_for(placement.runtime)
    return Batches(clips, _ClipDecoding(checked, keywords, to))
