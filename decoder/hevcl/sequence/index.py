"""What a pass over the headers learns: which picture each frame is, and where to start for it."""

import copy
import math
import threading
from array import array
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from hevcl.container.source import Source
from hevcl.container.units import Position, Tally, UnitBatch
from hevcl.errors import InputError
from hevcl.native.process import PerProcess
from hevcl.native.records import BYTE, INT32, Records, address, copy_of, new
from hevcl.sequence import display
from hevcl.sequence.clock import Clock
from hevcl.sequence.entries import ASKED, ENTRY, NEWS, PROGRESS, add_news, mark_needed
from hevcl.sequence.frame_list import FormatChange, FrameList, Seconds
from hevcl.sequence.headers import HeaderPass
from hevcl.sequence.sequencer import Checkpoint, CodedPictures, Opening, Sequencer
from hevcl.syntax.sps import Sps

# An all-intra stream has a point for each picture, so each further lot of points lies further apart.
POINTS_A_LOT = 4096
PICTURES_A_READ = 256

_Format = tuple[int, int, str, tuple[int, int]]  # as in a `FormatChange`


class Point(NamedTuple):
    """A random-access point: the first slice of an IRAP picture, or the start of the stream."""

    number: int = 0  # of the picture
    position: Position | None = None
    units_before: int = 0  # in its packet
    checkpoint: Checkpoint | None = None


class _Reading:
    def __init__(self, headers: HeaderPass) -> None:
        self.headers, self.due = headers, 0


class _Timing:
    """The clock is slower than the headers, so it runs only as far as times are asked for."""

    def __init__(self, clock: Clock) -> None:
        self.clock, self.pictures, self.due, self.seconds = clock, 0, 0, array("d")


