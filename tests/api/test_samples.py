import os
import subprocess
import sys

import pytest

from tests.support.decodes import (
    MAIN_SPLITS,
    MANIFEST,
    SAMPLES,
    answer,
    assert_same_frames,
    digest,
    frames,
    sample,
)


@pytest.mark.parametrize("offload", MAIN_SPLITS)
@pytest.mark.parametrize("name", MANIFEST)
def test_each_sample_gives_its_md5(device, name, offload):
    if not name.endswith(".hevc"):
        pytest.importorskip("av")
    assert digest(frames(sample(name), device=device, offload=offload)) == answer(name)


@pytest.mark.parametrize("offload", MAIN_SPLITS)
@pytest.mark.parametrize("threads", [1, 2, 7])
@pytest.mark.parametrize("name", ["open-gop.hevc", "slices.hevc"])
def test_thread_counts_agree(device, name, threads, offload):
    assert digest(frames(sample(name), device=device, offload=offload, threads=threads)) == answer(name)


@pytest.mark.parametrize("offload", MAIN_SPLITS)
def test_size_depth_and_chroma_format_change_in_mid_stream(device, offload):
    names = ["tiny.hevc", "main10.hevc", "slices.hevc", "gray12.hevc", "tiny.hevc"]
    stream = b"".join((SAMPLES / name).read_bytes() for name in names)
    expected = [planes for name in names for planes in frames(sample(name), offload="none")]
    assert_same_frames(frames(stream, device=device, offload=offload, threads=3), expected)


@pytest.mark.parametrize("offload", MAIN_SPLITS[:2])
@pytest.mark.parametrize(
    "name", [name for name in MANIFEST if name.endswith(".hevc") and name != "1080p.hevc"]
)
def test_each_sample_gives_its_md5_in_each_mode(device, mode, name, offload):
    assert digest(frames(sample(name), device=device, offload=offload, transfer=mode)) == answer(name)


def test_without_opencl_only_the_hosts_cases_pass():
    hide = "import sys, pyopencl, pytest; pyopencl.get_platforms = list; sys.exit(pytest.main(sys.argv[1:]))"
    cases = f"{__file__}::test_each_sample_gives_its_md5", "-k", "tiny", "-q", "-p", "no:cacheprovider"
    settings = os.environ | {"HEVCL_TEST_DEVICE": "auto"}
    done = subprocess.run([sys.executable, "-c", hide, *cases], env=settings, capture_output=True, text=True)
    assert "1 passed, 2 skipped" in done.stdout
