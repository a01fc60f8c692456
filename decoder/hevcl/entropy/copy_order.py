"""Finishes the plan of a picture that may be predicted from itself (intra block copy).

Only its motion tells which blocks are. So the parser has listed every inter unit among the intra blocks, and
those that copy nothing are dropped here. A copy reads only what precedes its unit, or is STRAY and reads
nothing, so decoding order is always a valid one, and no stage can wait for ever.
"""

from hevcl.entropy.intra_order import drop_unread_neighbours
from hevcl.entropy.motion_vectors import mv_x, mv_y
from hevcl.entropy.scans import Z_INDEX
from hevcl.entropy.state import CODING, JOB, PARSER, job_slices
from hevcl.entropy.tiles import tile_columns, tile_rows
from hevcl.native.intrinsics import (
    address_of,
    allocate_zeros,
    array_at,
    copy_bytes,
    copy_record,
    free,
    record_at,
    size_of,
)
from hevcl.native.marks import entry_point, inlined, native
from hevcl.native.records import INT32, Records, View
from hevcl.plan import records as p
from hevcl.plan.planes import plane_count, plane_place, plane_size, subsampling
from hevcl.plan.records import HEADER, INTRA_BLOCK, LEAF, PREDICTION_BLOCK, ROW_RUN, TRANSFORM_BLOCK

Area = tuple[int, int, int, int]  # its first and last column, and its first and last row


@inlined
def source_area(h: HEADER, block: PREDICTION_BLOCK, which: int, plane: int) -> Area:
    """In the plane's samples. Between two chroma samples, the filter reads one before and two after."""
    (shift_x, shift_y), mv = subsampling(h, plane), block.mv[which] + 0
    x, y = block.x + (mv_x(mv) >> 2), block.y + (mv_y(mv) >> 2)
    left, top, odd_x, odd_y = x >> shift_x, y >> shift_y, x & shift_x, y & shift_y
    right, bottom = left + (block.width >> shift_x) - 1, top + (block.height >> shift_y) - 1
    return left - odd_x, right + 2 * odd_x, top - odd_y, bottom + 2 * odd_y


@inlined
def end_of_unit(blocks: View[PREDICTION_BLOCK], first: int) -> int:
    """Past the last prediction block of the coding unit that begins with this one."""
    end = first + 1
    while end < len(blocks) and (blocks[end].x | blocks[end].y) & (1 << blocks[end].cu_log2) - 1:
        end += 1
    return end


@inlined
def _z_order(h: HEADER, x: int, y: int) -> int:
    """Within a tile."""
    log2, inner = h.ctb_log2 + 0, (1 << h.ctb_log2) - 1
    return ((y >> log2) * h.width_in_ctbs + (x >> log2) << 8) + Z_INDEX[
        16 * (y & inner & -4) // 4 + (x & inner) // 4
    ]


@native
def _is_decoded(s: PARSER, block: PREDICTION_BLOCK, which: int) -> bool:
    """Whether the source lies in the block's tile, and before its coding unit (8.5.3.2.1)."""
    h, plane = s.coding.header, int(s.coding.header.chroma_format > 0)
    (left, right, top, bottom), (shift_x, shift_y) = (
        source_area(h, block, which, plane),
        subsampling(h, plane),
    )
    left, right, top, bottom = left << shift_x, right << shift_x, top << shift_y, bottom << shift_y
    columns, rows = tile_columns(s, block.x >> h.ctb_log2), tile_rows(s, block.y >> h.ctb_log2)
    if left < columns.begin << h.ctb_log2 or right >= min(columns.end << h.ctb_log2, h.width):
        return False
    if top < rows.begin << h.ctb_log2 or bottom >= h.height:
        return False
    corner = -1 << block.cu_log2
    return _z_order(h, right, bottom) < _z_order(h, block.x & corner, block.y & corner)


