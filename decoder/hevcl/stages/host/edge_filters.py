"""Vector routines for deblocking (8.7.2.5). A vector holds the lines of four segments, from anywhere."""

from typing import Annotated

from hevcl.native.records import I32, U16, Array, Record, offset_of
from hevcl.native.routines import Variable, both_ways, routine, steps
from hevcl.native.simd import multiply_rounded, transposed
from hevcl.native.values import Value, clip, joined, load, pieces, where
from hevcl.plan.records import IS_CODED, IS_INTRA
from hevcl.stages.host.blocks import LANES, Rows, largest_sample


class SEGMENT(Record):
    """Four lines across an edge. `place` is q0 of the first, in samples. A side that is `kept` is not
    written.
    """

    place: I32
    tc: U16
    beta: U16
    kept: U16
    unused: Annotated[Array[U16], 3]


SEGMENTS_A_VECTOR = LANES // 4
KEEPS_P, KEEPS_Q = 1, 2

Side = list[Value]  # from the edge outwards


@routine
def find_edges(
    edges: Value, motion: Value, map_pitch: Value, is_vertical: Value, edge_flag: Value, inner_flag: Value
) -> Value:
    """For 16 segments, a bit each: bS is 2; bS is 1 for coefficients; bS depends on motion (8.7.2.4).

    The addresses are those of the first one's P side. Vertical edges lie at every second entry.
    """
    maps, found = (Rows(edges, map_pitch, 16), Rows(motion, map_pitch, 32)), Variable(edges)
    for vertical in both_ways(is_vertical.differs(0)):
        if vertical:
            (p, q), blocks = (
                (both[::2], both[1::2]) for both in (each.load(0, 0, 2 * LANES) for each in maps)
            )
        else:
            (p, q), blocks = ((each.load(0, 0, LANES), each.load(0, 1, LANES)) for each in maps)
        is_edge, any_edge = (
            (q & flags).differs(0).bit_mask() for flags in (edge_flag, edge_flag | inner_flag)
        )
        is_intra, is_coded = (((p | q) & flag).differs(0).bit_mask() for flag in (IS_INTRA, IS_CODED))
        coded = is_edge & is_coded & ~is_intra
        moves = any_edge & ~(is_intra | coded) & blocks[0].differs(blocks[1]).bit_mask()
        found.value = (any_edge & is_intra) | coded << LANES | moves << 2 * LANES
    return found.value


