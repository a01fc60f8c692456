"""A digest of all that goes into a compiled function.

Numba's own key misses an edit to a callee in another file, and to a constant. This one follows the names
in the function itself, so it does not depend on where anything lies.
"""

import enum
import hashlib
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite.binding
import numba
import numpy as np
from numba.core import config

# NUMBA_ variables that change the code. One run without bounds checks must not leave its code to others.
_CODE_SETTINGS = "BOUNDSCHECK", "OPT", "CPU_NAME", "CPU_FEATURES", "ENABLE_AVX", "LOOP_VECTORIZE"
_LIBRARIES = "numba", "numpy", "llvmlite", *sys.stdlib_module_names


def machine_key() -> str:
    """Of the compiler, the processor, and this package's extensions of Numba, which no function names."""
    settings = [getattr(config, name) for name in _CODE_SETTINGS]
    extensions = [_file_digest(str(path)) for path in sorted(Path(__file__).parent.glob("*.py"))]
    return _digest((sys.version, numba.__version__, np.__version__, _processor(), settings, extensions))


def function_key(function: Callable[..., Any]) -> str:
    return _digest(list(_ingredients(function, set())))


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:20]


@cache
def _processor() -> tuple[str, str]:
    return llvmlite.binding.get_host_cpu_name(), llvmlite.binding.get_host_cpu_features().flatten()


@cache
def _file_digest(path: str) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] not in _LIBRARIES


def _ingredients(value: Any, seen: set[int]) -> Iterator[object]:
    """The files of the functions that can be reached from `value`, and the constants that they read."""
    value = getattr(value, "py_func", None) or getattr(value, "_defn", value)  # compiled, or an intrinsic
    if isinstance(value, int | float | str | bytes):
        yield value
    elif isinstance(value, tuple | list):
        for each in value:
            yield from _ingredients(each, seen)
    elif id(value) in seen:
        return
    elif isinstance(value, np.dtype | np.ndarray):
        seen.add(id(value))
        yield _digest(
            value.descr if isinstance(value, np.dtype) else (value.dtype, value.shape, value.tobytes())
        )
    elif isinstance(value, enum.EnumType):
        yield list(value.__members__.items())
    elif isinstance(value, type):
        yield value.__module__, value.__qualname__  # an exception is pickled by these
        seen.add(id(value))
        members = (getattr(member, "fget", member) for member in vars(value).values())
        yield from _ingredients([each for each in members if isinstance(each, FunctionType)], seen)
    elif isinstance(value, FunctionType) and _is_ours(value.__module__):
        seen.add(id(value))
        yield value.__module__, value.__qualname__, _file_digest(value.__code__.co_filename)
        names = list(_names(value.__code__))
        scopes = [value.__globals__]
        for scope in scopes:
            for named in (scope[name] for name in names if name in scope):
                if not isinstance(named, ModuleType):
                    yield from _ingredients(named, seen)
                elif _is_ours(named.__name__) and not any(vars(named) is known for known in scopes):
                    scopes.append(vars(named))
        yield from _ingredients([cell.cell_contents for cell in value.__closure__ or ()], seen)
