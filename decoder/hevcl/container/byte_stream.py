"""A bare Annex B stream as a track."""

from hevcl.container.annexb import CHUNK_BYTES, START_CODE, AnnexBSplitter
from hevcl.container.byte_input import ByteInput
from hevcl.container.metadata import NO_CONTAINER, Metadata
from hevcl.container.tracks import Batches, PacketTrack
from hevcl.container.units import Position

_FIRST_CHUNK_BYTES = 1 << 16


class ByteStreamTrack(PacketTrack):
    def __init__(self, data: ByteInput) -> None:
        self._data = data

    @property
    def metadata(self) -> Metadata:
        return NO_CONTAINER

    def batches(self, start: Position | None, skims: bool, leads: bool) -> Batches:
        self._data.stop_keeping()
        offset = start.offset - len(START_CODE) if start else 0
        splitter, count = AnnexBSplitter(offset), _FIRST_CHUNK_BYTES
        while chunk := self._data.read(offset, count):
            offset, count = offset + len(chunk), min(4 * count, CHUNK_BYTES)
            yield splitter.feed(chunk)
        yield splitter.flush()
        return None
