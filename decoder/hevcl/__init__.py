"""A bit-exact HEVC (H.265) decoder whose pixel stages run on any OpenCL device.

    with hevcl.open("clip.mp4") as video:
        for frame in video:
            y, cb, cr = frame.planes

The names here are the public interface. All submodules are private.
"""

import importlib as _importlib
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
    "MasteringDisplay",
    "NotSeekableError",
    "OutputError",
    "Profile",
    "SideData",
    "UnsupportedError",
    "UsageError",
    "Video",
    "VideoInfo",
    "compare",
    "load_profile",
    "open",
    "profile",
]

# Numba and pyopencl take most of a second to import, so these come on first use.
_HOMES = {
    "Colour": "pipeline.display",
    "Comparison": "profiling",
    "Decoder": "pipeline.live",
    "Frame": "pipeline.frame",
    "MasteringDisplay": "bitstream.metadata",
    "Profile": "profiling",
    "SideData": "pipeline.side_data",
    "Video": "pipeline.video",
    "VideoInfo": "pipeline.stream_info",
    "compare": "profiling",
    "load_profile": "profiling",
    "open": "pipeline.video",
    "profile": "profiling",
}

if _typing.TYPE_CHECKING:
    from hevcl.bitstream.metadata import MasteringDisplay
    from hevcl.pipeline.display import Colour
    from hevcl.pipeline.frame import Frame
    from hevcl.pipeline.live import Decoder
    from hevcl.pipeline.side_data import SideData
    from hevcl.pipeline.stream_info import VideoInfo
    from hevcl.pipeline.video import Video, open
    from hevcl.profiling import Comparison, Profile, compare, load_profile, profile
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'hevcl' has no attribute {name!r}")
        globals()[name] = getattr(_importlib.import_module(f"hevcl.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
