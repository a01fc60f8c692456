"""Outside files as phones and cameras write them, with the values that `ordinary/cases.json` gives."""

import hashlib
import json

import av
import numpy as np
import pytest

import hevcl as library
from tests.support.clips import md5, outside

pytestmark = pytest.mark.filterwarnings("ignore::hevcl.DecodeWarning")


def cases():
    paths = [listed.values[0] for listed in outside("ordinary/cases.json") if listed.values[0]]
    return [
        pytest.param(case | {"path": path.parent / case["path"]}, id=case["path"])
        for path in paths
        for case in json.loads(path.read_text())
    ]


def md5_of(planes):
    return hashlib.md5(b"".join(plane.tobytes() for plane in planes)).hexdigest()


def sides(array):
    return list(array.shape[1::-1])


def after_a_loss(case, options):
    with av.open(case["path"]) as file, library.Decoder(**options) as decoder:
        packets, (first, end) = [each for each in file.demux(video=0) if each.size], case["missed_packets"]
        return [
            frame for each in packets[:first] + packets[end:] for frame in decoder.decode(each)
        ] + decoder.flush()


@pytest.mark.parametrize("offload", ["none", "all"])
@pytest.mark.parametrize("case", cases())
def test_each_value(hevcl, device, case, offload):
    path, options = case["path"], {"offload": offload, "device": device}
    if "refused" in case:
        with pytest.raises(library.UnsupportedError, match=case["refused"]):
            list(library.open(path, **options))
        return
    video = library.open(path, **options)
    frames = list(iter(video))
    first, times = frames[0], [frame.pts_seconds for frame in frames]

    def is_other_track(wanted):
        others = [list(iter(library.open(path, track=each.index, **options))) for each in video.info.tracks]
        return wanted in [{"frames": len(each), "md5": md5(each)} for each in others]

    def is_right_or_marked(_):
        right, found = {md5([frame]) for frame in frames}, after_a_loss(case, options)
        return all(f.corrupt or md5([f]) in right for f in found) and md5(found[-1:]) == md5(frames[-1:])

    checks = {
        "frames": lambda value: value == len(frames) == len(video),
        "md5": lambda value: value == md5(frames),
        "times": lambda _: times == sorted(set(times)),
        "size": lambda value: value == [first.width, first.height],
        "luma_md5": lambda value: value == md5_of(frame.planes[0] for frame in frames),
        "alpha_md5": lambda value: value == md5_of(frame.alpha for frame in frames),
        "srgb": lambda points: all(
            abs(np.asarray(first)[y, x] - np.array(rgb)).max() <= 3 for x, y, *rgb in points
        ),
        "array": lambda value: value == sides(np.asarray(first)),
        "upright": lambda value: value == sides(np.asarray(first)),
        "image": lambda value: value == list(first.to_image().size),
        "shorter_side_36": lambda value: value == sides(video.batch([0], size=36)[0]),
        "as_batch": lambda _: np.array_equal(first.to_rgb(dtype="uint8"), video.batch([0])[0]),
        "bit_rate": lambda value: video.info.bit_rate == pytest.approx(value, rel=0.05),
        "missed_packets": is_right_or_marked,
        "loud_or_frames": lambda value: len(frames) == value or hevcl("decode", path)[0] != 0,
        "other_track": is_other_track,
    }
    assert [key for key in case.keys() - {"path", "what"} if not checks[key](case[key])] == []
