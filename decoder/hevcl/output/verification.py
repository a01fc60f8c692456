"""Checks a picture against its decoded picture hash SEI message (D.3.20)."""

import binascii
import hashlib
from collections.abc import Iterable

import numpy as np

from hevcl.errors import BitstreamError
from hevcl.plan.layout import Samples
from hevcl.sequence.picture import Picture
from hevcl.syntax.sei import picture_hash

# The standard starts from 0xFFFF and appends 16 zero bits; this start value comes to the same.
_CRC_START = 0x1D0F


def plane_hash(kind: str, plane: Samples, bit_depth: int) -> bytes:
    data = np.ascontiguousarray(plane, "<u2" if bit_depth > 8 else "u1")
    if kind == "md5":
        return hashlib.md5(data.data, usedforsecurity=False).digest()
    if kind == "crc":
        return binascii.crc_hqx(data.data, _CRC_START).to_bytes(2, "big")
    y, x = (((axis & 0xFF) ^ (axis >> 8)).astype(np.uint8) for axis in np.ogrid[: len(data), : data.shape[1]])
    masked = data.view(np.uint8).reshape(*data.shape, -1) ^ (y ^ x)[..., None]
    return int(masked.sum(dtype=np.uint32)).to_bytes(4, "big")


def verify(picture: Picture, sources: Iterable[Picture | None]) -> None:
    """Mark the picture corrupt if its hash differs, or that of a source, which is verified already."""
    _compare_hashes(picture)
    for source in sources:
        if source and source.hash_fault:
            picture.hash_fault = source.hash_fault
    picture.corrupt |= picture.hash_fault is not None


def _compare_hashes(picture: Picture) -> None:
    layout, sps = picture.layout, picture.header.sps
    expected = next(
        filter(None, (picture_hash(unit, len(layout.planes)) for unit in picture.suffix_sei)), None
    )
    if expected is None or picture.on_host is None:
        return
    picture.verified = True
    for index, (plane, value) in enumerate(zip(layout.views(picture.on_host), expected.values, strict=True)):
        if plane_hash(expected.kind, plane, sps.bit_depth_chroma if index else sps.bit_depth_luma) != value:
            cause = f"plane {('Y', 'Cb', 'Cr')[index]} does not match its {expected.kind} picture hash"
            picture.verified, picture.hash_fault = False, BitstreamError(cause, picture.offset)
            return
