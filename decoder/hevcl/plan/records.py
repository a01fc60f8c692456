"""The picture plan: all that entropy decoding tells the pixel stages, in one block of memory.

A plan opens with a HEADER, which locates its sections. Each record is defined here once; the
OpenCL structs and constants are derived from these definitions. Positions are in samples of the
block's own plane.
"""

from typing import Annotated, Any

import numpy as np

from hevcl.native.memory import Bytes
from hevcl.native.records import I8, I16, I32, U16, Array, Record, Records, copy_of

REFERENCE_SLOTS = 16
CONCEALMENT_SLOT = 15  # holds the picture that damaged areas are copied from

# A coefficient is (level << 10) | (y << 5) | x, in 32 bits, or in 64 with extended precision.
POSITION_BITS = 10

# TRANSFORM_BLOCK.kind. PCM samples travel as the BYPASS residual of an all-zero prediction.
# So do those of a PALETTE. Its words are `last_x` entries, and then its escapes as coefficients. The indices,
# four to a word and one for each luma sample, lie just before the words of its luma block.
DCT, DST, SKIP, BYPASS, PALETTE, LOSSLESS_PALETTE = range(6)
# TRANSFORM_BLOCK.flags. The residual OF_COPY is added in the order of the intra blocks.
OF_INTRA, SCALED, ROTATED, RDPCM_ACROSS, RDPCM_DOWN, OF_COPY = (1 << bit for bit in range(6))
ENDS_COLOUR_TRANSFORM = 64  # on the last of three blocks, whose residuals follow each other


class TRANSFORM_BLOCK(Record):
    x: U16
    y: U16
    first_coefficient: I32
    residual: I32  # where the block's rows start in the packed residual array
    coefficient_count: I16
    plane: I8
    log2_size: I8
    kind: I8
    flags: I8
    qp: I8
    last_x: I8  # no coefficient lies beyond this and the next
    last_y: I8
    res_scale: I8  # ResScaleVal of cross-component prediction
    luma_distance: I8  # how many records back its luma block is


# PREDICTION_BLOCK.flags. All but SKIPPED and MERGED only serve motion derivation.
MERGED, SKIPPED, MVP_L0, MVP_L1, NOT_FROM_LEFT, NOT_FROM_ABOVE, OPENS_REGION, CONCEALED = (
    1 << bit for bit in range(8)
)
# A COPIED block is predicted from its own picture. With a HALF, its other list has another picture, and inter
# prediction leaves that list's samples, less HALF_OFFSET, behind the residuals. A STRAY one is grey.
COPIED, HAS_HALF, STRAY = (1 << bit for bit in range(8, 11))
HALF_OFFSET = 1 << 13


class PREDICTION_BLOCK(Record):
    x: I16
    y: I16
    width: I8
    height: I8
    slot: Annotated[Array[I8], 2]  # the reference picture of each list, or -1
    mv: Annotated[Array[I32], 2]  # x in the low half, y in the high half; differences until motion is derived
    ref_idx: Annotated[Array[I8], 2]
    slice: I16
    flags: I16
    merge_idx: I8
    cu_log2: I8


# INTRA_BLOCK.mode, beside the angular modes 2 to 34
# A COPY is a part of a coding unit that has a COPIED block. `top_right << 15 | left` is the unit's first one.
PLANAR, DC, PCM, COPY = 0, 1, 35, 36
# INTRA_BLOCK.flags
HAS_CORNER, HAS_TOP, SMOOTHED, EDGE_FILTERED = (1 << bit for bit in range(4))
# In a plan with waves, the bits above those count the next blocks that can be made at the same time.
PEERS_SHIFT, MOST_PEERS = 4, 7


class INTRA_BLOCK(Record):
    x: I16
    y: I16
    residual: I32  # or -1
    plane: I8
    log2_size: I8
    mode: I8
    flags: I8
    left: I16  # samples available down the left side, up to twice the size
    top_right: I16  # samples available past the top right corner


class INTRA_RUN(Record):
    """The intra blocks of one plane of one CTB; see entropy.intra_waves."""

    begin: I32
    end: I32
    x: I16
    y: I16
    plane: I16
    # What it reads of other CTBs, a bit for each four samples. Bit 0 of the latter is the corner alone.
    reads_left: U16
    reads_above: I32


MOST_BLOCKS_A_RUN = 256

# LEAF.info and the edge map. The high byte is QpY. An EDGE is a transform edge that is to be
# filtered; an INNER edge lies within a transform block, and is filtered if motion changes across it.
LEFT_EDGE, TOP_EDGE, LEFT_INNER, TOP_INNER, IS_INTRA, IS_CODED, UNFILTERED = (1 << bit for bit in range(7))
IS_SCREEN_CODED = 128  # by a palette if it IS_INTRA, or else with a COPIED block
IS_PALETTE = IS_INTRA | IS_SCREEN_CODED


class LEAF(Record):
    """A luma transform block, or a whole coding unit that has no residual. Leaves tile the picture."""

    x: I16
    y: I16
    info: I16
    log2_size: I8
    cu_log2: I8


SAO_OFF, SAO_BAND, SAO_EDGE = range(3)


