"""Orders of intra blocks for tickets. In decoding order, nearly every block waits for the one before it.

Sorted into generations, a block reads only blocks of earlier generations. That gives the shortest
chains, but costs a tenth of the parsing. Interleaving the CTBs of each diagonal costs next to
nothing, and serves where no other picture waits for this one.
"""

from typing import Any

from hevcl.entropy.state import CTB_RUN, DIAGONAL_MASK, DIAGONALS, PARSER
from hevcl.native.intrinsics import address_of, array_at, choose, clip3, copy_bytes, copy_record, size_of
from hevcl.native.marks import inlined, native
from hevcl.native.records import INT32, Records, View
from hevcl.plan.records import DC, HAS_TOP, HEADER, INTRA_BLOCK, PLANAR, SMOOTHED

_TURN = 8


@inlined
def drop_unread_neighbours(block: INTRA_BLOCK) -> None:
    """Mark as unavailable what the mode never reads. This shortens the chains and changes no sample."""
    size, mode = 1 << block.log2_size, block.mode
    smoothed = block.flags & SMOOTHED != 0
    if smoothed & (size == 32):  # the choice of the strong filter reads both far ends
        return
    # Planar reads one sample past each side, and so does smoothing. Samples come in fours.
    reach = 4 * (smoothed | (mode == PLANAR))
    block.left = min(block.left, size + choose((mode > DC) & (mode < 10), size, reach))
    block.top_right = min(block.top_right, choose((block.flags & HAS_TOP != 0) & (mode <= 26), reach, size))


@inlined
def first_free_generation(newest: Any, start: int, mask: int, block: INTRA_BLOCK) -> int:
    """The first after all that the block reads. `newest[start:]` has an entry for each diagonal.

    An inter block in between leaves an older entry on a diagonal, which only errs on the late side.
    """
    units, corner = 1 << (block.log2_size - 2), (block.x - block.y) >> 2
    first, last = corner - max(block.left >> 2, units), corner + units + (block.top_right >> 2)
    generation = 0
    if units == 1:  # most blocks, so with no loop
        for diagonal in (first, corner - 1, corner, corner + 1, last):
            generation = max(generation, newest[start + (diagonal & mask)])
        return generation
    for diagonal in range(corner - 2 * units, corner + 2 * units + 1):
        generation = max(generation, newest[start + (clip3(first, last, diagonal) & mask)])
    return generation


@inlined
def note_generation(newest: Any, start: int, mask: int, block: INTRA_BLOCK, generation: int) -> None:
    units, corner = 1 << (block.log2_size - 2), (block.x - block.y) >> 2
    if units == 1:
        newest[start + (corner & mask)] = generation + 1
    else:
        for diagonal in range(corner - units + 1, corner + units):
            newest[start + (diagonal & mask)] = generation + 1


@native
def assign_generations(s: PARSER) -> None:
    """Give each block its generation, and count the blocks of each."""
    blocks = array_at(s.intra_blocks.address, s.intra_blocks.count, INTRA_BLOCK)
    assigned = array_at(s.block_generations.address, s.block_generations.capacity, INT32)
    sizes = array_at(s.generations.address, s.generations.capacity, INT32)
    header, newest = s.coding.header, s.block_diagonals
    for plane in range(2):
        for diagonal in range(-(header.height >> 2) - 17, (header.width >> 2) + 17):
            newest[plane * DIAGONALS + (diagonal & DIAGONAL_MASK)] = 0
    count, squares = 0, 1 + s.coding.shift_x - s.coding.shift_y
    for index in range(len(blocks)):
        block = blocks[index]
        if block.plane == 2:  # the same shape as its Cb twin
            twin = blocks[index - squares]
            block.left, block.top_right = twin.left, twin.top_right
            generation = assigned[index - squares] + 0
        else:
            if not header.constrained_intra_pred:  # there, an unread sample may stand in for a read one
                drop_unread_neighbours(block)
            generation = first_free_generation(newest, block.plane * DIAGONALS, DIAGONAL_MASK, block)
            note_generation(newest, block.plane * DIAGONALS, DIAGONAL_MASK, block, generation)
            if generation == count:
                sizes[count] = 0
                count += 1
        sizes[generation] += 1
        assigned[index] = generation
    s.generations.count = count


@native
def sort_by_generation(s: PARSER, ordered: View[INTRA_BLOCK], ends: Records) -> None:
    blocks = array_at(s.intra_blocks.address, s.intra_blocks.count, INTRA_BLOCK)
    assigned = array_at(s.block_generations.address, len(blocks), INT32)
    sizes = array_at(s.generations.address, len(ends), INT32)
    start = 0
    for generation in range(len(ends)):
        ends[generation] = start
        start += sizes[generation]
    for index in range(len(blocks)):
        generation = assigned[index]
        copy_bytes(address_of(ordered[ends[generation]]), address_of(blocks[index]), size_of(INTRA_BLOCK))
        ends[generation] += 1


@inlined
def diagonal_count(header: HEADER) -> int:
    return header.width_in_ctbs + 2 * (header.height_in_ctbs - 1)


@native
def interleave_ctbs(
    header: HEADER,
    blocks: View[INTRA_BLOCK],
    runs: View[CTB_RUN],
    first: int,
    end: int,
    ordered: View[INTRA_BLOCK],
    written: int,
) -> None:
    """CTBs with the same x + 2 * y are independent. For these sums, they take turns, a few blocks each."""
    columns, rows = header.width_in_ctbs + 0, header.height_in_ctbs + 0
    for diagonal in range(first, end):
        before = -1
        while written != before:
            before = written
            for y in range(max(0, (diagonal - columns + 2) >> 1), min(rows, (diagonal >> 1) + 1)):
                run = runs[y * columns + diagonal - 2 * y]
                stop = min(run.begin + _TURN, run.end)
                for index in range(run.begin, stop):
                    copy_record(ordered[written], blocks[index], INTRA_BLOCK)
                    ordered[written].residual += run.first_residual * (blocks[index].residual >= 0)
                    written += 1
                run.begin = stop
