"""An SPS and a PPS together, as compiled code reads them."""

from functools import lru_cache
from typing import Annotated

import numpy as np

from hevcl.limits import MAX_LAYERS
from hevcl.native.records import Array, Record, address, new
from hevcl.plan.layout import Layout, SampleFormat, layout_for
from hevcl.syntax.layers import CodedLayer
from hevcl.syntax.pps import Pps
from hevcl.syntax.scaling_list import factors_of
from hevcl.syntax.sps import Sps

_MOST_LONG_TERM_PICTURES = 32


class _OF_SPS(Record):
    """Fields that `Sps` has by the same names."""

    width_in_ctbs: int
    height_in_ctbs: int
    separate_colour_plane_flag: int
    chroma_array_type: int
    bit_depth_luma: int
    bit_depth_chroma: int
    log2_max_poc_lsb: int
    num_short_term_ref_pic_sets: int
    long_term_ref_pics_present_flag: int
    num_long_term_ref_pics_sps: int
    sps_temporal_mvp_enabled_flag: int
    sample_adaptive_offset_enabled_flag: int
    high_precision_offsets_enabled_flag: int
    max_dec_pic_buffering: int
    max_num_reorder_pics: int
    max_latency_increase_plus1: int
    motion_vector_resolution_control_idc: int


class _OF_PPS(Record):
    """Fields that `Pps` has by the same names."""

    pps_pic_parameter_set_id: int
    dependent_slice_segments_enabled_flag: int
    output_flag_present_flag: int
    num_extra_slice_header_bits: int
    cabac_init_present_flag: int
    num_ref_idx_l0_default_active_minus1: int
    num_ref_idx_l1_default_active_minus1: int
    init_qp_minus26: int
    pps_slice_chroma_qp_offsets_present_flag: int
    weighted_pred_flag: int
    weighted_bipred_flag: int
    tiles_enabled_flag: int
    entropy_coding_sync_enabled_flag: int
    pps_loop_filter_across_slices_enabled_flag: int
    deblocking_filter_override_enabled_flag: int
    pps_deblocking_filter_disabled_flag: int
    pps_beta_offset_div2: int
    pps_tc_offset_div2: int
    lists_modification_present_flag: int
    slice_segment_header_extension_present_flag: int
    chroma_qp_offset_list_enabled_flag: int
    pps_curr_pic_ref_enabled_flag: int
    pps_slice_act_qp_offsets_present_flag: int


class _OF_LAYER(Record):
    """Fields that `CodedLayer` has by the same names."""

    id: int
    second_set: int
    default_ref_layers_active_flag: int
    max_one_active_ref_layer_flag: int
    vps_poc_lsb_aligned_flag: int
    poc_lsb_not_present_flag: int


class CODED_LAYER(_OF_LAYER):
    reference_count: int
    references: Annotated[Array[int], MAX_LAYERS]
    highest_temporal_ids: Annotated[Array[int], MAX_LAYERS]


class ACTIVE_SETS(_OF_SPS, _OF_PPS):
    # These are zeros where the base layer is decoded alone, which takes no notice of Annex F.
    is_layered: int
    poc_reset_info_present_flag: int
    infers_scaling_lists: int
    layer: CODED_LAYER
    sps: int  # the same number for the same SPS, while it is in use
    short_term_sets: int
    lt_ref_pic_poc_lsb_sps: Annotated[Array[int], _MOST_LONG_TERM_PICTURES]
    used_by_curr_pic_lt_sps_flag: Annotated[Array[int], _MOST_LONG_TERM_PICTURES]


class ActiveSets:
    """An SPS and a PPS that are in use together. Get one from `activate`. It owns the record at `address`."""

    def __init__(self, sps: Sps, pps: Pps, layer: CodedLayer | None = None) -> None:
        self.sps, self.pps = sps, pps
        self._record = new(
            ACTIVE_SETS,
            **{name: getattr(sps, name) for name in _OF_SPS.dtype.names or ()},
            **{name: getattr(pps, name) for name in _OF_PPS.dtype.names or ()},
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
        for name in _OF_LAYER.dtype.names or ():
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
