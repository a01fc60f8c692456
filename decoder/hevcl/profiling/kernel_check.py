"""Holds each kernel against the reference, on the reference's inputs, so that one fault fails one stage."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hevcl.container.source import Source
from hevcl.native.memory import Bytes
from hevcl.plan import records as p
from hevcl.profiling.plans import count_units, facts, parsed_pictures
from hevcl.profiling.stagewise import Stagewise, residual_operations, stagewise
from hevcl.profiling.tables import Table
from hevcl.stages import order
from hevcl.stages.device.by_hand import DECODING, Launcher
from hevcl.stages.device.kernels import Kernels
from hevcl.stages.device.tuning import IntraSchedule
from hevcl.stages.placement import Placement

STAGES_AND_MAPS = ("maps", "transform", "inter", "intra", "deblock", "sao")
_PLANES = ("Y", "Cb", "Cr")


class Mismatch(NamedTuple):
    plane: str
    x: int
    y: int
    got: int
    expected: int
    block: str


class Fault(NamedTuple):
    stage: str
    picture: int  # in decoding order
    poc: int
    mismatch: Mismatch

    def __str__(self) -> str:
        plane, x, y, got, expected, block = self.mismatch
        return (
            f"{self.stage} is wrong in picture {self.picture} (POC {self.poc}), plane {plane}, "
            f"at x={x}, y={y}: it gives {got}, and the reference {expected}. That is {block}"
        )


@dataclass
class Findings:
    checked: Counter[str] = field(default_factory=Counter)  # pictures, by stage
    faults: dict[str, Fault] = field(default_factory=dict)  # each stage's first, in the order of finding

    def table(self, title: str) -> Table:
        def result(stage: str) -> str:
            if fault := self.faults.get(stage):
                return f"WRONG in picture {fault.picture}"
            return "exact" if self.checked[stage] else "not used by these pictures"

        rows = [[stage, result(stage), str(self.checked[stage])] for stage in STAGES_AND_MAPS]
        return Table(title, ["stage", "result", "pictures"], rows, text_columns=2)


def check_kernels(
    source: Source, placement: Placement, frames: int | None, progress: Callable[[], None]
) -> Findings:
    runtime, tuning, findings = placement.runtime, placement.tuning, Findings()
    assert runtime and tuning
    sorts_intra = tuning.intra_schedule != IntraSchedule.IN_ORDER
    for each in stagewise(parsed_pictures(source, count_units(source, frames), sorts_intra=sorts_intra)):
        layout, coded = each.parsed.layout, each.parsed.coded
        kernels = Kernels(runtime, layout, tuning, DECODING, own=placement.own_kernels)
        for stage, check in _Picture(Launcher(runtime, layout, kernels), each).checks():
            if stage not in findings.faults:
                findings.checked[stage] += each.planes.start == 0
                if mismatch := check():
                    findings.faults[stage] = Fault(stage, coded.number, coded.poc, mismatch)
        progress()
    return findings


class _Picture:
    def __init__(self, launcher: Launcher, reference: Stagewise) -> None:
        self._launcher, self._reference, self._plan = launcher, reference, reference.plan
        self._plan_buffer = launcher.upload(reference.plan.data)

    def checks(self) -> Iterator[tuple[str, Callable[[], Mismatch | None]]]:
        yield "maps", self._maps
        self._launcher.write(self._launcher.edges, self._reference.edges)
        self._launcher.write(self._launcher.motion, self._reference.motion)
        for stage, is_for, check in (
            ("transform", order.HAS_RESIDUALS, self._transform),
            ("inter", order.HAS_INTER, self._inter),
            ("intra", order.HAS_INTRA, self._intra),
            ("deblock", order.HAS_DEBLOCKING, self._deblock),
            ("sao", order.HAS_SAO, self._sao),
        ):
            if facts(self._plan) & is_for:
                yield stage, check

    def _run(
        self, operation: int, bands: tuple[tuple[int, int], ...] = ((0, 0),), **arrays: Bytes
    ) -> dict[str, Bytes]:
        """Returns the arrays as the kernel leaves them."""
        launcher, slots = (
            self._launcher,
            self._reference.references if operation in (order.INTER, order.KEEP_HALVES) else {},
        )
        buffers = {name: launcher.upload(array) for name, array in arrays.items()}
        references = [
            launcher.upload(slots[slot]) if slot in slots else None for slot in range(p.REFERENCE_SLOTS)
        ]
        for band in bands:
            launcher.launch(operation, self._plan, references, None, band, plan=self._plan_buffer, **buffers)
        return {name: launcher.download(buffer) for name, buffer in buffers.items()}

    def _maps(self) -> Mismatch | None:
        launcher, reference = self._launcher, self._reference
        self._run(order.DRAW_MAPS)
        is_inter = reference.grid(reference.edges) & p.IS_INTRA == 0
        for name, kind, matters in (("edges", "i2", True), ("motion", "i4", is_inter)):
            got = reference.grid(launcher.download(getattr(launcher, name)).view(kind))
            expected = reference.grid(getattr(reference, name))
            for y, x in np.argwhere((got != expected) & matters)[:1].tolist():
                return Mismatch("Y", 4 * x, 4 * y, got[y, x], expected[y, x], f"an entry of the map `{name}`")
        return None

    def _transform(self) -> Mismatch | None:
        """Alone, then added to the prediction in the same pass, and then in a pass of its own."""
        reference, blocks = self._reference, self._plan.section("transform_blocks")
        spoilt, added = ~reference.residuals, reference.with_residuals
        alone = self._run(order.TRANSFORM, residuals=spoilt)["residuals"]
        if order.SCREEN_RESIDUALS in residual_operations(self._plan):
            alone = self._run(order.SCREEN_RESIDUALS, residuals=alone)["residuals"]
        apart = self._run(order.ADD_RESIDUALS, residuals=reference.residuals, target=reference.inter)
        mismatch = self._residuals(alone, True)
        in_its_own_pass = self._compare(
            apart["target"], added, "transform_blocks", ", in `add_inter_residuals`"
        )
        if mismatch or self._plan.header.screen_content:  # which is never added in the same pass
            return mismatch or in_its_own_pass
        fused = self._run(order.TRANSFORM_AND_ADD, residuals=spoilt, target=reference.inter)
        return (
            self._residuals(fused["residuals"], blocks["flags"] & p.OF_INTRA != 0)
            or self._compare(fused["target"], added, "transform_blocks", ", with `adds`")
            or in_its_own_pass
        )

    def _inter(self) -> Mismatch | None:
        got = self._run(order.INTER, target=self._reference.blank)["target"]
        return self._compare(got, self._reference.inter, "prediction_blocks") or self._halves()

    def _halves(self) -> Mismatch | None:
        """They lie like the planes of a picture."""
        header, layout, expected = self._plan.header, self._reference.parsed.layout, self._reference.residuals
        if not header.halves_end:
            return None
        got = self._run(order.KEEP_HALVES, residuals=np.zeros_like(expected))["residuals"]
        got, expected = (
            each.view(layout.format.residual_type)[header.residual_samples :] for each in (got, expected)
        )
        for at in np.flatnonzero(got != expected)[:1].tolist():
            index = max(index for index, plane in enumerate(layout.planes) if plane.origin <= at)
            y, x = divmod(at - layout.planes[index].origin, layout.planes[index].pitch)
            return Mismatch(_PLANES[index], x, y, got[at], expected[at], "in `keep_halves`")
        return None

    def _intra(self) -> Mismatch | None:
        reference = self._reference
        got = self._run(order.INTRA, residuals=reference.residuals, target=reference.with_residuals)["target"]
        return self._compare(got, reference.intra, "intra_blocks")

    def _deblock(self) -> Mismatch | None:
        """Whole, and then in two bands."""
        reference, header = self._reference, self._plan.header
        got = self._run(order.DEBLOCK, target=reference.intra)["target"]
        mismatch = self._compare(got, reference.deblock, "leaves")
        middle, end = (
            rows << header.ctb_log2 for rows in (header.height_in_ctbs // 2, header.height_in_ctbs)
        )
        if mismatch or not middle:
            return mismatch
        got = self._run(order.DEBLOCK, ((0, middle), (middle, end)), target=reference.intra)["target"]
        return self._compare(got, reference.deblock, "leaves", f", in two bands that meet at line {middle}")

    def _sao(self) -> Mismatch | None:
        reference = self._reference
        got = self._run(order.SAO, target=reference.deblock, frame=~reference.sao)["frame"]
        return self._compare(got, reference.sao, "ctbs")

    def _residuals(self, got: Bytes, matters: Any) -> Mismatch | None:
        blocks, kind = (
            self._plan.section("transform_blocks"),
            self._reference.parsed.layout.format.residual_type,
        )
        values, expected = got.view(kind), self._reference.residuals.view(kind)
        sizes = 1 << blocks["log2_size"].astype(int)
        before = np.concatenate([[0], (values != expected)[: self._plan.header.residual_samples].cumsum()])
        starts = blocks["residual"]
        for index in np.flatnonzero((before[starts + sizes**2] > before[starts]) & matters)[:1].tolist():
            block, size, start = blocks[index], int(sizes[index]), int(starts[index])
            place = int(
                np.flatnonzero(values[start : start + size**2] != expected[start : start + size**2])[0]
            )
            x, y, at = int(block["x"]) + place % size, int(block["y"]) + place // size, start + place
            plane = _PLANES[self._reference.planes.start + block["plane"]]
            return Mismatch(plane, x, y, values[at], expected[at], self._named("transform_blocks", index))
        return None

    def _compare(self, got: Bytes, expected: Bytes, section: str, how: str = "") -> Mismatch | None:
        """It takes the first block in the plan's order, since later ones may only have read its samples."""
        found, reference = [], self._reference
        for plane, (values, wanted) in enumerate(zip(*map(reference.views, (got, expected)), strict=True)):
            if (is_wrong := values != wanted).any():
                left, top, right, bottom = self._rectangles(section, plane)
                sums = np.pad(is_wrong.cumsum(0).cumsum(1), (1, 0))
                counts = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
                if counts.any():
                    index = int(np.flatnonzero(counts)[0])
                    inside = is_wrong[top[index] : bottom[index], left[index] : right[index]]
                    (y, x), block = (
                        np.argwhere(inside)[0] + (top[index], left[index]),
                        self._named(section, index),
                    )
                else:
                    index, (y, x), block = len(counts), np.argwhere(is_wrong)[0], f"outside all {section}"
                name = _PLANES[reference.planes[plane]]
                found.append((index, Mismatch(name, int(x), int(y), values[y, x], wanted[y, x], block + how)))
        return min(found, key=lambda pair: pair[0])[1] if found else None

    def _rectangles(self, section: str, plane: int) -> list[np.ndarray]:
        """In the plane's own samples. Those of blocks of other planes are empty."""
        records, header, layout = (
            self._plan.section(section),
            self._plan.header,
            self._reference.parsed.layout,
        )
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

    def _named(self, section: str, index: int) -> str:
        record = self._plan.section(section)[index]
        fields = ", ".join(f"{name}={record[name].tolist()}" for name in record.dtype.names)
        return f"in {section}[{index}] ({fields})"
