"""The SEI messages that hevcl uses (7.3.5, Annex D). Decoding needs none, so a malformed one is skipped."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from construct import Array, BitsInteger, BitStruct, Construct, Flag, Int16ub, Int32ub, Padding, Struct

from hevcl.errors import BitstreamError
from hevcl.syntax.bits import BitReader, unescape
from hevcl.syntax.sps import Sps

# payloadType (D.2.1).
PIC_TIMING = 1
_USER_DATA_REGISTERED = 4
RECOVERY_POINT = 6
DISPLAY_ORIENTATION = 47
DECODED_PICTURE_HASH = 132
_MASTERING_DISPLAY = 137
_CONTENT_LIGHT_LEVEL = 144
ALTERNATIVE_TRANSFER = 147
_ALPHA_CHANNEL_INFO = 165
_REFERENCE_DISPLAYS = 176

# These bound the work on a NAL unit full of nonsense. Messages beyond them are skipped.
_MAX_BYTES = 1 << 20
_MAX_MESSAGES = 256

LONGEST_PICTURE_HASH = 49
_MAX_PIC_STRUCT = 12
# The ITU-T T.35 country, provider and application codes of SMPTE ST 2094-40.
_HDR10_PLUS_PREFIX = bytes.fromhex("b5 003c 0001 04")
_FF_BYTES = re.compile(b"\xff+")

HashKind = Literal["md5", "crc", "checksum"]
_HASH_TYPES: tuple[tuple[HashKind, int], ...] = (("md5", 16), ("crc", 2), ("checksum", 4))


class PictureHash(NamedTuple):
    """One value a plane, in the stream's byte order."""

    kind: HashKind
    values: tuple[bytes, ...]


class MasteringDisplay(NamedTuple):
    """CIE 1931 (x, y) of the primaries, usually green, blue and red, and luminance in cd/m²."""

    primaries: tuple[tuple[float, float], ...]
    white_point: tuple[float, float]
    max_luminance: float
    min_luminance: float


class ContentLightLevel(NamedTuple):
    """MaxCLL and MaxFALL, in cd/m²."""

    max_content_light_level: int
    max_pic_average_light_level: int


class DisplayOrientation(NamedTuple):
    """Flip first, then rotate by so many degrees. The defaults are what a cancelling message gives."""

    hor_flip: bool = False
    ver_flip: bool = False
    anticlockwise_rotation: float = 0.0
    persistent: bool = True


class RecoveryPoint(NamedTuple):
    """Decoding from here gives right pictures from so many order counts on: exactly, or only nearly."""

    poc_count: int
    is_exact: bool


@dataclass(slots=True)
class PrefixSei:
    """What one prefix SEI NAL unit says. None stands for a message that it does not hold."""

    mastering_display: MasteringDisplay | None = None
    content_light_level: ContentLightLevel | None = None
    preferred_transfer_characteristics: int | None = None
    pic_struct: int | None = None
    display_orientation: DisplayOrientation | None = None
    hdr10_plus: bool = False
    is_premultiplied: bool = False  # by its alpha
    eye_views: tuple[int, int] | None = None  # the view ids of the left and the right


_MASTERING_DISPLAY_COLOUR_VOLUME = Struct(
    "display_primaries" / Array(3, Array(2, Int16ub)),
    "white_point" / Array(2, Int16ub),
    "max_display_mastering_luminance" / Int32ub,
    "min_display_mastering_luminance" / Int32ub,
)

_CONTENT_LIGHT_LEVEL_INFO = Struct(
    "max_content_light_level" / Int16ub,
    "max_pic_average_light_level" / Int16ub,
)

_UNCANCELLED_DISPLAY_ORIENTATION = BitStruct(
    "display_orientation_cancel_flag" / Flag,
    "hor_flip" / Flag,
    "ver_flip" / Flag,
    "anticlockwise_rotation" / BitsInteger(16),
    "display_orientation_persistence_flag" / Flag,
    Padding(4),
)


def picture_hash(payload: bytes, planes: int) -> PictureHash | None:
    """decoded_picture_hash() (D.2.20), for a picture of 1 or 3 planes."""
    if payload and payload[0] < len(_HASH_TYPES):
        kind, size = _HASH_TYPES[payload[0]]
        if len(payload) > planes * size:
            return PictureHash(kind, tuple([payload[i : i + size] for i in range(1, planes * size, size)]))
    return None


def parse_prefix_sei(nal: bytes, sps: Sps | None) -> PrefixSei:
    """The known messages of a prefix SEI NAL unit. Picture timing can be read only with the active SPS."""
    return _parse_recurring(nal, sps) if len(nal) <= _LONGEST_KEPT_UNIT else _parse_prefix_sei(nal, sps)


