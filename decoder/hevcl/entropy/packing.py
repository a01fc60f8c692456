"""Move a parsed picture from a parser's lists into a plan of its own size."""

from hevcl.entropy.intra_order import diagonal_count, interleave_ctbs, sort_by_generation
from hevcl.entropy.sao_syntax import link_sao_neighbours
from hevcl.entropy.state import (
    CTB_RUN,
    INTRA_BLOCKS,
    JOB,
    LEAVES,
    LIST,
    MARK,
    PARSER,
    PREDICTION_BLOCKS,
    TRANSFORM_BLOCKS,
    job_slices,
)
from hevcl.native.intrinsics import address_of, array_at, clear_bytes, copy_bytes, size_of
from hevcl.native.marks import entry_point, inlined, native
from hevcl.native.records import INT16, INT32
from hevcl.plan.records import (
    CTB,
    HEADER,
    INTRA_BLOCK,
    INTRA_RUN,
    LEAF,
    PREDICTION_BLOCK,
    REFERENCE_SLOTS,
    ROW_RUN,
    SLICE,
    TRANSFORM_BLOCK,
    WEIGHTS,
)

SCALING_FACTOR_COUNT = 6 * (16 + 64 + 256 + 1024)


@inlined
def _reserve(header: HEADER, count: int, size: int) -> tuple[int, int]:
    offset = header.nbytes + 0
    header.nbytes = (offset + count * size + 63) & -64
    return offset, count


@inlined
def motion_grid_shape(header: HEADER) -> tuple[int, int]:
    """Columns and rows of the 16x16 grid at which later pictures read this one's motion."""
    return (header.width + 15) >> 4, (header.height + 15) >> 4


@native
def lay_out(s: PARSER, job: JOB) -> int:
    """Fill in the header. Returns the bytes needed, with the motion grid, which stays on the host."""
    h = s.coding.header
    h.luma_origin, h.residual_samples, h.concealed_ctbs = (
        job.luma_origin,
        s.residual_samples,
        s.concealed_ctbs,
    )
    h.has_deblocking, h.has_unfiltered = s.has_deblocking, s.has_unfiltered != 0
    h.has_screen_residuals, h.nbytes = s.has_screen_residuals, 0
    _reserve(h, 1, size_of(HEADER))
    h.slices_offset, h.slices_count = _reserve(h, job.slice_count + 1, size_of(SLICE))
    h.weights_offset, h.weights_count = _reserve(h, job.weights_count, size_of(WEIGHTS))
    factors = SCALING_FACTOR_COUNT if s.coding.scaling_factors else 0
    h.scaling_factors_offset, h.scaling_factors_count = _reserve(h, factors, 1)
    h.ctbs_offset, h.ctbs_count = _reserve(h, h.width_in_ctbs * h.height_in_ctbs, size_of(CTB))
    h.leaves_offset, h.leaves_count = _reserve(h, s.leaves.count, size_of(LEAF))
    count = s.prediction_blocks.count
    h.prediction_blocks_offset, h.prediction_blocks_count = _reserve(h, count, size_of(PREDICTION_BLOCK))
    count = s.transform_blocks.count
    h.transform_blocks_offset, h.transform_blocks_count = _reserve(h, count, size_of(TRANSFORM_BLOCK))
    h.coefficients_offset, h.coefficients_count = _reserve(h, s.coefficients.count, s.coefficient_bytes)
    h.intra_blocks_offset, h.intra_blocks_count = _reserve(h, s.intra_blocks.count, size_of(INTRA_BLOCK))
    # With copies, generations are known only once the motion is.
    count = s.intra_blocks.count * job.sorts_intra if s.coding.order_copies else s.generations.count
    h.generations_offset, h.generations_count = _reserve(h, count, size_of(INT32))[0], s.generations.count
    count = min(3 * h.ctbs_count, s.intra_blocks.count) if job.order_in_waves else 0
    h.intra_runs_offset, h.intra_runs_count = _reserve(h, count, size_of(INTRA_RUN))[0], 0
    h.waves_offset, h.waves_count = _reserve(h, count, size_of(INT32))[0], 0
    h.row_runs_offset, h.row_runs_count = _reserve(h, s.row_marks.count - 1, size_of(ROW_RUN))
    count = h.height_in_ctbs * REFERENCE_SLOTS * job.notes_reaches
    h.reaches_offset, h.reaches_count = _reserve(h, count, size_of(INT16))
    columns, rows = motion_grid_shape(h)
    return h.nbytes + size_of(INT32) * columns * rows


