"""No command destroys its input, whatever the shell has put behind `-`."""

import os
import subprocess
import sys

import pytest

from tests.support.clips import SAMPLES

DATA = (SAMPLES / "tiny.hevc").read_bytes()
OUTPUT_FLAGS = [("decode", "-o"), ("inspect", "-o"), ("inspect", "--npz"), ("profile", "--json")]
OUTPUT_FLAGS += [("profile", "--html"), ("profile", "--trace"), ("compare", "--json"), ("compare", "--chart")]


@pytest.fixture
def file(tmp_path):
    (tmp_path / "f.png").write_bytes(DATA)
    yield tmp_path / "f.png"
    assert (tmp_path / "f.png").read_bytes() == DATA


def refusal(folder, *arguments, **streams):
    command = [sys.executable, "-m", "hevcl", *map(str, arguments)]
    result = subprocess.run(command, stderr=subprocess.PIPE, text=True, cwd=folder, **streams)
    assert result.returncode == 1
    return result.stderr


@pytest.mark.parametrize(("command", "flag"), OUTPUT_FLAGS)
def test_standard_input_is_spared(file, command, flag):
    with file.open("rb") as stdin:
        assert "it is the input" in refusal(file.parent, command, "-", flag, file, stdin=stdin)


@pytest.mark.parametrize("command", ["decode", "info", "inspect", "profile", "compare"])
def test_standard_output_may_not_be_the_input(file, command):
    with file.open("ab") as stdout:
        assert "standard output: it is the input" in refusal(file.parent, command, file, stdout=stdout)


def test_two_names_of_one_output(file):
    with (file.parent / "out").open("wb") as stdout:
        said = refusal(file.parent, "profile", file, "--json", "-", "--html", "out", stdout=stdout)
    assert "two reports" in said


def test_a_link_to_the_input(file):
    os.link(file, file.parent / "link")
    assert "it is the input" in refusal(file.parent, "decode", file, "-o", "link")
