"""Scaling lists (7.3.4) and the scaling factors that they give (7.4.5)."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hevcl.syntax.bits import BitReader


class ScalingList(NamedTuple):
    """The coefficients in up-right diagonal order, and the DC value, which counts from 16×16 on."""

    coefficients: tuple[int, ...]
    dc: int = 16


# Indexed by [sizeId][matrixId].
ScalingLists = tuple[tuple[ScalingList, ...], ...]

# Tables 7-5 and 7-6.
_FLAT = ScalingList((16,) * 16)
_INTRA = ScalingList((
    16, 16, 16, 16, 16, 16, 16, 16, 16, 16, 17, 16, 17, 16, 17, 18,
    17, 18, 18, 17, 18, 21, 19, 20, 21, 20, 19, 21, 24, 22, 22, 24,
    24, 22, 22, 24, 25, 25, 27, 30, 27, 25, 25, 29, 31, 35, 35, 31,
    29, 36, 41, 44, 41, 36, 47, 54, 54, 47, 65, 70, 65, 88, 88, 115,
))  # fmt: skip
_INTER = ScalingList((
    16, 16, 16, 16, 16, 16, 16, 16, 16, 16, 17, 17, 17, 17, 17, 18,
    18, 18, 18, 18, 18, 20, 20, 20, 20, 20, 20, 20, 24, 24, 24, 24,
    24, 24, 24, 24, 25, 25, 25, 25, 25, 25, 25, 28, 28, 28, 28, 28,
    28, 33, 33, 33, 33, 33, 41, 41, 41, 41, 54, 54, 54, 71, 71, 91,
))  # fmt: skip
_DEFAULT_LISTS: ScalingLists = ((_FLAT,) * 6,) + ((_INTRA,) * 3 + (_INTER,) * 3,) * 3


def scaling_list_data(reader: BitReader) -> ScalingLists:
    """7.3.4. The 32×32 chroma lists are not coded: they are the 16×16 ones."""
    lists: list[tuple[ScalingList, ...]] = []
    for size_id in range(4):
        step = 3 if size_id == 3 else 1
        row: list[ScalingList] = []
        for matrix_id in range(6):
            if matrix_id % step:
                row.append(lists[2][matrix_id])
            elif reader.flag("scaling_list_pred_mode_flag"):
                row.append(_coded_list(reader, size_id))
            elif delta := reader.ue("scaling_list_pred_matrix_id_delta", matrix_id // step):
                row.append(row[matrix_id - delta * step])
            else:
                row.append(_DEFAULT_LISTS[size_id][matrix_id])
        lists.append(tuple(row))
    return tuple(lists)


def _coded_list(reader: BitReader, size_id: int) -> ScalingList:
    dc = next_coef = 8 + (reader.se("scaling_list_dc_coef_minus8", -7, 247) if size_id > 1 else 0)
    coefficients = []
    for _ in range(64 if size_id else 16):
        next_coef = (next_coef + reader.se("scaling_list_delta_coef", -128, 127)) % 256
        coefficients.append(next_coef)
    return ScalingList(tuple(coefficients), dc)


@lru_cache(maxsize=64)
def factors_of(lists: ScalingLists | None) -> np.ndarray:
    """ScalingFactor (7.4.5) as flat, read-only uint8 [sizeId][matrixId][y][x]. None is the default lists."""
    lists = lists or _DEFAULT_LISTS
    factors = np.concatenate(
        [_matrix(entry, size_id).ravel() for size_id, row in enumerate(lists) for entry in row]
    )
    factors.flags.writeable = False
    return factors


def _matrix(entry: ScalingList, size_id: int) -> np.ndarray:
    matrix = np.array(entry.coefficients, np.uint8)[_scan_positions(size_id)]
    if size_id > 1:
        matrix[0, 0] = entry.dc
    return matrix


@lru_cache(maxsize=4)
def _scan_positions(size_id: int) -> np.ndarray:
    """For each [y][x] of a block, the index of its coefficient in the up-right diagonal scan (6.5.3)."""
    side = 8 if size_id else 4
    y, x = np.indices((side, side)).reshape(2, -1)
    positions = np.lexsort((x, x + y)).argsort().reshape(side, side)
    ratio = (4 << size_id) // side
    return positions.repeat(ratio, axis=0).repeat(ratio, axis=1)
