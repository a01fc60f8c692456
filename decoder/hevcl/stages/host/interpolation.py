"""Vector routines for the samples of inter prediction (8.5.3.3.3, 8.5.3.3.4).

Where intermediate values have twice the bits of samples, they stay split (see `native/simd.py`) to the end.
"""

from collections.abc import Iterator

from hevcl.native.routines import Variable, both_ways, cases, routine, steps, table, when
from hevcl.native.simd import multiply_pairs, multiply_rounded, split, split_pairs, woven
from hevcl.native.values import (
    Operand,
    Value,
    add_saturated,
    clip,
    gathered,
    joined,
    load,
    maximum,
    minimum,
    prefetch,
    where,
)
from hevcl.plan.tables import CHROMA_FILTER, LUMA_FILTER
from hevcl.stages.host.blocks import Rows, largest_sample

# What becomes of an interpolated block: it is kept for later, or is final, alone or with the kept one.
KEEP, ALONE, AVERAGED = range(3)
BIAS = 8192  # taken from what is kept, which could otherwise pass 16 bits
PITCH = 64
KEPT_BYTES = 4 * PITCH * 64
SCRATCH_BYTES = 4 * PITCH * (1 + 2 * (64 + 7))
_VECTOR_BITS = 256
_AHEAD_BYTES = 128


