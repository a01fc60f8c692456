"""Frames of one video as one array."""

from collections.abc import Iterable
from typing import Any, SupportsIndex

from hevcl.api.reader import Reader
from hevcl.api.seeking import Seeker
from hevcl.errors import UsageError
from hevcl.native.process import exit_gate
from hevcl.native.shelter import load
from hevcl.output.canvas import Canvas, HostCanvas
from hevcl.stages.conversion import Conversion, Wishes, conversion_for, original_of

Frames = slice | Iterable[SupportsIndex]


def first_conversion(reader: Reader, wishes: Wishes) -> Conversion:
    opening = reader.ask(lambda _: reader.track.opening())
    return conversion_for(original_of(opening.sps, opening.hints, reader.track.source.looks), wishes)


def make_batch(reader: Reader, seeker: Seeker, frames: list[int], wishes: Wishes, to: str) -> Any:
    placement, metadata = seeker.options.placement(), seeker.source.looks
    canvas: Canvas = HostCanvas(len(frames), seeker.options.settings.threads)
    if seeker.options.output == "device":
        with exit_gate(), placement.in_use():  # the module needs pyopencl
            canvas = load("hevcl.output.device_canvas").DeviceCanvas(len(frames), placement, to)
    slots: dict[int, list[int]] = {}
    for slot, frame in enumerate(frames):
        slots.setdefault(frame, []).append(slot)

    first = conversion = None if frames else first_conversion(reader, wishes)
    look = None
    for frame, picture in seeker.pictures(sorted(slots)):
        if look != (picture.sps, picture.hints):
            look = picture.sps, picture.hints
            conversion = conversion_for(original_of(*look, metadata), wishes)
            first = first or conversion
            if (conversion.shape, conversion.dtype) != (first.shape, first.dtype):
                raise UsageError(
                    f"{seeker.source.name}: frame {frame} gives {conversion.dtype} of {conversion.shape}, "
                    f"and those before it {first.dtype} of {first.shape}; name a size of height and width"
                )
        assert conversion
        with exit_gate(), placement.in_use():
            canvas.draw(picture, conversion, slots[frame])
    assert first
    with exit_gate(), placement.in_use():
        return canvas.finish(first)
