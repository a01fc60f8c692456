"""How sure it is that one setting is faster than another, from runs that took turns."""

import math
import statistics
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

# Timings are not quite normal, so this leaves room below the 5% of false leads that are promised.
CONFIDENCE = 0.96


class Ratio(NamedTuple):
    value: float
    low: float
    high: float

    @property
    def change(self) -> str:
        return f"{self.value - 1:+.0%}"

    @property
    def interval(self) -> str:
        return f"{self.low - 1:+.0%} to {self.high - 1:+.0%}" if self.high < math.inf else "-"

    @property
    def is_clear(self) -> bool:
        return not self.low <= 1 <= self.high


def paired_ratio(
    first: Sequence[float], second: Sequence[float], field: Sequence[Sequence[float]] = ()
) -> Ratio:
    """The geometric mean of first / second over the turns, with Student's interval.

    `field` has all settings, if the two were picked from those. The interval then holds for all their pairs
    at once (Bonferroni). The noise of the whole field stands in where that of the pair happens to be less.
    """
    differences = np.log(first) - np.log(second)
    table = field if len(field) > 2 else [first, second]
    variance, freedom = _noise(table)
    if not freedom:
        return _ratio(differences.mean(), math.inf)
    variance, risk = max(differences.var(ddof=1), variance), (1 - CONFIDENCE) / math.comb(len(table), 2)
    return _ratio(differences.mean(), _student(freedom, risk) * math.sqrt(variance / len(first)))


def surely_faster(first: Sequence[float], second: Sequence[float], field: Sequence[Sequence[float]]) -> bool:
    """Whether one of two settings of the field is surely the faster.

    Equal settings must not be told apart, nor the truly fastest ruled out.

    So the field's two ends must differ, by an interval that holds for all pairs at once. After that, each
    setting has only its rivals to be ruled out by, which takes less.
    """
    (variance, freedom), risk = _noise(field), 2 * (1 - CONFIDENCE) / (len(field) - 1)
    lead = math.log(statistics.geometric_mean(first) / statistics.geometric_mean(second))
    if not freedom or lead <= _student(freedom, risk) * math.sqrt(variance / len(first)):
        return False
    slowest, *_, fastest = sorted(field, key=statistics.geometric_mean)
    return paired_ratio(fastest, slowest, field).is_clear


def _noise(field: Sequence[Sequence[float]]) -> tuple[float, int]:
    """The variance of the logarithm of one turn's ratio of two settings, and its degrees of freedom."""
    table = np.log(field)
    residuals = table - table.mean(0) - table.mean(1, keepdims=True) + table.mean()
    freedom = (table.shape[0] - 1) * (table.shape[1] - 1)
    return float(2 * (residuals**2).sum() / max(freedom, 1)), freedom


def unpaired_ratio(first: Sequence[float], second: Sequence[float]) -> Ratio:
    """The ratio of the medians of runs made at different times.

    It cannot tell how much the machine changed between.
    """
    one, other = np.log(first), np.log(second)
    logarithm = math.log(statistics.median_low(first) / statistics.median_low(second))
    freedom = min(len(one), len(other)) - 1
    if not freedom:
        return _ratio(logarithm, math.inf)
    error = math.sqrt(one.var(ddof=1) / len(one) + other.var(ddof=1) / len(other))
    return _ratio(logarithm, _student(freedom, 1 - CONFIDENCE) * error)


def _ratio(logarithm: float, margin: float) -> Ratio:
    with np.errstate(over="ignore"):
        return Ratio(*np.exp([logarithm, logarithm - margin, logarithm + margin]).tolist())


@cache
def _student(freedom: int, risk: float) -> float:
    """The t that is exceeded, either way, with this chance.

    With t = sqrt(n) tan(a), a has density cos(a)^(n-1).
    """
    edges = np.linspace(0, math.pi / 2, 20_001)
    density = np.cos((edges[1:] + edges[:-1]) / 2) ** (freedom - 1)
    return math.sqrt(freedom) * math.tan(np.interp(1 - risk, density.cumsum() / density.sum(), edges[1:]))
