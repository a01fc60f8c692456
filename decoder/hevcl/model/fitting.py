"""Prices from measured times."""

import itertools

import numpy as np

from hevcl.model.forecast import ByPicture

_DIGITS = 4


def fit_prices(counts: dict[str, ByPicture], ns: ByPicture) -> dict[str, float]:
    """Least squares, with no price below zero. The prices add up to the time that was measured."""
    if not ns.any():
        return {}
    table = np.column_stack(list(counts.values()))
    # A long picture varies by more. Its own time is no weight, as that would favour those that ran fast.
    expected = table @ _not_negative(table, ns)
    weights = 1 / np.sqrt(expected + ns.mean() / 20)
    prices = _not_negative(table * weights[:, None], ns * weights)
    prices *= ns.sum() / max((table @ prices).sum(), 1)
    return {name: float(f"{each:.{_DIGITS}g}") for name, each in zip(counts, prices, strict=True) if each}


def _not_negative(table: np.ndarray, ns: ByPicture) -> np.ndarray:
    """The counts are so few that every choice of them can be tried."""
    scales, tries = np.maximum(np.linalg.norm(table, axis=0), 1e-30), []
    for chosen in map(np.array, itertools.product((False, True), repeat=table.shape[1])):
        prices = np.zeros(len(chosen))
        prices[chosen] = np.linalg.lstsq((table / scales)[:, chosen], ns)[0] / scales[chosen]
        if prices.min() >= 0:
            tries.append(prices)
    return min(tries, key=lambda prices: float(np.linalg.norm(table @ prices - ns)))
