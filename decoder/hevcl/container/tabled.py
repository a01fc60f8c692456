"""An MP4 track that is read by its table of samples. FFmpeg opens it only for what that cannot give."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from hevcl.container import mp4
from hevcl.container.byte_input import ByteInput
from hevcl.container.metadata import Metadata
from hevcl.container.sample_table import SampleTable
from hevcl.container.samples import sample_batches
from hevcl.container.tracks import CUT_SHORT, Batches
from hevcl.container.units import PacketInfo, Recording, UnitBatch
from hevcl.errors import BitstreamError, InputError

if TYPE_CHECKING:
    from hevcl.container.demuxed import ContainerTrack


class TabledTrack:
    def __init__(
        self,
        data: ByteInput,
        table: SampleTable,
        looks: Metadata,
        demux: Callable[[], "ContainerTrack"],
        following: Recording | None,
    ) -> None:
        self.table, self.looks, self._data, self._demux = table, looks, data, demux
        self._following = following
        self._demuxed: ContainerTrack | None = None

    @property
    def metadata(self) -> Metadata:
        return self._with_ffmpeg().metadata

    def batches(self, start: PacketInfo | None, skims: bool, leads: bool) -> Batches:
        """From the first sample that is not plain, FFmpeg and Python take over, and name the damage."""
        start = start or self.table.packet(0)
        end = (
            start.number if start.loss else (yield from sample_batches(self._data, self.table, start, skims))
        )
        if end < len(self.table.samples):
            start = start if end == start.number else self.table.packet(end)
            yield from self._with_ffmpeg().batches(start, skims, leads)
        elif not self._following and mp4.is_cut_short(self._data):
            yield UnitBatch.of((), [BitstreamError(CUT_SHORT, self._data.size)])
        return self._following

    def close(self) -> None:
        pass

    def _with_ffmpeg(self) -> "ContainerTrack":
        if self._demuxed is None:
            try:
                self._demuxed = self._demux()
            except InputError as error:
                if self._data.has_shrunk():
                    raise InputError(f"{self._data.name}: has shrunk since it was opened") from error
                raise
            self._demuxed.close()
        return self._demuxed
