"""The picture parameter set (7.3.2.3, 7.4.3.3) and its tiles (6.5.1)."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import accumulate

from construct import Array, Container, this

from hevcl.errors import BitstreamError
from hevcl.limits import MAX_SIDE
from hevcl.syntax.bits import BitReader, check_range
from hevcl.syntax.descriptors import (
    MAX_PARAMETER_SET_BYTES,
    Syntax,
    call,
    flag,
    inferred_values,
    se,
    to_record,
    u,
    ue,
    when,
)
from hevcl.syntax.palettes import MOST_PREDICTOR_ENTRIES, Entries, predictor_initializers
from hevcl.syntax.scaling_list import ScalingLists, scaling_list_data
from hevcl.syntax.sps import Sps

_MAX_CTBS_A_SIDE = -(-MAX_SIDE // 16)


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True, kw_only=True)
class Pps:
    """The syntax elements. Defaults are as inferred. Decode with the Pps that `check_pps` returns."""

    pps_pic_parameter_set_id: int
    pps_seq_parameter_set_id: int
    dependent_slice_segments_enabled_flag: int
    output_flag_present_flag: int
    num_extra_slice_header_bits: int
    sign_data_hiding_enabled_flag: int
    cabac_init_present_flag: int
    num_ref_idx_l0_default_active_minus1: int
    num_ref_idx_l1_default_active_minus1: int
    init_qp_minus26: int
    constrained_intra_pred_flag: int
    transform_skip_enabled_flag: int
    cu_qp_delta_enabled_flag: int
    diff_cu_qp_delta_depth: int = 0
    pps_cb_qp_offset: int
    pps_cr_qp_offset: int
    pps_slice_chroma_qp_offsets_present_flag: int
    weighted_pred_flag: int
    weighted_bipred_flag: int
    transquant_bypass_enabled_flag: int
    tiles_enabled_flag: int
    entropy_coding_sync_enabled_flag: int
    num_tile_columns_minus1: int = 0
    num_tile_rows_minus1: int = 0
    uniform_spacing_flag: int = 1
    column_width_minus1: tuple[int, ...] = ()
    row_height_minus1: tuple[int, ...] = ()
    loop_filter_across_tiles_enabled_flag: int = 1
    pps_loop_filter_across_slices_enabled_flag: int
    deblocking_filter_control_present_flag: int
    deblocking_filter_override_enabled_flag: int = 0
    pps_deblocking_filter_disabled_flag: int = 0
    pps_beta_offset_div2: int = 0
    pps_tc_offset_div2: int = 0
    pps_scaling_list_data_present_flag: int
    scaling_lists: ScalingLists | None = field(default=None, repr=False)
    lists_modification_present_flag: int
    log2_parallel_merge_level_minus2: int
    slice_segment_header_extension_present_flag: int

    pps_range_extension_flag: int = 0
    log2_max_transform_skip_block_size_minus2: int = 0
    cross_component_prediction_enabled_flag: int = 0
    chroma_qp_offset_list_enabled_flag: int = 0
    diff_cu_chroma_qp_offset_depth: int = 0
    chroma_qp_offset_list_len_minus1: int = 0
    cb_qp_offset_list: tuple[int, ...] = ()
    cr_qp_offset_list: tuple[int, ...] = ()
    log2_sao_offset_scale_luma: int = 0
    log2_sao_offset_scale_chroma: int = 0

    poc_reset_info_present_flag: int = 0
    pps_scaling_list_ref_layer_id: int | None = None
    resamples: bool = False

    pps_curr_pic_ref_enabled_flag: int = 0
    residual_adaptive_colour_transform_enabled_flag: int = 0
    pps_slice_act_qp_offsets_present_flag: int = 0
    pps_act_y_qp_offset_plus5: int = 0
    pps_act_cb_qp_offset_plus5: int = 0
    pps_act_cr_qp_offset_plus3: int = 0
    palette_initializers: Entries | None = None  # None leaves them to the SPS

    # Only the SPS tells whether the extensions mean anything, so both readings wait for `check_pps`.
    without_extensions: "Pps | None" = field(default=None, repr=False)
    extension_fault: str | None = None


# 7.3.2.3.1, up to the extensions. Ranges that depend on the SPS are at their widest here.
_PIC_PARAMETER_SET = Syntax(
    "pps_pic_parameter_set_id" / ue(63),
    "pps_seq_parameter_set_id" / ue(15),
    "dependent_slice_segments_enabled_flag" / flag,
    "output_flag_present_flag" / flag,
    "num_extra_slice_header_bits" / u(3),
    "sign_data_hiding_enabled_flag" / flag,
    "cabac_init_present_flag" / flag,
    "num_ref_idx_l0_default_active_minus1" / ue(14),
    "num_ref_idx_l1_default_active_minus1" / ue(14),
    "init_qp_minus26" / se(-26 - 48, 25),
    "constrained_intra_pred_flag" / flag,
    "transform_skip_enabled_flag" / flag,
    "cu_qp_delta_enabled_flag" / flag,
    when(this.cu_qp_delta_enabled_flag, "diff_cu_qp_delta_depth" / ue(3)),
    "pps_cb_qp_offset" / se(-12, 12),
    "pps_cr_qp_offset" / se(-12, 12),
    "pps_slice_chroma_qp_offsets_present_flag" / flag,
    "weighted_pred_flag" / flag,
    "weighted_bipred_flag" / flag,
    "transquant_bypass_enabled_flag" / flag,
    "tiles_enabled_flag" / flag,
    "entropy_coding_sync_enabled_flag" / flag,
    when(
        this.tiles_enabled_flag,
        "num_tile_columns_minus1" / ue(_MAX_CTBS_A_SIDE - 1),
        "num_tile_rows_minus1" / ue(_MAX_CTBS_A_SIDE - 1),
        "uniform_spacing_flag" / flag,
        when(
            this.uniform_spacing_flag == 0,
            "column_width_minus1" / Array(this.num_tile_columns_minus1, ue(_MAX_CTBS_A_SIDE - 1)),
            "row_height_minus1" / Array(this.num_tile_rows_minus1, ue(_MAX_CTBS_A_SIDE - 1)),
        ),
        "loop_filter_across_tiles_enabled_flag" / flag,
    ),
    "pps_loop_filter_across_slices_enabled_flag" / flag,
    "deblocking_filter_control_present_flag" / flag,
    when(
        this.deblocking_filter_control_present_flag,
        "deblocking_filter_override_enabled_flag" / flag,
        "pps_deblocking_filter_disabled_flag" / flag,
        when(
            this.pps_deblocking_filter_disabled_flag == 0,
            "pps_beta_offset_div2" / se(-6, 6),
            "pps_tc_offset_div2" / se(-6, 6),
        ),
    ),
    "pps_scaling_list_data_present_flag" / flag,
    when(
        this.pps_scaling_list_data_present_flag,
        "scaling_lists" / call(lambda reader, _: scaling_list_data(reader)),
    ),
    "lists_modification_present_flag" / flag,
    "log2_parallel_merge_level_minus2" / ue(4),
    "slice_segment_header_extension_present_flag" / flag,
    "pps_extension_present_flag" / flag,
)


def _chroma_qp_offset_lists(reader: BitReader, values: Container) -> None:
    """The entries of the two lists alternate."""
    pairs = [
        (reader.se("cb_qp_offset_list", -12, 12), reader.se("cr_qp_offset_list", -12, 12))
        for _ in range(values.chroma_qp_offset_list_len_minus1 + 1)
    ]
    values.cb_qp_offset_list, values.cr_qp_offset_list = zip(*pairs, strict=True)


# 7.3.2.3.2.
_PPS_RANGE_EXTENSION = Syntax(
    when(this.transform_skip_enabled_flag, "log2_max_transform_skip_block_size_minus2" / ue(3)),
    "cross_component_prediction_enabled_flag" / flag,
    "chroma_qp_offset_list_enabled_flag" / flag,
    when(
        this.chroma_qp_offset_list_enabled_flag,
        "diff_cu_chroma_qp_offset_depth" / ue(3),
        "chroma_qp_offset_list_len_minus1" / ue(5),
        call(_chroma_qp_offset_lists),
    ),
    "log2_sao_offset_scale_luma" / ue(6),
    "log2_sao_offset_scale_chroma" / ue(6),
)


def _palette_initializers(reader: BitReader, values: Container) -> Entries:
    if not (count := reader.ue("pps_num_palette_predictor_initializers", MOST_PREDICTOR_ENTRIES)):
        return ()
    is_monochrome = reader.flag("monochrome_palette_entry_flag")
    depths = [reader.ue("luma_bit_depth_entry_minus8", 8) + 8]
    depths += [] if is_monochrome else [reader.ue("chroma_bit_depth_entry_minus8", 8) + 8] * 2
    return predictor_initializers(reader, "pps_palette_predictor_initializer", count, depths)


# 7.3.2.3.3.
_PPS_SCC_EXTENSION = Syntax(
    "pps_curr_pic_ref_enabled_flag" / flag,
    "residual_adaptive_colour_transform_enabled_flag" / flag,
    when(
        this.residual_adaptive_colour_transform_enabled_flag,
        "pps_slice_act_qp_offsets_present_flag" / flag,
        "pps_act_y_qp_offset_plus5" / se(-7, 17),
        "pps_act_cb_qp_offset_plus5" / se(-7, 17),
        "pps_act_cr_qp_offset_plus3" / se(-9, 15),
    ),
    "pps_palette_predictor_initializers_present_flag" / flag,
    when(
        this.pps_palette_predictor_initializers_present_flag,
        "palette_initializers" / call(_palette_initializers),
    ),
)


def _resamples(reader: BitReader, values: Container) -> bool:
    """Whether another layer's picture is moved, scaled or recoloured before it serves as a reference."""
    changes = []
    for _ in range(reader.ue("num_ref_loc_offsets", 62)):
        reader.u("ref_loc_offset_layer_id", 6)
        for area in ("scaled_ref_layer", "ref_region"):
            sides = ("left", "top", "right", "bottom") * reader.flag(f"{area}_offset_present_flag")
            changes += [reader.se(f"{area}_{side}_offset", -(1 << 14), (1 << 14) - 1) for side in sides]
        if reader.flag("resample_phase_set_present_flag"):
            changes += [reader.ue(f"phase_{axis}_luma", 31) for axis in ("hor", "ver")]
            changes += [reader.ue(f"phase_{axis}_chroma_plus8", 63) - 8 for axis in ("hor", "ver")]
    return any([*changes, reader.flag("colour_mapping_enabled_flag")])


