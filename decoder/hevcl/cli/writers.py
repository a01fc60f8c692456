"""Writes frames as raw planes, as Y4M or as a PNG."""

import contextlib
import logging
import select
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from hevcl.errors import DecodeWarning, OutputError

if TYPE_CHECKING:
    from hevcl.api.frame import Frame

_RAW_ADVICE = "write raw planes instead, with --format yuv or a .yuv name"
_ASSUMED_RATE = Fraction(25)
_INTERLACING = {"top-first": "t", "bottom-first": "b", "progressive": "p"}
# By matrix_coeffs (H.273).
_NOT_YCBCR = {
    0: "G, B and R",
    8: "YCgCo",
    11: "Y'D'zD'x",
    14: "ICtCp",
    15: "IPT-C2",
    16: "YCgCo",
    17: "YCgCo",
}
_SITINGS = {"left": "mpeg2", "top-left": "paldv"}
_HIGH_DEPTHS, _HIGH_MONO_DEPTHS = (9, 10, 12, 14, 16), (9, 10, 12, 16)


class RawWriter:
    """Opens its file at the first frame, so that a failed start leaves an old one as it was."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._file: Any = None

    def write(self, frame: "Frame", planes: Sequence[memoryview]) -> None:
        self._put(planes)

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
                        select.select([], [file], [])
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


class PngWriter(RawWriter):
    def write(self, frame: "Frame", planes: Sequence[memoryview]) -> None:
        self._put([frame._png()])


class Y4mWriter(RawWriter):
    """`rate` is asked for at the first frame, since a pipe does not know it before."""

    def __init__(self, path: str, rate: Callable[[], Fraction | None]) -> None:
        super().__init__(path)
        self._rate = rate
        self._shape: str | None = None

    def write(self, frame: "Frame", planes: Sequence[memoryview]) -> None:
        shape = _shape(frame)
        if self._shape is None:
            self._put([y4m_header(frame, self._rate())])
            _warn_of_misreading(frame)
            self._shape = shape
        elif shape != self._shape:
            raise OutputError(
                f"Y4M cannot hold the change from {self._shape} to {shape} at frame {frame.index}; "
                f"the frames before it are written; {_RAW_ADVICE}"
            )
        self._put([b"FRAME\n", *planes])


def y4m_header(frame: "Frame", rate: Fraction | None) -> bytes:
    tag, aspect = _format_tag(frame), frame.pixel_aspect
    if rate is None:
        logging.getLogger("hevcl").info("the stream states no frame rate, so the Y4M says %s", _ASSUMED_RATE)
        rate = _ASSUMED_RATE
    rate = _fitted(rate)
    fields = (
        f"YUV4MPEG2 W{frame.width} H{frame.height} F{rate.numerator}:{rate.denominator}",
        f"I{_INTERLACING.get(frame.field_structure, '?')}",
        f"A{aspect.numerator}:{aspect.denominator}" if aspect else "A0:0",
        f"C{tag} XCOLORRANGE={'FULL' if frame.colour.full_range else 'LIMITED'}\n",
    )
    return " ".join(fields).encode()


def _warn_of_misreading(frame: "Frame") -> None:
    planes = "IPTPQc2 (Dolby Vision profile 5)" if frame._is_ipt else _NOT_YCBCR.get(frame.colour.matrix)
    if planes and frame.chroma_format != "4:0:0":
        message = f"the planes are {planes}, which Y4M cannot say; its readers will take them for YCbCr"
        warnings.warn(message, DecodeWarning, stacklevel=1)
    if frame.field_structure in ("top-field", "bottom-field"):
        message = f"each picture is a single field, starting with a {frame.field_structure.replace('-', ' ')}"
        warnings.warn(
            f"{message}; Y4M cannot say that, and holds them as frames", DecodeWarning, stacklevel=1
        )


def _fitted(rate: Fraction) -> Fraction:
    """Readers take signed 32-bit numbers, and a VUI's are unsigned."""
    most = 2**31 - 1
    rate = min(max(rate, Fraction(1, most)), Fraction(most))
    return rate.limit_denominator(most) if rate < 1 else 1 / (1 / rate).limit_denominator(most)


def _format_tag(frame: "Frame") -> str:
    depth, chroma_depth = frame.bit_depths
    sampling = frame.chroma_format.replace(":", "")
    is_mono = sampling == "400"
    if depth != chroma_depth or depth not in (8, *(_HIGH_MONO_DEPTHS if is_mono else _HIGH_DEPTHS)):
        raise OutputError(f"Y4M has no format for {_format(frame)}; {_RAW_ADVICE}")
    if is_mono:
        return "mono" if depth == 8 else f"mono{depth}"
    if depth > 8:
        return f"{sampling}p{depth}"
    return sampling + _SITINGS.get(frame.colour.chroma_location, "jpeg") * (sampling == "420")


def _format(frame: "Frame") -> str:
    return format_words(frame.chroma_format, frame.bit_depths)


def _shape(frame: "Frame") -> str:
    return f"{frame.width}x{frame.height} {_format(frame)}"


def format_words(chroma_format: str, bit_depths: tuple[int, int]) -> str:
    luma, chroma = bit_depths
    return f"{chroma_format} {luma}-bit" + (f" luma with {chroma}-bit chroma" if chroma != luma else "")
