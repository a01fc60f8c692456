"""What a pass over the headers learns: which picture each frame is, and where to start for it."""

import math
from array import array
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from hevcl.container.source import Position, Source
from hevcl.container.units import UnitBatch
from hevcl.errors import FrameIndexError, InputError
from hevcl.plan.records import SLICE_I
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

    def __init__(self, source: Source, max_pixels: int | None = None) -> None:
        self.points = [Point()]
        # By frame
        self.numbers = array("i")
        self._seconds = array("d")
        # By picture number
        self.frames = array("i")  # -1 if the picture is not output
        self.origins = array("i")  # the last point from which all that it is predicted from can be decoded
        self.is_reference = bytearray()

        self.lost_starts: list[int] = []  # the pictures that follow a lost IDR picture
        self.coded_bytes = 0  # of all slices

        self._name, self._origin = source.name, 0
        headers = HeaderPass(source.batches(), source.name, metadata=source.metadata, max_pixels=max_pixels)
        sequencer = headers.sequencer
        sequencer.on_irap_picture = partial(self._add_point, source, sequencer)
        sequencer.state.wants_irap_pictures = 1
        while not headers.has_ended:
            runs, due = headers.read()
            for run in runs:
                self._add_pictures(run)
            for number, seconds in due:
                if number >= 0:
                    self._add_frame(number, seconds)
        self._last_duration = headers.clock.last_duration(
            is_whole=not (headers.faults.first or headers.failure)
        )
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
        step = min(np.diff(times[:3]), default=self._last_duration)  # the first frame may be a held one
        slack = max(_SLACK_SECONDS, 2 * math.ulp(end))
        if not (start - step + slack < seconds < end - slack or abs(seconds - times[-1]) <= slack):
            raise FrameIndexError(
                f"{self._name}: has no frame at {seconds:.13g} s; it runs from {start:.13g} s to {end:.13g} s"
            )
        return int(frames[max(int(np.searchsorted(times, seconds + slack, "right")) - 1, 0)])

    @property
    def times(self) -> npt.NDArray[np.float64]:
        """Those that are known. They rise."""
        return self._by_time[0]

    @property
    def duration_seconds(self) -> float | None:
        if not len(times := self.times):
            return None
        digits = 9 if abs(times[-1]) < 1e6 else 6  # a recorder counts from 1970, which leaves fewer
        return round(float(times[-1] - times[0]) + self._last_duration, digits)

    @cached_property
    def _by_time(self) -> tuple[npt.NDArray[np.float64], npt.NDArray[np.intp]]:
        times = np.array(self._seconds)
        frames = np.flatnonzero(~np.isnan(times))
        return times[frames], frames

    def _add_point(self, source: Source, sequencer: Sequencer, batch: UnitBatch, place: int) -> None:
        number, last = sequencer.state.picture.number, self.points[-1]
        is_whole = sequencer.state.first.first_slice_segment_in_pic_flag
        if is_whole and number > last.number + len(self.points) // _POINTS_A_LOT:
            unit = batch[place]
            units_before = sum(packet is unit.packet for packet in batch.packets[:place] if packet)
            checkpoint = sequencer.checkpoint(last.checkpoint)
            self.points.append(Point(number, source.position_of(unit), units_before, checkpoint))

    def _add_pictures(self, run: CodedPictures) -> None:
        names = "number", "slice_type", "slot_count", "slot_numbers"
        columns = (run.table[name].tolist() for name in names)
        for number, slice_type, slot_count, slots in zip(*columns, strict=True):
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
        self.coded_bytes += int(run.table["nbytes"].sum())
        self.lost_starts += run.table["number"][run.table["follows_lost_start"] != 0].tolist()

    def _add_frame(self, number: int, seconds: float | None) -> None:
        self.frames[number] = len(self.numbers)
        self.numbers.append(number)
        self._seconds.append(math.nan if seconds is None else seconds)
