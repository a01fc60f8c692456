"""The slice segment header (7.3.6, 7.4.7). It is read for every slice, so with a plain bit reader."""

from hevcl.errors import BitstreamError
from hevcl.plan.records import SLICE_B, SLICE_I
from hevcl.syntax.bits import BitReader
from hevcl.syntax.nal import BLA_W_LP, IDR_N_LP, IDR_W_RADL, RSV_IRAP_VCL23
from hevcl.syntax.pps import Pps, check_pps
from hevcl.syntax.ref_pic_set import MAX_REFERENCES, ShortTermSet, st_ref_pic_set
from hevcl.syntax.sps import Sps
from hevcl.syntax.weights import Weights, pred_weight_table

# slice_type (Table 7-7).

# PocLsbLt, UsedByCurrPicLt, and DeltaPocMsbCycleLt or None if delta_poc_msb_present_flag is 0.
LongTermPicture = tuple[int, int, int | None]


class SliceHeader:
    """A slice segment's header. The inferred values are class attributes, so absent elements cost nothing."""

    sps: Sps
    pps: Pps  # as `check_pps` returns it
    nal_unit_type: int
    temporal_id: int
    data_offset: int  # of slice_segment_data() in the unescaped NAL unit, counting its header

    first_slice_segment_in_pic_flag: int
    no_output_of_prior_pics_flag: int = 0
    dependent_slice_segment_flag: int = 0
    slice_segment_address: int = 0

    # From here on, a dependent segment has the values of its slice.
    slice_address: int = 0  # SliceAddrRs
    slice_type: int
    pic_output_flag: int = 1
    colour_plane_id: int = 0
    slice_pic_order_cnt_lsb: int = 0
    short_term: ShortTermSet = ShortTermSet()
    long_term: tuple[LongTermPicture, ...] = ()
    slice_temporal_mvp_enabled_flag: int = 0
    slice_sao_luma_flag: int = 0
    slice_sao_chroma_flag: int = 0
    num_ref_idx_active: tuple[int, int] = (0, 0)
    list_entries: tuple[tuple[int, ...] | None, tuple[int, ...] | None] = (None, None)
    mvd_l1_zero_flag: int = 0
    cabac_init_flag: int = 0
    collocated_from_l0_flag: int = 1
    collocated_ref_idx: int = 0
    weights: Weights | None = None
    max_num_merge_cand: int = 5
    slice_qp: int  # SliceQpY
    slice_cb_qp_offset: int = 0
    slice_cr_qp_offset: int = 0
    cu_chroma_qp_offset_enabled_flag: int = 0
    slice_deblocking_filter_disabled_flag: int
    slice_beta_offset_div2: int
    slice_tc_offset_div2: int
    slice_loop_filter_across_slices_enabled_flag: int


def parse_slice_header(
    nal: bytes, pps_by_id: dict[int, Pps], sps_by_id: dict[int, Sps], previous: SliceHeader | None
) -> SliceHeader:
    """7.3.6.1, from a whole NAL unit. `previous` is the segment before this one, if there is one."""
    reader = BitReader(nal)
    nal_unit_type = nal[0] >> 1 & 63
    temporal_id = (nal[1] & 7) - 1
    if temporal_id < 0:
        raise BitstreamError("nuh_temporal_id_plus1 is 0, outside 1..7")

    first = reader.flag()
    no_output_of_prior_pics_flag = reader.flag() if BLA_W_LP <= nal_unit_type <= RSV_IRAP_VCL23 else 0
    pps_id = reader.ue("slice_pic_parameter_set_id", 63)
    pps = pps_by_id.get(pps_id)
    if pps is None:
        raise BitstreamError(f"a slice refers to PPS {pps_id}, which is missing")
    sps = sps_by_id.get(pps.pps_seq_parameter_set_id)
    if sps is None:
        raise BitstreamError(f"PPS {pps_id} refers to SPS {pps.pps_seq_parameter_set_id}, which is missing")
    pps = check_pps(pps, sps)

    if not first and pps.dependent_slice_segments_enabled_flag and reader.flag():
        header = _dependent_segment(reader, pps_id, previous)
    else:
        header = SliceHeader()
        header.sps = sps
        header.pps = pps
        if not first:
            header.slice_address = header.slice_segment_address = _slice_segment_address(reader, sps)
        _independent_segment(reader, header, nal_unit_type)
    header.nal_unit_type = nal_unit_type
    header.temporal_id = temporal_id
    header.first_slice_segment_in_pic_flag = first
    header.no_output_of_prior_pics_flag = no_output_of_prior_pics_flag

    if pps.tiles_enabled_flag or pps.entropy_coding_sync_enabled_flag:
        entry_points = reader.ue("num_entry_point_offsets", sps.width_in_ctbs * sps.height_in_ctbs - 1)
        if entry_points:
            reader.skip(entry_points * (reader.ue("offset_len_minus1", 31) + 1))
    if pps.slice_segment_header_extension_present_flag:
        reader.skip(8 * reader.ue("slice_segment_header_extension_length", 256))
    header.data_offset = reader.byte_alignment()
    return header


