"""The values of a slice segment header, as slice_header.py reads them."""

from typing import Annotated

from hevcl.native.records import I8, Array, Record
from hevcl.plan.records import WEIGHTS
from hevcl.syntax.ref_pic_set import MAX_REFERENCES, SHORT_TERM_SET

NO_MSB = -1


class REFERENCE_SET(Record):
    short_term: SHORT_TERM_SET
    long_term_count: int
    long_term_used: int  # a bit for each
    poc_lsb_lt: Annotated[Array[int], MAX_REFERENCES]
    delta_poc_msb_cycle_lt: Annotated[Array[int], MAX_REFERENCES]  # summed as in 7.4.7.1, or NO_MSB
    inter_layer: int  # a bit for each direct reference layer


class SLICE_HEADER(Record):
    sets: int  # the address of its ACTIVE_SETS
    data_offset: int  # of slice_segment_data() in the unescaped NAL unit, counting its header
    escaped_data_offset: int
    num_entry_point_offsets: int
    offset_bits: int
    first_offset_bit: int  # the offsets are read if the picture is split
    nal_unit_type: int
    temporal_id: int
    first_slice_segment_in_pic_flag: int
    no_output_of_prior_pics_flag: int
    dependent_slice_segment_flag: int
    slice_segment_address: int
    # From here on, a dependent segment has the values of its slice.
    slice_address: int
    slice_type: int
    pic_output_flag: int
    colour_plane_id: int
    slice_pic_order_cnt_lsb: int
    discardable_flag: int
    cross_layer_bla_flag: int
    poc_reset_idc: int
    poc_reset_period_id: int
    full_poc_reset_flag: int
    poc_lsb_val: int
    poc_msb_cycle_val_present_flag: int
    poc_msb_cycle_val: int
    references: REFERENCE_SET
    slice_temporal_mvp_enabled_flag: int
    slice_sao_luma_flag: int
    slice_sao_chroma_flag: int
    num_ref_idx_active: Annotated[Array[int], 2]
    list_entry: Annotated[Array[I8], 2, 16]  # counts up where the list is not modified
    mvd_l1_zero_flag: int
    cabac_init_flag: int
    collocated_from_l0_flag: int
    collocated_ref_idx: int
    has_weights: int
    weights: WEIGHTS
    use_integer_mv_flag: int
    slice_act_qp_offset: Annotated[Array[int], 3]
    max_num_merge_cand: int
    slice_qp: int
    slice_cb_qp_offset: int
    slice_cr_qp_offset: int
    cu_chroma_qp_offset_enabled_flag: int
    slice_deblocking_filter_disabled_flag: int
    slice_beta_offset_div2: int
    slice_tc_offset_div2: int
    slice_loop_filter_across_slices_enabled_flag: int
