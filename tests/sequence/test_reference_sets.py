"""Picture order counts (8.3.1), reference picture sets (8.3.2) and reference lists (8.3.4).

A probe is a picture with a block that copies each entry of its lists. Its side data names the
pictures, and its samples show that they really are those.
"""

import numpy as np
import pytest

import hevcl
from tests.support.bitwriter import u, ue
from tests.support.slice_writer import Inter, Vector
from tests.support.stream_writer import (
    BLA,
    CRA,
    IDR,
    RADL_R,
    RASL_R,
    TRAIL_N,
    TRAIL_R,
    LongTerm,
    Stream,
    explicit_set,
)


def history(*pocs, **options):
    """An IDR picture with POC 0, then intra pictures that keep all before them."""
    stream = Stream(**options).add(0, IDR)
    for count, poc in enumerate(pocs):
        stream.add(poc, keeps=[0, *pocs[:count]])
    return stream


def add_probe(stream, poc, counts, top=0, **options):
    """Each list has two rows of eight blocks."""
    units = {}
    for which, count in enumerate(counts):
        for ref_idx in range(count):
            block = (None, Vector(ref_idx=ref_idx)) if which else (Vector(ref_idx=ref_idx), None)
            units[ref_idx % 8 * 8, top + 16 * which + ref_idx // 8 * 8] = Inter(8, [block])
    stream.add(poc, counts=counts, units=units, **options)


def decoded(stream, on_error="stop"):
    with hevcl.open(bytes(stream), offload="none", side_data=True, on_error=on_error) as video:
        return list(video)


def lists_of(stream, poc):
    frame = next(frame for frame in reversed(decoded(stream)) if frame.poc == poc)
    lists = [], []
    for block in np.sort(frame.side_data.motion_vectors, order=["y", "x"]):
        area = np.s_[block["y"] : block["y"] + 8, block["x"] : block["x"] + 8]
        np.testing.assert_array_equal(frame.planes[0][area], stream.samples(int(block["ref_poc"]))[0][area])
        lists[block["list"]].append(block["ref_poc"])
    return lists


def probe(stream, poc, counts, **options):
    add_probe(stream, poc, counts, **options)
    return lists_of(stream, poc)


def predicted_set(delta_rps, fates, delta_idx=None):
    """7.3.7. Each picture of the other set, and last its owner, is (u)sed, (k)ept or (d)ropped."""
    bits = "1" + ("" if delta_idx is None else ue(delta_idx - 1))
    bits += u(1, delta_rps < 0) + ue(abs(delta_rps) - 1)
    return bits + "".join({"u": "1", "k": "01", "d": "00"}[fate] for fate in fates)


def assert_missing(stream, poc, *, lost):
    with pytest.raises(hevcl.BitstreamError, match=f"POC {lost} is missing"):
        probe(stream, poc, (1, 0), refs=[lost])


def pocs_in_output(pictures):
    """Of an IDR picture and `pictures`: POC, NAL unit type and TemporalId. The LSBs are 4 bits."""
    stream = Stream(16, 16, poc_bits=4).add(0, IDR)
    for poc, kind, temporal_id in pictures:
        stream.add(poc, kind, temporal_id=temporal_id)
    return [frame.poc for frame in decoded(stream)]


def test_order_counts_wrap_in_both_directions():
    pocs = [7, 14, 18, 15, 17, 24, 31, 33, 30, 37, 44, 51]
    assert pocs_in_output((poc, TRAIL_R, 0) for poc in pocs) == sorted([0, *pocs])


def test_half_the_range_counts_forwards():
    assert pocs_in_output((poc, TRAIL_R, 0) for poc in (8, 16, 24, 32)) == [0, 8, 16, 24, 32]


def test_leading_pictures_can_have_negative_order_counts():
    assert pocs_in_output([(-7, RADL_R, 0), (-1, RADL_R, 0), (8, TRAIL_R, 0)]) == [-7, -1, 0, 8]


@pytest.mark.parametrize(
    ("anchor", "kind", "temporal_id"),
    [(TRAIL_R, TRAIL_N, 0), (TRAIL_R, TRAIL_R, 1), (CRA, RADL_R, 0), (CRA, RASL_R, 0)],
    ids=["sub-layer non-reference", "higher sub-layer", "RADL", "RASL"],
)
def test_some_pictures_are_not_counted_from(anchor, kind, temporal_id):
    """Counted from 2, the last picture would have POC -2."""
    assert pocs_in_output([(8, anchor, 0), (2, kind, temporal_id), (14, TRAIL_R, 0)]) == [0, 2, 8, 14]


@pytest.mark.parametrize(
    ("kind", "after_end", "expected"),
    [(CRA, False, [19, 21]), (CRA, True, [3, 5]), (BLA, False, [3, 5])],
    ids=["CRA", "CRA after an end of sequence", "BLA"],
)
def test_a_new_sequence_clears_the_high_bits(kind, after_end, expected):
    stream = history(7, 14, poc_bits=4, reorder=0)
    if after_end:
        stream.end()
    stream.add(19, kind).add(21, refs=[19])
    assert [frame.poc for frame in decoded(stream)] == [0, 7, 14, *expected]


def test_lists_start_with_the_nearest_picture_on_their_own_side():
    lists = probe(history(20, 3, 11, 9), 10, (5, 5), refs=[0, 3, 9, 11, 20])
    assert lists == ([9, 3, 0, 11, 20], [11, 20, 9, 3, 0])


def test_a_list_is_cut_short_or_repeats():
    lists = probe(history(8, 2), 4, (2, 15), refs=[2, 8], long_term=[LongTerm(0)])
    assert lists == ([2, 8], [8, 2, 0] * 5)


def test_the_pps_gives_the_default_lengths():
    assert probe(history(8, 2, default_counts=(3, 2)), 4, (3, 2), refs=[0, 2, 8]) == ([2, 0, 8], [8, 2])


def test_fifteen_references():
    pocs = [*range(1, 8), *range(9, 16)]
    lists = probe(history(*pocs), 8, (15, 15), refs=[0, *pocs])
    assert lists == ([*range(7, -1, -1), *range(9, 16)], [*range(9, 16), *range(7, -1, -1)])


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        (([3, 0, 0], None), ([0, 2, 2], [8, 2])),
        ((None, [2, 3]), ([2, 1, 8], [1, 0])),
        (([2, 1, 3], [0, 0]), ([8, 1, 0], [8, 8])),
    ],
)
def test_list_modification_picks_from_the_whole_set(entries, expected):
    options = {"refs": [1, 2, 8], "long_term": [LongTerm(0)], "list_entries": entries}
    assert probe(history(8, 1, 2), 4, (3, 2), **options) == expected


