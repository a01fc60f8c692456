"""A decoded frame, as the caller gets it."""

from collections.abc import Callable
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast

import numpy as np
import numpy.typing as npt

from hevcl.api.options import Options
from hevcl.container.metadata import Metadata
from hevcl.engine.stream import DecodedPicture
from hevcl.errors import Error, UsageError
from hevcl.native.uninterrupted import load
from hevcl.output.images import png_of
from hevcl.output.opacity import with_alpha
from hevcl.output.planes import host_planes
from hevcl.output.rgb import Crop, checked_rgb_options, from_rgb, to_rgb
from hevcl.output.side_data import SideData
from hevcl.plan.layout import Samples
from hevcl.sequence import display
from hevcl.stages.conversion import Original, RgbOptions, conversion_for, original_of

if TYPE_CHECKING:
    import PIL.Image

_MOST_SHOWN = 720  # pixels on the shorter side, in a notebook


class AlphaSource(Protocol):
    """Where the frames of a pass get their alpha from."""

    is_premultiplied: bool

    def for_frame(self, index: int, base_offset: int) -> Callable[[], "Frame | None"]:
        """What gives the frame of the alpha layer, when it is asked for."""

    def end_stream(self) -> None:
        """Another stream may follow, whose offsets start again."""


class Framing(NamedTuple):
    """What all frames of a pass have in common."""

    options: Options
    metadata: Metadata
    alpha: AlphaSource | None = None


