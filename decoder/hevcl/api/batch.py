"""Frames of one video as one array."""

from collections.abc import Iterable
from typing import Any, SupportsIndex

import numpy as np

from hevcl.api.options import Options
from hevcl.api.reader import Reader
from hevcl.api.seeking import Seeker
from hevcl.errors import BitstreamError, UsageError
from hevcl.native.process import exit_gate
from hevcl.native.uninterrupted import load
from hevcl.output.batch_builder import BatchBuilder, HostBatchBuilder
from hevcl.stages.conversion import Conversion, RgbOptions, conversion_for, original_of

Frames = slice | Iterable[SupportsIndex]

_HOW_TO_GO_ON = "; on_error='conceal' puts concealed frames into arrays"


def options_for(reader: Reader, options: Options, rgb_options: RgbOptions, to: str) -> Options:
    """The options that a batch is decoded with."""
    chosen = reader.options_for_batch(options, to)
    if rgb_options.alpha and to == "cuda":
        raise UsageError("a batch with alpha is made on the host; use to='host' or to='device'")
    return options.for_planes("host") if rgb_options.alpha else chosen


def first_conversion(reader: Reader, rgb_options: RgbOptions) -> Conversion:
    opening = reader.ask(lambda _: reader.track.opening())
    return conversion_for(
        original_of(opening.sps, opening.hints, reader.track.source.display_metadata), rgb_options
    )


def make_batch(reader: Reader, seeker: Seeker, frames: list[int], rgb_options: RgbOptions, to: str) -> Any:
    """An array has no mark for damage, so that raises, unless concealment was asked for."""
    refuses = "conceal" not in (seeker.options.on_error, reader.options.on_error)
    seeker.reports.refuses_frames = refuses
    try:
        if rgb_options.alpha:
            return _with_alpha(reader, seeker, frames, rgb_options, to, refuses)
        return _without_alpha(reader, seeker, frames, rgb_options, to)
    except BitstreamError as error:
        error.args = (f"{seeker.source.name}: {error}" + _HOW_TO_GO_ON * (seeker.options.on_error is None),)
        raise
    finally:
        seeker.reports.refuses_frames = False


def _with_alpha(
    reader: Reader, seeker: Seeker, frames: list[int], rgb_options: RgbOptions, to: str, refuses: bool
) -> Any:
    """The two layers are decoded apart, and meet on the host."""
    pictures = {}
    for frame in seeker.frames(sorted(set(frames))):
        picture = pictures[frame.index] = frame._converted(rgb_options)
        _check_alike(seeker, frame.index, picture, next(iter(pictures.values())))
        if frame.corrupt and refuses:
            raise BitstreamError(f"the alpha of frame {frame.index} is damaged")
    if frames:
        batch = np.stack([pictures[frame] for frame in frames])
    else:
        first = first_conversion(reader, rgb_options)
        batch = np.empty((0, *shape_of(first, rgb_options)), first.dtype)
    if to == "host":
        return batch
    placement = seeker.options.for_batch(to).placement()
    assert placement.runtime
    with exit_gate(), placement.in_use():
        return load("pyopencl.array").to_device(placement.runtime.callers_queue, batch)


def shape_of(conversion: Conversion, rgb_options: RgbOptions) -> tuple[int, ...]:
    channels = 0 if rgb_options.channels_first else 2
    return tuple(
        side + (rgb_options.alpha and axis == channels) for axis, side in enumerate(conversion.shape)
    )


def _check_alike(seeker: Seeker, frame: int, own: Any, first: Any) -> None:
    if (own.shape, own.dtype) != (first.shape, first.dtype):
        raise UsageError(
            f"{seeker.source.name}: frame {frame} gives {own.dtype} of {own.shape}, "
            f"and those before it {first.dtype} of {first.shape}; name a size of height and width"
        )


def _without_alpha(
    reader: Reader, seeker: Seeker, frames: list[int], rgb_options: RgbOptions, to: str
) -> Any:
    placement, metadata = seeker.options.placement(), seeker.source.display_metadata
    builder: BatchBuilder = HostBatchBuilder(len(frames), seeker.options.settings.threads)
    if seeker.options.output == "device":
        with exit_gate(), placement.in_use():  # the module needs pyopencl
            builder = load("hevcl.output.device_batch_builder").DeviceBatchBuilder(len(frames), placement, to)
    slots: dict[int, list[int]] = {}
    for slot, frame in enumerate(frames):
        slots.setdefault(frame, []).append(slot)

    first = conversion = None if frames else first_conversion(reader, rgb_options)
    headers = None
    for frame, picture in seeker.pictures(sorted(slots)):
        if headers != (picture.sps, picture.hints):
            headers = picture.sps, picture.hints
            conversion = conversion_for(original_of(*headers, metadata), rgb_options)
            first = first or conversion
            _check_alike(seeker, frame, conversion, first)
        assert conversion
        with exit_gate(), placement.in_use():
            builder.add(picture, conversion, slots[frame])
    assert first
    with exit_gate(), placement.in_use():
        return builder.finish(first)
