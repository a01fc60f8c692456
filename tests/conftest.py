import os
import uuid
from pathlib import Path

import pytest

from hevcl.api import choosing
from hevcl.model import known
from hevcl.native.process import PerProcess
from hevcl.opencl import MODES
from hevcl.opencl.transfer import unavailable

DEVICE = os.environ.get("HEVCL_TEST_DEVICE", "auto")


@pytest.fixture(scope="session")
def runtime():
    """Of the device that HEVCL_TEST_DEVICE names. A test is skipped only if none is named and none exists."""
    from hevcl.opencl.runtime import runtime_for
    from hevcl.opencl.selection import choose_device

    chosen = choose_device(DEVICE)
    if chosen is None:
        pytest.skip("no usable OpenCL device")
    return runtime_for(chosen)


@pytest.fixture
def device(request):
    """The `device` option. A case that offloads needs a real one, or it would pass on the host."""
    parameters = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    if parameters.get("offload") not in ("none", ()):
        request.getfixturevalue("runtime")
    return DEVICE


@pytest.fixture
def hevcl(capsys, monkeypatch):
    """Runs the command, and returns its exit code, output and messages."""
    from hevcl.cli import main

    monkeypatch.setenv("COLUMNS", "200")

    def run(*arguments):
        with pytest.raises(SystemExit) as caught:
            main([str(argument) for argument in arguments])
        return (caught.value.code, *capsys.readouterr())

    return run


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    """What a test times need not be steady."""
    monkeypatch.setattr("hevcl.study.profiling.PROFILE_SECONDS", 0.001)
    monkeypatch.setattr("hevcl.study.comparing.RUN_SECONDS", 0.001)
    monkeypatch.setattr("hevcl.study.comparing.TURNS_SECONDS", 0)


@pytest.fixture(autouse=True)
def no_calibration(monkeypatch, tmp_path_factory):
    """No test finds a calibration, or what "auto" has learnt, of the user's or of another test."""
    path = tmp_path_factory.getbasetemp() / "machines" / f"{uuid.uuid4()}.json"
    monkeypatch.setattr(known, "kept_path", lambda: path)
    monkeypatch.setattr(choosing, "process_state", PerProcess(choosing.ProcessState))
    known.machine_to_go_by.cache_clear()


@pytest.fixture(params=MODES)
def mode(request, runtime):
    if reason := unavailable(runtime, request.param):
        pytest.skip(reason)
    return request.param


# With warm caches, these take under two minutes on two cores: `tools/test -m quick`.
QUICK = (
    *("container/", "entropy/", "model/", "sequence/", "syntax/", "test_imports.py", "test_released.py"),
    *("api/test_known_answers.py", "api/test_samples.py", "api/test_live.py", "stages/test_offload.py"),
)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.relative_to(Path(__file__).parent).as_posix().startswith(QUICK):
            item.add_marker(pytest.mark.quick)
