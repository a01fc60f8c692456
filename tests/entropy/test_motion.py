"""Motion derivation (8.5.3.2), seen through side data: worked examples, then random pictures and a model.

The examples are about a 16×16 unit at (32, 32) in the picture with POC 8, which can use 0, 6 and 12.
A motion has (POC, x, y) or None for each list.
"""

import itertools
import random

import pytest

import hevcl
from tests.support.motion_model import PictureModel
from tests.support.slice_writer import PARTITIONS, Inter, Pcm, Vector
from tests.support.stream_writer import IDR, LongTerm, Stream

A1, B1, B0, A0, B2 = (24, 40), (40, 24), (48, 24), (24, 48), (24, 24)
CENTRE, BOTTOM_RIGHT = (32, 32), (48, 48)  # of the unit, on the collocated picture's grid
POCS = (6, 0, 12), (12, 6, 0)  # RefPicList0 and RefPicList1


def l0(x, y, poc=6):
    return (poc, x, y), None


def l1(x, y, poc=12):
    return None, (poc, x, y)


def bi(first, second):
    return first[0], second[1]


ZERO = bi(l0(0, 0), l1(0, 0))


def decoded_motion(stream):
    """By POC, then by block: (ref_idx, POC, vector) or None for each list."""
    pictures = {}
    with hevcl.open(bytes(stream), pixels=False, side_data=True, on_error="stop") as video:
        for frame in video:
            blocks = pictures[frame.poc] = {}
            names = ["x", "y", "width", "height", "list", "ref_idx", "ref_poc", "mv_x", "mv_y"]
            for *place, which, ref_idx, poc, x, y in frame.side_data.motion_vectors[names].tolist():
                blocks.setdefault(tuple(place), [None, None])[which] = ref_idx, poc, (x, y)
    return pictures


def coded(motion, lists=POCS, mvp_flag=1):
    """With only one candidate around, the second predictor is zero, so the difference is the vector."""
    return tuple(
        entry and Vector(entry[1:], pocs.index(entry[0]), mvp_flag)
        for entry, pocs in zip(motion, lists, strict=True)
    )


def example(unit, neighbours, *, at=(32, 32), collocated=None, is_b=True, long_term=(), level=2):
    """The stream of `derived`. `collocated` has the motion in picture 12."""
    stream = Stream(64, 64, ctb_size=32, merge_level=level).add(0, IDR).add(6, refs=[0])
    for poc, lists, motions in (12, ((6, 0), (6, 0)), collocated or {}), (8, POCS, neighbours):
        short = [other for other in lists[0] if other not in long_term]
        long = [other for other in lists[0] if other in long_term]
        initial = short + long, sorted(short, key=lambda other: other < poc) + long
        units = {place: Inter(8, [coded(motion, lists)]) for place, motion in motions.items()}
        stream.add(
            poc,
            refs=short,
            long_term=[LongTerm(other) for other in long],
            counts=(len(lists[0]), len(lists[1]) if is_b else 0),
            list_entries=[[initial[which].index(other) for other in lists[which]] for which in (0, 1)],
            collocated=((1, 0) if is_b else (0, 2)) if collocated and poc == 8 else None,
            units=units | ({at: unit} if poc == 8 else {}),
        )
    return stream


def derived(unit, neighbours, *, at=(32, 32), **options):
    """The motion of the unit's last block."""
    blocks = {
        place: tuple(entry and (entry[1], *entry[2]) for entry in motion)
        for place, motion in decoded_motion(example(unit, neighbours, at=at, **options))[8].items()
    }
    assert {place: blocks[(*place, 8, 8)] for place in neighbours} == neighbours
    return blocks[unit.places(*at)[-1]]


def merge_list(neighbours, count=5, **options):
    return [derived(Inter(16, [index]), neighbours, **options) for index in range(count)]


def predictors(neighbours, poc=6, **options):
    """mvpListL0."""
    units = (Inter(16, [coded(l0(0, 0, poc), mvp_flag=flag)]) for flag in (0, 1))
    return [derived(unit, neighbours, **options)[0][1:] for unit in units]


P, Q, R, S, T = (l0(number, -10 * number) for number in range(1, 6))


