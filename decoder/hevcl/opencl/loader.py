"""OpenCL functions by address, from the loader that pyopencl uses. Another would start the drivers again."""

import ctypes
import functools
import sys
from pathlib import Path
from typing import Any

import pyopencl as cl


def library_name(system: str, extension_module: Path) -> str:
    """pyopencl's wheels bring their own loader, under a name with a hash in it."""
    if system != "win32":
        return str(extension_module)  # a lookup here also searches what it links to
    bundled = sorted((extension_module.parent.parent / "pyopencl.libs").glob("[Oo]pen[Cc][Ll]*.dll"))
    return str(bundled[0]) if bundled else "OpenCL"


@functools.cache
def loader_function(name: str) -> int | None:
    try:
        loader = ctypes.CDLL(library_name(sys.platform, Path(cl._cl.__file__)))
        return ctypes.cast(loader[name], ctypes.c_void_p).value
    except (OSError, AttributeError):
        return None


def call(name: str, *arguments: int, result: Any = ctypes.c_int32) -> int:
    """Every argument is passed as a word, which also serves those of 32 bits."""
    return int(
        ctypes.CFUNCTYPE(result, *[ctypes.c_size_t] * len(arguments))(loader_function(name) or 0)(*arguments)
    )


def extension_function(platform: cl.Platform, name: bytes) -> int | None:
    look_up = loader_function("clGetExtensionFunctionAddressForPlatform")
    prototype = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p)
    return look_up and prototype(look_up)(platform.int_ptr, name)
