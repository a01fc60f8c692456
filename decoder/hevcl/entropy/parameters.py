"""What the parser needs of an SPS and a PPS, as one CODING record."""

import itertools
from functools import lru_cache

import numpy as np

from hevcl.entropy.copy_order import order_copies
from hevcl.entropy.palette import palette_coding
from hevcl.entropy.state import CODING, RUN
from hevcl.native.marks import entry_address
from hevcl.native.records import INT64, Records
from hevcl.syntax.active_sets import layout_of, scaling_factors
from hevcl.syntax.pps import Pps, tile_boundaries
from hevcl.syntax.sps import Sps


def _tile_spans(boundaries: tuple[int, ...]) -> Records:
    spans = np.array(list(itertools.pairwise(boundaries)), RUN)
    return np.repeat(spans, np.diff(boundaries))


class Coding:
    """Owns the record at `address`, and the tables that it points to."""

    def __init__(self, sps: Sps, pps: Pps) -> None:
        self.layout = layout = layout_of(sps)
        self._tiles = [_tile_spans(boundaries) for boundaries in tile_boundaries(pps, sps)]
        self._factors = scaling_factors(sps, pps)
        self._record = np.zeros(1, CODING)
        self.address = self._record.ctypes.data
        record = self._record[0]
        for name, value in layout.header_fields().items():
            record["header"][name] = value
        for name, value in _header_fields(sps, pps).items():
            record["header"][name] = value
        for name, value in _coding_fields(sps, pps).items():
            record[name] = value
        record["shift_x"], record["shift_y"] = layout.format.shift_x, layout.format.shift_y
        record["chroma_offsets"][0, : len(pps.cb_qp_offset_list)] = pps.cb_qp_offset_list
        record["chroma_offsets"][1, : len(pps.cr_qp_offset_list)] = pps.cr_qp_offset_list
        record["tile_columns"], record["tile_rows"] = (spans.ctypes.data for spans in self._tiles)
        record["scaling_factors"] = 0 if self._factors is None else self._factors.ctypes.data
        record["act_qp_offset"] = (
            pps.pps_act_y_qp_offset_plus5 - 5,
            pps.pps_act_cb_qp_offset_plus5 - 5,
            pps.pps_act_cr_qp_offset_plus3 - 3,
        )
        if sps.palette_mode_enabled_flag:
            self._predictor = _first_predictor(sps, pps)
            record["first_predictor"], record["read_palette"] = (
                self._predictor.ctypes.data,
                entry_address(palette_coding),
            )
        if pps.pps_curr_pic_ref_enabled_flag:
            record["order_copies"] = entry_address(order_copies)


coding_for = lru_cache(maxsize=128)(Coding)


def _first_predictor(sps: Sps, pps: Pps) -> Records:
    """9.3.2.3."""
    entries = sps.palette_initializers if pps.palette_initializers is None else pps.palette_initializers
    packed = [sum(value << 16 * plane for plane, value in enumerate(entry)) for entry in entries]
    return np.array([len(packed), *packed], INT64)


def _header_fields(sps: Sps, pps: Pps) -> dict[str, int]:
    return {
        "ctb_log2": sps.ctb_log2,
        "width_in_ctbs": sps.width_in_ctbs,
        "height_in_ctbs": sps.height_in_ctbs,
        "cb_qp_offset": pps.pps_cb_qp_offset,
        "cr_qp_offset": pps.pps_cr_qp_offset,
        "strong_intra_smoothing": sps.strong_intra_smoothing_enabled_flag,
        "constrained_intra_pred": pps.constrained_intra_pred_flag,
    }


def _coding_fields(sps: Sps, pps: Pps) -> dict[str, int]:
    may_deblock = pps.deblocking_filter_override_enabled_flag | pps.pps_deblocking_filter_disabled_flag ^ 1
    return {
        "min_cb_log2": sps.min_cb_log2,
        "min_tb_log2": sps.min_tb_log2,
        "max_tb_log2": sps.max_tb_log2,
        "max_depth_intra": sps.max_transform_hierarchy_depth_intra,
        "max_depth_inter": sps.max_transform_hierarchy_depth_inter,
        "amp": sps.amp_enabled_flag,
        "pcm": sps.pcm_enabled_flag,
        "min_pcm_log2": sps.min_pcm_log2,
        "max_pcm_log2": sps.max_pcm_log2,
        "pcm_depth_luma": sps.pcm_bit_depth_luma,
        "pcm_depth_chroma": sps.pcm_bit_depth_chroma,
        "pcm_unfiltered": sps.pcm_loop_filter_disabled_flag,
        "sign_data_hiding": pps.sign_data_hiding_enabled_flag,
        "transquant_bypass": pps.transquant_bypass_enabled_flag,
        "max_skip_log2": pps.transform_skip_enabled_flag
        * (pps.log2_max_transform_skip_block_size_minus2 + 2),
        "cu_qp_delta": pps.cu_qp_delta_enabled_flag,
        "qp_group_log2": sps.ctb_log2 - pps.diff_cu_qp_delta_depth,
        "wavefronts": pps.entropy_coding_sync_enabled_flag,
        "filter_across_tiles": pps.loop_filter_across_tiles_enabled_flag,
        "merge_level_log2": pps.log2_parallel_merge_level_minus2 + 2,
        "sao_shift_luma": pps.log2_sao_offset_scale_luma,
        "sao_shift_chroma": pps.log2_sao_offset_scale_chroma,
        "skip_rotation": sps.transform_skip_rotation_enabled_flag,
        "skip_context": sps.transform_skip_context_enabled_flag,
        "implicit_rdpcm": sps.implicit_rdpcm_enabled_flag,
        "explicit_rdpcm": sps.explicit_rdpcm_enabled_flag,
        "intra_smoothing_disabled": sps.intra_smoothing_disabled_flag,
        "persistent_rice": sps.persistent_rice_adaptation_enabled_flag,
        "bypass_alignment": sps.cabac_bypass_alignment_enabled_flag,
        "cross_component": pps.cross_component_prediction_enabled_flag * (sps.chroma_array_type == 3),
        "chroma_group_log2": sps.ctb_log2 - pps.diff_cu_chroma_qp_offset_depth,
        "chroma_offset_count": pps.chroma_qp_offset_list_len_minus1 + 1,
        "palette_size": sps.palette_max_size,
        "predictor_size": sps.palette_max_size + sps.delta_palette_max_predictor_size,
        "colour_transform": pps.residual_adaptive_colour_transform_enabled_flag,
        "edge_filters_disabled": sps.intra_boundary_filtering_disabled_flag,
        # TwoVersionsOfCurrDecPicFlag
        "limits_bi_prediction": pps.pps_curr_pic_ref_enabled_flag
        & (sps.sample_adaptive_offset_enabled_flag | may_deblock),
    }
