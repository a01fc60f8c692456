"""What every container gives for a track, and how one is chosen among several."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from dataclasses import replace

from hevcl.container.demux.scanning import ScanResult
from hevcl.container.metadata import Metadata, TrackInfo
from hevcl.container.mp4.sample_table import SampleTable
from hevcl.container.units import Position, Recording, UnitBatch
from hevcl.errors import InputError, no_such

CUT_SHORT = "the file is cut short"

# It returns the recording that follows, if there is one.
Batches = Generator[UnitBatch, None, Recording | None]


class PacketTrack(ABC):
    """One HEVC track, as every container gives it: NAL units with their times, and what is known of it."""

    table: SampleTable | None = None  # of its packets, where the container has a usable one
    holds_one_layer = False  # whether it was opened for one layer, which is then its stream's base

    @property
    @abstractmethod
    def metadata(self) -> Metadata: ...

    @property
    def display_metadata(self) -> Metadata:
        """As much of `metadata` as the conversion to RGB needs. It may be quicker to get."""
        return self.metadata

    @abstractmethod
    def batches(self, start: Position | None, skims: bool, leads: bool) -> Batches:
        """See `Source.batches`."""

    def stated_pictures(self) -> tuple[float, bool] | None:
        """About how many pictures the container says it has, and whether they are all intra."""
        stated = self.metadata
        count = stated.frame_count or float(stated.frame_rate or 0) * (stated.duration_seconds or 0)
        return (count, False) if count else None

    def scan_results(self) -> dict[int, ScanResult]:
        """The losses that have been found so far, for `adopt` of another track of the same file."""
        return {}

    def adopt(self, scan_results: dict[int, ScanResult]) -> None:  # noqa: B027
        """Take over what `scan_results` gave."""

    def close(self) -> None:  # noqa: B027
        """Free what it holds beside the input."""


def numbered(tracks: Sequence[TrackInfo]) -> tuple[TrackInfo, ...]:
    """A video of one picture is a preview, if there is more to see than such."""
    has_more = any(each.kind == "photo" or (each.kind == "video" and each.frames != 1) for each in tracks)
    return tuple(
        replace(each, index=index, kind="preview")
        if has_more and (each.kind, each.frames) == ("video", 1)
        else replace(each, index=index)
        for index, each in enumerate(tracks)
    )


def chosen(tracks: Sequence[TrackInfo], track: int | None, name: str) -> int:
    """The index of the track to open, by default that of the main picture."""
    if track is None:
        return next((each.index for each in tracks if each.kind in ("video", "photo")), 0)
    if track >= len(tracks):
        raise InputError(f"{name}: {no_such('HEVC track', track, len(tracks))}")
    return track
