"""Decoding fits itself to a device's memory."""

import gc

import pytest

from hevcl.engine import resources, sizing, stream
from hevcl.engine.sizing import width_and_depth
from hevcl.opencl import allocations, page_locked
from hevcl.opencl.transfer import choose_transfer
from hevcl.plan.layout import SampleFormat, layout_for
from hevcl.stages import STAGES
from hevcl.stages.device.tuning import ANY_GPU_TUNING
from hevcl.stages.placement import Placement
from tests.support.decodes import answer, digest, frames, sample


class SmallDevice:
    def __init__(self, device, nbytes):
        self._device, self.global_mem_size = device, nbytes

    def __getattr__(self, name):
        return getattr(self._device, name)


@pytest.mark.parametrize("offload", ["all", "transform,deblock"])
def test_the_workspace_fits_a_device_with_little_memory(monkeypatch, device, runtime, offload):
    widths, real = [], runtime.device

    class Watched(resources.Resources):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            widths.append(self.state.width)

    monkeypatch.setattr(stream, "Resources", Watched)
    for nbytes in (real.global_mem_size, 7 << 20, 1 << 20):
        monkeypatch.setattr(runtime, "device", SmallDevice(real, nbytes))
        decoded = frames(sample("slices.hevc"), device=device, offload=offload, transfer="copy", threads=8)
        assert digest(decoded) == answer("slices.hevc")
    roomy, small, smallest = widths
    assert roomy > small > smallest == 1


def test_an_apus_carve_out_is_not_charged_for_frames_in_the_hosts_memory(monkeypatch, runtime):
    shared, copied = (choose_transfer(runtime, mode) for mode in ("zero-copy", "copy"))
    if shared.sharing != "shared":
        pytest.skip("the device shares no memory")
    monkeypatch.setattr(runtime, "is_cpu", False)
    monkeypatch.setattr(runtime, "device", SmallDevice(runtime.device, 512 << 20))
    monkeypatch.setattr(sizing, "memory_at_hand", lambda: 16 << 30)
    layout = layout_for(3840, 2160, SampleFormat(1, 10, 10, False), False)
    sizes = [
        width_and_depth(Placement(STAGES, runtime, mode, ANY_GPU_TUNING), layout, 6, 8)
        for mode in (shared, copied)
    ]
    assert sizes == [(4, 10), (1, 2)]


@pytest.mark.parametrize("offload", ["all", "transform,deblock"])
def test_page_locked_pictures_count_against_a_gpus_memory(monkeypatch, device, runtime, offload):
    memory, allocated, picture_sizes = 100 << 20, [], []

    def as_a_gpu(placement, layout, held, threads):
        picture_sizes.extend((layout.nbytes, layout.residual_bytes))
        with monkeypatch.context() as patch:
            patch.setattr(runtime, "is_cpu", False)
            return width_and_depth(placement, layout, held, threads)

    def counted(allocate):
        return lambda runtime, nbytes: allocated.append(nbytes) or allocate(runtime, nbytes)

    monkeypatch.setattr(resources, "width_and_depth", as_a_gpu)
    monkeypatch.setattr(runtime, "device", SmallDevice(runtime.device, memory))
    monkeypatch.setattr(page_locked, "idle_blocks", {})
    monkeypatch.setattr(allocations, "pinned_takes_device_memory", lambda runtime: True)
    for name in ("device_buffer", "pinned"):
        monkeypatch.setattr(allocations, name, counted(getattr(allocations, name)))
    decoded = frames(sample("demo.hevc"), device=device, offload=offload, transfer="pinned", threads=16)
    assert digest(decoded) == answer("demo.hevc")
    assert memory // 8 < sum(nbytes for nbytes in allocated if nbytes in picture_sizes) <= memory // 2
    gc.collect()
    assert 0 < sum(len(block) for _, block in page_locked.idle_blocks.values()) <= memory // 8
