"""The sequence parameter set (7.3.2.2, 7.4.3.2)."""

from dataclasses import dataclass, field
from functools import lru_cache

from construct import Array, Computed, Container, IfThenElse, this

from hevcl.errors import BitstreamError, UnsupportedError
from hevcl.limits import check_picture_size
from hevcl.native.records import Records
from hevcl.syntax.bits import MAX_UE, BitReader, Field, check_range
from hevcl.syntax.descriptors import (
    MAX_PARAMETER_SET_BYTES,
    Syntax,
    call,
    flag,
    inferred_values,
    to_record,
    u,
    ue,
    when,
)
from hevcl.syntax.layers import CodedLayer
from hevcl.syntax.nal import layer_id_of
from hevcl.syntax.palettes import (
    MOST_PALETTE_ENTRIES,
    MOST_PREDICTOR_ENTRIES,
    Entries,
    predictor_initializers,
)
from hevcl.syntax.profile import PROFILE_TIER_LEVEL, SCREEN_CONTENT_PROFILES, profile_idc, profile_name
from hevcl.syntax.ref_pic_set import sets_of_sps
from hevcl.syntax.scaling_list import ScalingLists, scaling_list_data
from hevcl.syntax.vui import DRAFT_VUI_PARAMETERS, VUI_PARAMETERS, Vui, to_vui


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True, kw_only=True)
class Sps:
    """The syntax elements that outlive parsing, then what is derived from them. Defaults are as inferred."""

    unit: bytes = field(repr=False)  # a higher layer reads it anew
    sps_video_parameter_set_id: int
    sps_max_sub_layers_minus1: int
    sps_temporal_id_nesting_flag: int
    general_tier_flag: int
    general_profile_idc: int
    general_progressive_source_flag: int
    general_interlaced_source_flag: int
    general_level_idc: int
    sps_seq_parameter_set_id: int
    chroma_format_idc: int
    separate_colour_plane_flag: int = 0
    pic_width_in_luma_samples: int
    pic_height_in_luma_samples: int
    conf_win_left_offset: int = 0
    conf_win_right_offset: int = 0
    conf_win_top_offset: int = 0
    conf_win_bottom_offset: int = 0
    bit_depth_luma_minus8: int
    bit_depth_chroma_minus8: int
    log2_max_pic_order_cnt_lsb_minus4: int
    log2_min_luma_coding_block_size_minus3: int
    log2_diff_max_min_luma_coding_block_size: int
    log2_min_luma_transform_block_size_minus2: int
    log2_diff_max_min_luma_transform_block_size: int
    max_transform_hierarchy_depth_inter: int
    max_transform_hierarchy_depth_intra: int
    scaling_list_enabled_flag: int
    sps_scaling_list_ref_layer_id: int | None = None
    sps_scaling_list_data_present_flag: int = 0
    scaling_lists: ScalingLists | None = field(default=None, repr=False)
    amp_enabled_flag: int
    sample_adaptive_offset_enabled_flag: int
    pcm_enabled_flag: int
    pcm_loop_filter_disabled_flag: int = 0
    num_short_term_ref_pic_sets: int
    short_term_sets: Records = field(repr=False)
    long_term_ref_pics_present_flag: int
    num_long_term_ref_pics_sps: int = 0
    long_term_pictures: tuple[
        tuple[int, int], ...
    ] = ()  # lt_ref_pic_poc_lsb_sps, used_by_curr_pic_lt_sps_flag
    sps_temporal_mvp_enabled_flag: int
    strong_intra_smoothing_enabled_flag: int
    vui_parameters_present_flag: int
    vui: Vui

    sps_range_extension_flag: int = 0
    transform_skip_rotation_enabled_flag: int = 0
    transform_skip_context_enabled_flag: int = 0
    implicit_rdpcm_enabled_flag: int = 0
    explicit_rdpcm_enabled_flag: int = 0
    extended_precision_processing_flag: int = 0
    intra_smoothing_disabled_flag: int = 0
    high_precision_offsets_enabled_flag: int = 0
    persistent_rice_adaptation_enabled_flag: int = 0
    cabac_bypass_alignment_enabled_flag: int = 0

    sps_scc_extension_flag: int = 0
    sps_curr_pic_ref_enabled_flag: int = 0
    palette_mode_enabled_flag: int = 0
    palette_max_size: int = 0
    delta_palette_max_predictor_size: int = 0
    palette_initializers: Entries = ()
    motion_vector_resolution_control_idc: int = 0
    intra_boundary_filtering_disabled_flag: int = 0

    has_screen_content: bool  # its pictures may use those tools
    profile: str
    tier: str
    level: float
    # In the first edition's profiles, the extension flags of the SPS and PPS are followed by arbitrary data.
    has_extensions: bool
    width: int
    height: int
    crop: tuple[int, int, int, int]  # left, right, top, bottom, in luma samples
    chroma_array_type: int
    bit_depth_luma: int
    bit_depth_chroma: int
    log2_max_poc_lsb: int
    min_cb_log2: int
    ctb_log2: int
    min_tb_log2: int
    max_tb_log2: int
    width_in_ctbs: int
    height_in_ctbs: int
    pcm_bit_depth_luma: int = 0
    pcm_bit_depth_chroma: int = 0
    min_pcm_log2: int = 0
    max_pcm_log2: int = 0
    # These three are of the highest sub-layer.
    max_dec_pic_buffering: int
    max_num_reorder_pics: int
    max_latency_increase_plus1: int


