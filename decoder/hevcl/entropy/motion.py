"""Motion vectors from merge indices and differences (8.5.3.2), for one prediction block."""

import numpy as np

from hevcl.entropy.inter_syntax import pack_mv
from hevcl.entropy.motion_vectors import (
    NO_MV,
    covers,
    distance,
    is_long_term,
    mv_x,
    mv_y,
    scaled,
    temporal_mv,
)
from hevcl.entropy.state import DIAGONAL_MASK, JOB, PARSER
from hevcl.native.intrinsics import address_of, copy_bytes, size_of
from hevcl.native.marks import inlined, native
from hevcl.native.records import View
from hevcl.plan.records import (
    MERGED,
    MVP_L0,
    NOT_FROM_ABOVE,
    NOT_FROM_LEFT,
    PREDICTION_BLOCK,
    SLICE,
    SLICE_B,
)

Motion = tuple[int, int, int, int]  # mvL0, mvL1, refIdxL0, refIdxL1; an unused list has 0 and -1
Place = tuple[int, int, int, int]  # x, y, width, height

A1, B1, B0, A0, B2 = range(5)  # in the order of the merge list
_FRACTIONS = 0x30003
# Table 8-7: l0CandIdx and l1CandIdx.
_COMBINED = np.array([[0, 1, 0, 2, 1, 2, 0, 3, 1, 3, 2, 3], [1, 0, 2, 0, 2, 1, 3, 0, 3, 1, 3, 2]], np.int8)


@inlined
def _neighbour_position(place: Place, name: int) -> tuple[int, int]:
    x, y, width, height = place
    if name == A1 or name == A0:
        return x - 1, y + height - (name == A1)
    return x - 1 if name == B2 else x + width - (name == B1), y - 1


@inlined
def _neighbour(s: PARSER, blocks: View[PREDICTION_BLOCK], place: Place, name: int) -> int:
    """6.4.2. `blocks` ends before the current block. Returns an index, or -1.

    A stale entry on the diagonal names a block that is elsewhere, or in another slice or tile.
    """
    x, y = _neighbour_position(place, name)
    index = s.block_diagonals[((x >> 2) - (y >> 2)) & DIAGONAL_MASK] + 0
    return index if s.region_start <= index < len(blocks) and covers(blocks[index], x, y) else -1


@inlined
def _motion_of(block: PREDICTION_BLOCK) -> Motion:
    return block.mv[0] + 0, block.mv[1] + 0, block.ref_idx[0] + 0, block.ref_idx[1] + 0


@inlined
def _slot(s: PARSER, which: int, ref_idx: int) -> int:
    return s.slice.slots[which & 1, ref_idx & 15] + 0


@inlined
def _share_order_count(job: JOB, slot: int, other: int) -> bool:
    """The standard takes this for the same picture, though two of other layers have it too."""
    return distance(job, slot) == distance(job, other)


@inlined
def _same_motion(a: PREDICTION_BLOCK, b: PREDICTION_BLOCK) -> bool:
    vectors = (a.mv[0] ^ b.mv[0]) | (a.mv[1] ^ b.mv[1])
    return vectors | (a.ref_idx[0] ^ b.ref_idx[0]) | (a.ref_idx[1] ^ b.ref_idx[1]) == 0


@inlined
def _keep_candidate(s: PARSER, count: int, motion: Motion) -> None:
    kept = s.merge_candidates[count]
    kept[0], kept[1], kept[2], kept[3] = motion


