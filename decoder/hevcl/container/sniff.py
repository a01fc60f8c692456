"""Tells the formats that hevcl reads itself from an input's first bytes, and names what is no HEVC."""

import re

from hevcl.container.byte_input import ByteInput
from hevcl.errors import InputError
from hevcl.native.uninterrupted import load

# Enough for a few pictures of a stream that starts in the middle of one.
_PROBE_BYTES = 8 << 20
_TS_PROBE_BYTES = 2048

# These must be known before libavformat opens them, as hevcl reads their headers too. It tells all others.
_CONTAINERS = {
    "mp4": rb"....(ftyp|styp|moov|moof|mdat|free|skip|wide|pnot|sidx)",
    "matroska": rb"\x1a\x45\xdf\xa3",
    "jpeg": rb"\xff\xd8\xff[\xc0-\xc4\xdb\xe0-\xef\xfe]",  # a clip may follow it
}
_FOREIGN = {
    "a playlist, which is not followed": rb"(\xef\xbb\xbf)?(#EXTM3U|ffconcat )",
    "a PNG picture": rb"\x89PNG",
    "a GIF picture": rb"GIF8[79]a",
    "a WebP picture": rb"RIFF....WEBP",
    "WAV audio": rb"RIFF....WAVE",
    "an Ogg file": rb"OggS",
    "a ZIP archive": rb"PK\x03\x04",
    "Y4M raw video": rb"YUV4MPEG2",
    "AV1 video": rb"\x12\0\x0a",
}
_OTHER_CODECS = {
    "H.264": rb"\0\0\x01[\x27\x47\x67][\x2c\x42\x4d\x53\x56\x58\x64\x6e\x76\x7a\x80\xf4]",
    "H.266 (VVC)": rb"\0\0\x01\0\x79.{4,2000}?\0\0\x01\0\x81",
    "MPEG-1 or MPEG-2": rb"\A\0+\0\x01\xb3",
    "MPEG-4 Part 2": rb"\A\0+\0\x01\xb0",
}
_VPS = rb"\0\0\x01\x40\x01..\xff\xff"
_OPENS_AS_HEVC = re.compile(rb"\0{2,}\x01(\x40\x01..\xff\xff|[\x42\x46\x4e]\x01)", re.DOTALL)
_PARAMETER_SETS = re.compile(_VPS + rb"|\0\0\x01\x42\x01.{12,2000}?\0\0\x01\x44\x01", re.DOTALL)
_NAL_HEADER = re.compile(rb"\0\0\x01(..)", re.DOTALL)
_NAL_TYPES = {*range(10), *range(16, 22), *range(32, 41), 62, 63}


def sniff(data: ByteInput) -> str:
    """Return "annexb" or a container's name. Reads no more than it must, as a pipe may be live."""
    head = data.read_fully(0, 16)
    if not head:
        raise InputError(f"{data.name}: the input is empty")
    for name, magic in _CONTAINERS.items():
        if re.match(magic, head, re.DOTALL):
            return name
    if _OPENS_AS_HEVC.match(head):
        return "annexb"
    for name, magic in _FOREIGN.items():
        if re.match(magic, head, re.DOTALL):
            raise InputError(f"{data.name}: is not HEVC but {name}")

    size = _TS_PROBE_BYTES
    head = data.read_fully(0, size)
    if _is_transport_stream(head):
        return "mpegts"
    if container := load("hevcl.container.demux.demuxer").probe(data):
        return str(container)
    while True:
        if _PARAMETER_SETS.search(head):
            # A transport stream with a damaged head shows its parameter sets too.
            return "mpegts" if _is_transport_stream(head[-_TS_PROBE_BYTES:]) else "annexb"
        if len(head) < size or size >= _PROBE_BYTES:
            break
        size *= 2
        head = data.read_fully(0, size)
    if _is_transport_stream(head[-_TS_PROBE_BYTES:]):
        return "mpegts"
    if _has_hevc_headers(head):
        return "annexb"
    for name, magic in _OTHER_CODECS.items():
        if re.search(magic, head, re.DOTALL):
            raise InputError(f"{data.name}: is not HEVC but {name} video")
    raise InputError(f"{data.name}: is neither an HEVC stream nor a known container")


def _is_transport_stream(head: bytes) -> bool:
    """Look for the sync byte at each packet size in use. A capture may start within a packet."""
    for stride in (188, 192, 204):
        for start in range(stride):
            syncs = head[start::stride]
            if len(syncs) >= 3 and not syncs.strip(b"G") and head[start + 1] != ord("G"):
                return True
    return False


def _has_hevc_headers(head: bytes) -> bool:
    """Without parameter sets, nearly all start codes must lead to a base-layer NAL unit header."""
    headers = _NAL_HEADER.findall(head, 0, 1 << 20) or _NAL_HEADER.findall(head)
    good = sum(first % 2 == 0 and first >> 1 in _NAL_TYPES and 1 <= second <= 7 for first, second in headers)
    needed = 1 if re.match(rb"\0{2,}\x01", head) else 3
    return good >= max(needed, 0.9 * len(headers))