_FORMAT = Syntax(
    "chroma_format_idc" / ue(3),
    when(this.chroma_format_idc == 3, "separate_colour_plane_flag" / flag),
    "pic_width_in_luma_samples" / ue(low=1),
    "pic_height_in_luma_samples" / ue(low=1),
    "conformance_window_flag" / flag,
    when(
        this.conformance_window_flag,
        "conf_win_left_offset" / ue(),
        "conf_win_right_offset" / ue(),
        "conf_win_top_offset" / ue(),
        "conf_win_bottom_offset" / ue(),
    ),
    "bit_depth_luma_minus8" / ue(8),
    "bit_depth_chroma_minus8" / ue(8),
)
_INHERITS = 7  # as sps_ext_or_max_sub_layers_minus1


def _format(reader: BitReader, values: Container) -> None:
    """F.7.4.3.2.1: a higher layer has its VPS's format, unless its own SPS states one."""
    layer, inherits = values.layer, values.MultiLayerExtSpsFlag
    if not inherits:
        _FORMAT.read(reader, values)
    if inherits and reader.flag("update_rep_format_flag"):
        index = check_range(
            "sps_rep_format_idx", reader.u("sps_rep_format_idx", 8), 0, len(layer.rep_formats) - 1
        )
        values.update(layer.rep_formats[index])
    elif inherits or (layer and layer.id and not values.nuh_layer_id):
        values.update(layer.rep_format)
    check_range(
        "the picture's shorter side",
        min(values.pic_width_in_luma_samples, values.pic_height_in_luma_samples),
        1,
        MAX_UE,
    )


def _inherit(reader: BitReader, values: Container) -> None:
    if not (values.layer and values.layer.inherited):
        raise BitstreamError("an SPS leaves its format to a VPS that has none for its layer")
    values.update(values.layer.inherited)


