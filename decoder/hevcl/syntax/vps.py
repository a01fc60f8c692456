"""The video parameter set (7.3.2.1), up to its extension. Decoding the base layer needs none of it."""

from construct import Array, Computed, Container, this

from hevcl.syntax.bits import BitReader
from hevcl.syntax.descriptors import Syntax, call, flag, u, ue, when
from hevcl.syntax.profile import PROFILE_TIER_LEVEL
from hevcl.syntax.vui import HRD_COMMON_INFO, HRD_SUB_LAYERS


def _hrd_parameters(reader: BitReader, values: Container) -> None:
    for index in range(values.vps_num_hrd_parameters):
        reader.ue("hrd_layer_set_idx", values.vps_num_layer_sets_minus1)
        if not index or reader.flag("cprms_present_flag"):
            values.sub_pic_hrd_params_present_flag = 0
            HRD_COMMON_INFO.read(reader, values)
        HRD_SUB_LAYERS.read(reader, values)


_VIDEO_PARAMETER_SET = Syntax(
    "vps_video_parameter_set_id" / u(4),
    "vps_base_layer_internal_flag" / flag,
    "vps_base_layer_available_flag" / flag,
    "vps_max_layers_minus1" / u(6),
    "vps_max_sub_layers_minus1" / u(3, 6),
    "max_sub_layers_minus1" / Computed(this.vps_max_sub_layers_minus1),
    "vps_temporal_id_nesting_flag" / flag,
    "vps_reserved_0xffff_16bits" / u(16),
    PROFILE_TIER_LEVEL,
    "vps_sub_layer_ordering_info_present_flag" / flag,
    Array(
        this.vps_sub_layer_ordering_info_present_flag * this.max_sub_layers_minus1 + 1,
        Syntax(
            "vps_max_dec_pic_buffering_minus1" / ue(),
            "vps_max_num_reorder_pics" / ue(),
            "vps_max_latency_increase_plus1" / ue(),
        ),
    ),
    "vps_max_layer_id" / u(6),
    "vps_num_layer_sets_minus1" / ue(1023),
    "layer_id_included_flag" / Array(this.vps_num_layer_sets_minus1 * (this.vps_max_layer_id + 1), flag),
    "vps_timing_info_present_flag" / flag,
    when(
        this.vps_timing_info_present_flag,
        "vps_num_units_in_tick" / u(32),
        "vps_time_scale" / u(32),
        "vps_poc_proportional_to_timing_flag" / flag,
        when(this.vps_poc_proportional_to_timing_flag, "vps_num_ticks_poc_diff_one_minus1" / ue()),
        "vps_num_hrd_parameters" / ue(this.vps_num_layer_sets_minus1 + 1),
        call(_hrd_parameters),
    ),
    "vps_extension_flag" / flag,
)


def read_vps(reader: BitReader) -> Container:
    _VIDEO_PARAMETER_SET.read(reader, values := Container())
    return values
