"""The HEVCDecoderConfigurationRecord (ISO/IEC 14496-15, 8.3.3.1) of MP4 and Matroska."""

from typing import NamedTuple

_FIXED_BYTES, _FIXED_LAYERED_BYTES = 23, 6


class Configuration(NamedTuple):
    length_size: int
    units: list[bytes]
    complete: bool


def is_hvcc(extradata: bytes) -> bool:
    """Early muxers wrote version 0, so only a start code rules a record out."""
    return len(extradata) >= _FIXED_BYTES and not extradata.startswith((b"\0\0\1", b"\0\0\0\1"))


def with_layers(record: bytes, layered: bytes) -> bytes:
    """An hvcC record, with the arrays of an lhvC box after its own, as FFmpeg gives them."""
    if len(layered) < _FIXED_LAYERED_BYTES or record[22] + layered[5] > 255:
        return record
    return record[:22] + bytes([record[22] + layered[5]]) + record[23:] + layered[_FIXED_LAYERED_BYTES:]


def parse_hvcc(record: bytes) -> Configuration:
    """Keep the whole units of a record that is cut short. The other fields only repeat the SPS."""
    length_size = (record[21] & 3) + 1
    units: list[bytes] = []
    at = _FIXED_BYTES
    for _ in range(record[22]):
        count = int.from_bytes(record[at + 1 : at + 3])
        at += 3
        for _ in range(count):
            end = at + 2 + int.from_bytes(record[at : at + 2])
            if end > len(record):
                return Configuration(length_size, units, complete=False)
            units.append(record[at + 2 : end])
            at = end
    return Configuration(length_size, units, complete=at <= len(record))
