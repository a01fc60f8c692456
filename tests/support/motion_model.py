"""Motion derivation (8.5.3.2) in the shape of the standard: whole candidate lists, and a map of 4×4 blocks.

A block's motion is an Entry or None for each list.
"""

import itertools
from typing import NamedTuple

# Table 8-7: l0CandIdx and l1CandIdx.
_COMBINATIONS = [
    pair for later in range(4) for other in range(later) for pair in ((other, later), (later, other))
]


class Entry(NamedTuple):
    ref_idx: int
    poc: int
    mv: tuple[int, int]


def clip3(low, high, value):
    return min(max(value, low), high)


def scale(mv, td, tb):
    td, tb = clip3(-128, 127, td), clip3(-128, 127, tb)
    tx = int((16384 + (abs(td) >> 1)) / td)
    factor = clip3(-4096, 4095, (tb * tx + 32) >> 6)
    products = (factor * value for value in mv)
    return tuple(clip3(-32768, 32767, (-1 if p < 0 else 1) * ((abs(p) + 127) >> 8)) for p in products)


class PictureModel:
    def __init__(self, stream, poc, long_term):
        self.stream, self.poc, self.long_term = stream, poc, long_term
        self.blocks = {}  # motion by x, y, width and height
        self.map = {}

    def start_region(self, lists, merge_candidates, collocated, collocated_from_l0):
        """A new slice or tile, from which nothing earlier is available (6.4.1). `lists` hold POCs."""
        self._lists, self._merge_candidates = lists, merge_candidates
        self._collocated, self._collocated_from_l0 = collocated, collocated_from_l0
        self._available = {}

    def add_unit(self, x, y, unit):
        for part_idx, (block, place) in enumerate(zip(unit.blocks, unit.places(x, y), strict=True)):
            if not isinstance(block, int):
                motion = tuple(
                    vector and self._explicit(place, which, vector) for which, vector in enumerate(block)
                )
            elif self.stream.merge_level > 2 and unit.size == 8:  # singleMCLFlag
                motion = self._merge_list((x, y, 8, 8), None)[block]
            else:
                motion = self._merge_list(place, unit.partition if part_idx else None)[block]
            left, top, width, height = place
            if width + height == 12 and all(motion):
                motion = motion[0], None
            self.blocks[place] = motion = self._restricted(motion, width, height)
            for cell in itertools.product(range(left, left + width, 4), range(top, top + height, 4)):
                self.map[cell] = self._available[cell] = motion

    def _restricted(self, motion, width, height):
        """Screen content has more rules."""
        return motion

    def _entry(self, which, ref_idx, mv):
        return mv and Entry(ref_idx, self._lists[which][ref_idx], mv)

    def _neighbours(self, place, merge_level=0):
        """A0, A1, B0, B1 and B2."""
        x, y, w, h = place
        for nx, ny in (x - 1, y + h), (x - 1, y + h - 1), (x + w, y - 1), (x + w - 1, y - 1), (x - 1, y - 1):
            is_parallel = (nx >> merge_level, ny >> merge_level) == (x >> merge_level, y >> merge_level)
            yield None if is_parallel else self._available.get((nx & -4, ny & -4))

    def _merge_list(self, place, second_of):
        """8.5.3.2.2 to 8.5.3.2.5."""
        a0, a1, b0, b1, b2 = self._neighbours(place, self.stream.merge_level)
        a1 = None if second_of in ("Nx2N", "nLx2N", "nRx2N") else a1
        b1 = None if second_of in ("2NxN", "2NxnU", "2NxnD") else b1
        rivals = [(a1, []), (b1, [a1]), (b0, [b1]), (a0, [a1]), (b2, [a1, b1])]
        found = [motion for motion, others in rivals if motion and motion not in others][:4]

        active = [which for which in (0, 1) if self._lists[which]]
        temporal = tuple(
            self._entry(which, 0, self._temporal(place, which, 0)) if which in active else None
            for which in (0, 1)
        )
        found += [temporal] * any(temporal)
        if len(active) == 2 and len(found) < self._merge_candidates:
            for first, second in _COMBINATIONS[: len(found) * (len(found) - 1)]:
                l0, l1 = found[first][0], found[second][1]
                if l0 and l1 and (l0.poc, l0.mv) != (l1.poc, l1.mv):
                    found.append((l0, l1))
        for zero_idx in range(5):
            ref_idx = zero_idx if all(zero_idx < len(self._lists[which]) for which in active) else 0
            found.append(
                tuple(self._entry(which, ref_idx, (0, 0)) if which in active else None for which in (0, 1))
            )
        return found

    def _explicit(self, place, which, vector):
        """8.5.3.2.6 and 8.5.3.2.7."""
        target = self._lists[which][vector.ref_idx]

        def entries(neighbours):
            return [e for motion in neighbours if motion for e in (motion[which], motion[1 - which]) if e]

        def same_picture(neighbours):
            return next((e.mv for e in entries(neighbours) if e.poc == target), None)

        def any_picture(neighbours):
            return next(filter(None, (self._aimed(self, e, target) for e in entries(neighbours))), None)

        a0, a1, *above = self._neighbours(place)
        a, b = same_picture([a0, a1]) or any_picture([a0, a1]), same_picture(above)
        if not (a0 or a1):  # isScaledFlag
            a, b = b, any_picture(above)
        predictors = [a, b if b != a else None, self._temporal(place, which, vector.ref_idx), (0, 0), (0, 0)]
        predictor = [mv for mv in predictors if mv][vector.mvp_flag]
        mv = tuple((part + 2**15) % 2**16 - 2**15 for part in self._sum(predictor, vector, target))
        return self._entry(which, vector.ref_idx, mv)

    def _sum(self, predictor, vector, target):
        return (p + d for p, d in zip(predictor, vector.mvd, strict=True))

    def _aimed(self, owner, entry, target):
        """A vector of the picture `owner` as a predictor into `target`, if it can be one."""
        if (entry.poc in owner.long_term) != (target in self.long_term):
            return None
        distances = owner.poc - entry.poc, self.poc - target
        return (
            entry.mv
            if target in self.long_term or distances[0] == distances[1]
            else scale(entry.mv, *distances)
        )

    def _temporal(self, place, which, ref_idx):
        """8.5.3.2.8 and 8.5.3.2.9."""
        if not self._collocated:
            return None
        x, y, width, height = place
        stream, positions = self.stream, [(x + width // 2, y + height // 2)]
        is_inside = x + width < stream.width and y + height < stream.height
        if is_inside and y // stream.ctb_size == (y + height) // stream.ctb_size:
            positions.insert(0, (x + width, y + height))
        looks_only_back = all(poc <= self.poc for pocs in self._lists for poc in pocs)
        source = which if looks_only_back else int(self._collocated_from_l0)
        for col_x, col_y in positions:
            if motion := self._collocated.map.get((col_x & -16, col_y & -16)):
                entry = motion[source] or motion[1 - source]
                if mv := self._aimed(self._collocated, entry, self._lists[which][ref_idx]):
                    return mv
        return None
