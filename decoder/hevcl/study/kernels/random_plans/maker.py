"""Divides a picture into random coding units and transform units, as the parser would meet them."""

import numpy as np

from hevcl.plan import records as p
from hevcl.plan.layout import SampleFormat, layout_for
from hevcl.study.kernels.random_plans.blocks import Block, Square, Unit, as_records, pack
from hevcl.study.kernels.random_plans.dice import Dice
from hevcl.study.kernels.random_plans.intra import Intras
from hevcl.study.kernels.random_plans.motion import Predictions
from hevcl.study.kernels.random_plans.parameters import SLICES, random_slices, random_weights, set_sao
from hevcl.study.kernels.random_plans.residuals import Transforms
from hevcl.study.kernels.random_plans.specs import Spec


class PlanMaker:
    def __init__(self, sample_format: SampleFormat, spec: Spec, seed: int) -> None:
        self.format, self.spec, self.dice = sample_format, spec, Dice(seed)
        self.layout = layout_for(spec.width, spec.height, sample_format, False)
        chroma_planes = len(self.layout.planes) - 1
        self.depths = [sample_format.bit_depth_luma, *[sample_format.bit_depth_chroma] * chroma_planes]
        self.leaves: list[Block] = []
        self.predictions, self.intras = Predictions(self.dice), Intras(self.dice, self.layout)
        self.transforms = Transforms(self.dice, self.depths, sample_format.extended_precision, spec.calm)
        self.slices = random_slices(self.dice, spec.calm)
        self.slice = self._ctb_edges = 0  # of the current CTB

    def plans(self) -> tuple[p.Plan, p.Plan]:
        """The plan, and that with intra blocks sorted by generation, as for tickets."""
        dice, spec, size = self.dice, self.spec, 1 << self.spec.ctb_log2
        columns, rows = -(-spec.width // size), -(-spec.height // size)
        ctbs, intras = np.zeros(columns * rows, p.CTB), self.intras.blocks
        lists, marks = (self.leaves, self.predictions.blocks, self.transforms.blocks, intras), []
        for address, ctb in enumerate(ctbs):
            row, column = divmod(address, columns)
            if column in (0, columns // 2):  # two runs a row, as with two tiles
                marks.append([len(each) for each in lists])
            self.slice = ctb["slice"] = address * SLICES // len(ctbs)
            self._ctb_edges = p.LEFT_EDGE * (column > 0 and dice.chance(0.8))
            self._ctb_edges |= p.TOP_EDGE * (row > 0 and dice.chance(0.8))
            set_sao(dice, self.depths, ctb, address, columns, rows)
            self._quadtree(column * size, row * size, spec.ctb_log2)

        runs = np.array([*marks, [len(each) for each in lists]], "i4")
        coefficient_type = "i8" if self.format.extended_precision else "i4"
        sections = {
            "slices": self.slices,
            "weights": random_weights(dice, self.depths, self.slices["weights"].max()),
            "scaling_factors": dice.arrays.choice([1, 255, *range(1, 256, 23)], 6 * 1360).astype("u1"),
            "ctbs": ctbs,
            "leaves": as_records(self.leaves, p.LEAF),
            "prediction_blocks": as_records(self.predictions.blocks, p.PREDICTION_BLOCK),
            "transform_blocks": as_records(self.transforms.blocks, p.TRANSFORM_BLOCK),
            "coefficients": np.array(self.transforms.coefficients, coefficient_type),
            "intra_blocks": as_records(intras, p.INTRA_BLOCK),
            "generations": np.bincount([block["generation"] for block in intras]).cumsum()[1:].astype("i4"),
            "row_runs": np.stack([runs[:-1], runs[1:]], -1).ravel().view(p.ROW_RUN),
        }
        fields = self._header_fields() | {"width_in_ctbs": columns, "height_in_ctbs": rows}
        by_generation = as_records(sorted(intras, key=lambda block: block["generation"]), p.INTRA_BLOCK)
        return pack(fields, sections), pack(fields, sections | {"intra_blocks": by_generation})

    def _header_fields(self) -> dict[str, int]:
        return self.layout.header_fields() | {
            "ctb_log2": self.spec.ctb_log2,
            "cb_qp_offset": self.dice.extreme(-12, 12),
            "cr_qp_offset": self.dice.extreme(-12, 12),
            "strong_intra_smoothing": self.spec.calm or self.dice.chance(0.5),
            "constrained_intra_pred": self.spec.constrained,
            "residual_samples": self.transforms.samples,
            "used_slots": (1 << p.REFERENCE_SLOTS) - 1,
            "has_deblocking": 1,
            "has_sao": 1,
            "has_unfiltered": self.spec.unfiltered,
        }

    def _quadtree(self, x: int, y: int, log2_size: int) -> None:
        spec, size = self.spec, 1 << log2_size
        if x >= spec.width or y >= spec.height:
            return
        fits = x + size <= spec.width and y + size <= spec.height
        if log2_size > 3 and (not fits or self.dice.chance(spec.split_share)):
            for dy, dx in np.ndindex(2, 2):
                self._quadtree(x + dx * size // 2, y + dy * size // 2, log2_size - 1)
        else:
            self._coding_unit(x, y, log2_size)

    def _coding_unit(self, x: int, y: int, log2_size: int) -> None:
        dice, lists = self.dice, self.slices[self.slice]["slots"].tolist()
        intra = dice.chance(self.spec.intra_share)
        pcm = intra and log2_size < 6 and not self.spec.calm and dice.chance(0.08)
        bypass = self.spec.unfiltered and dice.chance(0.15)
        partitions = 1 if intra else self.predictions.add_unit(x, y, log2_size, self.slice, lists)
        qp = dice.randint(25, 51) if dice.chance(0.7) else dice.extreme(48 - 6 * self.depths[0], 51)
        info = qp << 8 | p.IS_INTRA * intra | p.UNFILTERED * bypass
        if dice.chance(0.95):
            info |= p.LEFT_EDGE | p.TOP_EDGE | (p.LEFT_INNER | p.TOP_INNER) * (partitions > 1)
        inner = (1 << self.spec.ctb_log2) - 1
        outer_edges = self._ctb_edges | p.LEFT_EDGE * (x & inner > 0) | p.TOP_EDGE * (y & inner > 0)
        self._fill(Unit(x, y, log2_size, intra, bypass, info, outer_edges), pcm, partitions)

    def _fill(self, unit: Unit, pcm: bool, partitions: int) -> None:
        x, y, log2_size, intra, *_ = unit
        if pcm:
            self._leaf(unit, x, y, log2_size, False)
            for square in self._squares(x, y, log2_size):
                self.intras.add(square, p.PCM, self.transforms.samples)
                levels = self.dice.arrays.integers(0, 1 << self.depths[square.plane], 4**square.log2_size)
                self.transforms.add(square, p.BYPASS, p.OF_INTRA, np.arange(len(levels)), levels)
        elif intra or self.dice.chance(0.7):
            self._transform_tree(unit, x, y, log2_size)
        else:
            self._leaf(unit, x, y, log2_size, False)
        if not intra:
            for square in self._squares(x, y, log2_size):
                self.intras.mark_decoded(square, 0)

    def _leaf(self, unit: Unit, x: int, y: int, log2_size: int, coded: bool) -> None:
        outer = p.LEFT_EDGE * (x == unit.x) | p.TOP_EDGE * (y == unit.y)
        info = unit.info & ~(outer & ~unit.outer_edges) | p.IS_CODED * coded
        self.leaves.append({"x": x, "y": y, "info": info, "log2_size": log2_size, "cu_log2": unit.log2_size})

    def _squares(self, x: int, y: int, log2_size: int) -> list[Square]:
        """Of a luma block, and then of its chroma."""
        shift_x, shift_y = self.format.shift_x, self.format.shift_y
        chroma_log2 = log2_size - shift_x
        return [Square(0, x, y, log2_size)] + [
            Square(plane, x >> shift_x, (y >> shift_y) + (lower << chroma_log2), chroma_log2)
            for plane in range(1, len(self.depths))
            for lower in range(1 + shift_x - shift_y)
        ]

    def _transform_tree(self, unit: Unit, x: int, y: int, log2_size: int) -> None:
        if log2_size > 5 or (log2_size > 2 and self.dice.chance(0.7 * self.spec.split_share)):
            for dy, dx in np.ndindex(2, 2):
                half = log2_size - 1
                self._transform_tree(unit, x + (dx << half), y + (dy << half), half)
        else:
            self._transform_unit(unit, x, y, log2_size)

    def _transform_unit(self, unit: Unit, x: int, y: int, log2_size: int) -> None:
        dice, blocks = self.dice, self.transforms.blocks
        coded, luma = dice.chance(0.6), len(blocks)
        self._leaf(unit, x, y, log2_size, coded)
        self._block(unit, Square(0, x, y, log2_size), coded)
        if log2_size == 2 and self.format.shift_x:
            if not x & y & 4:
                return
            x, y, log2_size = x - 4, y - 4, 3
        for square in self._squares(x, y, log2_size)[1:]:
            crosses = coded and self.format.chroma_format == 3 and dice.chance(0.4)
            self._block(unit, square, dice.chance(0.6), crosses)
            if crosses:
                scale = dice.choice([-1, 1]) << dice.randrange(4)
                blocks[-1] |= {"res_scale": scale, "luma_distance": len(blocks) - 1 - luma}

    def _block(self, unit: Unit, square: Square, coded: bool, crosses: bool = False) -> None:
        if unit.intra:
            modes = [p.PLANAR, p.DC, 10, 26, *range(35)]
            mode = self.dice.deal(("mode", square.plane, square.log2_size), modes)
            self.intras.add(square, mode, self.transforms.samples if coded or crosses else -1, unit.bypass)
        if coded:
            self.transforms.add_random(unit, square)
        elif crosses:
            nothing = np.zeros(0, int)
            self.transforms.add(square, p.BYPASS, p.OF_INTRA * unit.intra, nothing, nothing)
