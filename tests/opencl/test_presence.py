"""A machine with no sign of a GPU decodes without starting OpenCL."""

import sys

import pytest

from hevcl.opencl import presence


@pytest.fixture
def bare(monkeypatch, tmp_path):
    monkeypatch.setattr(presence, "GPU_SIGNS", (str(tmp_path / "nvidia*"),))
    monkeypatch.setattr(presence.os, "environ", {})
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path))
    monkeypatch.setattr(sys, "platform", "linux")


@pytest.mark.parametrize(
    "add_sign",
    [
        lambda patch, folder: (folder / "nvidia0").touch(),
        lambda patch, folder: (folder / "etc/OpenCL").mkdir(parents=True),
        lambda patch, folder: patch.setenv("OCL_ICD_VENDORS", "anywhere"),
        lambda patch, folder: patch.setattr(sys, "platform", "darwin"),
    ],
    ids=["device file", "conda", "variable", "other system"],
)
def test_any_sign_is_enough(bare, monkeypatch, tmp_path, add_sign):
    assert not presence.may_have_a_gpu()
    add_sign(monkeypatch, tmp_path)
    assert presence.may_have_a_gpu()