@pytest.mark.parametrize(
    ("neighbours", "expected"),
    [
        pytest.param({A1: P, B1: Q, B0: R, A0: S, B2: T}, [P, Q, R, S], id="no B2 after four"),
        pytest.param({A1: P, B1: Q, B0: R, B2: T}, [P, Q, R, T], id="B2 after three"),
        pytest.param({A1: P, B1: P, B0: R, A0: S, B2: T}, [P, R, S, T], id="B1 repeats A1"),
        pytest.param({A1: P, B1: Q, B0: Q, A0: P, B2: Q}, [P, Q], id="B0 and B2 repeat B1, and A0 A1"),
        pytest.param({A1: P, B1: Q, B2: P}, [P, Q], id="B2 repeats A1"),
        pytest.param({A1: P, B1: P, B0: P}, [P], id="B0 repeats a B1 that is itself pruned"),
        pytest.param({A1: P, B1: Q, B0: P, A0: Q}, [P, Q, P, Q], id="other pairs are not compared"),
        pytest.param({A1: P, B1: l0(1, -10, 0)}, [P, l0(1, -10, 0)], id="only the reference differs"),
    ],
)
def test_spatial_merge_candidates(neighbours, expected):
    """8.5.3.2.3."""
    assert merge_list(neighbours, len(expected) + 1, is_b=False) == [*expected, l0(0, 0)]


def test_zero_candidates_count_through_the_references_once():
    """8.5.3.2.5."""
    assert merge_list({}, is_b=False) == [l0(0, 0, poc) for poc in (6, 0, 12, 6, 6)]
    assert merge_list({}) == [ZERO, bi(l0(0, 0, 0), l1(0, 0, 6)), bi(l0(0, 0, 12), l1(0, 0, 0)), ZERO, ZERO]


def test_combined_candidates_follow_the_table():
    """8.5.3.2.4."""
    first, second, back = bi(P, l1(7, 7)), bi(Q, l1(8, 8)), l1(9, 9)
    assert merge_list({A1: first, B1: second}) == [first, second, bi(P, second), bi(Q, first), ZERO]
    assert merge_list({A1: P, B1: Q, B2: back}) == [P, Q, back, bi(P, back), bi(Q, back)]


def test_a_combined_candidate_needs_two_different_predictions():
    same, other_vector, other_picture = l1(1, -10, 6), l1(1, -11, 6), l1(1, -10, 12)
    assert merge_list({A1: P, B1: same}, 3)[2] == ZERO
    for second in other_vector, other_picture:
        assert merge_list({A1: P, B1: second}, 3)[2] == bi(P, second)


def test_the_temporal_candidate_follows_the_spatial_ones_scaled_for_each_list():
    """From a distance of 6 to 2 and to -4, distScaleFactor is 85 and -171."""
    temporal = bi(l0(100, -10), l1(-200, 20))
    found = merge_list({A1: P}, 4, collocated={CENTRE: l0(300, -30)})
    assert found == [P, temporal, bi(P, temporal), ZERO]


@pytest.mark.parametrize(
    ("at", "collocated", "expected"),
    [
        pytest.param((32, 32), {CENTRE: l0(30, 0), BOTTOM_RIGHT: l0(60, 0)}, (20, 0), id="bottom right"),
        pytest.param((32, 16), {(32, 16): l0(30, 0), (48, 32): l0(60, 0)}, (10, 0), id="not below the CTB"),
        pytest.param((32, 32), {(40, 40): l0(30, 0)}, (0, 0), id="one vector in 16 by 16"),
        pytest.param((32, 32), {CENTRE: l1(60, 0, 0)}, (10, 0), id="its only list"),
        pytest.param((32, 32), {CENTRE: bi(l0(30, 0), l1(60, 0, 6))}, (10, 0), id="away from list 1"),
    ],
)
def test_which_collocated_vector_is_taken(at, collocated, expected):
    """8.5.3.2.8 and 8.5.3.2.9."""
    assert predictors({}, at=at, collocated=collocated) == [expected, (0, 0)]


@pytest.mark.parametrize("partition", list(PARTITIONS)[1:])
def test_a_second_partition_does_not_merge_with_the_first(partition):
    assert derived(Inter(16, [coded(P), 0], partition), {}) == ZERO


def test_neighbours_in_the_same_merge_region_are_left_out():
    neighbours = {(40, 40): P, (56, 24): Q}  # A1 and B1 of the unit at (48, 32)
    assert merge_list(neighbours, 2, at=(48, 32), level=4) == [P, Q]
    assert merge_list(neighbours, 2, at=(48, 32), level=5) == [Q, ZERO]


