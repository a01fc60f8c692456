"""PoCL 7.1 adds barriers to loops and then miscompiles some. A CPU's kernels give it no such loop."""

import os
import re
import subprocess
import sys

import llvmlite.binding
import pytest

from tests.support.decodes import sample
from tests.support.screens import all_tools

DECODE = """
import sys, hevcl
for options in {"output": "rgb"}, {"offload": "inter"}:
    assert len(list(hevcl.open(sys.argv[1], device=sys.argv[2], **options))) > 0
"""

PLANTED = '''
import sys, pyopencl as cl
from hevcl.opencl.runtime import runtime_for
from hevcl.opencl.selection import choose_device
runtime = runtime_for(choose_device(sys.argv[2]))
source = """kernel void planted(global int *a, int n) {
    for (int i = 0; i < n; i++) a[get_group_id(0)] += a[i];
}"""
buffer = cl.Buffer(runtime.context, cl.mem_flags.READ_WRITE, 64)
runtime.program((), source).planted(runtime.queue, (1,), (1,), buffer, bytes(4)).wait()
'''


@pytest.fixture
def has_barriers(runtime, device, tmp_path):
    """Run code, and tell for each kernel whether PoCL named one of its basic blocks after a barrier."""
    if "PoCL 7" not in runtime.device.platform.version:
        pytest.skip("the device is not PoCL 7")

    def run(code, stream=None):
        settings = {"POCL_CACHE_DIR": str(tmp_path), "POCL_LEAVE_KERNEL_COMPILER_TEMP_FILES": "1"}
        command = [sys.executable, "-c", code, stream or sample("tiny.hevc"), device]
        subprocess.run(command, env=os.environ | settings, check=True)
        return {
            path.parts[-3]: bool(
                re.search(r"^\S*barrier\S*:", str(llvmlite.binding.parse_bitcode(path.read_bytes())), re.M)
            )
            for path in tmp_path.rglob("parallel.bc")
        }

    return run


def test_a_cpus_kernels_get_no_barriers(has_barriers):
    found = has_barriers(DECODE)
    kernels = "transform", "add_inter_residuals", "inter", "intra", "draw_maps", "deblock", "sao", "to_rgb"
    assert [name for name in kernels if found[name]] == []


def test_nor_do_those_of_screen_content(has_barriers, tmp_path):
    (tmp_path / "screen.hevc").write_bytes(bytes(all_tools()))
    found = has_barriers(DECODE, tmp_path / "screen.hevc")
    assert [name for name in ("transform", "screen_residuals", "keep_halves", "intra") if found[name]] == []


def test_a_planted_loop_gets_them(has_barriers):
    assert has_barriers(PLANTED)["planted"]
