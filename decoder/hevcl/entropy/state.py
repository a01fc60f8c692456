"""The records that entropy decoding works on. Compiled code passes them by reference."""

from typing import Any

from hevcl.native.intrinsics import array_at, field_address, is_below, record_at, size_of
from hevcl.native.marks import inlined
from hevcl.native.records import Record, Records, integers, record, words
from hevcl.plan.records import CTB, HEADER, REFERENCE_SLOTS, SLICE
from hevcl.syntax.compiled_bits import READER
from hevcl.syntax.palettes import MOST_PALETTE_ENTRIES, MOST_PREDICTOR_ENTRIES

# What the active SPS and PPS say about slice data.
CODING = record(
    header=HEADER,  # the part of a plan's header that is known beforehand
    **integers("shift_x shift_y min_cb_log2 min_tb_log2 max_tb_log2 max_depth_intra max_depth_inter amp"),
    **integers("pcm min_pcm_log2 max_pcm_log2 pcm_depth_luma pcm_depth_chroma pcm_unfiltered"),
    **integers("sign_data_hiding transquant_bypass max_skip_log2 cu_qp_delta qp_group_log2"),
    **integers("wavefronts filter_across_tiles merge_level_log2 sao_shift_luma sao_shift_chroma"),
    **integers("skip_rotation skip_context implicit_rdpcm explicit_rdpcm intra_smoothing_disabled"),
    **integers("persistent_rice bypass_alignment cross_component chroma_group_log2 chroma_offset_count"),
    chroma_offsets=("i4", (2, 6)),
    **integers("palette_size predictor_size colour_transform edge_filters_disabled limits_bi_prediction"),
    act_qp_offset=("i4", 3),
    # Entry points, so that only streams with these tools compile them; else 0.
    **words("read_palette order_copies"),
    first_predictor="i8",  # the address of its size and entries, as `contexts` has them
    # Addresses. For each CTB column, and each row, where its tile begins and ends.
    **integers("tile_columns tile_rows scaling_factors", "i8"),
)
RUN = record(begin="i4", end="i4")  # of CTBs in a tile
CTB_RUN = record(
    **integers("begin end first_residual")
)  # a CTB's intra blocks, and what their residuals lack

# One picture's work, or one colour plane's.
JOB = record(
    # `derived` comes first, since other threads reach it by address.
    derived="i8",  # how many prediction blocks have their motion
    # At `data` lie SLICE records, WEIGHTS records, each slice's byte in the input, and then the NAL units.
    **words("data nbytes slice_count weights_count"),
    split="i8",  # a SPLIT, while several threads parse it
    **words("plan coding collocated luma_origin may_be_cut"),
    **words("sorts_intra interleaves may_interleave"),  # see intra_order
    order_in_waves="i8",  # the address of that entry point, if the device needs it
    notes_reaches="i8",  # for inter prediction on the host
    **words("poc long_term_slots"),
    slot_poc=("i8", REFERENCE_SLOTS),
)

LIST = record(**integers("address count capacity", "i8"))
LISTS = ("leaves", "prediction_blocks", "transform_blocks", "coefficients", "intra_blocks", "row_marks")
LEAVES, PREDICTION_BLOCKS, TRANSFORM_BLOCKS, COEFFICIENTS, INTRA_BLOCKS, ROW_MARKS, LIST_COUNT = range(7)
# How far the lists were filled, so that a damaged segment can be taken back, and a CTB row found.
MARK = record(counts=("i8", LIST_COUNT), **words("residual_samples ctb_x ctb_y"))

# Arrays indexed by x - y. Decoding never goes back along a diagonal, so the last block written
# to one is the neighbour that touches the current block: a block costs its edge, not its area.
DIAGONALS = 16384
DIAGONAL_MASK = DIAGONALS - 1

# What `cu_diagonals` holds below QpY << 8: CtDepth in two bits, and these.
CU_SKIPPED, CU_HAS_MODES = 4, 8

CONTEXT_SLOTS = 256  # a power of two, so that a mask stands in for the bounds check
STAT_COEFF = 252  # StatCoeff is saved and restored with the context variables, so it lives among them
# So is the palette predictor: its size, and then its entries, with 16 bits for each plane.
PREDICTOR = CONTEXT_SLOTS
CONTEXT_WORDS = PREDICTOR + 1 + MOST_PREDICTOR_ENTRIES

