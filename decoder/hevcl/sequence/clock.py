"""The time at which each frame is shown, and the rate and end that agree with those times.

Times always rise. They depend on the stream alone, and not on how far it has been read ahead.
"""

import heapq
import math
import statistics
from collections import deque
from collections.abc import Iterable
from fractions import Fraction

import numpy as np
import numpy.typing as npt

from hevcl.container.metadata import CLOCK_JUMP_SECONDS, Metadata
from hevcl.native.records import Records

Due = tuple[int, float | None]  # a picture's number, or ~number if it is never shown, and its time

_JITTER_SECONDS = 0.1  # a timestamp that is further back has started again
_NUDGE_SECONDS = 0.001
_MOST_STEPS_AT_AN_EDIT = 17  # FFmpeg misplaces an edit by as many frames as are reordered
_RECENT_STEPS = 9
_MOST_UNTIMED_FRAMES = 32  # that wait for a container's first timestamp
_USUAL_RATE = Fraction(25)
_COLUMNS = (
    "number",
    "is_shown",
    "starts_sequence",
    "follows_lost_start",
    "follows_edit",
    "seconds",
    "duration",
)


class Clock:
    """Takes the container's timestamps. Without any, it counts frames at the stated rate."""

    def __init__(self, metadata: Metadata) -> None:
        self._coming: deque[tuple[int, int, float, float, int, Fraction | None]] = deque()
        self._waiting: dict[int, tuple[bool, Fraction | None]] = {}  # for output: if stamped, and VUI rate
        # Muxers stamp in either order, so a frame takes the earliest stamp of all that wait for output.
        # Stamps compare only within an epoch: a coded video sequence, up to where its clock goes back.
        self._stamps: list[tuple[int, float, float, int]] = []  # epoch, stamp, duration and edit
        self._sequence = self._reached_sequence = self._epoch = self._edit = self._shown_edit = 0
        self._untimed: list[int] = []
        self._rate: Fraction | None = None
        self._count_from, self._counted = 0.0, 0  # since the rate last changed
        self.begin(metadata)

    def begin(self, metadata: Metadata) -> None:
        """Another stream follows. Its timestamps stand for themselves, while counting goes on."""
        self._metadata, self._awaits_stamp = metadata, metadata.has_timestamps
        self._time = self._stamp = math.nan  # the latest of each
        self._stamp_epoch, self._frames_since_stamp = -1, 0
        self._offset = self._stated_duration = 0.0
        self._steps: deque[float] = deque(maxlen=_RECENT_STEPS)

    def add(self, pictures: Records, rate: Fraction | None) -> None:
        """The rate is that of their VUI."""
        columns = [pictures[name].tolist() for name in _COLUMNS]
        for number, is_shown, starts, restarts, follows_edit, stamp, duration in zip(*columns, strict=True):
            self._sequence += starts | restarts
            self._edit += follows_edit
            if is_shown:
                self._coming.append((number, self._sequence, stamp, duration, self._edit, rate))

    def timed(self, due: Iterable[int]) -> list[Due]:
        """Pictures that were added, in output order. The first of a stream may come only later."""
        timed: list[Due] = []
        for entry in due:
            number = max(entry, ~entry)
            while self._coming and self._coming[0][0] <= number:
                self._reach(*self._coming.popleft())
            is_stamped, rate = self._waiting.pop(number)
            if rate is not self._rate:
                self._change_rate(rate)
            stamp = heapq.heappop(self._stamps) if is_stamped else None
            if entry < 0:
                timed.append((entry, None))
            elif stamp and stamp[1] > -math.inf:
                if self._untimed:
                    timed += self._counted_back(stamp[1])
                timed.append((entry, self._stamped(*stamp)))
            elif not self._awaits_stamp:
                timed.append((entry, self._unstamped()))
            else:
                self._untimed.append(entry)
                if len(self._untimed) > _MOST_UNTIMED_FRAMES:
                    timed += self.stop_waiting()
        return timed

    def stop_waiting(self) -> list[Due]:
        """The frames that wait for a first timestamp."""
        untimed, self._untimed, self._awaits_stamp = self._untimed, [], False
        return [(number, self._unstamped()) for number in untimed]

    def last_duration(self, is_whole: bool) -> float:
        """For how long the latest frame is shown, if it is the last. Of a whole track, its end counts too."""
        step, end = self._step(), self._metadata.end_seconds
        # Muxers that do not know a duration state next to nothing.
        own = self._stated_duration if self._stated_duration > min(self._steps, default=0) / 2 else step
        # MP4 has durations in decoding order, so a long one may be another frame's.
        if is_whole and end is not None and max(own, end - self._time) > 1.5 * step:
            return max(end - self._time, step)
        return own

    def _reach(
        self, number: int, sequence: int, stamp: float, duration: float, edit: int, rate: Fraction | None
    ) -> None:
        if self._awaits_stamp and math.isnan(stamp):
            stamp = -math.inf
        is_stamped = not math.isnan(stamp)
        self._waiting[number] = is_stamped, rate
        if is_stamped:
            goes_back = self._stamp_epoch == self._epoch and stamp < self._stamp - _JITTER_SECONDS
            self._epoch += goes_back or sequence != self._reached_sequence
            self._reached_sequence = sequence
            heapq.heappush(self._stamps, (self._epoch, stamp, duration, edit))

    def _stamped(self, epoch: int, stamp: float, duration: float, edit: int) -> float:
        is_new_epoch, before = epoch != self._stamp_epoch, self._time
        if stamp == self._stamp and not is_new_epoch:  # as two fields in a packet have; the VUI counts those
            return self._after(float(1 / self._rate) if self._rate and not self._steps else self._step())
        time = round(stamp + self._offset, 9) if self._offset else stamp
        ahead = time - before  # NaN at first
        is_next_edit = edit != self._shown_edit and ahead < _MOST_STEPS_AT_AN_EDIT * self._step()
        if ahead <= (0 if is_new_epoch else -_JITTER_SECONDS) or is_next_edit or self._jumps_ahead(ahead):
            time = self._after(self._step())
            self._offset = time - stamp
        else:
            if stamp > self._stamp:
                self._steps.append((stamp - self._stamp) / (self._frames_since_stamp + 1))
            if ahead <= 0:
                time = self._after(min(_NUDGE_SECONDS, self._step() / 2))
        self._time, self._stamp, self._stamp_epoch, self._stated_duration = time, stamp, epoch, duration
        self._frames_since_stamp, self._awaits_stamp, self._shown_edit = 0, False, edit
        return time

    def _jumps_ahead(self, ahead: float) -> bool:
        may_jump = ahead > CLOCK_JUMP_SECONDS and self._metadata.clock_may_jump
        return may_jump and ahead > CLOCK_JUMP_SECONDS + self._step()

    def _after(self, seconds: float) -> float:
        # Doubles lie far apart at the times that a damaged file can state.
        self._time = max(round(self._time + seconds, 9), math.nextafter(self._time, math.inf))
        self._frames_since_stamp += 1
        self._stated_duration = 0.0
        return self._time

    def _counted_back(self, first_stamp: float) -> list[Due]:
        untimed, self._untimed, step = self._untimed, [], self._step()
        return [
            (number, round(first_stamp + at * step, 9)) for at, number in enumerate(untimed, -len(untimed))
        ]

    def _unstamped(self) -> float | None:
        if not math.isnan(self._stamp):
            return self._after(self._step())
        if self._rate is None:
            return None
        self._time = self._count()
        self._counted += 1
        return self._time

    def _count(self) -> float:
        rate = self._rate
        return self._count_from + (self._counted * rate.denominator / rate.numerator if rate else 0)

    def _change_rate(self, rate: Fraction | None) -> None:
        if rate != self._rate:
            self._count_from, self._counted = self._count(), 0
        self._rate = rate

    def _step(self) -> float:
        """From one frame to the next, as a rule."""
        if self._steps:
            return statistics.median_low(self._steps)
        metadata = self._metadata
        return float(1 / (metadata.opening_rate or metadata.frame_rate or self._rate or _USUAL_RATE))


def frame_rate(
    metadata: Metadata, own: Fraction | None, times: npt.NDArray[np.float64] | None
) -> Fraction | None:
    """The first stated rate that agrees with the frames' times, or else theirs. `own` is the VUI's.

    A pipe has no `times` yet, so the rate of its first packets stands in for them.
    """
    stated = [rate for rate in (metadata.frame_rate, metadata.opening_rate, own) if rate]
    if times is None and metadata.opening_rate:
        steps = np.array([float(1 / metadata.opening_rate)] * _RECENT_STEPS)
    elif times is not None and len(times) > 1 and metadata.has_timestamps:
        steps = np.diff(times)
    else:
        return stated[0] if stated else None
    regular = steps[steps < 1.75 * np.median(steps)]
    if len(regular) >= 0.8 * len(steps):  # a few gaps are no change of rate
        steps = regular
    seconds = float(steps.sum())
    slack = 0.001 * seconds + 0.0015  # timestamps may be whole milliseconds
    agreeing = (rate for rate in stated if abs(len(steps) / rate - seconds) <= slack)
    measured = len(steps) / Fraction(seconds)
    return next(agreeing, None) or measured.limit_denominator(1001) or measured
