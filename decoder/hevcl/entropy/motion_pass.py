"""Derives the motion of a picture, or of a part of one, in place in its plan.

This runs after parsing, because only this step depends on another picture.
"""

from hevcl.entropy.motion import derive_block, enter_slice
from hevcl.entropy.motion_vectors import mv_y
from hevcl.entropy.splitting import parts_of
from hevcl.entropy.state import CODING, DIAGONAL_MASK, JOB, PARSER, PART, PREDICTION_BLOCKS, SPLIT, job_slices
from hevcl.entropy.tiles import tile_rows
from hevcl.native.intrinsics import (
    address_of,
    array_at,
    copy_bytes,
    field_address,
    load_acquire,
    record_at,
    size_of,
    store_release,
)
from hevcl.native.locks import await_word
from hevcl.native.marks import entry_point, inlined, native
from hevcl.native.records import INT16, View
from hevcl.plan.records import (
    CONCEALED,
    CONCEALMENT_SLOT,
    HEADER,
    OPENS_REGION,
    PREDICTION_BLOCK,
    REFERENCE_SLOTS,
)

_STOPPED = -1


@inlined
def _blocks(header: HEADER, plan: int, count: int) -> View[PREDICTION_BLOCK]:
    return array_at(plan + header.prediction_blocks_offset, count, PREDICTION_BLOCK)


@native
def _catch_up(
    s: PARSER, blocks: View[PREDICTION_BLOCK], above: PART, index: int, block: PREDICTION_BLOCK
) -> int:
    """Enter the bottom edges of the wavefront row above, from `index` to the CTB at the block's top right."""
    log2 = s.coding.header.ctb_log2 + 0
    top, end_x = block.y >> log2 << log2, ((block.x >> log2) + 2) << log2
    while index < above.firsts[PREDICTION_BLOCKS] + above.counts[PREDICTION_BLOCKS]:
        while not await_word(field_address(above, "derived"), index + 1, s.pause_lock):
            if load_acquire(s.stop_flag):
                return _STOPPED
        other = blocks[index]
        if other.x >= end_x:
            break
        for x in range(other.x >> 2, (other.x + other.width) >> 2 if other.y + other.height == top else 0):
            s.block_diagonals[(x - (top >> 2) + 1) & DIAGONAL_MASK] = index
        index += 1
    return index


@native
def _derive_blocks(
    s: PARSER, job: JOB, header: HEADER, first: int, end: int, progress: int, above: int
) -> tuple[int, int, int]:
    """`above` is a PART that these may merge with, or 0. Returns used_slots, inter_area and bi_area."""
    blocks, segment, column = _blocks(header, job.plan, end), -1, -1
    used_slots = inter_area = bi_area = s.collocated_derived = 0
    s.region_start = entered = record_at(above, PART).firsts[PREDICTION_BLOCKS] if above else first
    for index in range(first, end):
        block = blocks[index]
        if block.flags & CONCEALED:
            used_slots |= 2 << CONCEALMENT_SLOT
            s.region_start = index + 1
            continue
        if above and block.x >> header.ctb_log2 != column:
            column, entered = (
                block.x >> header.ctb_log2,
                _catch_up(s, blocks, record_at(above, PART), entered, block),
            )
            if entered == _STOPPED:
                break
        if block.flags & OPENS_REGION:
            s.region_start = index
        if block.slice != segment:
            segment = block.slice + 0
            enter_slice(s, job, job_slices(job)[segment])
        derive_block(s, job, _blocks(header, job.plan, index), block)
        used_slots |= (1 << (block.slot[0] + 1)) | (1 << (block.slot[1] + 1))
        area = block.width * block.height
        inter_area += area
        bi_area += area * (block.slot[0] | block.slot[1] >= 0)
        corner = (block.x - block.y) >> 2
        for diagonal in range(corner - (block.height >> 2) + 1, corner + (block.width >> 2)):
            s.block_diagonals[diagonal & DIAGONAL_MASK] = index
        if index & 15 == 0:
            store_release(progress, index + 1)
    return used_slots >> 1, inter_area, bi_area


@native
def _note_reaches(header: HEADER, plan: int) -> None:
    """A vector with no fraction, even in chroma, needs no taps."""
    reaches = array_at(plan + header.reaches_offset, header.reaches_count + 0, INT16)
    blocks = _blocks(header, plan, header.prediction_blocks_count + 0)
    for index in range(len(blocks) if len(reaches) else 0):
        block = blocks[index]
        for which in range(2):
            slot, down = block.slot[which] + 0, mv_y(block.mv[which] + 0)
            lines = max(block.y + block.height + (down >> 2) + 4 * (down & 7 != 0), 1) * (slot >= 0)
            at = (block.y >> header.ctb_log2) * REFERENCE_SLOTS + (slot & (REFERENCE_SLOTS - 1))
            reaches[at] = max(reaches[at], lines)


@inlined
def _derive_whole(s: PARSER, job: JOB) -> None:
    header = record_at(job.plan, HEADER)
    totals = _derive_blocks(s, job, header, 0, header.prediction_blocks_count + 0, address_of(job), 0)
    header.used_slots, header.inter_area, header.bi_area = totals
    _note_reaches(header, job.plan)


@inlined
def _derive_part(s: PARSER, job: JOB, split: SPLIT) -> None:
    part = parts_of(split)[s.part]
    goes_on = part.first_byte > 0 or job_slices(job)[part.segment].dependent != 0
    above = (
        address_of(parts_of(split)[s.part - 1])
        if goes_on and part.ctb_y > tile_rows(s, part.ctb_y).begin
        else 0
    )
    first, progress = part.firsts[PREDICTION_BLOCKS], field_address(part, "derived")
    end = first + part.counts[PREDICTION_BLOCKS]
    part.used_slots, part.inter_area, part.bi_area = _derive_blocks(
        s, job, split.header, first, end, progress, above
    )
    store_release(progress, end)


@entry_point(PARSER, JOB)
def derive_motion(s: PARSER, job: JOB, of_a_part: bool) -> None:
    """Of the whole picture, or of `s.part`."""
    copy_bytes(address_of(s.coding), job.coding, size_of(CODING))
    if of_a_part:
        _derive_part(s, job, record_at(job.split, SPLIT))
    else:
        _derive_whole(s, job)


@native
def sum_up_parts(job: JOB, split: SPLIT) -> None:
    header, parts = record_at(job.plan, HEADER), parts_of(split)
    for index in range(split.count):
        header.used_slots |= parts[index].used_slots
        header.inter_area += parts[index].inter_area
        header.bi_area += parts[index].bi_area
    _note_reaches(header, job.plan)