class CTB(Record):
    bits: I32
    slice: I16
    sao_neighbours: I16  # bit 3 * (dy + 1) + dx + 1: edge offsets may read that CTB
    sao_offsets: Annotated[Array[I16], 3, 4]
    sao_type: Annotated[Array[I8], 3]
    sao_class: Annotated[Array[I8], 3]  # SaoEoClass or sao_band_position


SLICE_B, SLICE_P, SLICE_I = range(3)


class SLICE(Record):
    """A slice segment. One more, all zeros, follows a picture's own and stands for concealed areas."""

    data_start: I32
    data_end: I32
    header_bytes: I32
    segment_address: I32
    slice_address: I32
    dependent: I32
    type: I32
    qp: I32
    escaped_header_bytes: I32
    entry_points: I32
    entry_bits: I32
    first_entry_bit: I32
    sao_luma: I32
    sao_chroma: I32
    mvd_l1_zero: I32
    cabac_init: I32
    max_merge_candidates: I32
    temporal_mvp: I32
    collocated_from_l0: I32
    cb_qp_offset: I32
    cr_qp_offset: I32
    cu_chroma_qp_offset_enabled: I32
    deblocking_disabled: I32
    beta_offset: I32
    tc_offset: I32
    filter_across_slices: I32
    own_slot: I32  # stands for the picture itself
    integer_vectors: I32
    act_qp_offset: Annotated[Array[I32], 3]
    weights: I32  # counts from 1; 0 is default weighting
    reference_count: Annotated[Array[I32], 2]
    slots: Annotated[Array[I8], 2, 16]


class WEIGHTS(Record):
    """A slice's prediction weights, by list, reference index and plane."""

    log2_denominator: Annotated[Array[I16], 2]
    weight_and_offset: Annotated[Array[I16], 2, 16, 3, 2]


class ROW_RUN(Record):
    """The records of one CTB row of one tile, as a range in each list. A row's runs follow each other."""

    leaves: Annotated[Array[I32], 2]
    prediction_blocks: Annotated[Array[I32], 2]
    transform_blocks: Annotated[Array[I32], 2]
    intra_blocks: Annotated[Array[I32], 2]


# In an order that lets a device be sent only the first few.
SECTIONS: dict[str, Any] = {
    "slices": SLICE,
    "weights": WEIGHTS,
    "scaling_factors": np.dtype("u1"),  # by size, then matrixId, then row
    "ctbs": CTB,
    "leaves": LEAF,
    "prediction_blocks": PREDICTION_BLOCK,
    "transform_blocks": TRANSFORM_BLOCK,
    "coefficients": np.dtype("i4"),
    "intra_blocks": INTRA_BLOCK,  # each after all that it reads; see entropy.intra_order
    "generations": np.dtype("i4"),  # where each set of independent intra blocks ends
    "intra_runs": INTRA_RUN,  # wave after wave
    "waves": np.dtype("i4"),  # where each set of independent runs ends
    "row_runs": ROW_RUN,  # its intra blocks are of use only if those are in decoding order
    "reaches": np.dtype("i2"),  # by CTB row and slot: how many luma lines of that picture prediction needs
}


class HEADER(Record):
    width: I32
    height: I32
    chroma_format: I32
    bit_depth_luma: I32
    bit_depth_chroma: I32
    extended_precision: I32
    screen_content: I32
    luma_origin: I32
    cb_origin: I32
    cr_origin: I32
    luma_pitch: I32
    chroma_pitch: I32
    map_pitch: I32
    ctb_log2: I32
    width_in_ctbs: I32
    height_in_ctbs: I32
    cb_qp_offset: I32
    cr_qp_offset: I32
    strong_intra_smoothing: I32
    constrained_intra_pred: I32
    nbytes: I32
    residual_samples: I32
    used_slots: I32
    concealed_ctbs: I32
    inter_area: I32  # in luma samples, like the next
    bi_area: I32
    has_deblocking: I32
    has_sao: I32
    has_unfiltered: I32
    has_screen_residuals: I32
    copy_area: I32
    stray_copies: I32
    halves_end: I32  # halves lie like the planes, from `residual_samples` on
    slices_offset: I32
    slices_count: I32
    weights_offset: I32
    weights_count: I32
    scaling_factors_offset: I32
    scaling_factors_count: I32
    ctbs_offset: I32
    ctbs_count: I32
    leaves_offset: I32
    leaves_count: I32
    prediction_blocks_offset: I32
    prediction_blocks_count: I32
    transform_blocks_offset: I32
    transform_blocks_count: I32
    coefficients_offset: I32
    coefficients_count: I32
    intra_blocks_offset: I32
    intra_blocks_count: I32
    generations_offset: I32
    generations_count: I32
    intra_runs_offset: I32
    intra_runs_count: I32
    waves_offset: I32
    waves_count: I32
    row_runs_offset: I32
    row_runs_count: I32
    reaches_offset: I32
    reaches_count: I32


class Plan:
    """A finished plan, as Python sees it."""

    def __init__(self, memory: Bytes) -> None:
        self.header = copy_of(memory, HEADER)
        self.data = memory[: self.header.nbytes]

    def section(self, name: str) -> Records:
        wide = name == "coefficients" and self.header.extended_precision
        count, offset = getattr(self.header, f"{name}_count"), getattr(self.header, f"{name}_offset")
        return np.frombuffer(self.data, np.dtype("i8") if wide else SECTIONS[name], count, offset)
