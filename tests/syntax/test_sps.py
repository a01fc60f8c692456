from fractions import Fraction

import pytest

from hevcl.errors import BitstreamError, UnsupportedError
from hevcl.syntax.sps import parse_sps
from hevcl.syntax.vui import Vui
from tests.support.bitwriter import sps, u, ue
from tests.support.slice_headers import short_term_pictures

RANGE_PROFILE = u(5, 4)
SCREEN_PROFILE = u(5, 9)

# 4:3 samples, full range BT.2020 PQ, chroma location 2, and frame_field_info_present_flag.
VUI_START = (
    "1" + u(8, 14) + "0" + "1" + u(3, 5) + "11" + u(8, 9) + u(8, 16) + u(8, 9) + "1" + ue(2, 2) + "001"
)
VUI_TIMING = "1" + u(32, 1001) + u(32, 30000) + "0"
VUI = Vui(Fraction(4, 3), 1, 9, 16, 9, 2, 2, 0, 1, Fraction(30000, 1001))


def test_derived_and_inferred_values():
    s = parse_sps(sps(pic_width_in_luma_samples=ue(136)))
    assert (s.width, s.height, s.width_in_ctbs, s.height_in_ctbs) == (136, 96, 5, 3)
    assert (s.min_cb_log2, s.ctb_log2, s.min_tb_log2, s.max_tb_log2) == (3, 5, 2, 4)
    assert (s.profile, s.tier, s.level) == ("Main", "Main", 3.1)
    assert (s.max_dec_pic_buffering, s.max_num_reorder_pics, s.log2_max_poc_lsb) == (5, 2, 8)
    assert (s.crop, s.vui, s.extended_precision_processing_flag) == ((0, 0, 0, 0), Vui(), 0)


def test_equal_bytes_give_the_same_object():
    assert parse_sps(sps()) is parse_sps(sps())


def test_the_highest_sub_layer_counts():
    s = parse_sps(
        sps(
            sps_max_sub_layers_minus1=u(3, 2),
            general_level_idc=u(8, 93) + "11" + "01" + "00" * 6 + "1" * (88 + 8 + 8),
            sps_sub_layer_ordering_info_present_flag="1" + ue(1, 0, 0, 2, 1, 0, 5, 3, 7),
        )
    )
    assert (s.max_dec_pic_buffering, s.max_num_reorder_pics, s.max_latency_increase_plus1) == (6, 3, 7)


def test_the_buffer_grows_to_hold_the_reordering():
    assert (
        parse_sps(sps(sps_sub_layer_ordering_info_present_flag="0" + ue(1, 3, 0))).max_dec_pic_buffering == 4
    )


@pytest.mark.parametrize(
    ("chroma_format", "chroma_array_type", "crop"),
    [
        (ue(0), 0, (1, 2, 3, 4)),
        (ue(1), 1, (2, 4, 6, 8)),
        (ue(2), 2, (2, 4, 3, 4)),
        (ue(3) + "0", 3, (1, 2, 3, 4)),
        (ue(3) + "1", 0, (1, 2, 3, 4)),
    ],
)
def test_chroma_formats(chroma_format, chroma_array_type, crop):
    s = parse_sps(sps(chroma_format_idc=chroma_format, conformance_window_flag="1" + ue(1, 2, 3, 4)))
    assert (s.chroma_array_type, s.crop) == (chroma_array_type, crop)


def test_a_window_that_leaves_nothing_is_ignored():
    assert parse_sps(sps(conformance_window_flag="1" + ue(32, 32, 0, 0))).crop == (0, 0, 0, 0)


def test_pcm():
    s = parse_sps(sps(pcm_enabled_flag="1" + u(4, 6) + u(4, 4) + ue(1, 1) + "1"))
    assert (s.pcm_bit_depth_luma, s.pcm_bit_depth_chroma, s.min_pcm_log2, s.max_pcm_log2) == (7, 5, 4, 5)
    assert s.pcm_loop_filter_disabled_flag


def test_predicted_reference_set():
    explicit = ue(2, 1) + ue(0) + "1" + ue(1) + "0" + ue(3) + "1"
    # Two pictures on: keep the first for later, drop the second, and use the others.
    predicted = "1" + "1" + ue(1) + "01" + "00" + "1" + "1"
    sets = parse_sps(sps(num_short_term_ref_pic_sets=ue(2) + explicit + predicted)).short_term_sets
    assert tuple(map(short_term_pictures, sets)) == (
        (((-1, 1), (-3, 0)), ((4, 1),)),
        (((-2, 1), (-3, 0)), ((2, 1),)),
    )


@pytest.mark.parametrize(
    "rest",
    [
        "0" + VUI_TIMING + "0" + "0",
        "1" + ue(1, 2, 3, 4) + VUI_TIMING + "0" + "1" + "101" + ue(0, 2, 1, 15, 15),
        "0"
        + VUI_TIMING
        + "1"
        + "111"
        + u(19, 5)
        + u(12, 0)
        + u(15, 7)
        + "000"
        + ue(1)
        + (ue(9) * 4 + "1") * 4
        + "0",
        VUI_TIMING + "0" + "0",
    ],
    ids=["plain", "window and restriction", "hrd", "draft syntax"],
)
def test_vui_and_the_extension_behind_it(rest):
    s = parse_sps(
        sps(
            general_profile_idc=RANGE_PROFILE,
            vui_parameters_present_flag="1" + VUI_START + rest,
            sps_extension_present_flag="1" + "10000000" + "001000001",
        )
    )
    assert s.vui == VUI
    assert (s.implicit_rdpcm_enabled_flag, s.explicit_rdpcm_enabled_flag) == (1, 0)
    assert s.cabac_bypass_alignment_enabled_flag


