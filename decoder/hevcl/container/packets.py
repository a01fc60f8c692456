"""PyAV packets to NAL units."""

from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from hevcl.container.annexb import START_CODE, split_whole
from hevcl.container.hvcc import is_hvcc, parse_hvcc
from hevcl.container.units import FOLLOWS_LOSS, IS_DAMAGED, IS_NEWS, PacketInfo, Unit, check_size
from hevcl.errors import BitstreamError, InputError, UnsupportedError

if TYPE_CHECKING:
    import av

_CODEC_NAMES = {"h264": "H.264", "vvc": "H.266 (VVC)", "mpeg2video": "MPEG-2", "mpeg4": "MPEG-4 Part 2"}
# The demuxers that may be used, as FFmpeg names them first, and as hevcl does. None opens other files.
CONTAINERS = {"mov": "mp4"}
CONTAINERS |= {
    name: name for name in ("matroska", "mpegts", "mpeg", "flv", "avi", "asf", "ivf", "nut", "dhav")
}
_STAMPS_DECODING_TIMES = ("avi", "asf")
_STATES_DURATIONS = ("mp4", "matroska")  # for the others, FFmpeg guesses them
_FLAGS_A_PACKET_EARLY = ("mpegts", "mpeg", "rtsp", "rtp", "sdp")  # FFmpeg's parser cuts their packets


def container_name(stream: Any) -> str:
    """The name of the container of a PyAV stream."""
    name: str = stream.container.format.name.partition(",")[0] if stream else "hevc"
    return "annexb" if name == "hevc" else CONTAINERS.get(name, name)


def codec_name(stream: Any) -> str:
    """The usual name of a PyAV stream's codec."""
    if stream.codec_context is None:
        return "an unknown codec"
    name = stream.codec_context.codec.canonical_name
    return _CODEC_NAMES.get(name, name.upper())


