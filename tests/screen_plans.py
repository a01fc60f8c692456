"""Random plans that also have palettes, copied blocks and the colour transform."""

import numpy as np

from hevcl.plan import records as p
from random_plans import PlanMaker, Recipe

OWN_SLOT = 7
LARGE_COPIES = Recipe(384, 256, 6, intra_share=0, split_share=0)


class ScreenPlanMaker(PlanMaker):
    _copy = None  # what the intra blocks of the current unit share, if it is copied

    def _slices(self):
        slices = super()._slices()
        slices["own_slot"] = OWN_SLOT
        return slices

    def _more_fields(self):
        flags = np.array([block.get("flags", 0) for block in self.predictions], int)
        return {
            "has_screen_residuals": 1,
            "copy_area": (flags & p.COPIED).any(),
            "halves_end": (flags & p.HAS_HALF).any() * (self.residual_samples + self.layout.samples),
        }

    def _fill(self, unit, pcm, partitions):
        x, y, log2_size, *_ = unit
        if unit.intra and log2_size < 6 and self.chance(0.3):
            self._palette(unit._replace(info=unit.info | p.IS_PALETTE))
            return
        first = len(self.predictions) - partitions
        waits = (
            [] if unit.intra else [n for block in self.predictions[first:] for n in self._make_copy(block)]
        )
        if not waits:
            super()._fill(unit, pcm, partitions)
            return
        self._copy = {
            "mode": p.COPY,
            "left": first & 0x7FFF,
            "top_right": first >> 15,
            "generation": 1 + max(waits),
        }
        unit, transforms = unit._replace(info=unit.info | p.IS_SCREEN_CODED), len(self.transforms)
        if self.chance(0.6):
            self._transform_tree(unit, x, y, log2_size)
        else:
            self._leaf(unit, x, y, log2_size, False)
            size = min(1 << log2_size, 32)
            for dy, dx in np.ndindex(*[(1 << log2_size) // size] * 2):
                for square in self._squares(x + dx * size, y + dy * size, min(log2_size, 5)):
                    self._block(unit, square, False)
        for block in self.transforms[transforms:]:
            block["flags"] |= p.OF_COPY
        self._copy = None

    def _make_copy(self, block):
        """Turns some of its lists to the picture itself. Yields the latest generation that each reads."""
        lists = self.slices[self.slice]["slots"].tolist()
        block["slot"] = slots = [
            OWN_SLOT if slot >= 0 and self.chance(0.4) else slot for slot in block["slot"]
        ]
        if OWN_SLOT not in slots:
            return
        block["flags"] = p.COPIED | p.HAS_HALF * any(slot not in (-1, OWN_SLOT) for slot in slots)
        for which in (which for which in range(2) if slots[which] == OWN_SLOT):
            block["ref_idx"][which] = lists[which].index(OWN_SLOT)
            for _ in range(0 if self.chance(0.08) else 20):
                x, y = (
                    self._source(block["x"], block["width"], 0),
                    self._source(block["y"], block["height"], 1),
                )
                if (generation := self._latest(x, y, block["width"], block["height"])) >= 0:
                    block["mv"][which] = 4 * (y - block["y"]) << 16 | 4 * (x - block["x"]) & 0xFFFF
                    yield generation
                    break
            else:
                block["flags"] |= p.STRAY
                yield 0

    def _source(self, own, size, axis):
        """Often next to the block, where a missing wait shows, or at the picture's border."""
        near = own + self.random.choice([-size - 3, -size, -size, 0, 0, 1])
        return near if self.chance(0.5) else self.extreme(0, self.recipe[axis] - size)

    def _latest(self, x, y, width, height):
        """The last generation that makes this luma area and what its chroma reads, or -1 if none has yet."""
        read = []
        for index, waves in enumerate(self.waves):
            spans = []
            for start, size, shift in (y, height, self.format.shift_y), (x, width, self.format.shift_x):
                shift *= index > 0
                odd = start & shift
                spans.append(slice((start >> shift) - odd >> 2, (start + size >> shift) + 2 * odd + 3 >> 2))
            if min(span.start for span in spans) < 0:
                return -1
            read += waves[tuple(spans)].ravel().tolist()
        return max(read) if min(read) >= 0 else -1

    def _block(self, unit, square, coded, crosses=False):
        if self._copy:
            place = dict(zip(("plane", "x", "y", "log2_size"), square, strict=True))
            self.intras.append(
                self._copy | place | {"residual": self.residual_samples if coded or crosses else -1}
            )
            self._area(*square)[:] = self._copy["generation"]
        super()._block(unit, square, coded, crosses)

    def _transform_unit(self, unit, x, y, log2_size):
        if self.format.chroma_format < 3 or self.chance(0.6):
            super()._transform_unit(unit, x, y, log2_size)
            return
        coded = [self.chance(0.7) for _ in range(3)]
        self._leaf(unit, x, y, log2_size, coded[0])
        for square, is_coded in zip(self._squares(x, y, log2_size), coded, strict=True):
            self._block(unit, square, is_coded, crosses=True)
            if square[0] and coded[0] and self.chance(0.3):
                self.transforms[-1] |= {
                    "res_scale": self.random.choice([-8, 1, 8]),
                    "luma_distance": square[0],
                }
        self.transforms[-1]["flags"] |= p.ENDS_COLOUR_TRANSFORM

    def _palette(self, unit):
        x, y, log2_size, *_ = unit
        self._leaf(unit, x, y, log2_size, False)
        size = self.deal(("entries", log2_size), [0, 1, 63, 9, 31])
        indices = self.rng.integers(0, max(size + self.chance(0.7), 1), (1 << log2_size, 1 << log2_size))
        self.coefficients += indices.astype("u1").view("<i4").ravel().tolist()
        luma, kind = (
            len(self.transforms),
            self.deal(("kind", log2_size), [p.PALETTE, p.PALETTE, p.LOSSLESS_PALETTE]),
        )
        for square in self._squares(x, y, log2_size):
            plane, _, top, log2 = square
            shift_x, shift_y = (self.format.shift_x, self.format.shift_y) if plane else (0, 0)
            depth, own = self.depths[plane], indices[:: 1 << shift_y, :: 1 << shift_x]
            places = np.flatnonzero(own[top - (y >> shift_y) :][: 1 << log2] == size)
            levels = np.array(
                [self.extreme(0, (2 << depth) - 1) >> self.random.choice([0, 5]) for _ in places], int
            )
            self._intra_block(*square, p.PCM, self.residual_samples, False)
            first = len(self.coefficients)
            self.coefficients += [self.extreme(0, (1 << depth) - 1) for _ in range(size)]
            self._add_transform(*square, kind, p.OF_INTRA, places, levels, self.extreme(0, 3 + 6 * depth))
            distance = len(self.transforms) - 1 - luma
            self.transforms[-1] |= {
                "first_coefficient": first,
                "last_x": size,
                "last_y": 0,
                "luma_distance": distance,
            }
