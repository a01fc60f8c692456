"""Whole decodes in each transfer mode, and the memory that their frames lie in."""

import ctypes
import gc
import warnings

import numpy as np
import pyopencl as cl
import pytest

from hevcl.errors import DecodeWarning
from hevcl.native.memory import PAGE, page_aligned
from hevcl.opencl.loader import call
from hevcl.opencl.probe import probe
from hevcl.opencl.transfer import choose_transfer
from hevcl.study.measure import Subject
from tests.support.decodes import MAIN_SPLITS, answer, digest, frames, sample
from tests.support.driver_calls import replaced

NAME = "slices.hevc"
DEVICE_SPLITS = MAIN_SPLITS[:2]


@pytest.fixture
def shares_memory(runtime):
    if not runtime.is_cpu:
        pytest.skip("only a CPU is known to share the host's memory")
    assert probe(runtime, "zero-copy") == "shared"


class Allocator:
    def __init__(self, misalignment=0):
        self.blocks, self._misalignment = [], misalignment

    def __call__(self, nbytes):
        self.blocks.append(page_aligned(nbytes + PAGE)[self._misalignment :][:nbytes])
        return self.blocks[-1]

    def holds(self, planes):
        return any(all(np.may_share_memory(plane, block) for plane in planes) for block in self.blocks)


def copied(run, *stages):
    return sum(span.nbytes for span in run.timeline.spans if span.stage in stages)


@pytest.mark.parametrize("offload", DEVICE_SPLITS)
def test_kept_frames_outlive_later_frames_and_the_video(device, mode, offload):
    options = {"device": device, "offload": offload, "transfer": mode, "threads": 1}
    check_kept_frames(options)


def test_kept_frames_outlive_a_decode_on_the_host():
    check_kept_frames({"offload": "none", "threads": 1})


def check_kept_frames(options):
    kept = []
    for index, planes in enumerate(frames(sample(NAME), **options)):
        if index % 5 == 0:  # the others go back to the pool; a part of one plane must be enough
            kept.append((planes[1][3:], planes[1][3:].copy()))
    del planes
    gc.collect()
    assert digest(frames(sample("open-gop.hevc"), **options)) == answer("open-gop.hevc")
    assert len(kept) == 5
    for view, copy in kept:
        np.testing.assert_array_equal(view, copy)


@pytest.mark.parametrize("offload", DEVICE_SPLITS)
def test_zero_copy_on_shared_memory_copies_nothing(device, shares_memory, offload):
    run = Subject(sample(NAME)).measure(device=device, offload=offload, transfer="zero-copy", md5=True)
    assert (run.md5, run.frames) == answer(NAME)
    assert any(span.stage == "download" for span in run.timeline.spans)
    assert copied(run, "upload", "download") == 0


@pytest.mark.parametrize("offload", DEVICE_SPLITS)
def test_copy_counts_at_least_the_frames(device, runtime, offload):
    size = sum(plane.nbytes for planes in frames(sample(NAME), offload="none") for plane in planes)
    run = Subject(sample(NAME)).measure(device=device, offload=offload, transfer="copy")
    assert copied(run, "download") >= size
    # Prediction on the host sends each picture to the device for deblocking; otherwise only plans go.
    assert 0 < copied(run, "upload") < size if offload == "all" else copied(run, "upload") >= size


@pytest.mark.parametrize(
    ("offload", "transfer"),
    [("none", "auto"), ("all", "copy"), ("all", "zero-copy"), (MAIN_SPLITS[1], "auto")],
)
def test_frames_are_page_aligned_and_pooled(device, runtime, offload, transfer):
    with open(sample(NAME), "rb") as file:
        stream = 4 * file.read()
    options = {"device": device, "offload": offload, "transfer": transfer, "threads": 2}
    starts = [planes[0].ctypes.data for planes in frames(stream, **options)]
    assert {start % PAGE for start in starts} == {0}
    # The system may hand out a freed address again, so count the allocations.
    allocator = Allocator()
    count = sum(1 for _ in frames(stream, allocator=allocator, **options))
    assert len(allocator.blocks) < count / 3


@pytest.mark.filterwarnings("error::hevcl.errors.DecodeWarning")
@pytest.mark.parametrize("transfer", ["auto", "copy", "zero-copy"])
@pytest.mark.parametrize("offload", MAIN_SPLITS)
def test_frames_lie_in_the_callers_memory(device, runtime, offload, transfer):
    allocator = Allocator()
    decoded = list(
        frames(sample(NAME), device=device, offload=offload, transfer=transfer, allocator=allocator)
    )
    assert digest(decoded) == answer(NAME)
    assert all(allocator.holds(planes) for planes in decoded)


def test_the_callers_memory_is_decoded_into_without_a_copy(device, shares_memory):
    run = Subject(sample(NAME)).measure(device=device, allocator=Allocator(), md5=True)
    assert (run.transfer, run.md5, copied(run, "upload", "download")) == ("zero-copy", answer(NAME)[0], 0)


@pytest.mark.parametrize("misalignment", [1, 64])
@pytest.mark.parametrize("offload", MAIN_SPLITS)
def test_misaligned_memory_works_with_one_warning(device, runtime, offload, misalignment):
    allocator = Allocator(misalignment)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        decoded = list(frames(sample("main10.hevc"), device=device, offload=offload, allocator=allocator))
    assert digest(decoded) == answer("main10.hevc")
    assert all(allocator.holds(planes) for planes in decoded)
    (message,) = [str(warning.message) for warning in caught if warning.category is DecodeWarning]
    assert f"aligned to {PAGE} bytes" in message


def test_a_frame_waits_for_its_kernels_even_if_its_map_ends_first(runtime, device):
    """A driver need not hold back a map of host-resident memory, which has nothing to copy."""
    if choose_transfer(runtime, "zero-copy").sharing != "shared":
        pytest.skip("the device does not share host memory")
    ended, maps = cl.UserEvent(runtime.context), []
    ended.set_status(cl.command_execution_status.COMPLETE)

    def map_at_once(real, *arguments):
        *before, event, status = arguments
        if event:
            maps.append(call("clRetainEvent", ended.int_ptr))
            ctypes.c_size_t.from_address(event).value = ended.int_ptr
        return real(*before, 0, status)

    with replaced("clEnqueueMapBuffer", map_at_once):
        assert digest(frames(sample("demo.hevc"), device=device, transfer="zero-copy")) == answer("demo.hevc")
    assert maps == [0] * answer("demo.hevc")[1]
