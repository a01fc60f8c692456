"""The slice segment header (7.3.6, 7.4.7). Every picture has one, so it is read by compiled code."""

from hevcl.container.units import UNIT
from hevcl.errors import BitstreamError
from hevcl.native.intrinsics import (
    address_of,
    array_at,
    clear_bytes,
    copy_record,
    count_ones,
    record_at,
    size_of,
)
from hevcl.native.marks import entry_point, native
from hevcl.native.records import INT64
from hevcl.plan.records import SLICE_B, SLICE_I
from hevcl.syntax.active_sets import ACTIVE_SETS
from hevcl.syntax.compiled_bits import READER, Element, fixed, flag, in_range, index, se, start_reading, ue
from hevcl.syntax.layered_slices import inter_layer_pictures, order_count_extension
from hevcl.syntax.nal import BLA_W_LP, IDR_N_LP, IDR_W_RADL
from hevcl.syntax.ref_pic_set import MAX_REFERENCES, SHORT_TERM_SET, st_ref_pic_set
from hevcl.syntax.slice_records import NO_MSB, REFERENCE_SET, SLICE_HEADER
from hevcl.syntax.weights import pred_weight_table

PPS_IDS = 64


class InactivePps(Exception):
    """The slice refers to a PPS that has no ACTIVE_SETS yet. The reader's `value` is its id."""


@native
def _long_term_pictures(r: READER, sets: ACTIVE_SETS, pictures: REFERENCE_SET) -> None:
    room, candidates = MAX_REFERENCES - pictures.short_term.count, sets.num_long_term_ref_pics_sps
    num_long_term_sps = ue(r, Element.num_long_term_sps, min(candidates, room)) if candidates else 0
    pictures.long_term_count = num_long_term_sps + ue(r, Element.num_long_term_pics, room - num_long_term_sps)
    cycle = 0
    for i in range(pictures.long_term_count):
        if i < num_long_term_sps:
            lt_idx_sps = index(r, Element.lt_idx_sps, candidates)
            pictures.poc_lsb_lt[i] = sets.lt_ref_pic_poc_lsb_sps[lt_idx_sps]
            pictures.long_term_used |= sets.used_by_curr_pic_lt_sps_flag[lt_idx_sps] << i
        else:
            pictures.poc_lsb_lt[i] = fixed(r, Element.poc_lsb_lt, sets.log2_max_poc_lsb)
            pictures.long_term_used |= flag(r, Element.used_by_curr_pic_lt_flag) << i
        if i == num_long_term_sps:
            cycle = 0
        pictures.delta_poc_msb_cycle_lt[i] = NO_MSB
        if flag(r, Element.delta_poc_msb_present_flag):
            cycle += ue(r, Element.delta_poc_msb_cycle_lt, 1 << (32 - sets.log2_max_poc_lsb))
            pictures.delta_poc_msb_cycle_lt[i] = cycle


@native
def _reference_pictures(r: READER, sets: ACTIVE_SETS, pictures: REFERENCE_SET) -> None:
    candidates = array_at(sets.short_term_sets, sets.num_short_term_ref_pic_sets, SHORT_TERM_SET)
    if not flag(r, Element.short_term_ref_pic_set_sps_flag):
        st_ref_pic_set(r, pictures.short_term, candidates, 1)
    elif len(candidates):
        chosen = candidates[index(r, Element.short_term_ref_pic_set_idx, len(candidates))]
        copy_record(pictures.short_term, chosen, SHORT_TERM_SET)
    else:
        raise BitstreamError("short_term_ref_pic_set_sps_flag is 1, but the SPS has no sets")
    if sets.long_term_ref_pics_present_flag:
        _long_term_pictures(r, sets, pictures)


@native
def used_count(pictures: REFERENCE_SET) -> int:
    """Of a REFERENCE_SET."""
    return (
        count_ones(pictures.short_term.used)
        + count_ones(pictures.long_term_used)
        + count_ones(pictures.inter_layer)
    )


