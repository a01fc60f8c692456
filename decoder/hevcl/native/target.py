"""The CPU feature level that the core is compiled for. One level serves many models."""

import os
import platform
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from hevcl.errors import UsageError

IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
_V3_FEATURES = "sse3 ssse3 sse4.1 sse4.2 popcnt cx16 sahf avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave"


@cache
def cpu_level() -> str:
    """The feature level to compile for, by LLVM's name: the best that this CPU has, unless HEVCL_CPU_LEVEL
    names another.
    """
    levels = ["x86-64" if IS_X86 else "generic"]
    if IS_X86 and all(map(llvm.get_host_cpu_features().get, _V3_FEATURES.split())):
        levels.insert(0, "x86-64-v3")
    if (level := os.environ.get("HEVCL_CPU_LEVEL") or levels[0]) not in levels:
        raise UsageError(f"HEVCL_CPU_LEVEL must be one of {', '.join(levels)} on this CPU, not {level!r}")
    return level


def has_avx2(level: str) -> bool:
    return level == "x86-64-v3"


def target_machine(level: str) -> Any:
    """LLVM's target for code that LLVM's own loader places anywhere in a process, as it does Numba's."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    relocation = "static" if IS_X86 else "default"
    return target.create_target_machine(cpu=level, opt=3, reloc=relocation, codemodel="jitdefault", jit=True)
