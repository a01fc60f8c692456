"""How one kind of picture becomes one kind of array. The host and rgb.cl work from the same integers."""

import dataclasses
from fractions import Fraction
from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np

from hevcl.container.metadata import Metadata
from hevcl.container.shape import UPRIGHT, Orientation, Rectangle, Size
from hevcl.errors import UnsupportedError, UsageError
from hevcl.limits import MAX_LUMA_SAMPLES, MAX_SIDE
from hevcl.native.records import BYTE, I32, Array, Record
from hevcl.sequence import display
from hevcl.stages.colour import arithmetic, rgb_weights, usual_matrix
from hevcl.stages.curves import curves_for
from hevcl.stages.resampling import filters
from hevcl.syntax.active_sets import layout_of
from hevcl.syntax.sps import Sps

VALUE_TYPES = tuple(np.dtype(name) for name in ("uint8", "uint16", "float16", "float32"))
UINT8, UINT16, FLOAT16, FLOAT32 = range(4)
_UNSPECIFIED, _BT601 = 2, 6  # matrices


class RGB_PARAMETERS(Record):
    """The filters follow it in memory. Those of resampling.py go across and down luma, and then chroma."""

    weights: Annotated[Array[int], 12]  # see colour.py
    shift: I32
    white: I32
    has_curves: I32
    is_resized: I32
    shift_x: I32
    shift_y: I32
    is_plain: I32  # the whole picture in its usual type, by the matrix alone
    depths: Annotated[Array[I32], 2]
    # What is read, in luma samples
    left: I32
    top: I32
    window_width: I32
    # The result, before it is turned
    width: I32
    height: I32
    value_type: I32
    # Where its values go
    first: I32
    step_x: I32
    step_y: I32
    step_channel: I32
    taps: Annotated[Array[I32], 4]
    filter_starts: Annotated[Array[I32], 4]  # in 16-bit words from here, like the next
    filter_pitches: Annotated[Array[I32], 4]
    origins: Annotated[Array[I32], 3]  # of the planes in a device's frame, like the next
    pitches: Annotated[Array[I32], 3]


# Where the first chroma sample of 4:2:0 is centred, in luma samples from the corner (Figure E.1).
_SITES = {
    "left": (0.5, 1),
    "centre": (1, 1),
    "top-left": (0.5, 0.5),
    "top": (1, 0.5),
    "bottom-left": (0.5, 1.5),
    "bottom": (1, 1.5),
}


class Original(NamedTuple):
    """All that matters of a picture, but for its samples."""

    size: Size
    bit_depths: tuple[int, int]
    colour: display.Colour
    has_chroma: bool = True
    shift_x: int = 0
    shift_y: int = 0
    display_crop: Rectangle | None = None
    orientation: Orientation = UPRIGHT
    aspect: Fraction = Fraction(1)  # of a sample, as it is shown
    icc_profile: bytes | None = None


class RgbOptions(NamedTuple):
    """The keywords of `to_rgb` and `batch`, checked."""

    crop: Rectangle | Literal["center"] | None = None
    size: tuple[int, int] | int | None = None
    dtype: np.dtype[Any] | None = None
    upright: bool = True
    sdr: bool = True
    channels_first: bool = False
    alpha: bool = False  # a conversion makes only the colours; see `output.opacity`
    matrix: int | None = None
    full_range: bool | None = None
    square_pixels: bool = False  # with no size, stretch the picture by its pixel aspect


def original_of(sps: Sps, hints: display.DisplayHints, metadata: Metadata) -> Original:
    display.check_convertible(hints, metadata)
    sample_format, colour = layout_of(sps).format, display.colour(sps, hints, metadata)
    if metadata.is_photo and colour.matrix == _UNSPECIFIED:  # as in MIAF and JPEG, whatever its size
        colour = dataclasses.replace(colour, matrix=_BT601)
    return Original(
        display.cropped_size(sps),
        display.bit_depths(sps),
        colour,
        bool(sps.chroma_format_idc),
        sample_format.shift_x,
        sample_format.shift_y,
        display.display_crop(sps, metadata),
        display.orientation(hints, metadata),
        display.shown_aspect(sps, hints, metadata),
        metadata.icc_profile,
    )


