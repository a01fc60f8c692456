"""An MP4 track that is read by its table of samples. FFmpeg opens it only for what that cannot give."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from hevcl.container.byte_input import ByteInput
from hevcl.container.metadata import Metadata
from hevcl.container.mp4.header import Mp4Header, is_cut_short
from hevcl.container.mp4.sample_table import SampleTable
from hevcl.container.mp4.samples import sample_batches
from hevcl.container.tracks import CUT_SHORT, Batches, PacketTrack
from hevcl.container.units import Position, UnitBatch
from hevcl.errors import BitstreamError, InputError

if TYPE_CHECKING:
    from hevcl.container.demux.track import DemuxedTrack


class SampleTableTrack(PacketTrack):
    table: SampleTable

    def __init__(
        self,
        data: ByteInput,
        table: SampleTable,
        display_metadata: Metadata,
        demux: Callable[[], "DemuxedTrack"],
        header: Mp4Header,
    ) -> None:
        self.table, self._display_metadata, self._data, self._demux = table, display_metadata, data, demux
        self._following, self._last_box_seen = header.following, header.last_box_seen
        self._demuxed: DemuxedTrack | None = None

    @property
    def metadata(self) -> Metadata:
        return self._with_ffmpeg().metadata

    @property
    def display_metadata(self) -> Metadata:
        return self._display_metadata

    def stated_pictures(self) -> tuple[float, bool]:
        """From what is at hand, since `metadata` would have FFmpeg open the file."""
        return self._display_metadata.frame_count or len(self.table.samples), False

    def batches(self, start: Position | None, skims: bool, leads: bool) -> Batches:
        """From the first sample that is not plain, FFmpeg and Python take over, and name the damage."""
        first = (start and start.packet) or self.table.packet(0)
        end = first.number
        if not first.loss:
            end = yield from sample_batches(self._data, self.table, first, skims)
        if end < len(self.table.samples):
            first = first if end == first.number else self.table.packet(end)
            yield from self._with_ffmpeg().batches(Position.of(first), skims, leads)
        elif not self._following and is_cut_short(self._data, self._last_box_seen):
            yield UnitBatch.of((), [BitstreamError(CUT_SHORT, self._data.size)])
        return self._following

    def _with_ffmpeg(self) -> "DemuxedTrack":
        if self._demuxed is None:
            try:
                self._demuxed = self._demux()
            except InputError as error:
                if self._data.has_shrunk():
                    raise InputError(f"{self._data.name}: has shrunk since it was opened") from error
                raise
            self._demuxed.close()
        return self._demuxed
