"""A plan's prediction blocks."""

import numpy as np

from hevcl.plan import records as p
from hevcl.study.kernels.random_plans.blocks import Block
from hevcl.study.kernels.random_plans.dice import Dice

# Each partition's x, y, width and height, in quarters of the coding unit.
_WHOLE = [(0, 0, 4, 4)]
_HALVES = [[(0, 0, 4, 2), (0, 2, 4, 2)], [(0, 0, 2, 4), (2, 0, 2, 4)]]
_QUARTERS = [(0, 0, 2, 2), (2, 0, 2, 2), (0, 2, 2, 2), (2, 2, 2, 2)]
_ASYMMETRIC = [[(0, 0, 4, n), (0, n, 4, 4 - n)] for n in (1, 3)]
_ASYMMETRIC += [[(0, 0, n, 4), (n, 0, 4 - n, 4)] for n in (1, 3)]


class Predictions:
    def __init__(self, dice: Dice) -> None:
        self.blocks: list[Block] = []
        self._dice, self._slots, self._vectors = dice, [0, -1], [[0, 0], [0, 0]]

    def add_unit(self, x: int, y: int, log2_size: int, slice_index: int, lists: list[list[int]]) -> int:
        """Returns how many blocks the coding unit has. `lists` holds the slice's slots."""
        shapes = [_WHOLE, _WHOLE, *_HALVES, *([_QUARTERS, *_ASYMMETRIC] if log2_size > 3 else [])]
        partition, quarter = self._dice.deal(("partition", log2_size), shapes), 1 << (log2_size - 2)
        for left, top, width, height in (quarter * np.array(partition)).tolist():
            slots, vectors = self._slots, self._vectors = self._next_motion(may_use_both=width + height > 12)
            packed = [(v[1] << 16 | v[0] & 0xFFFF) * (s >= 0) for s, v in zip(slots, vectors, strict=True)]
            indices = [own.index(s) if s >= 0 else -1 for s, own in zip(slots, lists, strict=True)]
            self.blocks.append(
                {"x": x + left, "y": y + top, "width": width, "height": height, "cu_log2": log2_size}
                | {"slot": slots, "mv": packed, "ref_idx": indices, "slice": slice_index}
            )
        return len(partition)

    def _next_motion(self, may_use_both: bool) -> tuple[list[int], list[list[int]]]:
        """Often close to the block before, where boundary strengths are hardest to derive."""
        dice, slots = self._dice, list(self._slots)
        if dice.chance(0.4):
            nudges = dice.arrays.choice([0, 0, 0, 0, 3, -3, 4, -4], (2, 2))
            vectors = np.clip(nudges + self._vectors, -32768, 32767).tolist()
            if dice.chance(0.4):
                slots, vectors = slots[::-1], vectors[::-1]
            if dice.chance(0.2):
                slots[1] = dice.randrange(p.REFERENCE_SLOTS)
        else:
            slots = [dice.randrange(p.REFERENCE_SLOTS) for _ in range(2)]
            vectors = [self._vector(), self._vector()]
            if dice.chance(0.25):
                slots[1], vectors[1] = slots[0], dice.choice(vectors)
        if min(slots) >= 0 and (not may_use_both or dice.chance(0.35)):
            slots[dice.randrange(2)] = -1
        return slots, vectors

    def _vector(self) -> list[int]:
        reach = self._dice.choice([40, 40, 40, 400, 32768])
        x, y = (self._dice.extreme(-reach, reach - 1) for _ in "xy")
        if reach == 32768:
            return [x, y]
        fractions = self._dice.deal("fractions", [0] * 12 + [*range(64)])
        return [x & -8 | fractions & 7, y & -8 | fractions >> 3]