@inlined
def _move(items: LIST, target: int, size: int) -> None:
    copy_bytes(target, items.address, items.count * size)


@native
def fill_motion_grid(header: HEADER, plan: int, first: int, end: int) -> None:
    """Note the block over each grid point. Other entries keep old bytes: readers check the block's place."""
    columns, rows = motion_grid_shape(header)
    grid = array_at(plan + header.nbytes, columns * rows, INT32)
    blocks = array_at(
        plan + header.prediction_blocks_offset, header.prediction_blocks_count + 0, PREDICTION_BLOCK
    )
    for index in range(first, end):
        block = blocks[index]
        for row in range((block.y + 15) >> 4, (block.y + block.height + 15) >> 4):
            for column in range((block.x + 15) >> 4, (block.x + block.width + 15) >> 4):
                grid[row * columns + column] = index


@native
def _list_row_runs(s: PARSER, header: HEADER, plan: int) -> None:
    """The parser has left a mark at the start of each, tile after tile, and one at the end."""
    marks = array_at(s.row_marks.address, s.row_marks.count, MARK)
    runs = array_at(plan + header.row_runs_offset, header.row_runs_count + 0, ROW_RUN)
    tile_column = 0
    for index in range(len(runs)):
        x = marks[index].ctb_x
        tile_column = tile_column + (x != marks[index - 1].ctb_x) if x else 0
        run = runs[marks[index].ctb_y * (len(runs) // header.height_in_ctbs) + tile_column]
        for side in range(2):
            counts = marks[index + side].counts
            run.leaves[side], run.prediction_blocks[side] = counts[LEAVES], counts[PREDICTION_BLOCKS]
            run.transform_blocks[side], run.intra_blocks[side] = (
                counts[TRANSFORM_BLOCKS],
                counts[INTRA_BLOCKS],
            )


@entry_point(PARSER, JOB)
def pack(s: PARSER, job: JOB) -> None:
    h, plan = s.coding.header, job.plan
    slice_bytes = len(job_slices(job)) * size_of(SLICE)
    copy_bytes(plan + h.slices_offset, job.data, slice_bytes)
    clear_bytes(plan + h.slices_offset + slice_bytes, size_of(SLICE))
    weights = job.data + slice_bytes
    copy_bytes(plan + h.weights_offset, weights, job.weights_count * size_of(WEIGHTS))
    copy_bytes(plan + h.scaling_factors_offset, s.coding.scaling_factors, h.scaling_factors_count)
    copy_bytes(plan + h.ctbs_offset, s.ctbs.address, h.ctbs_count * size_of(CTB))
    intra_blocks = array_at(plan + h.intra_blocks_offset, h.intra_blocks_count + 0, INTRA_BLOCK)
    if h.generations_count:
        sort_by_generation(
            s, intra_blocks, array_at(plan + h.generations_offset, h.generations_count + 0, INT32)
        )
    if not job.split:  # or each part does this for itself
        _move(s.leaves, plan + h.leaves_offset, size_of(LEAF))
        _move(s.prediction_blocks, plan + h.prediction_blocks_offset, size_of(PREDICTION_BLOCK))
        _move(s.transform_blocks, plan + h.transform_blocks_offset, size_of(TRANSFORM_BLOCK))
        _move(s.coefficients, plan + h.coefficients_offset, s.coefficient_bytes)
        fill_motion_grid(h, plan, 0, s.prediction_blocks.count)
        if job.interleaves:
            blocks = array_at(s.intra_blocks.address, s.intra_blocks.count, INTRA_BLOCK)
            runs = array_at(s.ctb_runs.address, h.ctbs_count + 0, CTB_RUN)
            interleave_ctbs(h, blocks, runs, 0, diagonal_count(h), intra_blocks, 0)
        elif not h.generations_count:
            _move(s.intra_blocks, plan + h.intra_blocks_offset, size_of(INTRA_BLOCK))

    _list_row_runs(s, h, plan)
    clear_bytes(plan + h.reaches_offset, h.reaches_count * size_of(INT16))
    slices = array_at(plan + h.slices_offset, h.slices_count + 0, SLICE)
    h.has_sao = link_sao_neighbours(s, slices, array_at(plan + h.ctbs_offset, h.ctbs_count + 0, CTB))
    copy_bytes(plan, address_of(h), size_of(HEADER))
