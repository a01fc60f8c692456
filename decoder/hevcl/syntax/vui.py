"""Video usability information (Annex E). Decoding needs none of it, but the SPS goes on after it."""

from dataclasses import dataclass
from fractions import Fraction

from construct import Array, Computed, Construct, Container, IfThenElse, this

from hevcl.syntax.descriptors import Syntax, flag, to_record, u, ue, when

_UNSPECIFIED = 2
_EXTENDED_SAR = 255

# Table E.1, from aspect_ratio_idc 1 on.
_ASPECTS = dict(enumerate((
    (1, 1), (12, 11), (10, 11), (16, 11), (40, 33), (24, 11), (20, 11), (32, 11),
    (80, 33), (18, 11), (15, 11), (64, 33), (160, 99), (4, 3), (3, 2), (2, 1),
), start=1))  # fmt: skip


@dataclass(frozen=True, slots=True)
class Vui:
    """How to show the pictures. The colour codes are those of Tables E.3 to E.5."""

    pixel_aspect: Fraction | None = None
    video_full_range_flag: int = 0
    colour_primaries: int = _UNSPECIFIED
    transfer_characteristics: int = _UNSPECIFIED
    matrix_coeffs: int = _UNSPECIFIED
    chroma_sample_loc_type_top_field: int = 0
    chroma_sample_loc_type_bottom_field: int = 0
    field_seq_flag: int = 0
    frame_field_info_present_flag: int = 0
    frame_rate: Fraction | None = None


# E.2.3, for one coded picture buffer.
_SUB_LAYER_HRD_PARAMETERS = Syntax(
    "bit_rate_value_minus1" / ue(),
    "cpb_size_value_minus1" / ue(),
    when(
        this.sub_pic_hrd_params_present_flag,
        "cpb_size_du_value_minus1" / ue(),
        "bit_rate_du_value_minus1" / ue(),
    ),
    "cbr_flag" / flag,
)

# E.2.2, in two parts.
HRD_COMMON_INFO = Syntax(
    "nal_hrd_parameters_present_flag" / flag,
    "vcl_hrd_parameters_present_flag" / flag,
    "hrd_count" / Computed(this.nal_hrd_parameters_present_flag + this.vcl_hrd_parameters_present_flag),
    when(
        this.hrd_count,
        "sub_pic_hrd_params_present_flag" / flag,
        when(
            this.sub_pic_hrd_params_present_flag,
            "tick_divisor_minus2" / u(8),
            "du_cpb_removal_delay_increment_length_minus1" / u(5),
            "sub_pic_cpb_params_in_pic_timing_sei_flag" / flag,
            "dpb_output_delay_du_length_minus1" / u(5),
        ),
        "bit_rate_scale" / u(4),
        "cpb_size_scale" / u(4),
        when(this.sub_pic_hrd_params_present_flag, "cpb_size_du_scale" / u(4)),
        "initial_cpb_removal_delay_length_minus1" / u(5),
        "au_cpb_removal_delay_length_minus1" / u(5),
        "dpb_output_delay_length_minus1" / u(5),
    ),
)
HRD_SUB_LAYERS = Syntax(
    Array(
        this.max_sub_layers_minus1 + 1,
        Syntax(
            "fixed_pic_rate_general_flag" / flag,
            "fixed_pic_rate_within_cvs_flag"
            / IfThenElse(this.fixed_pic_rate_general_flag, Computed(1), flag),
            when(this.fixed_pic_rate_within_cvs_flag, "elemental_duration_in_tc_minus1" / ue()),
            "low_delay_hrd_flag" / IfThenElse(this.fixed_pic_rate_within_cvs_flag, Computed(0), flag),
            "cpb_cnt_minus1" / IfThenElse(this.low_delay_hrd_flag, Computed(0), ue(31)),
            Array(this.hrd_count * (this.cpb_cnt_minus1 + 1), _SUB_LAYER_HRD_PARAMETERS),
        ),
    ),
)


def _vui_parameters(*display_window: Construct) -> Syntax:
    """E.2.1."""
    return Syntax(
        "aspect_ratio_info_present_flag" / flag,
        when(
            this.aspect_ratio_info_present_flag,
            "aspect_ratio_idc" / u(8),
            when(this.aspect_ratio_idc == _EXTENDED_SAR, "sar_width" / u(16), "sar_height" / u(16)),
        ),
        "overscan_info_present_flag" / flag,
        when(this.overscan_info_present_flag, "overscan_appropriate_flag" / flag),
        "video_signal_type_present_flag" / flag,
        when(
            this.video_signal_type_present_flag,
            "video_format" / u(3),
            "video_full_range_flag" / flag,
            "colour_description_present_flag" / flag,
            when(
                this.colour_description_present_flag,
                "colour_primaries" / u(8),
                "transfer_characteristics" / u(8),
                "matrix_coeffs" / u(8),
            ),
        ),
        "chroma_loc_info_present_flag" / flag,
        when(
            this.chroma_loc_info_present_flag,
            "chroma_sample_loc_type_top_field" / ue(),
            "chroma_sample_loc_type_bottom_field" / ue(),
        ),
        "neutral_chroma_indication_flag" / flag,
        "field_seq_flag" / flag,
        "frame_field_info_present_flag" / flag,
        *display_window,
        "vui_timing_info_present_flag" / flag,
        when(
            this.vui_timing_info_present_flag,
            "vui_num_units_in_tick" / u(32),
            "vui_time_scale" / u(32),
            "vui_poc_proportional_to_timing_flag" / flag,
            when(this.vui_poc_proportional_to_timing_flag, "vui_num_ticks_poc_diff_one_minus1" / ue()),
            "vui_hrd_parameters_present_flag" / flag,
            when(this.vui_hrd_parameters_present_flag, HRD_COMMON_INFO, HRD_SUB_LAYERS),
        ),
        "bitstream_restriction_flag" / flag,
        when(
            this.bitstream_restriction_flag,
            "tiles_fixed_structure_flag" / flag,
            "motion_vectors_over_pic_boundaries_flag" / flag,
            "restricted_ref_pic_lists_flag" / flag,
            "min_spatial_segmentation_idc" / ue(),
            "max_bytes_per_pic_denom" / ue(),
            "max_bits_per_min_cu_denom" / ue(),
            "log2_max_mv_length_horizontal" / ue(),
            "log2_max_mv_length_vertical" / ue(),
        ),
    )


VUI_PARAMETERS = _vui_parameters(
    "default_display_window_flag" / flag,
    when(
        this.default_display_window_flag,
        *(f"def_disp_win_{side}_offset" / ue() for side in ("left", "right", "top", "bottom")),
    ),
)

# Some encoders follow a draft of the standard that had no default display window.
DRAFT_VUI_PARAMETERS = _vui_parameters()


def to_vui(values: Container) -> Vui:
    """The VUI from whichever of its elements were read. Meaningless values count as absent."""
    explicit_aspect = values.get("sar_width", 0), values.get("sar_height", 0)
    cleaned = {
        "pixel_aspect": _ratio(*_ASPECTS.get(values.get("aspect_ratio_idc", 0), explicit_aspect)),
        "frame_rate": _ratio(values.get("vui_time_scale", 0), values.get("vui_num_units_in_tick", 0)),
    }
    locations = "chroma_sample_loc_type_top_field", "chroma_sample_loc_type_bottom_field"
    invalid = {name: 0 for name in locations if values.get(name, 0) > 5}
    return to_record(Vui, {**values, **cleaned, **invalid})


def _ratio(numerator: int, denominator: int) -> Fraction | None:
    return Fraction(numerator, denominator) if numerator and denominator else None