@native
def _ref_pic_lists_modification(r: READER, sets: ACTIVE_SETS, h: SLICE_HEADER) -> None:
    """7.3.6.2."""
    total = used_count(h.references) + sets.pps_curr_pic_ref_enabled_flag
    if not total:
        raise BitstreamError("a P or B slice has no reference picture: NumPicTotalCurr is 0")
    for which in range(2):
        count, element = (
            h.num_ref_idx_active[which],
            Element.list_entry_l1 if which else Element.list_entry_l0,
        )
        modifies = (
            Element.ref_pic_list_modification_flag_l1 if which else Element.ref_pic_list_modification_flag_l0
        )
        is_modified = (
            sets.lists_modification_present_flag != 0 and total > 1 and count > 0 and flag(r, modifies) != 0
        )
        for ref_idx in range(count):
            h.list_entry[which, ref_idx] = index(r, element, total) if is_modified else ref_idx % total
        if sets.pps_curr_pic_ref_enabled_flag and not (which or is_modified) and total > count:  # 8.3.4
            h.list_entry[0, count - 1] = total - 1


@native
def _inter_prediction(r: READER, sets: ACTIVE_SETS, h: SLICE_HEADER) -> None:
    """The elements that only P and B slices have."""
    is_b = h.slice_type == SLICE_B
    if flag(r, Element.num_ref_idx_active_override_flag):
        count0 = ue(r, Element.num_ref_idx_l0_active_minus1, 14) + 1
        count1 = ue(r, Element.num_ref_idx_l1_active_minus1, 14) + 1 if is_b else 0
    else:
        count0 = sets.num_ref_idx_l0_default_active_minus1 + 1
        count1 = sets.num_ref_idx_l1_default_active_minus1 + 1 if is_b else 0
    h.num_ref_idx_active[0], h.num_ref_idx_active[1] = count0, count1
    _ref_pic_lists_modification(r, sets, h)
    if is_b:
        h.mvd_l1_zero_flag = flag(r, Element.mvd_l1_zero_flag)
    if sets.cabac_init_present_flag:
        h.cabac_init_flag = flag(r, Element.cabac_init_flag)
    if h.slice_temporal_mvp_enabled_flag:
        if is_b:
            h.collocated_from_l0_flag = flag(r, Element.collocated_from_l0_flag)
        count = count0 if h.collocated_from_l0_flag else count1
        if count > 1:
            h.collocated_ref_idx = ue(r, Element.collocated_ref_idx, count - 1)
    h.has_weights = sets.weighted_bipred_flag if is_b else sets.weighted_pred_flag
    if h.has_weights:
        pred_weight_table(r, sets, h, used_count(h.references))
    h.max_num_merge_cand = 5 - ue(r, Element.five_minus_max_num_merge_cand, 4)
    resolution = sets.motion_vector_resolution_control_idc
    h.use_integer_mv_flag = flag(r, Element.use_integer_mv_flag) if resolution == 2 else resolution


@native
def _quantisation(r: READER, sets: ACTIVE_SETS, h: SLICE_HEADER) -> None:
    init_qp, lowest_qp = 26 + sets.init_qp_minus26, -6 * (sets.bit_depth_luma - 8)
    h.slice_qp = init_qp + se(r, Element.slice_qp_delta, lowest_qp - init_qp, 51 - init_qp)
    if sets.pps_slice_chroma_qp_offsets_present_flag:
        h.slice_cb_qp_offset = se(r, Element.slice_cb_qp_offset, -12, 12)
        h.slice_cr_qp_offset = se(r, Element.slice_cr_qp_offset, -12, 12)
    if sets.pps_slice_act_qp_offsets_present_flag:
        h.slice_act_qp_offset[0] = se(r, Element.slice_act_y_qp_offset, -12, 12)
        h.slice_act_qp_offset[1] = se(r, Element.slice_act_cb_qp_offset, -12, 12)
        h.slice_act_qp_offset[2] = se(r, Element.slice_act_cr_qp_offset, -12, 12)
    if sets.chroma_qp_offset_list_enabled_flag:
        h.cu_chroma_qp_offset_enabled_flag = flag(r, Element.cu_chroma_qp_offset_enabled_flag)


