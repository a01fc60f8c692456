import pytest

from hevcl.errors import BitstreamError
from hevcl.plan.records import SLICE_B, SLICE_I, SLICE_P
from hevcl.syntax.bits import unescape
from hevcl.syntax.nal import CRA_NUT, IDR_W_RADL, TRAIL_R
from hevcl.syntax.pps import parse_pps
from hevcl.syntax.sps import parse_sps
from tests.support.bitwriter import nal_unit, pps, se, sps, u, ue
from tests.support.slice_headers import parse_slice_header

DATA = b"\0\0\1slice data"
TWO_REFERENCES = ue(1, 1) + ue(0) + "1" + ue(1) + "1"
IDR = "10" + ue(0) + ue(SLICE_I)


def start(slice_type, references="0" + TWO_REFERENCES):
    """The first slice of the picture with POC 5, up to its reference picture set."""
    return "1" + ue(0) + ue(slice_type) + u(8, 5) + references


def parse(bits, nal_unit_type=TRAIL_R, *, s=None, p=None, previous=None):
    """The header, having checked that it ends where the data starts."""
    nal = nal_unit(nal_unit_type, bits, DATA)
    picture_sets = {id_: parse_pps(pps(pps_pic_parameter_set_id=ue(id_), **p or {})) for id_ in (0, 1)}
    sets = picture_sets, {0: parse_sps(sps(**s or {}))}
    header = parse_slice_header(nal, *sets, previous)
    assert unescape(nal)[header.data_offset :] == DATA
    return header


def test_idr_has_inferred_values():
    h = parse("11" + ue(0) + ue(SLICE_I) + se(4), IDR_W_RADL)
    assert (h.nal_unit_type, h.temporal_id, h.no_output_of_prior_pics_flag) == (IDR_W_RADL, 0, 1)
    assert (h.slice_qp, h.pic_output_flag, h.slice_pic_order_cnt_lsb) == (30, 1, 0)
    assert (h.short_term, h.long_term, h.num_ref_idx_active, h.weights) == (((), ()), (), (0, 0), None)


def test_b_slice():
    lists = "1" + ue(1, 2) + "0" + "1" + "101"
    h = parse(
        start(SLICE_B) + "1" + "10" + lists + "1" + "1" + "0" + ue(2) + ue(3) + se(-26) + se(5, -6),
        s={"sps_temporal_mvp_enabled_flag": "1", "sample_adaptive_offset_enabled_flag": "1"},
        p={
            "lists_modification_present_flag": "1",
            "cabac_init_present_flag": "1",
            "pps_slice_chroma_qp_offsets_present_flag": "1",
        },
    )
    assert (h.slice_pic_order_cnt_lsb, h.short_term) == (5, (((-1, 1),), ((2, 1),)))
    assert (h.slice_sao_luma_flag, h.slice_sao_chroma_flag) == (1, 0)
    assert (h.num_ref_idx_active, h.list_entries) == ((2, 3), ((0, 1), (1, 0, 1)))
    assert (h.mvd_l1_zero_flag, h.cabac_init_flag, h.collocated_from_l0_flag, h.collocated_ref_idx) == (
        1,
        1,
        0,
        2,
    )
    assert (h.max_num_merge_cand, h.slice_qp, h.slice_cb_qp_offset, h.slice_cr_qp_offset) == (2, 0, 5, -6)


def test_reference_sets_from_the_sps():
    s = {"num_short_term_ref_pic_sets": ue(2) + TWO_REFERENCES + "0" + ue(1, 0) + ue(7) + "1"}
    assert parse(start(SLICE_I, "1" + "1") + se(0), s=s).short_term == (((-8, 1),), ())
    predicted = "0" + "1" + ue(1) + "0" + ue(2) + "111"
    assert parse(start(SLICE_I, predicted) + se(0), s=s).short_term == ((), ((2, 1), (3, 1), (5, 1)))


def test_long_term_cycles_add_up_within_each_group():
    s = {"long_term_ref_pics_present_flag": "1" + ue(2) + u(8, 10) + "0" + u(8, 20) + "1"}
    from_sps = "1" + "1" + ue(1) + "0" + "1" + ue(2)
    explicit = u(8, 30) + "11" + ue(4) + u(8, 40) + "00" + u(8, 50) + "01" + ue(1)
    h = parse(start(SLICE_P, "0" + ue(0, 0)) + ue(2, 3) + from_sps + explicit + "0" + ue(0) + se(0), s=s)
    assert h.long_term == ((20, 1, 1), (10, 0, 3), (30, 1, 4), (40, 0, None), (50, 0, 5))
    assert h.num_ref_idx_active == (1, 0)


