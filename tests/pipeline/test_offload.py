"""Any split of the stages gives the same frames, on a device of any size."""

import itertools

import pytest

from decodes import answer, digest, frames, sample
from hevcl.pipeline import builder
from hevcl.pipeline.measure import measure
from hevcl.timeline import STAGES

OFFLOAD_SETS = [chosen for count in range(6) for chosen in itertools.combinations(STAGES, count)]


@pytest.mark.parametrize("offload", OFFLOAD_SETS, ids=lambda stages: ",".join(stages) or "none")
# Shared memory would forgive a stage that forgets to fetch its input; explicit copies do not.
@pytest.mark.parametrize(("name", "transfer"), [("slices.hevc", "copy"), ("tools.hevc", "auto")])
def test_every_offload_set_gives_the_md5(device, runtime, name, transfer, offload):
    assert digest(frames(sample(name), device=device, offload=offload, transfer=transfer)) == answer(name)


@pytest.mark.parametrize(
    "offload", [STAGES, ("transform", "deblock"), ("inter", "intra", "sao"), ()], ids=str
)
def test_stages_run_where_they_are_placed(device, runtime, offload):
    spans = measure(sample("slices.hevc"), device=device, offload=offload).timeline.spans
    places = {(span.stage, span.resource) for span in spans if span.stage in STAGES}
    # Maps count as deblocking wherever they are drawn, and tickets draw them for intra prediction.
    if "intra" in offload and "deblock" not in offload:
        places.discard(("deblock", "kernels"))
    assert places == {(stage, "kernels" if stage in offload else "host") for stage in STAGES}


class SmallDevice:
    def __init__(self, device, nbytes):
        self._device, self.global_mem_size = device, nbytes

    def __getattr__(self, name):
        return getattr(self._device, name)


@pytest.mark.parametrize("offload", ["all", "transform,deblock"])
def test_the_workspace_fits_a_device_with_little_memory(monkeypatch, device, runtime, offload):
    widths, real = [], runtime.device

    class Watched(builder.Workspace):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            widths.append(self.width)

    monkeypatch.setattr(builder, "Workspace", Watched)
    for nbytes in (real.global_mem_size, 7 << 20, 1 << 20):
        monkeypatch.setattr(runtime, "device", SmallDevice(real, nbytes))
        decoded = frames(sample("slices.hevc"), device=device, offload=offload, threads=8)
        assert digest(decoded) == answer("slices.hevc")
    roomy, small, smallest = widths
    assert roomy > small > smallest == 1
