"""A video that is open for decoding."""

import numbers
import operator
from collections.abc import Iterable, Iterator
from typing import Any, Self, SupportsIndex, overload

from hevcl.api.frame import Frame
from hevcl.api.options import OpenOptions, takes
from hevcl.api.reader import Reader
from hevcl.container.byte_input import Input
from hevcl.errors import UsageError
from hevcl.sequence.stream_info import VideoInfo


class Video:
    """The frames of one HEVC track. Get one from `hevcl.open`.

    Iteration starts from the first frame each time; a pipe can be iterated once, and nothing more.
    `video[i]` gives a frame, and a slice or a list of indices gives a list of them, all exactly as
    iteration would. They are decoded from the nearest random-access point, or from the frame fetched
    last if that is nearer. The first `len`, index, `frame_at` or `info` reads all headers of the file.
    With `on_error="stop"`, `len` counts damaged frames too, and fetching one raises.

    Closing or dropping a video ends its work and frees its memory. Its frames stay valid.
    """

    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    @property
    def info(self) -> VideoInfo:
        """Size, format, rate, colour and more. On a pipe this waits for the first picture."""
        return self._reader.info()

    @property
    def device(self) -> str:
        """The name of the OpenCL device in use, or "host" if there is none."""
        return self._reader.options.placement().device_name

    @property
    def offload(self) -> tuple[str, ...]:
        """The stages that really run on the device."""
        return self._reader.options.placement().offload

    @property
    def transfer(self) -> str:
        """The transfer mode in use: never "auto", and "none" without a device."""
        return self._reader.options.placement().transfer_name

    def __iter__(self) -> Iterator[Frame]:
        self._reader.check_open()
        return self._reader.frames()

    def __len__(self) -> int:
        return len(self._reader.index())

    def __bool__(self) -> bool:
        return True

    @overload
    def __getitem__(self, key: int) -> Frame: ...
    @overload
    def __getitem__(self, key: slice | Iterable[SupportsIndex]) -> list[Frame]: ...
    @overload
    def __getitem__(self, key: SupportsIndex) -> Frame: ...

    def __getitem__(self, key: Any) -> Frame | list[Frame]:
        count = len(self)
        if isinstance(key, slice):
            try:
                wanted = list(range(count)[key])
            except (TypeError, ValueError) as error:
                raise UsageError(str(error)) from None
        elif (
            isinstance(key, Iterable) and getattr(key, "ndim", None) != 0 and not isinstance(key, str | bytes)
        ):
            wanted = [self._checked_index(index, count) for index in key]
        else:
            return self._reader.frame(self._checked_index(key, count))
        frames = {index: self._reader.frame(index) for index in sorted(set(wanted))}
        return [frames[index] for index in wanted]

    def frame_at(self, seconds: float) -> Frame:
        """The frame on show at this time: the last whose `pts_seconds` is not after it.

        Times are those of `Frame.pts_seconds`, which need not start at 0. A time less than one frame
        before the start gives the first frame. An earlier one, or one past the end, raises `FrameIndexError`.
        """
        self._reader.check_open()
        if not isinstance(seconds, numbers.Real):
            raise UsageError(f"the time must be a number of seconds, not {seconds!r}")
        return self._reader.frame(self._reader.index().frame_at(float(seconds)))

    def close(self) -> None:
        """Stop all decoding and release the input. A file object that the caller gave stays open."""
        self._reader.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<hevcl.Video {self._reader.track.source.name}>"  # naming the device would start OpenCL

    def _checked_index(self, key: Any, count: int) -> int:
        try:
            if isinstance(key, bool):  # a mask would be read as frames 0 and 1
                raise TypeError
            index = operator.index(key)
        except TypeError:
            raise UsageError(f"a frame index must be a whole number, not {key!r}") from None
        if not -count <= index < count:
            raise self._reader.no_such_frame(index, count)
        return index % count


@takes(OpenOptions)
def open(source: Input, **options: Any) -> Video:
    """Open HEVC video, bare or in a container. The format is told by the content.

    Args:
        source: A path, bytes, or a binary file object, which may be a pipe. Never a URL.
    """
    return Video(Reader(source, OpenOptions(**options)))