@pytest.mark.parametrize(
    ("high_precision", "luma", "chroma"),
    [("0", (67, -20), (16, 4 * 74, 32, 4 * 127)), ("1", (67, -5), (16, 266, 32, 500))],
)
def test_weights(high_precision, luma, chroma):
    s = {
        "general_profile_idc": u(5, 4),
        "bit_depth_luma_minus8": ue(2),
        "bit_depth_chroma_minus8": ue(2),
        "sps_extension_present_flag": "1" + "10000000" + "000000" + high_precision + "00",
    }
    table = ue(6) + se(-1) + "10" + "01" + se(3, -5) + se(-16, 10, 0, 500) + "0" + "0"
    h = parse(
        start(SLICE_B) + "1" + ue(1, 0) + "0" + table + ue(0) + se(0), s=s, p={"weighted_bipred_flag": "1"}
    )
    assert h.weights == (6, 5, (((*luma, 32, 0, 32, 0), (64, 0, *chroma)), ((64, 0, 32, 0, 32, 0),)))


@pytest.mark.parametrize(
    ("bits", "expected"),
    [("0" + "0", (0, 1, -2, 0)), ("10" + se(3, 4) + "1", (0, 3, 4, 1)), ("11", (1, 1, -2, 1))],
)
def test_deblocking_override(bits, expected):
    p = {
        "pps_loop_filter_across_slices_enabled_flag": "1",
        "deblocking_filter_control_present_flag": "110" + se(1, -2),
    }
    h = parse(IDR + se(0) + bits, IDR_W_RADL, p=p)
    assert expected == (
        h.slice_deblocking_filter_disabled_flag,
        h.slice_beta_offset_div2,
        h.slice_tc_offset_div2,
        h.slice_loop_filter_across_slices_enabled_flag,
    )


def test_a_long_header_full_of_escapes():
    p = {"entropy_coding_sync_enabled_flag": "1", "slice_segment_header_extension_present_flag": "1"}
    h = parse(IDR + se(0) + ue(2, 31) + u(64, 0) + ue(256) + u(2048, 0), IDR_W_RADL, p=p)
    assert h.data_offset == 2 + 5 + 8 + 256


def test_dependent_segments():
    p = {"dependent_slice_segments_enabled_flag": "1"}
    first = parse("00" + ue(0) + "0" + u(4, 3) + ue(SLICE_I) + se(7), IDR_W_RADL, p=p)
    h = parse("00" + ue(0) + "1" + u(4, 9), IDR_W_RADL, p=p, previous=first)
    assert (h.dependent_slice_segment_flag, h.slice_segment_address, h.slice_address, h.slice_qp) == (
        1,
        9,
        3,
        33,
    )
    assert (first.dependent_slice_segment_flag, first.slice_segment_address) == (0, 3)
    for pps_id, address, previous in [(0, 9, None), (1, 9, first), (0, 0, first)]:
        with pytest.raises(BitstreamError, match="dependent slice segment"):
            parse("00" + ue(pps_id) + "1" + u(4, address), IDR_W_RADL, p=p, previous=previous)


@pytest.mark.parametrize(
    ("bits", "options", "message"),
    [
        ("1" + ue(2), {}, "PPS 2, which is missing"),
        ("1" + ue(0), {"p": {"pps_seq_parameter_set_id": ue(1)}}, "SPS 1, which is missing"),
        ("0" + ue(0) + u(4, 12), {}, "slice_segment_address is 12"),
        (start(3), {}, "slice_type is 3"),
        ("10" + ue(0) + ue(SLICE_P), {"nal_unit_type": CRA_NUT}, "only I slices"),
        (start(SLICE_P, "1"), {}, "has no sets"),
        (start(SLICE_P, "0" + ue(9, 8)), {}, "num_positive_pics is 8"),
        (
            start(SLICE_P) + ue(15),
            {"s": {"long_term_ref_pics_present_flag": "1" + ue(0)}},
            "num_long_term_pics",
        ),
        (start(SLICE_P, "0" + ue(1, 0, 0) + "0") + "0", {}, "no reference picture"),
        (start(SLICE_P) + "1" + ue(15), {}, "num_ref_idx_l0_active_minus1 is 15"),
        (
            start(SLICE_P) + "11" + ue(1, 2),
            {"s": {"sps_temporal_mvp_enabled_flag": "1"}},
            "collocated_ref_idx",
        ),
        (start(SLICE_P) + "0" + ue(5), {}, "five_minus_max_num_merge_cand is 5"),
        (start(SLICE_I) + se(26), {}, "slice_qp_delta is 26"),
        (start(SLICE_I) + se(-27), {}, "slice_qp_delta is -27"),
        (start(SLICE_I) + se(0) + "0", {}, "alignment_bit"),
    ],
)
def test_faults(bits, options, message):
    with pytest.raises(BitstreamError, match=message):
        parse(bits, **options)
