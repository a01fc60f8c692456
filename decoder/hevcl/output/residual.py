"""A picture's residual as whole planes, worked out on the host wherever the picture was built."""

from collections.abc import Iterable

import numpy as np

from hevcl.native.memory import round_up
from hevcl.native.process import exit_gate
from hevcl.native.records import Records
from hevcl.plan.layout import Layout, Samples
from hevcl.plan.records import PCM, Plan
from hevcl.stages.by_hand import run_on_host
from hevcl.stages.order import SCREEN_RESIDUALS, TRANSFORM

_LARGEST_BLOCK = 32


def residual_planes(
    layout: Layout, plans: Iterable[Plan], window: tuple[int, int, int, int]
) -> tuple[Samples, ...]:
    """There is a plan for each plane if they are coded separately. `window` is x, y, width and height."""
    dtype = layout.format.residual_type
    planes = [
        np.zeros((round_up(plane.height, _LARGEST_BLOCK), round_up(plane.width, _LARGEST_BLOCK)), dtype)
        for plane in layout.planes
    ]
    for first_plane, plan in enumerate(plans):
        packed = np.empty(plan.header.residual_samples, dtype)
        with exit_gate():
            operations = [TRANSFORM] + [SCREEN_RESIDUALS] * plan.header.has_screen_residuals
            run_on_host(*operations, layout=layout, plan=plan, residuals=packed)
        blocks, intra = plan.section("transform_blocks"), plan.section("intra_blocks")
        blocks = blocks[~np.isin(blocks["residual"], intra["residual"][intra["mode"] == PCM])]
        for index, samples in enumerate(planes[first_plane:]):
            _unpack(blocks[blocks["plane"] == index], packed, samples)

    x, y, width, height = window
    cropped = []
    for plane, samples in zip(layout.planes, planes, strict=True):
        across, down = layout.width // plane.width, layout.height // plane.height
        cropped.append(samples[y // down : (y + height) // down, x // across : (x + width) // across].copy())
    return tuple(cropped)


def _unpack(blocks: Records, packed: Samples, plane: Samples) -> None:
    for log2_size in np.unique(blocks["log2_size"]).tolist():
        size, chosen = 1 << log2_size, blocks[blocks["log2_size"] == log2_size]
        runs = np.lib.stride_tricks.sliding_window_view(packed, size * size)[chosen["residual"]]
        tiles = plane.reshape(plane.shape[0] // size, size, -1, size)
        tiles[chosen["y"] >> log2_size, :, chosen["x"] >> log2_size, :] = runs.reshape(-1, size, size)
