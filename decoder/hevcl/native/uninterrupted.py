"""Runs a function to its end, in a thread that no signal reaches.

An interrupt between enqueueing a trial kernel and waiting for it would free the kernel's memory under it.
"""

import _thread
import importlib
import queue
from collections.abc import Callable
from functools import cache, partial
from types import ModuleType
from typing import TypeVar

from hevcl.native.process import exit_gate

Result = TypeVar("Result")


def run_uninterrupted(function: Callable[[], Result]) -> Result:
    """Call a function where no signal reaches it.

    It runs to its end in a thread of its own. Only the wait for that can be interrupted.
    """
    outcome: queue.SimpleQueue[tuple[Result] | BaseException] = queue.SimpleQueue()

    def run() -> None:
        try:
            with exit_gate():
                outcome.put((function(),))
        except BaseException as error:
            outcome.put(error)

    try:
        _thread.start_new_thread(run, ())
    except RuntimeError as error:
        raise MemoryError("cannot start a thread") from error
    result = outcome.get()
    if isinstance(result, BaseException):
        raise result
    return result[0]


@cache
def load(module: str) -> ModuleType:
    """Import a module late, and uninterrupted.

    Ctrl-C in one can leave Python's import lock held, which stops other threads.
    """
    return run_uninterrupted(partial(importlib.import_module, module))