class Conversion:
    """How one kind of picture becomes one kind of array.

    Get one from `conversion_for`. `data` is the parameters and its filters.
    """

    def __init__(self, original: Original, options: RgbOptions) -> None:
        self.original, depths, colour = original, original.bit_depths, original.colour
        if options.matrix is not None:
            colour = dataclasses.replace(colour, matrix=options.matrix)
        if options.full_range is not None:
            colour = dataclasses.replace(colour, full_range=options.full_range)
        usual_type = VALUE_TYPES[max(depths) > 8]
        self.dtype = usual_type if options.dtype is None else options.dtype
        white = 255 if self.dtype.itemsize == 1 else 65535
        is_resized = options.size is not None or (options.square_pixels and original.aspect != 1)
        matrix = usual_matrix(colour.matrix, *original.size) if original.has_chroma else None
        self.curves = curves_for(colour, original.has_chroma, options.sdr, white, original.icc_profile)
        is_final = self.curves is None and white == 255
        self.arithmetic = arithmetic(16 if is_resized else max(depths), 8 if is_final else 16)
        weights = rgb_weights(depths, matrix, bool(colour.full_range), self.arithmetic, is_resized)

        self.shape, window, (width, height), places = _geometry(original, options)
        made = _filters(original, window, (width, height)) if is_resized else []
        starts = np.cumsum([RGB_PARAMETERS.itemsize // 2, *(table.size for _, table in made)])
        self.data = np.concatenate([np.zeros(starts[0], np.int16), *(table.ravel() for _, table in made)])
        parameters = self.parameters = self.data.view(BYTE)[: RGB_PARAMETERS.itemsize].view(RGB_PARAMETERS)[0]
        parameters["weights"], parameters["shift"] = np.ravel(weights), self.arithmetic.shift
        parameters["white"], parameters["has_curves"] = 255 if is_final else 65535, self.curves is not None
        parameters["shift_x"], parameters["shift_y"], parameters["depths"] = (
            original.shift_x,
            original.shift_y,
            depths,
        )
        parameters["left"], parameters["top"], parameters["window_width"] = window[:3]
        parameters["width"], parameters["height"] = width, height
        parameters["value_type"], parameters["is_resized"] = VALUE_TYPES.index(self.dtype), is_resized
        parameters["first"], parameters["step_x"], parameters["step_y"], parameters["step_channel"] = places
        if made:
            parameters["taps"], parameters["filter_starts"] = [taps for taps, _ in made], starts[:-1]
            parameters["filter_pitches"] = [table.shape[1] for _, table in made]
        is_whole = window == (0, 0, *original.size) and places == (0, 3, 3 * width, 1)
        parameters["is_plain"] = (
            is_whole and self.dtype == usual_type and not is_resized and self.curves is None
        )
        self.nbytes = 3 * width * height * self.dtype.itemsize


conversion_for = lru_cache(maxsize=64)(Conversion)


def quarter_turns(rotation: int) -> int:
    if rotation % 90:
        raise UnsupportedError(
            f"cannot turn a picture by {rotation} degrees, only by right angles; "
            "upright=False, or --as-coded, leaves it as it is"
        )
    return rotation // 90 % 4


def _geometry(
    original: Original, options: RgbOptions
) -> tuple[tuple[int, int, int], Rectangle, Size, tuple[int, int, int, int]]:
    """The array's shape. Then, as the picture is coded: the window, its new size, and where values go."""
    mirrored, rotation = original.orientation if options.upright else UPRIGHT
    turns = quarter_turns(rotation)
    left, top, *sides = (original.display_crop if options.upright else None) or (0, 0, *original.size)
    whole_width, whole_height = sides[:: -1 if turns & 1 else 1]
    aspect = 1 / original.aspect if turns & 1 else original.aspect
    aspect = aspect if options.size or options.square_pixels else Fraction(1)
    if options.crop == "center":
        x, y, across, down = _middle(options.size, whole_width, whole_height, aspect)
    else:
        x, y, across, down = options.crop or (0, 0, whole_width, whole_height)
    if x + across > whole_width or y + down > whole_height:
        raise UsageError(f"the crop {options.crop} reaches out of a picture of {whole_width}x{whole_height}")
    height, width = _new_size(options, across, down, aspect)
    shape = (3, height, width) if options.channels_first else (height, width, 3)
    step_x, step_channel = (1, width * height) if options.channels_first else (3, 1)
    first, step_y = 0, step_x * width
    for _ in range(turns):
        x, y, across, down = whole_height - y - down, x, down, across
        first, step_x, step_y = first + (height - 1) * step_y, -step_y, step_x
        width, height, whole_width, whole_height = height, width, whole_height, whole_width
    if mirrored:
        x, first, step_x = whole_width - x - across, first + (width - 1) * step_x, -step_x
    return shape, (left + x, top + y, across, down), (width, height), (first, step_x, step_y, step_channel)


def _middle(size: tuple[int, int] | int | None, width: int, height: int, aspect: Fraction) -> Rectangle:
    """The largest part that is shown in the shape of `size`."""
    shape = (Fraction(size[1], size[0]) if isinstance(size, tuple) else 1) / aspect
    across, down = max(min(width, round(height * shape)), 1), max(min(height, round(width / shape)), 1)
    return (width - across) // 2, (height - down) // 2, across, down


def _new_size(options: RgbOptions, width: int, height: int, aspect: Fraction) -> tuple[int, int]:
    """Height and width. A pixel aspect only ever stretches, so no sample is lost."""
    size, shown = options.size, (height / min(aspect, Fraction(1)), width * max(aspect, Fraction(1)))
    if options.crop == "center" and not isinstance(size, tuple):
        shown = min(shown), min(shown)
    if isinstance(size, int) or (size is None and aspect != 1):
        scale = size / min(shown) if size else 1
        size = round(shown[0] * scale), round(shown[1] * scale)
    if size and (max(size) > MAX_SIDE or size[0] * size[1] > MAX_LUMA_SAMPLES):
        raise UsageError(
            f"a size of {size[1]}x{size[0]} is past the limit of {MAX_SIDE} a side "
            f"and {MAX_LUMA_SAMPLES} in all"
        )
    return size or (height, width)


def _filters(original: Original, window: Rectangle, size: Size) -> list[tuple[int, Any]]:
    site = _SITES[original.colour.chroma_location if original.shift_y else "left"]
    return [
        filters(window[axis], window[2 + axis], size[axis], shift, site[axis] if shift else 0.5)
        for shifts in ((0, 0), (original.shift_x, original.shift_y))
        for axis, shift in enumerate(shifts)
    ]
