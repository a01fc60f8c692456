"""Shares a caller's own work with threads that last no longer than it does."""

import _thread
import contextlib
import queue
from collections.abc import Callable, Sequence
from typing import TypeVar

from hevcl.native.process import exit_gate

Share = TypeVar("Share")


def with_helpers(hands: Sequence[Callable[[Share], None]], shares: Sequence[Share]) -> None:
    """Each share goes to one of the hands, of which the caller is the first.

    Nobody waits for a helper that comes too late, as on a busy machine. Hands keep their memory alive, so
    an interrupted caller can leave them to finish.
    """
    untaken, outcomes = iter(shares), queue.SimpleQueue[BaseException | None]()

    def work(hand: Callable[[Share], None]) -> None:
        for share in untaken:
            hand(share)
            outcomes.put(None)

    def help_with(hand: Callable[[Share], None]) -> None:
        try:
            with exit_gate():
                work(hand)
        except BaseException as error:
            outcomes.put(error)

    with contextlib.suppress(RuntimeError):  # no more threads can be started
        for hand in hands[1:]:
            _thread.start_new_thread(help_with, (hand,))
    work(hands[0])
    for _ in shares:
        if error := outcomes.get():
            raise error
