"""Intra prediction (8.4.4.2) of a run of blocks, as a wavefront behind the CTB row above."""

from typing import Any

from hevcl.native.intrinsics import array_at, load_acquire, numpy_at, size_of, store_release
from hevcl.native.jit import inlined, native
from hevcl.native.locks import await_word
from hevcl.native.records import INT16, Record
from hevcl.plan.records import HAS_CORNER, HAS_TOP, INTRA_BLOCK
from hevcl.stages.host import intra_prediction
from hevcl.stages.host.intra_prediction import predict
from hevcl.stages.order import PROGRESS_BYTES
from hevcl.stages.planes import bit_depth, plane_place, subsampling
from hevcl.stages.reference.intra import gather

_LINE, _LINE_LENGTH = intra_prediction.SCRATCH_BYTES, 4 * 32 + 1
SCRATCH_BYTES = _LINE + 4 * _LINE_LENGTH
_ALL_COLUMNS = 1 << 32


@inlined
def _keep_behind(o: Record, row: int, column: int) -> None:
    """Tell the row below how far this one is, and wait until the row above is past the CTB at top right."""
    own = o.progress + row * PROGRESS_BYTES
    store_release(own, column)
    while row and not await_word(own - PROGRESS_BYTES, column + 2, o.pause_lock):
        if load_acquire(o.stop_flag):
            break


@inlined
def end_row(o: Record, row: int) -> None:
    store_release(o.progress + row * PROGRESS_BYTES, _ALL_COLUMNS)


@native
def intra(sample: Any, work: Any, o: Record, h: Record, run: Record, row: int, scratch: int) -> None:
    blocks = array_at(o.plan + h.intra_blocks_offset, h.intra_blocks_count + 0, INTRA_BLOCK)
    reached = -1
    for index in range(run.intra_blocks[0], run.intra_blocks[1]):
        block = blocks[index]
        plane = block.plane + 0
        column = block.x << subsampling(h, plane)[0] >> h.ctb_log2
        if column != reached:
            _keep_behind(o, row, column)
            reached = column
        origin, pitch = plane_place(h, plane)
        line, size, depth = 0, 1 << block.log2_size, bit_depth(h, plane)
        if (~block.flags & (HAS_CORNER | HAS_TOP)) | (block.left < size) | h.constrained_intra_pred:
            line, picture = scratch + _LINE, numpy_at(o.target, o.picture_bytes // size_of(sample), sample)
            gather(
                h, block, picture, numpy_at(o.edges, o.map_entries, INT16), numpy_at(line, _LINE_LENGTH, work)
            )
        predict(
            sample, work, o.target + (origin + block.y * pitch + block.x) * size_of(sample), pitch,
            block.log2_size, block.mode, block.flags, block.left, block.top_right, line,
            (o.residuals + block.residual * size_of(work)) * (block.residual >= 0), depth,
            (h.strong_intra_smoothing & (plane == 0)) << (depth - 5), scratch,
        )  # fmt: skip
