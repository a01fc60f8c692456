"""Keeps PyAV from losing Ctrl-C.

Where an exception passes through PyAV, as at the end of every file, Cython runs Python code to make its
traceback, and discards what a signal handler raises there. This can go once it no longer does.
"""

import _signal  # type: ignore[import-not-found]  # `signal` takes ten times as long, for its enums
import ctypes
import itertools
import os
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeVar

Result = TypeVar("Result")

_SIGNALS = range(1, _signal.NSIG)
_SIGACTION = ctypes.PyDLL(None).sigaction if os.name == "posix" else None
_Action = ctypes.c_uint64 * 32  # has room for any system's `struct sigaction`


def hearing_signals(call: Callable[[], Result]) -> Result:
    """What a signal handler raises during the call is raised from it."""
    if threading.current_thread() is not threading.main_thread():
        return call()
    listener = _Listener()
    try:
        for number in listener.handlers:
            _set_handler(number, listener)
        return call()
    finally:
        listener.leave()
        if listener.raised:
            raise listener.raised.pop()


class _Listener:
    def __init__(self) -> None:
        handlers = list(map(_signal.getsignal, _SIGNALS))
        self.handlers = dict(
            itertools.compress(zip(_SIGNALS, handlers, strict=True), map(callable, handlers))
        )
        self.raised: list[BaseException] = []

    def __call__(self, number: int, frame: FrameType | None) -> None:
        try:
            self.handlers[number](number, frame)
        except BaseException as error:
            self.raised += [error]
            self.leave()  # this may have interrupted the leaving
            raise

    def leave(self) -> None:
        for number, handler in self.handlers.items():
            if _signal.getsignal(number) is self:
                _set_handler(number, handler)


def _set_handler(number: int, handler: Any) -> None:
    """Only Python's. The system's stays, since another library may have put its own before it."""
    if _SIGACTION is None:
        _signal.signal(number, handler)
        return
    _SIGACTION(number, None, action := _Action())
    try:
        _signal.signal(number, handler)
    finally:
        _SIGACTION(number, action, None)
