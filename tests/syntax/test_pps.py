import pytest

from hevcl.errors import BitstreamError
from hevcl.syntax.pps import check_pps, parse_pps, tile_boundaries
from hevcl.syntax.sps import parse_sps
from tests.support.bitwriter import pps, se, sps, u, ue

MAIN = parse_sps(sps())  # 4×3 CTBs
MAIN_444_12 = parse_sps(
    sps(
        general_profile_idc=u(5, 4),
        chroma_format_idc=ue(3) + "0",
        bit_depth_luma_minus8=ue(4),
        bit_depth_chroma_minus8=ue(4),
    )
)
RANGE_EXTENSION = "1" + "10000000"


def tiled(bits):
    return parse_pps(pps(tiles_enabled_flag="1", tiles=bits + "1"))


def test_a_plain_set_is_cached_and_applies_as_it_is():
    p = parse_pps(pps())
    assert p is parse_pps(pps()) is check_pps(p, MAIN)
    assert (p.loop_filter_across_tiles_enabled_flag, p.cb_qp_offset_list) == (1, ())
    assert tile_boundaries(p, MAIN) == ((0, 4), (0, 3))


def test_tile_boundaries():
    assert tile_boundaries(tiled(ue(2, 1) + "1"), MAIN) == ((0, 1, 2, 4), (0, 1, 3))
    assert tile_boundaries(tiled(ue(1, 1) + "0" + ue(2, 1)), MAIN) == ((0, 3, 4), (0, 2, 3))


@pytest.mark.parametrize(
    "bits", [ue(4, 0) + "1", ue(0, 3) + "1", ue(1, 0) + "0" + ue(3), ue(0, 1) + "0" + ue(2)]
)
def test_tiles_must_fit(bits):
    p = tiled(bits)
    with pytest.raises(BitstreamError, match="tile"):
        check_pps(p, MAIN)


def test_range_extension():
    bits = RANGE_EXTENSION + ue(3) + "11" + ue(1, 1) + se(1, -2, 3, -4) + ue(2, 1)
    p = check_pps(
        parse_pps(pps(transform_skip_enabled_flag="1", pps_extension_present_flag=bits)), MAIN_444_12
    )
    assert (p.log2_max_transform_skip_block_size_minus2, p.cross_component_prediction_enabled_flag) == (3, 1)
    assert (p.cb_qp_offset_list, p.cr_qp_offset_list) == ((1, 3), (-2, -4))
    assert (p.log2_sao_offset_scale_luma, p.log2_sao_offset_scale_chroma) == (2, 1)


@pytest.mark.parametrize("bits", ["1" * 40, RANGE_EXTENSION + "01" + ue(0, 99), "1" + "00010000" + "11", "1"])
def test_main_profile_extension_data_means_nothing(bits):
    p = check_pps(parse_pps(pps(init_qp_minus26=se(3), pps_extension_present_flag=bits)), MAIN)
    assert (p.init_qp_minus26, p.pps_range_extension_flag, p.chroma_qp_offset_list_enabled_flag) == (3, 0, 0)


@pytest.mark.parametrize(
    ("bits", "name"),
    [
        ("10" + "0", "pps_curr_pic_ref_enabled_flag"),
        ("01" + "0" + se(0, 0, 0) + "0", "residual_adaptive_colour_transform_enabled_flag"),
        ("01" + "0" + se(18, 0, 0) + "0", "pps_act_y_qp_offset_plus5"),
        ("00" + "1" + ue(3) + "1" + ue(0) + u(24, 0), "pps_num_palette_predictor_initializers"),
    ],
)
def test_screen_content_that_the_sps_does_not_allow(bits, name):
    """It is of 4:2:0, and has only palettes, of two entries."""
    extension, palettes = "1" + "00010000", "01" + ue(2, 0) + "0" + "000"
    screen = parse_sps(sps(general_profile_idc=u(5, 9), sps_extension_present_flag=extension + palettes))
    with pytest.raises(BitstreamError, match=f"^{name}"):
        check_pps(parse_pps(pps(pps_extension_present_flag=extension + bits)), screen)


@pytest.mark.parametrize(
    ("changes", "name"),
    [
        ({"pps_pic_parameter_set_id": ue(64)}, "pps_pic_parameter_set_id"),
        ({"num_ref_idx_l1_default_active_minus1": ue(15)}, "num_ref_idx_l1"),
        ({"pps_cr_qp_offset": se(-13)}, "pps_cr_qp_offset"),
        ({"deblocking_filter_control_present_flag": "100" + se(7, 0)}, "pps_beta_offset_div2"),
        ({"cu_qp_delta_enabled_flag": "1" + ue(3)}, "diff_cu_qp_delta_depth"),
        ({"log2_parallel_merge_level_minus2": ue(4)}, "log2_parallel_merge_level"),
        ({"pps_extension_present_flag": RANGE_EXTENSION + "01" + ue(0, 6)}, "chroma_qp_offset_list_len"),
        ({"pps_extension_present_flag": RANGE_EXTENSION + "00" + ue(3, 0)}, "log2_sao_offset_scale_luma"),
    ],
)
def test_values_out_of_range(changes, name):
    with pytest.raises(BitstreamError, match=f"^{name}"):
        check_pps(parse_pps(pps(**changes)), MAIN_444_12)
