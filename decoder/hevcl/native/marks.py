"""Marks on the functions of the compiled core. They compile nothing, and cost next to nothing at import.

Only a compiler's process hands the marked functions to Numba; see `compiler/`. Python calls the entry points.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar, cast

from hevcl.native import core
from hevcl.native.store import EntryName

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(eq=False, slots=True)
class Compiled:
    """A function that only other compiled functions may call."""

    function: Callable[..., Any]
    checks_bounds: bool
    is_inlined: bool


@dataclass(eq=False, slots=True)
class Operation:
    """A function of integers whose LLVM instructions come from `emit(builder, *arguments)`."""

    arity: int
    emit: Callable[..., Any]


@dataclass(eq=False, slots=True)
class Routine:
    """Vector code; see routines.py. `emit(builder, has_avx2, bits, arguments)` writes a call of it."""

    write: Callable[..., Any]
    emit: Callable[..., Any]


@dataclass(eq=False, slots=True)
class Builtin:
    """A function that needs Numba's types. It is the one of this name in compiler/builtins.py."""

    name: str


class Entry:
    """A function from records and integers to one integer, with object code of its own.

    Python and compiled code can both call it, and get its exceptions, which can have only a constant message.
    Python passes a record's address.
    """

    def __init__(
        self,
        name: EntryName,
        function: Callable[..., Any],
        records: Sequence[Any] = (),
        releases_gil: bool = True,
    ) -> None:
        self.name, self.function, self.records, self._releases_gil = name, function, records, releases_gil
        self._call = self._first_call

    @property
    def arity(self) -> int:
        return self.function.__code__.co_argcount

    def __call__(self, *arguments: int) -> int:
        result = self._call(*arguments)
        if result < core.LEAST_RESULT:
            raise core.error_of(result)
        return result

    def _first_call(self, *arguments: int) -> int:
        self._call = core.c_function(core.address_of(self.name), self.arity, self._releases_gil)
        return self._call(*arguments)


def native(function: Function) -> Function:
    """The mark for a bounds-checked function that only other compiled functions may call."""
    return cast(Function, Compiled(function, checks_bounds=True, is_inlined=False))


def inlined(function: Function) -> Function:
    return cast(Function, Compiled(function, checks_bounds=True, is_inlined=True))


def vectorised(function: Function) -> Function:
    """The mark for a loop that stays within its arrays' own lengths. A bounds check would keep it scalar."""
    return cast(Function, Compiled(function, checks_bounds=False, is_inlined=True))


def operation(arity: int, emit: Callable[..., Any]) -> Any:
    return Operation(arity, emit)


def entry_point(*records: Any, releases_gil: bool = True) -> Callable[[Function], Function]:
    """The mark of an entry point, for a function at a module's top level.

    `records` are the types of its first arguments.

    Entry points are compiled side by side, so some are there only to divide a large one.
    """

    def mark(function: Function) -> Function:
        name = EntryName(function.__module__, function.__name__)
        return cast(Function, Entry(name, function, records, releases_gil))

    return mark


@cache
def specialised_entry(make: Callable[..., Any], *choices: object) -> Any:
    """The entry point that `make`, which is at a module's top level, returns for these dtypes and flags."""
    return Entry(EntryName(make.__module__, make.__name__, tuple(map(str, choices))), make(*choices))


def prepare(*entries: Any) -> None:
    """Load these entry points now. Those that are missing are compiled together."""
    core.load([entry.name for entry in entries])


def entry_address(entry: Any) -> int:
    """The address of an entry point of three integers, for `call_entry`."""
    return core.address_of(entry.name)
