"""Most of these need an NVIDIA GPU, as HEVCL_TEST_DEVICE names it."""

import ctypes
import gc
import struct
import types
import weakref

import numpy as np
import pytest

import hevcl
from hevcl.opencl import cuda
from hevcl.output.cuda_array import CudaArray, _capsule_pointer
from tests.support.clips import SAMPLES
from tools.checks.cuda_batches import clips_of, differing_batches

CLIP = SAMPLES / "clip.mp4"


@pytest.fixture
def pool(runtime):
    if not runtime.is_nvidia:
        pytest.skip("no NVIDIA GPU")
    return cuda.pool_for(runtime)


def test_another_device_says_why_not(runtime, device):
    if runtime.is_nvidia:
        pytest.skip("it can")
    with pytest.raises(hevcl.DeviceError, match=r"cannot hand a batch to CUDA from .*not an NVIDIA GPU"):
        hevcl.open(CLIP, device=device).batch([0], to="cuda")
    with pytest.raises(hevcl.DeviceError, match="not an NVIDIA GPU"):
        hevcl.batches([], device=device, to="cuda")


def test_a_capsule_names_the_gpu_and_holds_the_memory():
    stand_in = types.SimpleNamespace(ordinal=3, take=lambda _: cuda.Lease(cuda.Block(0x7000, 0, None)))
    array = CudaArray(stand_in, (2, 4, 5, 3), np.dtype("float16"))
    lease, capsule = weakref.ref(array.lease), array.__dlpack__(stream=1, max_version=(1, 0))
    tensor = ctypes.string_at(_capsule_pointer(capsule, b"dltensor"), 24)
    assert struct.unpack("QiiiBBH", tensor) == (0x7000, 2, 3, 4, 2, 16, 1)
    del array
    assert lease()
    del capsule
    assert not lease()


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
def test_each_library_takes_it_without_a_copy(pool, dtype, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    torch, cupy, jax = (pytest.importorskip(name) for name in ("torch", "cupy", "jax.numpy"))
    keywords = {"size": 64, "dtype": dtype, "layout": "NCHW"}
    expected = hevcl.open(CLIP, offload="none").batch([9, 2], **keywords)
    batch = hevcl.open(CLIP).batch([9, 2], to="cuda", **keywords)
    tensors = torch.from_dlpack(batch), torch.as_tensor(batch, device="cuda")
    arrays, theirs = (cupy.from_dlpack(batch), cupy.asarray(batch)), jax.from_dlpack(batch)
    pointers = {each.data_ptr() for each in tensors} | {each.data.ptr for each in arrays}
    assert pointers | {theirs.unsafe_buffer_pointer()} == {batch.lease.block.pointer}
    del batch
    for _ in range(40):
        hevcl.open(CLIP).batch([0, 0], to="cuda", **keywords)
    for found in (
        *(each.cpu().numpy() for each in tensors),
        *(each.get() for each in arrays),
        np.asarray(theirs),
    ):
        np.testing.assert_array_equal(found, expected, strict=True)


def test_memory_is_reused_but_not_under_a_queued_kernel(pool):
    torch = pytest.importorskip("torch")
    with hevcl.open(CLIP) as video, torch.cuda.stream(torch.cuda.Stream()):
        expected, pointers = torch.from_numpy(video.batch([5])).cuda(), []
        torch.equal(expected.clone(), expected)
        first = torch.from_dlpack(video.batch([5], to="cuda"))
        torch.cuda._sleep(3_000_000_000)
        late = first.clone()
        pointer = first.data_ptr()
        del first
        gc.collect()
        for _ in range(100):
            pointers.append(video.batch([0], to="cuda").lease.block.pointer)
        assert pointer in pointers and torch.equal(late, expected)


def test_batches_equal_the_hosts_beside_a_model(pool):
    pytest.importorskip("torch")
    assert differing_batches(clips_of(CLIP), 300) == 0


def test_idle_memory_is_given_back(pool, monkeypatch):
    monkeypatch.setattr(cuda, "MOST_IDLE_BYTES", 8 << 20)
    for count in range(60):
        pool.take(count << 20)
    assert sum(block.nbytes for block in pool._idle) <= 8 << 20 and len(pool._loans) < 30
