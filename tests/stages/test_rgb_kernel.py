import pytest

from hevcl.plan.layout import Layout, SampleFormat
from tests.support.rgb_cases import check_render, check_rgb


@pytest.mark.parametrize(
    ("chroma_format", "depths", "separate", "like_gpu"),
    [
        (1, (8, 8), False, False),
        (1, (8, 8), False, True),
        (1, (8, 10), False, False),
        (2, (10, 10), False, True),
        (3, (16, 12), False, False),
        (3, (16, 16), False, True),
        (0, (12, 12), False, False),
        (0, (8, 8), True, True),
    ],
)
def test_kernel_gives_the_hosts_bytes(runtime, chroma_format, depths, separate, like_gpu):
    layout = Layout(1288, 24, SampleFormat(chroma_format, *depths, False), separate)
    commands = check_rgb(runtime, layout, matrices=(0, 1, 2, 8, 9), like_gpu=like_gpu)
    assert [(stage, nbytes) for stage, nbytes, _ in commands] == [("rgb", 0)] * 30
    assert len(check_render(runtime, layout, 60, like_gpu)) == 60