def test_unused_pictures_do_not_widen_a_list_entry():
    options = {"refs": [3, 4], "keeps": [1, 2], "long_term": [LongTerm(0, used=False)]}
    assert probe(history(1, 2, 3, 4), 5, (3, 0), list_entries=([1, 1, 0], None), **options) == ([3, 3, 4], [])


def test_each_slice_has_its_own_lists():
    stream = history(1, 2)
    add_probe(stream, 3, (3, 0), refs=[0, 1, 2], ctbs=slice(4))
    add_probe(stream, 3, (2, 0), top=16, refs=[0, 1, 2], ctbs=slice(4, 8), list_entries=([2, 0], None))
    assert lists_of(stream, 3) == ([2, 1, 0, 0, 2], [])


def test_a_picture_stays_only_while_every_set_names_it():
    assert probe(history(1).add(2, refs=[1], keeps=[0]), 3, (1, 0), refs=[0]) == ([0], [])
    assert_missing(history(1).add(2, refs=[1]), 3, lost=0)


def test_short_term_references_reach_across_a_wrap():
    assert probe(history(7, 14, 19, poc_bits=4), 17, (4, 1), refs=[0, 7, 14, 19]) == ([14, 7, 0, 19], [19])


# Each set after the first opens with inter_ref_pic_set_prediction_flag.
SPS_SETS = (
    explicit_set([-1, 2], unused=[-3]),
    predicted_set(-1, "uuuu"),  # -2, -4, 1 and -1
    predicted_set(3, "uuudk"),  # 2, 1 and -1, and an unused 3
    "0" + explicit_set([-5]),
)
AROUND_5 = (1, 2, 3, 4, 6, 7, 8, 9)


