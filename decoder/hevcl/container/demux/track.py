"""A track whose packets come from a demuxer."""

import contextlib
import itertools
import weakref
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import av

from hevcl.container.annexb import CHUNK_BYTES
from hevcl.container.byte_input import ByteInput
from hevcl.container.demux import matroska
from hevcl.container.demux.demuxer import Demuxer
from hevcl.container.demux.losses import with_losses
from hevcl.container.demux.scanning import Join, Scanner, Scanners
from hevcl.container.demux.signals import hearing_signals
from hevcl.container.demux.stream_facts import stream_fields
from hevcl.container.metadata import Metadata, TrackInfo
from hevcl.container.mp4.header import Mp4Header, is_cut_short
from hevcl.container.mp4.sample_table import SampleTable, as_demuxed
from hevcl.container.mp4.sizes import loss_by_size
from hevcl.container.packets import PacketSplitter, codec_name
from hevcl.container.tracks import CUT_SHORT, Batches, PacketTrack, chosen, numbered
from hevcl.container.units import PacketInfo, Position, Recording, Unit, UnitBatch
from hevcl.errors import BitstreamError, Error, InputError

_MOST_PACKETS_A_BATCH = 16
_MOST_SPARE_DEMUXERS = 3


class _Loan:
    def __init__(self, demuxer: Demuxer, user: object) -> None:
        self.demuxer, self.user = demuxer, weakref.ref(user)
        self.is_at_rest = False  # as it is not after an exception


class _Spares:
    """Demuxers that are free again once their user is dropped. No Python runs at that moment."""

    def __init__(self, most: int) -> None:
        self.most, self._loans = most, list[_Loan]()

    def lend(self, demuxer: Demuxer, user: object) -> _Loan:
        self._loans.append(loan := _Loan(demuxer, user))
        del self._loans[: max(len(self._loans) - self.most, 0)]
        return loan

    def take(self) -> Demuxer | None:
        for loan in self._loans[:]:
            if loan.user() is None and loan.is_at_rest:
                with contextlib.suppress(ValueError):  # another thread has taken it
                    self._loans.remove(loan)
                    return loan.demuxer
        return None


