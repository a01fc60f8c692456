"""Starts the OpenCL drivers, and knows whether this process can still use them."""

import contextlib
import signal
import threading
from collections.abc import Iterator

from hevcl.errors import DeviceError
from hevcl.native.process import Origin, PerProcess
from hevcl.opencl.quirks.pocl_cache import prepare_pocl_cache
from hevcl.opencl.quirks.pyopencl_cache import keep_invokers_in_memory

_lock = PerProcess(threading.Lock)
_started: list[Origin] = []


def forked() -> bool:
    """Whether this process inherited running drivers, whose threads a fork leaves behind."""
    return bool(_started) and _started[0].is_inherited


def start_opencl() -> None:
    """Call before any use of OpenCL, and before taking a lock that a fork may have copied."""
    if forked():
        raise DeviceError(
            "OpenCL does not work in a process forked from one that has used it; "
            "start workers with multiprocessing's 'spawn' method"
        )
    with _lock():
        if not _started:
            prepare_pocl_cache()
            keep_invokers_in_memory()
            _started.append(Origin())


@contextlib.contextmanager
def starting_driver_threads() -> Iterator[None]:
    """A context for calls in which a driver may start threads.

    They and their children inherit a deafness to Ctrl-C. PoCL ends the process if its linker is killed.
    """
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