def test_the_blocks_of_an_8x8_unit_share_one_list_above_the_lowest_merge_level():
    unit, neighbours = Inter(8, [coded(R), 0], "Nx2N"), {(24, 32): P, (32, 24): Q}
    assert derived(unit, neighbours, level=2) == Q
    assert derived(unit, neighbours, level=3) == P


@pytest.mark.parametrize("partition", ["2NxN", "Nx2N"])
def test_a_block_of_8x4_keeps_only_list_0_of_two(partition):
    unit = Inter(8, [0, 0], partition)
    for motion, expected in (bi(P, l1(7, 7)), P), (l1(7, 7), l1(7, 7)):
        assert derived(unit, {(24, 32): motion, (32, 24): motion}) == expected


@pytest.mark.parametrize(
    ("neighbours", "expected"),
    [
        pytest.param({A0: P, A1: Q, B0: R, B1: S, B2: T}, [(1, -10), (3, -30)], id="A0 and B0 first"),
        pytest.param({A1: Q, B1: S, B2: T}, [(2, -20), (4, -40)], id="then A1 and B1"),
        pytest.param({A1: P, B2: P}, [(1, -10), (0, 0)], id="a repeat is dropped"),
        pytest.param({A1: l1(5, 5, 6)}, [(5, 5), (0, 0)], id="the same picture in the other list"),
        pytest.param({A0: l0(13, -6, 0), A1: Q}, [(2, -20), (0, 0)], id="unscaled before scaled"),
        pytest.param({A1: l0(13, -6, 0)}, [(3, -1), (0, 0)], id="a quarter, halves towards zero"),
        pytest.param({A1: l1(13, -7)}, [(-6, 3), (0, 0)], id="from the other side in time"),
        pytest.param({A1: P, B1: l0(40, 8, 0)}, [(1, -10), (0, 0)], id="B is not scaled beside A"),
        pytest.param({B0: l0(40, 8, 0), B2: P}, [(1, -10), (10, 2)], id="without A, B serves twice"),
    ],
)
def test_spatial_predictors(neighbours, expected):
    """8.5.3.2.7."""
    assert predictors(neighbours) == expected


def test_the_temporal_predictor_fills_up_the_list():
    collocated = {BOTTOM_RIGHT: l0(300, -30)}
    assert predictors({A1: P, B1: Q}, collocated=collocated) == [(1, -10), (2, -20)]
    assert predictors({A1: P, B1: P}, collocated=collocated) == [(1, -10), (100, -10)]


def test_scaling_saturates_and_a_difference_wraps():
    assert predictors({A1: l0(20000, -20000)}, poc=0)[0] == (32767, -32768)
    unit = Inter(16, [coded(l0(1000, -1000), mvp_flag=0)])
    assert derived(unit, {A1: l0(32000, -32000)}) == l0(-32536, 32536)


def test_the_scale_factor_stops_just_short_of_sixteen():
    """From a distance of 1 to 40, distScaleFactor is clipped to 4095."""
    units = {
        (0, 0): Inter(16, [(Vector((256, -256)), None)]),
        (16, 0): Inter(16, [(Vector(ref_idx=1), None)]),
    }
    stream = Stream().add(0, IDR).add(39, refs=[0]).add(40, refs=[39, 0], units=units)
    assert decoded_motion(stream)[40][16, 0, 16, 16] == [(1, 0, (4095, -4095)), None]


@pytest.mark.parametrize(
    ("long_term", "spatial", "temporal"),
    [((), (12, -3), (8, -2)), ((0, 6), (48, -12), (48, -12)), ((0,), (0, 0), (0, 0)), ((6,), (0, 0), (0, 0))],
    ids=["short-term", "long-term", "long to short", "short to long"],
)
def test_long_term_vectors_are_neither_scaled_nor_mixed_with_others(long_term, spatial, temporal):
    motion = l0(48, -12, 0)
    assert predictors({A1: motion}, long_term=long_term)[0] == spatial
    assert predictors({}, collocated={CENTRE: motion}, long_term=long_term)[0] == temporal


