"""Refuses an MP4 file whose header is past the limits, before FFmpeg builds an index of it."""

import numpy as np

from hevcl.container.byte_input import ByteInput
from hevcl.container.mp4.boxes import EMPTY
from hevcl.container.mp4.track_boxes import TrackBoxes, rows_of
from hevcl.errors import UnsupportedError
from hevcl.limits import (
    MAX_ABSENT_SAMPLES,
    MAX_EDITS,
    MAX_EDITS_BY_SAMPLES,
    MAX_REPEATED_SAMPLES,
    MAX_SAMPLES,
)

_STEP = np.dtype(">u4,>u4")  # of stts: a count and a duration


def check_movie(data: ByteInput, tracks: list[TrackBoxes]) -> None:
    """Check all tracks together, since FFmpeg indexes them all."""
    total = repeated = edit_count = unlisted = unlisted_bytes = 0
    for track in tracks:
        tables, edits = track.tables, track.edits
        steps = rows_of(tables.get(b"stts", EMPTY), _STEP)
        edit_count += len(edits)
        _check(data, edit_count, MAX_EDITS, "edits")
        if track.handler == b"soun" and steps["f1"][:2].tolist() == [1] and b"ctts" not in tables:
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
            shares = edits["f0"] * ((track.timescale or 1) / (track.movie_timescale or 1) / ticks)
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
    return int(np.diff(rows_of(stss, np.dtype(">u4")).astype(np.int64), prepend=1, append=count + 1).max())
