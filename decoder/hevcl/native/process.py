"""The process: its cores, and what can happen to it under running threads, a fork or its exit."""

import atexit
import ctypes
import math
import os
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from hevcl.native.control_groups import cpu_quota
from hevcl.native.weak import WeakMembers

Value = TypeVar("Value")

_EXIT_PATIENCE_SECONDS = 60  # a first build of the kernels can take most of this
_FORK_PATIENCE_SECONDS = 0.1  # a library call that lasts longer is waiting for input, and holds no lock

_forks = 0  # that lie between the first process and this one
_exiting_thread: int | None = None
_stoppers: list[Callable[[], None]] = []
_spared, _fork_gates = WeakMembers[object](), WeakMembers["threading.RLock"]()
_forking = threading.RLock()
loading_gate = threading.RLock()  # a fork waits for it however long: the child could load no more code
_held_for_fork: list["threading.RLock"] = []


def _before_fork() -> None:
    for lock in (loading_gate, _forking):
        lock.acquire()
        _held_for_fork.append(lock)
    deadline = time.monotonic() + _FORK_PATIENCE_SECONDS
    for gate in _fork_gates:
        if gate.acquire(timeout=max(deadline - time.monotonic(), 0)):
            _held_for_fork.append(gate)


def _after_fork() -> None:
    held, _held_for_fork[:] = _held_for_fork[::-1], []
    for gate in held:
        gate.release()


def _in_child() -> None:
    global _forks
    _forks += 1
    leak(list(_spared))
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)


def new_fork_gate() -> "threading.RLock":
    """Hold it within a library that takes locks of the whole process, which a child would inherit held."""
    gate = threading.RLock()
    with _forking:
        _fork_gates.add(gate)
    return gate


class Origin:
    """The process in which something was made. A fork leaves its threads behind, and may copy held locks."""

    def __init__(self) -> None:
        self._forks = _forks

    @property
    def is_inherited(self) -> bool:
        return self._forks != _forks


def leak(thing: object) -> None:
    """Never free it, not even at exit."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))


def spare_in_children(owner: object) -> None:
    """Keep a forked child from ever freeing this owner of a driver's objects.

    The child shares the driver's open files, so it would free the device's memory under its parent.
    """
    _spared.add(owner)


class PerProcess(Generic[Value]):
    """A value that is made on first use, and made again after a fork, which leaks the parent's."""

    def __init__(self, make: Callable[[], Value]) -> None:
        self._make = make
        self._values: dict[int, Value] = {}

    def __call__(self) -> Value:
        if _forks not in self._values:
            if self._values:
                leak(list(self._values.values()))
            self._values.setdefault(_forks, self._make())
        return self._values[_forks]


_gates, _own = PerProcess(WeakMembers["threading.RLock"]), PerProcess(threading.local)


def exit_gate() -> "threading.RLock":
    """Hold this while calling a compiler or a driver, or while using their results.

    The interpreter ends a daemon thread wherever it is, and frees libraries under it, which can crash.
    So the exit waits for all who are inside, and from then on no other thread gets in.
    """
    gate: threading.RLock | None = getattr(_own(), "gate", None)
    if gate is None:
        _gates().add(gate := threading.RLock())
        _own().gate = gate
    leave_if_exiting()
    return gate


def leave_if_exiting() -> None:
    """Call now and then while waiting within the gate. Python reports no SystemExit of a thread."""
    if _exiting_thread is not None and _exiting_thread != threading.get_ident():
        raise SystemExit


def at_exit(stop: Callable[[], None]) -> None:
    """Call `stop` at exit, once no other thread is within the gate."""
    _stoppers.append(stop)


@atexit.register
def _close_the_gates() -> None:
    global _exiting_thread
    _exiting_thread, deadline = threading.get_ident(), time.monotonic() + _EXIT_PATIENCE_SECONDS
    for gate in _gates():
        gate.acquire(timeout=max(deadline - time.monotonic(), 0))
        leak(gate)
    for stop in _stoppers:
        stop()


def usable_cores() -> int | None:
    """Threads beyond a container's quota would only have all of them stopped in turn."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores and math.ceil(min(cores, cpu_quota()))
