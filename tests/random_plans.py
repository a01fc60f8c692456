"""Seeded picture plans that keep the parser's rules, but take extreme values far more often than a stream."""

import random
from typing import NamedTuple

import numpy as np

from hevcl.native.memory import page_aligned, round_up
from hevcl.plan import records as p
from hevcl.plan.layout import layout_for

_SLICES = 4
# Each partition's x, y, width and height, in quarters of the coding unit.
_WHOLE = [(0, 0, 4, 4)]
_HALVES = [[(0, 0, 4, 2), (0, 2, 4, 2)], [(0, 0, 2, 4), (2, 0, 2, 4)]]
_QUARTERS = [(0, 0, 2, 2), (2, 0, 2, 2), (0, 2, 2, 2), (2, 2, 2, 2)]
_ASYMMETRIC = [[(0, 0, 4, n), (0, n, 4, 4 - n)] for n in (1, 3)]
_ASYMMETRIC += [[(0, 0, n, 4), (n, 0, 4 - n, 4)] for n in (1, 3)]
# Left, corner, top and top right, as the borders of slices and tiles can leave them.
_BORDERS = [(0, 0, 1, 1), (1, 0, 0, 0), (1, 0, 1, 1), (1, 0, 0, 1), (0, 0, 0, 1), (0, 0, 0, 0)]


class Recipe(NamedTuple):
    width: int
    height: int
    ctb_log2: int
    intra_share: float = 0.5
    split_share: float = 0.55
    constrained: bool = False
    calm: bool = False  # small residuals, so that predictions stay flat and do not clip
    unfiltered: bool = True


class Unit(NamedTuple):
    """What the blocks of a coding unit share."""

    x: int
    y: int
    log2_size: int
    intra: bool
    bypass: bool
    info: int
    outer_edges: int


def random_picture(layout, rng, calm=False):
    """A buffer's bytes: patches of noise, of both extremes, and of flat areas with steps between blocks."""
    memory = rng.integers(0, 256, layout.nbytes, np.uint8)
    for index, plane in enumerate(layout.views(memory)):
        depth = layout.format.bit_depth_chroma if index else layout.format.bit_depth_luma
        top, unit, shape = (1 << depth) - 1, 1 << (depth - 8), plane.shape

        def patches(values, size, shape=shape):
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


