"""Short-term reference picture sets (7.3.7, 7.4.8), which the SPS and the slice header share."""

from typing import Annotated

import numpy as np

from hevcl.native.intrinsics import address_of, array_at, clear_bytes, record_at, size_of
from hevcl.native.marks import entry_point, native
from hevcl.native.records import Array, Record, Records, View, address
from hevcl.syntax.bits import BitReader
from hevcl.syntax.compiled_bits import READER, Element, flag, in_range, start_reading, tracing, u, ue

# Short-term and long-term together.
MAX_REFERENCES = 16


class SHORT_TERM_SET(Record):
    """The pictures before the current one, nearest first, and then those after it. `used` has a bit for
    each.
    """

    num_negative_pics: int
    count: int
    used: int
    delta_poc: Annotated[Array[int], MAX_REFERENCES]


_MAX_DELTA_MINUS1 = 2**15 - 1


@native
def _add(r: READER, pictures: SHORT_TERM_SET, delta_poc: int, used: int) -> None:
    in_range(r, Element.NumDeltaPocs, pictures.count + 1, 0, MAX_REFERENCES)
    pictures.delta_poc[pictures.count] = delta_poc
    pictures.used |= used << pictures.count
    pictures.num_negative_pics += delta_poc < 0
    pictures.count += 1


@native
def _predicted_set(r: READER, pictures: SHORT_TERM_SET, source: SHORT_TERM_SET) -> None:
    """7.4.8: the pictures of `source`, and the picture that it belongs to, seen from deltaRps away."""
    sign = 1 - 2 * flag(r, Element.delta_rps_sign)
    delta_rps = sign * (ue(r, Element.abs_delta_rps_minus1, _MAX_DELTA_MINUS1) + 1)
    used = kept = 0
    for j in range(source.count + 1):
        used |= flag(r, Element.used_by_curr_pic_flag) << j
        kept |= (used >> j & 1 or flag(r, Element.use_delta_flag)) << j
    before = source.num_negative_pics
    for side in (-1, 1):
        for step in range(source.count + 1):
            rank = step if side > 0 else source.count - step  # of the candidate, by its order count
            j = before - 1 - rank if rank < before else source.count if rank == before else rank - 1
            delta_poc = delta_rps + (source.delta_poc[j] if j < source.count else 0)
            if delta_poc * side > 0 and kept >> j & 1:
                _add(r, pictures, delta_poc, used >> j & 1)


@native
def st_ref_pic_set(
    r: READER, pictures: SHORT_TERM_SET, earlier: View[SHORT_TERM_SET], in_slice_header: int
) -> None:
    """7.3.7. `earlier` holds the SPS's sets before this one, so its length is stRpsIdx."""
    clear_bytes(address_of(pictures), size_of(SHORT_TERM_SET))
    if len(earlier) and flag(r, Element.inter_ref_pic_set_prediction_flag):
        delta_idx_minus1 = ue(r, Element.delta_idx_minus1, len(earlier) - 1) if in_slice_header else 0
        _predicted_set(r, pictures, earlier[len(earlier) - 1 - delta_idx_minus1])
        return
    num_negative_pics = ue(r, Element.num_negative_pics, MAX_REFERENCES)
    num_positive_pics = ue(r, Element.num_positive_pics, MAX_REFERENCES - num_negative_pics)
    delta_poc = 0
    for _ in range(num_negative_pics):
        delta_poc -= ue(r, Element.delta_poc_s0_minus1, _MAX_DELTA_MINUS1) + 1
        _add(r, pictures, delta_poc, flag(r, Element.used_by_curr_pic_s0_flag))
    delta_poc = 0
    for _ in range(num_positive_pics):
        delta_poc += ue(r, Element.delta_poc_s1_minus1, _MAX_DELTA_MINUS1) + 1
        _add(r, pictures, delta_poc, flag(r, Element.used_by_curr_pic_s1_flag))


@entry_point()
def _read_sets(reader: int, position: int, sets: int, count: int) -> None:
    r = record_at(reader, READER)
    start_reading(r, r.address, r.size)
    u(r, position - r.position)
    for index in range(count):
        st_ref_pic_set(
            r, array_at(sets, count, SHORT_TERM_SET)[index], array_at(sets, index, SHORT_TERM_SET), 0
        )


def sets_of_sps(reader: BitReader, count: int) -> Records:
    """The reader goes on behind them."""
    sets, start = np.zeros(count, SHORT_TERM_SET), reader.position
    if count:
        with tracing(reader.nal, reader.fields) as compiled:
            _read_sets(address(compiled), start, sets.ctypes.data, count)
        reader.skip(compiled.position - start)
    return sets
