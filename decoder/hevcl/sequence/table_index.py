"""The approximate way of seeking: frames are counted and timed by the container's table alone."""

import bisect
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from hevcl.container.mp4.sample_table import SampleTable
from hevcl.container.source import Source
from hevcl.container.units import Position
from hevcl.errors import InputError
from hevcl.sequence.frame_list import FrameList, Seconds
from hevcl.sequence.index import Index


class _Excerpt(NamedTuple):
    exact: Index  # from a sync sample on
    first: int  # the frame that it starts with
    key: int  # the sync sample that was asked for last, by its place among them


class TableIndex(FrameList):
    """The headers that decoding needs are read from the nearest sync sample, by an `Index` of their own."""

    def __init__(self, source: Source, table: SampleTable, whole: Index, max_pixels: int | None) -> None:
        self.name, self._source, self._table, self._max_pixels = source.name, source, table, max_pixels
        self._whole, samples = whole, table.samples
        stamps = np.sort(samples["pts"][samples["is_hidden"] == 0])
        self.is_usable = bool(len(stamps) and (stamps[1:] > stamps[:-1]).all())
        self._times: Seconds = table.seconds(stamps)
        self._keys = np.flatnonzero(samples["is_key"])
        self._key_frames: list[int] = stamps.searchsorted(samples["pts"][self._keys]).tolist()
        self._excerpt: _Excerpt | None = None

    def __len__(self) -> int:
        return len(self._times)

    def has(self, frame: int) -> bool:
        return frame < len(self._times)

    def times(self, past: float = math.inf) -> Seconds:
        return self._times.copy()

    def seconds(self, frame: int) -> float | None:
        return float(self._times[frame])

    def keyframes(self) -> npt.NDArray[np.int64]:
        return np.unique(
            np.array(self._key_frames, np.int64)[self._table.samples["is_hidden"][self._keys] == 0]
        )

    def last_duration(self) -> float:
        steps, end = np.diff(self._times[-10:]), self._source.metadata.end_seconds
        step = float(
            np.median(steps) if len(steps) else self._table.seconds(self._table.samples["duration"][0])
        )
        is_held = end is not None and end - self._times[-1] > 1.5 * step
        return float(end - self._times[-1]) if end and is_held else step

    def coded_bytes(self) -> int:
        return self._whole.coded_bytes()

    def pause(self) -> None:
        self._excerpt = None

    def parts(self, frames: Sequence[int]) -> Iterator[tuple[Index, Sequence[int], Sequence[int]]]:
        keys, start = [bisect.bisect(self._key_frames, frame) - 1 for frame in frames], 0
        for end in range(1, len(frames) + 1):
            if end == len(frames) or keys[end] > keys[end - 1] + 1:
                index, first, _ = self._excerpt_for(frames[start], keys[start])
                self._excerpt = _Excerpt(index, first, keys[end - 1])
                # Pictures that lead a file's first are listed, but cannot be decoded.
                own = [max(frame - first, 0) for frame in frames[start:end]]
                if not index.has(own[-1]):
                    raise InputError(
                        f"{self.name}: its table lists frame {frames[end - 1]}, which the stream does not "
                        "have; use seek_mode='exact'"
                    )
                yield index, frames[start:end], own
                start = end

    def _excerpt_for(self, frame: int, key: int) -> _Excerpt:
        if (known := self._excerpt) and known.first <= frame and key <= known.key + 1:
            return known
        step = 1
        while key >= 0 and (sample := int(self._keys[key])):
            packet = self._table.packet(sample)._replace(extradata_is_new=True)
            index = Index(self._source, self._max_pixels, Position(packet.pos or 0, packet))
            try:
                if (
                    index.entries(0, 1)["is_key"].any()
                    and index.has(0)
                    and (first := self._first_frame(index)) <= frame
                ):
                    return _Excerpt(index, first, key)
            except InputError as error:
                if error.__cause__:  # or else there is no picture from here on
                    raise
            key, step = key - step, 2 * step  # decoding cannot start there
        return _Excerpt(self._whole, self._first_frame(self._whole) if self._whole.has(0) else 0, 0)

    def _first_frame(self, index: Index) -> int:
        number = int(index.numbers(0))
        return int(self._times.searchsorted(index.entries(number, number + 1)["seconds"][0]))
