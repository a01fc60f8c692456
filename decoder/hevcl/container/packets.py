"""PyAV packets to NAL units."""

from typing import TYPE_CHECKING, Any

from hevcl.container.annexb import START_CODE, split_whole
from hevcl.container.hvcc import is_hvcc, parse_hvcc
from hevcl.container.units import PacketInfo, Unit, check_size
from hevcl.errors import BitstreamError, InputError, UnsupportedError

if TYPE_CHECKING:
    import av

_CODEC_NAMES = {"h264": "H.264", "vvc": "H.266 (VVC)", "mpeg2video": "MPEG-2", "mpeg4": "MPEG-4 Part 2"}


def codec_name(stream: Any) -> str:
    """The usual name of a PyAV stream's codec."""
    if stream.codec_context is None:
        return "an unknown codec"
    name = stream.codec_context.codec.canonical_name
    return _CODEC_NAMES.get(name, name.upper())


class PacketSplitter:
    """Splits the packets of one track, length-prefixed or Annex B. Damage is appended to `faults`.

    `resume` describes the first packet to come, as an earlier pass saw it.
    """

    def __init__(self, resume: PacketInfo | None = None) -> None:
        self.faults: list[BitstreamError] = []
        self.number = resume.number if resume else 0  # Of the next packet.
        self.offset = 0  # Where the last packet ended.
        self._resume = resume
        self._extradata: bytes | None = None
        self._length_size: int | None = None

    def split(self, packet: "av.Packet[Any]") -> list[Unit]:
        """Return the packet's units, after the parameter sets of the extradata if that is new."""
        if not packet.size:
            return []
        info = self._resume or self._describe(packet)
        offset = self.offset if info.pos is None else info.pos
        self._resume = None
        self.number += 1
        self.offset = offset + packet.size
        if packet.has_sidedata("encryption_info"):
            raise UnsupportedError("the video is encrypted")
        # Before the copy, so that a refusal stays cheap. No level allows a picture of this size either.
        check_size(packet.size, offset)
        data = bytes(packet)

        units = []
        if info.extradata != self._extradata:
            units = self._configure(info, offset)
        known_faults = len(self.faults)
        if self._is_byte_stream(data):
            units += _split_byte_stream(data, offset, info)
        else:
            units += self._split_lengths(data, offset, info)
        if packet.is_corrupt and len(self.faults) == known_faults:
            self.faults.append(BitstreamError("the container lost data of a packet", offset))
        return units

    def take_faults(self) -> list[BitstreamError]:
        faults, self.faults = self.faults, []
        return faults

    def _describe(self, packet: "av.Packet[Any]") -> PacketInfo:
        extradata = self._extradata
        if extradata is None:
            extradata = _stream_extradata(packet.stream)
        if packet.has_sidedata("new_extradata"):
            extradata = bytes(packet.get_sidedata("new_extradata"))
        pts = packet.pts
        base = None if pts is None else packet.time_base
        return PacketInfo(
            pts_seconds=pts * base.numerator / base.denominator if pts is not None and base else None,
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
        if is_hvcc(info.extradata):
            self._length_size, bodies, complete = parse_hvcc(info.extradata)
            stream = b"".join(START_CODE + body for body in bodies)
        else:
            self._length_size, stream, complete = None, info.extradata, True
        if not info.extradata_is_new:
            return []
        if not complete:
            self.faults.append(BitstreamError("the container's hvcC record is cut short", offset))
        return [Unit(unit.data, offset, info) for unit in _split_byte_stream(stream, 0, info)]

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
        return units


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
