"""A fault of our own ends the decoding as what it is, and is never concealed as damage."""

import subprocess
import sys

import numpy as np
import pytest

import hevcl
from hevcl.engine import records, resources, submitter
from hevcl.entropy import parser
from hevcl.native.records import at
from tests.support.clips import MANIFEST, SAMPLES, md5, threads_end
from tools.generators.synthetic import encode

CLIP = SAMPLES / "open-gop.hevc"


@pytest.fixture(autouse=True)
def the_engine_works_afterwards(monkeypatch):
    assert threads_end()
    yield
    monkeypatch.undo()
    with hevcl.open(CLIP, offload="none") as video:
        assert md5(video) == MANIFEST[CLIP.name]["md5"]
    assert threads_end()


def spoil(monkeypatch, **fields):
    make = resources.Resources.__init__

    def spoiled(self, *arguments):
        make(self, *arguments)
        for name, value in fields.items():
            setattr(self.state, name, value)

    monkeypatch.setattr(resources.Resources, "__init__", spoiled)


def expect_a_bug(cause):
    with (
        pytest.raises(RuntimeError, match=f"a bug in hevcl.*{cause}"),
        hevcl.open(CLIP, offload="none") as video,
    ):
        list(video)


def test_an_index_out_of_range_in_the_parser(monkeypatch):
    grow = parser.Parser.grow

    def grow_and_shorten(self, job):
        grew = grow(self, job)
        job.nbytes = 1
        return grew

    monkeypatch.setattr(parser.Parser, "grow", grow_and_shorten)
    expect_a_bug("IndexError")


def test_lists_that_are_too_short_at_their_longest(monkeypatch):
    monkeypatch.setitem(parser.BLOCK_LISTS, "leaves", (parser.LEAF, 0, 0))
    monkeypatch.setattr(parser, "SPARE", 20)
    expect_a_bug("ListsTooShort")


def test_an_index_out_of_range_in_a_stage(monkeypatch):
    make = resources.Resources.new_workspace

    def too_small(self):
        workspace = make(self)
        workspace.on_host.picture_bytes = 16
        return workspace

    monkeypatch.setattr(resources.Resources, "new_workspace", too_small)
    expect_a_bug("IndexError")


def test_a_submitter_that_raises_is_not_waited_for(monkeypatch):
    submit, calls = submitter.submit, []

    def raise_once(address):
        if not calls:
            calls.append(address)
            record = at(address, records.SUBMITTER)
            record.stream = record.streams
            raise ZeroDivisionError
        return submit(address)

    raise_once.name = submit.name
    monkeypatch.setattr(submitter, "submit", raise_once)
    expect_a_bug("ZeroDivisionError")


def test_lists_grow_from_nothing_and_give_the_same_frames(monkeypatch):
    sizes, grow = [], parser.Parser.grow
    for name, (dtype, most, _) in parser.BLOCK_LISTS.items():
        monkeypatch.setitem(parser.BLOCK_LISTS, name, (dtype, most, 0))
    monkeypatch.setattr(
        parser.Parser,
        "grow",
        lambda self, job: sizes.append(self.state.coefficients.capacity) or grow(self, job),
    )
    with hevcl.open(SAMPLES / "tools.hevc", offload="none", threads=1) as video:
        assert md5(video) == MANIFEST["tools.hevc"]["md5"]
    assert len(set(sizes)) > 1


FEW_ADDRESSES = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (6_000_000 << 10,) * 2)
import hevcl
print(sum(not frame.corrupt for frame in hevcl.open(sys.argv[1], offload="none", threads=16)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the limit is Linux's")
def test_4k_with_16_threads_fits_in_6_gb_of_addresses(tmp_path):
    flat = [np.full((2160, 3840, 3), 100, np.uint8)] * 2
    (tmp_path / "4k.hevc").write_bytes(encode(flat, preset="ultrafast") * 12)
    command = [sys.executable, "-c", FEW_ADDRESSES, tmp_path / "4k.hevc"]
    assert subprocess.check_output(command, text=True) == "24\n"
