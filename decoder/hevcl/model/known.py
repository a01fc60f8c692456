"""The calibration that is kept for this machine, and the prices that stand in until there is one."""

import contextlib
import hashlib
import os
import platform
from dataclasses import replace
from functools import cache
from pathlib import Path

from hevcl.errors import Error
from hevcl.model.machine import SHIPPED, Machine, load_machine
from hevcl.native.cache import cache_folder
from hevcl.native.process import usable_cores
from hevcl.opencl.presence import driver_signs
from hevcl.version import VERSION

_STAND_IN = "h100"


def kept_path() -> Path:
    """Its name is of all that tells machines and drivers apart without starting OpenCL."""
    from llvmlite.binding import get_host_cpu_name

    facts = (
        VERSION,
        platform.system(),
        platform.release(),
        get_host_cpu_name(),
        usable_cores(),
        driver_signs(),
    )
    return cache_folder() / "machines" / f"{hashlib.sha256(repr(facts).encode()).hexdigest()[:16]}.json"


def kept_machine() -> Machine | None:
    try:
        return load_machine(kept_path())
    except Error:
        return None


def keep(machine: Machine) -> None:
    """A cache that cannot be written is no error."""
    path = kept_path()
    with contextlib.suppress(Error, OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        machine.write_json(unfinished := path.with_suffix(f".{os.getpid()}"))
        unfinished.replace(path)
    machine_to_go_by.cache_clear()


def forget() -> None:
    with contextlib.suppress(OSError):
        kept_path().unlink()
    machine_to_go_by.cache_clear()


@cache
def machine_to_go_by() -> tuple[Machine, bool]:
    """The prices to choose by, and whether they are calibrated.

    The stand-in has this machine's count of cores.
    """
    if kept := kept_machine():
        return kept, True
    return replace(load_machine(SHIPPED / f"{_STAND_IN}.json"), cores=usable_cores() or 1), False
