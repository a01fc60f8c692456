"""Locks for compiled code. They are CPython's own, which work without the GIL on every platform."""

import platform
from typing import Any

from llvmlite import ir

from hevcl.native.intrinsics import call_symbol, load_acquire
from hevcl.native.marks import native, operation
from hevcl.native.records import Record

FOREVER = -1
_I32, _I64 = ir.IntType(32), ir.IntType(64)
_ACQUIRED = 1
_TRIES_BEFORE_SLEEPING = 400  # a mutex is held for far less time than it takes to fall asleep
_SPINS, _PAUSE_MICROSECONDS = 4000, 20  # some 100 µs of spinning, which is what the shortest sleep takes


class WAKEUP(Record):
    """An event that one thread sleeps on until another wakes it. Both hold the same mutex while they change
    it.
    """

    lock: int
    is_armed: int


def _acquire(builder: Any, lock: Any, microseconds: Any) -> Any:
    # A signal ends a timed wait. Some builds of CPython print an error if they resume one too late.
    ends_at_signal = builder.zext(builder.icmp_signed(">", microseconds, _I64(0)), _I32)
    status = call_symbol(builder, "hevcl_acquire_lock", _I32, lock, microseconds, ends_at_signal)
    return builder.zext(builder.icmp_signed("==", status, _I32(_ACQUIRED)), _I64)


def _spin_hint(builder: Any) -> None:
    """It leaves the core to its other thread."""
    if platform.machine() in ("x86_64", "AMD64"):
        call_symbol(builder, "llvm.x86.sse2.pause", ir.VoidType())


_relax = operation(0, _spin_hint)
new_lock = operation(0, lambda b: call_symbol(b, "hevcl_new_lock", _I64))
free_lock = operation(1, lambda b, lock: call_symbol(b, "hevcl_free_lock", ir.VoidType(), lock))
acquire_lock = operation(2, _acquire)
unlock = operation(1, lambda b, lock: call_symbol(b, "hevcl_release_lock", ir.VoidType(), lock))


@native
def lock(mutex: int) -> None:
    for _ in range(_TRIES_BEFORE_SLEEPING):
        if acquire_lock(mutex, 0):
            return
    acquire_lock(mutex, FOREVER)


@native
def make_wakeup(wakeup: WAKEUP) -> None:
    wakeup.lock, wakeup.is_armed = new_lock(), 0
    if not wakeup.lock:
        raise MemoryError
    acquire_lock(wakeup.lock, 0)


@native
def sleep(mutex: int, wakeup: WAKEUP, microseconds: int) -> None:
    """Let go of the mutex until another thread wakes this one, or for at most this long."""
    wakeup.is_armed = 1
    unlock(mutex)
    was_woken = acquire_lock(wakeup.lock, microseconds)
    lock(mutex)
    if not (was_woken or wakeup.is_armed):  # a wake is on its way, and must not end the next sleep
        acquire_lock(wakeup.lock, FOREVER)
    wakeup.is_armed = 0


@native
def prepare_wake(wakeup: WAKEUP) -> int:
    """Call with the mutex, and give the result to `wake` after unlocking, since that takes a system call."""
    was_armed, wakeup.is_armed = wakeup.is_armed, 0
    return wakeup.lock if was_armed else 0


@native
def wake(sleeper: int) -> None:
    if sleeper:
        unlock(sleeper)


@native
def await_word(address: int, least: int, pause_lock: int) -> bool:
    """Whether a word that another running thread raises has come to `least`, after a short wait at most."""
    for _ in range(_SPINS):
        if load_acquire(address) >= least:
            return True
        _relax()
    acquire_lock(pause_lock, _PAUSE_MICROSECONDS)
    return load_acquire(address) >= least
