"""Short-term reference picture sets (7.3.7, 7.4.8), which the SPS and the slice header share."""

from collections.abc import Sequence
from typing import NamedTuple

from hevcl.syntax.bits import BitReader, check_range

# Short-term and long-term together.
MAX_REFERENCES = 16

_MAX_DELTA_MINUS1 = 2**15 - 1


class ShortTermSet(NamedTuple):
    """(delta_poc, used by the current picture) on each side of the current picture, nearest first."""

    before: tuple[tuple[int, int], ...] = ()
    after: tuple[tuple[int, int], ...] = ()


def st_ref_pic_set(reader: BitReader, earlier: Sequence[ShortTermSet], in_slice_header: bool) -> ShortTermSet:
    """7.3.7. `earlier` holds the SPS's sets before this one, so its length is stRpsIdx."""
    if earlier and reader.flag():  # inter_ref_pic_set_prediction_flag
        delta_idx_minus1 = reader.ue("delta_idx_minus1", len(earlier) - 1) if in_slice_header else 0
        return _predicted_set(reader, earlier[-1 - delta_idx_minus1])

    ue, flag = reader.ue, reader.flag
    num_negative_pics = ue("num_negative_pics", MAX_REFERENCES)
    num_positive_pics = ue("num_positive_pics", MAX_REFERENCES - num_negative_pics)
    before, after = [], []
    delta_poc = 0
    for _ in range(num_negative_pics):
        delta_poc -= ue("delta_poc_s0_minus1", _MAX_DELTA_MINUS1) + 1
        before.append((delta_poc, flag()))
    delta_poc = 0
    for _ in range(num_positive_pics):
        delta_poc += ue("delta_poc_s1_minus1", _MAX_DELTA_MINUS1) + 1
        after.append((delta_poc, flag()))
    return ShortTermSet(tuple(before), tuple(after))


def _predicted_set(reader: BitReader, source: ShortTermSet) -> ShortTermSet:
    """7.4.8: the pictures of `source`, and the picture that it belongs to, seen from deltaRps away."""
    delta_rps_sign = reader.flag()
    delta_rps = (1 - 2 * delta_rps_sign) * (reader.ue("abs_delta_rps_minus1", _MAX_DELTA_MINUS1) + 1)
    kept = []
    for delta_poc, _ in (*source.before, *source.after, (0, 0)):
        used_by_curr_pic_flag = reader.flag()
        if used_by_curr_pic_flag or reader.flag():  # use_delta_flag
            kept.append((delta_poc + delta_rps, used_by_curr_pic_flag))
    # The standard's loops visit the candidates in order of distance, which is what sorting does.
    kept.sort()
    before = tuple([entry for entry in reversed(kept) if entry[0] < 0])
    after = tuple([entry for entry in kept if entry[0] > 0])
    check_range("NumDeltaPocs", len(before) + len(after), 0, MAX_REFERENCES)
    return ShortTermSet(before, after)
