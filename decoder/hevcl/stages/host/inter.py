"""Inter prediction (8.5.3.3) of a run of prediction blocks."""

from typing import Any

from hevcl.native.intrinsics import array_at, size_of
from hevcl.native.marks import inlined, native
from hevcl.plan.planes import bit_depth, plane_count, plane_place, plane_size, subsampling
from hevcl.plan.records import COPIED, HEADER, PREDICTION_BLOCK, ROW_RUN, SLICE, WEIGHTS
from hevcl.stages.host import interpolation
from hevcl.stages.host.interpolation import ALONE, AVERAGED, KEEP, KEPT_BYTES, interpolate, pad, weigh
from hevcl.stages.order import OPERANDS
from hevcl.stages.reference.inter import weighting

_WINDOW_PITCH = 64 + 7 + 57  # a block, its taps, and what a vector may spill
_FILTERING = 2 * KEPT_BYTES
_WINDOW = _FILTERING + interpolation.SCRATCH_BYTES
SCRATCH_BYTES = _WINDOW + 2 * _WINDOW_PITCH * (64 + 7)


@inlined
def predict_list(
    sample: Any,
    work: Any,
    o: OPERANDS,
    h: HEADER,
    block: PREDICTION_BLOCK,
    plane: int,
    which: int,
    reference: int,
    ending: int,
    kept: int,
    scratch: int,
) -> None:
    shift_x, shift_y = subsampling(h, plane)
    origin, pitch = plane_place(h, plane)
    plane_width, plane_height = plane_size(h, plane)
    x, y, width, height = (
        block.x >> shift_x,
        block.y >> shift_y,
        block.width >> shift_x,
        block.height >> shift_y,
    )
    mv_x, mv_y = block.mv[which] << 48 >> 48, block.mv[which] >> 16
    fraction_x, fraction_y, after = mv_x & 3, mv_y & 3, 4
    if plane:  # 8.5.3.2.10: eighths of a chroma sample
        fraction_x, fraction_y, after = (2 * mv_x >> shift_x) & 7, (2 * mv_y >> shift_y) & 7, 2
    left, top = x + (mv_x >> (2 + shift_x)), y + (mv_y >> (2 + shift_y))
    if not reference:
        raise IndexError("a block is predicted from an empty slot")
    first = reference + origin * size_of(sample)
    source, source_pitch = first + (top * pitch + left) * size_of(sample), pitch
    after_x, after_y = after * (fraction_x > 0), after * (fraction_y > 0)
    before_x, before_y = max(after_x - 1, 0), max(after_y - 1, 0)
    room_x, room_y = plane_width - left - width - after_x, plane_height - top - height - after_y
    if (left - before_x) | (top - before_y) | room_x | room_y < 0:
        window = scratch + _WINDOW
        pad(
            sample, window, _WINDOW_PITCH, first, pitch, plane_width, plane_height,
            left - before_x, top - before_y, before_x + width + after_x, before_y + height + after_y,
        )  # fmt: skip
        source, source_pitch = window + (before_y * _WINDOW_PITCH + before_x) * size_of(sample), _WINDOW_PITCH
    interpolate(
        sample, work, o.target + (origin + y * pitch + x) * size_of(sample), pitch, source, source_pitch,
        width, height, fraction_x, fraction_y, plane, bit_depth(h, plane), ending, kept, scratch + _FILTERING,
    )  # fmt: skip


@native
def inter(sample: Any, work: Any, o: OPERANDS, h: HEADER, run: ROW_RUN, scratch: int) -> None:
    blocks = array_at(o.plan + h.prediction_blocks_offset, h.prediction_blocks_count + 0, PREDICTION_BLOCK)
    slices = array_at(o.plan + h.slices_offset, h.slices_count + 0, SLICE)
    weights = array_at(o.plan + h.weights_offset, h.weights_count + 0, WEIGHTS)
    for index in range(run.prediction_blocks[0], run.prediction_blocks[1]):
        block = blocks[index]
        if block.flags & COPIED:
            continue
        table = slices[block.slice].weights + 0
        first_list, last_list = int(block.slot[0] < 0), int(block.slot[1] >= 0)
        if not table and block.slot[0] == block.slot[1] and block.mv[0] == block.mv[1]:
            last_list = 0
        for plane in range(plane_count(h)):
            for which in range(first_list, last_list + 1):
                ending = KEEP if table or which < last_list else AVERAGED if which > first_list else ALONE
                kept = scratch + (which * KEPT_BYTES if table else 0)
                reference = o.references[block.slot[which]]
                predict_list(sample, work, o, h, block, plane, which, reference, ending, kept, scratch)
            if table:
                shift_x, shift_y = subsampling(h, plane)
                origin, pitch = plane_place(h, plane)
                target = o.target + (origin + (block.y >> shift_y) * pitch + (block.x >> shift_x)) * size_of(
                    sample
                )
                w0, w1, rounding, shift, offset = weighting(h, block, plane, table, weights)
                weigh(
                    sample, work, target, pitch, block.width >> shift_x, block.height >> shift_y,
                    bit_depth(h, plane), scratch, w0, w1, rounding, shift, offset,
                )  # fmt: skip