@pytest.mark.parametrize(("index", "expected"), [(0, [4, 7]), (1, [4, 3, 1, 6]), (2, [4, 6, 7]), (3, [0])])
def test_a_slice_picks_a_set_of_the_sps(index, expected):
    stream = history(*AROUND_5, short_term_sets=SPS_SETS)
    lists = probe(stream, 5, (2 * len(expected), 0), refs=expected, short_term="1" + u(2, index))
    assert lists == (expected * 2, [])


def test_a_lone_set_of_the_sps_needs_no_index():
    stream = history(1, short_term_sets=(explicit_set([-2]),))
    assert probe(stream, 2, (1, 0), refs=[0], short_term="1") == ([0], [])


@pytest.mark.parametrize(
    ("delta_idx", "delta_rps", "fates", "expected"),
    [
        pytest.param(1, 2, "uu", [2, 7], id="from the last set"),
        pytest.param(4, -1, "uuuu", [4, 3, 1, 6], id="from the first set"),
        pytest.param(4, 2, "uuuu", [4, 6, 7, 9], id="a past picture becomes a future one"),
        pytest.param(4, -3, "uduu", [4, 2, 1], id="a future picture becomes a past one"),
        pytest.param(4, 1, "uuuu", [3, 6, 8], id="a difference of zero is left out"),
        pytest.param(2, -2, "ukduk", [2, 6], id="from a predicted set"),
    ],
)
def test_a_slice_predicts_its_set(delta_idx, delta_rps, fates, expected):
    """7.4.8."""
    stream = history(*AROUND_5, short_term_sets=SPS_SETS)
    bits = "0" + predicted_set(delta_rps, fates, delta_idx)
    assert probe(stream, 5, (2 * len(expected), 0), refs=expected, short_term=bits) == (expected * 2, [])


def test_use_delta_flag_decides_whether_an_unused_picture_stays():
    def stream(fates):
        bits = "0" + predicted_set(-1, fates, delta_idx=1)
        return history(1, 2, short_term_sets=(explicit_set([-1]),)).add(3, refs=[2], short_term=bits)

    assert probe(stream("ku"), 4, (1, 0), refs=[1]) == ([1], [])
    assert_missing(stream("du"), 4, lost=1)


def test_long_term_pictures_come_last_in_their_coded_order():
    long_term = [LongTerm(1), LongTerm(3, used=False), LongTerm(9), LongTerm(0)]
    lists = probe(history(1, 2, 3, 8, 9), 5, (5, 5), refs=[2, 8], long_term=long_term)
    assert lists == ([2, 8, 1, 9, 0], [8, 2, 1, 9, 0])


def test_lsbs_alone_find_a_long_term_picture_of_any_cycle():
    stream = history(7, 14, 21, 28, 35, 42, poc_bits=4)
    assert probe(stream, 49, (3, 0), long_term=[LongTerm(21), LongTerm(7), LongTerm(42)]) == ([21, 7, 42], [])


def test_msb_cycles_tell_equal_lsbs_apart_and_add_up():
    stream = history(8, 16, 24, 32, 40, 48, 53, poc_bits=4)
    long_term = [LongTerm(48, msb=True), LongTerm(32, msb=True), LongTerm(53)]
    long_term += [LongTerm(poc, msb=True) for poc in (24, 16, 0)]
    assert probe(stream, 55, (6, 0), long_term=long_term) == ([48, 32, 53, 24, 16, 0], [])


