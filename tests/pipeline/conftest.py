import pytest

from hevcl.device.transfer import MODES, unavailable


@pytest.fixture(params=MODES)
def mode(request, runtime):
    if reason := unavailable(runtime, request.param):
        pytest.skip(reason)
    return request.param
