"""Videos in other processes: pickles, forks and Dask."""

import os
import pickle
import shutil
import subprocess
import sys
import threading
import time
import weakref

import numpy as np
import pytest
from dask.distributed import Client

import hevcl
from hevcl.api.batch import first_conversion
from hevcl.native.process import loading_gate
from hevcl.sequence import index
from hevcl.stages.conversion import RgbOptions
from hevcl.stages.host import render
from tests.support import recordings as r
from tests.support.clips import SAMPLES, facts

CLIP = SAMPLES / "clip.mp4"


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv", "clip.ts", "open-gop.hevc"])
def test_a_video_pickles_with_its_index(name, monkeypatch, tmp_path):
    monkeypatch.chdir(SAMPLES)
    with hevcl.open(name, threads=1) as video:
        expected, unread = [facts(frame) for frame in video], pickle.dumps(video)
        assert len(video) == len(expected)
        pickled = pickle.dumps(video)
    monkeypatch.chdir(tmp_path)
    assert facts(pickle.loads(unread)[-3]) == expected[-3]
    with pickle.loads(pickled) as again:
        monkeypatch.setattr(index, "HeaderPass", None)
        assert [facts(frame) for frame in reversed(again)] == expected[::-1]
        assert again._reader.options.threads == 1 and again.device == video.device


def test_part_of_an_index_pickles_too(tmp_path):
    (path := tmp_path / "long.ts").write_bytes(r.mux(r.clip(bframes=3), "mpegts") * 12)
    with hevcl.open(path) as video:
        expected = [facts(frame) for frame in video]
        video[30]
        again = pickle.loads(pickle.dumps(video))
    assert 30 < again._reader.track.index()._progress.frames < len(expected)
    assert [facts(again[at]) for at in (3, 29, 200, -1)] == [expected[at] for at in (3, 29, 200, -1)]


def test_a_changed_file_is_noticed(tmp_path):
    path = shutil.copy(CLIP, tmp_path)
    pickled, before = pickle.dumps(hevcl.open(path)), os.stat(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns + 1000))
    with pytest.raises(hevcl.InputError, match=r"clip\.mp4: has changed since"):
        pickle.loads(pickled)
    with pytest.raises(hevcl.UsageError, match="opened by the path"):
        pickle.dumps(hevcl.open(CLIP.read_bytes()))


FORKS = """
import multiprocessing, sys, warnings
import hevcl
warnings.simplefilter("ignore", hevcl.DecodeWarning)
videos = [hevcl.open(path, offload=sys.argv[2]) for path in sys.argv[3:]]
def read(at):
    return videos[at].batch([19, 3], size=32).tobytes() + next(hevcl.batches([(sys.argv[3], [7])])).tobytes()
for at, video in enumerate(videos):
    {"counted": lambda: len(video), "decoded": lambda: (video[5], read(at))}[sys.argv[1]]()
with multiprocessing.get_context("fork").Pool(2) as pool:
    found = pool.map(read, [0, 1, 0, 1], 1)
assert found == [read(0), read(1)] * 2
"""


@pytest.mark.parametrize(
    ("before", "offload"), [("counted", "none"), ("decoded", "none"), ("decoded", "all")]
)
def test_forked_workers_use_their_parents_videos(before, offload):
    subprocess.run(
        [sys.executable, "-c", FORKS, before, offload, CLIP, SAMPLES / "clip.ts"], check=True, timeout=300
    )


def test_dask_chunks_start_at_keyframes_and_run_on_a_cluster():
    paths, keywords = (
        [SAMPLES / "open-gop.hevc", CLIP],
        {"size": (20, 30), "dtype": "float32", "layout": "NCHW"},
    )
    array = hevcl.to_dask(paths, **keywords, seek_mode="approximate", offload="none")
    videos = [hevcl.open(path) for path in paths]
    keyframes = [*videos[0].keyframes, *(videos[1].keyframes + 30)]
    starts = np.cumsum([0, *array.chunks[0][:-1]])
    assert len(starts) > 4 and set(starts) <= set(keyframes) and 30 in starts
    expected = np.concatenate([video.batch(slice(None), **keywords) for video in videos])
    assert (array.shape, array.dtype) == (expected.shape, expected.dtype)
    with Client(n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None):
        np.testing.assert_array_equal(array.compute(), expected)
    np.testing.assert_array_equal(array[13:18].compute(), expected[13:18])
    assert array.name == hevcl.to_dask(paths, **keywords, seek_mode="approximate", offload="none").name
    assert array.name != hevcl.to_dask(paths, **keywords | {"sdr": False}).name


def test_what_cannot_be_a_dask_array_is_refused(tmp_path):
    for sources, keywords, message in (
        ([CLIP, SAMPLES / "tiny.hevc"], {}, "tiny.hevc: its frames come to"),
        ([], {}, "at least one"),
        (CLIP.read_bytes(), {}, "opened by the path"),
        (CLIP, {"to": "cuda"}, "NumPy arrays"),
    ):
        with pytest.raises(hevcl.UsageError, match=message):
            hevcl.to_dask(sources, **keywords)
    array = hevcl.to_dask(path := shutil.copy(CLIP, tmp_path))
    shutil.copy(SAMPLES / "clip.mkv", path)
    with pytest.raises(hevcl.InputError, match="has changed"):
        array[0].compute()


def test_a_renderer_keeps_the_table_that_the_cache_has_lost(monkeypatch):
    """Two threads that ask at once each make one."""
    made, table = [], render.float_table.__wrapped__

    def uncached(dtype):
        made.append(weakref.ref(floats := table(dtype)))
        return floats

    monkeypatch.setattr(render, "float_table", uncached)
    with hevcl.open(CLIP) as video:
        renderer = render.Renderer(first_conversion(video._reader, RgbOptions(dtype=np.dtype("f4"))))
    assert renderer._job.floats == made[0]().ctypes.data


def test_a_fork_waits_for_the_compiler():
    def compile_slowly():
        with loading_gate:
            has_begun.set()
            time.sleep(0.5)

    has_begun = threading.Event()
    threading.Thread(target=compile_slowly).start()
    has_begun.wait()
    if (child := os.fork()) == 0:
        os._exit(not loading_gate.acquire(blocking=False))
    assert os.waitpid(child, 0)[1] == 0
