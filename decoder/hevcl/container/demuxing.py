"""Containers, with PyAV as the demuxer and nothing more."""

import contextlib
import itertools
from collections.abc import Generator, Iterator
from typing import Any

import av
import av.subtitles.stream  # or the first `av.open` does, in the caller's thread

from hevcl.container import matroska, mp4
from hevcl.container.annexb import CHUNK_BYTES
from hevcl.container.byte_input import ByteInput
from hevcl.container.clusters import Clusters
from hevcl.container.continuity import Continuity
from hevcl.container.cursor import Cursor
from hevcl.container.losses import with_losses
from hevcl.container.metadata import Metadata
from hevcl.container.packets import CONTAINERS, PacketSplitter, codec_name, container_name
from hevcl.container.sample_table import SampleTable, as_demuxed
from hevcl.container.stream_facts import stream_fields
from hevcl.container.units import PacketInfo, Unit, UnitBatch
from hevcl.container.watching import Watcher
from hevcl.errors import BitstreamError, Error, InputError, no_such
from hevcl.native.process import new_fork_gate

# A tag that is not UTF-8 must not stop a video. PyAV 19 sees to that itself, and dropped the option.
_LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
_OPTIONS = {
    # Neither list names anything, so FFmpeg opens no other file, and no decoder to probe frames.
    "protocol_whitelist": "none",
    "codec_whitelist": "none",
    "format_whitelist": ",".join(CONTAINERS),
    # Making up missing timestamps would read ahead without bound.
    "fflags": "-genpts",
}
# FFmpeg would hold a live stream back for seconds to study it.
_PIPE_OPTIONS = {"analyzeduration": "500000"}
_MAX_ERRORS_IN_A_ROW = 64
_MOST_PACKETS_A_BATCH = 16
_TS_RUN_UP_BYTES = 2 << 20
_WATCHERS: dict[str | None, type[Watcher]] = {"mpegts": Continuity, "matroska": Clusters}


class _Demuxer:
    """One open container, at its own place in the input. Without a `kind`, FFmpeg tells it."""

    def __init__(self, data: ByteInput, kind: str | None) -> None:
        self.watcher = _WATCHERS[kind]() if kind in _WATCHERS else None
        self._cursor = Cursor(data, self.watcher)
        self._kind = kind
        self._in_ffmpeg = new_fork_gate()  # for the names in a transport stream, it takes iconv's lock
        file: Any = self._cursor
        options = _OPTIONS if data.seekable else _OPTIONS | _PIPE_OPTIONS
        try:
            with self._in_ffmpeg:
                self.container = av.open(file, "r", kind, container_options=options, **_LENIENT_TAGS)
        except av.FFmpegError as error:
            self._cursor.check()
            raise InputError(
                f"{data.name}: the {kind} header or index is missing or damaged ({error.strerror})"
            ) from error
        self._cursor.check()

    def packets(self, index: int) -> Iterator[Any]:
        """A stream's packets, and in between the errors that reading went on after."""
        stream = self.container.streams[index]
        errors = 0
        while errors < _MAX_ERRORS_IN_A_ROW:
            try:
                demuxed = self.container.demux(stream)
                while (packet := self._next(demuxed)) is not None:
                    self._cursor.check()
                    if packet.size:
                        errors = 0
                        yield packet
                self._cursor.check()
                return
            except IndexError:
                # After the last packet, PyAV may try to flush a stream that appeared in mid-file.
                self._cursor.check()
                return
            except av.FFmpegError as error:
                self._cursor.check()
                if not errors:
                    yield error
                errors += 1

    def _next(self, demuxed: Iterator[Any]) -> Any:
        with self._in_ffmpeg:
            return next(demuxed, None)

    def seek(self, index: int, target: PacketInfo) -> Iterator[Any] | None:
        """The packets from `target` on, or None unless the seek provably finds it."""
        # In the other formats, what follows a seek can differ even when the first packet is right.
        if target.pos is None or self._kind not in ("mp4", "matroska", "mpegts"):
            return None
        if self._kind == "mpegts":
            # It has no index, and its timestamps may jump. Where pictures straddle PES packets,
            # the parser needs a run-up to cut them as before.
            places = [target.pos, max(target.pos - _TS_RUN_UP_BYTES, 0)]
            how: dict[str, Any] = {"unsupported_byte_offset": True}
        else:
            time = target.pts if self._kind == "matroska" else target.dts
            places = [] if time is None else [time]
            how = {"stream": self.container.streams[index]}
        for place in places:
            with contextlib.suppress(av.FFmpegError):
                with self._in_ffmpeg:
                    self.container.seek(place, **how)
                if packets := self._read_up_to(index, target):
                    return packets
            self._cursor.check()
        return None

    def _read_up_to(self, index: int, target: PacketInfo) -> Iterator[Any] | None:
        packets = self.packets(index)
        for packet in packets:
            if isinstance(packet, av.FFmpegError):
                break
            # An edit list can show one sample twice, so its place alone does not identify it.
            found = (packet.pos, packet.size, packet.pts, packet.is_discard)
            if found == (target.pos, target.size, target.pts, target.discard):
                if self._kind == "mp4" and packet.dts != target.dts:
                    break
                return itertools.chain([packet], packets)
            if (packet.pos or 0) > (target.pos or 0):
                break
        return None

    def close(self) -> None:
        with contextlib.suppress(av.FFmpegError):
            self.container.close()


