"""The maps of 4x4 luma blocks, for a run of leaves and of prediction blocks."""

from hevcl.native.intrinsics import array_at
from hevcl.native.marks import native
from hevcl.native.records import INT16, INT32
from hevcl.native.routines import routine, steps, when
from hevcl.native.values import Value, where
from hevcl.plan.records import (
    HEADER,
    LEAF,
    LEFT_EDGE,
    LEFT_INNER,
    PREDICTION_BLOCK,
    ROW_RUN,
    TOP_EDGE,
    TOP_INNER,
)
from hevcl.stages.host.blocks import LANES, Rows
from hevcl.stages.order import OPERANDS


@routine
def _fill(
    bits: int,
    address: Value,
    pitch: Value,
    x: Value,
    y: Value,
    width: Value,
    height: Value,
    value: Value,
    is_leaf: Value,
) -> None:
    """No block crosses a multiple of 64 samples, so blending into that vector needs no branch on width."""
    entries, start = Rows(address, pitch, bits), x & -LANES
    column = x.constant(bits, range(LANES)) - (x - start)
    inside = (column >= 0) & (column < width)
    row = column.like(value) & ~(where(column.equals(0), column.like(LEFT_INNER), LEFT_EDGE) * is_leaf)
    entries.store(start, y, where(inside, row & ~(TOP_INNER * is_leaf), entries.load(start, y, LANES)))
    with when(height > 1):
        for line in steps(y + 1, y + height):
            entries.store(
                start, line, where(inside, row & ~(TOP_EDGE * is_leaf), entries.load(start, line, LANES))
            )


@native
def draw_maps(o: OPERANDS, h: HEADER, run: ROW_RUN) -> None:
    leaves = array_at(o.plan + h.leaves_offset, h.leaves_count + 0, LEAF)
    for index in range(run.leaves[0], run.leaves[1]):
        leaf = leaves[index]
        units = 1 << (leaf.log2_size - 2)
        _fill(INT16, o.edges, h.map_pitch, leaf.x >> 2, leaf.y >> 2, units, units, leaf.info, 1)
    blocks = array_at(o.plan + h.prediction_blocks_offset, h.prediction_blocks_count + 0, PREDICTION_BLOCK)
    for index in range(run.prediction_blocks[0], run.prediction_blocks[1]):
        block = blocks[index]
        _fill(
            INT32,
            o.motion,
            h.map_pitch,
            block.x >> 2,
            block.y >> 2,
            block.width >> 2,
            block.height >> 2,
            index,
            0,
        )