class PlanMaker:
    def __init__(self, sample_format, recipe, seed):
        self.format, self.recipe = sample_format, recipe
        self.layout = layout_for(recipe.width, recipe.height, sample_format, False)
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.depths = [sample_format.bit_depth_luma, *[sample_format.bit_depth_chroma] * 2]
        self.depths = self.depths[: len(self.layout.planes)]
        self.leaves, self.predictions, self.transforms, self.intras, self.coefficients = [], [], [], [], []
        self.residual_samples, self.decks = 0, {}
        self.motion = ((0, -1), (0, 0), (0, 0))
        # For each 4x4 samples of a plane: -1 until decoded, 0 if inter, else its generation from 1.
        self.waves = [
            np.full((plane.height // 4 + 16, plane.width // 4 + 16), -1) for plane in self.layout.planes
        ]
        self.slices = self._slices()

    def chance(self, share):
        return self.random.random() < share

    def deal(self, name, cards):
        """Like a random choice, but every card comes up before any comes again."""
        deck = self.decks.setdefault(name, [])
        if not deck:
            deck += self.random.sample(cards, len(cards))
        return deck.pop()

    def extreme(self, low, high):
        return self.random.choice([low, high, *(self.random.randint(low, high) for _ in range(3))])

    def plans(self):
        """The plan, and that with intra blocks sorted by generation, which every kernel accepts."""
        recipe, size = self.recipe, 1 << self.recipe.ctb_log2
        columns, rows = -(-recipe.width // size), -(-recipe.height // size)
        ctbs = np.zeros(columns * rows, p.CTB)
        lists, marks = (self.leaves, self.predictions, self.transforms, self.intras), []
        for address, ctb in enumerate(ctbs):
            row, column = divmod(address, columns)
            if column in (0, columns // 2):  # two runs a row, as with two tiles
                marks.append([len(each) for each in lists])
            self.slice = ctb["slice"] = address * _SLICES // len(ctbs)
            self.ctb_edges = p.LEFT_EDGE * (column > 0 and self.chance(0.8))
            self.ctb_edges |= p.TOP_EDGE * (row > 0 and self.chance(0.8))
            self._sao(ctb, column, row, columns, rows)
            self._quadtree(column * size, row * size, recipe.ctb_log2)

        marks = np.array([*marks, [len(each) for each in lists]], "i4")
        sections = {
            "slices": self.slices,
            "weights": self._weights(),
            "scaling_factors": self.rng.choice([1, 255, *range(1, 256, 23)], 6 * 1360).astype("u1"),
            "ctbs": ctbs,
            "leaves": _records(self.leaves, p.LEAF),
            "prediction_blocks": _records(self.predictions, p.PREDICTION_BLOCK),
            "transform_blocks": _records(self.transforms, p.TRANSFORM_BLOCK),
            "coefficients": np.array(self.coefficients, "i8" if self.format.extended_precision else "i4"),
            "intra_blocks": _records(self.intras, p.INTRA_BLOCK),
            "generations": np.bincount([b["generation"] for b in self.intras]).cumsum()[1:].astype("i4"),
            "row_runs": np.stack([marks[:-1], marks[1:]], -1).ravel().view(p.ROW_RUN),
        }
        fields = self.layout.header_fields() | {
            "ctb_log2": recipe.ctb_log2,
            "width_in_ctbs": columns,
            "height_in_ctbs": rows,
            "cb_qp_offset": self.extreme(-12, 12),
            "cr_qp_offset": self.extreme(-12, 12),
            "strong_intra_smoothing": recipe.calm or self.chance(0.5),
            "constrained_intra_pred": recipe.constrained,
            "residual_samples": self.residual_samples,
            "used_slots": (1 << p.REFERENCE_SLOTS) - 1,
            "has_deblocking": 1,
            "has_sao": 1,
            "has_unfiltered": recipe.unfiltered,
        }
        fields |= self._more_fields()
        by_generation = _records(sorted(self.intras, key=lambda block: block["generation"]), p.INTRA_BLOCK)
        return _pack(fields, sections), _pack(fields, sections | {"intra_blocks": by_generation})

    def _more_fields(self):
        return {}

    def _slices(self):
        slices = np.zeros(_SLICES + 1, p.SLICE)
        for number, record in enumerate(slices[:-1]):
            record["beta_offset"], record["tc_offset"] = 2 * self.extreme(-6, 6), 2 * self.extreme(-6, 6)
            record["weights"] = 0 if self.recipe.calm else (0, 1, 0, 2)[number]
            record["reference_count"] = p.REFERENCE_SLOTS
            record["slots"] = [self.rng.permutation(p.REFERENCE_SLOTS) for _ in range(2)]
        return slices

    def _weights(self):
        tables = np.zeros(self.slices["weights"].max(), p.WEIGHTS)
        for table in tables:
            table["log2_denominator"] = denominators = self.extreme(0, 7), self.extreme(0, 7)
            for which, index, plane in np.ndindex(2, 16, len(self.depths)):
                one, half = 1 << denominators[plane > 0], 1 << (self.depths[plane] - 1)
                wild = one + self.extreme(-128, 127), self.extreme(-half, half - 1)
                mild = one + self.random.randint(-1, 1), self.random.randint(-9, 9)
                table["weight_and_offset"][which, index, plane] = wild if self.chance(0.5) else mild
        return tables

    def _sao(self, ctb, column, row, columns, rows):
        for plane, depth in enumerate(self.depths):
            if plane < 2:
                kind = self.random.choice([p.SAO_OFF, p.SAO_BAND, p.SAO_EDGE, p.SAO_EDGE])
                direction = self.random.randrange(4)
            largest = ((1 << (min(depth, 10) - 5)) - 1) << max(depth - 10, 0)
            signs = (1, 1, -1, -1) if kind == p.SAO_EDGE else self.rng.choice([-1, 1], 4)
            ctb["sao_type"][plane] = kind
            if kind != p.SAO_OFF:
                ctb["sao_class"][plane] = direction if kind == p.SAO_EDGE else self.extreme(0, 31)
                ctb["sao_offsets"][plane] = [sign * self.extreme(0, largest) for sign in signs]
        closed = self.random.choice([0, 0.4])
        for dy, dx in np.ndindex(3, 3):
            inside = 0 <= column + dx - 1 < columns and 0 <= row + dy - 1 < rows
            if inside and (dx == dy == 1 or not self.chance(closed)):
                ctb["sao_neighbours"] |= 1 << (3 * dy + dx)

    def _quadtree(self, x, y, log2_size):
        recipe, size = self.recipe, 1 << log2_size
        if x >= recipe.width or y >= recipe.height:
            return
        fits = x + size <= recipe.width and y + size <= recipe.height
        if log2_size > 3 and (not fits or self.chance(recipe.split_share)):
            for dy, dx in np.ndindex(2, 2):
                self._quadtree(x + dx * size // 2, y + dy * size // 2, log2_size - 1)
        else:
            self._coding_unit(x, y, log2_size)

    def _coding_unit(self, x, y, log2_size):
        intra = self.chance(self.recipe.intra_share)
        pcm = intra and log2_size < 6 and not self.recipe.calm and self.chance(0.08)
        bypass = self.recipe.unfiltered and self.chance(0.15)
        partition = _WHOLE if intra else self._prediction_units(x, y, log2_size)
        qp = self.random.randint(25, 51) if self.chance(0.7) else self.extreme(48 - 6 * self.depths[0], 51)
        info = qp << 8 | p.IS_INTRA * intra | p.UNFILTERED * bypass
        if self.chance(0.95):
            info |= p.LEFT_EDGE | p.TOP_EDGE | (p.LEFT_INNER | p.TOP_INNER) * (len(partition) > 1)
        inner = (1 << self.recipe.ctb_log2) - 1
        outer_edges = self.ctb_edges | p.LEFT_EDGE * (x & inner > 0) | p.TOP_EDGE * (y & inner > 0)
        self._fill(Unit(x, y, log2_size, intra, bypass, info, outer_edges), pcm, len(partition))

    def _squares(self, x, y, log2_size):
        return [(0, x, y, log2_size), *self._chroma_squares(x, y, log2_size)]

    def _fill(self, unit, pcm, partitions):
        x, y, log2_size, intra, *_ = unit
        if pcm:
            self._leaf(unit, x, y, log2_size, False)
            for square in self._squares(x, y, log2_size):
                self._intra_block(*square, p.PCM, self.residual_samples, False)
                levels = self.rng.integers(0, 1 << self.depths[square[0]], 1 << 2 * square[3])
                self._add_transform(*square, p.BYPASS, p.OF_INTRA, np.arange(len(levels)), levels)
        elif intra or self.chance(0.7):
            self._transform_tree(unit, x, y, log2_size)
        else:
            self._leaf(unit, x, y, log2_size, False)
        if not intra:
            for square in self._squares(x, y, log2_size):
                self._area(*square)[:] = 0

    def _prediction_units(self, x, y, log2_size):
        shapes = [_WHOLE, _WHOLE, *_HALVES, *([_QUARTERS, *_ASYMMETRIC] if log2_size > 3 else [])]
        partition, quarter = self.deal(("partition", log2_size), shapes), 1 << (log2_size - 2)
        lists = self.slices[self.slice]["slots"].tolist()
        for left, top, width, height in quarter * np.array(partition):
            slots, *vectors = self.motion = self._next_motion(may_use_both=width + height > 12)
            self.predictions.append(
                {
                    "x": x + left,
                    "y": y + top,
                    "width": width,
                    "height": height,
                    "slot": slots,
                    "mv": [
                        (v[1] << 16 | v[0] & 0xFFFF) * (s >= 0) for s, v in zip(slots, vectors, strict=True)
                    ],
                    "ref_idx": [own.index(s) if s >= 0 else -1 for s, own in zip(slots, lists, strict=True)],
                    "slice": self.slice,
                    "cu_log2": log2_size,
                }
            )
        return partition

    def _next_motion(self, may_use_both):
        """Often close to the block before, where boundary strengths are hardest to derive."""
        slots, *vectors = self.motion
        if self.chance(0.4):
            nudges = self.rng.choice([0, 0, 0, 0, 3, -3, 4, -4], (2, 2))
            vectors = np.clip(nudges + vectors, -32768, 32767).tolist()
            if self.chance(0.4):
                slots, vectors = slots[::-1], vectors[::-1]
            if self.chance(0.2):
                slots = slots[0], self.random.randrange(p.REFERENCE_SLOTS)
        else:
            slots = [self.random.randrange(p.REFERENCE_SLOTS) for _ in range(2)]
            vectors = [self._vector(), self._vector()]
            if self.chance(0.25):
                slots[1], vectors[1] = slots[0], self.random.choice(vectors)
        slots = list(slots)
        if min(slots) >= 0 and (not may_use_both or self.chance(0.35)):
            slots[self.random.randrange(2)] = -1
        return slots, *vectors

    def _vector(self):
        reach = self.random.choice([40, 40, 40, 400, 32768])
        x, y = (self.extreme(-reach, reach - 1) for _ in "xy")
        if reach == 32768:
            return [x, y]
        fractions = self.deal("fractions", [0] * 12 + [*range(64)])
        return [x & -8 | fractions & 7, y & -8 | fractions >> 3]

    def _leaf(self, unit, x, y, log2_size, coded):
        outer = p.LEFT_EDGE * (x == unit.x) | p.TOP_EDGE * (y == unit.y)
        info = unit.info & ~(outer & ~unit.outer_edges) | p.IS_CODED * coded
        self.leaves.append({"x": x, "y": y, "info": info, "log2_size": log2_size, "cu_log2": unit.log2_size})

    def _chroma_squares(self, x, y, log2_size):
        shift_x, shift_y = self.format.shift_x, self.format.shift_y
        log2_size -= shift_x
        return [
            (plane, x >> shift_x, (y >> shift_y) + (square << log2_size), log2_size)
            for plane in range(1, len(self.depths))
            for square in range(1 + shift_x - shift_y)
        ]

    def _transform_tree(self, unit, x, y, log2_size):
        if log2_size > 5 or (log2_size > 2 and self.chance(0.7 * self.recipe.split_share)):
            for dy, dx in np.ndindex(2, 2):
                half = log2_size - 1
                self._transform_tree(unit, x + (dx << half), y + (dy << half), half)
        else:
            self._transform_unit(unit, x, y, log2_size)

    def _transform_unit(self, unit, x, y, log2_size):
        coded, luma = self.chance(0.6), len(self.transforms)
        self._leaf(unit, x, y, log2_size, coded)
        self._block(unit, (0, x, y, log2_size), coded)
        if log2_size == 2 and self.format.shift_x:
            if not x & y & 4:
                return
            x, y, log2_size = x - 4, y - 4, 3
        for square in self._chroma_squares(x, y, log2_size):
            crosses = coded and self.format.chroma_format == 3 and self.chance(0.4)
            self._block(unit, square, self.chance(0.6), crosses)
            if crosses:
                scale = self.random.choice([-1, 1]) << self.random.randrange(4)
                self.transforms[-1] |= {"res_scale": scale, "luma_distance": len(self.transforms) - 1 - luma}

    def _block(self, unit, square, coded, crosses=False):
        if unit.intra:
            mode = self.deal(("mode", square[0], square[3]), [p.PLANAR, p.DC, 10, 26, *range(35)])
            self._intra_block(*square, mode, self.residual_samples if coded or crosses else -1, unit.bypass)
        if coded:
            self._residual(unit, *square)
        elif crosses:
            nothing = np.zeros(0, int)
            self._add_transform(*square, p.BYPASS, p.OF_INTRA * unit.intra, nothing, nothing)

    def _residual(self, unit, plane, x, y, log2_size):
        size, depth = 1 << log2_size, self.depths[plane]
        kind = p.DST if unit.intra and plane == 0 and size == 4 else p.DCT
        kind = p.BYPASS if unit.bypass else p.SKIP if self.chance(0.25) else kind
        flags = p.OF_INTRA * unit.intra
        if not (kind == p.SKIP and size > 4):
            flags |= p.SCALED * self.chance(0.5)
        if kind >= p.SKIP:
            flags |= p.ROTATED * (unit.intra and size == 4 and self.chance(0.5))
            flags |= self.random.choice([0, p.RDPCM_ACROSS, p.RDPCM_DOWN])

        inside = np.arange(self.extreme(1, size))[:, None] * size + np.arange(self.extreme(1, size))
        places = self.rng.permutation(inside.ravel())[: self.extreme(1, inside.size)]
        if (
            self.deal(("dense", kind, size), [True, False, False, False, False, False])
            and not self.recipe.calm
        ):
            places = self.rng.permutation(size * size)
        limit = 1 << (max(15, depth + 6) if self.format.extended_precision else 15)
        style = 0 if self.recipe.calm else self.random.randrange(6)
        qp = self.extreme(0, 3 + 6 * depth)
        if style < 3:  # mild, as clipping would hide a wrong sum
            levels = self.rng.choice([-3, -2, -1, 1, 2, 3], len(places))
            qp = self.random.randint(0, 6 * depth - (44 if self.recipe.calm else 18))
        elif style == 3:
            levels = self.rng.integers(-limit, limit, len(places)) >> self.random.randrange(14) | 1
        elif style == 4:
            levels = self.rng.choice([-limit, limit - 1], len(places))
        else:  # all of one sign, for the largest sums
            levels = np.full(len(places), self.random.choice([-limit, limit - 1]))
        self._add_transform(plane, x, y, log2_size, kind, flags, places, levels, qp)

    def _add_transform(self, plane, x, y, log2_size, kind, flags, places, levels, qp=0):
        rows, columns = divmod(places, 1 << log2_size)
        self.transforms.append(
            {"x": x, "y": y, "plane": plane, "log2_size": log2_size, "kind": kind, "flags": flags, "qp": qp}
            | {"first_coefficient": len(self.coefficients), "coefficient_count": len(places)}
            | {"last_x": columns.max(initial=0), "last_y": rows.max(initial=0)}
            | {"residual": self.residual_samples}
        )
        self.coefficients += (levels << p.POSITION_BITS | rows << 5 | columns).tolist()
        self.residual_samples += 1 << 2 * log2_size

    def _area(self, plane, x, y, log2_size):
        units = 1 << (log2_size - 2)
        return self.waves[plane][y // 4 : y // 4 + units, x // 4 : x // 4 + units]

    def _intra_block(self, plane, x, y, log2_size, mode, residual, bypass):
        waves, column, row, units = self.waves[plane], x // 4, y // 4, 1 << (log2_size - 2)
        has = self.random.choice(_BORDERS) if self.chance(0.25) else (1, 1, 1, 1)
        has = (0, 0, 0, 0) if mode == p.PCM else has

        def decoded(run, exists):
            return run[np.logical_and.accumulate(run >= 0)].tolist() if exists else []

        left = decoded(waves[row : row + 2 * units, column - 1], has[0] and x)
        corner = decoded(waves[row - 1, column - 1 : column], has[1] and x and y)
        top = decoded(waves[row - 1, column : column + units], has[2] and y)
        top_right = decoded(waves[row - 1, column + units : column + 2 * units], has[3] and y)
        if self.chance(0.2):  # as at the picture's border
            left = left[: self.random.randint(units, 2 * units)]
            top_right = top_right[: self.random.randint(0, units)]
        generation = 1 + max([0, *left, *corner, *top, *top_right])
        self._area(plane, x, y, log2_size)[:] = generation

        flags = p.HAS_CORNER * bool(corner) | p.HAS_TOP * bool(top)
        if mode not in (p.DC, p.PCM) and log2_size > 2 and (plane == 0 or self.format.chroma_format == 3):
            steep = min(abs(mode - 26), abs(mode - 10)) > (7, 1, 0)[log2_size - 3]
            flags |= p.SMOOTHED * (steep and self.chance(0.85))
        flags |= p.EDGE_FILTERED * (plane == 0 and log2_size < 5 and (mode == p.DC or not bypass))
        self.intras.append(
            {"x": x, "y": y, "plane": plane, "log2_size": log2_size, "mode": mode, "flags": flags}
            | {"left": 4 * len(left), "top_right": 4 * len(top_right)}
            | {"residual": residual, "generation": generation}
        )


def _records(rows, dtype):
    records = np.zeros(len(rows), dtype)
    for name in dtype.names if rows else ():
        if any(name in row for row in rows):
            records[name] = [row.get(name, 0) for row in rows]
    return records


def _pack(fields, sections):
    header, end = np.zeros(1, p.HEADER), round_up(p.HEADER.itemsize, 64)
    places = [(0, header)]
    for name, records in sections.items():
        fields |= {f"{name}_offset": end, f"{name}_count": len(records)}
        places.append((end, records))
        end = round_up(end + records.nbytes, 64)
    for name, value in (fields | {"nbytes": end}).items():
        header[name] = value
    memory = page_aligned(end)
    for offset, records in places:
        memory[offset : offset + records.nbytes] = records.view(np.uint8)
    return p.Plan(memory)