class _Block:
    """A block to interpolate.

    It is covered in steps of the largest power of two in its width, up to a vector of samples.
    """

    def __init__(self, target: Rows, work: int, width: Value, height: Value, depth: Value) -> None:
        self.target, self.work, self.width, self.height = target, work, width, height
        self.depth = depth.like(8) if target.bits == 8 else depth
        self.shift = maximum(2, 14 - self.depth)
        self._step = minimum(width & -width, _VECTOR_BITS // target.bits)
        self.lanes, self._is_narrowest, self.least_step = 0, False, 2

    def widths(self) -> Iterator[int]:
        most = _VECTOR_BITS // self.target.bits
        for lanes in cases(self._step, (most, most // 2, most // 4)):
            self.lanes, self._is_narrowest = lanes, lanes == most // 4
            yield lanes

    def places(self, more_rows: int = 0) -> Iterator[tuple[Value, Value, Value]]:
        """x and y in the picture, and x in scratch, where even a step of two takes a whole vector."""
        for y in steps(0, self.height + more_rows):
            column = Variable(y.like(0))
            for x in steps(0, self.width, self._step if self._is_narrowest else self.lanes):
                yield x, y, column.value if self._is_narrowest else x
                column.value += self.lanes

    def intermediate(self, sums: Value) -> Value:
        """From a filter's split sums over samples."""
        shifted = sums >> minimum(4, self.depth - 8)
        return shifted if shifted.bits == self.work else woven(shifted)

    def write(self, x: Value, y: Value, clipped: Value) -> None:
        self.copy(x, y, clipped if self.work == self.target.bits else woven(clipped))

    def copy(self, x: Value, y: Value, samples: Value) -> None:
        _fetch_ahead(self.target, x, y)
        counts = [count for count in (8, 4, 2) if self.least_step <= count <= self.lanes]
        for count in cases(self._step, counts) if self._is_narrowest and counts[1:] else [self.lanes]:
            self.target.store(x, y, samples[:count])

    def clipped(self, value: Value) -> Value:
        return clip(0, largest_sample(self.target.bits, self.depth), value)

    def finish(self, x: Value, y: Value, kept: Value, value: Value, ending: Value) -> None:
        """Default weighting. A block that stands alone is averaged with itself."""
        value -= BIAS
        for is_kept in both_ways(ending.equals(KEEP)):
            if is_kept:
                value.store(kept)
                continue
            other = Variable(value)
            with when(ending.equals(AVERAGED)):
                other.value = load(kept, self.work, self.lanes)
            twice = add_saturated(value, other.value)  # what saturates is clipped anyway
            if self.work == 16:
                mean = multiply_rounded(twice, 1 << (14 - self.shift))
            else:
                mean = (twice + (1 << self.shift)) >> (self.shift + 1)
            self.write(x, y, self.clipped(mean + (BIAS >> self.shift)))


def _fetch_ahead(rows: Rows, x: Value, y: Operand) -> None:
    """What the block to the right will probably need. A block has more rows than the processor can follow."""
    prefetch(rows.at(x, y) + _AHEAD_BYTES)


def _taps(is_luma: bool, fraction: Value, bits: int, lanes: int) -> list[Value]:
    """Two by two, for `multiply_pairs`."""
    filters = LUMA_FILTER if is_luma else CHROMA_FILTER
    pairs = Rows(table(fraction, filters, bits), filters.shape[1] // 2, 2 * bits)
    return [pairs.load(pair, fraction).spread(lanes).view(bits) for pair in range(filters.shape[1] // 2)]


def _weighted(vectors: list[Value], taps: list[Value], is_unsigned: bool) -> Value:
    first, *rest = (
        multiply_pairs(*pair, is_unsigned=is_unsigned) for pair in zip(vectors, taps, strict=True)
    )
    return sum(rest, first)


def _across(block: _Block, source: Rows, x: Value, y: Operand, taps: list[Value]) -> Value:
    _fetch_ahead(source, x, y)
    left = x - (len(taps) - 1)
    vectors = [
        joined([source.load(left + 2 * pair + odd, y, block.lanes) for odd in (0, 1)])
        for pair in range(len(taps))
    ]
    return block.intermediate(_weighted(vectors, taps, source.bits < block.work))


def _down(pairs: Rows, column: Value, y: Value, taps: list[Value], is_unsigned: bool) -> Value:
    """Row y of `pairs` holds rows y - 1 and y, lane by lane."""
    vectors = [pairs.load(2 * column, y + 2 * pair + 1, taps[0].lanes) for pair in range(len(taps))]
    return _weighted(vectors, taps, is_unsigned)


@routine
def interpolate(
    sample: int,
    work: int,
    target: Value,
    pitch: Value,
    source_address: Value,
    source_pitch: Value,
    width: Value,
    height: Value,
    fraction_x: Value,
    fraction_y: Value,
    plane: Value,
    depth: Value,
    ending: Value,
    kept_address: Value,
    scratch: Value,
) -> None:
    """The source is read as far as the taps reach, and up to six samples further to the right."""
    block = _Block(Rows(target, pitch, sample), work, width, height, depth)
    source, kept = Rows(source_address, source_pitch, sample), Rows(kept_address, PITCH, work)
    row_before = Rows(scratch, 0, work)
    pairs_address = row_before.at(PITCH)
    directions = where(fraction_x.differs(0), 1, 0) + where(fraction_y.differs(0), 2, 0)
    for lanes in block.widths():
        for direction in cases(directions, range(4)):
            if direction == 0:
                block.least_step = 2
                for is_copied in both_ways(ending.equals(ALONE)):
                    for x, y, column in block.places():
                        _fetch_ahead(source, x, y)
                        samples = source.load(x, y, lanes)
                        if is_copied:
                            block.copy(x, y, samples)
                        else:
                            widened = samples if sample == work else split(samples)
                            block.finish(x, y, kept.at(column, y), widened << block.shift, ending)
                continue
            for is_luma in both_ways(plane.equals(0)):
                above, block.least_step = (3, 4) if is_luma else (1, 2)
                if direction == 1:
                    taps = _taps(is_luma, fraction_x, sample, lanes)
                    for x, y, column in block.places():
                        block.finish(x, y, kept.at(column, y), _across(block, source, x, y, taps), ending)
                    continue
                pairs = Rows(pairs_address, 2 * PITCH, sample if direction == 2 else work)
                if direction == 2:
                    for x, y, column in block.places(2 * above):
                        _fetch_ahead(source, x, y - above + 1)
                        rows = source.load(x, y - above, lanes), source.load(x, y - above + 1, lanes)
                        pairs.store(2 * column, y + 1, split_pairs(*rows))
                else:
                    taps = _taps(is_luma, fraction_x, sample, lanes)
                    for x, y, column in block.places(2 * above + 1):
                        row = _across(block, source, x, y - above, taps)
                        pairs.store(2 * column, y, split_pairs(row_before.load(column, 0, lanes), row))
                        row_before.store(column, 0, row)
                taps = _taps(is_luma, fraction_y, pairs.bits, lanes)
                for x, y, column in block.places():
                    sums = _down(pairs, column, y, taps, pairs.bits < work)
                    value = block.intermediate(sums) if direction == 2 else woven(sums >> 6)
                    block.finish(x, y, kept.at(column, y), value, ending)


@routine
def weigh(
    sample: int,
    work: int,
    target: Value,
    pitch: Value,
    width: Value,
    height: Value,
    depth: Value,
    kept_address: Value,
    w0: Value,
    w1: Value,
    rounding: Value,
    shift: Value,
    offset: Value,
) -> None:
    """Explicit weighting of two kept blocks, which lie KEPT_BYTES apart. That of a weight of 0 may be any."""
    block = _Block(Rows(target, pitch, sample), work, width, height, depth)
    kept = [Rows(kept_address + which * KEPT_BYTES, PITCH, work) for which in (0, 1)]
    for lanes in block.widths():
        weights = gathered([w0.to(work), w1.to(work)])[[0, 1] * lanes]
        for x, y, column in block.places():
            sums = multiply_pairs(split_pairs(*(each.load(column, y, lanes) for each in kept)), weights)
            block.write(
                x, y, woven(block.clipped(((sums + (rounding + BIAS * (w0 + w1))) >> shift) + offset))
            )


@routine
def pad(
    sample: int,
    window: Value,
    window_pitch: Value,
    plane: Value,
    pitch: Value,
    plane_width: Value,
    plane_height: Value,
    left: Value,
    top: Value,
    width: Value,
    height: Value,
) -> None:
    """Copy a part of a plane that passes its borders. Each row may spill by two vectors."""
    source, target = Rows(plane, pitch, sample), Rows(window, window_pitch, sample)
    lanes = _VECTOR_BITS // sample
    begin, end = clip(0, width, -left), clip(0, width, plane_width - left)
    for y in steps(0, height):
        row = clip(0, plane_height - 1, top + y)
        with when(begin > 0):
            for x in steps(0, begin, lanes):
                target.store(x, y, source.load(0, row).spread(lanes))
        with when(begin < end):
            for x in steps(begin, end, lanes):
                target.store(x, y, source.load(left + x, row, lanes))
        with when(end < width):
            for x in steps(end, width, lanes):
                target.store(x, y, source.load(plane_width - 1, row).spread(lanes))
