"""Lets the bundled PoCL compile for a CPU that is newer than its LLVM, such as AMD's Zen 5.

That LLVM calls such a CPU "generic" and then refuses the name, so no program builds.

There is no supported way round it: none of this build's POCL_ variables names the target, and it is the only
PoCL that pip can install. So the name is replaced in PoCL's own device record. That is done only for this one
build, whose layout is known, and only if the field reads "generic". It can go with a newer wheel of PoCL.
"""

import ctypes
from collections.abc import Mapping

import pyopencl as cl

# The offset holds for this one build, the x86-64 wheel of pocl-binary-distribution 3.0.
BUILD = "OpenCL 3.0 PoCL 3.0-rc2  Linux, Release, RELOC, LLVM 14.0.6, SLEEF, DISTRO, POCL_DEBUG"
_TARGET_OFFSET = 0x280

_V3_FEATURES = ("avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe")
_V4_FEATURES = (*_V3_FEATURES, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")


def name_unknown_cpu(device: cl.Device) -> None:
    """Call before the device builds anything. Other drivers, and CPUs that it knows, are left alone."""
    if device.platform.version == BUILD and _target_field(device).value == b"generic":
        from llvmlite.binding import get_host_cpu_features  # slow to import, and seldom needed

        set_target(device, instruction_level(get_host_cpu_features()))


def set_target(device: cl.Device, target: str) -> None:
    duplicate = ctypes.CDLL(None).strdup  # PoCL owns the string
    duplicate.restype = ctypes.c_void_p
    _target_field(device).value = duplicate(target.encode())


def _target_field(device: cl.Device) -> ctypes.c_char_p:
    return ctypes.c_char_p.from_address(device.int_ptr + _TARGET_OFFSET)


def instruction_level(features: Mapping[str, bool]) -> str:
    for level, needed in ("x86-64-v4", _V4_FEATURES), ("x86-64-v3", _V3_FEATURES):
        if all(features.get(name) for name in needed):
            return level
    return "x86-64"