def test_long_term_entries_of_the_sps_count_their_cycles_apart():
    stream = history(8, 16, 24, 27, 32, poc_bits=4, long_term_sets=((11, False), (0, True), (8, True)))
    long_term = [
        LongTerm(27, used=False, sps_index=0),
        LongTerm(24, msb=True, sps_index=2),
        LongTerm(0, msb=True, sps_index=1),
        LongTerm(16, msb=True),
    ]
    assert probe(stream, 34, (4, 0), long_term=long_term) == ([24, 0, 16, 24], [])


@pytest.mark.parametrize("msb", [False, True])
def test_a_long_term_picture_can_have_a_negative_order_count(msb):
    stream = Stream(poc_bits=4).add(0, IDR).add(-3, RADL_R, keeps=[0])
    assert probe(stream, -2, (1, 0), kind=RADL_R, long_term=[LongTerm(-3, msb=msb)]) == ([-3], [])


def test_an_unused_long_term_picture_stays():
    stream = history(1).add(2, refs=[1], long_term=[LongTerm(0, used=False)])
    assert probe(stream, 3, (1, 0), long_term=[LongTerm(0)]) == ([0], [])


@pytest.mark.parametrize(("kind", "poc"), [(IDR, 0), (BLA, 2)], ids=["IDR", "BLA"])
def test_a_new_sequence_empties_the_set(kind, poc):
    assert_missing(history(1).add(poc, kind, keeps=[1]), 3, lost=1)


def test_a_cra_picture_keeps_references_for_its_leading_pictures():
    stream = history(1).add(8, CRA, keeps=[1])
    assert probe(stream, 4, (2, 0), kind=RASL_R, refs=[1, 8]) == ([1, 8], [])


@pytest.mark.parametrize(
    "options",
    [{"keeps": [1]}, {"long_term": [LongTerm(1, used=False)]}, {"refs": [0, 1]}],
    ids=["kept", "kept long-term", "in no block"],
)
def test_a_missing_picture_that_nothing_reads_is_no_damage(options):
    stream = history()
    add_probe(stream, -1, (1, 0), kind=RADL_R, **({"refs": [0]} | options))
    assert lists_of(stream, -1) == ([0], [])


@pytest.mark.parametrize(
    "options",
    [{"refs": [0, 4, 5]}, {"refs": [0, 4], "long_term": [LongTerm(5)]}],
    ids=["short-term", "long-term"],
)
def test_the_nearest_picture_stands_in_for_a_missing_one(options):
    stream = history(4)
    lost_index = 2 if "long_term" in options else 0
    stream.add(6, units={(0, 0): Inter(16, [(Vector(ref_idx=lost_index), None)])}, **options)
    stream.add(7, refs=[6], keeps=[4], units={(0, 0): Inter(16, [0])})
    stream.add(8, refs=[4], units={(0, 0): Inter(16, [0])})
    with pytest.warns(hevcl.DecodeWarning, match="POC 5 is missing"):
        frames = decoded(stream, on_error="conceal")
    assert [frame.poc for frame in frames] == [0, 4, 6, 7, 8]
    assert [frame.poc for frame in frames if frame.corrupt] == [6, 7]
    np.testing.assert_array_equal(frames[2].planes[0][:16, :16], stream.samples(4)[0][:16, :16])


def test_a_missing_collocated_picture_is_damage():
    stream = history().add(2, refs=[0, 1], collocated=(0, 0))
    with pytest.raises(hevcl.BitstreamError, match="collocated picture, POC 1, is missing"):
        decoded(stream)


def test_the_slices_of_a_picture_must_agree_on_its_set():
    stream = history(1).add(2, refs=[0, 1], ctbs=slice(4)).add(2, refs=[1], ctbs=slice(4, 8))
    with pytest.warns(hevcl.DecodeWarning) as said:
        frames = decoded(stream, on_error="conceal")
    assert [frame.corrupt for frame in frames] == [False, False, True]
    assert any("differ in their reference picture set" in str(warning.message) for warning in said)
