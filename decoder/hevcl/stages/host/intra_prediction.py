"""The vector routine for one intra block (8.4.4.2), from its neighbours to its constructed samples."""

from typing import NamedTuple

import numpy as np

from hevcl.native.routines import Variable, both_ways, cases, routine, steps, table, when
from hevcl.native.simd import multiply_rounded, transposed
from hevcl.native.values import Value, clip, gathered, joined, maximum, minimum, shuffled, total, where
from hevcl.plan.records import DC, EDGE_FILTERED, PCM, PLANAR, SMOOTHED
from hevcl.plan.tables import INTRA_ANGLE, INVERSE_ANGLE
from hevcl.stages.host.blocks import Rows, Square, construct, largest_sample, squares

_BLOCK_BYTES, _LINE_BYTES = 4 * 32 * 32, 4 * 128
SCRATCH_BYTES = 2 * _BLOCK_BYTES + 2 * _LINE_BYTES
_ANGULAR = DC + 1


class _Neighbours(NamedTuple):
    """Both sides count away from the corner, and are twice as long as the block."""

    left: Value
    corner: Value
    top: Value


def _read(picture: Rows, size: int, left_count: Value, top_right: Value) -> _Neighbours:
    """Of a block that lacks at most the far ends of its sides (8.4.4.2.2)."""
    column = Rows(picture.at(-1), 1, picture.bits)
    offsets = [y * picture.pitch for y in range(2 * size)]
    lowest = (left_count - 1) * picture.pitch
    left = gathered([column.load(at if y < size else minimum(at, lowest), 0) for y, at in enumerate(offsets)])
    top = picture.load(0, -1, 2 * size)
    top = where(top.like(range(2 * size)) < top_right + size, top, picture.load(top_right + (size - 1), -1))
    return _Neighbours(left, picture.load(-1, -1), top)


def _smoothed(p: _Neighbours) -> _Neighbours:
    """8.4.4.2.3."""
    last = p.top.lanes - 1

    def side(own: Value) -> Value:
        before = shuffled(own, own.like(p.corner), [last + 1, *range(last)])
        filtered = (before + 2 * own + own[[*range(1, last + 1), last]] + 2) >> 2
        return shuffled(filtered, own, [*range(last), 2 * last + 1])

    return _Neighbours(side(p.left), (p.left.lane(0) + 2 * p.corner + p.top.lane(0) + 2) >> 2, side(p.top))


def _is_straight(p: _Neighbours, limit: Value) -> Value:
    left, top = (abs(p.corner + side.lane(63) - 2 * side.lane(31)) for side in (p.left, p.top))
    return maximum(left, top) < limit


def _straightened(p: _Neighbours) -> _Neighbours:
    def side(own: Value) -> Value:
        rise = own.like(own.lane(63) - p.corner)
        ramp = multiply_rounded(rise, own.like([(step << 9) & 0x7FFF for step in range(1, 65)])) + p.corner
        return shuffled(ramp, own, [*range(63), 127])

    return _Neighbours(side(p.left), p.corner, side(p.top))


