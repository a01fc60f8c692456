"""What slices and CTBs say: offsets, reference lists, weights and SAO."""

import numpy as np

from hevcl.native.records import Records
from hevcl.plan import records as p
from hevcl.study.kernels.random_plans.dice import Dice

SLICES = 4


def random_slices(dice: Dice, calm: bool) -> Records:
    slices = np.zeros(SLICES + 1, p.SLICE)
    for number, record in enumerate(slices[:-1]):
        record["beta_offset"], record["tc_offset"] = 2 * dice.extreme(-6, 6), 2 * dice.extreme(-6, 6)
        record["weights"] = 0 if calm else (0, 1, 0, 2)[number]
        record["reference_count"] = p.REFERENCE_SLOTS
        record["slots"] = [dice.arrays.permutation(p.REFERENCE_SLOTS) for _ in range(2)]
    return slices


def random_weights(dice: Dice, depths: list[int], count: int) -> Records:
    tables = np.zeros(count, p.WEIGHTS)
    for table in tables:
        table["log2_denominator"] = denominators = dice.extreme(0, 7), dice.extreme(0, 7)
        for which, index, plane in np.ndindex(2, 16, len(depths)):
            one, half = 1 << denominators[plane > 0], 1 << (depths[plane] - 1)
            wild = one + dice.extreme(-128, 127), dice.extreme(-half, half - 1)
            mild = one + dice.randint(-1, 1), dice.randint(-9, 9)
            table["weight_and_offset"][which, index, plane] = wild if dice.chance(0.5) else mild
    return tables


def set_sao(dice: Dice, depths: list[int], ctb: Records, address: int, columns: int, rows: int) -> None:
    for plane, depth in enumerate(depths):
        if plane < 2:
            kind = dice.choice([p.SAO_OFF, p.SAO_BAND, p.SAO_EDGE, p.SAO_EDGE])
            direction = dice.randrange(4)
        largest = ((1 << (min(depth, 10) - 5)) - 1) << max(depth - 10, 0)
        signs = [1, 1, -1, -1] if kind == p.SAO_EDGE else dice.arrays.choice([-1, 1], 4).tolist()
        ctb["sao_type"][plane] = kind
        if kind != p.SAO_OFF:
            ctb["sao_class"][plane] = direction if kind == p.SAO_EDGE else dice.extreme(0, 31)
            ctb["sao_offsets"][plane] = [sign * dice.extreme(0, largest) for sign in signs]
    (row, column), closed = divmod(address, columns), dice.choice([0, 0.4])
    for dy, dx in np.ndindex(3, 3):
        inside = 0 <= column + dx - 1 < columns and 0 <= row + dy - 1 < rows
        if inside and (dx == dy == 1 or not dice.chance(closed)):
            ctb["sao_neighbours"] |= 1 << (3 * dy + dx)
