"""A driver call that fails in compiled code ends its decode, and no other."""

import ctypes
import faulthandler
import itertools

import pyopencl as cl
import pytest

from hevcl import DeviceError
from hevcl.opencl.loader import call
from tests.support.decodes import answer, digest, frames, sample
from tests.support.driver_calls import replaced

NAME = "demo.hevc"
FAILURE = cl.status_code.OUT_OF_RESOURCES
CALLS = [
    ("clSetKernelArg", "copy"),
    ("clEnqueueNDRangeKernel", "copy"),
    ("clEnqueueNDRangeKernel", "zero-copy"),
    ("clEnqueueWriteBuffer", "copy"),
    ("clEnqueueReadBuffer", "copy"),
    ("clEnqueueMapBuffer", "zero-copy"),
    ("clEnqueueUnmapMemObject", "zero-copy"),
    ("clEnqueueMarkerWithWaitList", "zero-copy"),
    ("clGetEventInfo", "copy"),
    ("clGetEventInfo", "zero-copy"),
    ("clFlush", "zero-copy"),
]


@pytest.fixture(autouse=True)
def deadline():
    faulthandler.dump_traceback_later(300, exit=True, file=2)
    yield
    faulthandler.cancel_dump_traceback_later()


def failing(name, fails):
    """`fails` is asked with the number of each call."""
    numbers = itertools.count()

    def substitute(real, *arguments):
        if not fails(next(numbers)):
            return real(*arguments)
        if name != "clEnqueueMapBuffer":
            return FAILURE
        ctypes.c_int32.from_address(arguments[-1]).value = FAILURE
        return 0

    return replaced(name, substitute)


def noting_launches(events):
    def launch(real, *arguments):
        event = ctypes.c_size_t()
        status = real(*arguments[:-1], ctypes.addressof(event))
        events.append(cl.Event.from_int_ptr(event.value, retain=False))
        if arguments[-1]:
            call("clRetainEvent", event.value)
            ctypes.c_size_t.from_address(arguments[-1]).value = event.value
        return status

    return replaced("clEnqueueNDRangeKernel", launch)


@pytest.mark.parametrize(
    "fails",
    [lambda n: n == 0, lambda n: n == 5, lambda n: n >= 2],
    ids=["at-first", "once-later", "for-good"],
)
@pytest.mark.parametrize(("offload", "threads"), [("all", 1), ("all", 3), ("transform,deblock", 2)])
@pytest.mark.parametrize(("name", "transfer"), CALLS)
def test_it_is_a_device_error_and_the_next_video_decodes(device, name, transfer, offload, threads, fails):
    options = {"device": device, "offload": offload, "transfer": transfer, "threads": threads}
    with failing(name, fails), pytest.raises(DeviceError, match="OUT_OF_RESOURCES"):
        digest(frames(sample(NAME), **options))
    assert digest(frames(sample("tiny.hevc"), **options)) == answer("tiny.hevc")


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("name", "transfer"), [each for each in CALLS if "NDRange" not in each[0]])
def test_no_kernel_outlasts_the_memory_of_a_failed_decode(device, name, transfer, threads):
    events = []
    with (
        noting_launches(events),
        failing(name, lambda number: bool(events)),
        pytest.raises(DeviceError, match="OUT_OF_RESOURCES"),
    ):
        digest(frames(sample(NAME), device=device, transfer=transfer, threads=threads))
    assert {event.command_execution_status for event in events} == {cl.command_execution_status.COMPLETE}
