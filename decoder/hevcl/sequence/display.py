"""How a picture is to be shown, from its SPS, its SEI messages and its container."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from hevcl.container.metadata import Metadata
from hevcl.container.shape import UPRIGHT, Orientation, Rectangle
from hevcl.errors import UnsupportedError
from hevcl.syntax.sei import DisplayOrientation, parse_prefix_sei
from hevcl.syntax.sps import Sps

_UNSPECIFIED = 2
# Table E.1 has none below 10:11. A field with a narrower pixel aspect states that of its own samples.
_NARROWEST_OF_A_FRAME = Fraction(3, 4)

CHROMA_FORMATS = ("4:0:0", "4:2:0", "4:2:2", "4:4:4")
_CHROMA_LOCATIONS = ("left", "centre", "top-left", "top", "bottom-left", "bottom")  # Figure E.1
# By pic_struct (Table D.2).
_FIELD_STRUCTURES = (
    "progressive",
    *("top-field", "bottom-field"),
    *("top-first", "bottom-first") * 2,
    *("progressive",) * 2,
    *("top-field", "bottom-field") * 2,
)


@dataclass(frozen=True, kw_only=True)
class Colour:
    """What the samples mean. The three codes are those of ITU-T H.273, where 2 is unspecified.

    `chroma_location` says where a 4:2:0 chroma sample lies among its four luma samples:
    left, centre, top-left, top, bottom-left or bottom.
    """

    primaries: int
    transfer: int
    matrix: int
    full_range: bool
    chroma_location: str


class DisplayHints(NamedTuple):
    """The SEI messages in force for a picture, and what its Dolby Vision data says."""

    pic_struct: int | None = None
    transfer: int | None = None
    orientation: DisplayOrientation | None = None
    is_ipt: bool = False


NO_HINTS = DisplayHints()


def next_hints(before: DisplayHints, units: Sequence[bytes], sps: Sps) -> DisplayHints:
    """What persists of `before`, updated by a picture's prefix SEI NAL units."""
    pic_struct, transfer, orientation = None, before.transfer, before.orientation
    if orientation and not orientation.persistent:
        orientation = None
    for unit in units:
        sei = parse_prefix_sei(unit, sps)
        pic_struct = pic_struct if sei.pic_struct is None else sei.pic_struct
        transfer = sei.preferred_transfer_characteristics or transfer
        orientation = sei.display_orientation or orientation
    return DisplayHints(pic_struct, transfer, orientation, before.is_ipt)


def cropped_size(sps: Sps) -> tuple[int, int]:
    left, right, top, bottom = sps.crop
    return sps.width - left - right, sps.height - top - bottom


def bit_depths(sps: Sps) -> tuple[int, int]:
    has_chroma = sps.chroma_format_idc and not sps.separate_colour_plane_flag
    return sps.bit_depth_luma, sps.bit_depth_chroma if has_chroma else sps.bit_depth_luma


def colour(sps: Sps, hints: DisplayHints, metadata: Metadata) -> Colour:
    """The stream's own word counts. The container fills in what that leaves open.

    A photo's container has the last word on the matrix. Some cameras write limited there of a full range.
    """
    vui, outer = sps.vui, metadata.colour
    transfer = vui.transfer_characteristics if hints.transfer in (None, _UNSPECIFIED) else hints.transfer
    codes = [vui.colour_primaries, transfer or 0, vui.matrix_coeffs]
    full_range = bool(vui.video_full_range_flag)
    if outer:
        full_range |= bool(outer.full_range) and (metadata.is_photo or set(codes) == {_UNSPECIFIED})
        if metadata.is_photo and outer.matrix != _UNSPECIFIED:
            codes[2] = outer.matrix
        others = outer.primaries, outer.transfer, outer.matrix
        codes = [other if code == _UNSPECIFIED else code for code, other in zip(codes, others, strict=True)]
    return Colour(
        primaries=codes[0],
        transfer=codes[1],
        matrix=codes[2],
        full_range=full_range,
        chroma_location=_CHROMA_LOCATIONS[vui.chroma_sample_loc_type_top_field],
    )


def pixel_aspect(sps: Sps, metadata: Metadata) -> Fraction | None:
    return metadata.pixel_aspect or sps.vui.pixel_aspect or (Fraction(1) if metadata.is_photo else None)


def shown_aspect(sps: Sps, hints: DisplayHints, metadata: Metadata) -> Fraction:
    """A sample's width over its height on a screen, where a single field fills the height of a frame."""
    aspect = pixel_aspect(sps, metadata) or Fraction(1)
    is_field = sps.vui.field_seq_flag or field_structure(sps, hints).endswith("-field")
    return aspect / 2 if is_field and aspect > _NARROWEST_OF_A_FRAME else aspect


def dolby_vision_profile(hints: DisplayHints, metadata: Metadata) -> int | None:
    return 5 if hints.is_ipt and metadata.dolby_vision_profile is None else metadata.dolby_vision_profile


def is_ipt(hints: DisplayHints, metadata: Metadata) -> bool:
    return dolby_vision_profile(hints, metadata) == 5


def check_convertible(hints: DisplayHints, metadata: Metadata) -> None:
    if is_ipt(hints, metadata):
        raise UnsupportedError(
            "cannot convert Dolby Vision profile 5 to RGB, as it is IPTPQc2 and not YCbCr; use the planes"
        )


def field_structure(sps: Sps, hints: DisplayHints) -> str:
    if hints.pic_struct is not None:
        return _FIELD_STRUCTURES[hints.pic_struct]
    interlaced = sps.general_interlaced_source_flag and not sps.general_progressive_source_flag
    return "unknown" if interlaced or sps.vui.field_seq_flag else "progressive"


def orientation(hints: DisplayHints, metadata: Metadata) -> Orientation:
    """The container's, if it has one."""
    if metadata.orientation != UPRIGHT or (own := hints.orientation) is None:
        return metadata.orientation
    return Orientation.of(own.hor_flip, own.ver_flip, own.anticlockwise_rotation)


def display_crop(sps: Sps, metadata: Metadata) -> Rectangle | None:
    return metadata.crop.within(cropped_size(sps)) if metadata.crop else None
