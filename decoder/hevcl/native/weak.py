"""Following an object's end without running Python, which forgets a Ctrl-C that it hears in a finaliser.

`weakref.WeakSet` and `weakref.finalize` do run Python.
"""

import weakref
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

Member = TypeVar("Member")


class OnDrop:
    """Calls a function when it is dropped. That must be compiled code."""

    __slots__ = ("__del__",)

    def __init__(self, function: Callable[[], object]) -> None:
        self.__del__ = function


class WeakMembers(Generic[Member]):
    """Any thread may add one while another iterates."""

    def __init__(self) -> None:
        self._references: set[weakref.ref[Member]] = set()

    def add(self, member: Member) -> None:
        self._references.add(weakref.ref(member, self._references.discard))

    def __iter__(self) -> Iterator[Member]:
        return iter([member for each in self._references.copy() if (member := each()) is not None])