def test_a_cut_vui_is_harmless_unless_extensions_may_follow():
    cut = {"vui_parameters_present_flag": "1" + VUI_START + "01" + u(8, 0), "sps_extension_present_flag": ""}
    vui = parse_sps(sps(**cut)).vui
    assert (vui.transfer_characteristics, vui.frame_rate) == (16, None)
    with pytest.raises(BitstreamError):
        parse_sps(sps(general_profile_idc=RANGE_PROFILE, **cut))


@pytest.mark.parametrize(("width", "aspect"), [(8, Fraction(8, 9)), (0, None)])
def test_explicit_aspect(width, aspect):
    vui = "11" + u(8, 255) + u(16, width) + u(16, 9) + "0" * 9
    assert parse_sps(sps(vui_parameters_present_flag=vui)).vui.pixel_aspect == aspect


def test_main_profile_extension_data_means_nothing():
    s = parse_sps(sps(sps_extension_present_flag="1" * 40))
    assert (s.sps_range_extension_flag, s.implicit_rdpcm_enabled_flag) == (0, 0)


def screen_sps(bits):
    return parse_sps(
        sps(general_profile_idc=SCREEN_PROFILE, sps_extension_present_flag="1" + "00010000" + bits)
    )


def test_screen_content_extension():
    s = screen_sps("11" + ue(3, 4) + "1" + ue(1) + "".join(u(8, n) for n in range(6)) + "10" + "1")
    assert (s.sps_curr_pic_ref_enabled_flag, s.palette_max_size, s.delta_palette_max_predictor_size) == (
        1,
        3,
        4,
    )
    assert s.palette_initializers == ((0, 2, 4), (1, 3, 5))
    assert (s.motion_vector_resolution_control_idc, s.intra_boundary_filtering_disabled_flag) == (2, 1)


@pytest.mark.parametrize(
    ("bits", "name"),
    [
        ("01" + ue(64), "palette_max_size"),
        ("01" + ue(63, 66), "delta_palette_max_predictor_size"),
        ("01" + ue(3, 4) + "1" + ue(7), "sps_num_palette_predictor_initializers_minus1"),
        ("01" + ue(0, 0) + "1" + ue(0), "sps_num_palette_predictor_initializers_minus1"),
        ("00" + "11", "motion_vector_resolution_control_idc"),
    ],
)
def test_screen_content_values_out_of_range(bits, name):
    with pytest.raises(BitstreamError, match=f"^{name}"):
        screen_sps(bits + "0" * 40)


@pytest.mark.parametrize(
    ("changes", "name"),
    [
        ({"general_profile_idc": u(5, 0), "general_profile_compatibility_flags": u(32, 1 << 29)}, "Main 10"),
        ({"general_profile_idc": u(5, 31)}, "Unknown (31)"),
        (
            {"general_profile_idc": RANGE_PROFILE, "general_constraint_flags": "0000" + "1101001" + u(37, 0)},
            "Main 4:2:2 10 Intra",
        ),
        (
            {"general_profile_idc": SCREEN_PROFILE, "sps_extension_present_flag": "1" + "00010000" + "00000"},
            "Screen-Extended Main 4:4:4 10",
        ),
    ],
)
def test_profile_names(changes, name):
    assert parse_sps(sps(**changes)).profile == name


@pytest.mark.parametrize(("width", "height"), [(8192, 4352), (16896, 8), (8, 16896)])
def test_sizes_within_the_limits(width, height):
    s = parse_sps(sps(pic_width_in_luma_samples=ue(width), pic_height_in_luma_samples=ue(height)))
    assert (s.width, s.height) == (width, height)


@pytest.mark.parametrize(("width", "height"), [(16904, 8), (16000, 16000), (2**31, 2**31)])
def test_sizes_past_the_limits(width, height):
    with pytest.raises(UnsupportedError, match="limit"):
        parse_sps(sps(pic_width_in_luma_samples=ue(width), pic_height_in_luma_samples=ue(height)))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("sps_seq_parameter_set_id", 16),
        ("chroma_format_idc", 4),
        ("pic_width_in_luma_samples", 0),
        ("bit_depth_luma_minus8", 9),
        ("bit_depth_chroma_minus8", 9),
        ("log2_max_pic_order_cnt_lsb_minus4", 13),
        ("log2_min_luma_coding_block_size_minus3", 4),
        ("log2_diff_max_min_luma_coding_block_size", 0),
        ("log2_diff_max_min_luma_coding_block_size", 4),
        ("log2_min_luma_transform_block_size_minus2", 1),
        ("log2_diff_max_min_luma_transform_block_size", 4),
        ("max_transform_hierarchy_depth_intra", 4),
        ("num_short_term_ref_pic_sets", 65),
    ],
)
def test_values_out_of_range(name, value):
    with pytest.raises(BitstreamError, match=f"^{name} is {value}, outside"):
        parse_sps(sps(**{name: ue(value)}))


def test_size_is_a_multiple_of_the_smallest_block():
    with pytest.raises(BitstreamError, match="no multiple"):
        parse_sps(sps(pic_height_in_luma_samples=ue(100)))
