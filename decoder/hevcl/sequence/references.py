"""Picture order counts (8.3.1), reference picture sets (8.3.2) and reference lists (8.3.4)."""

from hevcl.errors import BitstreamError
from hevcl.native.intrinsics import copy_record, count_ones
from hevcl.native.jit import native
from hevcl.native.records import Record
from hevcl.plan.records import CONCEALMENT_SLOT
from hevcl.sequence.state import MISSING, PICTURE_LIST
from hevcl.syntax.ref_pic_set import MAX_REFERENCES
from hevcl.syntax.slice_header import NO_MSB


@native
def picture_order_count(poc_lsb: int, modulus: int, previous_poc: int) -> int:
    """`previous_poc` is that of prevTid0Pic."""
    step = (poc_lsb - previous_poc) & (modulus - 1)
    return previous_poc + (step - modulus if step > modulus >> 1 else step)


@native
def place_of(pictures: Record, poc: int, mask: int) -> int:
    """Of the first picture whose order count has these bits, or the list's length."""
    place = 0
    while place < pictures.count and (pictures.pocs[place] ^ poc) & mask:
        place += 1
    return place


@native
def put(pictures: Record, number: int, poc: int) -> None:
    """It takes the place of a picture with the same order count."""
    place = place_of(pictures, poc, -1)
    pictures.numbers[place], pictures.pocs[place] = number, poc
    pictures.count = max(pictures.count, place + 1)


@native
def _keep(s: Record, poc: int, is_used: int) -> None:
    picture, place = s.picture, place_of(s.references, poc, -1)
    number = s.references.numbers[place] if place < s.references.count else MISSING
    if place < s.references.count:
        put(s.kept, number, poc)
    else:
        if place_of(s.missing_before, poc, -1) == s.missing_before.count:
            # A recovery point that seems to be this picture's may be that of the lost one.
            s.after_gap = picture.number + 1 - picture.starts_sequence
        if s.missing.count < MAX_REFERENCES:
            put(s.missing, MISSING, poc)
    if is_used:
        picture.slot_numbers[picture.slot_count], picture.slot_poc[picture.slot_count] = number, poc
        picture.slot_count += 1


@native
def check_reference_count(r: Record, wanted: Record) -> None:
    r.value, r.high = count_ones(wanted.short_term.used) + count_ones(wanted.long_term_used), CONCEALMENT_SLOT
    if r.value > r.high:
        raise BitstreamError("a picture refers to {value} others, more than {high}")


@native
def apply_reference_set(s: Record, wanted: Record, modulus: int) -> None:
    """Give the picture its slots, and drop the references that it does not name."""
    picture, short_term = s.picture, wanted.short_term
    copy_record(s.missing_before, s.missing, PICTURE_LIST)
    s.missing.count = 0
    s.kept.count, picture.slot_count = 0, count_ones(short_term.used)
    for i in range(wanted.long_term_count):
        poc, cycle = wanted.poc_lsb_lt[i], wanted.delta_poc_msb_cycle_lt[i]
        if cycle != NO_MSB:
            poc += (picture.poc & -modulus) - cycle * modulus
        else:
            place = place_of(s.references, poc, modulus - 1)
            poc = s.references.pocs[place] if place < s.references.count else poc
        picture.long_term_slots |= (wanted.long_term_used >> i & 1) << picture.slot_count
        _keep(s, poc, wanted.long_term_used >> i & 1)
    total, picture.slot_count = picture.slot_count, 0
    for i in range(short_term.count):
        _keep(s, picture.poc + short_term.delta_poc[i], short_term.used >> i & 1)
    s.set_sizes[0] = count_ones(short_term.used & (1 << short_term.num_negative_pics) - 1)
    s.set_sizes[1] = picture.slot_count - s.set_sizes[0]
    picture.slot_count, picture.kept_count = total, s.kept.count
    for i in range(s.kept.count):
        picture.kept[i] = s.kept.numbers[i]
    picture.after_gap = s.after_gap
    copy_record(s.references, s.kept, PICTURE_LIST)


@native
def reference_lists(s: Record, header: Record, segment: Record) -> None:
    """RefPicList0 and RefPicList1 as slots. The second starts with the pictures that come after."""
    before, after = s.set_sizes[0], s.set_sizes[1]
    for which in range(2):
        segment.reference_count[which] = header.num_ref_idx_active[which]
        for ref_idx in range(header.num_ref_idx_active[which]):
            slot = header.list_entry[which, ref_idx] + 0
            if which and slot < before + after:
                slot += before if slot < after else -after
            segment.slots[which, ref_idx] = slot
