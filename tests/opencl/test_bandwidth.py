import numpy as np
import pyopencl as cl
import pytest

from hevcl.opencl import bandwidth
from hevcl.opencl.allocations import device_buffer
from hevcl.opencl.bandwidth import PATTERNS, TILE_SIDES, WIDTHS, Trip, ceilings, transfer_rate
from hevcl.opencl.channel import Storage
from hevcl.opencl.meter import LOCAL_STEPS, STEPS, STRIDE, Meter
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


def launched(runtime, meter, make):
    data, out = device_buffer(runtime, SIZE), device_buffer(runtime, SIZE)
    cl.enqueue_copy(meter.queue, data, WORDS)
    launch = make(data, out, SIZE)
    assert meter.gbps(launch) > 0
    return fetch(meter, data), fetch(meter, out), launch.nbytes


@pytest.mark.parametrize(("width", "group"), [*((width, 256) for width in WIDTHS), (16, 32)])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_kernels_move_the_bytes_that_are_counted(runtime, meter, pattern, width, group):
    data, sums, moved = launched(
        runtime, meter, lambda *buffers: meter.pattern(pattern, width, *buffers, group)
    )
    vectors = WORDS.reshape(-1, width // 4).sum(1, np.uint32)
    count = len(vectors)
    linear = np.arange(count).reshape(-1, STEPS, group).transpose(0, 2, 1).reshape(-1, STEPS)
    read = {  # for each work-item
        "read one address": linear * 0,
        "read strided": linear * STRIDE % count,
        "read local memory": (np.arange(len(linear))[:, None] % group + np.arange(LOCAL_STEPS))
        % max(group, LOCAL_STEPS),
    }.get(pattern, linear)
    assert moved == read.size * width
    if pattern == "write linear":
        assert np.array_equal(data, np.arange(count).repeat(width // 4))
    else:
        assert np.array_equal(sums[: len(read)], vectors[read].sum(1, np.uint32))


@pytest.mark.parametrize("side", TILE_SIDES)
@pytest.mark.parametrize(("way", "padding"), [("direct", 1), ("local", 0), ("local", 1)])
def test_transposes(runtime, meter, way, padding, side):
    _, out, moved = launched(
        runtime, meter, lambda *each: meter.tiled(f"transpose_{way}", *each, side, padding)
    )
    assert np.array_equal(out.reshape(512, 512), WORDS.reshape(512, 512).T) and moved == 2 * SIZE


@pytest.mark.parametrize("way", ["direct", "local"])
def test_both_filters_give_the_mean_around_each_byte(runtime, meter, way):
    _, out, moved = launched(runtime, meter, lambda *buffers: meter.tiled(f"filter_{way}", *buffers))
    padded = np.pad(WORDS.view(np.uint8).reshape(1024, 1024), 2, "edge")
    expected = np.lib.stride_tricks.sliding_window_view(padded, (5, 5)).sum((2, 3)) // 25
    assert np.array_equal(out.view(np.uint8), expected.ravel()) and moved == 2 * SIZE


@pytest.mark.parametrize("components", [1, 3])
@pytest.mark.parametrize("layout", ["planar", "interleaved"])
def test_both_layouts_give_the_sums_of_a_pixel(runtime, meter, layout, components):
    _, out, moved = launched(runtime, meter, lambda *buffers: meter.pixels(layout, components, *buffers))
    samples = WORDS.view(np.uint8)[: SIZE // 4 * 3]
    planes = samples.reshape(3, -1) if layout == "planar" else samples.reshape(-1, 3).T
    assert np.array_equal(out.view(np.uint8)[: SIZE // 4], planes[:components].sum(0, np.uint8))
    assert moved == SIZE // 4 * (components + 1)


@pytest.mark.parametrize("mode", MODES)
def test_a_timed_transfer_really_goes_both_ways(runtime, mode):
    meter = Meter(runtime, least=0)  # NVIDIA refuses a kernel whose argument has been an SVM pointer
    if reason := unavailable(runtime, mode):
        pytest.skip(reason)
    storage = Storage(*choose_transfer(runtime, mode).both_sides(SIZE))
    sums = device_buffer(runtime, SIZE // 16 // STEPS * 4)
    meter.round_trip(storage, sums)
    assert np.all(fetch(meter, sums) == 0x01010101 * 4 * STEPS % 2**32)
    written = storage.on_host(meter, writes=False)
    meter.finish()
    assert np.array_equal(written.view(np.uint32), np.arange(SIZE // 16).repeat(4))


def test_only_copies_have_a_transfer_ceiling():
    cpu = runtime_for(choose_device("cpu"))
    assert min(ceilings(cpu, "copy")[:3]) > 0
    assert ceilings(cpu, "zero-copy")[1:3] == (None, None)


def test_every_mode_has_the_same_pass_of_a_kernel(monkeypatch):
    cpu = runtime_for(choose_device("cpu"))
    copies = {"copy": 1e-3, "zero-copy": 0}
    monkeypatch.setattr(
        bandwidth, "timed_trips", lambda _, mode, *__: [Trip(copies[mode], 1e-3, 3e-3, copies[mode])] * 2
    )
    copy, shared = (transfer_rate(cpu, mode, 12_000_000, 0) for mode in copies)
    assert (copy.upload_gbps, copy.download_gbps, copy.copy_upload_gbps) == pytest.approx((6, 3, 12))
    assert (shared.upload_gbps, shared.download_gbps, shared.copy_upload_gbps) == pytest.approx((12, 4, None))
