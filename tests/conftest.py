import os

import pytest


@pytest.fixture(scope="session")
def device():
    """The `device` option of the tests that run kernels. Set HEVCL_TEST_DEVICE to choose one."""
    return os.environ.get("HEVCL_TEST_DEVICE", "auto")


@pytest.fixture(scope="session")
def runtime(device):
    from hevcl.device.runtime import runtime_for
    from hevcl.device.selection import choose_device

    chosen = choose_device(device)
    if chosen is None:
        pytest.skip("no usable OpenCL device")
    return runtime_for(chosen)


@pytest.fixture
def gpu_shapes(runtime, monkeypatch):
    """Lets a CPU build a GPU's tuning: the optimiser of PoCL 3 crashes on the inter kernel in that shape."""
    if runtime.is_cpu:
        monkeypatch.setenv("PYOPENCL_BUILD_OPTIONS", "-cl-opt-disable")
