import ctypes
import gc
import mmap
import warnings
import weakref

import numpy as np
import pyopencl as cl
import pytest

from hevcl.errors import DecodeWarning, DeviceError, UsageError
from hevcl.native.memory import PAGE, is_page_aligned, page_aligned
from hevcl.opencl import allocations, transfer
from hevcl.opencl import probe as probing
from hevcl.opencl.channel import Channel, Storage
from hevcl.opencl.loader import call
from hevcl.opencl.memory import MAPPED_BUFFER
from hevcl.opencl.probe import probe
from hevcl.opencl.runtime import Runtime, runtime_for
from hevcl.opencl.selection import choose_device, list_devices
from hevcl.opencl.transfer import MODES, choose_transfer, unavailable
from tests.support.driver_calls import replaced

SIZE = 4 * PAGE
USABLE = [entry for entry in list_devices() if entry.unusable is None]
SHADOWED = weakref.WeakValueDictionary()  # by handle


@pytest.fixture(params=USABLE, ids=lambda entry: entry.platform)
def runtime(request):
    return runtime_for(request.param.device)


@pytest.fixture
def cpu():
    """A runtime of its own, so that what a test fakes is not memoised for others."""
    return Runtime(choose_device("cpu"))


def storage_of(chosen, *, for_frames=False):
    device = chosen.device_memory(SIZE, for_frames=for_frames)
    return Storage(device if device.is_mappable else chosen.host_memory(SIZE, for_frames=for_frames), device)


