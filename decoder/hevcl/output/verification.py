"""Checks a picture against its decoded picture hash SEI message (D.3.20)."""

import binascii
import hashlib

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


def is_recovered(picture: DecodedPicture, sound_from: int) -> bool:
    """Whether a recovery point lies between the picture and damage that ends before picture `sound_from`."""
    return bool(sound_from <= picture.detail.coded.exact_from)


class Verifier:
    """Give it every picture of a pass, with its detail, in decoding order."""

    def __init__(self) -> None:
        # Of the pictures that a later one may depend on: the first picture past the mismatch, and the error.
        self._mismatches: dict[int, tuple[int, BitstreamError]] = {}

    def verify(self, picture: DecodedPicture) -> tuple[bool, BitstreamError | None]:
        """Whether it has a hash, and a mismatch: its own, or without a hash one that it inherits."""
        has_hash, own = compare_hashes(picture)
        known, coded = self._mismatches, picture.detail.coded
        found = [known[source] for source in picture.detail.sources if source in known]
        found = [mismatch for mismatch in found if not is_recovered(picture, mismatch[0])]
        mismatch = max(found, key=lambda mismatch: mismatch[0], default=None)
        if own:
            mismatch = coded.number + 1, mismatch[1] if mismatch else own
        elif has_hash:
            mismatch = None
        self._mismatches = {
            number: known[number] for number in coded.kept[: coded.kept_count] if number in known
        }
        if mismatch:
            self._mismatches[coded.number] = mismatch
        return has_hash, mismatch[1] if mismatch else None


def compare_hashes(picture: DecodedPicture) -> tuple[bool, BitstreamError | None]:
    """Whether it has a hash, and how it differs from that."""
    layout, sps, coded = layout_of(picture.sps), picture.sps, picture.detail.coded
    expected = picture_hash(bytes(coded.hash)[: coded.hash_size], len(layout.planes))
    if expected is None:
        return False, None
    for index, (plane, value) in enumerate(zip(layout.views(picture.samples), expected.values, strict=True)):
        if plane_hash(expected.kind, plane, sps.bit_depth_chroma if index else sps.bit_depth_luma) != value:
            cause = f"plane {('Y', 'Cb', 'Cr')[index]} does not match its {expected.kind} picture hash"
            return True, BitstreamError(cause, picture.detail.coded.offset)
    return True, None