class Frame:
    """A decoded picture, cropped to its conformance window. It stays valid after its video is closed.

    Attributes:
        planes: Y, Cb and Cr, or Y alone for 4:0:0, as read-only NumPy arrays with padded rows. They
            are uint8 if both bit depths are 8, else uint16 with unscaled values. Their memory is reused
            once none of them is referenced. With `output="device"` they are pyopencl arrays; with
            `output="rgb"` or `pixels=False` there are none.
        rgb: With `output="rgb"`, a read-only array with the values of `to_rgb()`; else None.
        index: The frame's place in output order, from 0.
        pts_seconds: When it is shown, by the container's timestamps; always later than the frame before.
            A bare stream counts from 0 at the frame rate in its headers, and has None if they state none.
        corrupt: Whether damage was concealed in this frame, or in one that it is predicted from.
        poc: The picture order count.
        picture_type: "I", "P" or "B": the most general of its slices.
        is_key: Whether it is a random-access (IRAP) picture, at which decoding can start.
        side_data: Motion vectors, QP and more, if `side_data=True` was given; else None.

    PyTorch has no read-only tensors, and the decoder may still predict from a plane. So use
    `torch.from_numpy(plane.copy())`, or `torch.from_dlpack(plane)` if nothing will write to it.
    """

    __slots__ = (
        *("corrupt", "index", "is_key", "picture_type", "planes", "poc", "pts_seconds", "rgb", "side_data"),
        *("_alpha", "_is_premultiplied", "_hints", "_metadata", "_sps", "_threads", "__weakref__"),
    )

    def __init__(
        self, picture: DecodedPicture, index: int, pts_seconds: float | None, framing: Framing
    ) -> None:
        options, self._metadata, alpha = framing
        about, sps, self._hints, samples, damage, findings = picture
        self._sps, self._threads = sps, options.settings.threads
        self._alpha: Any = alpha and alpha.for_frame(index, about.base_offset)
        self._is_premultiplied = alpha.is_premultiplied if alpha else None
        self.index = index
        self.pts_seconds = pts_seconds
        self.corrupt = damage is not None
        self.poc: int = about.poc
        self.picture_type = "BPI"[about.slice_type]
        self.is_key = about.is_key == 1
        self.planes: tuple[Any, ...] = ()
        self.rgb: Samples | None = None
        self.side_data: SideData | None = findings.side_data if findings else None
        if options.output == "device":
            device_planes = load("hevcl.output.device_planes").device_planes  # it needs pyopencl
            self.planes = device_planes(samples, sps, options.placement().runtime)
        elif options.output == "host":
            self.planes = () if samples is None else host_planes(samples, sps)
        elif options.placement().runtime:
            conversion = conversion_for(self._original, RgbOptions())
            self.rgb = np.ndarray(conversion.shape, conversion.dtype, samples)
        else:
            self.rgb = to_rgb(host_planes(samples, sps), self._original, RgbOptions())
            self.rgb.flags.writeable = False

    @property
    def alpha(self) -> Any:
        """The alpha plane, like one of `planes` and with its values as coded; or None if the file has none.

        A file's is decoded when it is first asked for, and the file must then still be there.
        """
        frame = self._alpha_frame()
        return frame and frame.planes[0]

    @property
    def width(self) -> int:
        """The width in luma samples."""
        return display.cropped_size(self._sps)[0]

    @property
    def height(self) -> int:
        """The height in luma samples."""
        return display.cropped_size(self._sps)[1]

    @property
    def bit_depths(self) -> tuple[int, int]:
        """The bit depths of luma and of chroma."""
        return display.bit_depths(self._sps)

    @property
    def chroma_format(self) -> str:
        """One of "4:0:0", "4:2:0", "4:2:2" and "4:4:4"."""
        return display.CHROMA_FORMATS[self._sps.chroma_format_idc]

    @property
    def colour(self) -> display.Colour:
        """Primaries, transfer curve, matrix and range: the stream's, or else the container's."""
        return display.colour(self._sps, self._hints, self._metadata)

    @property
    def pixel_aspect(self) -> Fraction | None:
        """A sample's width over its height, or None if nothing states it."""
        return display.pixel_aspect(self._sps, self._metadata)

    @property
    def field_structure(self) -> str:
        """How the rows were scanned.

        "progressive"; "top-first" or "bottom-first" for two interleaved fields; "top-field" or
        "bottom-field" for a single one; "unknown" for interlaced video that says no more.
        """
        return display.field_structure(self._sps, self._hints)

    @property
    def display_crop(self) -> tuple[int, int, int, int] | None:
        """The part of the frame that a player shows, as x, y, width and height; None for all of it."""
        return display.display_crop(self._sps, self._metadata)

    @property
    def mirrored(self) -> bool:
        """Whether a player swaps left and right, after it crops the frame and before it turns it."""
        return display.orientation(self._hints, self._metadata).mirrored

    @property
    def rotation(self) -> int:
        """Degrees, from -180 to 179, by which a player turns the frame anticlockwise."""
        return display.orientation(self._hints, self._metadata).rotation

    @property
    def icc_profile(self) -> bytes | None:
        """A photo's. It describes the RGB of `to_rgb(sdr=False)`."""
        return self._metadata.icc_profile

    @property
    def exif(self) -> bytes | None:
        """A photo's, as `PIL.Image.Exif.load` takes it. Its orientation is not to be applied again."""
        return self._metadata.exif

    def to_rgb(
        self,
        *,
        crop: Crop = None,
        size: tuple[int, int] | int | None = None,
        dtype: npt.DTypeLike | None = None,
        upright: bool = True,
        sdr: bool = True,
        alpha: bool = False,
        matrix: int | None = None,
        full_range: bool | None = None,
    ) -> Samples:
        """Height × width × 3, upright and in SDR. With no keyword, `rgb` if there is one.

        Args:
            crop: x, y, width and height, in the picture as it is after `upright`. Or "center", for the
                largest middle part in the shape of `size`, which is a square unless that has two sides.
            size: Height and width; or the shorter side, with the pixel aspect applied. Resizing is
                bilinear, with antialiasing. With none, a sample stays a pixel.
            dtype: uint8, uint16, float16 or float32. Floats run from 0 to 1. By default uint8 for 8-bit
                video, else uint16.
            upright: Apply `display_crop`, `mirrored` and `rotation`.
            sdr: Tone-map PQ and HLG, and convert wide primaries or a photo's ICC profile to sRGB's.
            alpha: Add a fourth channel, opaque if the file has none. Colours are not premultiplied.
                If the alpha is damaged, the frame becomes `corrupt`.
            matrix, full_range: Overrule a mislabelled file. `matrix` is a code of H.273.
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
        )
        return self._converted(rgb_options)

    def to_image(
        self,
        *,
        crop: Crop = None,
        size: tuple[int, int] | int | None = None,
        upright: bool = True,
        sdr: bool = True,
        alpha: bool = False,
        matrix: int | None = None,
        full_range: bool | None = None,
    ) -> "PIL.Image.Image":
        """A Pillow image as a player shows it: `to_rgb` in 8 bits, stretched by the pixel aspect."""
        rgb_options = checked_rgb_options(
            crop=crop,
            size=size,
            dtype="uint8",
            upright=upright,
            sdr=sdr,
            alpha=alpha,
            matrix=matrix,
            full_range=full_range,
        )._replace(square_pixels=True)
        return cast("PIL.Image.Image", load("PIL.Image").fromarray(self._converted(rgb_options)))

    def _converted(self, rgb_options: RgbOptions) -> Samples:
        original = self._original
        if self.rgb is not None:
            rgb = from_rgb(self.rgb, original, rgb_options)
        elif not self.planes:
            raise UsageError("the frame has no samples, as it was decoded with pixels=False")
        elif not isinstance(self.planes[0], np.ndarray):
            raise UsageError("the frame is on the device; decode with output='rgb' or output='host' for RGB")
        else:
            rgb = to_rgb(self.planes, original, rgb_options, self._threads)
        if not rgb_options.alpha:
            return rgb
        layer, alpha = self._alpha_frame(), None
        if layer:
            plane = layer.planes[0]
            alpha = plane if isinstance(plane, np.ndarray) else plane.get(), layer.bit_depths[0]
        self.corrupt |= layer.corrupt if layer else self._has_alpha
        return with_alpha(rgb, alpha, bool(self._is_premultiplied), original, rgb_options)

    def _for_file(self, size: int | None = None, is_deep: bool = False, as_coded: bool = False) -> Samples:
        """With its alpha, if it has one. Only a photo that `is_deep` keeps more than 8 bits."""
        dtype, shown = None if is_deep and self._metadata.is_photo else "uint8", not as_coded
        rgb_options = checked_rgb_options(
            size=size, dtype=dtype, upright=shown, sdr=shown, alpha=self._has_alpha
        )
        return self._converted(rgb_options._replace(square_pixels=shown))

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Samples:
        """`to_rgb()`. As NumPy expects, another `dtype` has the same values, unscaled."""
        if copy is False and self.rgb is None:
            raise UsageError("a frame has no RGB array to share, unless it was decoded with output='rgb'")
        return np.array(self.to_rgb(), dtype, copy=None if self.rgb is None else copy)

    def _repr_png_(self) -> bytes | None:
        """For notebooks. They show the text instead if there is no picture."""
        shorter = min(self.width, self.height)
        size = _MOST_SHOWN if shorter > _MOST_SHOWN else None
        try:
            return png_of(self._for_file(size))
        except Error:
            return None

    def _alpha_frame(self) -> "Frame | None":
        if callable(decode := self._alpha):
            self._alpha = decode()
        return self._alpha  # type: ignore[no-any-return]

    @property
    def _original(self) -> Original:
        return original_of(self._sps, self._hints, self._metadata)

    @property
    def _shown_aspect(self) -> Fraction:
        return display.shown_aspect(self._sps, self._hints, self._metadata)

    @property
    def _has_alpha(self) -> bool:
        return self._is_premultiplied is not None

    def __repr__(self) -> str:
        shape = f"{self.width}x{self.height} {self.chroma_format}"
        return f"<hevcl.Frame {self.index}: {self.picture_type}, {shape}{', corrupt' * self.corrupt}>"

    @property
    def _is_ipt(self) -> bool:
        return display.is_ipt(self._hints, self._metadata)
