"""A bit-exact HEVC (H.265) decoder whose pixel stages run on any OpenCL device."""

from hevcl.errors import Error
from hevcl.pipeline.video import open

__all__ = ["Error", "open"]