# F.7.3.2.3.4, up to its table of colours.
_PPS_MULTILAYER_EXTENSION = Syntax(
    "poc_reset_info_present_flag" / flag,
    "pps_infer_scaling_list_flag" / flag,
    when(this.pps_infer_scaling_list_flag, "pps_scaling_list_ref_layer_id" / u(6)),
    "resamples" / call(_resamples),
)

_EXTENSIONS = Syntax(
    "pps_range_extension_flag" / flag,
    "pps_multilayer_extension_flag" / flag,
    "pps_3d_extension_flag" / flag,
    "pps_scc_extension_flag" / flag,
    "pps_extension_4bits" / u(4),
    when(this.pps_range_extension_flag, _PPS_RANGE_EXTENSION),
    when(this.pps_multilayer_extension_flag, _PPS_MULTILAYER_EXTENSION),
    # No profile has both, so after multilayer or 3D data nothing matters to the base layer.
    when(
        this.pps_scc_extension_flag > (this.pps_multilayer_extension_flag | this.pps_3d_extension_flag),
        _PPS_SCC_EXTENSION,
    ),
)


def parse_pps(nal: bytes) -> Pps:
    """Parse a whole PPS NAL unit. Equal bytes give the same object while the cache holds it."""
    return _parse_pps(nal[:MAX_PARAMETER_SET_BYTES])


