"""What screen content's inter units decode to, in the shape of the standard. It knows no loop filter."""

from dataclasses import dataclass

import numpy as np

from tests.support.motion_model import PictureModel

LEVEL_SCALE = 40, 45, 51, 57, 64, 72
# Tables 8-8 and 8-9, up to the half sample. The others are their mirror images.
_LUMA = [0, 0, 0, 64, 0, 0, 0, 0], [-1, 4, -10, 58, 17, -5, 1, 0], [-1, 4, -11, 40, 40, -11, 4, -1]
_CHROMA = [0, 64, 0, 0], [-2, 58, 10, -2], [-4, 54, 16, -2], [-6, 46, 28, -4], [-4, 36, 36, -4]


@dataclass
class Aim:
    """In place of a Vector: the model works out the difference that gives `mv`."""

    mv: tuple[int, int]
    ref_idx: int = 0
    mvp_flag: int = 0
    mvd: tuple[int, int] | None = None


class ScreenModel(PictureModel):
    def __init__(self, stream, poc, has_integer_vectors):
        super().__init__(stream, poc, [poc])
        self.has_integer_vectors, self.strays = has_integer_vectors, 0

    def _is_whole(self, poc):
        return self.has_integer_vectors or poc == self.poc

    def _sum(self, predictor, vector, target):
        shift = 2 * self._is_whole(target)
        if isinstance(vector, Aim):
            vector.mvd = tuple((v >> shift) - (p >> shift) for v, p in zip(vector.mv, predictor, strict=True))
        return ((p >> shift) + d << shift for p, d in zip(predictor, vector.mvd, strict=True))

    def _restricted(self, motion, width, height):
        first, second = motion = tuple(
            e._replace(mv=(e.mv[0] & -4, e.mv[1] & -4)) if e and self._is_whole(e.poc) else e for e in motion
        )
        has_two_versions = self.stream.copies and self.stream.deblocking
        if has_two_versions and width == height == 8 and all(motion) and first[1:] != second[1:]:
            return (first, None) if all((e.mv[0] | e.mv[1]) & 3 for e in motion) else motion
        return motion

    def predict(self, place, is_decoded):
        """8.5.3.3, for each plane. `is_decoded` has an entry for each luma sample."""
        stream, entries = self.stream, [entry for entry in self.blocks[place] if entry]
        if not all(self._may_copy(place, e.mv, is_decoded) for e in entries if e.poc == self.poc):
            self.strays += 1
            return [1 << stream.bit_depth - 1] * len(stream.scales())
        shift, planes = 13 - stream.bit_depth + len(entries), []
        for plane in range(len(stream.scales())):
            total = sum(self._interpolated(place, plane, entry) for entry in entries)
            planes.append(np.clip(total + (1 << shift - 1) >> shift, 0, (1 << stream.bit_depth) - 1))
        return planes

    def _may_copy(self, place, mv, is_decoded):
        x, y, width, height = place
        # offsetX and offsetY: a chroma vector between two samples reads further.
        more_x, more_y = (2 * (v // 4 % scale) for v, scale in zip(mv, self.stream.scales()[-1], strict=True))
        left, top = x + mv[0] // 4 - more_x, y + mv[1] // 4 - more_y
        source = is_decoded[top : top + height + 2 * more_y, left : left + width + 2 * more_x]
        return min(left, top) >= 0 and source.sum() == (width + 2 * more_x) * (height + 2 * more_y)

    def _interpolated(self, place, plane, entry):
        values, filters = self.stream.pictures[entry.poc][plane].astype(int), _CHROMA if plane else _LUMA
        steps = 2 * len(filters) - 2
        for axis, shift in enumerate((self.stream.bit_depth - 8, 6)):
            scale = self.stream.scales()[plane][axis]
            whole, fraction = divmod(entry.mv[axis] * steps // (4 * scale), steps)
            taps = filters[fraction] if fraction < len(filters) else filters[steps - fraction][::-1]
            first = place[axis] // scale + whole + 1 - len(taps) // 2 + np.arange(place[2 + axis] // scale)
            values = (
                sum(tap * values.take(first + k, 1 - axis, mode="clip") for k, tap in enumerate(taps))
                >> shift
            )
        return values


def dc_residual(level, qp, depth):
    """8.6.2 to 8.6.4, for 8×8 samples that have only their first coefficient. They are all the same."""
    scaled = ((level * 16 * LEVEL_SCALE[qp % 6] << qp // 6) + (1 << depth - 3)) >> depth - 2
    column = (64 * min(max(scaled, -32768), 32767) + 64) >> 7
    return (64 * column + (1 << 19 - depth)) >> 20 - depth


def from_ycgco(y, cg, co, is_lossless):
    """8.6.8, where all planes have one depth."""
    if not is_lossless:
        return y + cg, y - cg - co, y - cg + co
    between = y - (cg >> 1)
    blue = between - (co >> 1)
    return between + cg, blue, blue + co
