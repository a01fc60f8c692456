"""Orders a plan's intra blocks for any GPU, with nothing but what OpenCL 1.2 promises.

A *run* is the blocks of one plane of one CTB, and is the work of one work-group. A *wave* is a set of runs
that read only earlier waves, and is one launch. Within its run, blocks are sorted into *generations*, which
read only earlier generations, so that a group can make several blocks at once.
"""

from typing import Annotated

from hevcl.entropy.copy_order import end_of_unit, source_area
from hevcl.entropy.intra_order import drop_unread_neighbours, first_free_generation, note_generation
from hevcl.native.intrinsics import (
    address_of,
    allocate_zeros,
    array_at,
    clear_bytes,
    copy_bytes,
    copy_record,
    field_address,
    free,
    record_at,
    size_of,
)
from hevcl.native.marks import entry_point, inlined, native
from hevcl.native.records import I16, I32, INT32, U16, Array, Record, View
from hevcl.plan import records as p
from hevcl.plan.planes import subsampling

_DIAGONALS = 64  # more than a block and its neighbours span
_MOST_BLOCKS = 3 * p.MOST_BLOCKS_A_RUN


class _RUN(Record):
    """What is known of a run. Bit N of a side is set if intra prediction makes its Nth four samples."""

    waves: I32  # `waves` counts up to its own; 0 is an empty run
    right: U16  # `waves` counts up to its own; 0 is an empty run
    bottom: U16  # `waves` counts up to its own; 0 is an empty run


class _NUMBERED_RUN(Record):
    run: p.INTRA_RUN
    wave: I32


class _OPEN_RUN(Record):
    """A run while its CTB is at hand. Bit 0 of `reads_above` is the corner."""

    width: int
    height: int  # of the CTB, in fours, as is the width
    generations: int
    waves: int
    right: int
    bottom: int
    reads_left: int
    reads_above: int
    diagonals: Annotated[Array[I16], _DIAGONALS]


