"""Keeps pyopencl's cache of argument setters off the disk.

pyopencl stores them in SQLite, and raises whatever goes wrong with that file: a full disk, a read-only home,
a damaged database. Making a setter anew takes no longer than fetching it.

The supported switch, PYOPENCL_NO_CACHE, does not serve. It is read once, as pyopencl is imported, which the
caller may have done already. And it also turns off the cache of built programs, for the caller's own too.
So this sets two private names, and setup.cfg bounds pyopencl's version. It can go once pyopencl survives a
failure of that cache.
"""

import importlib
from typing import Any

import pyopencl as cl


class _Invokers(dict[Any, Any]):
    store_if_not_present = dict.setdefault


def keep_invokers_in_memory() -> None:
    setting, cl._PYOPENCL_NO_CACHE = cl._PYOPENCL_NO_CACHE, True
    try:
        vars(importlib.import_module("pyopencl.invoker")).setdefault("invoker_cache", _Invokers())
    finally:
        cl._PYOPENCL_NO_CACHE = setting