@native
def _mark_prediction_blocks(
    s: PARSER, job: JOB, h: HEADER, blocks: View[PREDICTION_BLOCK], firsts: Records
) -> None:
    """`firsts` gets, for each 8×8 samples of a unit that copies, its first prediction block from 1."""
    first, own_slot = 0, job_slices(job)[0].own_slot + 0 if job.slice_count else 0
    for index in range(len(blocks)):
        block = blocks[index]
        size = 1 << block.cu_log2
        first = first if (block.x | block.y) & size - 1 else index
        if block.flags & p.CONCEALED or (block.slot[0] != own_slot and block.slot[1] != own_slot):
            continue
        flags = p.COPIED
        for which in range(2):
            if block.slot[which] == own_slot:
                flags |= p.STRAY * (not _is_decoded(s, block, which))
            elif block.slot[which] >= 0:
                flags |= p.HAS_HALF
                last = plane_count(h) - 1
                origin, pitch = plane_place(h, last)
                h.halves_end = h.residual_samples + origin + pitch * plane_size(h, last)[1]
        block.flags |= flags
        h.stray_copies += flags & p.STRAY != 0
        area = block.width * block.height
        h.copy_area, h.inter_area = h.copy_area + area, h.inter_area - area
        h.bi_area -= area * (block.slot[0] | block.slot[1] >= 0)
        for y in range(block.y & -size, (block.y & -size) + size, 8):
            for x in range(block.x & -size, (block.x & -size) + size, 8):
                firsts[(y >> 3) * (h.width >> 3) + (x >> 3)] = first + 1
    h.used_slots &= ~(1 << own_slot)


@inlined
def _first_at(
    s: PARSER, firsts: Records, block: p.LEAF | p.TRANSFORM_BLOCK | p.INTRA_BLOCK, plane: int
) -> int:
    shift_x, shift_y = subsampling(s.coding.header, plane)
    return firsts[(block.y << shift_y >> 3) * (s.coding.header.width >> 3) + (block.x << shift_x >> 3)] + 0


@native
def _mark_units(s: PARSER, plan: int, h: HEADER, firsts: Records) -> None:
    leaves = array_at(plan + h.leaves_offset, h.leaves_count + 0, LEAF)
    for index in range(len(leaves)):
        leaves[index].info |= p.IS_SCREEN_CODED * (_first_at(s, firsts, leaves[index], 0) > 0)
    blocks = array_at(plan + h.transform_blocks_offset, h.transform_blocks_count + 0, TRANSFORM_BLOCK)
    for index in range(len(blocks)):
        blocks[index].flags |= p.OF_COPY * (_first_at(s, firsts, blocks[index], blocks[index].plane + 0) > 0)


@native
def _drop_others(s: PARSER, plan: int, h: HEADER, firsts: Records, places: Records) -> None:
    """`places` gets the new index of each block."""
    blocks, kept = array_at(plan + h.intra_blocks_offset, h.intra_blocks_count + 0, INTRA_BLOCK), 0
    for index in range(len(blocks)):
        block, places[index] = blocks[index], kept
        if block.mode == p.COPY:
            first = _first_at(s, firsts, block, block.plane + 0) - 1
            if first < 0:
                continue
            block.flags, block.left, block.top_right = 0, first & 0x7FFF, first >> 15
        if kept < index:
            copy_record(blocks[kept], block, INTRA_BLOCK)
        kept += 1
    places[len(blocks)] = h.intra_blocks_count = kept
    runs = array_at(plan + h.row_runs_offset, h.row_runs_count + 0, ROW_RUN)
    for index in range(len(runs)):
        for side in range(2):
            runs[index].intra_blocks[side] = places[runs[index].intra_blocks[side]]


@inlined
def _latest(h: HEADER, made: Records, plane: int, area: Area) -> int:
    left, right, top, bottom = area
    latest = 0
    for row in range(top >> 2, (bottom >> 2) + 1):
        for column in range(left >> 2, (right >> 2) + 1):
            latest = max(latest, made[(plane * (h.height >> 2) + row) * h.map_pitch + column])
    return latest