class _SCRATCH(Record):
    open_runs: Annotated[Array[int], 3 * _OPEN_RUN.itemsize // 8]
    # By plane and generation: how many blocks it has, and then where the next of them goes.
    sizes: Annotated[Array[I16], 3, p.MOST_BLOCKS_A_RUN]
    places: Annotated[Array[I16], 3, p.MOST_BLOCKS_A_RUN]
    generations: Annotated[Array[I16], _MOST_BLOCKS]
    unsorted: Annotated[Array[int], _MOST_BLOCKS * p.INTRA_BLOCK.itemsize // 8]
    plan: int
    runs: int
    numbered_runs: int
    most_runs: int


@inlined
def _ctb_of(h: p.HEADER, plane: int, x: int, y: int) -> int:
    shift_x, shift_y = subsampling(h, plane)
    return (y << shift_y >> h.ctb_log2) * h.width_in_ctbs + (x << shift_x >> h.ctb_log2)


@inlined
def _runs(s: _SCRATCH, h: p.HEADER) -> View[_RUN]:
    return array_at(s.runs, 3 * h.ctbs_count, _RUN)


@inlined
def _open_runs(s: _SCRATCH) -> View[_OPEN_RUN]:
    return array_at(field_address(s, "open_runs"), 3, _OPEN_RUN)


@native
def _follow_sources(s: _SCRATCH, h: p.HEADER, block: p.INTRA_BLOCK, ctb: int, run: _OPEN_RUN) -> int:
    """A copy follows all of each run that it reads. Returns its generation."""
    units = array_at(s.plan + h.prediction_blocks_offset, h.prediction_blocks_count + 0, p.PREDICTION_BLOCK)
    slices = array_at(s.plan + h.slices_offset, h.slices_count + 0, p.SLICE)
    first, plane, generation = block.top_right << 15 | block.left, block.plane + 0, 0
    for index in range(first, end_of_unit(units, first)):
        unit = units[index]
        for which in range(2 if unit.flags & (p.COPIED | p.STRAY) == p.COPIED else 0):
            if unit.slot[which] == slices[unit.slice].own_slot:
                left, right, top, bottom = source_area(h, unit, which, plane)
                columns = _ctb_of(h, plane, right, top) - _ctb_of(h, plane, left, top) + 1
                for row in range(
                    _ctb_of(h, plane, left, top), _ctb_of(h, plane, left, bottom) + 1, h.width_in_ctbs
                ):
                    for source in range(row, row + columns):
                        generation = run.generations if source == ctb else generation
                        run.waves = max(run.waves, _runs(s, h)[3 * source + plane].waves)
    return generation


@inlined
def _add_block(s: _SCRATCH, h: p.HEADER, block: p.INTRA_BLOCK, ctb: int, run: _OPEN_RUN) -> int:
    """Returns its generation."""
    x, y = block.x >> 2 & run.width - 1, block.y >> 2 & run.height - 1
    units = 1 << block.log2_size - 2
    side = (1 << units) - 1
    if block.mode == p.COPY:
        generation = _follow_sources(s, h, block, ctb, run)
    else:
        if not h.constrained_intra_pred:
            drop_unread_neighbours(block)
        generation = first_free_generation(run.diagonals, 0, _DIAGONALS - 1, block)
        corner, top = block.flags & p.HAS_CORNER != 0, side * (block.flags & p.HAS_TOP != 0)
        top |= (1 << (block.top_right >> 2)) - 1 << units
        run.reads_left |= (x == 0) * (((1 << (block.left >> 2)) - 1 << 1 | corner) << y >> 1)
        run.reads_above |= (y == 0) * ((top << 1 | corner) << x)
    note_generation(run.diagonals, 0, _DIAGONALS - 1, block, generation)
    run.right |= (x + units == run.width) * (side << y)
    run.bottom |= (y + units == run.height) * (side << x)
    run.generations = max(run.generations, generation + 1)
    return generation


@inlined
def _close_run(s: _SCRATCH, h: p.HEADER, ctb: int, plane: int, run: _OPEN_RUN) -> int:
    """Returns its wave. A neighbour counts only if intra prediction makes a sample that this run reads."""
    runs, wave, above = _runs(s, h), run.waves, ctb - h.width_in_ctbs
    if run.reads_left and run.reads_left & runs[3 * (ctb - 1) + plane].right:
        wave = max(wave, runs[3 * (ctb - 1) + plane].waves)
    reads = run.reads_above << run.width - 1  # from the first sample of the CTB above on the left
    for other in range(above - 1, above + 2):
        if reads & (1 << run.width) - 1 and reads & runs[3 * other + plane].bottom:
            wave = max(wave, runs[3 * other + plane].waves)
        reads >>= run.width
    own = runs[3 * ctb + plane]
    own.waves, own.right, own.bottom = wave + 1, run.right, run.bottom
    return wave


@native
def _order_ctb(s: _SCRATCH, h: p.HEADER, blocks: View[p.INTRA_BLOCK], first: int) -> int:
    """Of the CTB that has this block. Returns the first block of the next."""
    ctb = _ctb_of(h, blocks[first].plane + 0, blocks[first].x + 0, blocks[first].y + 0)
    open_runs, end = _open_runs(s), first
    clear_bytes(field_address(s, "open_runs"), 3 * size_of(_OPEN_RUN))
    for plane in range(3):
        shift_x, shift_y = subsampling(h, plane)
        open_runs[plane].width = 1 << h.ctb_log2 - 2 - shift_x
        open_runs[plane].height = 1 << h.ctb_log2 - 2 - shift_y
    while (
        end < len(blocks) and _ctb_of(h, blocks[end].plane + 0, blocks[end].x + 0, blocks[end].y + 0) == ctb
    ):
        block = blocks[end]
        s.generations[end - first] = generation = _add_block(s, h, block, ctb, open_runs[block.plane])
        s.sizes[block.plane, generation] += 1
        end += 1

    numbered_runs, place = array_at(s.numbered_runs, s.most_runs, _NUMBERED_RUN), 0
    for plane in range(3):
        if open_runs[plane].generations:
            numbered, known = numbered_runs[h.intra_runs_count], open_runs[plane]
            run, numbered.wave = numbered.run, _close_run(s, h, ctb, plane, known)
            run.x, run.y = (
                4 * known.width * (ctb % h.width_in_ctbs),
                4 * known.height * (ctb // h.width_in_ctbs),
            )
            run.plane, run.reads_left, run.reads_above = plane, known.reads_left, known.reads_above
            run.begin = first + place
            for generation in range(known.generations):
                s.places[plane, generation] = place
                place += s.sizes[plane, generation]
            run.end, h.intra_runs_count = first + place, h.intra_runs_count + 1
            h.waves_count = max(h.waves_count, numbered.wave + 1)

    unsorted = array_at(field_address(s, "unsorted"), end - first, p.INTRA_BLOCK)
    copy_bytes(
        field_address(s, "unsorted"), address_of(blocks[first]), (end - first) * size_of(p.INTRA_BLOCK)
    )
    for index in range(len(unsorted)):
        block, generation = unsorted[index], s.generations[index]
        s.sizes[block.plane, generation] -= 1
        block.flags |= min(s.sizes[block.plane, generation], p.MOST_PEERS) << p.PEERS_SHIFT
        copy_record(blocks[first + s.places[block.plane, generation]], block, p.INTRA_BLOCK)
        s.places[block.plane, generation] += 1
    return end


@native
def _list_runs(s: _SCRATCH, h: p.HEADER) -> None:
    """Wave after wave."""
    numbered = array_at(s.numbered_runs, h.intra_runs_count + 0, _NUMBERED_RUN)
    runs = array_at(s.plan + h.intra_runs_offset, len(numbered), p.INTRA_RUN)
    ends, start = array_at(s.plan + h.waves_offset, h.waves_count + 0, INT32), 0
    clear_bytes(s.plan + h.waves_offset, len(ends) * size_of(INT32))
    for index in range(len(numbered)):
        ends[numbered[index].wave] += 1
    for wave in range(len(ends)):
        ends[wave], start = start, start + ends[wave]
    for index in range(len(numbered)):
        wave = numbered[index].wave
        copy_record(runs[ends[wave]], numbered[index].run, p.INTRA_RUN)
        ends[wave] += 1


@entry_point()
def order_in_waves(plan: int, _: int, __: int) -> int:
    """The plan has its intra blocks in decoding order, and room for the most runs and waves."""
    h = record_at(plan, p.HEADER)
    blocks = array_at(plan + h.intra_blocks_offset, h.intra_blocks_count + 0, p.INTRA_BLOCK)
    run_bytes, most_runs = 3 * h.ctbs_count * size_of(_RUN), min(3 * h.ctbs_count, len(blocks))
    memory = allocate_zeros(size_of(_SCRATCH) + run_bytes + most_runs * size_of(_NUMBERED_RUN))
    if not memory:
        raise MemoryError
    s, first = record_at(memory, _SCRATCH), 0
    s.plan, s.runs = plan, memory + size_of(_SCRATCH)
    s.numbered_runs, s.most_runs = s.runs + run_bytes, most_runs
    while first < len(blocks):
        first = _order_ctb(s, h, blocks, first)
    _list_runs(s, h)
    return free(memory)
