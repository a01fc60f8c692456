"""slice_segment_data (7.3.8.1) for all segments of a picture, and concealment of what is lost.

Every CTB is covered exactly once, by a segment or by concealment, whatever the input.
"""

from hevcl.entropy.cabac import (
    PADDING,
    bit_position,
    check_position,
    read_terminate,
    reset_contexts,
    start_engine,
)
from hevcl.entropy.coding_tree import coding_quadtree
from hevcl.entropy.inter_syntax import new_prediction_block
from hevcl.entropy.intra_blocks import note_available_ctbs
from hevcl.entropy.sao_syntax import sao
from hevcl.entropy.state import (
    CODING,
    CONTEXT_WORDS,
    CTB_RUN,
    JOB,
    LIST_COUNT,
    MARK,
    PARSER,
    PART,
    ListsTooShort,
    append,
    item,
    job_slices,
    lists_of,
)
from hevcl.entropy.tiles import next_ctb, raster_to_scan, scan_address, tile_columns, tile_rows
from hevcl.entropy.transform_tree import add_leaf, set_qp
from hevcl.entropy.wavefront import share_ctb, take_from_above
from hevcl.errors import BitstreamError
from hevcl.native.intrinsics import (
    address_of,
    array_at,
    clear_bytes,
    copy_bytes,
    copy_record,
    load64,
    size_of,
    store64,
)
from hevcl.native.marks import entry_point, inlined, native
from hevcl.native.records import BYTE, Array
from hevcl.plan.records import CONCEALED, CONCEALMENT_SLOT, CTB, LEFT_EDGE, SLICE, TOP_EDGE

# PARSER.segment_failed, set by whoever caught the segment's exception
DAMAGED, CUT_SHORT = 1, 2

_ONES = 0x0101010101010101


@native
def _unescape(s: PARSER, job: JOB, read: int, end: int) -> None:
    """Copy these bytes of the segment's NAL unit without its emulation prevention bytes (7.3.1.1)."""
    source = array_at(job.data, job.nbytes, BYTE)
    target = array_at(s.payload.address, s.payload.capacity, BYTE)
    s.position = s.payload.address + s.slice.header_bytes * (read == s.slice.data_start)
    if end > job.nbytes:
        raise IndexError("a slice segment is larger than its picture's data")
    if end - read + PADDING > s.payload.capacity:
        raise ListsTooShort
    written = zeros = 0
    while read < end:
        if zeros == 0 and read + 8 <= end:
            word = load64(job.data + read)
            if ((word - _ONES) & ~word) >> 7 & _ONES == 0:  # none of the eight bytes is zero
                store64(s.payload.address + written, word)
                read, written = read + 8, written + 8
                continue
        byte = source[read]
        read += 1
        if zeros < 2 or byte != 3:
            target[written] = byte
            written += 1
        zeros = zeros + 1 if byte == 0 else 0
    s.end = s.payload.address + written
    clear_bytes(s.end, PADDING)


@native
def _set_mark(s: PARSER, mark: MARK) -> None:
    for which in range(LIST_COUNT):
        mark.counts[which] = lists_of(s)[which].count
    mark.residual_samples, mark.ctb_x, mark.ctb_y = s.residual_samples, s.ctb_x, s.ctb_y


@native
def _return_to_mark(s: PARSER, mark: MARK) -> None:
    for which in range(LIST_COUNT):
        lists_of(s)[which].count = mark.counts[which]
    s.residual_samples, s.ctb_x, s.ctb_y = mark.residual_samples, mark.ctb_x, mark.ctb_y


@native
def end_rows(s: PARSER) -> None:
    _set_mark(s, append(s.row_marks, MARK))


@inlined
def _begin_ctb(s: PARSER) -> CTB:
    """Returns its cleared record."""
    if s.ctb_x == tile_columns(s, s.ctb_x).begin:
        _set_mark(s, append(s.row_marks, MARK))
    ctb = item(s.ctbs, s.ctb_y * s.coding.header.width_in_ctbs + s.ctb_x, CTB)
    clear_bytes(address_of(ctb), size_of(CTB))
    return ctb


