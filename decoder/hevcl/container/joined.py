"""Recordings that follow each other in one input, as one track. Each has a demuxer of its own."""

from collections.abc import Callable

from hevcl.container.byte_input import READ_FAILURES, ByteInput
from hevcl.container.metadata import Metadata
from hevcl.container.tracks import Batches, PacketTrack
from hevcl.container.units import FIRST_RECORDING, PacketInfo, Recording, UnitBatch
from hevcl.container.watching import Watched, Watchers
from hevcl.errors import BitstreamError, InputError, UnsupportedError

_MOST_KEPT = 2  # besides the first


class JoinedTrack:
    """Most have only their first recording. Where another starts shows when a pass gets there."""

    table = None

    def __init__(
        self,
        data: ByteInput,
        first: PacketTrack,
        open_later: Callable[[Recording], PacketTrack],
        watchers: Watchers,
    ) -> None:
        self._data, self._first, self._open_later, self._watchers = data, first, open_later, watchers
        self._later: dict[Recording, PacketTrack] = {}
        self.looks = first.looks

    @property
    def metadata(self) -> Metadata:
        return self._first.metadata

    def batches(self, start: PacketInfo | None, skims: bool, leads: bool) -> Batches:
        recording: Recording | None = start.recording if start else FIRST_RECORDING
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
                own = start and _moved(start, -recording.start, FIRST_RECORDING)
                following = yield from _within_input(track.batches(own, False, leads), recording)
            recording = following and following._replace(start=recording.start + following.start)
            start = None
        return None

    def watched(self) -> dict[int, Watched]:
        return {start: Watched(*each) for start, each in self._watchers.copy().items()}

    def adopt(self, watched: dict[int, Watched]) -> None:
        self._watchers.update({start: (each, each.stream_id) for start, each in watched.items()})

    def close(self) -> None:
        for track in (self._first, *self._later.values()):
            track.close()

    def _track_of(self, recording: Recording) -> PacketTrack:
        if recording == FIRST_RECORDING:
            return self._first
        track = self._later.get(recording) or self._open_later(recording)
        if track.looks.orientation != self.looks.orientation:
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
