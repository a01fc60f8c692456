"""What `track` can choose, and what every kind of track gives."""

from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import Protocol

from hevcl.container.metadata import Metadata, TrackInfo
from hevcl.container.sample_table import SampleTable
from hevcl.container.units import PacketInfo, Recording, UnitBatch
from hevcl.errors import InputError, no_such

CUT_SHORT = "the file is cut short"

# It returns the recording that follows, if there is one.
Batches = Generator[UnitBatch, None, Recording | None]


class PacketTrack(Protocol):
    @property
    def table(self) -> SampleTable | None: ...
    @property
    def looks(self) -> Metadata: ...
    @property
    def metadata(self) -> Metadata: ...
    def batches(self, start: PacketInfo | None, skims: bool, leads: bool) -> Batches: ...
    def close(self) -> None: ...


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
    """By default the main picture."""
    if track is None:
        return next((each.index for each in tracks if each.kind in ("video", "photo")), 0)
    if track >= len(tracks):
        raise InputError(f"{name}: {no_such('HEVC track', track, len(tracks))}")
    return track