class Index(FrameList):
    """The index of the frames that iteration gives from `start` on.

    It takes 56 bytes a frame, and grows on demand.

    Any thread may ask. What is known never changes. After an exception, the pass goes over it again.
    """

    def __init__(self, source: Source, max_pixels: int | None = None, start: Position | None = None) -> None:
        self.name, self.points = source.name, [Point(position=start)]
        self._source, self._max_pixels, self._lock = source, max_pixels, PerProcess(threading.RLock)
        self._progress = new(PROGRESS)
        self._arrays = np.empty(0, ENTRY), np.empty(0, INT32), np.empty(0, INT32)  # entries, due and numbers
        self._rates: list[tuple[int, Fraction | None]] = []  # the VUI's, each from this picture on
        self._formats: list[tuple[int, _Format]] = []  # likewise
        self._tally = Tally()
        self._is_sound: bool | None = None  # known at the end
        self._skims, self._passes = True, 0
        self.opening: Opening | None = None  # once the first picture is known
        # Both are absent while in use, so that an exception drops them.
        self._reading: _Reading | None = None
        self._timing: _Timing | None = None

    def __len__(self) -> int:
        self._read_while(lambda: True)
        return int(self._progress.frames)

    def has(self, frame: int) -> bool:
        if frame >= self._progress.frames:
            self._read_while(lambda: frame >= self._progress.frames)
        return bool(frame < self._progress.frames)

    @property
    def edition(self) -> tuple[int, int]:
        """When this changes, a pass that has started midway lacks what the index has learnt."""
        return self._passes, self._progress.lost_starts

    def numbers(self, frames: Any) -> Any:
        """The pictures of frames that it `has`."""
        return self._arrays[2][frames]

    def entries(self, first: int, end: int) -> Records:
        """The entries of those of these pictures that there are."""
        if end > self._progress.pictures:
            self._read_while(lambda: end > self._progress.pictures)
        end = min(end, self._progress.pictures)
        return self._arrays[0][first:end]

    def lost_starts(self) -> list[int]:
        """The pictures that follow a lost IDR picture."""
        known = self.entries(0, self._progress.pictures if self._progress.lost_starts else 0)
        return np.flatnonzero(known["follows_lost_start"]).tolist()  # type: ignore[no-any-return]

    def roles(self, point: int, asked: Records) -> Records:
        """The roles of the pictures from a point, no later than their origins, to the last one wanted."""
        first = self.points[point].number
        entries = self.entries(first, int(asked.max()) + 1)
        roles = np.zeros(len(entries), BYTE)
        roles[asked - first] = ASKED
        mark_needed(entries.ctypes.data, roles.ctypes.data, len(roles))
        return roles

    def parts(self, frames: Sequence[int]) -> Iterator[tuple["Index", Sequence[int], Sequence[int]]]:
        yield self, frames, frames

    def keyframes(self) -> npt.NDArray[np.int64]:
        count = len(self)
        return np.flatnonzero(self._arrays[0]["is_key"][self.numbers(slice(count))])

    def frame_beside(self, base_offset: int, guess: int) -> int | None:
        """The frame in the access unit of this base picture, or else the last one before it."""
        if self.has(guess) and self._arrays[0]["base_offset"][self.numbers(guess)] == base_offset:
            return guess
        count = len(self)
        offsets = self._arrays[0]["base_offset"][self.numbers(slice(count))]
        frame = int(np.where(offsets <= base_offset, offsets, -1).argmax()) if count else None
        return frame if frame is not None and offsets[frame] <= base_offset else None

    def coded_bytes(self) -> int:
        if table := self._source.table:
            sizes = table.samples["size"].astype(np.int64)
            return int(sizes[table.samples["pos"] + sizes <= (self._source.size or 0)].sum())
        len(self)
        return self._tally.nbytes

    def format_changes(self) -> tuple[FormatChange, ...]:
        len(self)
        frames, changes = self.entries(0, self._progress.pictures)["frame"], []
        ends = [*(first for first, _ in self._formats[1:]), len(frames)]
        for (first, facts), end in zip(self._formats, ends, strict=True):
            if len(shown := frames[first:end][frames[first:end] >= 0]):
                changes.append(FormatChange(int(shown.min()), *facts))
        return tuple(changes[1:])

    def seconds(self, frame: int) -> float | None:
        with self._lock():
            seconds = self._time_while(lambda known: len(known) <= frame).seconds[frame]
        return None if math.isnan(seconds) else seconds

    def times(self, past: float = math.inf) -> Seconds:
        with self._lock():
            return np.array(self._time_while(lambda known: not (known and known[-1] > past)).seconds)

    def last_duration(self) -> float:
        with self._lock():
            return self._time_while(lambda _: True).clock.last_duration(is_whole=bool(self._is_sound))

    def pause(self) -> None:
        """Let go of the input."""
        self._reading = None

    def saved(self) -> dict[str, Any]:
        """All that is known, to be pickled."""
        with self._lock():
            arrays = tuple(each[: self._progress.pictures].copy() for each in self._arrays)
            lists: dict[str, Any] = {"points": self.points[:], "_rates": self._rates[:], "_arrays": arrays}
            lists |= {"_formats": self._formats[:], "_tally": copy.copy(self._tally)}
            return lists | {"_progress": bytes(self._progress), "_is_sound": self._is_sound}

    def restore(self, saved: dict[str, Any]) -> None:
        vars(self).update(saved, _progress=copy_of(saved["_progress"], PROGRESS))
        self._arrays = tuple(np.array(each) for each in self._arrays)  # type: ignore[assignment]

    def _read_while(self, is_wanted: Callable[[], bool]) -> None:
        with self._lock():
            reading, self._reading = self._reading, None
            while self._is_sound is None and is_wanted():
                reading = self._read(reading or self._begin())
            self._reading = reading

    def _begin(self) -> _Reading:
        known, source = self._progress.pictures, self._source
        self.points[1:] = [point for point in self.points[1:] if point.number < known]
        self._rates, self._passes = [rate for rate in self._rates if rate[0] < known], self._passes + 1
        self._formats, self._tally = [each for each in self._formats if each[0] < known], Tally()
        batches = source.batches(self.points[0].position, skims=self._skims, leads=True)
        headers = HeaderPass(
            batches if source.table else self._tally.counting(batches),
            self.name,
            max_pixels=self._max_pixels,
            most_pictures=PICTURES_A_READ,
            layer=source.layer,
        )
        headers.sequencer.on_irap_picture = partial(_add_point, self.points, source)
        headers.sequencer.state.wants_irap_pictures = 1
        return _Reading(headers)

    def _read(self, reading: _Reading) -> _Reading | None:
        headers = reading.headers
        runs, due = headers.read_untimed()
        self._source.check_open()
        is_sound = not (headers.faults.first or headers.failure)
        # A stream that is refused midway ends there for every pass. A failure to read may not come again.
        if self._skims and self._source.table and headers.faults.first:
            self._skims = False  # the fault may be a header that was cut short
            return None
        if isinstance(headers.failure, InputError):
            raise headers.failure
        self._add(runs, due[max(self._progress.due - reading.due, 0) :])
        reading.due, self.opening = reading.due + len(due), headers.sequencer.opening
        if not headers.has_ended:
            return reading
        if headers.failure and not self._progress.frames:
            raise headers.failure
        self._is_sound = is_sound
        return None

    def _add(self, runs: list[CodedPictures], due: list[int]) -> None:
        count, progress = 0, self._progress
        for run in runs:
            first, rate = int(run.table["number"][0]), run.sps.vui.frame_rate
            if not self._rates or (first >= progress.pictures and rate != self._rates[-1][1]):
                self._rates.append((first, rate))
            facts = _format_of(run.sps)
            if not self._formats or (first >= progress.pictures and facts != self._formats[-1][1]):
                self._formats.append((first, facts))
            count += len(run.table)
        if progress.pictures + count > len(self._arrays[0]):
            room = max(2 * (progress.pictures + count), PICTURES_A_READ)
            self._arrays = tuple(_grown(each, room) for each in self._arrays)  # type: ignore[assignment]
        listed, points = (
            array("q", due),
            array("q", [point.number for point in self.points[progress.origin + 1 :]]),
        )
        news = new(NEWS, pictures=runs[0].table.ctypes.data if runs else 0, picture_count=count)
        (news.due, news.due_count), (news.points, news.point_count) = (
            listed.buffer_info(),
            points.buffer_info(),
        )
        news.entries, news.all_due, news.numbers = (each.ctypes.data for each in self._arrays)
        add_news(address(progress), address(news))

    def _time_while(self, is_wanted: Callable[["array[float]"], bool]) -> _Timing:
        timing, self._timing = self._timing or _Timing(Clock(self._source.metadata)), None
        clock, progress = timing.clock, self._progress
        while is_wanted(timing.seconds):
            self._read_while(lambda: timing.due == progress.due)
            due = self._arrays[1][timing.due : min(timing.due + PICTURES_A_READ, progress.due)].tolist()
            end = max([timing.pictures, *(max(entry, ~entry) + 1 for entry in due)])
            for (first, rate), (after, _) in zip(self._rates, [*self._rates[1:], (end, None)], strict=True):
                if first < end and after > timing.pictures:
                    clock.add(self._arrays[0][max(first, timing.pictures) : min(after, end)], rate)
            timing.pictures, timing.due = end, timing.due + len(due)
            timed = clock.timed(due) if due else clock.stop_waiting()
            timing.seconds.extend([math.nan if at is None else at for entry, at in timed if entry >= 0])
            if not due:
                break
        self._timing = timing
        return timing


def _format_of(sps: Sps) -> _Format:
    return *display.cropped_size(sps), display.CHROMA_FORMATS[sps.chroma_format_idc], display.bit_depths(sps)


def _grown(items: Records, length: int) -> Records:
    grown = np.empty(length, items.dtype)
    grown.view(BYTE)[: items.nbytes] = items.view(BYTE)
    return grown


def _add_point(
    points: list[Point], source: Source, sequencer: Sequencer, batch: UnitBatch, place: int
) -> None:
    number, last = sequencer.state.picture.number, points[-1]
    is_whole = sequencer.state.first.first_slice_segment_in_pic_flag
    if is_whole and number > last.number + len(points) // POINTS_A_LOT:
        position = source.position_of(batch.outline(place))
        points.append(
            Point(number, position, batch.units_before(place), sequencer.checkpoint(last.checkpoint))
        )
