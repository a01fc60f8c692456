"""Intra prediction (8.4.4.2) of a run of blocks, as a wavefront behind the CTB row above."""

from typing import Any

from hevcl.native.intrinsics import array_at, load_acquire, numpy_at, size_of, store_release
from hevcl.native.locks import await_word
from hevcl.native.marks import inlined, native
from hevcl.native.records import INT16
from hevcl.plan.planes import bit_depth, plane_place, subsampling
from hevcl.plan.records import HAS_CORNER, HAS_TOP, HEADER, INTRA_BLOCK, ROW_RUN
from hevcl.stages.host import intra_prediction
from hevcl.stages.host.intra_prediction import predict
from hevcl.stages.order import OPERANDS, PROGRESS_BYTES
from hevcl.stages.reference.intra import gather

_LINE, _LINE_LENGTH = intra_prediction.SCRATCH_BYTES, 4 * 32 + 1
SCRATCH_BYTES = _LINE + 4 * _LINE_LENGTH
_ALL_COLUMNS = 1 << 32


@inlined
def await_columns(o: OPERANDS, row: int, count: int) -> None:
    while not await_word(o.progress + row * PROGRESS_BYTES, count, o.pause_lock):
        if load_acquire(o.stop_flag):
            break


@inlined
def keep_behind(o: OPERANDS, h: HEADER, block: INTRA_BLOCK, row: int, reached: int) -> int:
    """Tell the row below how far this one is, and wait until the row above is past the CTB at top right.

    Returns the block's CTB column.
    """
    column = block.x << subsampling(h, block.plane + 0)[0] >> h.ctb_log2
    if column != reached:
        store_release(o.progress + row * PROGRESS_BYTES, column)
        if row:
            await_columns(o, row - 1, column + 2)
    return column


@inlined
def end_row(o: OPERANDS, row: int) -> None:
    store_release(o.progress + row * PROGRESS_BYTES, _ALL_COLUMNS)


@inlined
def intra_block(sample: Any, work: Any, o: OPERANDS, h: HEADER, block: INTRA_BLOCK, scratch: int) -> None:
    plane = block.plane + 0
    origin, pitch = plane_place(h, plane)
    line, size, depth = 0, 1 << block.log2_size, bit_depth(h, plane)
    if (~block.flags & (HAS_CORNER | HAS_TOP)) | (block.left < size) | h.constrained_intra_pred:
        line, picture = scratch + _LINE, numpy_at(o.target, o.picture_bytes // size_of(sample), sample)
        gather(h, block, picture, numpy_at(o.edges, o.map_entries, INT16), numpy_at(line, _LINE_LENGTH, work))
    predict(
        sample, work, o.target + (origin + block.y * pitch + block.x) * size_of(sample), pitch,
        block.log2_size, block.mode, block.flags, block.left, block.top_right, line,
        (o.residuals + block.residual * size_of(work)) * (block.residual >= 0), depth,
        (h.strong_intra_smoothing & (plane == 0)) << (depth - 5), scratch,
    )  # fmt: skip


@native
def intra(sample: Any, work: Any, o: OPERANDS, h: HEADER, run: ROW_RUN, row: int, scratch: int) -> None:
    blocks, reached = array_at(o.plan + h.intra_blocks_offset, h.intra_blocks_count + 0, INTRA_BLOCK), -1
    for index in range(run.intra_blocks[0], run.intra_blocks[1]):
        reached = keep_behind(o, h, blocks[index], row, reached)
        intra_block(sample, work, o, h, blocks[index], scratch)
