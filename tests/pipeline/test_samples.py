import pytest

from decodes import MAIN_SPLITS, MANIFEST, SAMPLES, answer, assert_same_frames, digest, frames, sample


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