def _parse_prefix_sei(nal: bytes, sps: Sps | None) -> PrefixSei:
    sei = PrefixSei()
    for payload_type, payload in sei_messages(nal):
        if payload_type == PIC_TIMING:
            if sps and sps.vui.frame_field_info_present_flag and payload[0] >> 4 <= _MAX_PIC_STRUCT:
                sei.pic_struct = payload[0] >> 4
        elif payload_type == _USER_DATA_REGISTERED:
            sei.hdr10_plus |= payload.startswith(_HDR10_PLUS_PREFIX)
        elif payload_type == DISPLAY_ORIENTATION:
            sei.display_orientation = _display_orientation(payload)
        elif payload_type == _MASTERING_DISPLAY:
            sei.mastering_display = _mastering_display_colour_volume(payload)
        elif payload_type == _CONTENT_LIGHT_LEVEL:
            sei.content_light_level = _content_light_level_info(payload)
        elif payload_type == ALTERNATIVE_TRANSFER:
            sei.preferred_transfer_characteristics = payload[0]
        elif payload_type == _ALPHA_CHANNEL_INFO:  # F.14.2.8: not cancelled, and alpha_channel_use_idc is 1
            sei.is_premultiplied = payload[0] >> 4 == 1
        elif payload_type == _REFERENCE_DISPLAYS:
            sei.eye_views = _eye_views(payload)
    return sei


# An encoder repeats most of them, in each GOP and in each file.
_parse_recurring, _LONGEST_KEPT_UNIT = lru_cache(maxsize=64)(_parse_prefix_sei), 4096


def recovery_point_in(nal: bytes) -> RecoveryPoint | None:
    """recovery_point() (D.2.8), if a prefix SEI NAL unit has it."""
    for payload_type, payload in sei_messages(nal):
        if payload_type == RECOVERY_POINT:
            bits = BitReader(nal[:2] + payload)
            with contextlib.suppress(BitstreamError):
                return RecoveryPoint(
                    bits.se("recovery_poc_cnt", -(1 << 15), (1 << 15) - 1),
                    bool(bits.flag("exact_match_flag")),
                )
    return None


def sei_messages(nal: bytes) -> Iterator[tuple[int, bytes]]:
    """payloadType and payload of each message that is whole and not empty (7.3.5)."""
    data = unescape(nal[:_MAX_BYTES])
    position = 2
    for _ in range(_MAX_MESSAGES):
        # The last byte is the trailing bits.
        if position >= len(data) - 1:
            return
        payload_type, position = _extended_byte(data, position)
        payload_size, position = _extended_byte(data, position)
        end = position + payload_size
        if payload_size and end <= len(data):
            yield payload_type, data[position:end]
        position = end


def _extended_byte(data: bytes, position: int) -> tuple[int, int]:
    """The sum of a run of 0xFF bytes and the byte that ends it, and the position after them."""
    if position < len(data) and data[position] != 0xFF:
        return data[position], position + 1
    run = _FF_BYTES.match(data, position)
    last = run.end() if run else position
    return 255 * (last - position) + sum(data[last : last + 1]), last + 1


def _parse(syntax: Construct, payload: bytes) -> Any:
    """The elements of a message of fixed size, or None if the payload is too short."""
    size = syntax.sizeof()
    return _parse_cached(syntax, payload[:size]) if len(payload) >= size else None


@lru_cache(maxsize=32)
def _parse_cached(syntax: Construct, payload: bytes) -> Any:
    # Some encoders repeat these messages with every picture.
    return syntax.parse(payload)


def _mastering_display_colour_volume(payload: bytes) -> MasteringDisplay | None:
    """D.2.28."""
    values = _parse(_MASTERING_DISPLAY_COLOUR_VOLUME, payload)
    if values is None:
        return None
    *primaries, white_point = (
        (x / 50000, y / 50000) for x, y in (*values.display_primaries, values.white_point)
    )
    return MasteringDisplay(
        tuple(primaries),
        white_point,
        values.max_display_mastering_luminance / 10000,
        values.min_display_mastering_luminance / 10000,
    )


def _content_light_level_info(payload: bytes) -> ContentLightLevel | None:
    """D.2.35."""
    values = _parse(_CONTENT_LIGHT_LEVEL_INFO, payload)
    if values is None:
        return None
    return ContentLightLevel(values.max_content_light_level, values.max_pic_average_light_level)


def _display_orientation(payload: bytes) -> DisplayOrientation | None:
    """D.2.17."""
    if payload[0] & 0x80:  # display_orientation_cancel_flag
        return DisplayOrientation()
    values = _parse(_UNCANCELLED_DISPLAY_ORIENTATION, payload)
    if values is None:
        return None
    degrees = values.anticlockwise_rotation * 360 / 65536
    return DisplayOrientation(
        values.hor_flip, values.ver_flip, degrees, values.display_orientation_persistence_flag
    )


def _eye_views(payload: bytes) -> tuple[int, int] | None:
    """three_dimensional_reference_displays_info() (G.14.2.3), as far as the first display's views."""
    bits = BitReader(b"\1\1" + payload)
    try:
        bits.ue("prec_ref_display_width", 31)
        if bits.flag("ref_viewing_distance_flag"):
            bits.ue("prec_ref_viewing_dist", 31)
        bits.ue("num_ref_displays_minus1", 31)
        return bits.ue("left_view_id"), bits.ue("right_view_id")
    except BitstreamError:
        return None
