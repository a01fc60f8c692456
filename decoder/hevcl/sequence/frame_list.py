"""What is known of a video's frames without decoding them: how many there are, and when each is shown."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from hevcl.errors import FrameIndexError, InputError

Seconds = npt.NDArray[np.float64]

# Forgives the rounding in a time that the caller worked out.
_SLACK_SECONDS = 1e-9


@dataclass(frozen=True)
class FormatChange:
    """From `frame` on, frames have this size and format."""

    frame: int
    width: int
    height: int
    chroma_format: str
    bit_depths: tuple[int, int]


class FrameList:
    """The frames of a video. Each answer reads no more of the file than it needs."""

    name: str

    def __len__(self) -> int:
        raise NotImplementedError

    def has(self, frame: int) -> bool:
        """Whether the video has this frame, counted from 0."""
        raise NotImplementedError

    def times(self, past: float = math.inf) -> Seconds:
        """The times, by frame, with NaN for none. They rise, and may end once one is past this time."""
        raise NotImplementedError

    def seconds(self, frame: int) -> float | None:
        raise NotImplementedError

    def keyframes(self) -> npt.NDArray[np.int64]:
        raise NotImplementedError

    def last_duration(self) -> float:
        raise NotImplementedError

    def coded_bytes(self) -> int:
        """The size of the whole stream, with its filler and messages."""
        raise NotImplementedError

    def format_changes(self) -> tuple[FormatChange, ...]:
        return ()

    def parts(self, frames: Sequence[int]) -> Iterator[tuple[Any, Sequence[int], Sequence[int]]]:
        """Rising frames, in parts: an `Index` that leads to some, those, and its own numbers for them."""
        raise NotImplementedError

    def known_times(self) -> Seconds:
        times = self.times()
        return times[~np.isnan(times)]

    def duration_seconds(self) -> float | None:
        if not len(times := self.known_times()):
            return None
        digits = 9 if abs(times[-1]) < 1e6 else 6  # a recorder counts from 1970, which leaves fewer
        return round(float(times[-1] - times[0]) + self.last_duration(), digits)

    def frames_at(self, moments: Sequence[float]) -> list[int]:
        """The frames that are on show at these times."""
        if not moments:
            return []
        latest = max(moments)
        times = self.times(latest + 1 if math.isfinite(latest) else math.inf)
        frames = np.flatnonzero(~np.isnan(times))
        if not len(times := times[frames]):
            raise InputError(f"{self.name}: has neither timestamps nor a frame rate; use frame numbers")
        for seconds in moments:
            if not times[0] <= seconds <= times[-1]:
                self._check_time(seconds)
        slack = max(_SLACK_SECONDS, 2 * math.ulp(times[-1]))
        places = np.searchsorted(times, np.add(moments, slack), "right") - 1
        return frames[places.clip(0)].tolist()  # type: ignore[no-any-return]

    def _check_time(self, seconds: float) -> None:
        times = self.known_times()
        start, end = times[0], times[-1] + self.last_duration()
        step = min(np.diff(times[:3]), default=self.last_duration())  # the first frame may be a held one
        slack = max(_SLACK_SECONDS, 2 * math.ulp(end))
        if not (start - step + slack < seconds < end - slack or abs(seconds - times[-1]) <= slack):
            raise FrameIndexError(
                f"{self.name}: has no frame at {seconds:.13g} s; it runs from {start:.13g} s to {end:.13g} s"
            )
