"""The bundled PoCL builds kernels on a CPU that its LLVM does not know."""

import subprocess
import sys

import pytest

from hevcl.opencl.quirks.bundled_pocl import BUILD, instruction_level
from hevcl.opencl.selection import list_devices

UNKNOWN_CPU = """
from hevcl.opencl.quirks import bundled_pocl
from hevcl.opencl.probe import probe
from hevcl.opencl.runtime import runtime_for
from hevcl.opencl.selection import list_devices
device = next(entry.device for entry in list_devices() if entry.device.platform.version == bundled_pocl.BUILD)
bundled_pocl.set_target(device, "generic")
"""
RUN_A_KERNEL = "print(probe(runtime_for(device), 'zero-copy'))"

AVX2 = dict.fromkeys(["avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe"], True)
AVX512 = AVX2 | dict.fromkeys(["avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"], True)


@pytest.fixture
def on_unknown_cpu():
    if not any(entry.device.platform.version == BUILD for entry in list_devices()):
        pytest.skip("the bundled PoCL is not installed")
    return lambda code: subprocess.run(
        [sys.executable, "-c", UNKNOWN_CPU + code], capture_output=True, text=True, timeout=120
    )


def test_listing_the_devices_makes_an_unknown_cpu_usable(on_unknown_cpu):
    done = on_unknown_cpu(f"list_devices(); {RUN_A_KERNEL}")
    assert (done.returncode, done.stdout) == (0, "shared\n"), done.stderr


def test_without_that_nothing_builds(on_unknown_cpu):
    assert "unknown target CPU 'generic'" in on_unknown_cpu(RUN_A_KERNEL).stderr


@pytest.mark.parametrize(
    ("features", "level"),
    [
        (AVX512, "x86-64-v4"),
        (AVX512 | {"avx512bw": False}, "x86-64-v3"),
        (AVX2, "x86-64-v3"),
        (AVX2 | {"fma": False}, "x86-64"),
        ({}, "x86-64"),
    ],
)
def test_the_target_needs_no_instruction_that_the_cpu_lacks(features, level):
    assert instruction_level(features) == level