# 7.3.2.2.1 and F.7.3.2.2.1, up to the VUI.
_SEQ_PARAMETER_SET = Syntax(
    "sps_video_parameter_set_id" / u(4),
    "sps_max_sub_layers_minus1" / u(3, lambda values: _INHERITS - (not values.nuh_layer_id)),
    "MultiLayerExtSpsFlag" / Computed(this.sps_max_sub_layers_minus1 == _INHERITS),
    "max_sub_layers_minus1" / Computed(this.sps_max_sub_layers_minus1),
    IfThenElse(
        this.MultiLayerExtSpsFlag,
        call(_inherit),
        Syntax("sps_temporal_id_nesting_flag" / flag, PROFILE_TIER_LEVEL),
    ),
    "sps_seq_parameter_set_id" / ue(15),
    call(_format),
    "log2_max_pic_order_cnt_lsb_minus4" / ue(12),
    "log2_max_poc_lsb" / Computed(this.log2_max_pic_order_cnt_lsb_minus4 + 4),
    when(
        this.MultiLayerExtSpsFlag == 0,
        "sps_sub_layer_ordering_info_present_flag" / flag,
        # Each sub-layer overwrites the one before, which leaves the highest.
        Array(
            this.sps_sub_layer_ordering_info_present_flag * this.sps_max_sub_layers_minus1 + 1,
            Syntax(
                "sps_max_dec_pic_buffering_minus1" / ue(15),
                "sps_max_num_reorder_pics" / ue(15),
                "sps_max_latency_increase_plus1" / ue(),
            ),
        ),
    ),
    "log2_min_luma_coding_block_size_minus3" / ue(3),
    "min_cb_log2" / Computed(this.log2_min_luma_coding_block_size_minus3 + 3),
    "log2_diff_max_min_luma_coding_block_size"
    / ue(6 - this.min_cb_log2, low=lambda values: max(0, 4 - values.min_cb_log2)),
    "ctb_log2" / Computed(this.min_cb_log2 + this.log2_diff_max_min_luma_coding_block_size),
    "log2_min_luma_transform_block_size_minus2" / ue(this.min_cb_log2 - 3),
    "min_tb_log2" / Computed(this.log2_min_luma_transform_block_size_minus2 + 2),
    "log2_diff_max_min_luma_transform_block_size"
    / ue(lambda values: min(values.ctb_log2, 5) - values.min_tb_log2),
    "max_tb_log2" / Computed(this.min_tb_log2 + this.log2_diff_max_min_luma_transform_block_size),
    "max_transform_hierarchy_depth_inter" / ue(this.ctb_log2 - this.min_tb_log2),
    "max_transform_hierarchy_depth_intra" / ue(this.ctb_log2 - this.min_tb_log2),
    "scaling_list_enabled_flag" / flag,
    when(
        this.scaling_list_enabled_flag & this.MultiLayerExtSpsFlag,
        "sps_infer_scaling_list_flag" / flag,
        when(this.sps_infer_scaling_list_flag, "sps_scaling_list_ref_layer_id" / u(6)),
    ),
    when(
        lambda values: values.scaling_list_enabled_flag and values.sps_scaling_list_ref_layer_id is None,
        "sps_scaling_list_data_present_flag" / flag,
    ),
    when(
        this.sps_scaling_list_data_present_flag,
        "scaling_lists" / call(lambda reader, _: scaling_list_data(reader)),
    ),
    "amp_enabled_flag" / flag,
    "sample_adaptive_offset_enabled_flag" / flag,
    "pcm_enabled_flag" / flag,
    when(
        this.pcm_enabled_flag,
        "pcm_sample_bit_depth_luma_minus1" / u(4, this.bit_depth_luma_minus8 + 7),
        "pcm_bit_depth_luma" / Computed(this.pcm_sample_bit_depth_luma_minus1 + 1),
        "pcm_sample_bit_depth_chroma_minus1" / u(4, this.bit_depth_chroma_minus8 + 7),
        "pcm_bit_depth_chroma" / Computed(this.pcm_sample_bit_depth_chroma_minus1 + 1),
        "log2_min_pcm_luma_coding_block_size_minus3" / ue(2),
        "min_pcm_log2" / Computed(this.log2_min_pcm_luma_coding_block_size_minus3 + 3),
        "log2_diff_max_min_pcm_luma_coding_block_size" / ue(5 - this.min_pcm_log2),
        "max_pcm_log2" / Computed(this.min_pcm_log2 + this.log2_diff_max_min_pcm_luma_coding_block_size),
        "pcm_loop_filter_disabled_flag" / flag,
    ),
    "num_short_term_ref_pic_sets" / ue(64),
    "short_term_sets" / call(lambda reader, values: sets_of_sps(reader, values.num_short_term_ref_pic_sets)),
    "long_term_ref_pics_present_flag" / flag,
    when(
        this.long_term_ref_pics_present_flag,
        "num_long_term_ref_pics_sps" / ue(32),
        "long_term_pictures"
        / Array(
            this.num_long_term_ref_pics_sps,
            call(
                lambda reader, values: (
                    reader.u("lt_ref_pic_poc_lsb_sps", values.log2_max_poc_lsb),
                    reader.flag("used_by_curr_pic_lt_sps_flag"),
                )
            ),
        ),
    ),
    "sps_temporal_mvp_enabled_flag" / flag,
    "strong_intra_smoothing_enabled_flag" / flag,
    "vui_parameters_present_flag" / flag,
)