def _slice_segment_address(reader: BitReader, sps: Sps) -> int:
    return reader.index("slice_segment_address", sps.width_in_ctbs * sps.height_in_ctbs)


def _dependent_segment(reader: BitReader, pps_id: int, previous: SliceHeader | None) -> SliceHeader:
    if previous is None:
        raise BitstreamError("a dependent slice segment has no slice before it")
    if previous.pps.pps_pic_parameter_set_id != pps_id:
        raise BitstreamError(f"a dependent slice segment refers to PPS {pps_id}, but its slice to another")
    header = SliceHeader()
    header.__dict__ = previous.__dict__.copy()
    header.dependent_slice_segment_flag = 1
    header.slice_segment_address = _slice_segment_address(reader, previous.sps)
    if not header.slice_segment_address:
        raise BitstreamError("slice_segment_address is 0 in a dependent slice segment")
    return header


def _independent_segment(reader: BitReader, header: SliceHeader, nal_unit_type: int) -> None:
    """The part of 7.3.6.1 that a dependent segment leaves out."""
    sps, pps = header.sps, header.pps
    if pps.num_extra_slice_header_bits:
        reader.skip(pps.num_extra_slice_header_bits)
    header.slice_type = slice_type = reader.ue("slice_type", SLICE_I)
    if slice_type != SLICE_I and BLA_W_LP <= nal_unit_type <= RSV_IRAP_VCL23:
        raise BitstreamError(
            f"slice_type is {slice_type} in a random access picture, which has only I slices"
        )
    if pps.output_flag_present_flag:
        header.pic_output_flag = reader.flag()
    if sps.separate_colour_plane_flag:
        header.colour_plane_id = reader.index("colour_plane_id", 3)
    if nal_unit_type != IDR_W_RADL and nal_unit_type != IDR_N_LP:
        header.slice_pic_order_cnt_lsb = reader.u(sps.log2_max_poc_lsb)
        header.short_term = short_term = _short_term_set(reader, sps)
        if sps.long_term_ref_pics_present_flag:
            room = MAX_REFERENCES - len(short_term.before) - len(short_term.after)
            header.long_term = _long_term_pictures(reader, sps, room)
        if sps.sps_temporal_mvp_enabled_flag:
            header.slice_temporal_mvp_enabled_flag = reader.flag()
    if sps.sample_adaptive_offset_enabled_flag:
        header.slice_sao_luma_flag = reader.flag()
        if sps.chroma_array_type:
            header.slice_sao_chroma_flag = reader.flag()
    if slice_type != SLICE_I:
        _inter_prediction(reader, header)
    _quantisation(reader, header)
    _loop_filters(reader, header)


def _short_term_set(reader: BitReader, sps: Sps) -> ShortTermSet:
    sets = sps.short_term_sets
    if not reader.flag():  # short_term_ref_pic_set_sps_flag
        return st_ref_pic_set(reader, sets, in_slice_header=True)
    if not sets:
        raise BitstreamError("short_term_ref_pic_set_sps_flag is 1, but the SPS has no sets")
    return sets[reader.index("short_term_ref_pic_set_idx", len(sets))]


def _long_term_pictures(reader: BitReader, sps: Sps, room: int) -> tuple[LongTermPicture, ...]:
    """At most `room` pictures, with DeltaPocMsbCycleLt summed as in 7.4.7.1."""
    candidates = sps.long_term_pictures
    num_long_term_sps = reader.ue("num_long_term_sps", min(len(candidates), room)) if candidates else 0
    num_long_term_pics = reader.ue("num_long_term_pics", room - num_long_term_sps)
    pictures: list[LongTermPicture] = []
    cycle = 0
    for i in range(num_long_term_sps + num_long_term_pics):
        if i < num_long_term_sps:
            poc_lsb, used = candidates[reader.index("lt_idx_sps", len(candidates))]
        else:
            poc_lsb, used = reader.u(sps.log2_max_poc_lsb), reader.flag()
        if i == num_long_term_sps:
            cycle = 0
        if reader.flag():  # delta_poc_msb_present_flag
            cycle += reader.ue("delta_poc_msb_cycle_lt", 1 << (32 - sps.log2_max_poc_lsb))
            pictures.append((poc_lsb, used, cycle))
        else:
            pictures.append((poc_lsb, used, None))
    return tuple(pictures)


