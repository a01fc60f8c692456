"""Every way to read a file, which must all agree."""

import io
import warnings

import av

import hevcl
from tests.support.clips import facts


def read(data, offload="none", **options):
    """The facts of all frames, and the warnings."""
    with (
        warnings.catch_warnings(record=True) as caught,
        hevcl.open(data, offload=offload, **options) as video,
    ):
        warnings.simplefilter("always")
        return [facts(frame) for frame in video], [str(warning.message) for warning in caught]


def read_by_index(data, **options):
    """From the last frame to the first, so that each takes a seek."""
    with warnings.catch_warnings(action="ignore"), hevcl.open(data, offload="none", **options) as video:
        return [facts(video[index]) for index in reversed(range(len(video)))][::-1]


def read_by_packet(data, **options):
    with av.open(io.BytesIO(data)) as source, hevcl.Decoder(offload="none", **options) as decoder:
        frames = [frame for packet in source.demux(video=0) for frame in decoder.decode(packet)]
        return [facts(frame) for frame in frames + decoder.flush()]


def column(frames, name):
    return [frame[name] for frame in frames]


def samples(data):
    return column(read(data)[0], "samples")


def marked(frames):
    return [index for index, frame in enumerate(frames) if frame["corrupt"]]
