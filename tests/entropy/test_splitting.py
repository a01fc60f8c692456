"""A picture that several threads parse gets the plan that one thread gives it, damaged or not."""

import warnings

import numpy as np
import pytest

import hevcl
from hevcl.engine import records, resources
from hevcl.engine.stream import Stream
from hevcl.plan.records import SECTIONS
from tests.support import stream_writer
from tests.support.clips import SAMPLES, damaged, facts
from tests.support.slice_writer import Inter
from tests.support.stream_writer import IDR

NEVER = 1 << 60


def decoded(monkeypatch, data, least_split_bytes, threads, sorts_intra):
    """Each frame's facts, each plan's sections, and the number of parts that each was joined from."""
    plans, parts, collect, submit = [], [], Stream.collect, Stream.submit

    def sorting(stream, *arguments):
        stream._state.sorts_intra = sorts_intra
        return submit(stream, *arguments)

    def collecting(stream, *arguments):
        pictures = collect(stream, *arguments)
        for detail in (picture.detail for picture in pictures):
            parts.append(detail.parts)
            plans.append({name: _without_padding(detail.plans[0].section(name)) for name in SECTIONS})
        return pictures

    with monkeypatch.context() as patch, warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always", hevcl.DecodeWarning)
        patch.setattr(Stream, "collect", collecting)
        patch.setattr(Stream, "submit", sorting)
        patch.setattr(resources, "LEAST_SPLIT_BYTES", least_split_bytes)
        with hevcl.open(
            data, offload="none", side_data=True, threads=threads, pixels=not sorts_intra
        ) as video:
            frames = [sorts_intra or facts(frame) for frame in video]  # the host takes no sorted blocks
    return (frames, plans, [str(each.message) for each in said]), parts


def _without_padding(section):
    return (
        [section[name].tobytes() for name in section.dtype.names]
        if section.dtype.names
        else section.tobytes()
    )


def parts_when_split(monkeypatch, data, threads=4, sorts_intra=False):
    whole, no_parts = decoded(monkeypatch, data, NEVER, 1, sorts_intra)
    split, parts = decoded(monkeypatch, data, records.ALWAYS, threads, sorts_intra)
    assert not any(no_parts) and whole[0]
    assert split == whole
    return parts


def tiled(*slices):
    """Six tiles. The second picture has inter blocks in its last one alone."""
    stream = stream_writer.Stream(width=96, height=64, tiles=([2, 1, 3], [1, 3]), deblocking=True).add(0, IDR)
    for ctbs in slices:
        stream.add(1, refs=[0], units={(48, 16): Inter(16, [0]), (80, 48): Inter(16, [0])}, ctbs=ctbs)
    return stream


@pytest.mark.parametrize(("threads", "sorts_intra"), [(1, False), (2, True), (16, False)])
def test_wavefront_rows_of_several_slices(monkeypatch, threads, sorts_intra):
    data = (SAMPLES / "slices.hevc").read_bytes()
    rows = -(-hevcl.open(data).info.height // 32)
    assert set(parts_when_split(monkeypatch, data, threads, sorts_intra)) == {rows}


def test_tiles_and_slices_within_them(monkeypatch):
    assert parts_when_split(
        monkeypatch, bytes(tiled(slice(0, 6), slice(6, 8), slice(8, 12), slice(12, None)))
    ) == [6, 7]


def test_a_wrong_entry_point_leaves_the_picture_to_one_thread(monkeypatch):
    write = stream_writer.entry_points_of
    monkeypatch.setattr(stream_writer, "entry_points_of", lambda parts: write([parts[0][1:], *parts[1:]]))
    assert parts_when_split(monkeypatch, bytes(tiled(slice(None)))) == [0, 0]


def test_concealment_does_not_depend_on_it(monkeypatch):
    parts = np.concatenate(
        [parts_when_split(monkeypatch, damaged("slices.hevc", seed)) for seed in range(25)]
    )
    assert 0 < (parts == 0).mean() < 0.5
