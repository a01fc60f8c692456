"""The CPU feature level that the core is compiled for. One level serves many models."""

import os
import platform
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from hevcl.errors import UsageError

IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
# LLVM's names, the best last, with what each needs beyond the one before.
LEVELS = (
    {
        "x86-64": "",
        "x86-64-v3": "sse3 ssse3 sse4.1 sse4.2 popcnt cx16 sahf avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave",
        "x86-64-v4": "avx512f avx512bw avx512cd avx512dq avx512vl",
    }
    if IS_X86
    else {"generic": ""}
)


@cache
def usable_levels() -> list[str]:
    """Of this CPU, the best first. HEVCL_CPU_LEVEL names the best that may be used."""
    features, levels = llvm.get_host_cpu_features() if IS_X86 else {}, list[str]()
    for level, needs in LEVELS.items():
        if not all(features.get(name) for name in needs.split()):
            break
        levels.insert(0, level)
    if (best := os.environ.get("HEVCL_CPU_LEVEL") or levels[0]) not in levels:
        raise UsageError(f"HEVCL_CPU_LEVEL must be one of {', '.join(levels)} on this CPU, not {best!r}")
    return levels[levels.index(best) :]


def level_to_compile() -> str:
    return usable_levels()[0]


def has_avx2(level: str) -> bool:
    return IS_X86 and level != "x86-64"


def target_machine(level: str) -> Any:
    """For code that LLVM's own loader places anywhere in a process, as it does Numba's."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    relocation = "static" if IS_X86 else "default"
    return target.create_target_machine(cpu=level, opt=3, reloc=relocation, codemodel="jitdefault", jit=True)