class _Prediction:
    """Writes `self.block`. Lane by lane, `x` and `y` are the place within a vector of the square."""

    def __init__(self, square: Square, work: int, scratch: Value) -> None:
        self.square, self.size = square, square.size
        self.block, self._unturned = (Rows(scratch + at, square.size, work) for at in (0, _BLOCK_BYTES))
        self._side = Rows(scratch + 2 * _BLOCK_BYTES, 0, work)
        self._ref = Rows(scratch + 2 * _BLOCK_BYTES + _LINE_BYTES, 0, work)
        self._ref = self._ref._replace(address=self._ref.at(31))
        self._columns = [lane % square.size for lane in range(square.lanes)]
        self._lines = [lane // square.size for lane in range(square.lanes)]
        self.x, self.y = scratch.constant(work, self._columns), scratch.constant(work, self._lines)

    def _beside(self, y: Value) -> Value:
        return self._side.load(y, 0, self.square.height)[self._lines]

    def planar(self, p: _Neighbours, bits: int) -> None:
        """8.4.4.2.4."""
        size, x, top = self.size, self.x.to(bits), p.top[self._columns].to(bits)
        right, bottom = p.top.lane(size).to(bits), p.left.lane(size).to(bits)
        self._side.store(0, 0, p.left)
        fixed, slope = (x + 1) * right + size * top + size, bottom - top
        for y in self.square.rows(self.block.address):
            value = fixed + (size - 1 - x) * self._beside(y).to(bits) + (self.y.to(bits) + (y + 1)) * slope
            self.block.store(0, y, (value >> size.bit_length()).to(self.block.bits))

    def dc(self, p: _Neighbours, bits: int, filters_edges: Value) -> None:
        """8.4.4.2.5."""
        size = self.size
        mean = ((total((p.left[:size] + p.top[:size]).to(bits)) + size) >> size.bit_length()).to(
            self.block.bits
        )
        self._side.store(0, 0, p.left)
        edge = where(filters_edges, 0, -1)
        for y in self.square.rows(self.block.address):
            left = where(self.x.equals(edge), self._beside(y), mean)
            top = where((self.y + y).equals(edge), p.top[self._columns], mean)
            self.block.store(0, y, (left + top + (2 * mean + 2)) >> 2)

    def angular(self, p: _Neighbours, mode: Value, filters_edges: Value, largest: Value | int) -> None:
        """8.4.4.2.6. Modes below 18 are worked out as their mirror image, and then transposed."""
        square, size, is_vertical = self.square, self.size, mode >= 18
        angle = Rows(table(mode, INTRA_ANGLE, 8), 0, 8).load(mode, 0).to(64)
        main = where(is_vertical, p.top, p.left)
        self._side.store(0, 0, where(is_vertical, p.left, p.top))
        self._project(mode, angle)
        self._ref.store(0, 0, p.corner)
        self._ref.store(1, 0, main)
        rows = self.block._replace(address=where(is_vertical, self.block.address, self._unturned.address))
        for is_edged in both_ways(angle.equals(0) & filters_edges) if size < 32 else [False]:
            for y in square.rows(mode):
                if is_edged:
                    edge = clip(0, largest, ((self._beside(y) - p.corner) >> 1) + main.lane(0))
                    rows.store(0, y, where(self.x.equals(0), edge, main[self._columns]))
                    continue
                wholes = [((y + (line + 1)) * angle) >> 5 for line in range(square.height)]
                near, far = (
                    joined([self._ref.load(whole + by, 0, size) for whole in wholes]) for by in (1, 2)
                )
                fraction = ((self.y + (y + 1)) * angle) & 31
                rows.store(0, y, near + multiply_rounded(far - near, fraction << 10))
        with when(~is_vertical):
            self._transpose()

    def _project(self, mode: Value, angle: Value) -> None:
        """Extend the main side backwards from the other. In small blocks, doing so in vain beats a branch."""
        inverse = Rows(table(mode, INVERSE_ANGLE, 16), 0, 16).load(mode, 0).to(64)
        first = angle.like(1 - self.size) if self.size <= 8 else ((self.size * angle) >> 5) + 1
        with when(first < 0):
            for x in steps(first, angle.like(0), unrolls=self.size <= 8):
                self._ref.store(
                    x, 0, self._side.load((((x * inverse + 128) >> 8) - 1) & (2 * self.size - 1), 0)
                )

    def _transpose(self) -> None:
        size, source = self.size, self._unturned
        if size == 4:
            self.block.store(0, 0, source.load(0, 0, 16)[[4 * (lane % 4) + lane // 4 for lane in range(16)]])
            return
        for y in steps(0, source.address.like(size), min(size, 16)):
            for x in steps(0, source.address.like(size), 8):
                tiles = range(0, min(size, 16), 8)
                lines = [
                    joined([source.load(x, y + (tile + line), 8) for tile in tiles]) for line in range(8)
                ]
                for line, vector in enumerate(transposed(lines)):
                    self.block.store(y, x + line, vector)


@routine
def predict(
    sample: int,
    work: int,
    address: Value,
    pitch: Value,
    log2_size: Value,
    mode: Value,
    flags: Value,
    left_count: Value,
    top_right: Value,
    line: Value,
    residual: Value,
    depth: Value,
    straight_limit: Value,
    scratch: Value,
) -> None:
    """Unless it is 0, `line` has the neighbours, as the reference lays them out. `residual` may be 0 too."""
    picture, zeros = Rows(address, pitch, sample), table(address, np.zeros(32 * 32), work)
    for square in squares(log2_size):
        size = square.size
        blank = address.constant(work, [0] * 2 * size)
        variables = Variable(blank), Variable(blank.lane(0)), Variable(blank)

        def keep(neighbours: _Neighbours, variables: tuple[Variable, ...] = variables) -> None:
            for variable, value in zip(variables, neighbours, strict=True):
                variable.value = value.to(work, is_unsigned=True)

        for is_gathered in both_ways(line.differs(0)):
            given = Rows(line, 0, work)
            if is_gathered:
                sides = given.load(0, 0, 2 * size)[::-1], given.load(2 * size + 1, 0, 2 * size)
                keep(_Neighbours(sides[0], given.load(2 * size, 0), sides[1]))
            else:
                keep(_read(picture, size, left_count, top_right))
        if size > 4:
            with when((flags & SMOOTHED).differs(0)):
                p = _Neighbours(*(variable.value for variable in variables))
                for is_straight in both_ways(_is_straight(p, straight_limit)) if size == 32 else [False]:
                    keep(_straightened(p) if is_straight else _smoothed(p))

        p, prediction = (
            _Neighbours(*(variable.value for variable in variables)),
            _Prediction(square, work, scratch),
        )
        filters_edges = (flags & EDGE_FILTERED).differs(0)
        for kind in cases(mode, (PLANAR, DC, PCM, _ANGULAR)):
            if kind == PLANAR:
                prediction.planar(p, 2 * sample)
            elif kind == DC:
                prediction.dc(p, 2 * sample, filters_edges)
            elif kind == _ANGULAR:
                prediction.angular(p, mode, filters_edges, largest_sample(sample, depth))
        predicted = prediction.block._replace(
            address=where(mode.equals(PCM), zeros, prediction.block.address)
        )
        construct(
            square, predicted, Rows(where(residual.differs(0), residual, zeros), size, work), picture, depth
        )
