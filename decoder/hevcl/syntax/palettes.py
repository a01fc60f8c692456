"""The entries that a palette predictor starts with, as an SPS or a PPS gives them (7.3.2.2.3, 7.3.2.3.3)."""

from collections.abc import Sequence

from hevcl.syntax.bits import BitReader

# What every profile allows (A.3.7).
MOST_PALETTE_ENTRIES, MOST_PREDICTOR_ENTRIES = 63, 128

Entries = tuple[tuple[int, ...], ...]  # each has a value for luma, and unless it is monochrome for Cb and Cr


def predictor_initializers(reader: BitReader, name: str, count: int, depths: Sequence[int]) -> Entries:
    return tuple(zip(*([reader.u(name, depth) for _ in range(count)] for depth in depths), strict=True))
