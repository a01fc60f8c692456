"""Random plans that also have palettes, copied blocks and the colour transform."""

from collections.abc import Iterator

import numpy as np

from hevcl.plan import records as p
from hevcl.plan.layout import SampleFormat
from hevcl.study.kernels.random_plans.blocks import Block, Square, Unit
from hevcl.study.kernels.random_plans.maker import PlanMaker
from hevcl.study.kernels.random_plans.specs import Spec

OWN_SLOT = 7


class ScreenPlanMaker(PlanMaker):
    def __init__(self, sample_format: SampleFormat, spec: Spec, seed: int) -> None:
        super().__init__(sample_format, spec, seed)
        self.slices["own_slot"] = OWN_SLOT
        self._copy: Block = {}  # what the intra blocks of the current unit share, if it is copied

    def _header_fields(self) -> dict[str, int]:
        flags = np.array([block.get("flags", 0) for block in self.predictions.blocks], int)
        return super()._header_fields() | {
            "has_screen_residuals": 1,
            "copy_area": int((flags & p.COPIED).any()),
            "halves_end": int((flags & p.HAS_HALF).any()) * (self.transforms.samples + self.layout.samples),
        }

    def _fill(self, unit: Unit, pcm: bool, partitions: int) -> None:
        x, y, log2_size, *_ = unit
        if unit.intra and log2_size < 6 and self.dice.chance(0.3):
            self._palette(unit._replace(info=unit.info | p.IS_PALETTE))
            return
        first = len(self.predictions.blocks) - partitions
        predicted = [] if unit.intra else self.predictions.blocks[first:]
        waits = [generation for block in predicted for generation in self._make_copy(block)]
        if not waits:
            super()._fill(unit, pcm, partitions)
            return
        self._copy = {"mode": p.COPY, "left": first & 0x7FFF, "top_right": first >> 15}
        self._copy["generation"] = 1 + max(waits)
        unit, transforms = unit._replace(info=unit.info | p.IS_SCREEN_CODED), len(self.transforms.blocks)
        if self.dice.chance(0.6):
            self._transform_tree(unit, x, y, log2_size)
        else:
            self._leaf(unit, x, y, log2_size, False)
            size = min(1 << log2_size, 32)
            for dy, dx in np.ndindex(*[(1 << log2_size) // size] * 2):
                for square in self._squares(x + dx * size, y + dy * size, min(log2_size, 5)):
                    self._block(unit, square, False)
        for block in self.transforms.blocks[transforms:]:
            block["flags"] |= p.OF_COPY
        self._copy = {}

    def _make_copy(self, block: Block) -> Iterator[int]:
        """Turns some of its lists to the picture itself. Yields the latest generation that each reads."""
        dice, lists = self.dice, self.slices[self.slice]["slots"].tolist()
        slots = block["slot"] = [
            OWN_SLOT if slot >= 0 and dice.chance(0.4) else slot for slot in block["slot"]
        ]
        if OWN_SLOT not in slots:
            return
        block["flags"] = p.COPIED | p.HAS_HALF * any(slot not in (-1, OWN_SLOT) for slot in slots)
        for which in (which for which in range(2) if slots[which] == OWN_SLOT):
            block["ref_idx"][which] = lists[which].index(OWN_SLOT)
            for _ in range(0 if dice.chance(0.08) else 20):
                x = self._source(block["x"], block["width"], self.spec.width)
                y = self._source(block["y"], block["height"], self.spec.height)
                if (generation := self._latest(x, y, block["width"], block["height"])) >= 0:
                    block["mv"][which] = 4 * (y - block["y"]) << 16 | 4 * (x - block["x"]) & 0xFFFF
                    yield generation
                    break
            else:
                block["flags"] |= p.STRAY
                yield 0

    def _source(self, own: int, size: int, picture_size: int) -> int:
        """Often next to the block, where a missing wait shows, or at the picture's border."""
        near = own + self.dice.choice([-size - 3, -size, -size, 0, 0, 1])
        return near if self.dice.chance(0.5) else self.dice.extreme(0, picture_size - size)

    def _latest(self, x: int, y: int, width: int, height: int) -> int:
        """The last generation that makes this luma area and what its chroma reads, or -1 if none has yet."""
        read = []
        for index, waves in enumerate(self.intras.waves):
            spans = []
            for start, size, shift in (y, height, self.format.shift_y), (x, width, self.format.shift_x):
                shift *= index > 0
                odd = start & shift
                spans.append(slice((start >> shift) - odd >> 2, (start + size >> shift) + 2 * odd + 3 >> 2))
            if min(span.start for span in spans) < 0:
                return -1
            read += waves[tuple(spans)].ravel().tolist()
        return max(read) if min(read) >= 0 else -1

    def _block(self, unit: Unit, square: Square, coded: bool, crosses: bool = False) -> None:
        if self._copy:
            residual = self.transforms.samples if coded or crosses else -1
            self.intras.blocks.append(self._copy | square._asdict() | {"residual": residual})
            self.intras.mark_decoded(square, self._copy["generation"])
        super()._block(unit, square, coded, crosses)

    def _transform_unit(self, unit: Unit, x: int, y: int, log2_size: int) -> None:
        dice, blocks = self.dice, self.transforms.blocks
        if self.format.chroma_format < 3 or dice.chance(0.6):
            super()._transform_unit(unit, x, y, log2_size)
            return
        coded = [dice.chance(0.7) for _ in range(3)]
        self._leaf(unit, x, y, log2_size, coded[0])
        for square, is_coded in zip(self._squares(x, y, log2_size), coded, strict=True):
            self._block(unit, square, is_coded, crosses=True)
            if square.plane and coded[0] and dice.chance(0.3):
                blocks[-1] |= {"res_scale": dice.choice([-8, 1, 8]), "luma_distance": square.plane}
        blocks[-1]["flags"] |= p.ENDS_COLOUR_TRANSFORM

    def _palette(self, unit: Unit) -> None:
        dice, transforms, (x, y, log2_size, *_) = self.dice, self.transforms, unit
        self._leaf(unit, x, y, log2_size, False)
        size = dice.deal(("entries", log2_size), [0, 1, 63, 9, 31])
        indices = dice.arrays.integers(0, max(size + dice.chance(0.7), 1), (1 << log2_size, 1 << log2_size))
        transforms.coefficients += indices.astype("u1").view("<i4").ravel().tolist()
        luma = len(transforms.blocks)
        kind = dice.deal(("kind", log2_size), [p.PALETTE, p.PALETTE, p.LOSSLESS_PALETTE])
        for square in self._squares(x, y, log2_size):
            shift_x, shift_y = (self.format.shift_x, self.format.shift_y) if square.plane else (0, 0)
            depth, own = self.depths[square.plane], indices[:: 1 << shift_y, :: 1 << shift_x]
            places = np.flatnonzero(own[square.y - (y >> shift_y) :][: 1 << square.log2_size] == size)
            levels = np.array([dice.extreme(0, (2 << depth) - 1) >> dice.choice([0, 5]) for _ in places], int)
            self.intras.add(square, p.PCM, transforms.samples)
            first = len(transforms.coefficients)
            transforms.coefficients += [dice.extreme(0, (1 << depth) - 1) for _ in range(size)]
            transforms.add(square, kind, p.OF_INTRA, places, levels, dice.extreme(0, 3 + 6 * depth))
            transforms.blocks[-1] |= {"first_coefficient": first, "last_x": size, "last_y": 0}
            transforms.blocks[-1]["luma_distance"] = len(transforms.blocks) - 1 - luma
