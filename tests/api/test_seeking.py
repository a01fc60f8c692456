import io
import random

import av
import numpy as np
import pytest

import hevcl
from hevcl.sequence import index
from hevcl.syntax import nal
from tests.support.clips import SAMPLES, damaged, facts, joined, kind, note_submissions, outside, units_of

pytestmark = pytest.mark.filterwarnings("ignore::hevcl.DecodeWarning")


def check_random_access(source, seed, jumps=12, **options):
    rng = random.Random(seed)
    with hevcl.open(source, **options) as video:
        expected = [facts(frame) for frame in video]
        assert len(video) == len(expected)
        wanted = [len(expected) - 1, 0]
        for _ in range(jumps):
            first = rng.randrange(len(expected))
            wanted += range(
                first, min(first + rng.choice([1, 1, 2, 9]), len(expected)), rng.choice([1, 1, 3])
            )
        for at in wanted:
            assert facts(video[at]) == expected[at]
    return expected


@pytest.fixture
def submitted(monkeypatch):
    """The numbers of the pictures that are parsed."""
    return note_submissions(monkeypatch)


@pytest.mark.parametrize("name", ["open-gop.hevc", "slices.hevc", "clip.mp4", "clip.mkv", "clip.ts"])
@pytest.mark.parametrize("offload", ["all", "none"])
def test_random_access_equals_iteration(name, offload):
    assert len(check_random_access(SAMPLES / name, 1, offload=offload)) >= 20


@pytest.mark.parametrize(
    "path", outside("wild/*", "conformance/*/RAP_*", "conformance/*/NoOutPrior*", "conformance/*/POC_*")
)
def test_random_access_equals_iteration_on_outside_streams(path):
    assert check_random_access(path, 2, jumps=4)


@pytest.mark.parametrize("name", ["open-gop.hevc", "slices.hevc"])
def test_random_access_equals_iteration_in_damaged_streams(name):
    results = [check_random_access(damaged(name, seed), seed) for seed in range(12)]
    assert sum(any(frame["corrupt"] for frame in frames) for frames in results) > 5


def test_parameter_sets_are_those_in_force():
    """Both parts use the same ids, and state their sets only once."""
    parts = []
    for name in ("slices.hevc", "open-gop.hevc"):
        units = units_of(name)
        parts += units[:3] + [unit for unit in units[3:] if not nal.VPS_NUT <= kind(unit) <= nal.PPS_NUT]
    assert {frame["width"] for frame in check_random_access(joined(parts), 3)} == {328, 250}


def test_pictures_that_are_never_output():
    units = units_of("open-gop.hevc")
    at = next(at for at, unit in enumerate(units) if kind(unit) == nal.CRA_NUT)
    units.insert(at, bytes([nal.EOS_NUT << 1, 1]))
    assert len(check_random_access(joined(units), 4)) < 27  # its leading pictures, and those still waiting


def test_an_edit_list_hides_frames():
    file = io.BytesIO()
    with av.open(SAMPLES / "clip.mp4") as source, av.open(file, "w", "mp4") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            if packet.size:
                shift = 5 * packet.duration
                packet.pts, packet.dts, packet.stream = packet.pts - shift, packet.dts - shift, stream
                output.mux(packet)
    frames = check_random_access(file.getvalue(), 5)
    assert (len(frames), frames[0]["poc"], frames[0]["pts_seconds"]) == (19, 5, 0)


def test_points_thin_out_in_a_long_stream(monkeypatch):
    monkeypatch.setattr(index, "POINTS_A_LOT", 1)
    data = (SAMPLES / "tiny.hevc").read_bytes() * 20
    assert len(check_random_access(data, 6)) == 100
    with hevcl.open(data) as video:
        assert len(video._reader.track.index().points) < 15


def test_only_what_is_needed_is_decoded(submitted):
    with hevcl.open(SAMPLES / "slices.hevc") as video:
        assert len(video) == 24 and not submitted
        video[8]
        assert submitted == [8]
        video[9:16]
        assert submitted == list(range(8, 8 + len(submitted)))
        video[0]
        submitted.clear()
        video[16]
        assert submitted == [16]


def test_a_leading_picture_starts_at_the_point_before(submitted):
    with hevcl.open(SAMPLES / "open-gop.hevc") as video:
        video[16]
        assert len(submitted) == 1
        first = submitted.pop()
        video[15]
        assert submitted[0] == first - 8


def test_keys():
    with hevcl.open(SAMPLES / "open-gop.hevc") as video:
        for key in (slice(3, 20, 5), slice(None, None, -7), slice(28, 99), slice(5, 5)):
            assert [frame.index for frame in video[key]] == list(range(30))[key]
        for key in ([9, 2, -1, 9], (9, 2, -1, 9), np.array([9, 2, -1, 9])):
            assert [frame.index for frame in video[key]] == [9, 2, 29, 9]
        assert [video[key].index for key in (-30, np.int64(4), np.array(7))] == [0, 4, 7]
        for key in (30, -31, [0, 30]):
            with pytest.raises(hevcl.FrameIndexError, match="only 30 frames"):
                video[key]
        for key in (1.0, "1", None, [True], np.ones(30, bool), slice(0, 5, 0), slice(0.5, 2)):
            with pytest.raises(hevcl.UsageError):
                video[key]


@pytest.mark.parametrize("name", ["open-gop.hevc", "clip.mp4", "clip.ts"])
def test_frame_at(name):
    with hevcl.open(SAMPLES / name, pixels=False) as video:
        times, step = [frame.pts_seconds for frame in video], float(1 / video.info.frame_rate)
        for at in (11, 0, 7, len(times) - 1):
            for seconds in (times[at], times[0] + at * step, times[at] + 0.9 * step):
                assert video.frame_at(seconds).index == at
        for seconds in (times[0] - 1.01 * step, times[-1] + 1.01 * step, float("nan")):
            with pytest.raises(hevcl.FrameIndexError, match="it runs from"):
                video.frame_at(seconds)


def test_stop_refuses_only_the_damaged_frames():
    units = units_of("slices.hevc")
    del units[[at for at, unit in enumerate(units) if kind(unit) == nal.TRAIL_R][1]]
    with hevcl.open(joined(units), on_error="stop") as video:
        with pytest.raises(hevcl.BitstreamError, match="frame 4 is damaged"):
            video[4]
        assert not video[8].corrupt and not video[0].corrupt
