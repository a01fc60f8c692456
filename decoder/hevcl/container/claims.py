"""Refuses an MP4 file that claims more than the limits, before FFmpeg builds an index of it."""

import numpy as np

from hevcl.container.boxes import EMPTY, boxes_in, by_type, find_box
from hevcl.container.byte_input import ByteInput
from hevcl.errors import UnsupportedError
from hevcl.limits import (
    MAX_ABSENT_SAMPLES,
    MAX_EDITS,
    MAX_EDITS_BY_SAMPLES,
    MAX_REPEATED_SAMPLES,
    MAX_SAMPLES,
)
from hevcl.native.records import Records

_EDITS = np.dtype(">u4,>i4,>i4"), np.dtype(">u8,>i8,>i4")  # by version: length, start and rate
_STEP = np.dtype(">u4,>u4")  # of stts: a count and a duration


def check_movie(data: ByteInput, moov: memoryview) -> None:
    """Of all tracks, since FFmpeg indexes them all."""
    movie_timescale = _timescale(find_box(moov, b"mvhd"))
    total = repeated = edit_count = unlisted = unlisted_bytes = 0
    for trak in (body for kind, body in boxes_in(moov) if kind == b"trak"):
        boxes = by_type(trak)
        media, elst = by_type(boxes.get(b"mdia", EMPTY)), find_box(boxes.get(b"edts", EMPTY), b"elst")
        tables = by_type(find_box(media.get(b"minf", EMPTY), b"stbl"))
        edits, steps = _rows(elst, _EDITS[any(elst[:1])]), _rows(tables.get(b"stts", EMPTY), _STEP)
        edit_count += len(edits)
        _check(data, edit_count, MAX_EDITS, "edits")
        is_sound = media.get(b"hdlr", EMPTY)[8:12] == b"soun"
        if is_sound and steps["f1"][:2].tolist() == [1] and b"ctts" not in tables:
            continue  # uncompressed, and indexed by the chunk
        stsz = tables.get(b"stsz", EMPTY)
        size, count = int.from_bytes(stsz[4:8]), int.from_bytes(stsz[8:12])
        if size:
            unlisted, unlisted_bytes = unlisted + count, unlisted_bytes + count * size
        else:
            count = min(count, len(stsz) // 4)
        total += count
        check_samples(data, total, unlisted, unlisted_bytes)
        if len(edits) > 1:
            _check(data, len(edits), MAX_EDITS_BY_SAMPLES // max(count, 1), f"edits of {count} samples")
            ticks = max(float((steps["f0"].astype(float) * steps["f1"]).sum()), 1)
            shares = edits["f0"] * (_timescale(media.get(b"mdhd", EMPTY)) / movie_timescale / ticks)
            run_up = _longest_gop(tables.get(b"stss"), count)
            repeated += max(round((shares * count + run_up).clip(max=count).sum()) - count, 0)
            _check(data, repeated, MAX_REPEATED_SAMPLES, "samples that its edits repeat")


def check_samples(data: ByteInput, count: int, unlisted: int, unlisted_bytes: int) -> None:
    """The `unlisted` ones share one size, so they take no room in the header."""
    _check(data, count, MAX_SAMPLES, "samples")
    if data.size is not None and unlisted_bytes > data.size:
        _check(data, unlisted, MAX_ABSENT_SAMPLES, "samples of one size that it cannot hold")


def _check(data: ByteInput, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise UnsupportedError(f"{data.name}: claims {count} {what}, past the limit of {limit}")


def _longest_gop(stss: memoryview | None, count: int) -> int:
    if stss is None:
        return 1
    return int(np.diff(_rows(stss, np.dtype(">u4")).astype(np.int64), prepend=1, append=count + 1).max())


def listed_sizes(stsz: memoryview) -> Records:
    return np.empty(0, ">u4") if any(stsz[4:8]) else _rows(stsz[4:], np.dtype(">u4"))


def _rows(box: memoryview, row: np.dtype) -> Records:  # type: ignore[type-arg]
    """As many as are there."""
    return np.frombuffer(box[8:], row, min(int.from_bytes(box[4:8]), len(box[8:]) // row.itemsize))


def _timescale(header: memoryview) -> int:
    return int.from_bytes(header[20:24] if any(header[:1]) else header[12:16]) or 1
