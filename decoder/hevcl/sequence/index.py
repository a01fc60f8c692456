"""What a pass over the headers learns: which picture each frame is, and where to start for it."""

import math
from array import array
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from hevcl.container.source import Position, Source, Unit
from hevcl.errors import BitstreamError, FrameIndexError, InputError
from hevcl.plan.records import SLICE_I
from hevcl.sequence.clock import Clock
from hevcl.sequence.intake import Intake, unlink
from hevcl.sequence.picture import Picture
from hevcl.sequence.sequencer import Checkpoint, Sequencer
from hevcl.syntax import nal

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
    """Takes 21 bytes a frame. If reading fails midway, it covers the frames that iteration gives."""

    def __init__(self, source: Source) -> None:
        self.points = [Point()]
        # By frame
        self.numbers = array("i")
        self._seconds = array("d")
        # By picture number
        self.frames = array("i")  # -1 if the picture is not output
        self.origins = array("i")  # the last point from which all that it is predicted from can be decoded
        self.is_reference = bytearray()

        self._name = source.name
        faults: list[BitstreamError] = []
        intake = Intake(iter(()), faults, source.name)
        intake.units = self._noting_points(source, source.units(faults=faults), intake.sequencer)
        self.lost_starts = intake.sequencer.lost_starts = set[int]()
        clock, due = Clock(), intake.sequencer.due
        while True:
            if picture := intake.next_picture():
                self._add_picture(picture)
            while due and due[0].number < len(self.frames):
                self._add_frame(due[0], clock.seconds(due.popleft()))
            if not picture:
                break
        source.check_open()
        if intake.failure and not self.numbers:
            raise intake.failure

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

    def _noting_points(self, source: Source, units: Iterator[Unit], sequencer: Sequencer) -> Iterator[Unit]:
        packet, units_before = None, 0
        for unit in units:
            units_before = units_before + 1 if packet and unit.packet is packet else 0
            packet, number = unit.packet, sequencer.pictures
            yield unit
            picture, last = sequencer.current, self.points[-1]
            if (
                picture
                and picture.number == number
                and picture.header.nal_unit_type >= nal.BLA_W_LP
                and picture.header.first_slice_segment_in_pic_flag
                and number > last.number + len(self.points) // _POINTS_A_LOT
            ):
                checkpoint = sequencer.checkpoint(last.checkpoint)
                self.points.append(Point(number, source.position_of(unit), units_before, checkpoint))

    def _add_picture(self, picture: Picture) -> None:
        origin = len(self.points) - 1
        if picture.slice_type != SLICE_I:
            for other in filter(None, picture.slots):
                origin = min(origin, self.origins[other.number])
                self.is_reference[other.number] = True
        self.frames.append(-1)
        self.origins.append(origin)
        self.is_reference.append(False)
        unlink(picture)

    def _add_frame(self, picture: Picture, seconds: float | None) -> None:
        self.frames[picture.number] = len(self.numbers)
        self.numbers.append(picture.number)
        self._seconds.append(math.nan if seconds is None else seconds)
