"""A video that is open for decoding."""

import numbers
from collections.abc import Iterable, Iterator
from typing import Any, Self, SupportsIndex, overload

import numpy as np
import numpy.typing as npt

from hevcl.api import pickling
from hevcl.api.batch import Frames, make_batch, options_for
from hevcl.api.frame import Frame
from hevcl.api.keys import indices_for, is_several
from hevcl.api.opening import open_reader
from hevcl.api.options import OpenOptions, takes
from hevcl.api.reader import Reader, pictures_for
from hevcl.api.reversing import frames_in_reverse
from hevcl.container.byte_input import Input
from hevcl.errors import UsageError
from hevcl.output.rgb import Crop, checked_rgb_options
from hevcl.sequence.stream_info import VideoInfo


class Video:
    """The frames of one HEVC track. Get one from `hevcl.open`.

    Iteration starts from the first frame each time; a pipe can be iterated once, and nothing more.
    `video[i]` gives a frame, and a slice or a list of indices gives a list of them, all exactly as
    iteration would. They are decoded from the nearest random-access point, or from the frame fetched
    last if that is nearer. Headers are read as far as the frame that is asked for; `len` and `info` read all.
    With `on_error="stop"`, `len` counts damaged frames too, and fetching one raises.

    Closing or dropping a video ends its work and frees its memory. Its frames stay valid.
    One that was opened by path can be pickled, with what it has read of its index.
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
        return self._reader.placed_options().placement().device_name

    @property
    def offload(self) -> tuple[str, ...]:
        """The stages that really run on the device. "auto" may move there as requests add up."""
        return self._reader.placed_options().placement().offload

    @property
    def transfer(self) -> str:
        """The transfer mode in use: never "auto", and "none" without a device."""
        return self._reader.placed_options().placement().transfer_name

    @property
    def times(self) -> npt.NDArray[np.float64]:
        """Each frame's `pts_seconds`, with NaN for None."""
        return self._reader.ask(lambda frames: frames.times())

    @property
    def keyframes(self) -> npt.NDArray[np.int64]:
        """The indices of the frames that are random-access pictures."""
        return self._reader.ask(lambda frames: frames.keyframes())

    def __reversed__(self) -> Iterator[Frame]:
        return frames_in_reverse(self._reader, len(self))

    def __iter__(self) -> Iterator[Frame]:
        self._reader.check_open()
        return self._reader.frames()

    def __len__(self) -> int:
        return self._reader.ask(len)

    def __bool__(self) -> bool:
        return True

    @overload
    def __getitem__(self, key: int) -> Frame: ...
    @overload
    def __getitem__(self, key: slice | Iterable[SupportsIndex]) -> list[Frame]: ...
    @overload
    def __getitem__(self, key: SupportsIndex) -> Frame: ...

    def __getitem__(self, key: Any) -> Frame | list[Frame]:
        wanted = indices_for(self._reader, key if is_several(key) else [key])
        return self._frames(wanted) if is_several(key) else self._reader.fetch(wanted, reads_on=True)[0]

    @overload
    def frame_at(self, seconds: float) -> Frame: ...
    @overload
    def frame_at(self, seconds: Iterable[float]) -> list[Frame]: ...

    def frame_at(self, seconds: Any) -> Frame | list[Frame]:
        """The frame on show at this time: the last whose `pts_seconds` is not after it. Several give a list.

        Times are those of `Frame.pts_seconds`, which need not start at 0. A time less than one frame
        before the start gives the first frame. An earlier one, or one past the end, raises `FrameIndexError`.
        """
        self._reader.check_open()
        is_list = is_several(seconds) and not isinstance(seconds, slice)
        moments = [
            each.item() if getattr(each, "ndim", 1) == 0 else each
            for each in (seconds if is_list else [seconds])
        ]
        for moment in moments:
            if not isinstance(moment, numbers.Real):
                raise UsageError(f"the time must be a number of seconds, not {moment!r}")
        wanted = self._reader.ask(lambda frames: frames.frames_at(list(map(float, moments))))
        return self._frames(wanted) if is_list else self._reader.fetch(wanted, reads_on=True)[0]

    def batch(
        self,
        frames: Frames,
        *,
        crop: Crop = None,
        size: tuple[int, int] | int | None = None,
        dtype: npt.DTypeLike = "uint8",
        upright: bool = True,
        sdr: bool = True,
        alpha: bool = False,
        matrix: int | None = None,
        full_range: bool | None = None,
        layout: str = "NHWC",
        to: str = "host",
    ) -> Any:
        """These frames as one writable, contiguous array of RGB. Only what they depend on is decoded.

        A damaged frame raises `BitstreamError`, unless the video was opened with `on_error="conceal"`.

        Args:
            frames: A slice, or indices in any order.
            crop, size, dtype, upright, sdr, alpha, matrix, full_range: As for `Frame.to_rgb`, which gives
                the same values.
            layout: "NHWC" or "NCHW".
            to: "host" for NumPy, "device" for pyopencl, or "cuda" for an array that PyTorch, CuPy and JAX
                take through DLPack, with no copy.
        """
        rgb_options = checked_rgb_options(
            crop=crop,
            size=size,
            dtype=dtype,
            upright=upright,
            sdr=sdr,
            alpha=alpha,
            matrix=matrix,
            full_range=full_range,
            layout=layout,
        )
        reader = self._reader
        reader.check_open()
        wanted = indices_for(reader, frames)
        converted = 0 if rgb_options.alpha else len(wanted)  # with alpha, the frames come to the host first
        placed = reader.options_for(pictures_for(wanted), converted) if to == "host" else reader.options
        options = options_for(reader, placed, rgb_options, to)
        return reader.with_seeker(options, lambda seeker: make_batch(reader, seeker, wanted, rgb_options, to))

    def close(self) -> None:
        """Stop all decoding and release the input. A file object that the caller gave stays open."""
        self._reader.close()
        if chosen := self._reader.options.chosen:
            chosen.end_job()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        (self._reader if exception[0] else self).close()

    def __repr__(self) -> str:
        return f"<hevcl.Video {self._reader.track.source.name}>"  # naming the device would start OpenCL

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (pickling.saved(self._reader),)

    def _frames(self, wanted: list[int]) -> list[Frame]:
        frames = {frame.index: frame for frame in self._reader.fetch(sorted(set(wanted)))}
        return [frames[index] for index in wanted]


def _unpickled(saved: pickling.Saved) -> Video:
    return Video(pickling.restored(saved))


@takes(OpenOptions)
def open(source: Input, **options: Any) -> Video:
    """Open HEVC video, bare or in a container. The format is told by the content.

    Args:
        source: A path, bytes, or a binary file object, which may be a pipe. Never a URL.
    """
    return Video(open_reader(source, OpenOptions(**options)))
