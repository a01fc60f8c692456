import numpy as np
import pyopencl as cl
import pytest

from hevcl.opencl.allocations import device_buffer
from hevcl.opencl.bandwidth import LOCAL_STEPS, PATTERNS, STEPS, STRIDE, TRANSPOSES, WIDTHS, Meter, ceilings
from hevcl.opencl.channel import Storage
from hevcl.opencl.runtime import runtime_for
from hevcl.opencl.selection import choose_device
from hevcl.opencl.transfer import MODES, choose_transfer, unavailable

SIZE = 1 << 20
WORDS = np.random.default_rng(1).integers(0, 2**32, SIZE // 4, np.uint32)


@pytest.fixture(scope="module")
def runtime():
    return runtime_for(choose_device("auto"))


@pytest.fixture(scope="module")
def meter(runtime):
    return Meter(runtime, least=0)


def fetch(meter, buffer):
    words = np.empty(buffer.size // 4, np.uint32)
    cl.enqueue_copy(meter.queue, words, buffer)
    return words


def launched(runtime, meter, pattern, width):
    data, out = device_buffer(runtime, SIZE), device_buffer(runtime, SIZE)
    cl.enqueue_copy(meter.queue, data, WORDS)
    _, moved = meter.launch(pattern, width, data, out, SIZE)
    return fetch(meter, data), fetch(meter, out), moved


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("pattern", PATTERNS)
def test_kernels_move_the_bytes_that_are_counted(runtime, meter, pattern, width):
    data, sums, moved = launched(runtime, meter, pattern, width)
    vectors = WORDS.reshape(-1, width // 4).sum(1, np.uint32)
    count, group = len(vectors), meter.group
    linear = np.arange(count).reshape(-1, STEPS, group).transpose(0, 2, 1).reshape(-1, STEPS)
    read = {  # for each work-item
        "read one address": linear * 0,
        "read strided": linear * STRIDE % count,
        "read local memory": (np.arange(len(linear))[:, None] + np.arange(LOCAL_STEPS)) % group,
    }.get(pattern, linear)
    assert moved == read.size * width
    if pattern == "write linear":
        assert np.array_equal(data, np.arange(count).repeat(width // 4))
    else:
        assert np.array_equal(sums[: len(read)], vectors[read].sum(1, np.uint32))


@pytest.mark.parametrize("pattern", TRANSPOSES)
def test_transposes(runtime, meter, pattern):
    _, out, moved = launched(runtime, meter, pattern, 4)
    assert np.array_equal(out.reshape(512, 512), WORDS.reshape(512, 512).T) and moved == 2 * SIZE


@pytest.mark.parametrize("mode", MODES)
def test_a_timed_transfer_really_goes_both_ways(runtime, meter, mode):
    if reason := unavailable(runtime, mode):
        pytest.skip(reason)
    storage = Storage(*choose_transfer(runtime, mode).both_sides(SIZE))
    sums = device_buffer(runtime, SIZE // 16 // STEPS * 4)
    meter.round_trip(storage, sums, shared=False)
    assert np.all(fetch(meter, sums) == 0x01010101 * 4 * STEPS % 2**32)
    written = storage.on_host(meter, writes=False)
    meter.finish()
    assert np.array_equal(written.view(np.uint32), np.arange(SIZE // 16).repeat(4))


def test_only_copies_have_a_transfer_ceiling():
    cpu = runtime_for(choose_device("cpu"))
    assert min(ceilings(cpu, "copy")) > 0
    assert ceilings(cpu, "zero-copy")[1:] == (None, None)
