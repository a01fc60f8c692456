"""Containers, with PyAV as the demuxer and nothing more."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import av
import av.subtitles.stream  # or the first `av.open` does, in the caller's thread

from hevcl.container.byte_input import ByteInput
from hevcl.container.demux.clusters import Clusters
from hevcl.container.demux.continuity import Continuity
from hevcl.container.demux.cursor import Cursor
from hevcl.container.demux.fragments import Fragments
from hevcl.container.demux.scanning import Join, Scanner
from hevcl.container.demux.signals import hearing_signals
from hevcl.container.packets import CONTAINERS, container_name
from hevcl.container.units import PacketInfo
from hevcl.errors import InputError
from hevcl.native.process import new_fork_gate
from hevcl.native.weak import OnDrop

# A tag that is not UTF-8 must not stop a video. PyAV 19 sees to that itself, and dropped the option.
_LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
_OPTIONS = {
    # Neither list names anything, so FFmpeg opens no other file, and no decoder to probe frames.
    "protocol_whitelist": "none",
    "codec_whitelist": "none",
    "format_whitelist": ",".join(CONTAINERS),
    # Making up missing timestamps would read ahead without bound.
    "fflags": "-genpts",
    # The end of a transport stream may be another recording, whose tables would redefine the streams.
    "skip_estimate_duration_from_pts": "1",
}
# FFmpeg would hold a live stream back for seconds to study it.
_PIPE_OPTIONS = {"analyzeduration": "500000"}
_MAX_ERRORS_IN_A_ROW = 64
_PEEKED_PACKETS = 32
_TS_RUN_UP_BYTES = 2 << 20
_SCANNERS: dict[str | None, type[Scanner]] = {"mpegts": Continuity, "matroska": Clusters}


class Demuxer:
    """One open container, at its own place in the input. Without a `kind`, FFmpeg tells it."""

    def __init__(self, data: ByteInput, kind: str | None) -> None:
        self.scanner = _SCANNERS[kind]() if kind in _SCANNERS else None
        self._bounds = Fragments(data) if kind == "mp4" else self.scanner
        self._cursor = Cursor(data, self._bounds)
        self._peeked: list[Any] = []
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
        self._closer = OnDrop(self.container.close)
        self._cursor.check()

    def join(self) -> Join | None:
        return self._bounds.join() if self._bounds else None

    def peek(self, streams: list[Any]) -> Counter[int]:
        """How many of the first packets each stream has. They come again."""
        self._peeked = list(itertools.islice(self._demuxed(streams), _PEEKED_PACKETS))
        return Counter(each.stream_index for each in self._peeked if isinstance(each, av.Packet))

    def packets(self, index: int) -> Iterator[Any]:
        """A stream's packets, and in between the errors that reading went on after."""
        peeked, self._peeked = self._peeked, []
        own = [each for each in peeked if not isinstance(each, av.Packet) or each.stream_index == index]
        return itertools.chain(own, self._demuxed([self.container.streams[index]]))

    def _demuxed(self, streams: list[Any]) -> Iterator[Any]:
        errors = 0
        while errors < _MAX_ERRORS_IN_A_ROW:
            try:
                demuxed = self.container.demux(streams)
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
        self._peeked = []
        if self.scanner and self._kind == "mpegts":
            self.scanner.skip_to(target.pos)  # it must still see where the recording ends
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
        demuxer = hearing_signals(partial(Demuxer, data, None))
    except InputError as error:
        if isinstance(error.__cause__, av.FFmpegError):
            return None
        raise
    with contextlib.closing(demuxer):
        return next(map(container_name, demuxer.container.streams), None)
