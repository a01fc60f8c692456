"""What a pass over the headers learns: which picture each frame is, and where to start for it."""

import math
from array import array
from fractions import Fraction
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from hevcl.container.source import Position, Source
from hevcl.container.units import UnitBatch
from hevcl.errors import FrameIndexError, InputError
from hevcl.plan.records import SLICE_I
from hevcl.sequence.clock import Clock
from hevcl.sequence.headers import HeaderPass
from hevcl.sequence.sequencer import Checkpoint, CodedPictures, Sequencer
from hevcl.sequence.state import MISSING

# An all-intra stream has a point for each picture, so each further lot of points lies further apart.
_POINTS_A_LOT = 4096
# Forgives the rounding in a time that the caller worked out.
_SLACK_SECONDS = 1e-9


class Point(NamedTuple):
    """A random-access point: the first slice of an IRAP picture, or the start of the stream."""

    number: int = 0  # of the picture
    position: Position | None = None
    units_before: int = 0  # in its packet
    checkpoint: Checkpoint | None = None


class Index:
    """Takes 21 bytes a frame. It is whole, or not made: it covers the frames that iteration gives."""

    def __init__(self, source: Source) -> None:
        self.points = [Point()]
        # By frame
        self.numbers = array("i")
        self._seconds = array("d")
        # By picture number
        self.frames = array("i")  # -1 if the picture is not output
        self.origins = array("i")  # the last point from which all that it is predicted from can be decoded
        self.is_reference = bytearray()

        self.lost_starts: list[int] = []  # the pictures that follow a lost IDR picture

        self._name, self._origin = source.name, 0
        headers, clock = HeaderPass(source.batches(), source.name), Clock()
        sequencer = headers.sequencer
        sequencer.on_irap_picture = partial(self._add_point, source, sequencer)
        sequencer.state.wants_irap_pictures = 1
        timings: dict[int, tuple[float, Fraction | None]] = {}  # of the pictures that wait for output
        while not headers.has_ended:
            runs, due = headers.read()
            for run in runs:
                self._add_pictures(run, timings)
            for number in due:
                timing = timings.pop(max(number, ~number))
                if number >= 0:
                    self._add_frame(number, clock.seconds(*timing))
        sequencer.on_irap_picture = None
        source.check_open()
        # A stream that is refused midway ends there for every pass. A failure to read may not come again.
        if headers.failure and (isinstance(headers.failure, InputError) or not self.numbers):
            raise headers.failure

    def __len__(self) -> int:
        return len(self.numbers)

    def seconds(self, frame: int) -> float | None:
        return None if math.isnan(self._seconds[frame]) else self._seconds[frame]

    def frame_at(self, seconds: float) -> int:
        """The frame that is on show at this time."""
        times, frames = self._by_time
        if not len(times):
            raise InputError(f"{self._name}: has neither timestamps nor a frame rate; use frame numbers")
        start, end = times[0], times[-1] + self._last_duration
        if not (start <= seconds + _SLACK_SECONDS < end or 0 <= seconds + _SLACK_SECONDS - times[-1] < 1e-6):
            raise FrameIndexError(
                f"{self._name}: has no frame at {seconds:g} s; it runs from {start:g} s to {end:g} s"
            )
        return int(frames[np.searchsorted(times, seconds + _SLACK_SECONDS, "right") - 1])

    @property
    def duration_seconds(self) -> float | None:
        times = self._by_time[0]
        return float(times[-1] - times[0]) + self._last_duration if len(times) > 1 else None

    @property
    def _last_duration(self) -> float:
        times = self._by_time[0]
        return float(times[-1] - times[-2]) if len(times) > 1 else 0.0

    @cached_property
    def _by_time(self) -> tuple[npt.NDArray[np.float64], npt.NDArray[np.intp]]:
        """Each timestamp in order, and its first frame. In spliced streams they jump back."""
        times, frames = np.unique(np.array(self._seconds), return_index=True)
        known = ~np.isnan(times)
        return times[known], frames[known]

    def _add_point(self, source: Source, sequencer: Sequencer, batch: UnitBatch, place: int) -> None:
        number, last = sequencer.state.picture.number, self.points[-1]
        is_whole = sequencer.state.first.first_slice_segment_in_pic_flag
        if is_whole and number > last.number + len(self.points) // _POINTS_A_LOT:
            unit = batch[place]
            units_before = sum(packet is unit.packet for packet in batch.packets[:place] if packet)
            checkpoint = sequencer.checkpoint(last.checkpoint)
            self.points.append(Point(number, source.position_of(unit), units_before, checkpoint))

    def _add_pictures(self, run: CodedPictures, timings: dict[int, tuple[float, Fraction | None]]) -> None:
        names = "number", "slice_type", "slot_count", "slot_numbers", "seconds", "is_shown"
        columns = (run.table[name].tolist() for name in names)
        for number, slice_type, slot_count, slots, seconds, is_shown in zip(*columns, strict=True):
            while self._origin + 1 < len(self.points) and self.points[self._origin + 1].number <= number:
                self._origin += 1
            origin = self._origin
            for other in slots[: 0 if slice_type == SLICE_I else slot_count]:
                if other != MISSING:
                    origin = min(origin, self.origins[other])
                    self.is_reference[other] = True
            self.frames.append(-1)
            self.origins.append(origin)
            self.is_reference.append(False)
            if is_shown:
                timings[number] = seconds, run.sps.vui.frame_rate
        self.lost_starts += run.table["number"][run.table["follows_lost_start"] != 0].tolist()

    def _add_frame(self, number: int, seconds: float | None) -> None:
        self.frames[number] = len(self.numbers)
        self.numbers.append(number)
        self._seconds.append(math.nan if seconds is None else seconds)
