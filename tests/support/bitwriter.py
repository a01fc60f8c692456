"""Writes NAL units for tests. Syntax elements are strings of 0 and 1, joined with +.

`sps` and `pps` give plain parameter sets. A keyword replaces the bits of that element, and whatever
the new value makes present goes with it: `pps(cu_qp_delta_enabled_flag="1" + ue(2))`.
"""

import re

from hevcl.syntax.nal import PPS_NUT, SPS_NUT


def u(bits, value):
    assert 0 <= value < 1 << bits
    return format(value, f"0{bits}b") if bits else ""


def ue(*values):
    codes = (format(value + 1, "b") for value in values)
    return "".join("0" * (len(code) - 1) + code for code in codes)


def se(*values):
    return ue(*(2 * value - 1 if value > 0 else -2 * value for value in values))


def escape(data):
    """Insert the emulation prevention bytes."""
    return re.sub(b"\0\0(?=[\0-\3])", b"\0\0\3", data)


def aligned(bits):
    """The bytes of `bits`, a one, and zeros: both rbsp_trailing_bits() and byte_alignment()."""
    bits += "1" + "0" * (-(len(bits) + 1) % 8)
    return int(bits, 2).to_bytes(len(bits) // 8)


def nal_unit(nal_unit_type, bits, data=b"", temporal_id=0):
    """A whole NAL unit without a start code. `data` follows the alignment, as slice data does."""
    return bytes([nal_unit_type << 1, temporal_id + 1]) + escape(aligned(bits) + data)


def sei(*messages, kind=39):
    """A prefix SEI NAL unit of payloadType and payload pairs."""

    def extended(value):
        return b"\xff" * (value // 255) + bytes([value % 255])

    body = b"".join(extended(kind) + extended(len(payload)) + payload for kind, payload in messages)
    return bytes([kind << 1, 1]) + escape(body + b"\x80")


def recovery_point(count, is_exact=True):
    return sei((6, aligned(se(count) + u(1, is_exact) + "0")))


def _join(elements, changes):
    assert changes.keys() <= elements.keys()
    return "".join((elements | changes).values())


def sps(**changes):
    """Main profile, 128×96, CTBs of 32, coding blocks from 8, a POC of 8 bits, and every tool off."""
    elements = {
        "sps_video_parameter_set_id": u(4, 0),
        "sps_max_sub_layers_minus1": u(3, 0),
        "sps_temporal_id_nesting_flag": "1",
        "general_profile_space": u(2, 0),
        "general_tier_flag": "0",
        "general_profile_idc": u(5, 1),
        "general_profile_compatibility_flags": u(32, 0),
        "general_constraint_flags": u(48, 0),
        "general_level_idc": u(8, 93),
        "sps_seq_parameter_set_id": ue(0),
        "chroma_format_idc": ue(1),
        "pic_width_in_luma_samples": ue(128),
        "pic_height_in_luma_samples": ue(96),
        "conformance_window_flag": "0",
        "bit_depth_luma_minus8": ue(0),
        "bit_depth_chroma_minus8": ue(0),
        "log2_max_pic_order_cnt_lsb_minus4": ue(4),
        "sps_sub_layer_ordering_info_present_flag": "0" + ue(4, 2, 0),
        "log2_min_luma_coding_block_size_minus3": ue(0),
        "log2_diff_max_min_luma_coding_block_size": ue(2),
        "log2_min_luma_transform_block_size_minus2": ue(0),
        "log2_diff_max_min_luma_transform_block_size": ue(2),
        "max_transform_hierarchy_depth_inter": ue(0),
        "max_transform_hierarchy_depth_intra": ue(0),
        "scaling_list_enabled_flag": "0",
        "amp_enabled_flag": "0",
        "sample_adaptive_offset_enabled_flag": "0",
        "pcm_enabled_flag": "0",
        "num_short_term_ref_pic_sets": ue(0),
        "long_term_ref_pics_present_flag": "0",
        "sps_temporal_mvp_enabled_flag": "0",
        "strong_intra_smoothing_enabled_flag": "0",
        "vui_parameters_present_flag": "0",
        "sps_extension_present_flag": "0",
    }
    return nal_unit(SPS_NUT, _join(elements, changes))


def pps(**changes):
    """QP 26, one reference a list, deblocking on, and every tool off."""
    elements = {
        "pps_pic_parameter_set_id": ue(0),
        "pps_seq_parameter_set_id": ue(0),
        "dependent_slice_segments_enabled_flag": "0",
        "output_flag_present_flag": "0",
        "num_extra_slice_header_bits": u(3, 0),
        "sign_data_hiding_enabled_flag": "0",
        "cabac_init_present_flag": "0",
        "num_ref_idx_l0_default_active_minus1": ue(0),
        "num_ref_idx_l1_default_active_minus1": ue(0),
        "init_qp_minus26": se(0),
        "constrained_intra_pred_flag": "0",
        "transform_skip_enabled_flag": "0",
        "cu_qp_delta_enabled_flag": "0",
        "pps_cb_qp_offset": se(0),
        "pps_cr_qp_offset": se(0),
        "pps_slice_chroma_qp_offsets_present_flag": "0",
        "weighted_pred_flag": "0",
        "weighted_bipred_flag": "0",
        "transquant_bypass_enabled_flag": "0",
        "tiles_enabled_flag": "0",
        "entropy_coding_sync_enabled_flag": "0",
        "tiles": "",
        "pps_loop_filter_across_slices_enabled_flag": "0",
        "deblocking_filter_control_present_flag": "0",
        "pps_scaling_list_data_present_flag": "0",
        "lists_modification_present_flag": "0",
        "log2_parallel_merge_level_minus2": ue(0),
        "slice_segment_header_extension_present_flag": "0",
        "pps_extension_present_flag": "0",
    }
    return nal_unit(PPS_NUT, _join(elements, changes))