def probe(data: ByteInput) -> str | None:
    """The name of the container that FFmpeg finds, if it is one that may be used."""
    try:
        demuxer = _Demuxer(data, None)
    except InputError as error:
        if isinstance(error.__cause__, av.FFmpegError):
            return None
        raise
    with contextlib.closing(demuxer):
        return next(map(container_name, demuxer.container.streams), None)


class ContainerTrack:
    """One HEVC track of a container. Each pass over it has a demuxer of its own."""

    table = None

    def __init__(self, data: ByteInput, kind: str, track: int, boxes: mp4.Mp4Header) -> None:
        self._data = data
        self._kind = kind
        # This reads the head of a pipe, so it comes before FFmpeg consumes it.
        entries = matroska.read_tracks(data) if kind == "matroska" else []
        data.stop_keeping()

        demuxer = _Demuxer(data, kind)
        try:
            streams = self._hevc_streams(demuxer.container, track)
        except InputError:
            demuxer.close()
            raise
        stream = streams[track]
        fields = entries[track] if len(entries) == len(streams) else boxes.fields.get(stream.id, {})
        self._index, self.id = stream.index, stream.id
        self._unused = [demuxer]
        self.watcher: Watcher | None = None  # of the pass that leads
        self.looks = self.metadata = Metadata(kind, track, len(streams), **stream_fields(stream) | fields)

    def edited(self, table: SampleTable) -> SampleTable | None:
        """The track's table with its edit list applied, if it agrees with FFmpeg's."""
        with contextlib.closing(self._fresh_demuxer()) as demuxer:
            first = next(demuxer.packets(self._index), None)
            return (
                as_demuxed(table, demuxer.container.streams[self._index], first)
                if isinstance(first, av.Packet)
                else None
            )

    def batches(self, start: PacketInfo | None, skims: bool, leads: bool) -> Generator[UnitBatch, None, None]:
        demuxer, skipped = self._fresh_demuxer(), start.number if start else 0
        try:
            packets = demuxer.seek(self._index, start) if start and skipped else None
            if packets is None and skipped:
                demuxer.close()
                demuxer = self._fresh_demuxer()
            watcher = (self.watcher if packets else None) or demuxer.watcher
            judged = self._judged(packets or demuxer.packets(self._index), watcher)
            if packets is None:
                whole = (packet for packet, _ in judged if not isinstance(packet, Exception))
                for _ in itertools.islice(whole, skipped):
                    pass

            splitter = PacketSplitter(start, watcher.negative_times if watcher else {})
            for batch in self._batched(judged, splitter):
                if leads and watcher and watcher.is_as_far_as(self.watcher):
                    self.watcher = watcher
                yield batch
            if self._is_cut_short(demuxer, splitter.number):
                fault = BitstreamError("the file is cut short", self._data.size or splitter.offset)
                yield UnitBatch.of((), [fault])
        finally:
            demuxer.close()

    def close(self) -> None:
        """A running pass fails at its next read and closes its own demuxer, on its own thread."""
        with contextlib.suppress(IndexError):
            self._unused.pop().close()

    def _judged(self, packets: Iterator[Any], watcher: Watcher | None) -> Iterator[tuple[Any, int | None]]:
        """Each packet with its loss, or with None if only its own flag can tell."""
        if watcher is None:
            return ((packet, None) for packet in packets)
        fastest = max(self.metadata.frame_rate or 0, self.metadata.opening_rate or 0)
        return with_losses(packets, watcher.breaks(self.id), float(1 / fastest) if fastest else 0)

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

    def _fresh_demuxer(self) -> _Demuxer:
        try:
            return self._unused.pop()
        except IndexError:
            return _Demuxer(self._data, self._kind)

    def _is_cut_short(self, demuxer: _Demuxer, packets_read: int) -> bool:
        """FFmpeg takes most truncations for a regular end."""
        if self._kind == "mp4":
            listed = len(demuxer.container.streams[self._index].index_entries)
            return mp4.is_cut_short(self._data) if self._data.seekable else packets_read < listed
        return self._kind == "matroska" and matroska.is_cut_short(self._data)

    def _hevc_streams(self, container: Any, track: int) -> list[Any]:
        name = self._data.name
        videos = [
            s for s in container.streams.video if not s.disposition & av.stream.Disposition.attached_pic
        ]
        streams = [stream for stream in videos if codec_name(stream) == "HEVC"]
        if not videos:
            raise InputError(f"{name}: has no video track")
        if not streams:
            raise InputError(f"{name}: the video is not HEVC but {codec_name(videos[0])}")
        if track >= len(streams):
            raise InputError(f"{name}: {no_such('HEVC track', track, len(streams))}")
        return streams
