"""Tells the caller about damage: briefly by default, or as an error."""

import logging
import warnings
from collections import deque

from hevcl.errors import BitstreamError, DecodeWarning
from hevcl.pipeline.picture import Picture

_MOST_WARNINGS = 10


class Reports:
    """`faults` counts all damage, in frames and outside them."""

    def __init__(self, on_error: str) -> None:
        self.stops = on_error == "stop"
        self.faults = 0
        self._warnings = 0
        self._told: deque[BitstreamError] = deque(maxlen=_MOST_WARNINGS)
        self._run: tuple[BitstreamError, int] | None = None

    def skipped(self, fault: BitstreamError) -> None:
        """Data that is part of no frame. A run with one cause makes one warning."""
        self.faults += 1
        if self._run and self._run[0].cause != fault.cause:
            self.flush()
        self._run = (self._run[0], self._run[1] + 1) if self._run else (fault, 1)

    def frame(self, picture: Picture, index: int) -> None:
        """Call for each corrupt picture before it is handed out."""
        self.faults += 1
        self.flush()
        fault = picture.fault or picture.inherited_fault
        assert fault
        if self.stops:
            raise BitstreamError(f"frame {index} is damaged: {fault.cause}", fault.offset)
        if fault not in self._told:  # frames that inherit a fault add no warning
            self._told.append(fault)
            self._warn(f"frame {index} is damaged: {fault}")

    def leading_pictures(self, count: int) -> None:
        if count:
            message = "skipped %d leading pictures, which refer to pictures before a random-access point"
            logging.getLogger("hevcl").info(message, count)

    def flush(self) -> None:
        if self._run:
            (fault, count), self._run = self._run, None
            self._warn(f"skipped {'data' if count == 1 else f'{count} NAL units'}: {fault}")

    def _warn(self, message: str) -> None:
        self._warnings += 1
        if self._warnings <= _MOST_WARNINGS:
            warnings.warn(message, DecodeWarning, stacklevel=1)
        elif self._warnings == _MOST_WARNINGS + 1:
            warnings.warn("there is more damage, which is not listed", DecodeWarning, stacklevel=1)
