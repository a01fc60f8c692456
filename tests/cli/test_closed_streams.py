"""A command that is started without a standard stream."""

import subprocess
import sys

import pytest

from tests.support.clips import SAMPLES


@pytest.mark.parametrize("command", ["decode", "info", "profile"])
def test_closed_input_is_named(hevcl, monkeypatch, command):
    monkeypatch.setattr(sys, "stdin", None)
    assert hevcl(command, "-") == (1, "", "hevcl: standard input is closed\n")


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
def test_closed_output_is_named():
    command = [sys.executable, "-m", "hevcl", "decode", SAMPLES / "tiny.hevc", "--offload", "none", "-o", "-"]
    done = subprocess.run(["sh", "-c", '"$@" <&- >&-', "sh", *command], stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (1, "hevcl: cannot write to standard output: it is closed\n")
