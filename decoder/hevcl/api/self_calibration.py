"""Calibrates once, in a child process, when decoding on stand-in prices has been long enough to repay it."""

import contextlib
import logging
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from hevcl.model import known

CALIBRATES_AFTER_S = 30.0  # of decoding, in all processes so far: ten times what a calibration takes
STEP_S = 0.5  # in which that time is noted
_PATIENCE_GROWTH = 4  # after each calibration that was not kept
_LONGEST_CALIBRATION_S = 120


def note_decoding(seconds: float, is_idle: Callable[[], bool]) -> None:
    """Add to the time that all processes have decoded, and calibrate if that is due and this one is idle."""
    ledger, tries = (known.kept_path().with_suffix(suffix) for suffix in (".time", ".tries"))
    with contextlib.suppress(OSError):  # where nothing can be kept, calibrating would never end
        ledger.parent.mkdir(parents=True, exist_ok=True)
        due_s = CALIBRATES_AFTER_S * _PATIENCE_GROWTH ** min(_add(tries, 0), 10)
        if _add(ledger, round(seconds / STEP_S)) * STEP_S >= due_s and is_idle():
            ledger.unlink()  # which only one process can
            _add(tries, 1)
            calibrate_in_a_child()


def _add(path: Path, count: int) -> int:
    """A file's length is the sum, so that processes need no lock."""
    with path.open("ab") as file:
        file.write(bytes(count))
        return file.tell()


def calibrate_in_a_child() -> None:
    """There, OpenCL's start does not keep this process from forking."""
    if sys.executable and not getattr(sys, "frozen", False) and not known.kept_machine():
        logging.getLogger("hevcl").info("calibrating once, so that later jobs are placed well")
        quiet, path = subprocess.DEVNULL, {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        with contextlib.suppress(subprocess.TimeoutExpired):
            subprocess.run(
                [sys.executable, "-P", "-m", "hevcl", "calibrate"],
                env=os.environ | path,
                stdin=quiet,
                stdout=quiet,
                stderr=quiet,
                timeout=_LONGEST_CALIBRATION_S,
            )
    known.machine_to_go_by.cache_clear()
