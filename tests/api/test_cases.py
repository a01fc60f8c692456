"""Outside files that users' reports describe, with the values that `cases/cases.json` gives."""

import hashlib
import json
import os

import numpy as np
import pytest

import hevcl
from hevcl.cli import main
from tests.support.clips import md5, outside
from tests.support.readings import read, read_by_index

pytestmark = pytest.mark.filterwarnings("ignore::hevcl.DecodeWarning")


def cases():
    (listed,) = outside("cases/cases.json") or [pytest.param(None, marks=pytest.mark.skip(reason="no cases"))]
    if (path := listed.values[0]) is None:
        return [listed]
    known = [case for case in json.loads(path.read_text()) if len(case) > 2]  # the rest are too large to try
    return [pytest.param(case | {"path": path.parent / case["path"]}, id=case["path"]) for case in known]


@pytest.mark.parametrize("case", cases())
def test_the_library(case):
    with hevcl.open(case["path"], offload="none") as video:
        frames, info = list(iter(video)), video.info
    times, marked = (
        [frame.pts_seconds for frame in frames],
        [frame.index for frame in frames if frame.corrupt],
    )
    found = {"frames": len(frames), "md5": md5(frames), "frame_rate": info.frame_rate, "marked": marked}
    found |= {
        "duration_seconds": info.duration_seconds,
        "unmarked_md5": md5(f for f in frames if not f.corrupt),
    }
    assert {key: found[key] for key in found.keys() & case} == {key: case[key] for key in found.keys() & case}
    assert read_by_index(case["path"]) == read(case["path"])[0]
    if "first_and_step_seconds" in case:
        first, step = case["first_and_step_seconds"]
        assert times == pytest.approx([first + index * step for index in range(len(frames))], abs=1e-6, rel=0)
    if "times" in case:
        assert times == sorted(set(times))
    if tail := case.get("exact_tail"):
        assert md5(frames[-tail:]) == case["tail_md5"] and marked == list(range(len(frames) - tail))
    if "upright" in case:
        assert list(frames[0].to_rgb().shape[1::-1]) == case["upright"]
    if "shown" in case:
        assert case["shown"] == "mirrored left to right"
        np.testing.assert_array_equal(frames[0].to_rgb(), frames[0].to_rgb(upright=False)[:, ::-1])
    if "rgb" in case:
        with pytest.raises(hevcl.UnsupportedError):
            frames[0].to_rgb()


@pytest.mark.parametrize("case", cases())
def test_the_command(case, capsys):
    with pytest.raises(SystemExit, match="3" if case.keys() & {"marked", "exact_tail"} else "0"):
        main(["decode", str(case["path"]), "--offload", "none", "--md5"])
    assert capsys.readouterr().out.strip() == (
        case.get("md5") or md5(hevcl.open(case["path"], offload="none"))
    )
    with pytest.raises(SystemExit, match="0"):
        main(["info", str(case["path"]), "--json"])
    info = json.loads(capsys.readouterr().out)
    found = {"frames": info["frame_count"], "duration_seconds": info["duration_seconds"]}
    found["frame_rate"] = info["frame_rate"] and info["frame_rate"][0] / info["frame_rate"][1]
    assert {key: found[key] for key in found.keys() & case} == {key: case[key] for key in found.keys() & case}
    crop = [] if "size" in case else case.get("upright", [])
    assert info["mirrored"] == ("shown" in case) and (info["display_crop"] or [])[2:] == crop


@pytest.mark.parametrize("offload", ["none", "transform,deblock", "all"])
@pytest.mark.parametrize("case", cases())
def test_tiles_alpha_and_layers(case, offload):
    def md5_of(planes):
        return hashlib.md5(b"".join(plane.tobytes() for plane in planes)).hexdigest()

    if not case.keys() & {"luma_md5", "alpha_md5", "layers"}:
        pytest.skip("it has none")
    options = {"offload": offload, "device": os.environ.get("HEVCL_TEST_DEVICE", "auto")}
    frames = list(iter(hevcl.open(case["path"], **options)))
    assert not any(frame.corrupt for frame in frames)
    if "size" in case:
        assert [frames[0].width, frames[0].height] == case["size"]
        assert md5_of(frame.planes[0] for frame in frames) == case["luma_md5"]
    if "alpha_md5" in case:
        assert md5_of(frame.alpha for frame in frames) == case["alpha_md5"]
    for layer, expected in enumerate(case.get("layers", ())):
        assert md5(hevcl.open(case["path"], layer=layer, **options)) == expected