@native
def _late_merge_candidate(s: PARSER, job: JOB, place: Place, count: int, wanted: int) -> Motion:
    """The temporal, combined (8.5.3.2.4) and zero (8.5.3.2.5) candidates."""
    x, y, width, height = place
    is_b = s.slice.type == SLICE_B
    mv0 = temporal_mv(s, job, x, y, width, height, 0, _slot(s, 0, 0))
    mv1 = temporal_mv(s, job, x, y, width, height, 1, _slot(s, 1, 0)) if is_b else NO_MV
    if mv0 != NO_MV or mv1 != NO_MV:
        motion = (mv0 * (mv0 != NO_MV), mv1 * (mv1 != NO_MV), -int(mv0 == NO_MV), -int(mv1 == NO_MV))
        if count == wanted:
            return motion
        _keep_candidate(s, count, motion)
        count += 1
    for pair in range(count * (count - 1) if is_b else 0):
        first, second = s.merge_candidates[_COMBINED[0, pair]], s.merge_candidates[_COMBINED[1, pair]]
        if first[2] >= 0 and second[3] >= 0:
            is_same = _share_order_count(job, _slot(s, 0, first[2]), _slot(s, 1, second[3]))
            if not is_same or first[0] != second[1]:
                if count == wanted:
                    return first[0], second[1], first[2], second[3]
                count += 1
    counts = s.slice.reference_count
    ref_idx = wanted - count if wanted - count < (min(counts[0], counts[1]) if is_b else counts[0]) else 0
    return 0, 0, ref_idx, ref_idx if is_b else -1


@inlined
def _merge(
    s: PARSER, job: JOB, blocks: View[PREDICTION_BLOCK], block: PREDICTION_BLOCK, place: Place, shared: bool
) -> Motion:
    """8.5.3.2.2 and 8.5.3.2.3. The list is built only as far as the chosen candidate."""
    level, wanted = s.coding.merge_level_log2, block.merge_idx + 0
    count, left, above = 0, -1, -1
    for name in (A1, B1, B0, A0, B2):
        if shared:
            index = s.shared_neighbours[name]
        elif block.flags & (NOT_FROM_LEFT * (name == A1) | NOT_FROM_ABOVE * (name == B1)):
            continue
        else:
            index = _neighbour(s, blocks, place, name)
        x, y = _neighbour_position(place, name)
        if index < 0 or ((x ^ place[0]) | (y ^ place[1])) >> level == 0 or (name == B2 and count == 4):
            continue
        candidate = blocks[index]
        left = index if name == A1 else left
        above = index if name == B1 else above
        if left >= 0 and name != A1 and name != B0 and _same_motion(candidate, blocks[left]):
            continue
        if above >= 0 and (name == B0 or name == B2) and _same_motion(candidate, blocks[above]):
            continue
        if count == wanted:
            return _motion_of(candidate)
        _keep_candidate(s, count, _motion_of(candidate))
        count += 1
    return _late_merge_candidate(s, job, place, count, wanted)


@native
def _unscaled_mv(job: JOB, blocks: View[PREDICTION_BLOCK], index: int, which: int, slot: int) -> int:
    if index >= 0:
        for source in (which & 1, ~which & 1):
            other = blocks[index].slot[source] + 0
            if other >= 0 and _share_order_count(job, other, slot):
                return blocks[index].mv[source] + 0
    return NO_MV


@native
def _scaled_mv(job: JOB, blocks: View[PREDICTION_BLOCK], index: int, which: int, slot: int) -> int:
    if index >= 0:
        for source in (which & 1, ~which & 1):
            other, mv = blocks[index].slot[source] + 0, blocks[index].mv[source] + 0
            if other >= 0 and is_long_term(job, other) == is_long_term(job, slot):
                return (
                    mv if is_long_term(job, slot) else scaled(mv, distance(job, other), distance(job, slot))
                )
    return NO_MV


@native
def _predictor(
    s: PARSER, job: JOB, blocks: View[PREDICTION_BLOCK], place: Place, which: int, slot: int, wanted: int
) -> int:
    """8.5.3.2.6 and 8.5.3.2.7."""
    lefts = _neighbour(s, blocks, place, A0), _neighbour(s, blocks, place, A1)
    first = second = NO_MV
    for index in lefts:
        first = _unscaled_mv(job, blocks, index, which, slot) if first == NO_MV else first
    for index in lefts:
        first = _scaled_mv(job, blocks, index, which, slot) if first == NO_MV else first
    if first != NO_MV and wanted == 0:
        return first
    aboves = (
        _neighbour(s, blocks, place, B0),
        _neighbour(s, blocks, place, B1),
        _neighbour(s, blocks, place, B2),
    )
    for index in aboves:
        second = _unscaled_mv(job, blocks, index, which, slot) if second == NO_MV else second
    if max(lefts) < 0:  # isScaledFlag is 0
        first, second = second, NO_MV
        for index in aboves:
            second = _scaled_mv(job, blocks, index, which, slot) if second == NO_MV else second
    if first == NO_MV or first == second:
        first, second = second, NO_MV
    if first != NO_MV:
        if wanted == 0:
            return first
        if second != NO_MV:
            return second
    elif wanted:
        return 0
    mv = temporal_mv(s, job, place[0], place[1], place[2], place[3], which, slot)
    return 0 if mv == NO_MV else mv


