"""hevcl keeps OpenCL's rules, under a driver that punishes each lapse. See tools/checks/strict_driver.c."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.clips import SAMPLES
from tools.checks import strict_driver
from tools.checks.installations import NotInstalled
from tools.generators.synthetic import encode, scene


@pytest.fixture(scope="module")
def layer(tmp_path_factory):
    try:
        return strict_driver.environment(tmp_path_factory.mktemp("layer"))
    except NotInstalled as error:
        pytest.skip(str(error))


@pytest.fixture
def strictly(layer, runtime, device):
    def run(*arguments, **variables):
        environment = os.environ | layer | variables | {"PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, *map(str, arguments), "--device", device]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)

    return run


def test_each_mode_and_offload_set_is_exact(strictly):
    result = strictly("-m", "hevcl", "check", SAMPLES / "slices.hevc", "--json", "-")
    assert result.returncode == 0, result.stderr
    saved = json.loads(result.stdout)
    assert (saved["modes"]["zero-copy"], saved["modes"]["mapped"]) == ("shared", "hidden copy")
    assert saved["exact"] and len(saved["decodes"]) >= 4 * 31


def test_large_pictures_are_exact(strictly):
    """They have a queue for downloads, and cross in strips."""
    flags = (
        "--offload",
        "all",
        "--offload",
        "transform,deblock",
        "--transfer",
        "pinned",
        "--transfer",
        "zero-copy",
    )
    result = strictly("-m", "hevcl", "compare", *flags, "--frames", 12, "--repeat", 1, "--json", "-")
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["identical"]


def test_bundles_are_exact(layer, runtime):
    tests = Path(__file__).parents[1] / "engine" / "test_bundles.py"
    chosen = "(each_output and not pinned) or company"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", tests, "-k", chosen]
    result = subprocess.run(command, env=os.environ | layer, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0 and " passed" in result.stdout, result.stdout


LAPSES = """
import sys
from tests.support.driver_calls import replaced
from hevcl.cli import main
from hevcl.opencl.loader import call

def poll_only(real, count, events):
    return 0

def write_no_plan(real, queue, buffer, blocks, offset, size, host, *rest):
    return call("clEnqueueMarkerWithWaitList", queue, *rest)

name, lapse, *arguments = sys.argv[1:]
with replaced(name, globals()[lapse]):
    main(arguments)
"""


@pytest.mark.parametrize(
    "lapse",
    [("clEnqueueWriteBuffer", "write_no_plan"), ("clWaitForEvents", "poll_only")],
    ids=lambda each: each[1],
)
def test_a_lapse_is_punished(strictly, tmp_path, lapse):
    """Plan memory serves again only in a long stream. A stale plan of an intra picture cannot crash."""
    (path := tmp_path / "intra.hevc").write_bytes(encode(scene(96, 64, 60), params={"keyint": 1, "hash": 1}))
    flags = "--offload", "all", "--transfer", "zero-copy", "--threads", 1, "--verify"
    result = strictly("-c", LAPSES, *lapse, "decode", path, *flags)
    assert result.returncode == 3 and "picture hash" in result.stderr, result.stderr


LOSS = """
import sys, hevcl
path, offload, transfer, then, _, device = sys.argv[1:]
data = open(path, "rb").read() * 20
for attempt in range(2):
    try:
        with hevcl.open(data, device=device, offload=offload, transfer=transfer, verify=True) as video:
            for frame in video:
                assert not frame.corrupt
                if then == "close":
                    break
            print("closing", flush=True)
    except hevcl.DeviceError as error:
        print(error, flush=True)
    then = "read"
"""


@pytest.mark.parametrize(
    ("offload", "transfer", "then"),
    [("all", "pinned", "read"), ("transform,deblock", "zero-copy", "read"), ("all", "mapped", "close")],
)
def test_a_lost_device_is_an_error_and_closing_returns(strictly, offload, transfer, then):
    result = strictly(
        "-c", LOSS, SAMPLES / "open-gop.hevc", offload, transfer, then, STRICT_DRIVER_LAUNCHES="60"
    )
    assert (result.returncode, result.stderr) == (0, "")
    first, second = result.stdout.splitlines()
    assert "device" in second and (first == "closing" if then == "close" else "device" in first)
