"""What a container says about its video track. The stream's own headers may say more, or otherwise."""

import math
from dataclasses import dataclass
from fractions import Fraction


@dataclass(frozen=True)
class ContainerColour:
    """Code points of ITU-T H.273, as in the VUI: 2 is unspecified."""

    primaries: int
    transfer: int
    matrix: int
    full_range: bool | None


@dataclass(frozen=True)
class MasteringDisplay:
    """The mastering display: CIE 1931 (x, y) pairs, and luminance in cd/m²."""

    red: tuple[float, float]
    green: tuple[float, float]
    blue: tuple[float, float]
    white_point: tuple[float, float]
    max_luminance: float
    min_luminance: float


@dataclass(frozen=True)
class Metadata:
    """None means that the container does not say."""

    container: str
    track: int = 0
    track_count: int = 1
    frame_rate: Fraction | None = None
    duration_seconds: float | None = None
    frame_count: int | None = None  # A hint: it knows nothing of edit lists or damage.
    pixel_aspect: Fraction | None = None
    rotation: int = 0  # Degrees counter-clockwise, from -180 to 179.
    colour: ContainerColour | None = None
    mastering_display: MasteringDisplay | None = None
    content_light_level: tuple[int, int] | None = None  # MaxCLL and MaxFALL in cd/m².
    dolby_vision_profile: int | None = None


NO_CONTAINER = Metadata("annexb")


def whole_degrees(angle: float) -> int:
    """Bring an angle into the range of `Metadata.rotation`."""
    return (round(angle) + 180) % 360 - 180 if math.isfinite(angle) else 0