# A picture in parts; see splitting.py.
SPLIT = record(
    **words("nbytes next"),  # of its memory, which also holds all that it points to
    **words("parts count ctbs ctb_runs ctb_count unused"),  # pieces are cut from the last
    diagonal_starts="i8",  # of intra blocks, where each x + 2 * y of CTBs begins once they are interleaved
    **words("has_failed derives"),  # the latter is whether motion is derived as the parts are placed
    reader=READER,
    header=HEADER,  # once the parts are joined
)
PART = record(
    **words("segment address ctb_x ctb_y"),  # where it begins; the address is in tile scan
    first_byte="i8",  # in the job's data, or 0 if it begins with its segment
    # What it has parsed; see pieces.py
    **words("piece residual_samples first_residual has_deblocking has_unfiltered has_screen_residuals"),
    **words("opens_region owes_region"),  # PARSER.opens_region at its start and at its end
    **dict.fromkeys(("counts", "offsets", "firsts"), ("i8", LIST_COUNT)),
    derived="i8",  # like that of a JOB, but it says nothing of earlier parts
    **words("used_slots inter_area bi_area"),
    wavefront_contexts=("i8", CONTEXT_WORDS),
)
# It fills a cache line. `bottom` is of `cu_diagonals`.
SHARED_CTB = record(**words("is_parsed part"), ctb=CTB, bottom=("i1", 8))

PARSER = record(
    successors=("i8", (128, 2)),  # a copy of the table, first so that it needs no register of its own
    sig_contexts=record(rows=("u1", 4096)),  # likewise
    # The arithmetic decoder
    **integers("range value spare position end", "i8"),
    contexts=("i8", CONTEXT_WORDS),
    remainders=record(values=("i4", 16)),  # coeff_abs_level_remaining in the current sub-block
    # What its sub-blocks need of a transform block. The corner is the sub-block's, as in a coefficient.
    current_block=record(**words("order may_hide_sign statistic context_set had_greater1 corner")),
    # The coding unit
    **integers("cu_log2 intra bypass leaf_info cu_x cu_y cu_edges", "i8"),
    **integers("luma_modes chroma_modes chroma_follows_luma intra_split", "i8"),  # a byte a partition
    **integers("qp predicted_qp qp_delta_coded chroma_offset_coded", "i8"),
    chroma_qp_offset=("i8", 2),
    plane_qp=("i8", 3),
    intra_rules="i8",  # see intra_blocks.py
    is_ordered="i8",  # it has records among the intra blocks, as an inter unit may be copied
    is_colour_transformed="i8",  # the transform unit
    # The CTB
    **integers("ctb_x ctb_y has_left has_top has_top_left has_top_right ctb_edges opens_region", "i8"),
    available="i8",  # those four, as intra_blocks.py needs them
    # The picture
    **integers("started segment segment_failed slice_intact residual_samples coefficient_bytes", "i8"),
    **integers("concealed_ctbs has_deblocking has_unfiltered has_screen_residuals", "i8"),
    **words("split part"),  # if it parses only a part
    coding=CODING,
    slice=SLICE,
    **dict.fromkeys((*LISTS, "ctbs", "ctb_runs", "payload", "generations", "block_generations"), LIST),
    segment_mark=MARK,
    ctb_mark=MARK,
    # Motion derivation
    **integers("region_start no_backward_prediction collocated_derived", "i8"),
    **words("pause_lock stop_flag"),  # a lock that is never free, and the address of a reason to stop waiting
    shared_neighbours=("i8", 5),
    merge_candidates=("i8", (6, 4)),
    wavefront_contexts=("i8", CONTEXT_WORDS),
    cu_diagonals=("i2", DIAGONALS),
    mode_diagonals=("i1", DIAGONALS),
    block_diagonals=("i4", 2 * DIAGONALS),
    # A palette unit
    palette=("i8", MOST_PALETTE_ENTRIES),
    **dict.fromkeys(("palette_idc", "palette_indices"), ("u1", 32 * 32)),
    escapes=("i4", 32 * 32),
    escape_count="i8",
)


class ListsTooShort(Exception):
    """A parser needs more memory. See `Parser.grow`."""


@inlined
def job_slices(job: Record) -> Records:
    return array_at(job.data, job.slice_count, SLICE)


@inlined
def lists_of(s: Record) -> Records:
    return array_at(field_address(s, "leaves"), LIST_COUNT, LIST)


@inlined
def item(items: Record, index: int, dtype: Any) -> Record:
    if not is_below(index, items.capacity):
        raise ListsTooShort
    return record_at(items.address + index * size_of(dtype), dtype)


@inlined
def append(items: Record, dtype: Any) -> Record:
    """Add a record to a LIST. It holds old bytes, so set every field."""
    items.count += 1
    return item(items, items.count - 1, dtype)


@inlined
def fill_diagonals(diagonals: Any, middle: int, units: int, value: int) -> None:
    """Cover a square of `units` a side. The two smallest, which are the most common, need no loop."""
    for offset in (1 - min(units, 2), 0, min(units, 2) - 1):
        diagonals[(middle + offset) & DIAGONAL_MASK] = value
    for offset in range(2, units):
        diagonals[(middle - offset) & DIAGONAL_MASK] = diagonals[(middle + offset) & DIAGONAL_MASK] = value
