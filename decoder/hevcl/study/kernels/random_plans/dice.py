"""All the chance that goes into one plan."""

import random
from collections.abc import Hashable, Sequence
from typing import Any, TypeVar

import numpy as np

_Card = TypeVar("_Card")


class Dice(random.Random):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.arrays = np.random.default_rng(seed)
        self._decks: dict[Hashable, list[Any]] = {}

    def chance(self, share: float) -> bool:
        return self.random() < share

    def deal(self, name: Hashable, cards: Sequence[_Card]) -> _Card:
        """Like a random choice, but every card comes up before any comes again."""
        deck = self._decks.setdefault(name, [])
        if not deck:
            deck += self.sample(cards, len(cards))
        return deck.pop()

    def extreme(self, low: int, high: int) -> int:
        return self.choice([low, high, *(self.randint(low, high) for _ in range(3))])
