"""Any split of the stages gives the same frames."""

import itertools

import pytest

from hevcl.engine import records, resources
from hevcl.stages import STAGES
from hevcl.study.measure import Subject
from tests.support.decodes import answer, digest, frames, sample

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
    spans = Subject(sample("slices.hevc")).measure(device=device, offload=offload).timeline.spans
    places = {(span.stage, span.resource) for span in spans if span.stage in STAGES}
    # Maps count as deblocking wherever they are drawn, and tickets draw them for intra prediction.
    if "intra" in offload and "deblock" not in offload:
        places.discard(("deblock", "kernels"))
    assert places == {(stage, "kernels" if stage in offload else "host") for stage in STAGES}


@pytest.mark.parametrize("name", ["demo.hevc", "tools.hevc", "gray12.hevc", "422-10bit.hevc", "444.hevc"])
def test_strips_give_the_same_frames_and_move_no_more_bytes(device, runtime, monkeypatch, name):
    options = {"device": device, "offload": "transform,deblock", "transfer": "copy"}

    def downloads():
        return [
            span.nbytes
            for span in Subject(sample(name)).measure(**options).timeline.spans
            if span.stage == "download"
        ]

    whole = downloads()
    monkeypatch.setattr(resources, "LEAST_STRIP_BYTES", records.ALWAYS)
    assert digest(frames(sample(name), **options)) == answer(name)
    assert sum(downloads()) == sum(whole)
