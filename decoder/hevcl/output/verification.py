"""Checks a picture against its decoded picture hash SEI message (D.3.20)."""

import binascii
import hashlib
from collections.abc import Sequence

import numpy as np

from hevcl.engine.stream import DecodedPicture
from hevcl.errors import BitstreamError
from hevcl.plan.layout import Samples
from hevcl.syntax.active_sets import layout_of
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


class Verifier:
    """Give it every picture of a pass, with its detail, in decoding order: a mismatch is passed on."""

    def __init__(self) -> None:
        self._mismatches: dict[int, BitstreamError] = {}  # of the pictures that a later one may depend on

    def verify(
        self, picture: DecodedPicture, suffix_sei: Sequence[bytes]
    ) -> tuple[bool, BitstreamError | None]:
        """Whether it has a hash, and a mismatch here or in a picture that it depends on."""
        has_hash, mismatch = _compare_hashes(picture, suffix_sei)
        known, coded = self._mismatches, picture.detail.coded
        for source in picture.detail.sources:
            mismatch = known.get(source, mismatch)
        self._mismatches = {
            number: known[number] for number in coded.kept[: coded.kept_count] if number in known
        }
        if mismatch:
            self._mismatches[coded.number] = mismatch
        return has_hash, mismatch


def _compare_hashes(
    picture: DecodedPicture, suffix_sei: Sequence[bytes]
) -> tuple[bool, BitstreamError | None]:
    layout, sps = layout_of(picture.sps), picture.sps
    expected = next(filter(None, (picture_hash(unit, len(layout.planes)) for unit in suffix_sei)), None)
    if expected is None:
        return False, None
    for index, (plane, value) in enumerate(zip(layout.views(picture.samples), expected.values, strict=True)):
        if plane_hash(expected.kind, plane, sps.bit_depth_chroma if index else sps.bit_depth_luma) != value:
            cause = f"plane {('Y', 'Cb', 'Cr')[index]} does not match its {expected.kind} picture hash"
            return True, BitstreamError(cause, picture.detail.coded.offset)
    return True, None
