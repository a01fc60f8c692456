"""Intra blocks, and between them those that are copied from the same picture, of a run.

Every row above has begun its intra blocks by then (`engine/pipelines.py`), so each wait ends.
"""

from typing import Any

from hevcl.native.intrinsics import numpy_at, size_of
from hevcl.native.marks import inlined, native
from hevcl.native.records import INT32
from hevcl.plan.planes import subsampling
from hevcl.plan.records import (
    COPIED,
    COPY,
    HEADER,
    INTRA_BLOCK,
    PREDICTION_BLOCK,
    ROW_RUN,
    SLICE,
    STRAY,
    WEIGHTS,
)
from hevcl.stages.host.inter import predict_list
from hevcl.stages.host.interpolation import ALONE
from hevcl.stages.host.intra import await_columns, intra_block, keep_behind
from hevcl.stages.host.transform import add_to_picture
from hevcl.stages.order import OPERANDS
from hevcl.stages.reference.copies import predict_copy, rectangle, unit_of
from hevcl.stages.reference.inter import SCRATCH_SHAPE

_MARGIN = 3  # luma samples that the chroma filter may add to a source


@inlined
def _await_source(o: OPERANDS, h: HEADER, block: PREDICTION_BLOCK, mv: int, row: int) -> None:
    right, top = block.x + block.width + (mv << 48 >> 50) + _MARGIN, block.y + (mv >> 18) - _MARGIN
    for above in range(
        max(top >> h.ctb_log2, 0), min((top + block.height + 2 * _MARGIN >> h.ctb_log2) + 1, row)
    ):
        await_columns(o, above, (right >> h.ctb_log2) + 1)


@native
def _copy(
    sample: Any,
    work: Any,
    o: OPERANDS,
    h: HEADER,
    block: PREDICTION_BLOCK,
    plane: int,
    row: int,
    scratch: int,
) -> None:
    """A whole prediction block. Weights and second lists are rare, and take the reference's way."""
    segment = numpy_at(o.plan + h.slices_offset, h.slices_count, SLICE)[block.slice]
    for which in range(0 if block.flags & STRAY else 2):
        if block.slot[which] == segment.own_slot:
            _await_source(o, h, block, block.mv[which] + 0, row)
    if not (block.flags & STRAY or segment.weights or block.slot[0] | block.slot[1] >= 0):
        predict_list(
            sample, work, o, h, block, plane, int(block.slot[0] < 0), o.target, ALONE, scratch, scratch
        )
        return
    predict_copy(
        h, block, plane, rectangle(h, block, plane), segment,
        numpy_at(o.plan + h.weights_offset, h.weights_count, WEIGHTS),
        numpy_at(o.residuals, o.residual_bytes // size_of(work), work),
        numpy_at(o.target, o.picture_bytes // size_of(sample), sample),
        numpy_at(scratch, SCRATCH_SHAPE, INT32),
    )  # fmt: skip


@native
def intra_and_copies(
    sample: Any, work: Any, o: OPERANDS, h: HEADER, run: ROW_RUN, row: int, scratch: int
) -> None:
    blocks, reached = numpy_at(o.plan + h.intra_blocks_offset, h.intra_blocks_count, INTRA_BLOCK), -1
    predicted = numpy_at(o.plan + h.prediction_blocks_offset, h.prediction_blocks_count, PREDICTION_BLOCK)
    for block in blocks[run.intra_blocks[0] : run.intra_blocks[1]]:
        reached = keep_behind(o, h, block, row, reached)
        if block.mode != COPY:
            intra_block(sample, work, o, h, block, scratch)
            continue
        (first, end), (shift_x, shift_y) = unit_of(predicted, block), subsampling(h, block.plane + 0)
        opens_unit = block.x << shift_x == predicted[first].x and block.y << shift_y == predicted[first].y
        for each in predicted[first : end if opens_unit else first]:
            if each.flags & COPIED:
                _copy(sample, work, o, h, each, block.plane + 0, row, scratch)
        if block.residual >= 0:
            add_to_picture(sample, work, o, h, block, o.residuals + block.residual * size_of(work))
