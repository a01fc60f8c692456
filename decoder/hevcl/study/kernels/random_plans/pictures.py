"""Pictures for a stage to start from."""

from collections.abc import Sequence

import numpy as np

from hevcl.native.memory import Bytes
from hevcl.plan.layout import Layout


def random_picture(layout: Layout, rng: np.random.Generator, calm: bool = False) -> Bytes:
    """A buffer's bytes: patches of noise, of both extremes, and of flat areas with steps between blocks."""
    memory = rng.integers(0, 256, layout.nbytes, np.uint8)
    for index, plane in enumerate(layout.views(memory)):
        depth = layout.format.bit_depth_chroma if index else layout.format.bit_depth_luma
        top, unit, shape = (1 << depth) - 1, 1 << (depth - 8), plane.shape

        def patches(values: Sequence[float], size: int, shape: tuple[int, ...] = shape) -> np.ndarray:
            grid = rng.choice(values, (shape[0] // size + 1, shape[1] // size + 1))
            return grid.repeat(size, 0).repeat(size, 1)[: shape[0], : shape[1]]

        if calm:  # bends of 0, 4, 8 and more units, where 8 is the limit of strong intra smoothing
            plane[:] = top // 3 + 4 * unit * patches([0, 0, 1], 1)
            continue
        ripple = np.rint(rng.uniform(-unit, unit, shape) * patches([0, 0, 0.5, 1, 2, 5], 8))
        steps = unit * patches([0, 0, 1, -2, 4, -7, 20, -50], 8)
        flat = np.clip(patches([0, top // 5, top // 2, top], 32) + steps + ripple, 0, top)
        kinds = [flat, rng.integers(0, top + 1, shape), top * rng.integers(0, 2, shape)]
        plane[:] = np.choose(patches([0, 0, 0, 1, 2], 16), kinds)
    return memory
