"""The picture plan: all that entropy decoding tells the pixel stages, in one block of memory.

A plan opens with a HEADER, which locates its sections. Each record is defined here once; the
OpenCL structs and constants are derived from these definitions. Positions are in samples of the
block's own plane.
"""

from typing import Any

import numpy as np

from hevcl.native.memory import Bytes
from hevcl.native.records import Records, copy_of, integers, record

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

TRANSFORM_BLOCK = record(
    x="u2",
    y="u2",
    first_coefficient="i4",
    residual="i4",  # where the block's rows start in the packed residual array
    coefficient_count="i2",
    **integers("plane log2_size kind flags qp", "i1"),
    **integers("last_x last_y", "i1"),  # no coefficient lies beyond these
    res_scale="i1",  # ResScaleVal of cross-component prediction
    luma_distance="i1",  # how many records back its luma block is
)

# PREDICTION_BLOCK.flags. All but SKIPPED and MERGED only serve motion derivation.
MERGED, SKIPPED, MVP_L0, MVP_L1, NOT_FROM_LEFT, NOT_FROM_ABOVE, OPENS_REGION, CONCEALED = (
    1 << bit for bit in range(8)
)
# A COPIED block is predicted from its own picture. With a HALF, its other list has another picture, and inter
# prediction leaves that list's samples, less HALF_OFFSET, behind the residuals. A STRAY one is grey.
COPIED, HAS_HALF, STRAY = (1 << bit for bit in range(8, 11))
HALF_OFFSET = 1 << 13

PREDICTION_BLOCK = record(
    x="i2",
    y="i2",
    width="i1",
    height="i1",
    slot=("i1", 2),  # the reference picture of each list, or -1
    mv=("i4", 2),  # x in the low half, y in the high half; differences until motion is derived
    ref_idx=("i1", 2),
    slice="i2",
    flags="i2",
    merge_idx="i1",
    cu_log2="i1",
)

# INTRA_BLOCK.mode, beside the angular modes 2 to 34
# A COPY is a part of a coding unit that has a COPIED block. `top_right << 15 | left` is the unit's first one.
PLANAR, DC, PCM, COPY = 0, 1, 35, 36
# INTRA_BLOCK.flags
HAS_CORNER, HAS_TOP, SMOOTHED, EDGE_FILTERED = (1 << bit for bit in range(4))
# In a plan with waves, the bits above those count the next blocks that can be made at the same time.
PEERS_SHIFT, MOST_PEERS = 4, 7

INTRA_BLOCK = record(
    x="i2",
    y="i2",
    residual="i4",  # or -1
    **integers("plane log2_size mode flags", "i1"),
    left="i2",  # samples available down the left side, up to twice the size
    top_right="i2",  # samples available past the top right corner
)

# The intra blocks of one plane of one CTB; see entropy.intra_waves.
INTRA_RUN = record(
    **integers("begin end"),
    **integers("x y plane", "i2"),
    # What it reads of other CTBs, a bit for each four samples. Bit 0 of the latter is the corner alone.
    reads_left="u2",
    reads_above="i4",
)
MOST_BLOCKS_A_RUN = 256

# LEAF.info and the edge map. The high byte is QpY. An EDGE is a transform edge that is to be
# filtered; an INNER edge lies within a transform block, and is filtered if motion changes across it.
LEFT_EDGE, TOP_EDGE, LEFT_INNER, TOP_INNER, IS_INTRA, IS_CODED, UNFILTERED = (1 << bit for bit in range(7))
IS_SCREEN_CODED = 128  # by a palette if it IS_INTRA, or else with a COPIED block
IS_PALETTE = IS_INTRA | IS_SCREEN_CODED

# A luma transform block, or a whole coding unit that has no residual. Leaves tile the picture.
LEAF = record(x="i2", y="i2", info="i2", log2_size="i1", cu_log2="i1")

SAO_OFF, SAO_BAND, SAO_EDGE = range(3)

CTB = record(
    bits="i4",
    slice="i2",
    sao_neighbours="i2",  # bit 3 * (dy + 1) + dx + 1: edge offsets may read that CTB
    sao_offsets=("i2", (3, 4)),
    sao_type=("i1", 3),
    sao_class=("i1", 3),  # SaoEoClass or sao_band_position
)

SLICE_B, SLICE_P, SLICE_I = range(3)

# A slice segment. One more, all zeros, follows a picture's own and stands for concealed areas.
SLICE = record(
    **integers("data_start data_end header_bytes segment_address slice_address dependent type qp"),
    **integers("escaped_header_bytes entry_points entry_bits first_entry_bit"),
    **integers("sao_luma sao_chroma mvd_l1_zero cabac_init max_merge_candidates"),
    **integers("temporal_mvp collocated_from_l0 cb_qp_offset cr_qp_offset cu_chroma_qp_offset_enabled"),
    **integers("deblocking_disabled beta_offset tc_offset filter_across_slices"),
    **integers("own_slot integer_vectors"),  # the former stands for the picture itself
    act_qp_offset=("i4", 3),
    weights="i4",  # counts from 1; 0 is default weighting
    reference_count=("i4", 2),
    slots=("i1", (2, 16)),
)

# By list, reference index and plane.
WEIGHTS = record(log2_denominator=("i2", 2), weight_and_offset=("i2", (2, 16, 3, 2)))

# The records of one CTB row of one tile, as begin and end in each list. A row's runs follow each other.
ROW_RUN = record(
    **dict.fromkeys(("leaves", "prediction_blocks", "transform_blocks", "intra_blocks"), ("i4", 2))
)

# In an order that lets a device be sent only the first few.
SECTIONS: dict[str, np.dtype[Any]] = {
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

HEADER = record(
    **integers(
        "width height chroma_format bit_depth_luma bit_depth_chroma extended_precision screen_content"
    ),
    **integers("luma_origin cb_origin cr_origin luma_pitch chroma_pitch map_pitch"),
    **integers("ctb_log2 width_in_ctbs height_in_ctbs cb_qp_offset cr_qp_offset"),
    **integers("strong_intra_smoothing constrained_intra_pred"),
    **integers("nbytes residual_samples used_slots concealed_ctbs"),
    **integers("inter_area bi_area"),  # in luma samples
    **integers("has_deblocking has_sao has_unfiltered has_screen_residuals"),
    **integers("copy_area stray_copies halves_end"),  # halves lie like the planes, from `residual_samples` on
    **integers(" ".join(f"{name}_offset {name}_count" for name in SECTIONS)),
)


class Plan:
    """A finished plan, as Python sees it."""

    def __init__(self, memory: Bytes) -> None:
        self.header = copy_of(memory, HEADER)
        self.data = memory[: self.header.nbytes]

    def section(self, name: str) -> Records:
        wide = name == "coefficients" and self.header.extended_precision
        count, offset = getattr(self.header, f"{name}_count"), getattr(self.header, f"{name}_offset")
        return np.frombuffer(self.data, np.dtype("i8") if wide else SECTIONS[name], count, offset)
