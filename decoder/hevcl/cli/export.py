"""Side data as an .npz, which `np.load` opens without hevcl and without pickles.

Version 1 has these keys. A later one may add keys; the number changes only if one changes meaning.

| key | holds |
| --- | --- |
| version | 1 |
| frames | the indices of the frames in the file |
| poc, picture_type, pts_seconds, corrupt | a value for each of `frames`; an unknown time is NaN |
| INDEX/NAME, such as 12/qp | for each frame, every attribute of `hevcl.SideData` but the residual |
| INDEX/residual_y, INDEX/residual_cb, INDEX/residual_cr | on request; 4:0:0 has only the first |
"""

import contextlib
import sys
import zipfile
from collections.abc import Iterable
from typing import Any

import numpy as np

from hevcl.api.frame import Frame
from hevcl.errors import OutputError

VERSION = 1

_ARRAYS = (
    "window",
    "ctu_size",
    "ctu_bits",
    "motion_vectors",
    "motion",
    "ref_poc",
    "qp",
    "coding_block_size",
    "transform_block_size",
    "prediction_mode",
    "intra_mode",
)
_SUMMARY = np.dtype(
    [("frames", "i8"), ("poc", "i8"), ("picture_type", "U1"), ("pts_seconds", "f8"), ("corrupt", "?")]
)


def export(frames: Iterable[Frame], path: str) -> bool:
    """Write a frame at a time; `-` is standard output. Returns whether any frame is damaged.

    If decoding fails, the file is still complete for the frames before.
    """
    summary: list[tuple[Any, ...]] = []
    try:
        with contextlib.ExitStack() as stack:
            file = sys.stdout.buffer if path == "-" else stack.enter_context(open(path, "wb"))
            archive = stack.enter_context(zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1))
            _add(archive, "version", VERSION)
            try:
                for frame in frames:
                    _add_frame(archive, frame)
                    time = np.nan if frame.pts_seconds is None else frame.pts_seconds
                    summary.append((frame.index, frame.poc, frame.picture_type, time, frame.corrupt))
            finally:
                table = np.array(summary, _SUMMARY)
                for name in _SUMMARY.names or ():
                    _add(archive, name, table[name])
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror}") from error
    return bool(table["corrupt"].any())


def _add_frame(archive: zipfile.ZipFile, frame: Frame) -> None:
    side = frame.side_data
    assert side is not None
    for name in _ARRAYS:
        _add(archive, f"{frame.index}/{name}", getattr(side, name))
    for name, plane in zip(("y", "cb", "cr"), side.residual or (), strict=False):
        _add(archive, f"{frame.index}/residual_{name}", plane)


def _add(archive: zipfile.ZipFile, key: str, value: Any) -> None:
    with archive.open(f"{key}.npy", "w") as member:
        np.lib.format.write_array(member, np.asarray(value), allow_pickle=False)
