"""A part of an input as an input of its own."""

import os
from collections import deque
from collections.abc import Mapping

from hevcl.container.byte_input import ByteInput
from hevcl.errors import InputError

_LOOKBACK_BYTES = 2 << 20
_PIPE_CHUNK_BYTES = 1 << 18


class Lookback:
    """A pipe whose latest bytes can be read again: that a recording ends shows only within the next."""

    size = None

    def __init__(self, pipe: ByteInput) -> None:
        self.name, self._pipe = pipe.name, pipe
        self._chunks: deque[tuple[int, bytes]] = deque()  # with their offsets
        self._end = 0
        pipe.stop_keeping()

    def read(self, offset: int, count: int) -> bytes:
        self._pipe.check_open()
        while offset >= self._end:
            if not (chunk := self._pipe.read(self._end, _PIPE_CHUNK_BYTES)):
                return b""
            self._chunks.append((self._end, chunk))
            self._end += len(chunk)
            while self._end - self._chunks[0][0] > _LOOKBACK_BYTES:
                self._chunks.popleft()
        for start, chunk in reversed(self._chunks):
            if start <= offset:
                return chunk[offset - start : offset - start + count]
        raise InputError(f"{self.name}: a pipe cannot go back to the recording at byte {offset}")


class _File:
    def __init__(
        self, data: ByteInput | Lookback, start: int, end: int | None, patches: Mapping[int, bytes]
    ) -> None:
        self._patches = patches
        self.name, self._data, self._start, self._position = data.name, data, start, 0
        self._size = None if data.size is None else max(min(end or data.size, data.size) - start, 0)

    def seekable(self) -> bool:
        return self._size is not None

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> None:
        self._position = offset + (self._size or 0) * (whence == os.SEEK_END)

    def read(self, count: int) -> bytes:
        chunk = self._data.read(self._start + self._position, count)
        for offset, patch in self._patches.items():
            if -len(patch) < (at := offset - self._position) < len(chunk):
                chunk = (chunk[: max(at, 0)] + patch[max(-at, 0) :] + chunk[at + len(patch) :])[: len(chunk)]
        self._position += len(chunk)
        return chunk


def window(
    data: ByteInput | Lookback, start: int, end: int | None = None, patches: Mapping[int, bytes] = {}
) -> ByteInput:
    """Its offsets count from `start`, as those of the `patches` do. It is closed with `data`."""
    return ByteInput(_File(data, start, end, patches))  # type: ignore[arg-type]
