"""What PyAV knows of a video stream, as Metadata."""

import contextlib
import io
import logging
from fractions import Fraction
from typing import Any

import av

from hevcl.container.byte_input import ByteInput
from hevcl.container.metadata import NO_CONTAINER, ContainerColour, Metadata
from hevcl.container.mp4.header import read_header
from hevcl.container.packets import container_name

_UNSPECIFIED = 2
_HEADER_ONLY = {"movflags": "empty_moov+frag_custom", "strict": "unofficial"}  # the latter for Dolby Vision


def stream_fields(stream: Any) -> dict[str, Any]:
    """The fields of Metadata of a stream that is being read."""
    duration = end = None
    if stream.duration and stream.time_base:
        duration = float(stream.duration * _fraction(stream.time_base))
        if container_name(stream) == "mp4" and stream.start_time is not None:
            end = float((stream.start_time + stream.duration) * _fraction(stream.time_base))
    elif stream.container.duration:
        duration = stream.container.duration / av.time_base
    counted = {"duration_seconds": duration, "end_seconds": end, "frame_count": stream.frames or None}
    return counted | _display_fields(stream)


def _display_fields(stream: Any) -> dict[str, Any]:
    return {
        "frame_rate": _fraction(stream.average_rate) or None,
        "opening_rate": _fraction(stream.guessed_rate) or None,
        "pixel_aspect": _fraction(stream.sample_aspect_ratio) or None,
        "colour": _colour(stream.codec_context),
    }


def metadata_of_packet(packet: Any) -> Metadata:
    """What the packet's stream says about showing its frames."""
    stream = packet.stream
    if not (stream and stream.codec_context):
        return NO_CONTAINER
    try:
        boxes = _boxed_fields(stream)
    except AssertionError:  # PyAV's word for a closed container
        message = (
            "the packet's container is closed, so its rotation, mirror, crop and pixel aspect are unknown"
        )
        logging.getLogger("hevcl").info(message)
        return Metadata(container_name(stream), colour=_colour(stream.codec_context))
    fields = _display_fields(stream) | boxes
    if crop := fields.get("crop"):
        (_, _, width, height), (across, down) = crop
        # FFmpeg may have compared the size on show with the whole picture.
        if across and height and fields["pixel_aspect"] == Fraction(width * down, height * across):
            fields["pixel_aspect"] = Fraction(1)
    return Metadata(container_name(stream), **fields)


def _boxed_fields(stream: Any) -> dict[str, Any]:
    """PyAV does not show a stream's side data, but copies it to a muxer. So read it from an MP4 header."""
    header = io.BytesIO()
    with contextlib.suppress(av.FFmpegError), av.open(header, "w", "mp4", _HEADER_ONLY) as output:
        output.add_stream_from_template(stream, opaque=True)
        output.start_encoding()
    return next(iter(read_header(ByteInput(header.getvalue())).fields.values()), {})


def _colour(context: Any) -> ContainerColour | None:
    codes = (context.color_primaries, context.color_trc, context.colorspace)
    full_range = {1: False, 2: True}.get(context.color_range)
    described = full_range is not None or any(code != _UNSPECIFIED for code in codes)
    return ContainerColour(*codes, full_range) if described else None


def _fraction(ratio: Any) -> Fraction:
    """PyAV has more than one rational type, and None for an unknown value."""
    is_known = ratio and ratio.numerator > 0 and ratio.denominator > 0
    return Fraction(ratio.numerator, ratio.denominator) if is_known else Fraction(0)
