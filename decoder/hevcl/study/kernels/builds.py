"""The few formats and tunings that between them compile every branch of the kernels."""

from dataclasses import replace
from typing import NamedTuple

from hevcl.opencl.runtime import Runtime
from hevcl.plan.layout import SampleFormat
from hevcl.sequence.display import CHROMA_FORMATS
from hevcl.stages.device.program import kind_of
from hevcl.stages.device.tuning import Tuning

_OTHER_SETTINGS = "gpu with other settings"

# Types widen above 8, 10 and 12 bits, so each of those depths fills one to the brim.
_MAIN = SampleFormat(1, 8, 8, False)
_TEN_BITS = SampleFormat(2, 10, 10, False)
_MONOCHROME = SampleFormat(0, 16, 16, False)
_COLOUR_TRANSFORM = SampleFormat(3, 8, 10, False, screen_content=True)
FOR_THE_DEVICE = (
    _MAIN,
    _TEN_BITS,
    _MONOCHROME,
    SampleFormat(3, 16, 8, True),
    SampleFormat(1, 12, 12, False, screen_content=True),
    _COLOUR_TRANSFORM,
)
# The CPU's shape comes last, as a GPU is least likely to run it, and its formats fit a GPU's local memory.
FOR_ANY_DEVICE = {
    "nvidia": (_MAIN, SampleFormat(1, 13, 16, False, screen_content=True)),
    "gpu": (_MONOCHROME, SampleFormat(3, 16, 9, True, screen_content=True)),
    _OTHER_SETTINGS: (_TEN_BITS,),
    "cpu": (_MAIN, _COLOUR_TRANSFORM),
}


class Build(NamedTuple):
    shape: str  # a section of tuning.toml, or what is made from one
    tuning: Tuning
    format: SampleFormat

    @property
    def format_name(self) -> str:
        chroma, luma_depth, chroma_depth, extended, screen = self.format
        depths = luma_depth if luma_depth == chroma_depth else f"{luma_depth} and {chroma_depth}"
        name = f"{CHROMA_FORMATS[chroma]}, {depths} bits"
        return name + ", extended precision" * extended + ", screen content" * screen


def builds_for(runtime: Runtime, tunings: dict[str, Tuning]) -> list[Build]:
    """The device's own shape comes first."""
    own, tunings = kind_of(runtime), tunings | {_OTHER_SETTINGS: _with_other_settings(tunings["gpu"])}
    pairs = [(own, each) for each in FOR_THE_DEVICE + FOR_ANY_DEVICE[own]]
    pairs += [(shape, each) for shape, formats in FOR_ANY_DEVICE.items() for each in formats]
    return [Build(shape, tunings[shape], each) for shape, each in dict.fromkeys(pairs)]


def obstacle(runtime: Runtime, build: Build) -> str | None:
    """Why even sound kernels might give wrong samples on this device."""
    if build.tuning.has_tickets and kind_of(runtime) == "gpu":
        return "tickets need NVIDIA's driver or a CPU"
    if build.tuning.on_cpu and runtime.is_cpu and not runtime.takes_cpu_shape:
        return "the device cuts long loops short"
    return None


def _with_other_settings(tuning: Tuning) -> Tuning:
    """The other side of each switch, and batches that divide nothing evenly."""
    return replace(
        tuning,
        transform_lanes=16,
        transform_width=8,
        transform_batch=3,
        transform_uses_local=False,
        inter_lanes=32,
        inter_width=8,
        inter_batch=3,
        inter_tile=16,
        inter_uses_local=not tuning.inter_uses_local,
        intra_lanes=16,
        intra_teams=8,
        intra_uses_local=not tuning.intra_uses_local,
        maps_lanes=8,
        maps_batch=5,
        deblock_lanes=16,
        deblock_width=8,
        deblock_batch=20,
        deblock_uses_local=not tuning.deblock_uses_local,
        sao_lanes=32,
        sao_width=8,
        sao_batch=3,
    )
