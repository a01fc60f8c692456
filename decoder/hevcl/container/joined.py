"""Recordings that follow each other in one input, as one track. Each has a demuxer of its own."""

from collections.abc import Callable

from hevcl.container.byte_input import READ_FAILURES, ByteInput
from hevcl.container.demux.scanning import Scanners, ScanResult
from hevcl.container.metadata import Metadata
from hevcl.container.tracks import Batches, PacketTrack
from hevcl.container.units import FIRST_RECORDING, PacketInfo, Position, Recording, UnitBatch
from hevcl.errors import BitstreamError, InputError, UnsupportedError

_MOST_KEPT = 2  # besides the first


class JoinedTrack(PacketTrack):
    """Most have only their first recording. Where another starts shows when a pass gets there."""

    def __init__(
        self,
        data: ByteInput,
        first: PacketTrack,
        open_later: Callable[[Recording], PacketTrack],
        scanners: Scanners,
    ) -> None:
        self._data, self._first, self._open_later, self._scanners = data, first, open_later, scanners
        self._later: dict[Recording, PacketTrack] = {}

    @property
    def metadata(self) -> Metadata:
        return self._first.metadata

    @property
    def display_metadata(self) -> Metadata:
        return self._first.display_metadata

    def batches(self, start: Position | None, skims: bool, leads: bool) -> Batches:
        packet = start and start.packet
        recording: Recording | None = packet.recording if packet else FIRST_RECORDING
        while recording:
            try:
                track = self._track_of(recording)
            except InputError as error:
                self._data.check_open()
                if self._data.seekable:
                    self._data.read(recording.start, 1)  # raises if the fault is the input's own
                if isinstance(error, READ_FAILURES):
                    raise
                cause = str(error).removeprefix(f"{self._data.name}: ")
                fault = BitstreamError(f"a further recording cannot be read: {cause}", recording.start)
                yield UnitBatch.of((), [fault])
                break
            if recording == FIRST_RECORDING:
                following = yield from track.batches(start, False, leads)
            else:
                own = packet and Position.of(_moved(packet, -recording.start, FIRST_RECORDING))
                following = yield from _within_input(track.batches(own, False, leads), recording)
            recording = following and following._replace(start=recording.start + following.start)
            start = packet = None
        return None

    def scan_results(self) -> dict[int, ScanResult]:
        return {start: ScanResult(*each) for start, each in self._scanners.copy().items()}

    def adopt(self, scan_results: dict[int, ScanResult]) -> None:
        self._scanners.update({start: (each, each.stream_id) for start, each in scan_results.items()})

    def close(self) -> None:
        for track in (self._first, *self._later.values()):
            track.close()

    def _track_of(self, recording: Recording) -> PacketTrack:
        if recording == FIRST_RECORDING:
            return self._first
        track = self._later.get(recording) or self._open_later(recording)
        if track.display_metadata.orientation != self.display_metadata.orientation:
            raise UnsupportedError(
                f"{self._data.name}: the recording at byte {recording.start} is turned or mirrored unlike "
                "the first, which is not supported; cut the file there"
            )
        self._later = dict(list((self._later | {recording: track}).items())[-_MOST_KEPT:])
        return track


def _moved(packet: PacketInfo, by: int, recording: Recording) -> PacketInfo:
    return packet._replace(pos=None if packet.pos is None else packet.pos + by, recording=recording)


def _within_input(batches: Batches, recording: Recording) -> Batches:
    """With offsets that count from the start of the input."""
    by = recording.start
    while True:
        try:
            batch = next(batches)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        batch.table["offset"] += by
        batch.packets = [packet and _moved(packet, by, recording) for packet in batch.packets]
        batch.faults = [BitstreamError(each.cause, (each.offset or 0) + by) for each in batch.faults]
        yield batch
