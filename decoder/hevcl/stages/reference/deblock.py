"""The deblocking filter (8.7.2). All vertical edges are filtered before any horizontal one."""

from hevcl.native.intrinsics import clip3
from hevcl.native.marks import inlined, native
from hevcl.native.records import Records
from hevcl.plan.layout import Samples
from hevcl.plan.planes import bit_depth, plane_count, plane_place, plane_size, subsampling
from hevcl.plan.records import HEADER, IS_PALETTE, UNFILTERED
from hevcl.plan.tables import BETA, CHROMA_QP, TC
from hevcl.stages.reference.maps import boundary_strength

Side = tuple[int, int, int, int]  # from the edge outwards
Segment = tuple[int, int, int]  # the index of q0 in its first line, and the steps across and along the edge
Writable = tuple[bool, bool]  # the P side and the Q side


@inlined
def _side(picture: Samples, start: int, step: int) -> Side:
    return (
        picture[start] + 0,
        picture[start + step] + 0,
        picture[start + 2 * step] + 0,
        picture[start + 3 * step] + 0,
    )


@inlined
def _curvature(side: Side) -> int:
    return abs(side[2] - 2 * side[1] + side[0])


@inlined
def _is_flat(p: Side, q: Side, beta: int, tc: int) -> bool:
    """dSam (8.7.2.5.6)."""
    return (
        2 * (_curvature(p) + _curvature(q)) < beta >> 2
        and abs(p[3] - p[0]) + abs(q[0] - q[3]) < beta >> 3
        and abs(p[0] - q[0]) < (5 * tc + 1) >> 1
    )


@inlined
def _strong(picture: Samples, start: int, step: int, p: Side, q: Side, tc: int) -> None:
    """8.7.2.5.7 with dE equal to 2, for the side `p`."""
    filtered = (
        (p[2] + 2 * p[1] + 2 * p[0] + 2 * q[0] + q[1] + 4) >> 3,
        (p[2] + p[1] + p[0] + q[0] + 2) >> 2,
        (2 * p[3] + 3 * p[2] + p[1] + p[0] + q[0] + 4) >> 3,
    )
    for i in range(3):
        picture[start + i * step] = clip3(p[i] - 2 * tc, p[i] + 2 * tc, filtered[i])


@inlined
def _normal(
    picture: Samples, start: int, step: int, p: Side, delta: int, tc: int, two: bool, top: int
) -> None:
    """8.7.2.5.7 with dE equal to 1, for the side `p`."""
    picture[start] = clip3(0, top, p[0] + delta)
    if two:
        second = clip3(-(tc >> 1), tc >> 1, (((p[2] + p[0] + 1) >> 1) - p[1] + delta) >> 1)
        picture[start + step] = clip3(0, top, p[1] + second)


@native
def _luma_segment(
    picture: Samples, segment: Segment, beta: int, tc: int, writable: Writable, top: int
) -> None:
    """8.7.2.5.3 and 8.7.2.5.4: decide on lines 0 and 3, then filter all four."""
    first, across, along = segment
    p0, q0 = _side(picture, first - across, -across), _side(picture, first, across)
    p3, q3 = _side(picture, first + 3 * along - across, -across), _side(picture, first + 3 * along, across)
    dp, dq = _curvature(p0) + _curvature(p3), _curvature(q0) + _curvature(q3)
    if dp + dq >= beta:
        return
    strong = _is_flat(p0, q0, beta, tc) and _is_flat(p3, q3, beta, tc)
    side_limit = (beta + (beta >> 1)) >> 3
    for line in range(4):
        start = first + line * along
        p, q = _side(picture, start - across, -across), _side(picture, start, across)
        delta = (9 * (q[0] - p[0]) - 3 * (q[1] - p[1]) + 8) >> 4
        if strong:
            if writable[0]:
                _strong(picture, start - across, -across, p, q, tc)
            if writable[1]:
                _strong(picture, start, across, q, p, tc)
        elif abs(delta) < 10 * tc:
            delta = clip3(-tc, tc, delta)
            if writable[0]:
                _normal(picture, start - across, -across, p, delta, tc, dp < side_limit, top)
            if writable[1]:
                _normal(picture, start, across, q, -delta, tc, dq < side_limit, top)


@native
def _chroma_segment(picture: Samples, segment: Segment, tc: int, writable: Writable, top: int) -> None:
    """8.7.2.5.5 and 8.7.2.5.8."""
    first, across, along = segment
    for line in range(4):
        start = first + line * along
        p, q = _side(picture, start - across, -across), _side(picture, start, across)
        delta = clip3(-tc, tc, (((q[0] - p[0]) << 2) + p[1] - q[1] + 4) >> 3)
        if writable[0]:
            picture[start - across] = clip3(0, top, p[0] + delta)
        if writable[1]:
            picture[start] = clip3(0, top, q[0] - delta)


@inlined
def is_kept(entry: int) -> bool:
    """nDp or nDq is 0 (8.7.2.5.7)."""
    return (entry & UNFILTERED != 0) | (entry & IS_PALETTE == IS_PALETTE)


@inlined
def chroma_qp(header: HEADER, plane: int, luma_qp: int) -> int:
    index = luma_qp + (header.cb_qp_offset if plane == 1 else header.cr_qp_offset)
    if header.chroma_format != 1:
        return min(index, 51)
    return index if index < 30 else (index - 6 if index > 43 else CHROMA_QP[index - 30] + 0)


@native
def deblock(
    header: HEADER,
    slices: Records,
    ctbs: Records,
    blocks: Records,
    edges: Samples,
    motion: Samples,
    picture: Samples,
    vertical: bool,
) -> None:
    """Filter the edges of one direction: every eighth sample across, in segments of four along."""
    for plane in range(plane_count(header)):
        shift_x, shift_y = subsampling(header, plane)
        origin, pitch = plane_place(header, plane)
        width, height = plane_size(header, plane)
        depth, row_log2 = bit_depth(header, plane), header.ctb_log2 - shift_y
        for y in range(0, height, 4 if vertical else 8):
            for x in range(8 if vertical else 0, width if vertical or y else 0, 8 if vertical else 4):
                q = (y << shift_y >> 2) * header.map_pitch + (x << shift_x >> 2)
                p = q - (1 if vertical else header.map_pitch)
                strength = boundary_strength(blocks, edges, motion, p, q, vertical)
                if strength < (2 if plane else 1):
                    continue
                ctb = ctbs[(y >> row_log2) * header.width_in_ctbs + (x << shift_x >> header.ctb_log2)]
                offsets = slices[ctb.slice]
                qp = ((edges[p] >> 8) + (edges[q] >> 8) + 1) >> 1
                qp = chroma_qp(header, plane, qp) if plane else qp
                tc = TC[clip3(0, 53, qp + 2 * (strength - 1) + offsets.tc_offset)] << (depth - 8)
                writable = not is_kept(edges[p] + 0), not is_kept(edges[q] + 0)
                segment = origin + y * pitch + x, 1 if vertical else pitch, pitch if vertical else 1
                if plane:
                    _chroma_segment(picture, segment, tc, writable, (1 << depth) - 1)
                else:
                    beta = BETA[clip3(0, 51, qp + offsets.beta_offset)] << (depth - 8)
                    _luma_segment(picture, segment, beta, tc, writable, (1 << depth) - 1)
