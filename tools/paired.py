"""Sums up the losses that pairs of runs show."""

import math
import statistics
from collections.abc import Sequence


def summary(losses: Sequence[float]) -> str:
    """The median, and the ranks that hold the true one with about 95% confidence."""
    ordered = sorted(losses)
    rank = max(math.floor(len(ordered) / 2 - 0.98 * math.sqrt(len(ordered)) - 0.5), 0)
    return f"{statistics.median(ordered):.1%} ({ordered[rank]:.1%} to {ordered[-1 - rank]:.1%})"