@inlined
def _is_whole(s: PARSER, slot: int) -> bool:
    """Whether vectors into this slot are in whole samples."""
    return s.slice.integer_vectors != 0 or slot == s.slice.own_slot


@native
def _apply_screen_rules(s: PARSER, block: PREDICTION_BLOCK) -> None:
    """8.5.3.2.1 and 8.5.3.2.2."""
    for which in range(2):
        if _is_whole(s, block.slot[which] + 0):
            block.mv[which] &= ~_FRACTIONS
    is_small = block.width == 8 and block.height == 8 and block.slot[0] | block.slot[1] >= 0
    are_fractional = block.mv[0] & _FRACTIONS != 0 and block.mv[1] & _FRACTIONS != 0
    are_same = block.slot[0] == block.slot[1] and block.mv[0] == block.mv[1]
    if s.coding.limits_bi_prediction and is_small and are_fractional and not are_same:
        block.mv[1], block.ref_idx[1], block.slot[1] = 0, -1, -1


@inlined
def _add_predictors(
    s: PARSER, job: JOB, blocks: View[PREDICTION_BLOCK], block: PREDICTION_BLOCK, place: Place
) -> None:
    for which in range(2):
        if block.ref_idx[which] >= 0:
            slot = _slot(s, which, block.ref_idx[which] + 0)
            mv = _predictor(s, job, blocks, place, which, slot, int(block.flags & (MVP_L0 << which) != 0))
            difference, shift = block.mv[which] + 0, 2 * _is_whole(s, slot)
            block.mv[which] = pack_mv(
                mv_x(mv) + (mv_x(difference) << shift), mv_y(mv) + (mv_y(difference) << shift)
            )
            block.slot[which] = slot


@inlined
def derive_block(s: PARSER, job: JOB, blocks: View[PREDICTION_BLOCK], block: PREDICTION_BLOCK) -> None:
    place = (block.x + 0, block.y + 0, block.width + 0, block.height + 0)
    shared = s.coding.merge_level_log2 > 2 and block.cu_log2 == 3  # singleMCLFlag
    merge_place = (place[0] & -8, place[1] & -8, 8, 8) if shared else place
    if shared and (place[0] | place[1]) & 4 == 0:
        # Look now: the first partition is about to overwrite these diagonals.
        for name in range(5):
            s.shared_neighbours[name] = _neighbour(s, blocks, merge_place, name)
    if block.flags & MERGED:
        mv0, mv1, ref0, ref1 = _merge(s, job, blocks, block, merge_place, shared)
        if block.width + block.height == 12 and ref0 >= 0:
            mv1, ref1 = 0, -1
        block.mv[0], block.mv[1], block.ref_idx[0], block.ref_idx[1] = mv0, mv1, ref0, ref1
        block.slot[0] = _slot(s, 0, ref0) | (ref0 >> 8)
        block.slot[1] = _slot(s, 1, ref1) | (ref1 >> 8)
    else:
        _add_predictors(s, job, blocks, block, place)
    if s.coding.header.screen_content:
        _apply_screen_rules(s, block)


@native
def enter_slice(s: PARSER, job: JOB, segment: SLICE) -> None:
    copy_bytes(address_of(s.slice), address_of(segment), size_of(SLICE))
    s.no_backward_prediction = 1
    for which in range(2):
        for ref_idx in range(s.slice.reference_count[which]):
            s.no_backward_prediction &= distance(job, _slot(s, which, ref_idx)) >= 0
