"""Block lists to maps of 4x4 luma blocks, and boundary strengths from them (8.7.2.3, 8.7.2.4)."""

from hevcl.native.marks import inlined, native
from hevcl.native.records import Records
from hevcl.plan.layout import Samples
from hevcl.plan.records import (
    HEADER,
    IS_CODED,
    IS_INTRA,
    LEFT_EDGE,
    LEFT_INNER,
    PREDICTION_BLOCK,
    TOP_EDGE,
    TOP_INNER,
)


@native
def draw_maps(header: HEADER, leaves: Records, blocks: Records, edges: Samples, motion: Samples) -> None:
    """`edges` gets each leaf's info, and `motion` the index of each prediction block."""
    for leaf in leaves:
        units = 1 << (leaf.log2_size - 2)
        for row in range(units):
            for column in range(units):
                absent = (LEFT_EDGE if column else LEFT_INNER) | (TOP_EDGE if row else TOP_INNER)
                edges[((leaf.y >> 2) + row) * header.map_pitch + (leaf.x >> 2) + column] = leaf.info & ~absent
    for index in range(len(blocks)):
        block = blocks[index]
        for row in range(block.y >> 2, (block.y + block.height) >> 2):
            for column in range(block.x >> 2, (block.x + block.width) >> 2):
                motion[row * header.map_pitch + column] = index


@inlined
def _lists_match(p: PREDICTION_BLOCK, p_list: int, q: PREDICTION_BLOCK, q_list: int) -> bool:
    """The same picture, and vectors less than a sample apart. Unused lists match each other."""
    a, b = p.mv[p_list] + 0, q.mv[q_list] + 0
    near = abs((a << 48 >> 48) - (b << 48 >> 48)) < 4 and abs((a >> 16) - (b >> 16)) < 4
    return p.slot[p_list] == q.slot[q_list] and near


@native
def boundary_strength(
    blocks: Records, edges: Samples, motion: Samples, p: int, q: int, vertical: bool
) -> int:
    """bS between the map entries `p` and `q`."""
    is_transform_edge = edges[q] & (LEFT_EDGE if vertical else TOP_EDGE)
    if not is_transform_edge and not edges[q] & (LEFT_INNER if vertical else TOP_INNER):
        return 0
    if (edges[p] | edges[q]) & IS_INTRA:
        return 2
    if is_transform_edge and (edges[p] | edges[q]) & IS_CODED:
        return 1
    a, b = blocks[motion[p]], blocks[motion[q]]
    straight = _lists_match(a, 0, b, 0) and _lists_match(a, 1, b, 1)
    crossed = _lists_match(a, 0, b, 1) and _lists_match(a, 1, b, 0)
    return 0 if straight or crossed else 1
