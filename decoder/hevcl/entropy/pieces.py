"""What the parts of a split picture have parsed: each is kept as a piece until the last thread joins them."""

from hevcl.entropy.splitting import parts_of
from hevcl.entropy.state import (
    COEFFICIENTS,
    INTRA_BLOCKS,
    LEAVES,
    LIST_COUNT,
    LISTS,
    MARK,
    PREDICTION_BLOCKS,
    ROW_MARKS,
    RUN,
    SHARED_CTB,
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
)
from hevcl.native.jit import inlined, native
from hevcl.native.records import Record
from hevcl.plan.records import (
    CTB,
    INTRA_BLOCK,
    OPENS_REGION,
    PREDICTION_BLOCK,
    SECTIONS,
    TRANSFORM_BLOCK,
)

_SIZES = tuple((SECTIONS | {"row_marks": MARK})[name].itemsize for name in LISTS)


@inlined
def _record_bytes(h: Record, which: int) -> int:
    return _SIZES[which] << (which == COEFFICIENTS and h.extended_precision != 0)


@native
def keep_piece(s: Record, split: Record, part: Record) -> bool:
    """Returns whether there was room for it."""
    lists, h, nbytes = lists_of(s), s.coding.header, 0
    for which in range(LIST_COUNT):
        part.counts[which], part.offsets[which] = lists[which].count, nbytes
        nbytes += lists[which].count * _record_bytes(h, which)
    nbytes = (nbytes + 63) & -64
    part.piece = fetch_and_add(field_address(split, "unused"), nbytes)
    if part.piece + nbytes > address_of(split) + split.nbytes:
        return False
    for which in range(LIST_COUNT):
        copy_bytes(
            part.piece + part.offsets[which],
            lists[which].address,
            lists[which].count * _record_bytes(h, which),
        )
    part.residual_samples, part.opens_region = s.residual_samples, s.opens_region
    part.has_deblocking, part.has_unfiltered = s.has_deblocking, s.has_unfiltered
    return True


@native
def _place(h: Record, part: Record, which: int, target: int) -> int:
    """Into the whole picture's list at `target`. Returns the address of the part's first record there."""
    size = _record_bytes(h, which)
    copy_bytes(
        target + part.firsts[which] * size, part.piece + part.offsets[which], part.counts[which] * size
    )
    return target + part.firsts[which] * size


@native
def join_pieces(s: Record, split: Record) -> None:
    """Leave a fresh parser as if it had parsed all, but for what `place_piece` puts in the plan."""
    parts, lists, h, opens_region = parts_of(split), lists_of(s), s.coding.header, 0
    for index in range(split.count):
        part = parts[index]
        for which in range(LIST_COUNT):
            part.firsts[which] = lists[which].count
            lists[which].count += part.counts[which]
        part.first_residual = s.residual_samples
        # A slice or tile that has begun in one part may have its first prediction block in a later one.
        is_owed, part.opens_region = part.opens_region, opens_region
        opens_region = is_owed | (0 if part.counts[PREDICTION_BLOCKS] else opens_region)
        s.residual_samples += part.residual_samples
        s.has_deblocking |= part.has_deblocking
        s.has_unfiltered |= part.has_unfiltered
    item(s.intra_blocks, s.intra_blocks.count, INTRA_BLOCK)  # these raise if a list is too short
    item(s.row_marks, s.row_marks.count, MARK)
    for index in range(split.count):
        part = parts[index]
        blocks = array_at(
            _place(h, part, INTRA_BLOCKS + 0, s.intra_blocks.address), part.counts[INTRA_BLOCKS], INTRA_BLOCK
        )
        for at in range(len(blocks)):
            blocks[at].residual += part.first_residual * (blocks[at].residual >= 0)
        marks = array_at(_place(h, part, ROW_MARKS + 0, s.row_marks.address), part.counts[ROW_MARKS], MARK)
        for at in range(len(marks)):
            for which in range(LIST_COUNT):
                marks[at].counts[which] += part.firsts[which]
    shared = array_at(split.ctbs, split.ctb_count, SHARED_CTB)
    for address in range(len(shared)):
        copy_record(item(s.ctbs, address, CTB), shared[address].ctb, CTB)
        run, first = item(s.ctb_runs, address, RUN), parts[shared[address].part].firsts[INTRA_BLOCKS]
        run.begin, run.end = shared[address].run.begin + first, shared[address].run.end + first


@native
def place_piece(part: Record, h: Record, plan: int) -> None:
    _place(h, part, LEAVES + 0, plan + h.leaves_offset)
    _place(h, part, COEFFICIENTS + 0, plan + h.coefficients_offset)
    first = _place(h, part, PREDICTION_BLOCKS + 0, plan + h.prediction_blocks_offset)
    if part.counts[PREDICTION_BLOCKS]:
        record_at(first, PREDICTION_BLOCK).flags |= OPENS_REGION * part.opens_region
    first = _place(h, part, TRANSFORM_BLOCKS + 0, plan + h.transform_blocks_offset)
    blocks = array_at(first, part.counts[TRANSFORM_BLOCKS], TRANSFORM_BLOCK)
    for at in range(len(blocks)):
        blocks[at].first_coefficient += part.firsts[COEFFICIENTS]
        blocks[at].residual += part.first_residual