@native
def _loop_filters(r: READER, sets: ACTIVE_SETS, h: SLICE_HEADER) -> None:
    disabled = sets.pps_deblocking_filter_disabled_flag
    h.slice_beta_offset_div2, h.slice_tc_offset_div2 = sets.pps_beta_offset_div2, sets.pps_tc_offset_div2
    if sets.deblocking_filter_override_enabled_flag and flag(r, Element.deblocking_filter_override_flag):
        disabled = flag(r, Element.slice_deblocking_filter_disabled_flag)
        if not disabled:
            h.slice_beta_offset_div2 = se(r, Element.slice_beta_offset_div2, -6, 6)
            h.slice_tc_offset_div2 = se(r, Element.slice_tc_offset_div2, -6, 6)
    h.slice_deblocking_filter_disabled_flag = disabled
    across = sets.pps_loop_filter_across_slices_enabled_flag
    if across and (h.slice_sao_luma_flag | h.slice_sao_chroma_flag | disabled ^ 1):
        across = flag(r, Element.slice_loop_filter_across_slices_enabled_flag)
    h.slice_loop_filter_across_slices_enabled_flag = across


@native
def _independent_segment(
    r: READER, sets: ACTIVE_SETS, h: SLICE_HEADER, nal_unit_type: int, temporal_id: int
) -> None:
    """The part of 7.3.6.1 that a dependent segment leaves out."""
    for bit in range(sets.num_extra_slice_header_bits):
        if bit > 1 or not sets.is_layered:
            flag(r, Element.slice_reserved_flag)
        elif bit:
            h.cross_layer_bla_flag = flag(r, Element.cross_layer_bla_flag)
        else:
            h.discardable_flag = flag(r, Element.discardable_flag)
    h.slice_type = r.value = ue(r, Element.slice_type, SLICE_I)
    has_other_references = sets.layer.reference_count | sets.pps_curr_pic_ref_enabled_flag
    if h.slice_type != SLICE_I and nal_unit_type >= BLA_W_LP and not has_other_references:
        raise BitstreamError("slice_type is {value} in a random access picture, which has only I slices")
    h.pic_output_flag = flag(r, Element.pic_output_flag) if sets.output_flag_present_flag else 1
    if sets.separate_colour_plane_flag:
        h.colour_plane_id = index(r, Element.colour_plane_id, 3)
    is_idr = nal_unit_type == IDR_W_RADL or nal_unit_type == IDR_N_LP
    if not is_idr or (sets.layer.id and not sets.layer.poc_lsb_not_present_flag):
        h.slice_pic_order_cnt_lsb = fixed(r, Element.slice_pic_order_cnt_lsb, sets.log2_max_poc_lsb)
    if not is_idr:
        _reference_pictures(r, sets, h.references)
        if sets.sps_temporal_mvp_enabled_flag:
            h.slice_temporal_mvp_enabled_flag = flag(r, Element.slice_temporal_mvp_enabled_flag)
    if sets.layer.reference_count:
        h.references.inter_layer = inter_layer_pictures(r, sets.layer, temporal_id)
    if sets.sample_adaptive_offset_enabled_flag:
        h.slice_sao_luma_flag = flag(r, Element.slice_sao_luma_flag)
        if sets.chroma_array_type:
            h.slice_sao_chroma_flag = flag(r, Element.slice_sao_chroma_flag)
    h.collocated_from_l0_flag, h.max_num_merge_cand = 1, 5
    if h.slice_type != SLICE_I:
        _inter_prediction(r, sets, h)
    _quantisation(r, sets, h)
    _loop_filters(r, sets, h)


