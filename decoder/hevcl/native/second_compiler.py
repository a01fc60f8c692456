"""Compiles the slowest entry point in a second process, which nearly halves the first run's wait.

It only fills the cache. If it fails, or never starts, the function is compiled here like any other.
"""

import atexit
import contextlib
import os
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from hevcl.native.process import leave_if_exiting, usable_cores

_SWITCH = "HEVCL_SECOND_COMPILER"
_SCRIPT = """import importlib, sys
from hevcl.native.jit import prepare
prepare(getattr(importlib.import_module(sys.argv[1]), sys.argv[2]))"""
_LOOK_SECONDS = 0.1
_processes: dict[Callable[..., Any], subprocess.Popen[bytes]] = {}


def start(function: Callable[..., Any]) -> None:
    is_python = sys.executable and not getattr(sys, "frozen", False)
    if is_python and os.environ.get(_SWITCH) != "0" and (usable_cores() or 1) > 1:
        with contextlib.suppress(OSError):
            _processes[function] = subprocess.Popen(
                [sys.executable, "-P", "-c", _SCRIPT, function.__module__, function.__name__],
                env=os.environ | {_SWITCH: "0", "PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )


def wait_for(function: Callable[..., Any]) -> None:
    while function in _processes:
        try:
            _processes[function].wait(_LOOK_SECONDS)
            del _processes[function]
        except subprocess.TimeoutExpired:
            leave_if_exiting()


@atexit.register
def _stop() -> None:
    for process in list(_processes.values()):
        process.kill()
        process.wait()
