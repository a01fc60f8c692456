"""The time at which each frame is shown."""

import math
from fractions import Fraction


class Clock:
    """Takes the container's timestamps. Without any, it counts frames at the VUI's rate."""

    def __init__(self) -> None:
        self._is_stamped = False
        self._rate: Fraction | None = None
        self._ticks, self._ticks_a_second = 0, 1
        self._start, self._frames = 0.0, 0  # since the rate last changed

    def seconds(self, stamp: float, rate: Fraction | None) -> float | None:
        """Call once for each frame, in output order, with its timestamp or NaN, and its VUI's rate."""
        if not math.isnan(stamp):
            self._is_stamped = True
            return stamp
        if rate is None or self._is_stamped:
            return None
        if rate is not self._rate and rate != self._rate:
            self._start, self._frames = self._now(), 0
            self._rate, self._ticks, self._ticks_a_second = rate, rate.denominator, rate.numerator
        now = self._now()
        self._frames += 1
        return now

    def _now(self) -> float:
        return self._start + self._frames * self._ticks / self._ticks_a_second
