"""A plan's intra blocks, each with neighbours that are decoded before it."""

import numpy as np

from hevcl.plan import records as p
from hevcl.plan.layout import Layout
from hevcl.study.kernels.random_plans.blocks import Block, Square
from hevcl.study.kernels.random_plans.dice import Dice

# Left, corner, top and top right, as the borders of slices and tiles can leave them.
_BORDERS = [(0, 0, 1, 1), (1, 0, 0, 0), (1, 0, 1, 1), (1, 0, 0, 1), (0, 0, 0, 1), (0, 0, 0, 0)]


class Intras:
    def __init__(self, dice: Dice, layout: Layout) -> None:
        self.blocks: list[Block] = []
        # For each 4x4 samples of a plane: -1 until decoded, 0 if inter, else its generation from 1.
        self.waves = [np.full((plane.height // 4 + 16, plane.width // 4 + 16), -1) for plane in layout.planes]
        self._dice, self._smooths_chroma = dice, layout.format.chroma_format == 3

    def mark_decoded(self, square: Square, generation: int) -> None:
        column, row, units = square.x // 4, square.y // 4, 1 << (square.log2_size - 2)
        self.waves[square.plane][row : row + units, column : column + units] = generation

    def add(self, square: Square, mode: int, residual: int, bypass: bool = False) -> None:
        dice, (plane, x, y, log2_size) = self._dice, square
        waves, column, row, units = self.waves[plane], x // 4, y // 4, 1 << (log2_size - 2)
        has = dice.choice(_BORDERS) if dice.chance(0.25) else (1, 1, 1, 1)
        has = (0, 0, 0, 0) if mode == p.PCM else has

        def decoded(run: np.ndarray, exists: int) -> list[int]:
            return run[np.logical_and.accumulate(run >= 0)].tolist() if exists else []

        left = decoded(waves[row : row + 2 * units, column - 1], has[0] and x)
        corner = decoded(waves[row - 1, column - 1 : column], has[1] and x and y)
        top = decoded(waves[row - 1, column : column + units], has[2] and y)
        top_right = decoded(waves[row - 1, column + units : column + 2 * units], has[3] and y)
        if dice.chance(0.2):  # as at the picture's border
            left = left[: dice.randint(units, 2 * units)]
            top_right = top_right[: dice.randint(0, units)]
        generation = 1 + max([0, *left, *corner, *top, *top_right])
        self.mark_decoded(square, generation)

        flags = p.HAS_CORNER * bool(corner) | p.HAS_TOP * bool(top)
        if mode not in (p.DC, p.PCM) and log2_size > 2 and (plane == 0 or self._smooths_chroma):
            steep = min(abs(mode - 26), abs(mode - 10)) > (7, 1, 0)[log2_size - 3]
            flags |= p.SMOOTHED * (steep and dice.chance(0.85))
        flags |= p.EDGE_FILTERED * (plane == 0 and log2_size < 5 and (mode == p.DC or not bypass))
        self.blocks.append(
            square._asdict()
            | {"mode": mode, "flags": flags, "left": 4 * len(left), "top_right": 4 * len(top_right)}
            | {"residual": residual, "generation": generation}
        )
