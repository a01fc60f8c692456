"""The optional coding tools that an SPS and a PPS turn on."""

from hevcl.syntax.pps import Pps
from hevcl.syntax.sps import Sps

_OF_SPS = {
    "amp_enabled_flag": "asymmetric partitions",
    "sample_adaptive_offset_enabled_flag": "SAO",
    "scaling_list_enabled_flag": "scaling lists",
    "pcm_enabled_flag": "PCM",
    "long_term_ref_pics_present_flag": "long-term references",
    "sps_temporal_mvp_enabled_flag": "temporal motion prediction",
    "strong_intra_smoothing_enabled_flag": "strong intra smoothing",
    "separate_colour_plane_flag": "separate colour planes",
    "transform_skip_rotation_enabled_flag": "residual rotation",
    "transform_skip_context_enabled_flag": "transform skip contexts",
    "implicit_rdpcm_enabled_flag": "implicit RDPCM",
    "explicit_rdpcm_enabled_flag": "explicit RDPCM",
    "extended_precision_processing_flag": "extended precision",
    "intra_smoothing_disabled_flag": "no intra smoothing",
    "high_precision_offsets_enabled_flag": "high-precision weights",
    "persistent_rice_adaptation_enabled_flag": "persistent Rice adaptation",
    "cabac_bypass_alignment_enabled_flag": "CABAC bypass alignment",
    "palette_mode_enabled_flag": "palette mode",
    "motion_vector_resolution_control_idc": "adaptive motion vector resolution",
    "intra_boundary_filtering_disabled_flag": "no intra boundary filters",
}
_OF_PPS = {
    "tiles_enabled_flag": "tiles",
    "entropy_coding_sync_enabled_flag": "wavefronts",
    "dependent_slice_segments_enabled_flag": "dependent slices",
    "sign_data_hiding_enabled_flag": "sign data hiding",
    "constrained_intra_pred_flag": "constrained intra prediction",
    "transform_skip_enabled_flag": "transform skip",
    "transquant_bypass_enabled_flag": "lossless blocks",
    "cu_qp_delta_enabled_flag": "adaptive QP",
    "weighted_pred_flag": "weighted prediction",
    "weighted_bipred_flag": "weighted bi-prediction",
    "cross_component_prediction_enabled_flag": "cross-component prediction",
    "chroma_qp_offset_list_enabled_flag": "adaptive chroma QP",
    "pps_curr_pic_ref_enabled_flag": "intra block copy",
    "residual_adaptive_colour_transform_enabled_flag": "adaptive colour transform",
}


def coding_tools(sps: Sps, pps: Pps) -> tuple[str, ...]:
    may_deblock = pps.deblocking_filter_override_enabled_flag or not pps.pps_deblocking_filter_disabled_flag
    tools = ["deblocking"] if may_deblock else []
    for values, names in ((sps, _OF_SPS), (pps, _OF_PPS)):
        tools += [tool for element, tool in names.items() if getattr(values, element)]
    return tuple(tools)