@native
def _conceal_until(s: PARSER, job: JOB, address: int) -> None:
    """Cover CTBs with unfiltered copies of the same place in another picture."""
    header = s.coding.header
    size = 1 << header.ctb_log2
    s.cu_log2, s.leaf_info = header.ctb_log2, 0
    for _ in range(address - scan_address(s, s.ctb_x, s.ctb_y)):
        ctb, x, y = _begin_ctb(s), s.ctb_x * size, s.ctb_y * size
        block = new_prediction_block(
            s, x, y, min(size, header.width - x), min(size, header.height - y), CONCEALED
        )
        block.slot[0] = CONCEALMENT_SLOT
        block.slice = ctb.slice = job.slice_count
        add_leaf(s, x, y, s.cu_log2, 0)
        s.concealed_ctbs += 1
        s.slice_intact = 0
        next_ctb(s)


@inlined
def _locate_ctb(s: PARSER, address: int, slice_start: int) -> None:
    """Find which neighbours are available (6.4.1), and which CTB edges are deblocked (8.7.2)."""
    columns, rows = tile_columns(s, s.ctb_x), tile_rows(s, s.ctb_y)
    width, before = columns.end - columns.begin, address - slice_start
    left_in_tile, top_in_tile = s.ctb_x > columns.begin, s.ctb_y > rows.begin
    s.has_left = left_in_tile and before >= 1
    s.has_top = top_in_tile and before >= width
    s.has_top_left = left_in_tile and top_in_tile and before > width
    s.has_top_right = top_in_tile and s.ctb_x + 1 < columns.end and before >= width - 1
    note_available_ctbs(s)
    across_tiles, across_slices = s.coding.filter_across_tiles != 0, s.slice.filter_across_slices != 0
    s.ctb_edges = 0
    if s.ctb_x > 0 and (left_in_tile or across_tiles):  # noqa: SIM102
        if across_slices or scan_address(s, s.ctb_x - 1, s.ctb_y) >= slice_start:
            s.ctb_edges |= LEFT_EDGE
    if s.ctb_y > 0 and (top_in_tile or across_tiles):  # noqa: SIM102
        if across_slices or scan_address(s, s.ctb_x, s.ctb_y - 1) >= slice_start:
            s.ctb_edges |= TOP_EDGE


@inlined
def _copy_contexts(target: Array[int], source: Array[int]) -> None:
    for index in range(CONTEXT_WORDS):
        target[index] = source[index]


@entry_point(PARSER)
def _slice_segment_data(s: PARSER, limit: int) -> bool:
    """Parse from the current CTB. Returns whether the segment ends by the tile scan address `limit`."""
    coding = s.coding
    first, slice_start = scan_address(s, s.ctb_x, s.ctb_y), raster_to_scan(s, s.slice.slice_address + 0)
    s.chroma_qp_offset[0] = s.chroma_qp_offset[1] = s.is_colour_transformed = 0
    clear_bytes(address_of(s.remainders), 64)  # a damaged segment may have left some
    s.qp_delta_coded = s.chroma_offset_coded = 1
    s.has_deblocking |= s.slice.deblocking_disabled ^ 1
    start_engine(s)
    for address in range(first, limit):
        _set_mark(s, s.ctb_mark)
        _locate_ctb(s, address, slice_start)
        column = s.ctb_x - tile_columns(s, s.ctb_x).begin
        opens_tile = column == 0 and s.ctb_y == tile_rows(s, s.ctb_y).begin
        opens_substream = opens_tile or (column == 0 and coding.wavefronts != 0)
        if s.split and coding.wavefronts:
            take_from_above(s, column)
        if opens_substream and address != first:
            if s.split:
                raise BitstreamError("a substream has no entry point")
            if not read_terminate(s):
                raise BitstreamError("end_of_subset_one_bit is 0")
            start_engine(s)
        if opens_substream or address == slice_start:  # 9.3.1
            if coding.wavefronts and column == 0 and s.has_top_right:
                _copy_contexts(s.contexts, s.wavefront_contexts)
            else:
                reset_contexts(s)
            s.qp = s.slice.qp
            s.opens_region |= opens_tile or address == slice_start
        if opens_substream or address == first:
            set_qp(s, s.qp)

        start_bit = bit_position(s)
        ctb = _begin_ctb(s)
        if s.slice.sao_luma | s.slice.sao_chroma:
            sao(s, s.ctb_y * coding.header.width_in_ctbs + s.ctb_x)
        run = item(s.ctb_runs, s.ctb_y * coding.header.width_in_ctbs + s.ctb_x, CTB_RUN)
        run.begin, run.first_residual = s.intra_blocks.count, 0
        coding_quadtree(s)
        run.end = s.intra_blocks.count
        check_position(s)
        ctb.slice, ctb.bits = s.segment, bit_position(s) - start_bit
        if coding.wavefronts and column == 1:
            _copy_contexts(s.wavefront_contexts, s.contexts)
        if s.split:
            share_ctb(s, column)
        next_ctb(s)
        if read_terminate(s):
            return True
    return False


