"""A short run of tools/robustness/stress.py."""

import os
import subprocess
import sys

import pytest

from tools.robustness import stress

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")


@pytest.mark.parametrize("first", [0, 100])
def test_interrupts_closes_forks_and_exits(device, first):
    arguments = "--first", str(first), "--rounds", "100", "--device", device
    done = subprocess.run([sys.executable, stress.__file__, *arguments], capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout.startswith("100 rounds, 0 failures"), (
        done.stdout + done.stderr
    )


def test_a_wrong_frame_is_noticed(monkeypatch):
    monkeypatch.setattr(stress, "expected_sums", lambda name: [0] * 5)
    with (
        pytest.raises(stress.WrongAnswer),
        stress.hevcl.open(stress._data("tiny.hevc"), offload="none") as video,
    ):
        stress._check("tiny.hevc", list(video))