@lru_cache(maxsize=256)
def _parse_pps(nal: bytes) -> Pps:
    return read_pps(BitReader(nal))


def read_pps(reader: BitReader) -> Pps:
    values = inferred_values(Pps)
    _PIC_PARAMETER_SET.read(reader, values)
    plain = to_record(Pps, values)
    if not values.pps_extension_present_flag:
        return plain
    try:
        _EXTENSIONS.read(reader, values)
    except BitstreamError as error:
        # Not the exception itself: raised again for each slice, its traceback would grow without end.
        return replace(plain, without_extensions=plain, extension_fault=str(error))
    # A base layer's order counts may be reset along with the others', whatever its profile.
    values.without_extensions = replace(plain, poc_reset_info_present_flag=values.poc_reset_info_present_flag)
    return to_record(Pps, values)


@lru_cache(maxsize=256)
def check_pps(pps: Pps, sps: Sps) -> Pps:
    """Check the ranges that depend on the SPS (7.4.3.3), and return the PPS as it applies under it.

    That is `pps` itself, unless it has extension data that the SPS's profile gives no meaning.
    """
    if pps.without_extensions and not sps.has_extensions:
        pps = pps.without_extensions
    if pps.extension_fault:
        raise BitstreamError(pps.extension_fault)
    limits = {
        "diff_cu_qp_delta_depth": sps.log2_diff_max_min_luma_coding_block_size,
        "log2_parallel_merge_level_minus2": sps.ctb_log2 - 2,
        # Without chroma the flag is never looked at.
        "cross_component_prediction_enabled_flag": int(sps.chroma_array_type in (0, 3)),
        "diff_cu_chroma_qp_offset_depth": sps.log2_diff_max_min_luma_coding_block_size,
        "log2_sao_offset_scale_luma": max(0, sps.bit_depth_luma - 10),
        "log2_sao_offset_scale_chroma": max(0, sps.bit_depth_chroma - 10),
        "pps_curr_pic_ref_enabled_flag": sps.sps_curr_pic_ref_enabled_flag,
        "residual_adaptive_colour_transform_enabled_flag": sps.has_screen_content
        and sps.chroma_array_type == 3,
    }
    for name, high in limits.items():
        check_range(name, getattr(pps, name), 0, int(high))
    if pps.palette_initializers and sps.palette_mode_enabled_flag:
        most = sps.palette_max_size + sps.delta_palette_max_predictor_size
        check_range("pps_num_palette_predictor_initializers", len(pps.palette_initializers), 0, most)
    tile_boundaries(pps, sps)
    return pps