class PacketSplitter:
    """Splits the packets of one track, length-prefixed or Annex B. Damage is appended to `faults`.

    `resume` describes the first packet to come, as an earlier pass saw it. `timestamps` has those that
    packets lack, by their position.
    """

    def __init__(self, resume: PacketInfo | None = None, timestamps: Mapping[int, int] = {}) -> None:
        self.faults: list[BitstreamError] = []
        self.number = resume.number if resume else 0  # Of the next packet.
        self.offset = 0  # Where the last packet ended.
        self._resume, self._timestamps = resume, timestamps
        self._extradata: bytes | None = None
        self._length_size: int | None = None
        self._stream: Any = None
        self._container = container_name(None)
        self._next_loss = 0
        self._last: PacketInfo | None = None

    def split(self, packet: "av.Packet[Any]", loss: int | None = None) -> list[Unit]:
        """Return the packet's units, after the parameter sets of the extradata if that is new.

        `loss` is for a caller who knows better than the packet's own flag.
        """
        if not packet.size:
            return []
        if packet.stream is not self._stream:
            self._stream, self._container = packet.stream, container_name(packet.stream)
        is_flagged = loss is None and packet.is_corrupt
        loss = self._next_loss | (IS_DAMAGED | IS_NEWS if is_flagged else loss or 0)
        info = self._resume or self._describe(packet, loss)
        offset = self.offset if info.pos is None else info.pos
        self._resume, self._last = None, info
        self.number += 1
        self.offset = offset + packet.size
        if packet.has_sidedata("encryption_info"):
            raise UnsupportedError("the video is encrypted")
        # Before the copy, so that a refusal stays cheap. No level allows a picture of this size either.
        check_size(packet.size, offset)
        units = self.units_of(bytes(packet), info, offset)
        if is_flagged and self._container in _FLAGS_A_PACKET_EARLY:
            self._next_loss |= IS_DAMAGED
        return units

    def units_of(self, data: bytes, info: PacketInfo, offset: int) -> list[Unit]:
        """Like `split`, for a packet that is described already."""
        units = []
        if info.extradata != self._extradata:
            units = self._configure(info, offset)
        known_faults = len(self.faults)
        if self._is_byte_stream(data):
            units += _split_byte_stream(data, offset, info)
        else:
            units += self._split_lengths(data, offset, info)
        if len(self.faults) > known_faults:
            info = info._replace(loss=info.loss | IS_DAMAGED)
            units = [unit._replace(packet=info) for unit in units]
        elif info.loss & IS_NEWS:
            where = "of" if info.loss & IS_DAMAGED else "before"
            self.faults.append(BitstreamError(f"the container lost data {where} a packet", offset))
        self._next_loss = (
            FOLLOWS_LOSS if info.loss & (IS_DAMAGED if units else IS_DAMAGED | FOLLOWS_LOSS) else 0
        )
        return units

    def note_gap(self, cause: str) -> None:
        """The demuxer has failed, and goes on elsewhere."""
        self.faults.append(BitstreamError(f"the container is damaged: {cause}", self.offset))
        self._next_loss |= FOLLOWS_LOSS

    def take_faults(self) -> list[BitstreamError]:
        faults, self.faults = self.faults, []
        return faults

    def _describe(self, packet: "av.Packet[Any]", loss: int) -> PacketInfo:
        extradata = self._extradata
        if extradata is None:
            extradata = _stream_extradata(packet.stream)
        if packet.has_sidedata("new_extradata"):
            extradata = bytes(packet.get_sidedata("new_extradata"))
        pts = packet.pts
        stamp = packet.dts if self._container in _STAMPS_DECODING_TIMES else pts
        if stamp is None:
            stamp = self._timestamps.get(packet.pos or 0)
        duration = packet.duration or 0 if self._container in _STATES_DURATIONS else 0
        base = None if stamp is None else packet.time_base
        return PacketInfo(
            pts_seconds=stamp * base.numerator / base.denominator if stamp is not None and base else None,
            duration_seconds=duration * base.numerator / base.denominator if base else 0,
            loss=loss,
            follows_edit=self._container == "mp4" and _starts_edit(packet, self._last),
            discard=packet.is_discard,
            keyframe=packet.is_keyframe,
            number=self.number,
            pos=packet.pos,
            pts=pts,
            dts=packet.dts,
            size=packet.size,
            extradata=extradata,
            extradata_is_new=extradata != self._extradata,
        )

    def _configure(self, info: PacketInfo, offset: int) -> list[Unit]:
        self._extradata = info.extradata
        self._length_size, sets, complete = _configuration(info.extradata)
        if not info.extradata_is_new:
            return []
        if not complete:
            self.faults.append(BitstreamError("the container's hvcC record is cut short", offset))
        return [Unit(data, offset, info) for data in sets]

    def _is_byte_stream(self, data: bytes) -> bool:
        """Muxers get this wrong both ways, so the bytes overrule the extradata where they are clear."""
        if self._length_size is None:
            return not _lengths_fit(data, 4) or data.startswith(b"\0\0\0\1")
        return data.startswith(b"\0\0\0\1") and not _lengths_fit(data, self._length_size)

    def _split_lengths(self, data: bytes, offset: int, info: PacketInfo) -> list[Unit]:
        prefix = self._length_size or 4
        units = []
        end = 0
        while end < len(data):
            start = end + prefix
            end = start + int.from_bytes(data[end:start])
            body = data[start:end].rstrip(b"\0")
            if end > len(data) and any(data[start - prefix :]):
                self.faults.append(BitstreamError("a NAL unit is longer than its packet", offset + start))
            if START_CODE in body:
                # Some encoders put several units, with their start codes, under one length.
                units += _split_byte_stream(START_CODE + body, offset + start - len(START_CODE), info)
            elif len(body) >= 2:
                units.append(Unit(body, offset + start, info))
        if not any(data):
            self.faults.append(BitstreamError("a packet holds only zeros", offset))
        return units


@lru_cache(maxsize=1)  # each tile of a photo brings it again
def _configuration(extradata: bytes) -> tuple[int | None, list[bytes], bool]:
    """The size of the lengths before NAL units, its own units, and whether it is complete."""
    length_size, bodies, complete = parse_hvcc(extradata) if is_hvcc(extradata) else (None, None, True)
    stream = extradata if bodies is None else b"".join(START_CODE + body for body in bodies)
    return length_size, [unit.data for unit in split_whole(stream, 0)], complete


def _starts_edit(packet: "av.Packet[Any]", last: PacketInfo | None) -> bool:
    """FFmpeg plays an edit from a key picture before it, so decoding times overlap, as in sloppy files."""
    if last is None or not packet.is_keyframe or packet.dts is None or last.dts is None:
        return False
    goes_elsewhere = last.discard or packet.is_discard or (packet.pos or 0) < (last.pos or 0)
    return packet.dts <= last.dts and goes_elsewhere


def _stream_extradata(stream: Any) -> bytes:
    if stream is None:
        return b""
    if (name := codec_name(stream)) != "HEVC":
        raise InputError(f"the packet is not HEVC but {name}")
    return stream.codec_context.extradata or b""


def _lengths_fit(data: bytes, prefix: int) -> bool:
    at = 0
    while at < len(data):
        at += prefix + int.from_bytes(data[at : at + prefix])
    return at == len(data)


def _split_byte_stream(data: bytes, offset: int, info: PacketInfo) -> list[Unit]:
    return [Unit(unit.data, unit.offset, info) for unit in split_whole(data, offset)]
