"""Writes frames as raw planes, or one as a picture."""

import contextlib
import logging
import sys
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from hevcl.errors import OutputError

if TYPE_CHECKING:
    from hevcl.api.frame import Frame

_FULL_PIPE_SECONDS = 0.001  # Windows cannot wait for room in a pipe


class Writer:
    """Opens its file at the first frame, so that a failed start leaves an old one as it was."""

    def __init__(self, path: str, as_coded: bool) -> None:
        self._path, self._as_coded = path, as_coded
        self._file: Any = None

    def write(self, frame: "Frame") -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """After a good end. A video with no frames gives an empty file."""
        self._put([])
        with self._errors():
            self._release()

    def close(self) -> None:
        with contextlib.suppress(OSError):  # what went wrong first is being reported
            self._release()

    def _put(self, parts: Sequence[bytes | memoryview]) -> None:
        with self._errors():
            file = self._file = self._file or self._open()
            for whole in parts:
                part = memoryview(whole)
                while part:
                    written = file.write(part)
                    if written is None:  # a pipe that was left non-blocking
                        time.sleep(_FULL_PIPE_SECONDS)
                    part = part[written:]

    def _open(self) -> Any:
        """Unbuffered: after Ctrl-C, emptying a buffer would wait for a pipe's reader."""
        if self._path == "-":
            return getattr(sys.stdout.buffer, "raw", sys.stdout.buffer)
        return open(self._path, "wb", buffering=0)

    def _release(self) -> None:
        file, self._file = self._file, None
        if file and self._path != "-":
            file.close()

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if self._path == "-" or isinstance(error, BrokenPipeError):
                raise  # `main` sees to these
            raise OutputError(f"cannot write {self._path}: {error.strerror}") from error


class RawWriter(Writer):
    _shape: str | None = None

    def write(self, frame: "Frame") -> None:
        from hevcl.output.digest import plane_bytes

        shape = f"{frame.width}x{frame.height} {format_words(frame.chroma_format, frame.bit_depths)}"
        if self._shape not in (None, shape):
            message = "at frame %d, the output changes from %s to %s"
            logging.getLogger("hevcl").info(message, frame.index, self._shape, shape)
        self._shape = shape
        self._put([plane_bytes(plane) for plane in frame.planes])


class PngWriter(Writer):
    def write(self, frame: "Frame") -> None:
        from hevcl.output.images import png_of

        self._put([png_of(frame._for_file(is_deep=True, as_coded=self._as_coded))])


class JpegWriter(Writer):
    def write(self, frame: "Frame") -> None:
        from hevcl.output.images import jpeg_of

        self._put([jpeg_of(frame._for_file(as_coded=self._as_coded))])


def format_words(chroma_format: str, bit_depths: tuple[int, int]) -> str:
    luma, chroma = bit_depths
    return f"{chroma_format} {luma}-bit" + (f" luma with {chroma}-bit chroma" if chroma != luma else "")
