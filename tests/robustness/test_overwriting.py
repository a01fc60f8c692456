"""A file that changes while it is open never gives other frames in silence."""

import contextlib
import os

import pytest

import hevcl
from tests.support import recordings as r
from tests.support.clips import facts
from tests.support.readings import read


def recording(kind, seed):
    return r.bare(r.clip(seed=seed)) if kind == "bare" else r.mux(r.clip(seed=seed), kind)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "video"


def write_long_ago(path, data):
    path.write_bytes(data)
    os.utime(path, (1, 1))


@pytest.mark.parametrize("kind", ["bare", "mp4", "matroska", "mpegts"])
@pytest.mark.parametrize("change", ["longer", "shorter", "one byte", "with its time kept"])
@pytest.mark.parametrize("by_path", [True, False])
def test_an_overwritten_file_raises(path, kind, change, by_path):
    old, other = recording(kind, 0), recording(kind, 1) * 2
    write_long_ago(path, old)
    new = {
        "longer": other,
        "shorter": other[: len(old) - 100],
        "one byte": old[:-900] + bytes([old[-900] ^ 1]) + old[-899:],
    }.get(change, other[: len(old)])
    with (
        contextlib.nullcontext(path) if by_path else path.open("rb") as source,
        hevcl.open(source, offload="none") as video,
    ):
        assert len(video) == 24
        write_long_ago(path, new) if change == "with its time kept" else path.write_bytes(new)
        for use in (lambda: video[20], lambda: video.batch([9]), lambda: list(iter(video))):
            with pytest.raises(hevcl.InputError, match="has changed since it was opened"):
                use()


@pytest.mark.parametrize("change", ["grows", "is renamed", "is replaced", "is made read-only"])
def test_a_file_whose_bytes_stay_is_read_on(path, change):
    write_long_ago(path, data := recording("mpegts", 0))
    with hevcl.open(path, offload="none") as video:
        assert len(video) == 24
        if change == "grows":
            with path.open("ab") as file:
                file.write(data)
        elif change == "is made read-only":
            path.chmod(0o400)
        else:
            path.rename(path.with_name("old"))
            if change == "is replaced":
                path.write_bytes(recording("mpegts", 1))
        assert [facts(frame) for frame in video] == read(data)[0]
