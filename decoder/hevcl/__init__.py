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
from hevcl.native.uninterrupted import load as _load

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
    "Machine",
    "MasteringDisplay",
    "NotSeekableError",
    "OutputError",
    "Prediction",
    "Profile",
    "SideData",
    "TrackInfo",
    "UnsupportedError",
    "UsageError",
    "Video",
    "VideoInfo",
    "batches",
    "calibrate",
    "compare",
    "load_machine",
    "load_profile",
    "open",
    "predict",
    "profile",
    "to_dask",
]

# Importing them all would take half a second, so these come on first use.
_HOMES = {
    "Colour": "sequence.display",
    "Comparison": "reports.comparison",
    "Decoder": "api.decoder",
    "Frame": "api.frame",
    "Layer": "sequence.layers",
    "Machine": "model.machine",
    "MasteringDisplay": "container.metadata",
    "Prediction": "reports.prediction",
    "Profile": "reports.profile",
    "SideData": "output.side_data",
    "TrackInfo": "container.metadata",
    "Video": "api.video",
    "VideoInfo": "sequence.stream_info",
    "batches": "api.loader",
    "calibrate": "study.calibration",
    "compare": "study.comparing",
    "load_machine": "model.machine",
    "load_profile": "reports.saved",
    "open": "api.video",
    "predict": "study.prediction",
    "profile": "study.profiling",
    "to_dask": "api.lazy_array",
}

if _typing.TYPE_CHECKING:
    from hevcl.api.decoder import Decoder
    from hevcl.api.frame import Frame
    from hevcl.api.lazy_array import to_dask
    from hevcl.api.loader import batches
    from hevcl.api.video import Video, open
    from hevcl.container.metadata import MasteringDisplay, TrackInfo
    from hevcl.model.machine import Machine, load_machine
    from hevcl.output.side_data import SideData
    from hevcl.reports.comparison import Comparison
    from hevcl.reports.prediction import Prediction
    from hevcl.reports.profile import Profile
    from hevcl.reports.saved import load_profile
    from hevcl.sequence.display import Colour
    from hevcl.sequence.layers import Layer
    from hevcl.sequence.stream_info import VideoInfo
    from hevcl.study.calibration import calibrate
    from hevcl.study.comparing import compare
    from hevcl.study.prediction import predict
    from hevcl.study.profiling import profile
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'hevcl' has no attribute {name!r}")
        globals()[name] = getattr(_load(f"hevcl.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
