"""Sort intra blocks into wavefronts: a block reads only blocks of earlier wavefronts.

A GPU needs this order; in decoding order, nearly every block waits for the one before it.
"""

from hevcl.entropy.state import DIAGONAL_MASK, DIAGONALS, INT32, Record
from hevcl.intrinsics import address_of, array_at, copy_bytes, size_of
from hevcl.jit import inlined, native
from hevcl.plan import DC, HAS_CORNER, HAS_TOP, INTRA_BLOCK, PLANAR, SMOOTHED, Records


@inlined
def _drop_unread_neighbours(block: Record) -> None:
    """Mark as unavailable what the mode never reads. This shortens the chains and changes no sample."""
    size, mode = 1 << block.log2_size, block.mode
    smoothed = block.flags & SMOOTHED != 0
    if smoothed & (size == 32):  # the choice of the strong filter reads both far ends
        return
    # Planar reads one sample past each side, and so does smoothing. Samples come in fours.
    reach = 4 * (smoothed | (mode == PLANAR))
    below = size if (mode > DC) & (mode < 10) else reach
    block.left = min(block.left, size + below)
    if (block.flags & HAS_TOP != 0) & (mode <= 26):
        block.top_right = min(block.top_right, reach)


@native
def assign_wavefronts(s: Record) -> None:
    """Give each block its wavefront, and count the blocks of each."""
    blocks = array_at(s.intra_blocks.address, s.intra_blocks.count, INTRA_BLOCK)
    assigned = array_at(s.block_wavefronts.address, s.block_wavefronts.capacity, INT32)
    sizes = array_at(s.wavefronts.address, s.wavefronts.capacity, INT32)
    header, newest = s.coding.header, s.block_diagonals
    for plane in range(3):
        for diagonal in range(-(header.height >> 2) - 17, (header.width >> 2) + 17):
            newest[plane * DIAGONALS + (diagonal & DIAGONAL_MASK)] = 0
    count = 0
    for index in range(len(blocks)):
        block = blocks[index]
        if not header.constrained_intra_pred:  # there, an unread sample may stand in for a read one
            _drop_unread_neighbours(block)
        units, plane_start = 1 << (block.log2_size - 2), (block.plane & 3) * DIAGONALS
        corner = (block.x - block.y) >> 2
        top = units + (block.top_right >> 2) if block.flags & (HAS_TOP | HAS_CORNER) or block.top_right else 0
        # An inter block in between leaves an older entry on the diagonal, which only errs on the late side.
        wavefront = 0
        for diagonal in range(corner - max(block.left >> 2, units - 1), corner + max(top, units - 1) + 1):
            wavefront = max(wavefront, newest[plane_start + (diagonal & DIAGONAL_MASK)])
        for diagonal in range(corner - units + 1, corner + units):
            newest[plane_start + (diagonal & DIAGONAL_MASK)] = wavefront + 1
        if wavefront == count:
            sizes[count] = 0
            count += 1
        sizes[wavefront] += 1
        assigned[index] = wavefront
    s.wavefronts.count = count


@native
def sort_by_wavefront(s: Record, ordered: Records, ends: Records) -> None:
    blocks = array_at(s.intra_blocks.address, s.intra_blocks.count, INTRA_BLOCK)
    assigned = array_at(s.block_wavefronts.address, len(blocks), INT32)
    sizes = array_at(s.wavefronts.address, len(ends), INT32)
    start = 0
    for wavefront in range(len(ends)):
        ends[wavefront] = start
        start += sizes[wavefront]
    for index in range(len(blocks)):
        wavefront = assigned[index]
        copy_bytes(address_of(ordered[ends[wavefront]]), address_of(blocks[index]), size_of(INTRA_BLOCK))
        ends[wavefront] += 1
