"""Tells the caller about damage: briefly by default, or as an error."""

import logging
import warnings
from collections import deque
from dataclasses import dataclass

from hevcl.errors import BitstreamError, DecodeWarning

_MOST_WARNINGS = 10
_MOST_PENDING = 1024


@dataclass
class _Skip:
    """A run of skipped data with one cause."""

    fault: BitstreamError
    next_picture: int
    count: int = 1


class Reports:
    """Reading runs ahead, so skipped data is `pending` until the frames get there."""

    def __init__(self, on_error: str | None, name: str | None = None) -> None:
        """Warnings start with the `name`, if there is one."""
        self.stops, self._prefix = on_error == "stop", f"{name}: " if name else ""
        self.refuses_frames = False  # that are damaged, while they go into an array
        self.faults = 0  # all damage that was reached, in frames and outside them
        self.verified = 0  # frames that had a picture hash to check
        self.pending: deque[_Skip] = deque()
        self._warnings = 0
        self._told: deque[str] = deque(maxlen=_MOST_WARNINGS)

    def skipped(self, fault: BitstreamError, next_picture: int) -> None:
        """Data that is part of no frame."""
        last = self.pending[-1] if self.pending else None
        continues = last and (last.fault.cause, last.next_picture) == (fault.cause, next_picture)
        if last and (continues or len(self.pending) == _MOST_PENDING):
            last.count += 1
        else:
            self.pending.append(_Skip(fault, next_picture))

    def reach(self, number: float) -> None:
        """Report what was skipped before the picture with this number."""
        while self.pending and self.pending[0].next_picture <= number:
            skip = self.pending.popleft()
            self.faults += skip.count
            if self.stops:
                raise skip.fault
            self._warn(f"skipped {'data' if skip.count == 1 else f'{skip.count} NAL units'}: {skip.fault}")

    def pass_over(self, number: float) -> None:
        """Like `reach`, for a part of the stream that the caller did not ask for."""
        while self.pending and self.pending[0].next_picture <= number:
            self.pending.popleft()

    def frame(self, fault: BitstreamError, index: int) -> None:
        """Call for each corrupt frame before it is handed out."""
        self.faults += 1
        if self.stops or self.refuses_frames:
            raise BitstreamError(f"frame {index} is damaged: {fault.cause}", fault.offset)
        if str(fault) not in self._told:  # frames that inherit a fault add no warning
            self._told.append(str(fault))
            self._warn(f"frame {index} is damaged: {fault}")

    def leading_pictures(self, count: int) -> None:
        if count:
            message = "skipped %d leading pictures, which refer to pictures before a random-access point"
            logging.getLogger("hevcl").info(message, count)

    def _warn(self, message: str) -> None:
        self._warnings += 1
        if self._warnings <= _MOST_WARNINGS:
            warnings.warn(self._prefix + message, DecodeWarning, stacklevel=1)
        elif self._warnings == _MOST_WARNINGS + 1:
            warnings.warn(
                f"{self._prefix}there is more damage, which is not listed", DecodeWarning, stacklevel=1
            )
