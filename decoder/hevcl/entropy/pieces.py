"""What the parts of a split picture have parsed: each is kept as a piece until the last thread joins them."""

from hevcl.entropy.intra_order import diagonal_count, interleave_ctbs
from hevcl.entropy.splitting import parts_of, runs_of
from hevcl.entropy.state import (
    COEFFICIENTS,
    INTRA_BLOCKS,
    JOB,
    LEAVES,
    LIST_COUNT,
    LISTS,
    MARK,
    PARSER,
    PART,
    PREDICTION_BLOCKS,
    ROW_MARKS,
    SHARED_CTB,
    SPLIT,
    TRANSFORM_BLOCKS,
    item,
    lists_of,
)
from hevcl.native.intrinsics import (
    address_of,
    array_at,
    copy_bytes,
    copy_record,
    fetch_and_add,
    field_address,
    record_at,
    size_of,
)
from hevcl.native.marks import inlined, native
from hevcl.native.records import INT32
from hevcl.plan.records import (
    CTB,
    HEADER,
    INTRA_BLOCK,
    OPENS_REGION,
    PREDICTION_BLOCK,
    SECTIONS,
    TRANSFORM_BLOCK,
)

_SIZES = tuple((SECTIONS | {"row_marks": MARK})[name].itemsize for name in LISTS)


@inlined
def _record_bytes(h: HEADER, which: int) -> int:
    return _SIZES[which] << (which == COEFFICIENTS and h.extended_precision != 0)


@native
def keep_piece(s: PARSER, split: SPLIT, part: PART) -> bool:
    """Returns whether there was room for it."""
    lists, h, nbytes = lists_of(s), s.coding.header, 0
    for which in range(LIST_COUNT):
        part.counts[which], part.offsets[which] = lists[which].count, nbytes
        nbytes += (lists[which].count * _record_bytes(h, which) + 63) & -64
    part.piece = fetch_and_add(field_address(split, "unused"), nbytes)
    if part.piece + nbytes > address_of(split) + split.nbytes:
        return False
    for which in range(LIST_COUNT):
        copy_bytes(
            part.piece + part.offsets[which],
            lists[which].address,
            lists[which].count * _record_bytes(h, which),
        )
    part.residual_samples, part.owes_region = s.residual_samples, s.opens_region
    part.has_deblocking, part.has_unfiltered = s.has_deblocking, s.has_unfiltered
    part.has_screen_residuals = s.has_screen_residuals
    return True


@native
def _place(h: HEADER, part: PART, which: int, target: int) -> int:
    """Into the whole picture's list at `target`. Returns the address of the part's first record there."""
    size = _record_bytes(h, which)
    copy_bytes(
        target + part.firsts[which] * size, part.piece + part.offsets[which], part.counts[which] * size
    )
    return target + part.firsts[which] * size


@native
def _place_intra_blocks(h: HEADER, part: PART, target: int) -> None:
    blocks = array_at(_place(h, part, INTRA_BLOCKS, target), part.counts[INTRA_BLOCKS], INTRA_BLOCK)
    for at in range(len(blocks)):
        blocks[at].residual += part.first_residual * (blocks[at].residual >= 0)


@inlined
def _join_ctbs(s: PARSER, split: SPLIT) -> None:
    """Their runs come to count from `split.ctbs`, as if all the memory from there on held intra blocks."""
    header, shared, runs = s.coding.header, array_at(split.ctbs, split.ctb_count, SHARED_CTB), runs_of(split)
    starts = array_at(split.diagonal_starts, diagonal_count(header) + 1, INT32)
    for y in range(header.height_in_ctbs):
        for x in range(header.width_in_ctbs):
            address = y * header.width_in_ctbs + x
            copy_record(item(s.ctbs, address, CTB), shared[address].ctb, CTB)
            run, part = runs[address], parts_of(split)[shared[address].part]
            first = (part.piece + part.offsets[INTRA_BLOCKS] - split.ctbs) // size_of(INTRA_BLOCK)
            starts[x + 2 * y + 1] += run.end - run.begin
            run.begin, run.end, run.first_residual = run.begin + first, run.end + first, part.first_residual
    for diagonal in range(1, len(starts)):
        starts[diagonal] += starts[diagonal - 1]


@native
def join_pieces(s: PARSER, split: SPLIT, gathers_intra: bool) -> None:
    """Leave a fresh parser as if it had parsed all, but for what `place_piece` puts in the plan."""
    parts, lists, h, opens_region = parts_of(split), lists_of(s), s.coding.header, 0
    for index in range(split.count):
        part = parts[index]
        for which in range(LIST_COUNT):
            part.firsts[which] = lists[which].count
            lists[which].count += part.counts[which]
        part.first_residual = s.residual_samples
        # A slice or tile that has begun in one part may have its first prediction block in a later one.
        part.opens_region = opens_region
        opens_region = part.owes_region | (0 if part.counts[PREDICTION_BLOCKS] else opens_region)
        s.residual_samples += part.residual_samples
        s.has_deblocking |= part.has_deblocking
        s.has_unfiltered |= part.has_unfiltered
        s.has_screen_residuals |= part.has_screen_residuals
    # These raise if a list is too short. Up to here, all can be done again.
    item(s.intra_blocks, s.intra_blocks.count * gathers_intra, INTRA_BLOCK)
    item(s.row_marks, s.row_marks.count, MARK)
    item(s.ctbs, split.ctb_count - 1, CTB)
    for index in range(split.count):
        part = parts[index]
        if gathers_intra:
            _place_intra_blocks(h, part, s.intra_blocks.address)
        marks = array_at(_place(h, part, ROW_MARKS, s.row_marks.address), part.counts[ROW_MARKS], MARK)
        for at in range(len(marks)):
            for which in range(LIST_COUNT):
                marks[at].counts[which] += part.firsts[which]
    _join_ctbs(s, split)


@native
def place_intra(job: JOB, split: SPLIT, index: int) -> None:
    """In decoding order, a part places its own. Interleaved, it places its share of the diagonals."""
    h = split.header
    if job.interleaves:
        count = diagonal_count(h)
        first, end = count * index // split.count, count * (index + 1) // split.count
        blocks = array_at(split.ctbs, (split.unused - split.ctbs) // size_of(INTRA_BLOCK), INTRA_BLOCK)
        ordered = array_at(job.plan + h.intra_blocks_offset, h.intra_blocks_count + 0, INTRA_BLOCK)
        written = array_at(split.diagonal_starts, count, INT32)[first] + 0
        interleave_ctbs(h, blocks, runs_of(split), first, end, ordered, written)
    elif not h.generations_count:
        _place_intra_blocks(h, parts_of(split)[index], job.plan + h.intra_blocks_offset)


@native
def place_piece(part: PART, h: HEADER, plan: int) -> None:
    _place(h, part, LEAVES, plan + h.leaves_offset)
    _place(h, part, COEFFICIENTS, plan + h.coefficients_offset)
    first = _place(h, part, PREDICTION_BLOCKS, plan + h.prediction_blocks_offset)
    if part.counts[PREDICTION_BLOCKS]:
        record_at(first, PREDICTION_BLOCK).flags |= OPENS_REGION * part.opens_region
    first = _place(h, part, TRANSFORM_BLOCKS, plan + h.transform_blocks_offset)
    blocks = array_at(first, part.counts[TRANSFORM_BLOCKS], TRANSFORM_BLOCK)
    for at in range(len(blocks)):
        blocks[at].first_coefficient += part.firsts[COEFFICIENTS]
        blocks[at].residual += part.first_residual