def round_trip(runtime, storage, question=41):
    """Host writes, the kernel adds one on each page, host reads."""
    channel = Channel(runtime)
    written = storage.on_host(channel, writes=True)
    channel.finish()
    written.view(np.uint32)[:] = question
    del written
    kernel = cl.Kernel(runtime.program(("probe.cl",)), "answer")
    storage.on_device(channel, writes=False)
    kernel.set_arg(0, storage.on_device(channel, writes=True))
    cl.enqueue_nd_range_kernel(channel.queue, kernel, (SIZE // PAGE,), (1,))
    result = storage.on_host(channel, writes=False)
    channel.finish()
    return result, {"upload": channel.state.copied_up, "download": channel.state.copied_down}


def answered(result, question=41):
    expected = np.full((SIZE // PAGE, PAGE // 4), question, np.uint32)
    expected[:, 1] += 1
    return np.array_equal(result.view(np.uint32), expected.ravel())


@pytest.mark.parametrize("mode", MODES)
def test_each_mode_carries_data_or_is_refused_with_the_reason(runtime, mode):
    if reason := unavailable(runtime, mode):
        with pytest.raises(DeviceError, match=reason):
            choose_transfer(runtime, mode)
        return
    storage = storage_of(choose_transfer(runtime, mode))
    for question in (1, 2, 3):  # later ones reuse the memory
        result, copied = round_trip(runtime, storage, question)
        assert answered(result, question)
        expected = 0 if probe(runtime, mode) == "shared" else SIZE
        assert copied == {"upload": expected, "download": expected}


@pytest.mark.parametrize("mode", ["copy", "pinned", "zero-copy", "mapped", "svm"])
def test_a_view_keeps_its_memory_past_its_storage(runtime, mode):
    if unavailable(runtime, mode):
        pytest.skip(f"no {mode}")
    kept = round_trip(runtime, storage_of(choose_transfer(runtime, mode)), 7)[0][:]
    gc.collect()
    others = [round_trip(runtime, storage_of(choose_transfer(runtime, mode)))[0] for _ in range(3)]
    assert kept.ctypes.data not in [other.ctypes.data for other in others]
    assert answered(kept, 7) and all(map(answered, others))


@pytest.mark.parametrize("mode", ["copy", "pinned", "zero-copy", "mapped"])
def test_host_blocks_are_aligned_and_writable(runtime, mode):
    block = choose_transfer(runtime, mode).host_block(SIZE)
    block[:] = 5
    assert is_page_aligned(block) and block.sum() == 5 * SIZE


def test_dropped_pinned_memory_is_unmapped(cpu, monkeypatch):
    buffers, make = [], cl.Buffer
    monkeypatch.setattr(cl, "Buffer", lambda *args: buffers.append(make(*args)) or buffers[-1])
    view = allocations.pinned(cpu, SIZE)[8:]
    assert buffers[0].get_info(cl.mem_info.MAP_COUNT) == 1
    del view
    assert buffers[0].get_info(cl.mem_info.MAP_COUNT) == 0


def test_a_cpu_shares_memory(cpu):
    assert probe(cpu, "zero-copy") == "shared"
    assert probe(cpu, "pinned") == "explicit copy"
    chosen = choose_transfer(cpu, "auto")
    assert (chosen.name, chosen.wraps_plans) == ("zero-copy", True)


class Shadowed(allocations.Block):
    """What a discrete GPU's driver does: a device copy, moved by map and unmap."""

    def __init__(self, runtime, nbytes):
        super().__init__(runtime, MAPPED_BUFFER, nbytes, allocations.device_buffer(runtime, nbytes))
        self.shadow, SHADOWED[self.state.handle] = page_aligned(nbytes), self

    def map(self):
        cl.enqueue_copy(self._runtime.queue, self.shadow, self.argument)
        return self.shadow

    def unmap(self):
        cl.enqueue_copy(self._runtime.queue, self.argument, self.shadow)


@pytest.fixture
def shadowing_driver():
    """Compiled code maps and unmaps what is `Shadowed` by copying it."""

    def copy(name, queue, handle, event):
        shadow = SHADOWED[handle].shadow
        return call(name, queue, handle, 0, 0, shadow.nbytes, shadow.ctypes.data, 0, 0, event)

    def map_buffer(real, queue, handle, *rest):
        *_, event, status = rest
        ctypes.c_int32.from_address(status).value = copy("clEnqueueReadBuffer", queue, handle, event)
        return SHADOWED[handle].shadow.ctypes.data

    def unmap_buffer(real, queue, handle, *rest):
        return copy("clEnqueueWriteBuffer", queue, handle, rest[-1])

    with replaced("clEnqueueMapBuffer", map_buffer), replaced("clEnqueueUnmapMemObject", unmap_buffer):
        yield


def test_auto_follows_the_probe_when_the_driver_copies(cpu, monkeypatch, shadowing_driver):
    monkeypatch.setitem(allocations.MAPPABLES, "zero-copy", Shadowed)
    assert probe(cpu, "zero-copy") == "hidden copy"
    assert choose_transfer(cpu, "auto").name == "mapped"
    assert choose_transfer(cpu, "auto", page_aligned).name == "copy"
    hidden = choose_transfer(cpu, "zero-copy")
    result, copied = round_trip(cpu, storage_of(hidden))
    assert answered(result) and copied == {"upload": SIZE, "download": SIZE} and not hidden.wraps_plans

    monkeypatch.setitem(allocations.MAPPABLES, "mapped", Shadowed)
    assert choose_transfer(Runtime(cpu.device), "auto").name == "pinned"


@pytest.mark.parametrize(("seconds_a_byte", "expected"), [(0, "shared"), (1 / 50e9, "hidden copy")])
def test_coarse_svm_works_and_is_judged_by_the_cost_of_a_map(cpu, monkeypatch, seconds_a_byte, expected):
    real = probing.map_seconds
    monkeypatch.setattr(allocations, "svm_grain", lambda runtime: "coarse")
    monkeypatch.setattr(probing, "svm_grain", lambda runtime: "coarse")
    monkeypatch.setattr(
        probing, "map_seconds", lambda *args: real(*args) * 0 + args[2].nbytes * seconds_a_byte
    )
    assert probe(cpu, "svm") == expected
    assert answered(round_trip(cpu, storage_of(choose_transfer(cpu, "svm")))[0])


def test_direct_buffers_come_from_the_extension_function(cpu, monkeypatch):
    calls = []

    @allocations._CreateBufferNV
    def create(context, flags, flags_nv, size, host, status):
        calls.append((context, flags, flags_nv, size, host))
        if size > 1 << 30:
            status[0] = cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE
            return None
        buffer = cl.Buffer(cpu.context, flags, size)
        ctypes.CDLL(cl._cl.__file__).clRetainMemObject(ctypes.c_void_p(buffer.int_ptr))
        return buffer.int_ptr

    assert allocations.extension_function(cpu.device.platform, b"clIcdGetPlatformIDsKHR")
    assert allocations.extension_function(cpu.device.platform, b"clCreateBufferNV") is None
    monkeypatch.setattr(
        allocations, "extension_function", lambda *_: ctypes.cast(create, ctypes.c_void_p).value
    )
    monkeypatch.setattr(allocations, "missing_feature", lambda *_: None)
    monkeypatch.setattr(probing, "missing_feature", lambda *_: None)
    direct = choose_transfer(cpu, "direct")
    assert answered(round_trip(cpu, storage_of(direct))[0])
    assert calls[-1] == (cpu.context.int_ptr, cl.mem_flags.READ_WRITE, 1, SIZE, None)
    with pytest.raises(DeviceError, match="MEM_OBJECT_ALLOCATION_FAILURE"):
        direct.device_memory(1 << 33)
    # Page-locked memory comes from there too, since that takes none of the device's.
    assert not allocations.pinned_takes_device_memory(cpu)
    assert is_page_aligned(allocations.pinned(cpu, SIZE))
    assert calls[-1][2:4] == (1, SIZE + PAGE)


@pytest.mark.parametrize(("mode", "copied"), [("auto", 0), ("zero-copy", 0), ("copy", SIZE)])
def test_frames_land_in_the_callers_memory(cpu, mode, copied):
    given = []
    chosen = choose_transfer(cpu, mode, lambda nbytes: given.append(mmap.mmap(-1, nbytes + 100)) or given[-1])
    round_trip(cpu, storage_of(chosen))
    assert not given
    _, counted = round_trip(cpu, storage_of(chosen, for_frames=True))
    assert answered(np.frombuffer(given[0], np.uint8, SIZE)) and counted["download"] == copied


def test_misaligned_memory_is_copied_with_one_warning(cpu):
    given = []
    chosen = choose_transfer(cpu, "auto", lambda n: given.append(page_aligned(n + 16)[16:]) or given[-1])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = [round_trip(cpu, storage_of(chosen, for_frames=True)) for _ in range(3)]
    assert [(w.category, "4096" in str(w.message)) for w in caught] == [(DecodeWarning, True)]
    assert len(given) == 3 and all(map(answered, given))
    assert all(copied["download"] == SIZE for _, copied in results)


@pytest.mark.parametrize(
    ("allocator", "cause"),
    [
        (bytes, "read-only"),
        (lambda n: bytearray(n - 1), "bytes where"),
        (lambda n: np.zeros(2 * n, np.uint8)[::2], "not contiguous"),
        (lambda n: None, "not a buffer"),
        (3, "must be a function"),
    ],
)
def test_a_wrong_allocator_is_refused(cpu, allocator, cause):
    with pytest.raises(UsageError, match=cause):
        storage_of(choose_transfer(cpu, "zero-copy", allocator), for_frames=True)


def test_wrong_modes_are_usage_errors(cpu):
    with pytest.raises(UsageError, match="driver owns"):
        choose_transfer(cpu, "pinned", bytearray)
    with pytest.raises(UsageError, match=transfer.MODES[-1]):
        choose_transfer(cpu, "teleport")