class _Segments:
    def __init__(self, address: Value, picture: Rows, work: int, is_vertical: bool, depth: Value) -> None:
        self._picture, self._work, self._is_vertical = picture, work, is_vertical
        self.largest = largest_sample(picture.bits, depth)
        self._places = [
            load(address + index * SEGMENT.itemsize, 32).to(64) for index in range(SEGMENTS_A_VECTOR)
        ]
        self._fields = load(address, 16, SEGMENTS_A_VECTOR * SEGMENT.itemsize // 2)

    def field(self, name: str) -> Value:
        lanes = [(lane // 4 * SEGMENT.itemsize + offset_of(SEGMENT, name)) // 2 for lane in range(LANES)]
        return self._fields[lanes].to(self._work, is_unsigned=True)

    def read(self, reach: int) -> tuple[Side, Side]:
        picture, places = self._picture, self._places
        if self._is_vertical:
            lines = [
                joined([picture.load(places[line // 4 + far] - 4, line % 4, 8) for far in (0, 2)])
                for line in range(8)
            ]
            taps = transposed([line.to(self._work, is_unsigned=True) for line in lines])
        else:
            rows = (joined([picture.load(place, y, 4) for place in places]) for y in range(-reach, reach))
            taps = [row.to(self._work, is_unsigned=True) for row in rows]
        self._taps = taps
        return taps[len(taps) // 2 - 1 :: -1], taps[len(taps) // 2 :]

    def write(self, p: Side, q: Side) -> None:
        """The samples nearest to the edge."""
        picture, taps, middle, kept = self._picture, self._taps, len(self._taps) // 2, self.field("kept")
        for side, flag, first, step in ((p, KEEPS_P, middle - 1, -1), (q, KEEPS_Q, middle, 1)):
            for index, value in enumerate(side):
                taps[first + step * index] = where((kept & flag).equals(0), value, taps[first + step * index])
        if self._is_vertical:
            for line, both in enumerate(transposed(taps)):
                for far, part in zip((0, 2), pieces(both.to(picture.bits), 8), strict=True):
                    picture.store(self._places[line // 4 + far] - 4, line % 4, part)
        else:
            for y in range(-len(p), len(q)):
                for place, part in zip(
                    self._places, pieces(taps[middle + y].to(picture.bits), 4), strict=True
                ):
                    picture.store(place, y, part)


def _outer_lines(value: Value) -> tuple[Value, Value]:
    return value[[lane & -4 for lane in range(LANES)]], value[[lane | 3 for lane in range(LANES)]]


def _strong(p: Side, q: Side, tc: Value) -> Side:
    """8.7.2.5.7 with dE equal to 2, for the side `p`."""
    inner = p[1] + p[0] + q[0]
    filtered = (
        (p[2] + 2 * inner + q[1] + 4) >> 3,
        (p[2] + inner + 2) >> 2,
        (2 * p[3] + 3 * p[2] + inner + 4) >> 3,
    )
    return [old + clip(-2 * tc, 2 * tc, new - old) for old, new in zip(p, filtered, strict=False)]


def _normal(p: Side, delta: Value, second_tc: Value, largest: Value | int) -> Side:
    """8.7.2.5.7 with dE equal to 1, for the side `p`."""
    second = clip(-second_tc, second_tc, (((p[2] + p[0] + 1) >> 1) - p[1] + delta) >> 1)
    return [clip(0, largest, p[0] + delta), clip(0, largest, p[1] + second), p[2]]


def _luma(segments: _Segments) -> None:
    """8.7.2.5.3 to 8.7.2.5.7. A line that is not filtered gets a tC of 0."""
    (p, q), beta, tc = segments.read(4), segments.field("beta"), segments.field("tc")
    curvatures = [abs(side[2] - 2 * side[1] + side[0]) for side in (p, q)]
    dp, dq = (first + last for first, last in map(_outer_lines, curvatures))
    is_filtered = dp + dq < beta
    is_flat = (
        (2 * (curvatures[0] + curvatures[1]) < beta >> 2)
        & (abs(p[3] - p[0]) + abs(q[0] - q[3]) < beta >> 3)
        & (abs(p[0] - q[0]) < (5 * tc + 1) >> 1)
    )
    first, last = _outer_lines(is_flat.to(tc.bits))
    is_strong = is_filtered & (first & last < 0)
    delta = multiply_rounded(
        3 * (q[0] - p[0]) - (q[1] - p[1]), 3 << 11
    )  # 9 times a difference would overflow
    normal_tc, side_limit = where(is_filtered & (abs(delta) < 10 * tc), tc, 0), (beta + (beta >> 1)) >> 3
    delta = clip(-normal_tc, normal_tc, delta)
    sides = []
    for own, other, change, bend in ((p, q, delta, dp), (q, p, -delta, dq)):
        normal = _normal(own, change, where(bend < side_limit, normal_tc >> 1, 0), segments.largest)
        sides.append([where(is_strong, *pair) for pair in zip(_strong(own, other, tc), normal, strict=True)])
    segments.write(*sides)


def _chroma(segments: _Segments) -> None:
    """8.7.2.5.5 and 8.7.2.5.8."""
    (p, q), tc = segments.read(2), segments.field("tc")
    delta = clip(-tc, tc, (((q[0] - p[0]) << 2) + p[1] - q[1] + 4) >> 3)
    segments.write([clip(0, segments.largest, p[0] + delta)], [clip(0, segments.largest, q[0] - delta)])


@routine
def filter_segments(
    sample: int,
    work: int,
    listed: Value,
    count: Value,
    address: Value,
    pitch: Value,
    is_vertical: Value,
    plane: Value,
    depth: Value,
) -> None:
    """The list goes on to a whole vector with copies of its last segment."""
    picture = Rows(address, pitch, sample)
    for vertical in both_ways(is_vertical.differs(0)):
        for is_luma in both_ways(plane.equals(0)):
            for first in steps(0, count, SEGMENTS_A_VECTOR):
                segments = _Segments(listed + first * SEGMENT.itemsize, picture, work, vertical, depth)
                (_luma if is_luma else _chroma)(segments)