# 7.3.2.2.2.
_SPS_RANGE_EXTENSION = Syntax(
    "transform_skip_rotation_enabled_flag" / flag,
    "transform_skip_context_enabled_flag" / flag,
    "implicit_rdpcm_enabled_flag" / flag,
    "explicit_rdpcm_enabled_flag" / flag,
    "extended_precision_processing_flag" / flag,
    "intra_smoothing_disabled_flag" / flag,
    "high_precision_offsets_enabled_flag" / flag,
    "persistent_rice_adaptation_enabled_flag" / flag,
    "cabac_bypass_alignment_enabled_flag" / flag,
)


def _palette_initializers(reader: BitReader, values: Container) -> Entries:
    most = values.palette_max_size + values.delta_palette_max_predictor_size
    count = reader.ue("sps_num_palette_predictor_initializers_minus1", most - 1) + 1
    depths = [values.bit_depth_luma_minus8 + 8] + [values.bit_depth_chroma_minus8 + 8] * 2 * bool(
        values.chroma_format_idc
    )
    return predictor_initializers(reader, "sps_palette_predictor_initializer", count, depths)


# 7.3.2.2.3.
_SPS_SCC_EXTENSION = Syntax(
    "sps_curr_pic_ref_enabled_flag" / flag,
    "palette_mode_enabled_flag" / flag,
    when(
        this.palette_mode_enabled_flag,
        "palette_max_size" / ue(MOST_PALETTE_ENTRIES),
        "delta_palette_max_predictor_size" / ue(MOST_PREDICTOR_ENTRIES - this.palette_max_size),
        "sps_palette_predictor_initializers_present_flag" / flag,
        when(
            this.sps_palette_predictor_initializers_present_flag,
            "palette_initializers" / call(_palette_initializers),
        ),
    ),
    "motion_vector_resolution_control_idc" / u(2, 2),
    "intra_boundary_filtering_disabled_flag" / flag,
)

_EXTENSIONS = Syntax(
    "sps_extension_present_flag" / flag,
    when(
        this.sps_extension_present_flag & this.has_extensions,
        "sps_range_extension_flag" / flag,
        "sps_multilayer_extension_flag" / flag,
        "sps_3d_extension_flag" / flag,
        "sps_scc_extension_flag" / flag,
        "sps_extension_4bits" / u(4),
        when(this.sps_range_extension_flag, _SPS_RANGE_EXTENSION),
        when(this.sps_multilayer_extension_flag, "inter_view_mv_vert_constraint_flag" / flag),
        # No profile has both, so after 3D data nothing matters to the base layer.
        when(this.sps_scc_extension_flag > this.sps_3d_extension_flag, _SPS_SCC_EXTENSION),
    ),
)

_TAIL = Syntax(when(this.vui_parameters_present_flag, VUI_PARAMETERS), _EXTENSIONS)
_DRAFT_TAIL = Syntax(when(this.vui_parameters_present_flag, DRAFT_VUI_PARAMETERS), _EXTENSIONS)


def check_pixels(sps: Sps, max_pixels: int | None) -> None:
    """A caller's own limit. It leaves out the padding to whole blocks, but not more that is cropped."""
    left, right, top, bottom = sps.crop
    check_picture_size(sps.width - min(left + right, 63), sps.height - min(top + bottom, 63), max_pixels)


def parse_sps(nal: bytes, layer: CodedLayer | None = None) -> Sps:
    """Parse a whole SPS NAL unit, as this layer uses it. Equal bytes give the same object while cached."""
    return _parse_sps(nal[:MAX_PARAMETER_SET_BYTES], layer if layer and layer.id else None)


@lru_cache(maxsize=64)
def _parse_sps(nal: bytes, layer: CodedLayer | None) -> Sps:
    return read_sps(BitReader(nal), layer)


