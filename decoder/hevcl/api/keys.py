"""A caller's indices and slices, as frames that the video has."""

import operator
from collections.abc import Iterable
from typing import Any

from hevcl.api.reader import Reader
from hevcl.errors import UsageError
from hevcl.sequence.frame_list import FrameList


def is_several(key: Any) -> bool:
    if isinstance(key, Iterable):
        return getattr(key, "ndim", None) != 0 and not isinstance(key, str | bytes)
    return isinstance(key, slice)


def indices_for(reader: Reader, key: Any) -> list[int]:
    """The file is read to its end only if the key counts from there, or reaches past it."""
    if not is_several(key):
        raise UsageError(f"frames must be a slice or a sequence of indices, not {key!r}")
    return reader.ask(
        lambda frames: _sliced(frames, key) if isinstance(key, slice) else _listed(reader, frames, key)
    )


def _sliced(frames: FrameList, key: slice) -> list[int]:
    try:
        start, stop, step = (
            None if each is None else operator.index(each) for each in (key.start, key.stop, key.step)
        )
        top = stop if step is None or step > 0 else None if start is None else start + 1
        range(0)[key]
    except (TypeError, ValueError) as error:
        raise UsageError(str(error)) from None
    is_within = top is not None and min(start or 0, stop or 0) >= 0 and frames.has(max(top - 1, 0))
    return list(range(top if top is not None and is_within else len(frames))[key])


def _listed(reader: Reader, frames: FrameList, keys: Iterable[Any]) -> list[int]:
    indices = []
    for key in keys:
        try:
            if isinstance(key, bool):  # a mask would be read as frames 0 and 1
                raise TypeError
            given = operator.index(key)
        except TypeError:
            raise UsageError(f"a frame index must be a whole number, not {key!r}") from None
        index = given + len(frames) if given < 0 else given
        if index < 0 or not frames.has(index):
            raise reader.no_such_frame(given, len(frames))
        indices.append(index)
    return indices