@lru_cache(maxsize=256)
def tile_boundaries(pps: Pps, sps: Sps) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """colBd and rowBd (6.5.1) in CTBs, from 0 to the picture's size."""
    check_range("num_tile_columns_minus1", pps.num_tile_columns_minus1, 0, sps.width_in_ctbs - 1)
    check_range("num_tile_rows_minus1", pps.num_tile_rows_minus1, 0, sps.height_in_ctbs - 1)
    if pps.uniform_spacing_flag:
        return (
            _uniform_boundaries(pps.num_tile_columns_minus1 + 1, sps.width_in_ctbs),
            _uniform_boundaries(pps.num_tile_rows_minus1 + 1, sps.height_in_ctbs),
        )
    return (
        _explicit_boundaries("column", pps.column_width_minus1, sps.width_in_ctbs),
        _explicit_boundaries("row", pps.row_height_minus1, sps.height_in_ctbs),
    )


def _uniform_boundaries(tiles: int, ctbs: int) -> tuple[int, ...]:
    return tuple(i * ctbs // tiles for i in range(tiles + 1))


def _explicit_boundaries(what: str, sizes_minus1: tuple[int, ...], ctbs: int) -> tuple[int, ...]:
    starts = tuple(accumulate((size + 1 for size in sizes_minus1), initial=0))
    check_range(f"the start of the last tile {what}", starts[-1], 0, ctbs - 1)
    return (*starts, ctbs)