def read_sps(reader: BitReader, layer: CodedLayer | None = None) -> Sps:
    values = inferred_values(Sps)
    values.unit, values.layer, values.nuh_layer_id = reader.nal, layer, layer_id_of(reader.nal)
    _SEQ_PARAMETER_SET.read(reader, values)
    if values.general_profile_space:
        raise UnsupportedError(
            f"the profiles of profile space {values.general_profile_space} are not supported"
        )
    _check_size(values)
    values.has_extensions = _has_extensions(values)
    values = _read_tail(reader, values)
    if values.nuh_layer_id and values.get("sps_3d_extension_flag"):
        raise UnsupportedError("3D-HEVC is not supported")
    return to_record(Sps, {**values, **_derived_values(values)})


def _check_size(values: Container) -> None:
    width, height = values.pic_width_in_luma_samples, values.pic_height_in_luma_samples
    check_picture_size(width, height)
    block = 1 << values.min_cb_log2
    if width % block or height % block:
        raise BitstreamError(f"the picture size {width}x{height} is no multiple of MinCbSizeY, {block}")


def _has_extensions(values: Container) -> bool:
    """False for Main, Main 10 and Main Still Picture, unless the format shows that the label is wrong."""
    depth_minus8 = max(values.bit_depth_luma_minus8, values.bit_depth_chroma_minus8)
    return not (1 <= profile_idc(values) <= 3 and values.chroma_format_idc == 1 and depth_minus8 <= 2)


def _read_tail(reader: BitReader, head: Container) -> Container:
    """`head` with the VUI and the extensions added, from the syntax that ends where the NAL unit does."""

    def attempt(syntax: Syntax) -> tuple[Container, list[Field], bool, BitstreamError | None]:
        values, own = Container(head), BitReader(reader.nal)
        own.skip(reader.position - own.position)
        try:
            syntax.read(own, values)
        except BitstreamError as error:
            return values, own.fields, False, error
        return values, own.fields, own.at_trailing_bits(), None

    values, fields, exact, fault = attempt(_TAIL)
    if not exact and (draft := attempt(_DRAFT_TAIL))[2]:
        values, fields, _, fault = draft
    reader.fields += fields
    # A broken VUI harms decoding only if there may be extensions behind it.
    if fault and head.has_extensions:
        raise fault
    return values


def _derived_values(values: Container) -> dict[str, object]:
    """7.4.3.2.1."""
    width, height = values.pic_width_in_luma_samples, values.pic_height_in_luma_samples
    ctb_size = 1 << values.ctb_log2
    return {
        "profile": profile_name(values),
        "has_screen_content": bool(values.sps_scc_extension_flag)
        or profile_idc(values) in SCREEN_CONTENT_PROFILES,
        "tier": "High" if values.general_tier_flag else "Main",
        "level": round(values.general_level_idc / 30, 1),
        "vui": to_vui(values),
        "width": width,
        "height": height,
        "crop": _crop(values),
        "chroma_array_type": 0 if values.separate_colour_plane_flag else values.chroma_format_idc,
        "bit_depth_luma": values.bit_depth_luma_minus8 + 8,
        "bit_depth_chroma": values.bit_depth_chroma_minus8 + 8,
        "width_in_ctbs": -(-width // ctb_size),
        "height_in_ctbs": -(-height // ctb_size),
        # Some encoders declare a buffer too small for their own reordering.
        "max_dec_pic_buffering": 1
        + max(values.sps_max_dec_pic_buffering_minus1, values.sps_max_num_reorder_pics),
        "max_num_reorder_pics": values.sps_max_num_reorder_pics,
        "max_latency_increase_plus1": values.sps_max_latency_increase_plus1,
    }


def _crop(values: Container) -> tuple[int, int, int, int]:
    """The conformance window. One that leaves no picture is ignored, as FFmpeg does."""
    sub_width = 2 if values.chroma_format_idc in (1, 2) else 1
    sub_height = 2 if values.chroma_format_idc == 1 else 1
    left, right = sub_width * values.conf_win_left_offset, sub_width * values.conf_win_right_offset
    top, bottom = sub_height * values.conf_win_top_offset, sub_height * values.conf_win_bottom_offset
    if left + right >= values.pic_width_in_luma_samples or top + bottom >= values.pic_height_in_luma_samples:
        return 0, 0, 0, 0
    return left, right, top, bottom