@native
def begin_picture(s: PARSER, job: JOB) -> None:
    copy_bytes(address_of(s.coding), job.coding, size_of(CODING))
    s.leaves.count = s.prediction_blocks.count = s.transform_blocks.count = 0
    s.coefficients.count = s.intra_blocks.count = s.row_marks.count = s.residual_samples = 0
    s.ctb_x = s.ctb_y = s.segment = s.segment_failed = s.slice_intact = 0
    s.concealed_ctbs = s.has_deblocking = s.has_unfiltered = s.has_screen_residuals = 0
    s.opens_region = s.split = 0
    s.coefficient_bytes = 8 if s.coding.header.extended_precision else 4


@native
def parse_segments(s: PARSER, job: JOB) -> None:
    """Parse the picture. After an exception, set `segment_failed` and call again to go on."""
    if s.segment_failed:
        # Bins before an error may be wrong already, unless the stream merely stops there.
        _return_to_mark(s, s.ctb_mark if s.segment_failed == CUT_SHORT and job.may_be_cut else s.segment_mark)
        s.segment += 1
        s.segment_failed = s.slice_intact = 0
    slices = job_slices(job)
    total = s.coding.header.width_in_ctbs * s.coding.header.height_in_ctbs
    while s.segment < job.slice_count:
        copy_bytes(address_of(s.slice), address_of(slices[s.segment]), size_of(SLICE))
        start = raster_to_scan(s, s.slice.segment_address + 0)
        _conceal_until(s, job, start)
        if start == scan_address(s, s.ctb_x, s.ctb_y) and (s.slice_intact or not s.slice.dependent):
            limit = total
            if s.segment + 1 < job.slice_count:
                limit = raster_to_scan(s, slices[s.segment + 1].segment_address + 0)
            _set_mark(s, s.segment_mark)
            _set_mark(s, s.ctb_mark)
            _unescape(s, job, s.slice.data_start + 0, s.slice.data_end + 0)
            if not _slice_segment_data(s, limit if limit > start else total):
                raise BitstreamError("slice data goes on past its last CTB")
            s.slice_intact = 1
        else:
            s.slice_intact = 0
        s.segment += 1
    _conceal_until(s, job, total)


@native
def parse_part(s: PARSER, job: JOB, part: PART, following: PART) -> bool:
    """Returns whether it ends just where the following one begins."""
    s.ctb_x, s.ctb_y = part.ctb_x, part.ctb_y
    for segment in range(part.segment, following.segment + (following.first_byte > 0)):
        s.segment = segment
        copy_record(s.slice, job_slices(job)[s.segment], SLICE)
        first_byte = part.first_byte if s.segment == part.segment else 0
        if not first_byte and s.slice.segment_address != s.ctb_y * s.coding.header.width_in_ctbs + s.ctb_x:
            return False
        is_cut = s.segment == following.segment
        _unescape(
            s,
            job,
            first_byte or s.slice.data_start + 0,
            following.first_byte if is_cut else s.slice.data_end + 0,
        )
        if _slice_segment_data(s, following.address) == is_cut:
            return False
        if is_cut:
            return read_terminate(s) and s.position == s.end
    return scan_address(s, s.ctb_x, s.ctb_y) == following.address