def _inter_prediction(reader: BitReader, header: SliceHeader) -> None:
    """The elements that only P and B slices have."""
    pps = header.pps
    is_b = header.slice_type == SLICE_B
    if reader.flag():  # num_ref_idx_active_override_flag
        count0 = reader.ue("num_ref_idx_l0_active_minus1", 14) + 1
        count1 = reader.ue("num_ref_idx_l1_active_minus1", 14) + 1 if is_b else 0
    else:
        count0 = pps.num_ref_idx_l0_default_active_minus1 + 1
        count1 = pps.num_ref_idx_l1_default_active_minus1 + 1 if is_b else 0
    header.num_ref_idx_active = count0, count1

    num_pic_total_curr = 0
    for picture in header.short_term.before + header.short_term.after + header.long_term:
        num_pic_total_curr += picture[1]
    if not num_pic_total_curr:
        raise BitstreamError("a P or B slice has no reference picture: NumPicTotalCurr is 0")
    if pps.lists_modification_present_flag and num_pic_total_curr > 1:
        header.list_entries = (
            _ref_pic_list_modification(reader, "list_entry_l0", count0, num_pic_total_curr),
            _ref_pic_list_modification(reader, "list_entry_l1", count1, num_pic_total_curr),
        )

    if is_b:
        header.mvd_l1_zero_flag = reader.flag()
    if pps.cabac_init_present_flag:
        header.cabac_init_flag = reader.flag()
    if header.slice_temporal_mvp_enabled_flag:
        if is_b:
            header.collocated_from_l0_flag = reader.flag()
        count = count0 if header.collocated_from_l0_flag else count1
        if count > 1:
            header.collocated_ref_idx = reader.ue("collocated_ref_idx", count - 1)
    if pps.weighted_bipred_flag if is_b else pps.weighted_pred_flag:
        header.weights = pred_weight_table(reader, header.sps, header.num_ref_idx_active)
    header.max_num_merge_cand = 5 - reader.ue("five_minus_max_num_merge_cand", 4)


def _ref_pic_list_modification(
    reader: BitReader, name: str, count: int, pictures: int
) -> tuple[int, ...] | None:
    """7.3.6.2, for one list."""
    if count and reader.flag():
        return tuple([reader.index(name, pictures) for _ in range(count)])
    return None


def _quantisation(reader: BitReader, header: SliceHeader) -> None:
    pps = header.pps
    init_qp = 26 + pps.init_qp_minus26
    lowest_qp = -6 * header.sps.bit_depth_luma_minus8
    header.slice_qp = init_qp + reader.se("slice_qp_delta", lowest_qp - init_qp, 51 - init_qp)
    if pps.pps_slice_chroma_qp_offsets_present_flag:
        header.slice_cb_qp_offset = reader.se("slice_cb_qp_offset", -12, 12)
        header.slice_cr_qp_offset = reader.se("slice_cr_qp_offset", -12, 12)
    if pps.chroma_qp_offset_list_enabled_flag:
        header.cu_chroma_qp_offset_enabled_flag = reader.flag()


def _loop_filters(reader: BitReader, header: SliceHeader) -> None:
    pps = header.pps
    disabled = pps.pps_deblocking_filter_disabled_flag
    header.slice_beta_offset_div2 = pps.pps_beta_offset_div2
    header.slice_tc_offset_div2 = pps.pps_tc_offset_div2
    if pps.deblocking_filter_override_enabled_flag and reader.flag():  # deblocking_filter_override_flag
        disabled = reader.flag()
        if not disabled:
            header.slice_beta_offset_div2 = reader.se("slice_beta_offset_div2", -6, 6)
            header.slice_tc_offset_div2 = reader.se("slice_tc_offset_div2", -6, 6)
    header.slice_deblocking_filter_disabled_flag = disabled

    across = pps.pps_loop_filter_across_slices_enabled_flag
    if across and (not disabled or header.slice_sao_luma_flag or header.slice_sao_chroma_flag):
        across = reader.flag()
    header.slice_loop_filter_across_slices_enabled_flag = across
