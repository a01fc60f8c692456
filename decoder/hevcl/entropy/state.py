"""The records that entropy decoding works on. Compiled code passes them by reference."""

from typing import Annotated, Any

from hevcl.native.intrinsics import array_at, field_address, is_below, record_at, size_of
from hevcl.native.marks import inlined
from hevcl.native.records import (
    I8,
    I16,
    I32,
    U8,
    AnyRecord,
    Array,
    Record,
    View,
)
from hevcl.plan.records import CTB, HEADER, REFERENCE_SLOTS, SLICE
from hevcl.syntax.compiled_bits import READER
from hevcl.syntax.palettes import MOST_PALETTE_ENTRIES, MOST_PREDICTOR_ENTRIES


class CODING(Record):
    """What the active SPS and PPS say about slice data."""

    header: HEADER  # the part of a plan's header that is known beforehand
    shift_x: I32
    shift_y: I32
    min_cb_log2: I32
    min_tb_log2: I32
    max_tb_log2: I32
    max_depth_intra: I32
    max_depth_inter: I32
    amp: I32
    pcm: I32
    min_pcm_log2: I32
    max_pcm_log2: I32
    pcm_depth_luma: I32
    pcm_depth_chroma: I32
    pcm_unfiltered: I32
    sign_data_hiding: I32
    transquant_bypass: I32
    max_skip_log2: I32
    cu_qp_delta: I32
    qp_group_log2: I32
    wavefronts: I32
    filter_across_tiles: I32
    merge_level_log2: I32
    sao_shift_luma: I32
    sao_shift_chroma: I32
    skip_rotation: I32
    skip_context: I32
    implicit_rdpcm: I32
    explicit_rdpcm: I32
    intra_smoothing_disabled: I32
    persistent_rice: I32
    bypass_alignment: I32
    cross_component: I32
    chroma_group_log2: I32
    chroma_offset_count: I32
    chroma_offsets: Annotated[Array[I32], 2, 6]
    palette_size: I32
    predictor_size: I32
    colour_transform: I32
    edge_filters_disabled: I32
    limits_bi_prediction: I32
    act_qp_offset: Annotated[Array[I32], 3]
    # Entry points, so that only streams with these tools compile them; else 0.
    read_palette: int
    order_copies: int
    first_predictor: int  # the address of its size and entries, as `contexts` has them
    # Addresses. For each CTB column, and each row, where its tile begins and ends.
    tile_columns: int
    tile_rows: int
    scaling_factors: int


class RUN(Record):
    begin: I32  # of CTBs in a tile
    end: I32  # of CTBs in a tile


class CTB_RUN(Record):
    """A CTB's intra blocks, and what their residuals lack."""

    begin: I32
    end: I32
    first_residual: I32


class JOB(Record):
    """One picture's work, or one colour plane's."""

    # `derived` comes first, since other threads reach it by address.
    derived: int  # how many prediction blocks have their motion
    # At `data` lie SLICE records, WEIGHTS records, each slice's byte in the input, and then the NAL units.
    data: int
    nbytes: int
    slice_count: int
    weights_count: int
    split: int  # a SPLIT, while several threads parse it
    plan: int
    coding: int
    collocated: int
    luma_origin: int
    may_be_cut: int
    sorts_intra: int  # for this and the next two, see intra_order
    interleaves: int
    may_interleave: int
    order_in_waves: int  # the address of that entry point, if the device needs it
    notes_reaches: int  # for inter prediction on the host
    poc: int
    long_term_slots: int
    slot_poc: Annotated[Array[int], REFERENCE_SLOTS]


class LIST(Record):
    address: int
    count: int
    capacity: int


LISTS = ("leaves", "prediction_blocks", "transform_blocks", "coefficients", "intra_blocks", "row_marks")
LEAVES, PREDICTION_BLOCKS, TRANSFORM_BLOCKS, COEFFICIENTS, INTRA_BLOCKS, ROW_MARKS, LIST_COUNT = range(7)


class MARK(Record):
    """How far the lists were filled, so that a damaged segment can be taken back, and a CTB row found."""

    counts: Annotated[Array[int], LIST_COUNT]
    residual_samples: int
    ctb_x: int
    ctb_y: int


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


class SPLIT(Record):
    """A picture in parts; see splitting.py."""

    nbytes: int  # of its memory, which also holds all that it points to
    next: int
    parts: int
    count: int
    ctbs: int
    ctb_runs: int
    ctb_count: int
    unused: int  # pieces are cut from the last
    diagonal_starts: int  # of intra blocks, where each x + 2 * y of CTBs begins once they are interleaved
    has_failed: int
    derives: int  # whether motion is derived as the parts are placed
    reader: READER
    header: HEADER  # once the parts are joined