@native
def _dependent_segment(r: READER, sets: ACTIVE_SETS, h: SLICE_HEADER, previous: SLICE_HEADER) -> None:
    if not previous.sets:
        raise BitstreamError("a dependent slice segment has no slice before it")
    own = record_at(previous.sets, ACTIVE_SETS)
    if own.pps_pic_parameter_set_id != sets.pps_pic_parameter_set_id:
        r.value = sets.pps_pic_parameter_set_id
        raise BitstreamError("a dependent slice segment refers to PPS {value}, but its slice to another")
    copy_record(h, previous, SLICE_HEADER)
    h.dependent_slice_segment_flag = 1
    h.slice_segment_address = index(r, Element.slice_segment_address, own.width_in_ctbs * own.height_in_ctbs)
    if not h.slice_segment_address:
        raise BitstreamError("slice_segment_address is 0 in a dependent slice segment")


@entry_point(READER, UNIT, SLICE_HEADER, SLICE_HEADER)
def slice_segment_header(r: READER, unit: UNIT, h: SLICE_HEADER, previous: SLICE_HEADER, by_id: int) -> None:
    """7.3.6.1. At `by_id` lie addresses of ACTIVE_SETS. `previous` is no segment if its `sets` is 0."""
    nal_unit_type, temporal_id_plus1 = start_reading(r, unit.address, unit.size)
    in_range(r, Element.nuh_temporal_id_plus1, temporal_id_plus1, 1, 7)
    is_first = flag(r, Element.first_slice_segment_in_pic_flag)
    no_output_of_prior_pics_flag = (
        flag(r, Element.no_output_of_prior_pics_flag) if nal_unit_type >= BLA_W_LP else 0
    )
    r.value = ue(r, Element.slice_pic_parameter_set_id, PPS_IDS - 1)
    active = array_at(by_id, PPS_IDS, INT64)
    if not active[r.value]:
        raise InactivePps
    sets = record_at(active[r.value], ACTIVE_SETS)
    ctbs = sets.width_in_ctbs * sets.height_in_ctbs

    if (
        not is_first
        and sets.dependent_slice_segments_enabled_flag
        and flag(r, Element.dependent_slice_segment_flag)
    ):
        _dependent_segment(r, sets, h, previous)
    else:
        clear_bytes(address_of(h), size_of(SLICE_HEADER))
        h.sets = address_of(sets)
        if not is_first:
            h.slice_address = h.slice_segment_address = index(r, Element.slice_segment_address, ctbs)
        _independent_segment(r, sets, h, nal_unit_type, temporal_id_plus1 - 1)
    h.nal_unit_type, h.temporal_id = nal_unit_type, temporal_id_plus1 - 1
    h.first_slice_segment_in_pic_flag, h.no_output_of_prior_pics_flag = is_first, no_output_of_prior_pics_flag

    if sets.tiles_enabled_flag or sets.entropy_coding_sync_enabled_flag:
        h.num_entry_point_offsets = ue(r, Element.num_entry_point_offsets, ctbs - 1)
        if h.num_entry_point_offsets:
            h.offset_bits = ue(r, Element.offset_len_minus1, 31) + 1
            h.first_offset_bit = r.position
            for _ in range(h.num_entry_point_offsets):
                fixed(r, Element.entry_point_offset_minus1, h.offset_bits)
    if sets.slice_segment_header_extension_present_flag:
        nbytes = ue(r, Element.slice_segment_header_extension_length, 256)
        if nbytes and sets.is_layered:
            order_count_extension(r, sets, h, nbytes)
        else:
            for _ in range(nbytes):
                fixed(r, Element.slice_segment_header_extension_data_byte, 8)
    if not flag(r, Element.alignment_bit_equal_to_one):
        raise BitstreamError("alignment_bit_equal_to_one is 0")
    h.data_offset, h.escaped_data_offset = (r.position + 7) >> 3, r.next
