"""A plan's transform blocks and their coefficients."""

import numpy as np

from hevcl.plan import records as p
from hevcl.study.kernels.random_plans.blocks import Block, Square, Unit
from hevcl.study.kernels.random_plans.dice import Dice


class Transforms:
    def __init__(self, dice: Dice, depths: list[int], extended_precision: bool, calm: bool) -> None:
        self.blocks: list[Block] = []
        self.coefficients: list[int] = []
        self.samples = 0  # of all residuals so far
        self._dice, self._depths, self._is_extended, self._calm = dice, depths, extended_precision, calm

    def add_random(self, unit: Unit, square: Square) -> None:
        dice, size = self._dice, 1 << square.log2_size
        kind = p.DST if unit.intra and square.plane == 0 and size == 4 else p.DCT
        kind = p.BYPASS if unit.bypass else p.SKIP if dice.chance(0.25) else kind
        flags = p.OF_INTRA * unit.intra
        if not (kind == p.SKIP and size > 4):
            flags |= p.SCALED * dice.chance(0.5)
        if kind >= p.SKIP:
            flags |= p.ROTATED * (unit.intra and size == 4 and dice.chance(0.5))
            flags |= dice.choice([0, p.RDPCM_ACROSS, p.RDPCM_DOWN])
        inside = np.arange(dice.extreme(1, size))[:, None] * size + np.arange(dice.extreme(1, size))
        places = dice.arrays.permutation(inside.ravel())[: dice.extreme(1, inside.size)]
        if dice.deal(("dense", kind, size), [True] + [False] * 5) and not self._calm:
            places = dice.arrays.permutation(size * size)
        self.add(square, kind, flags, places, *self._levels_and_qp(self._depths[square.plane], len(places)))

    def _levels_and_qp(self, depth: int, count: int) -> tuple[np.ndarray, int]:
        dice, limit = self._dice, 1 << (max(15, depth + 6) if self._is_extended else 15)
        style = 0 if self._calm else dice.randrange(6)
        qp = dice.extreme(0, 3 + 6 * depth)
        if style < 3:  # mild, as clipping would hide a wrong sum
            levels = dice.arrays.choice([-3, -2, -1, 1, 2, 3], count)
            return levels, dice.randint(0, 6 * depth - (44 if self._calm else 18))
        if style == 3:
            return dice.arrays.integers(-limit, limit, count) >> dice.randrange(14) | 1, qp
        if style == 4:
            return dice.arrays.choice([-limit, limit - 1], count), qp
        return np.full(count, dice.choice([-limit, limit - 1])), qp  # all of one sign, for the largest sums

    def add(
        self, square: Square, kind: int, flags: int, places: np.ndarray, levels: np.ndarray, qp: int = 0
    ) -> None:
        rows, columns = divmod(places, 1 << square.log2_size)
        self.blocks.append(
            square._asdict()
            | {"kind": kind, "flags": flags, "qp": qp, "residual": self.samples}
            | {"first_coefficient": len(self.coefficients), "coefficient_count": len(places)}
            | {"last_x": columns.max(initial=0), "last_y": rows.max(initial=0)}
        )
        self.coefficients += (levels << p.POSITION_BITS | rows << 5 | columns).tolist()
        self.samples += 1 << 2 * square.log2_size
