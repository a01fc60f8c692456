"""Writes frames as Y4M, cut and turned as a player shows them."""

import logging
import warnings
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hevcl.cli.writers import Writer, format_words
from hevcl.errors import DecodeWarning, OutputError
from hevcl.output.digest import plane_bytes
from hevcl.stages.conversion import quarter_turns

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


class _Picture(NamedTuple):
    planes: Sequence[Any]
    chroma_format: str
    bit_depths: tuple[int, int]
    chroma_location: str
    aspect: Fraction | None
    interlacing: str

    def __str__(self) -> str:
        height, width = self.planes[0].shape
        return f"{width}x{height} {format_words(self.chroma_format, self.bit_depths)}"


class Y4mWriter(Writer):
    """Writes frames as Y4M. `rate` is asked for at the first frame, since a pipe does not know it before."""

    def __init__(self, path: str, as_coded: bool, rate: Callable[[], Fraction | None]) -> None:
        super().__init__(path, as_coded)
        self._rate = rate
        self._shape: str | None = None

    def write(self, frame: "Frame") -> None:
        picture = _as_coded(frame) if self._as_coded else _as_shown(frame)
        if self._shape is None:
            self._put([_header(picture, frame.colour.full_range, self._rate())])
            _warn_of_misreading(frame)
            self._shape = str(picture)
        elif str(picture) != self._shape:
            raise OutputError(
                f"Y4M cannot hold the change from {self._shape} to {picture} at frame {frame.index}; "
                f"the frames before it are written; {_RAW_ADVICE}"
            )
        self._put([b"FRAME\n", *map(plane_bytes, picture.planes)])


def _as_coded(frame: "Frame") -> _Picture:
    location, interlacing = frame.colour.chroma_location, _INTERLACING.get(frame.field_structure, "?")
    return _Picture(
        frame.planes, frame.chroma_format, frame.bit_depths, location, frame.pixel_aspect, interlacing
    )


def _as_shown(frame: "Frame") -> _Picture:
    picture, turns = _as_coded(frame), quarter_turns(frame.rotation)
    x, y, width, height = frame.display_crop or (0, 0, frame.width, frame.height)
    luma, *chroma = picture.planes
    if turns & 1 and picture.chroma_format == "4:2:2":  # Y4M has no 4:4:0
        picture, chroma = picture._replace(chroma_format="4:4:4"), [plane.repeat(2, 1) for plane in chroma]
    across, down = int(picture.chroma_format != "4:4:4"), int(picture.chroma_format == "4:2:0")
    planes = [
        luma[y:, x:][:height, :width],
        *(
            each[y >> down :, x >> across :][: height + down >> down, : width + across >> across]
            for each in chroma
        ),
    ]
    aspect = frame._shown_aspect if picture.aspect or frame._shown_aspect != 1 else None
    interlacing = picture.interlacing
    if interlacing in "tb" and (turns & 1 or (y + height - 1 if turns else y) & 1):
        interlacing = "?" if turns & 1 else "bt"[interlacing == "b"]
    return picture._replace(
        planes=[np.rot90(plane[:, ::-1] if frame.mirrored else plane, turns) for plane in planes],
        chroma_location="centre" if turns or frame.mirrored else picture.chroma_location,
        aspect=aspect and (1 / aspect if turns & 1 else aspect),
        interlacing=interlacing,
    )


def _header(picture: _Picture, full_range: bool, rate: Fraction | None) -> bytes:
    tag, aspect, (height, width) = _format_tag(picture), picture.aspect, picture.planes[0].shape
    if rate is None:
        logging.getLogger("hevcl").info("the stream states no frame rate, so the Y4M says %s", _ASSUMED_RATE)
        rate = _ASSUMED_RATE
    rate = _fitted(rate)
    fields = (
        f"YUV4MPEG2 W{width} H{height} F{rate.numerator}:{rate.denominator}",
        f"I{picture.interlacing}",
        f"A{aspect.numerator}:{aspect.denominator}" if aspect else "A0:0",
        f"C{tag} XCOLORRANGE={'FULL' if full_range else 'LIMITED'}\n",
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


def _format_tag(picture: _Picture) -> str:
    depth, chroma_depth = picture.bit_depths
    sampling = picture.chroma_format.replace(":", "")
    is_mono = sampling == "400"
    if depth != chroma_depth or depth not in (8, *(_HIGH_MONO_DEPTHS if is_mono else _HIGH_DEPTHS)):
        words = format_words(picture.chroma_format, picture.bit_depths)
        raise OutputError(f"Y4M has no format for {words}; {_RAW_ADVICE}")
    if is_mono:
        return "mono" if depth == 8 else f"mono{depth}"
    if depth > 8:
        return f"{sampling}p{depth}"
    return sampling + _SITINGS.get(picture.chroma_location, "jpeg") * (sampling == "420")
