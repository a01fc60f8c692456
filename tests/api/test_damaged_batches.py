"""An array has no mark for damage."""

import warnings

import numpy as np
import pytest

import hevcl
from tests.support.clips import SAMPLES


@pytest.fixture
def cut(tmp_path):
    (path := tmp_path / "cut.hevc").write_bytes((SAMPLES / "slices.hevc").read_bytes()[:21000])
    return path


WAYS = {
    "batch": lambda path, **options: hevcl.open(path, **options).batch(slice(None)),
    "batches": lambda path, **options: next(hevcl.batches([(path, slice(None))], **options)),
    "an open video": lambda path, **options: next(
        hevcl.batches([(hevcl.open(path, **options), slice(None))])
    ),
    "to_dask": lambda path, **options: hevcl.to_dask(path, **options).compute(scheduler="sync"),
}


@pytest.mark.parametrize("way", WAYS)
def test_it_raises_unless_concealment_was_asked_for(cut, way):
    with pytest.warns(hevcl.DecodeWarning):
        frames = list(hevcl.open(cut))
        np.testing.assert_array_equal(WAYS[way](cut, on_error="conceal"), np.stack(frames))
    first = next(frame.index for frame in frames if frame.corrupt)
    with (
        warnings.catch_warnings(action="error"),
        pytest.raises(
            hevcl.BitstreamError, match=rf"cut\.hevc: frame {first} is damaged.*on_error='conceal'"
        ),
    ):
        WAYS[way](cut)


def test_the_video_goes_on_giving_sound_batches_and_marked_frames(cut):
    with hevcl.open(cut, offload="none") as video:
        with pytest.raises(hevcl.BitstreamError):
            video.batch([-1])
        np.testing.assert_array_equal(video.batch([2])[0], video[2])
        with pytest.warns(hevcl.DecodeWarning):
            assert video[-1].corrupt
