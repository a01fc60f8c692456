"""How hevcl's Numba functions are compiled and cached."""

import contextlib
import hashlib
import logging
import os
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, codegen, compiler, serialize, types
from numba.core.compiler_lock import global_compiler_lock

from hevcl.native import second_compiler
from hevcl.native.cache import cache_folder
from hevcl.native.cache_key import function_key, machine_key
from hevcl.native.process import compiler_gate
from hevcl.native.shelter import sheltered

Function = TypeVar("Function", bound=Callable[..., Any])

# Reference counts would more than double the time a bin. Without them nothing can be allocated.
_njit: Any = numba.njit  # its stubs lack the private options
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_slowest: list[Callable[..., Any]] = []


class _LinkOnlyLibrary(codegen.JITCodeLibrary):
    """Numba optimises each function and makes machine code for it, then again in every caller.

    Doing that once, in the entry point, nearly halves the first run's wait.
    """

    @property
    def codegen(self) -> Any:
        return self

    def set_env(self, name: str, environment: Any) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return getattr(self._codegen, name)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _LinkOnlyCompiler(compiler.Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _LinkOnlyLibrary(
            self.state.targetctx.codegen(), self.state.func_id.func_qualname
        )
        self.state.library.enable_object_caching()
        return super().define_pipelines()


def _internal(**options: bool) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        dispatcher = _njit(no_cpython_wrapper=True, pipeline_class=_LinkOnlyCompiler, **options, **_OPTIONS)(
            function
        )
        resolve = dispatcher.get_call_template
        # Numba would compile it again for each constant that it is called with.
        dispatcher.get_call_template = lambda kinds, named: resolve(tuple(map(types.unliteral, kinds)), named)
        return cast(Function, dispatcher)

    return decorate


def native(function: Function) -> Function:
    """Compile a bounds-checked function that only other compiled functions may call."""
    return _internal(boundscheck=True, forceinline=False)(function)


def inlined(function: Function) -> Function:
    return _internal(boundscheck=True, forceinline=True)(function)


def vectorised(function: Function) -> Function:
    """For a loop that stays within its arrays' own lengths. A bounds check would keep it scalar."""
    return _internal(boundscheck=False, forceinline=True)(function)


def entry_point(*, releases_gil: bool = True, is_slowest: bool = False) -> Callable[[Function], Function]:
    """Compile a function that Python calls, and keep its code on disk.

    The one that `is_slowest` to compile, whose arguments are all integers, gets a process of its own.
    """

    def decorate(function: Function) -> Function:
        dispatcher = _njit(boundscheck=True, nogil=releases_gil, **_OPTIONS)(function)
        dispatcher._cache = _SourceKeyedCache(function)
        dispatcher.compile = partial(_load_or_compile, weakref.ref(dispatcher))
        _slowest.extend([function] * is_slowest)
        return cast(Function, dispatcher)

    return decorate


def _load_or_compile(dispatcher: "weakref.ref[Any]", signature: Any) -> Any:
    """Ctrl-C within Numba can leave its locks held. So a load is sheltered; compiling takes too long."""
    own: Any = dispatcher()

    def load() -> Any:
        with compiler_gate:
            return type(own).compile(own, signature)

    hears_signals = threading.current_thread() is threading.main_thread()
    if hears_signals and not global_compiler_lock.is_locked() and own._cache.path(signature).exists():
        return sheltered(load)
    return load()


@cache
def specialised_entry(make: Callable[..., Any], *choices: object) -> Any:
    """The entry point that `make` returns for these types and flags."""
    function = make(*choices)
    # Machine code is found by its name, so each choice needs its own.
    function.__name__ = function.__qualname__ = "_".join(map(str, (make.__name__, *choices)))
    return entry_point()(function)


def _all_integers(function: Callable[..., Any]) -> tuple[Any, ...]:
    return (numba.int64,) * function.__code__.co_argcount


def prepare(function: Any) -> None:
    """Compile, or load, an entry point whose arguments are all integers, here where Ctrl-C is heard."""
    if not function.signatures:
        function.compile(_all_integers(function.py_func))


@cache
def entry_address(function: Any) -> int:
    """Of an entry point from three integers to one, for `call_entry`."""
    prepare(function)
    result = function.overloads[(numba.int64,) * 3]
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))


@cache
def _announce_compiling() -> None:
    logging.getLogger("hevcl").info("compiling for this machine; later runs start from the cache")


def _start_on_the_slowest(missed: Callable[..., Any]) -> None:
    while _slowest:
        function = _slowest.pop()
        path = _SourceKeyedCache(function).path(_all_integers(function))
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            if function is not missed and not path.exists() and os.access(path.parent, os.W_OK):
                second_compiler.start(function)


class _SourceKeyedCache(caching.NullCache):
    """A checksummed file for each signature. Files appear atomically, so processes may race."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def path(self, signature: Any) -> Path:
        function, arguments = self._function, hashlib.sha256(str(signature).encode()).hexdigest()[:12]
        return cache_folder() / machine_key() / f"{function.__name__}-{function_key(function)}-{arguments}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        second_compiler.wait_for(self._function)
        with contextlib.suppress(OSError):
            stored = self.path(sig).read_bytes()
            if hashlib.sha256(stored[32:]).digest() == stored[:32]:
                # Numba would first load all its registries, which code without reference counts never uses.
                return compiler.CompileResult._rebuild(target_context, *pickle.loads(stored[32:]))
        _announce_compiling()
        _start_on_the_slowest(self._function)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        payload = serialize.dumps(data._reduce())
        path = self.path(sig)
        try:
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                draft = Path(folder, path.name)
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                draft.replace(path)
        except OSError as error:
            _report_unwritable(error.strerror)


@cache
def _report_unwritable(reason: str) -> None:
    logging.getLogger("hevcl").warning(
        "cannot write the cache in %s (%s), so each run compiles; set HEVCL_CACHE_DIR", cache_folder(), reason
    )
