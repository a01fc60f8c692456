"""What a container says about its video track. The stream's own headers may say more, or otherwise."""

from dataclasses import dataclass, field
from fractions import Fraction

from hevcl.container.shape import UPRIGHT, Crop, Orientation

# In a container whose clock may jump, a longer gap is such a jump. FFmpeg's command draws the same line.
CLOCK_JUMP_SECONDS = 10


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


@dataclass(frozen=True, kw_only=True)
class TrackInfo:
    """One of `VideoInfo.tracks`. Of those that are not open, it has what the container states.

    Attributes:
        index: What `track` takes to open it.
        kind: "video", "photo", "preview", "alpha", "depth", or "auxiliary" for any other use.
        size: The width and height, as coded. None if it is not known.
        frames: None if it is not known.
    """

    index: int = 0
    kind: str = "video"
    size: tuple[int, int] | None = None
    frames: int | None = None


@dataclass(frozen=True)
class Metadata:
    """What a container states about a track. None means that the container does not say."""

    container: str
    track: int = 0
    tracks: tuple[TrackInfo, ...] = (TrackInfo(),)
    is_photo: bool = False
    frame_rate: Fraction | None = None
    opening_rate: Fraction | None = None  # By the timestamps of the first packets.
    duration_seconds: float | None = None
    end_seconds: float | None = None  # Of the last frame, on the clock of the timestamps. Only MP4 has it.
    frame_count: int | None = None  # A hint: it knows nothing of edit lists or damage.
    pixel_aspect: Fraction | None = None
    orientation: Orientation = UPRIGHT
    crop: Crop | None = None
    colour: ContainerColour | None = None
    mastering_display: MasteringDisplay | None = None
    content_light_level: tuple[int, int] | None = None  # MaxCLL and MaxFALL in cd/m².
    dolby_vision_profile: int | None = None
    icc_profile: bytes | None = field(default=None, repr=False)  # This and the next are a photo's.
    exif: bytes | None = field(default=None, repr=False)

    @property
    def has_timestamps(self) -> bool:
        return self.container != "annexb"

    @property
    def clock_may_jump(self) -> bool:
        """Streams in these can be joined end to end."""
        return self.container in ("mpegts", "mpeg")


NO_CONTAINER = Metadata("annexb")