class DemuxedTrack(PacketTrack):
    """One HEVC track of one recording. Each pass over it has a demuxer of its own."""

    def __init__(
        self,
        data: ByteInput,
        kind: str,
        track: int | None,
        boxes: Mp4Header,
        recording: Recording,
        scanners: Scanners,
    ) -> None:
        self._data, self._kind, self._start, self._scanners = data, kind, recording.start, scanners
        # This reads the head of a pipe, so it comes before FFmpeg consumes it.
        entries = matroska.read_tracks(data) if kind == "matroska" else []
        data.stop_keeping()

        demuxer = Demuxer(data, kind)
        try:
            streams = self._hevc_streams(demuxer.container)
            tracks, ids = _listed(demuxer, streams, boxes), [stream.id for stream in streams]
            track = chosen(
                tracks, ids.index(recording.stream_id) if recording.stream_id in ids else track, data.name
            )
        except InputError:
            demuxer.close()
            raise
        stream = streams[track]
        fields = entries[track] if len(entries) == len(streams) else boxes.fields.get(stream.id, {})
        self._index, self.id = stream.index, stream.id
        self._absurd_size = loss_by_size(boxes.videos[stream.id]) if stream.id in boxes.videos else None
        self._unused = [demuxer]
        # Opening a fragmented file reads the header of every fragment, so its demuxers are used again.
        self._spares = _Spares(_MOST_SPARE_DEMUXERS if boxes.has_fragments and data.seekable else 0)
        self._first_packet: PacketInfo | None = None  # where a spare goes back to
        self._metadata = Metadata(kind, track, tracks, **stream_fields(stream) | fields)

    @property
    def metadata(self) -> Metadata:
        return self._metadata

    def edited(self, table: SampleTable) -> SampleTable | None:
        """The track's table with its edit list applied, if it agrees with FFmpeg's."""
        with contextlib.closing(self._fresh_demuxer()) as demuxer:
            first = next(demuxer.packets(self._index), None)
            return (
                as_demuxed(table, demuxer.container.streams[self._index], first)
                if isinstance(first, av.Packet)
                else None
            )

    def batches(self, start: Position | None, skims: bool, leads: bool) -> Batches:
        batches = self._batches(start and start.packet, leads)
        while True:
            try:
                batch = hearing_signals(batches.__next__)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            yield batch

    def _batches(self, start: PacketInfo | None, leads: bool) -> Batches:
        start = start or self._first_packet
        demuxer, packets = self._demuxer_at(start)
        try:
            if demuxer.scanner:
                demuxer.scanner.breaks(self.id)  # which tells it the stream
            scanner = (self._leading_scanner() if packets else None) or demuxer.scanner
            judged = self._judged(packets or demuxer.packets(self._index), scanner)
            if start and packets is None:
                whole = (packet for packet, _ in judged if not isinstance(packet, Exception))
                for _ in itertools.islice(whole, start.number):
                    pass

            splitter = PacketSplitter(start, scanner.negative_times if scanner else {})
            loan = self._spares.lend(demuxer, splitter)
            for batch in self._batched(judged, splitter):
                if leads and scanner and scanner.is_as_far_as(self._leading_scanner()):
                    self._scanners[self._start] = scanner, self.id
                if self._spares.most and not (start or self._first_packet) and len(batch):
                    self._first_packet = batch.packets[0]
                loan.is_at_rest = True
                yield batch
                loan.is_at_rest = False
            join = demuxer.join()
            cause = self._why_it_ends_early(demuxer, splitter, join)
            loan.is_at_rest = True
            if cause:
                end = join.end if join else self._data.size or splitter.offset
                yield UnitBatch.of((), [BitstreamError(cause, end)])
            return join.following if join else None
        except Exception:  # not `finally`: Python that runs as a pass is dropped would swallow a Ctrl-C
            demuxer.close()
            raise

    def close(self) -> None:
        """A running pass fails at its next read and closes its own demuxer, on its own thread."""
        self._spares = _Spares(0)
        with contextlib.suppress(IndexError):
            self._unused.pop().close()

    def _leading_scanner(self) -> Scanner | None:
        return self._scanners[self._start][0] if self._start in self._scanners else None

    def _demuxer_at(self, start: PacketInfo | None) -> tuple[Demuxer, Iterator[Any] | None]:
        """With the packets from `start` on, or else still at the beginning."""
        spare = self._spares.take() if start else None
        if start and (spare or start.number):
            demuxer = spare or self._fresh_demuxer()
            if packets := demuxer.seek(self._index, start):
                return demuxer, packets
            demuxer.close()
        return self._fresh_demuxer(), None

    def _judged(self, packets: Iterator[Any], scanner: Scanner | None) -> Iterator[tuple[Any, int | None]]:
        """Each packet with its loss, or with None if only its own flag can tell."""
        if scanner is None:
            return ((packet, None) for packet in packets)
        fastest = max(self.metadata.frame_rate or 0, self.metadata.opening_rate or 0)
        return with_losses(packets, scanner.breaks(self.id), float(1 / fastest) if fastest else 0)

    def _batched(
        self, packets: Iterator[tuple[Any, int | None]], splitter: PacketSplitter
    ) -> Iterator[UnitBatch]:
        """Batches start small, so that one picture is soon there. A pipe's packets are never held back."""
        units: list[Unit] = []
        faults: list[BitstreamError] = []
        count, most, nbytes = 0, 1, 0
        try:
            for packet, loss in packets:
                if isinstance(packet, av.FFmpegError | OSError):
                    splitter.note_gap(str(packet.strerror))
                    continue
                more = splitter.split(packet, loss)
                if splitter.faults:
                    yield UnitBatch.of(units, faults)
                    units, faults = [], splitter.take_faults()
                units += more
                count, nbytes = count + 1, nbytes + packet.size
                if count >= most or nbytes >= CHUNK_BYTES:
                    yield UnitBatch.of(units, faults)
                    units, faults, count, nbytes = [], [], 0, 0
                    most = min(2 * most, _MOST_PACKETS_A_BATCH) if self._data.seekable else 1
        except Error:
            yield UnitBatch.of(units, faults)
            raise
        yield UnitBatch.of(units, faults)
        yield UnitBatch.of((), splitter.take_faults())

    def _fresh_demuxer(self) -> Demuxer:
        try:
            return self._unused.pop()
        except IndexError:
            return Demuxer(self._data, self._kind)

    def _why_it_ends_early(self, demuxer: Demuxer, splitter: PacketSplitter, join: Join | None) -> str | None:
        """FFmpeg takes most truncations for a regular end."""
        if self._kind != "mp4":
            return CUT_SHORT if self._kind == "matroska" and matroska.is_cut_short(self._data) else None
        listed = demuxer.container.streams[self._index].index_entries
        if not self._data.seekable:
            return self._absurd_size or (CUT_SHORT if splitter.number < len(listed) else None)
        if self._absurd_size or (not join and is_cut_short(self._data)):
            return self._absurd_size or CUT_SHORT
        last = listed[len(listed) - 1] if len(listed) else None
        if last and last.size and splitter.number < len(listed) and splitter.offset != last.pos + last.size:
            return (
                f"{len(listed) - splitter.number} of the {len(listed)} samples that it lists cannot be found"
            )
        return None

    def _hevc_streams(self, container: Any) -> list[Any]:
        name = self._data.name
        videos = [
            s for s in container.streams.video if not s.disposition & av.stream.Disposition.attached_pic
        ]
        streams = [stream for stream in videos if codec_name(stream) == "HEVC"]
        if not videos:
            raise InputError(f"{name}: has no video track")
        if not streams:
            raise InputError(f"{name}: the video is not HEVC but {codec_name(videos[0])}")
        return streams


def _listed(demuxer: Demuxer, streams: list[Any], boxes: Mp4Header) -> tuple[TrackInfo, ...]:
    """Where no header counts the frames, the first packets show which track has only one."""
    sizes = [(stream.codec_context.width, stream.codec_context.height) for stream in streams]
    tracks = [
        boxes.tracks.get(stream.id) or TrackInfo(size=size if all(size) else None)
        for stream, size in zip(streams, sizes, strict=True)
    ]
    if len(tracks) > 1 and any(each.frames is None for each in tracks):
        counts = demuxer.peek(streams)
        tracks = [
            replace(each, kind="preview") if counts[stream.index] == 1 < max(counts.values()) else each
            for stream, each in zip(streams, tracks, strict=True)
        ]
    return numbered(tracks)
