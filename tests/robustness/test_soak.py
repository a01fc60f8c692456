"""A short run of tools/robustness/soak.py."""

import subprocess
import sys

import pytest

from tools.robustness import soak

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


@pytest.mark.parametrize("flags", ["--offload none", "--transfer pinned"])
def test_memory_threads_and_handles_stay_flat(runtime, device, flags):
    arguments = "--cycles", "60", "--frames", "1000", "--megabytes", "10", "--device", device, *flags.split()
    done = subprocess.run([sys.executable, soak.__file__, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(done.stdout.splitlines()) == 2 + 3 + 10


def test_a_leak_is_noticed():
    readings = [soak.Reading(done, 100 + done, 5, 7 + done) for done in range(10)]
    assert soak.growth(readings, 3) == ["megabytes", "handles"]
