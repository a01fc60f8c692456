"""The video parameter set (7.3.2.1). Decoding the base layer needs none of it."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from construct import Array, Computed, Container, this

from hevcl.errors import BitstreamError
from hevcl.syntax.bits import BitReader
from hevcl.syntax.descriptors import MAX_PARAMETER_SET_BYTES, Syntax, call, flag, u, ue, when
from hevcl.syntax.layers import CodedLayer
from hevcl.syntax.profile import PROFILE_TIER_LEVEL
from hevcl.syntax.vps_extension import Extension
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


class Vps(NamedTuple):
    layers: tuple[CodedLayer, ...] = (CodedLayer(id=0),)
    has_base: bool = True  # or another codec gives it
    fault: str | None = None  # the layers are then as far as they were read


def parse_vps(nal: bytes | None) -> Vps:
    """Nearly all have one layer, which their first bytes tell."""
    has_layers = nal and int.from_bytes(nal[2:4]) >> 4 & 63
    return _parse_vps(nal[:MAX_PARAMETER_SET_BYTES]) if nal and has_layers else Vps()


@lru_cache(maxsize=16)
def _parse_vps(nal: bytes) -> Vps:
    return read_vps(BitReader(nal))


def read_vps(reader: BitReader) -> Vps:
    values, extension, fault = Container(), None, None
    try:
        _VIDEO_PARAMETER_SET.read(reader, values)
        if values.vps_extension_flag and values.vps_max_layers_minus1:
            (extension := Extension(reader, values)).read()
    except BitstreamError as error:
        fault = error.cause
    if extension is None:
        return Vps(fault=fault)
    layers = extension.layers()
    if fault:  # as Apple's video with alpha has it, whose extension ends early
        layers = tuple(
            each if each.rep_format else replace(each, poc_lsb_not_present_flag=1) for each in layers
        )
    return Vps(layers, bool(values.vps_base_layer_internal_flag), fault)