def random_block(rng, counts, merge_candidates, may_use_both):
    if rng.random() < 0.65:
        return rng.randrange(merge_candidates)
    used = rng.choice([(0,), (1,), (0, 1)][: 2 + may_use_both]) if counts[1] else (0,)
    reach = rng.choice([0, 1, 40, 40, 32767])  # small differences make equal neighbours
    mvds = [(rng.randint(-reach, reach), rng.randint(-reach, reach)) for _ in counts]
    return tuple(
        Vector(mvds[which], rng.randrange(count), rng.randrange(2)) if which in used else None
        for which, count in enumerate(counts)
    )


def random_units(rng, stream, x, y, size, counts, merge_candidates):
    """In decoding order."""
    if x >= stream.width or y >= stream.height:
        return
    if x + size > stream.width or y + size > stream.height or (size > 8 and rng.random() < size / 40):
        for down, right in itertools.product((0, size // 2), repeat=2):
            yield from random_units(rng, stream, x + right, y + down, size // 2, counts, merge_candidates)
    elif rng.random() < 0.15:
        yield (x, y), Pcm(size)
    else:
        partition = rng.choice(["2Nx2N", *list(PARTITIONS)[: 3 if size == 8 else None]])
        may_use_both = size > 8 or partition == "2Nx2N"
        blocks = [random_block(rng, counts, merge_candidates, may_use_both) for _ in PARTITIONS[partition][1]]
        yield (x, y), Inter(size, blocks, partition)


def add_random_picture(rng, stream, poc, models, long_term):
    """Two slices, each with its own type and lists."""
    model = PictureModel(stream, poc, long_term)
    before = sorted((other for other in models if other < poc and other not in long_term), reverse=True)
    after = sorted(other for other in models if other > poc and other not in long_term)
    initial = before + after + long_term, after + before + long_term
    collocated_poc = rng.choice(list(models)[-2:])
    tiles = stream.tile_ctbs()
    ctbs = list(itertools.chain(*tiles))
    cut = len(tiles[0]) if stream.tiles else rng.randrange(1, len(ctbs))
    for part in slice(cut), slice(cut, None):
        lists = [rng.choices(initial[0], k=rng.randint(low, 4)) for low in (1, 0)]
        which = rng.randrange(2) if lists[1] else 0
        index = rng.randrange(len(lists[which]))
        lists[which][index] = collocated_poc
        counts, merge_candidates = tuple(map(len, lists)), rng.choice([1, 2, 3, 4, 5, 5, 5, 5])
        units = {}
        for tile in tiles:
            model.start_region(lists, merge_candidates, models[collocated_poc], which == 0)
            for ctb in (ctb for ctb in tile if ctb in ctbs[part]):
                for place, unit in random_units(rng, stream, *ctb, stream.ctb_size, counts, merge_candidates):
                    units[place] = unit
                    if isinstance(unit, Inter):
                        model.add_unit(*place, unit)
        stream.add(
            poc,
            refs=before + after,
            long_term=[LongTerm(other) for other in long_term],
            counts=counts,
            list_entries=[[order.index(p) for p in pocs] for order, pocs in zip(initial, lists, strict=True)],
            collocated=(which, index),
            merge_candidates=merge_candidates,
            units=units,
            ctbs=part,
        )
    models[poc] = model


def random_stream(seed):
    rng = random.Random(seed)
    ctb_size, tiles = [(32, None), (16, None), (32, ([1, 2], [2, 1]))][seed % 3]
    level = min(2 + seed % 4, ctb_size.bit_length() - 1)
    stream = Stream(88, 72, ctb_size, poc_bits=12, merge_level=level, tiles=tiles).add(0, IDR)
    models, long_term = {0: PictureModel(stream, 0, [])}, []
    for poc in rng.sample(range(1, rng.choice([12, 12, 400])), 7):
        if len(long_term) < 2 and len(models) > 1 and rng.random() < 0.3:
            long_term = [*long_term, rng.choice([other for other in models if other not in long_term])]
        add_random_picture(rng, stream, poc, models, long_term)
    return stream, models


@pytest.mark.parametrize("seed", range(12))
def test_random_pictures_move_as_the_model_says(seed):
    stream, models = random_stream(seed)
    pictures = decoded_motion(stream)
    for poc, model in models.items():
        assert [(place, tuple(motion)) for place, motion in pictures[poc].items()] == [
            *model.blocks.items()
        ], poc
