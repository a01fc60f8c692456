"""The filters of resizing: triangles as wide as the reduction, as in Pillow's and PyTorch's bilinear mode."""

import math
from functools import lru_cache

import numpy as np
import numpy.typing as npt

from hevcl.native.memory import round_up

FILTER_BITS = 14  # a filter's weights sum to this power of two
BLENDED_BITS, RESIZED_BITS = 15, 16  # of a sample after the vertical pass, and after both
VECTOR = 8  # the host takes so many taps and outputs at once, so both are padded with zeros


@lru_cache(maxsize=256)
def filters(
    start: int, length: int, count: int, shift: int, site: float
) -> tuple[int, npt.NDArray[np.int16]]:
    """From a span of luma positions to `count` samples: the taps, and for each its first source and weights.

    The plane has a sample for every `1 << shift` positions, the first centred at `site`. Only those that
    cover the span are read.
    """
    low, high = start >> shift, (start + length - 1 >> shift) + 1
    step = length / count / (1 << shift)
    centres, reach = (start - site) / (1 << shift) + (np.arange(count) + 0.5) * step, max(step, 1)
    taps = min(math.ceil(2 * reach), high - low)
    first = (np.floor(centres - reach).astype(int) + 1).clip(low, high - taps)
    distances = np.abs(first[:, None] + np.arange(taps) - centres.clip(low - 0.5, high - 0.5)[:, None])
    sums = np.maximum(reach - distances, 0).cumsum(1)
    table = np.zeros((round_up(count, VECTOR), 1 + round_up(taps, VECTOR)), np.int16)
    table[:, 0], table[:count, 0] = low, first
    # Rounding the running sum keeps the total, however many small weights there are.
    table[:count, 1 : 1 + taps] = np.diff(np.rint(sums * ((1 << FILTER_BITS) / sums[:, -1:])), prepend=0)
    return taps, table