class PART(Record):
    segment: int  # where it begins
    address: int  # in tile scan
    ctb_x: int
    ctb_y: int
    first_byte: int  # in the job's data, or 0 if it begins with its segment
    # What it has parsed; see pieces.py
    piece: int
    residual_samples: int
    first_residual: int
    has_deblocking: int
    has_unfiltered: int
    has_screen_residuals: int
    opens_region: int  # PARSER.opens_region at its start
    owes_region: int  # and at its end
    counts: Annotated[Array[int], LIST_COUNT]
    offsets: Annotated[Array[int], LIST_COUNT]
    firsts: Annotated[Array[int], LIST_COUNT]
    derived: int  # like that of a JOB, but it says nothing of earlier parts
    used_slots: int
    inter_area: int
    bi_area: int
    wavefront_contexts: Annotated[Array[int], CONTEXT_WORDS]


class SHARED_CTB(Record):
    """What the parts of a split picture share of a CTB.

    It fills a cache line. `bottom` is of `cu_diagonals`.
    """

    is_parsed: int
    part: int
    ctb: CTB
    bottom: Annotated[Array[I8], 8]


class _SIG_CONTEXTS(Record):
    rows: Annotated[Array[U8], 4096]


class _REMAINDERS(Record):
    values: Annotated[Array[I32], 16]


class _CURRENT_BLOCK(Record):
    order: int
    may_hide_sign: int
    statistic: int
    context_set: int
    had_greater1: int
    corner: int


class PARSER(Record):
    successors: Annotated[
        Array[int], 128, 2
    ]  # a copy of the table, first so that it needs no register of its own
    sig_contexts: _SIG_CONTEXTS  # likewise
    # The arithmetic decoder
    range: int
    value: int
    spare: int
    position: int
    end: int
    contexts: Annotated[Array[int], CONTEXT_WORDS]
    remainders: _REMAINDERS  # coeff_abs_level_remaining in the current sub-block
    # What its sub-blocks need of a transform block. The corner is the sub-block's, as in a coefficient.
    current_block: _CURRENT_BLOCK
    # The coding unit
    cu_log2: int
    intra: int
    bypass: int
    leaf_info: int
    cu_x: int
    cu_y: int
    cu_edges: int
    luma_modes: int  # a byte a partition, like the next two
    chroma_modes: int
    chroma_follows_luma: int
    intra_split: int
    qp: int
    predicted_qp: int
    qp_delta_coded: int
    chroma_offset_coded: int
    chroma_qp_offset: Annotated[Array[int], 2]
    plane_qp: Annotated[Array[int], 3]
    intra_rules: int  # see intra_blocks.py
    is_ordered: int  # it has records among the intra blocks, as an inter unit may be copied
    is_colour_transformed: int  # the transform unit
    # The CTB
    ctb_x: int
    ctb_y: int
    has_left: int
    has_top: int
    has_top_left: int
    has_top_right: int
    ctb_edges: int
    opens_region: int
    available: int  # those four, as intra_blocks.py needs them
    # The picture
    started: int
    segment: int
    segment_failed: int
    slice_intact: int
    residual_samples: int
    coefficient_bytes: int
    concealed_ctbs: int
    has_deblocking: int
    has_unfiltered: int
    has_screen_residuals: int
    split: int  # if it parses only a part
    part: int
    coding: CODING
    slice: SLICE
    leaves: LIST
    prediction_blocks: LIST
    transform_blocks: LIST
    coefficients: LIST
    intra_blocks: LIST
    row_marks: LIST
    ctbs: LIST
    ctb_runs: LIST
    payload: LIST
    generations: LIST
    block_generations: LIST
    segment_mark: MARK
    ctb_mark: MARK
    # Motion derivation
    region_start: int
    no_backward_prediction: int
    collocated_derived: int
    pause_lock: int  # a lock that is never free
    stop_flag: int  # the address of a reason to stop waiting
    shared_neighbours: Annotated[Array[int], 5]
    merge_candidates: Annotated[Array[int], 6, 4]
    wavefront_contexts: Annotated[Array[int], CONTEXT_WORDS]
    cu_diagonals: Annotated[Array[I16], DIAGONALS]
    mode_diagonals: Annotated[Array[I8], DIAGONALS]
    block_diagonals: Annotated[Array[I32], 2 * DIAGONALS]
    # A palette unit
    palette: Annotated[Array[int], MOST_PALETTE_ENTRIES]
    palette_idc: Annotated[Array[U8], 32 * 32]
    palette_indices: Annotated[Array[U8], 32 * 32]
    escapes: Annotated[Array[I32], 32 * 32]
    escape_count: int


class ListsTooShort(Exception):
    """A parser needs more memory. See `Parser.grow`."""


@inlined
def job_slices(job: JOB) -> View[SLICE]:
    return array_at(job.data, job.slice_count, SLICE)


@inlined
def lists_of(s: PARSER) -> View[LIST]:
    return array_at(field_address(s, "leaves"), LIST_COUNT, LIST)


@inlined
def item(items: LIST, index: int, dtype: type[AnyRecord]) -> AnyRecord:
    if not is_below(index, items.capacity):
        raise ListsTooShort
    return record_at(items.address + index * size_of(dtype), dtype)


@inlined
def append(items: LIST, dtype: type[AnyRecord]) -> AnyRecord:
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
