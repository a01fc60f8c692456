"""What there is to say about a video without decoding it."""

from dataclasses import dataclass, replace
from fractions import Fraction

from hevcl.container.metadata import MasteringDisplay, Metadata, TrackInfo
from hevcl.sequence import display
from hevcl.sequence.clock import frame_rate
from hevcl.sequence.frame_list import FormatChange, FrameList
from hevcl.sequence.layers import Layer
from hevcl.sequence.sequencer import Opening
from hevcl.syntax.sei import parse_prefix_sei
from hevcl.syntax.tools import coding_tools


@dataclass(frozen=True, kw_only=True)
class VideoInfo:
    """A video as its container and its first picture describe it. None means that nothing says.

    Size, format and colour can change within a stream; each `Frame` has its own, under the same names.

    Attributes:
        container: "annexb" for a bare stream, or "mp4", "matroska", "mpegts" and so on.
        track: Which of the container's `track_count` HEVC tracks this is, from 0.
        tracks: All that `track` can choose: videos, a HEIF file's images, and a motion photo's clip.
        frame_count: Exactly as many as iteration gives. None for a pipe.
        frame_rate: One that agrees with the frames' times, apart from a few gaps.
        start_seconds: The first frame's `pts_seconds`. None for a pipe.
        duration_seconds: From the first frame to the end of the last. For a pipe, what its container says.
        content_light_level: MaxCLL and MaxFALL, in cd/m².
        dolby_vision: Whether there is Dolby Vision data. Only the base layer is decoded.
        bit_rate: Of the whole stream, filler included, in bits a second. None for a pipe or no duration.
        format_changes: Each later size or format, with its first `frame`. Known with `seek_mode="exact"`.
        coding_tools: The optional ones that the parameter sets allow.
        layers: All that the stream declares, or a photo and its alpha. The rest is of the open one.
    """

    container: str
    track: int
    track_count: int
    profile: str
    tier: str
    level: float
    width: int
    height: int
    chroma_format: str
    bit_depths: tuple[int, int]
    frame_count: int | None
    frame_rate: Fraction | None
    duration_seconds: float | None
    pixel_aspect: Fraction | None
    field_structure: str
    rotation: int
    colour: display.Colour
    mastering_display: MasteringDisplay | None
    content_light_level: tuple[int, int] | None
    hdr10_plus: bool
    dolby_vision: bool
    dolby_vision_profile: int | None
    mirrored: bool = False
    display_crop: tuple[int, int, int, int] | None = None
    bit_rate: int | None = None
    ctb_size: int = 0
    coding_tools: tuple[str, ...] = ()
    start_seconds: float | None = None
    layers: tuple[Layer, ...] = ()
    format_changes: tuple[FormatChange, ...] = ()
    tracks: tuple[TrackInfo, ...] = ()


def describe(
    opening: Opening, layers: tuple[Layer, ...], metadata: Metadata, index: FrameList | None
) -> VideoInfo:
    sps, hints = opening.sps, opening.hints
    messages = [parse_prefix_sei(unit, sps) for unit in opening.prefix_sei]
    mastering = next(filter(None, (sei.mastering_display for sei in messages)), None)
    light = next(filter(None, (sei.content_light_level for sei in messages)), None)
    width, height = display.cropped_size(sps)
    times = None if index is None else index.known_times()
    rate = frame_rate(metadata, sps.vui.frame_rate, times)
    duration = (None if index is None else index.duration_seconds()) or metadata.duration_seconds
    orientation = display.orientation(hints, metadata)
    dolby_profile = display.dolby_vision_profile(hints, metadata)
    tracks, count = list(metadata.tracks), None if index is None else len(index)
    own = tracks[metadata.track]
    tracks[metadata.track] = replace(own, size=(width, height), frames=count or own.frames)
    return VideoInfo(
        container=metadata.container,
        track=metadata.track,
        track_count=len(tracks),
        tracks=tuple(tracks),
        profile=sps.profile,
        tier=sps.tier,
        level=sps.level,
        width=width,
        height=height,
        chroma_format=display.CHROMA_FORMATS[sps.chroma_format_idc],
        bit_depths=display.bit_depths(sps),
        frame_count=count,
        frame_rate=rate,
        duration_seconds=duration and round(duration, 9),
        pixel_aspect=display.pixel_aspect(sps, metadata),
        field_structure=display.field_structure(sps, hints),
        rotation=orientation.rotation,
        mirrored=orientation.mirrored,
        display_crop=display.display_crop(sps, metadata),
        colour=display.colour(sps, hints, metadata),
        mastering_display=_by_colour(*mastering) if mastering else metadata.mastering_display,
        content_light_level=(light[0], light[1]) if light else metadata.content_light_level,
        hdr10_plus=any(sei.hdr10_plus for sei in messages),
        dolby_vision=opening.has_dolby_vision or dolby_profile is not None,
        dolby_vision_profile=dolby_profile,
        bit_rate=round(8 * index.coded_bytes() / duration) if index and duration else None,
        ctb_size=1 << sps.ctb_log2,
        coding_tools=coding_tools(sps, opening.pps),
        start_seconds=float(times[0]) if times is not None and len(times) else None,
        layers=layers,
        format_changes=() if index is None else index.format_changes(),
    )


def _by_colour(
    primaries: tuple[tuple[float, float], ...], white_point: tuple[float, float], most: float, least: float
) -> MasteringDisplay:
    """The SEI message only suggests an order for its primaries."""
    *others, red = sorted(primaries)
    blue, green = sorted(others, key=lambda point: point[1])
    return MasteringDisplay(red, green, blue, white_point, most, least)
