"""A bit-exact HEVC (H.265) decoder whose pixel stages run on any OpenCL device.

    with hevcl.open("clip.mp4") as video:
        for frame in video:
            y, cb, cr = frame.planes

The names here are the public interface. All submodules are private.
"""

import typing as _typing

from hevcl.errors import (
    BitstreamError,
    DecodeWarning,
    DeviceError,
    Error,
    FrameIndexError,
    InputError,
    NotSeekableError,
    OutputError,
    UnsupportedError,
    UsageError,
)
from hevcl.native.shelter import load as _load

__all__ = [
    "BitstreamError",
    "Colour",
    "Comparison",
    "DecodeWarning",
    "Decoder",
    "DeviceError",
    "Error",
    "Frame",
    "FrameIndexError",
    "InputError",
    "Layer",
    "MasteringDisplay",
    "NotSeekableError",
    "OutputError",
    "Profile",
    "SideData",
    "TrackInfo",
    "UnsupportedError",
    "UsageError",
    "Video",
    "VideoInfo",
    "batches",
    "compare",
    "load_profile",
    "open",
    "profile",
    "to_dask",
]

# Numba and pyopencl take most of a second to import, so these come on first use.
_HOMES = {
    "Colour": "sequence.display",
    "Comparison": "profiling",
    "Decoder": "api.decoder",
    "Frame": "api.frame",
    "Layer": "sequence.layers",
    "MasteringDisplay": "container.metadata",
    "Profile": "profiling",
    "SideData": "output.side_data",
    "TrackInfo": "container.metadata",
    "Video": "api.video",
    "VideoInfo": "sequence.stream_info",
    "batches": "api.loader",
    "compare": "profiling",
    "load_profile": "profiling",
    "open": "api.video",
    "profile": "profiling",
    "to_dask": "api.lazy_array",
}

if _typing.TYPE_CHECKING:
    from hevcl.api.decoder import Decoder
    from hevcl.api.frame import Frame
    from hevcl.api.lazy_array import to_dask
    from hevcl.api.loader import batches
    from hevcl.api.video import Video, open
    from hevcl.container.metadata import MasteringDisplay, TrackInfo
    from hevcl.output.side_data import SideData
    from hevcl.profiling import Comparison, Profile, compare, load_profile, profile
    from hevcl.sequence.display import Colour
    from hevcl.sequence.layers import Layer
    from hevcl.sequence.stream_info import VideoInfo
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'hevcl' has no attribute {name!r}")
        globals()[name] = getattr(_load(f"hevcl.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
