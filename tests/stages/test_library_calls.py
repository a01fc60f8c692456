"""On Zen 4, PoCL 3 garbles wide vectors that pass to or from its library. So no CPU is given such calls."""

import os
import re
import subprocess
import sys

import pytest

BUILD = """
from hevcl.opencl.meter import Meter
from hevcl.stages.device.program import decoding_program, rgb_program
from hevcl.stages.device.tuning import CPU_TUNING
from hevcl.opencl.runtime import runtime_for
from hevcl.opencl.selection import choose_device
from hevcl.plan.layout import Layout, SampleFormat
runtime = runtime_for(choose_device("cpu"))
"""

SHIPPED = """
Meter(runtime).pattern("read linear", 64, None, None, 1 << 20)
Meter(runtime).pixels("planar", 3, None, None, 1 << 20)
for fields in (1, 8, 8, False), (2, 10, 10, False), (3, 16, 16, True), (3, 8, 8, False, True):
    layout = Layout(64, 64, SampleFormat(*fields), False)
    decoding_program(runtime, layout, CPU_TUNING)
    rgb_program(runtime, layout, CPU_TUNING)
"""

PLANTED = """
runtime.program((), "kernel void planted(global int8 *a) { a[0] = abs(a[1]) > 1u; }")
"""


@pytest.fixture
def wide_calls(runtime, tmp_path):
    """Run code, and find library functions of 8 or 16 elements by their mangled names in PoCL's cache."""
    if not runtime.is_cpu or runtime.device.platform.name != "Portable Computing Language":
        pytest.skip("the device is not PoCL's CPU")

    def run(code):
        settings = {"POCL_CACHE_DIR": str(tmp_path), "PYOPENCL_NO_CACHE": "1"}
        subprocess.run([sys.executable, "-c", BUILD + code], env=os.environ | settings, check=True)
        bitcode = b"".join(path.read_bytes() for path in tmp_path.glob("*/*/program.bc"))
        return set(re.findall(rb"_Z\d+_cl_[a-z_]+?\d*(?:Dv)?(?:8|16)", bitcode))

    return run


def test_a_cpus_kernels_pass_no_wide_vector_to_the_library(wide_calls):
    assert wide_calls(SHIPPED) == set()


def test_a_planted_call_is_found(wide_calls):
    assert wide_calls(PLANTED) == {b"_Z7_cl_absDv8"}
