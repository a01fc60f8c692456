"""An SPS and a PPS together, as compiled code reads them."""

from functools import lru_cache

import numpy as np

from hevcl.limits import MAX_LAYERS
from hevcl.native.records import address, new, record, words
from hevcl.plan.layout import Layout, SampleFormat, layout_for
from hevcl.syntax.layers import CodedLayer
from hevcl.syntax.pps import Pps
from hevcl.syntax.scaling_list import factors_of
from hevcl.syntax.sps import Sps

_OF_SPS = words(
    "width_in_ctbs height_in_ctbs separate_colour_plane_flag chroma_array_type bit_depth_luma "
    "bit_depth_chroma log2_max_poc_lsb num_short_term_ref_pic_sets "
    "long_term_ref_pics_present_flag num_long_term_ref_pics_sps "
    "sps_temporal_mvp_enabled_flag sample_adaptive_offset_enabled_flag high_precision_offsets_enabled_flag "
    "max_dec_pic_buffering max_num_reorder_pics max_latency_increase_plus1 "
    "motion_vector_resolution_control_idc"
)
_OF_PPS = words(
    "pps_pic_parameter_set_id dependent_slice_segments_enabled_flag output_flag_present_flag "
    "num_extra_slice_header_bits cabac_init_present_flag num_ref_idx_l0_default_active_minus1 "
    "num_ref_idx_l1_default_active_minus1 init_qp_minus26 pps_slice_chroma_qp_offsets_present_flag "
    "weighted_pred_flag weighted_bipred_flag tiles_enabled_flag entropy_coding_sync_enabled_flag "
    "pps_loop_filter_across_slices_enabled_flag deblocking_filter_override_enabled_flag "
    "pps_deblocking_filter_disabled_flag pps_beta_offset_div2 pps_tc_offset_div2 "
    "lists_modification_present_flag slice_segment_header_extension_present_flag "
    "chroma_qp_offset_list_enabled_flag pps_curr_pic_ref_enabled_flag pps_slice_act_qp_offsets_present_flag"
)
_OF_LAYER = words(
    "id second_set default_ref_layers_active_flag max_one_active_ref_layer_flag vps_poc_lsb_aligned_flag "
    "poc_lsb_not_present_flag"
)
_MOST_LONG_TERM_PICTURES = 32

ACTIVE_SETS = record(
    **_OF_SPS,
    **_OF_PPS,
    # These are zeros where the base layer is decoded alone, which takes no notice of Annex F.
    **words("is_layered poc_reset_info_present_flag infers_scaling_lists"),
    layer=record(
        **_OF_LAYER,
        reference_count="i8",
        **dict.fromkeys(("references", "highest_temporal_ids"), ("i8", MAX_LAYERS)),
    ),
    sps="i8",  # the same number for the same SPS, while it is in use
    short_term_sets="i8",
    lt_ref_pic_poc_lsb_sps=("i8", _MOST_LONG_TERM_PICTURES),
    used_by_curr_pic_lt_sps_flag=("i8", _MOST_LONG_TERM_PICTURES),
)


class ActiveSets:
    """Get one from `activate`. It owns the record at `address`."""

    def __init__(self, sps: Sps, pps: Pps, layer: CodedLayer | None = None) -> None:
        self.sps, self.pps = sps, pps
        self._record = new(
            ACTIVE_SETS,
            **{name: getattr(sps, name) for name in _OF_SPS},
            **{name: getattr(pps, name) for name in _OF_PPS},
            sps=id(sps),
            short_term_sets=sps.short_term_sets.ctypes.data,
            lt_ref_pic_poc_lsb_sps=tuple(poc_lsb for poc_lsb, _ in sps.long_term_pictures),
            used_by_curr_pic_lt_sps_flag=tuple(used for _, used in sps.long_term_pictures),
        )
        self.address = address(self._record)
        if layer:
            self._add_layer(layer)

    def _add_layer(self, layer: CodedLayer) -> None:
        sets, own, count = self._record, self._record.layer, len(layer.references)
        sets.is_layered, sets.poc_reset_info_present_flag = 1, self.pps.poc_reset_info_present_flag
        sets.infers_scaling_lists = self.pps.pps_scaling_list_ref_layer_id is not None
        for name in _OF_LAYER:
            setattr(own, name, getattr(layer, name))
        own.reference_count, own.references[:count] = count, layer.references
        own.highest_temporal_ids[:count] = layer.highest_temporal_ids


activate = lru_cache(maxsize=256)(ActiveSets)


def scaling_factors(sps: Sps, pps: Pps) -> np.ndarray | None:
    """None if scaling lists are off."""
    return factors_of(pps.scaling_lists or sps.scaling_lists) if sps.scaling_list_enabled_flag else None


@lru_cache(maxsize=32)
def layout_of(sps: Sps) -> Layout:
    sample_format = SampleFormat(
        sps.chroma_array_type,
        sps.bit_depth_luma,
        sps.bit_depth_chroma if sps.chroma_format_idc else sps.bit_depth_luma,
        bool(sps.extended_precision_processing_flag),
        sps.has_screen_content,
    )
    return layout_for(sps.width, sps.height, sample_format, bool(sps.separate_colour_plane_flag))
