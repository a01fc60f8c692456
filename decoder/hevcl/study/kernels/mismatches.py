"""Finds the first wrong sample in a step's output, and the block that it lies in."""

from typing import Any, NamedTuple

import numpy as np

from hevcl.native.memory import Bytes
from hevcl.plan import records as p
from hevcl.study.kernels.case import STEPS, Case

_PLANES = ("Y", "Cb", "Cr")


class Mismatch(NamedTuple):
    place: str
    got: int
    expected: int
    block: str

    def __str__(self) -> str:
        return f"{self.place}: it gives {self.got}, and the reference {self.expected}. That is {self.block}"


def first_mismatch(case: Case, step: str, got: dict[str, Bytes]) -> Mismatch | None:
    """`got` has the buffers as the step leaves them. All of its output counts, not only the samples."""
    if step == "draw_maps":
        return _in_maps(case, got)
    _, _, _, output, section, how = STEPS[step]
    found = None
    if step == "fused_transform":
        of_intra = case.plan.section("transform_blocks")["flags"] & p.OF_INTRA != 0
        found = _in_blocks_residuals(case, got["residuals"], case.transformed, of_intra)
    if output == "residuals":
        found = _in_residuals(case, got[output], case.expected(step))
    else:
        found = found or in_picture(case, got[output], case.expected(step), section)
    return found and found._replace(block=found.block + how)


def in_picture(case: Case, got: Bytes, expected: Bytes, section: str) -> Mismatch | None:
    """The first wrong sample of a picture.

    It takes the first block in the plan's order, since later ones may only have read its samples.
    """
    if np.array_equal(got, expected):
        return None
    found = []
    for plane, (values, wanted) in enumerate(zip(*map(case.views, (got, expected)), strict=True)):
        if (is_wrong := values != wanted).any():
            left, top, right, bottom = _rectangles(case, section, plane)
            sums = np.pad(is_wrong.cumsum(0).cumsum(1), (1, 0))
            counts = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
            if counts.any():
                index = int(np.flatnonzero(counts)[0])
                inside = is_wrong[top[index] : bottom[index], left[index] : right[index]]
                y, x = np.argwhere(inside)[0] + (top[index], left[index])
                block = _named(case, section, index)
            else:
                index, (y, x), block = len(counts), np.argwhere(is_wrong)[0], f"outside all {section}"
            place = _place(case.planes[plane], x, y)
            found.append((index, Mismatch(place, values[y, x], wanted[y, x], block)))
    if found:
        return min(found, key=lambda pair: pair[0])[1]
    samples = case.layout.sample_type
    return _among_planes(case, got.view(samples), expected.view(samples), "outside the picture")


def _in_maps(case: Case, got: dict[str, Bytes]) -> Mismatch | None:
    grid = case.layout.map_view
    is_inter = grid(case.maps["edges"]) & p.IS_INTRA == 0
    for name, matters in (("edges", True), ("motion", is_inter)):
        values, expected = grid(got[name].view(case.maps[name].dtype)), grid(case.maps[name])
        for y, x in np.argwhere((values != expected) & matters)[:1].tolist():
            return Mismatch(
                _place(0, 4 * x, 4 * y), values[y, x], expected[y, x], f"an entry of the map `{name}`"
            )
    return None


def _in_residuals(case: Case, got: Bytes, expected: Bytes) -> Mismatch | None:
    """What follows the blocks' residuals lies like the planes of a picture."""
    if np.array_equal(got, expected):
        return None
    kind, end = case.layout.format.residual_type, case.plan.header.residual_samples
    values, wanted = got.view(kind), expected.view(kind)
    if found := _in_blocks_residuals(case, got, expected, True):
        return found
    if case.plan.header.halves_end and (found := _among_planes(case, values[end:], wanted[end:], "a half")):
        return found
    at = int(np.flatnonzero(values != wanted)[0])
    return Mismatch(f"at residual {at}", values[at], wanted[at], "outside all transform_blocks")


def _in_blocks_residuals(
    case: Case, got: Bytes, expected: Bytes, matters: np.ndarray | bool
) -> Mismatch | None:
    blocks, kind = case.plan.section("transform_blocks"), case.layout.format.residual_type
    values, wanted = got.view(kind), expected.view(kind)
    sizes, starts = 1 << blocks["log2_size"].astype(int), blocks["residual"]
    before = np.concatenate([[0], (values != wanted)[: case.plan.header.residual_samples].cumsum()])
    for index in np.flatnonzero((before[starts + sizes**2] > before[starts]) & matters)[:1].tolist():
        block, size, start = blocks[index], int(sizes[index]), int(starts[index])
        at = start + int(np.flatnonzero(values[start:] != wanted[start:])[0])
        y, x = divmod(at - start, size)
        place = _place(case.planes.start + block["plane"], int(block["x"]) + x, int(block["y"]) + y)
        return Mismatch(place, values[at], wanted[at], _named(case, "transform_blocks", index))
    return None


def _among_planes(case: Case, values: np.ndarray, wanted: np.ndarray, what: str) -> Mismatch | None:
    planes = case.layout.planes
    for at in np.flatnonzero(values != wanted)[:1].tolist():
        index = max(index for index, plane in enumerate(planes) if plane.origin <= at)
        y, x = divmod(at - planes[index].origin, planes[index].pitch)
        return Mismatch(_place(index, x, y), values[at], wanted[at], what)
    return None


def _rectangles(case: Case, section: str, plane: int) -> list[np.ndarray]:
    """In the plane's own samples. Those of blocks of other planes are empty."""
    records, header, layout = case.plan.section(section), case.plan.header, case.layout
    width: Any
    height: Any
    if section == "ctbs":
        y, x = (each << header.ctb_log2 for each in divmod(np.arange(len(records)), header.width_in_ctbs))
        width = height = 1 << header.ctb_log2
    else:
        x, y = records["x"].astype(int), records["y"].astype(int)
        if section == "prediction_blocks":
            width, height = records["width"], records["height"]
        else:
            width = height = 1 << records["log2_size"].astype(int)
    shift_x, shift_y = (layout.format.shift_x, layout.format.shift_y) if plane else (0, 0)
    if "plane" in (records.dtype.names or ()):
        width, shift_x, shift_y = width * (records["plane"] == plane), 0, 0
    _, _, most_x, most_y = layout.planes[plane]
    corners = x >> shift_x, y >> shift_y, (x + width) >> shift_x, (y + height) >> shift_y
    return [np.minimum(each, most) for each, most in zip(corners, (most_x, most_y) * 2, strict=True)]


def _place(plane: int, x: int, y: int) -> str:
    return f"plane {_PLANES[plane]}, at x={x}, y={y}"


def _named(case: Case, section: str, index: int) -> str:
    record = case.plan.section(section)[index]
    fields = ", ".join(f"{name}={record[name].tolist()}" for name in record.dtype.names)
    return f"in {section}[{index}] ({fields})"
