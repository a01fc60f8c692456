"""The kernels in a GPU's shape are free of races and stray accesses, as the simulator Oclgrind sees them."""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib import resources
from pathlib import Path

import pytest

SAMPLES = resources.files("hevcl.samples")

# Oclgrind's own instruction counter corrupts the heap once several kernels take turns.
NAME_LAUNCHES = """
from tests.support.driver_calls import watching_launches
naming = watching_launches(lambda queue, kernel, *sizes: print(kernel.function_name, "on", queue.device.name))
naming.__enter__()
"""

DECODE = """
import sys, hevcl
from hevcl.output.digest import Digest
digest = Digest()
with hevcl.open(sys.argv[1], device="oclgrind", threads=1) as video:
    for frame in video:
        digest.add(frame.planes)
print("md5", digest.hexdigest())
"""

BUNDLES = """
import sys
from hevcl.api.options import OpenOptions
from hevcl.api.opening import open_reader
from hevcl.output.digest import Digest
from hevcl.stages.device.bundle_launches import SCRATCH_PARTS
SCRATCH_PARTS.update({name: nbytes // 64 for name, nbytes in SCRATCH_PARTS.items()})  # it watches every byte
options = OpenOptions(device="oclgrind", threads=2)
options.settings = options.settings._replace(bundles_among=1)
digest = Digest()
for frame in open_reader(sys.argv[1], options).frames():  # its last pictures do not depend on each other
    digest.add(frame.planes)
print("md5", digest.hexdigest())
"""

WIDEST = "3 16 12 1 0"  # the fields of a SampleFormat
RANDOM_PLAN = """
import sys
from hevcl.stages.device.program import tuning_for
from hevcl.opencl.runtime import runtime_for
from hevcl.opencl.selection import choose_device
from hevcl.plan.layout import SampleFormat
from hevcl.study.kernels.on_device import Checker
from hevcl.study.kernels.random_cases import RandomCase
from hevcl.study.kernels.random_plans.specs import Spec
runtime, sample_format = runtime_for(choose_device("oclgrind")), SampleFormat(*map(int, sys.argv[1].split()))
checker = Checker(runtime, sample_format, tuning_for(runtime))
case = RandomCase(sample_format, Spec(64, 40, 5, constrained=True), 3)
for step in sys.argv[2:]:
    mismatch = checker.check(case, step)
    assert mismatch is None, mismatch
"""

RGB = """
from hevcl.opencl.runtime import runtime_for
from hevcl.opencl.selection import choose_device
from hevcl.plan.layout import Layout, SampleFormat
from tests.support.rgb_cases import check_render, check_rgb
for sample_format in SampleFormat(1, 8, 8, False), SampleFormat(3, 16, 16, False):
    check_rgb(runtime_for(choose_device("oclgrind")), Layout(520, 8, sample_format, False), matrices=[1])
    check_render(runtime_for(choose_device("oclgrind")), Layout(40, 16, sample_format, False), 12)
"""


@pytest.fixture
def simulate(tmp_path):
    """Run Python code, and return its output and Oclgrind's log.

    The `oclgrind` command preloads a library, which the loader in pyopencl's wheel never sees.
    """
    command = shutil.which("oclgrind")
    prefix = Path(command).resolve().parent.parent if command else tmp_path
    drivers = [*prefix.glob("lib*/liboclgrind-rt-icd.so"), *prefix.glob("lib*/*/liboclgrind-rt-icd.so")]
    if not drivers:
        pytest.skip("Oclgrind is not installed")
    (tmp_path / "oclgrind.icd").write_text(f"{drivers[0]}\n")
    log = tmp_path / "log"

    def run(code, *arguments, options=""):
        settings = {
            "OCL_ICD_VENDORS": str(tmp_path),
            "OCLGRIND_DATA_RACES": "1",
            "OCLGRIND_UNIFORM_WRITES": "1",
            "OCLGRIND_MAX_ERRORS": "10",
            "OCLGRIND_LOG": str(log),
            # Oclgrind 21.10 misreads the optimiser's switches on integers of odd widths.
            "OCLGRIND_BUILD_OPTIONS": f"-cl-opt-disable {options}".strip(),
            "PYOPENCL_NO_CACHE": "1",  # its key lacks those options
            "PYTHONPATH": os.pathsep.join(sys.path),
        }
        command = [sys.executable, "-c", NAME_LAUNCHES + code, *arguments]
        return subprocess.run(
            command, env=os.environ | settings, capture_output=True, text=True
        ), log.read_text()

    return run


def kernels_run(result):
    return set(re.findall(r"(\w+) on Oclgrind", result.stdout))


@pytest.mark.parametrize(
    ("code", "suffix"), [(DECODE, ""), (BUNDLES, "_of_bundle")], ids=["alone", "bundled"]
)
def test_a_stream_decodes_cleanly(simulate, code, suffix):
    result, log = simulate(code, str(SAMPLES / "tiny.hevc"))
    assert log == ""
    assert result.returncode == 0, result.stderr
    stages = "transform", "inter", "intra", "draw_maps", "deblock", "sao"
    assert kernels_run(result) >= {stage + suffix for stage in stages}
    manifest = json.loads((SAMPLES / "manifest.json").read_text())
    assert f"md5 {next(e['md5'] for e in manifest if e['path'] == 'tiny.hevc')}" in result.stdout


def test_a_random_plan_with_range_extensions_is_clean(simulate):
    steps = "fused_transform", "draw_maps", "add_inter_residuals", "inter", "intra", "deblock", "sao"
    result, log = simulate(RANDOM_PLAN, WIDEST, *steps)
    assert log == ""
    assert result.returncode == 0, result.stderr
    assert kernels_run(result) >= {"transform", *steps[1:]}


@pytest.mark.parametrize("fields", ["1 8 8 0 1", "3 10 8 0 1"])
def test_a_random_plan_with_screen_content_is_clean(simulate, fields):
    steps = "transform", "screen_residuals", "inter", "keep_halves", "add_inter_residuals", "intra", "deblock"
    result, log = simulate(RANDOM_PLAN, fields, *steps)
    assert log == ""
    assert result.returncode == 0, result.stderr
    assert kernels_run(result) >= set(steps)


def test_the_conversion_to_rgb_is_clean(simulate):
    result, log = simulate(RGB)
    assert log == ""
    assert result.returncode == 0, result.stderr
    assert kernels_run(result) == {"to_rgb"}


def test_a_planted_race_is_found(simulate):
    _, log = simulate(RANDOM_PLAN, WIDEST, "transform", options="-Dbarrier=(void)")
    assert "data race at local memory" in log
    assert "Kernel: transform" in log
