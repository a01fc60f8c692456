"""Loads the compiled core into this process, which needs no compiler for that.

An entry point is the C function `int64_t f(int64_t, ...)`. A result below LEAST_RESULT is an exception:
FAILED plus the address of a C string with its module, its class, where it was raised, and its message.
"""

import ctypes
import importlib
import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

from hevcl.errors import Error
from hevcl.native import store
from hevcl.native.process import leak, loading_gate
from hevcl.native.store import EntryName, Stored
from hevcl.native.uninterrupted import load as load_module
from hevcl.native.uninterrupted import run_uninterrupted

FAILED = -1 << 63
LEAST_RESULT = FAILED + (1 << 57)  # no platform has longer addresses

# All that the core takes from the interpreter. These work without the GIL, and on every platform.
INTERPRETER_FUNCTIONS = {
    "hevcl_clock": "PyTime_PerfCounterRaw"
    if sys.version_info >= (3, 13)
    else "_PyTime_GetPerfCounterWithInfo",
    "hevcl_calloc": "PyMem_RawCalloc",
    "hevcl_realloc": "PyMem_RawRealloc",
    "hevcl_free": "PyMem_RawFree",
    "hevcl_new_lock": "PyThread_allocate_lock",
    "hevcl_free_lock": "PyThread_free_lock",
    "hevcl_acquire_lock": "PyThread_acquire_lock_timed",
    "hevcl_release_lock": "PyThread_release_lock",
}

_addresses: dict[EntryName, int] = {}


def error_of(result: int) -> Exception:
    module, kind, place, message = ctypes.string_at(result - FAILED).decode().split("\n", 3)
    error: Exception = getattr(importlib.import_module(module), kind)(*[message] * bool(message))
    if not isinstance(error, Error):
        error.add_note(f"in compiled code: {place}")
    return error


def c_function(address: int, arity: int, releases_gil: bool) -> Callable[..., int]:
    prototype = ctypes.CFUNCTYPE if releases_gil else ctypes.PYFUNCTYPE
    return prototype(ctypes.c_int64, *[ctypes.c_int64] * arity)(address)


def address_of(name: EntryName) -> int:
    load([name])
    return _addresses[name]


def load(names: Sequence[EntryName]) -> None:
    """Load these entry points, with all that they call.

    The wait for a compiler is in the caller's thread, where Ctrl-C is heard.
    """
    while wanted := [name for name in names if name not in _addresses]:
        if missing := run_uninterrupted(partial(_load_if_all_are_there, wanted)):
            load_module("hevcl.native.building").await_files(missing)


def find(name: EntryName) -> Stored | None:
    """Look for an entry point's code in the wheel or the cache."""
    from hevcl.native.target import cpu_level

    level = cpu_level()
    folders = [store.CARRIED / store.folder_name(level), store.cached_folder(level)]
    if "hevcl.native.building" in sys.modules:
        folders.append(sys.modules["hevcl.native.building"].folder_for(level))
    return next(filter(None, (store.read(folder / store.file_name(name)) for folder in folders)), None)


def _load_if_all_are_there(names: list[EntryName]) -> list[EntryName]:
    """Returns those that are not."""
    with loading_gate:
        found: dict[EntryName, Stored | None] = {}
        for name in names:
            if name not in found and name not in _addresses:
                stored = found[name] = find(name)
                names += stored.calls if stored else ()
        missing = [name for name, stored in found.items() if not stored]
        if not missing:
            link({name: stored.code for name, stored in found.items() if stored})
        return missing


def link(objects: dict[EntryName, bytes]) -> None:
    import llvmlite.binding as llvm

    engine = _engine()
    for code in objects.values():
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _addresses.update({name: engine.get_function_address(name.symbol) for name in objects})


@cache
def _engine() -> Any:
    import llvmlite.binding as llvm

    from hevcl.native.target import cpu_level, target_machine

    for symbol, name in INTERPRETER_FUNCTIONS.items():
        llvm.add_symbol(symbol, ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine(cpu_level()))
    leak(engine)  # idle threads may be within its code at exit
    return engine