@native
def _generation_of_copy(s: PARSER, job: JOB, h: HEADER, block: INTRA_BLOCK, made: Records) -> int:
    blocks = array_at(job.plan + h.prediction_blocks_offset, h.prediction_blocks_count + 0, PREDICTION_BLOCK)
    first, plane, generation = block.top_right << 15 | block.left, block.plane + 0, 0
    for index in range(first, end_of_unit(blocks, first)):
        other = blocks[index]
        for which in range(2 if other.flags & (p.COPIED | p.STRAY) == p.COPIED else 0):
            if other.slot[which] == job_slices(job)[0].own_slot:
                generation = max(generation, _latest(h, made, plane, source_area(h, other, which, plane)))
    return generation


@native
def _generation_of_intra(h: HEADER, block: INTRA_BLOCK, made: Records) -> int:
    if not h.constrained_intra_pred:
        drop_unread_neighbours(block)
    x, y, size, generation = block.x + 0, block.y + 0, 1 << block.log2_size, 0
    for is_read, area in (
        (block.left > 0, (x - 1, x - 1, y, y + block.left - 1)),
        (block.flags & p.HAS_CORNER != 0, (x - 1, x - 1, y - 1, y - 1)),
        (block.flags & p.HAS_TOP != 0, (x, x + size - 1, y - 1, y - 1)),
        (block.top_right > 0, (x + size, x + size + block.top_right - 1, y - 1, y - 1)),
    ):
        generation = max(generation, _latest(h, made, block.plane + 0, area) if is_read else 0)
    return generation


@native
def _sort(
    s: PARSER, job: JOB, h: HEADER, assigned: Records, made: Records, unsorted: View[INTRA_BLOCK]
) -> None:
    """By generation. `made` has that of each 4×4 samples of each plane, from 1."""
    blocks = array_at(job.plan + h.intra_blocks_offset, h.intra_blocks_count + 0, INTRA_BLOCK)
    ends = array_at(job.plan + h.generations_offset, len(blocks), INT32)
    for index in range(len(blocks)):
        block = blocks[index]
        is_copy, units = block.mode == p.COPY, 1 << block.log2_size - 2
        generation = (
            _generation_of_copy(s, job, h, block, made) if is_copy else _generation_of_intra(h, block, made)
        )
        for row in range(block.y >> 2, (block.y >> 2) + units):
            for column in range(block.x >> 2, (block.x >> 2) + units):
                made[(block.plane * (h.height >> 2) + row) * h.map_pitch + column] = generation + 1
        if generation == h.generations_count:
            ends[generation], h.generations_count = 0, generation + 1
        ends[generation] += 1
        assigned[index] = generation
        copy_record(unsorted[index], block, INTRA_BLOCK)
    start = 0
    for generation in range(h.generations_count):
        ends[generation], start = start, start + ends[generation]
    for index in range(len(blocks)):
        copy_record(blocks[ends[assigned[index]]], unsorted[index], INTRA_BLOCK)
        ends[assigned[index]] += 1


@entry_point()
def order_copies(parser: int, address: int, _: int) -> int:
    s, job = record_at(parser, PARSER), record_at(address, JOB)
    copy_bytes(address_of(s.coding), job.coding, size_of(CODING))
    h = record_at(job.plan, HEADER)
    count, units = h.intra_blocks_count + 0, (h.width >> 3) * (h.height >> 3)
    entries = 3 * (h.height >> 2) * h.map_pitch * job.sorts_intra
    memory = allocate_zeros(
        4 * (units + count + 1 + entries) + count * size_of(INTRA_BLOCK) * job.sorts_intra
    )
    if not memory:
        raise MemoryError
    firsts, numbers = array_at(memory, units, INT32), array_at(memory + 4 * units, count + 1, INT32)
    blocks = array_at(job.plan + h.prediction_blocks_offset, h.prediction_blocks_count + 0, PREDICTION_BLOCK)
    _mark_prediction_blocks(s, job, h, blocks, firsts)
    if h.copy_area:
        _mark_units(s, job.plan, h, firsts)
    _drop_others(s, job.plan, h, firsts, numbers)
    if job.sorts_intra:
        made = memory + 4 * (units + count + 1)
        _sort(
            s,
            job,
            h,
            numbers,
            array_at(made, entries, INT32),
            array_at(made + 4 * entries, count, INTRA_BLOCK),
        )
    return free(memory)
