"""Reference picture sets (8.3.2, G.8.1.3) and reference lists (8.3.4, F.8.3.4)."""

from hevcl.errors import BitstreamError
from hevcl.native.intrinsics import copy_record, count_ones
from hevcl.native.marks import native
from hevcl.plan.records import CONCEALMENT_SLOT, SLICE
from hevcl.sequence.faults import MISSING_REFERENCE
from hevcl.sequence.state import CODED_PICTURE, LAYER, MISSING, PICTURE_LIST, SEQUENCER, layers_of
from hevcl.syntax import nal
from hevcl.syntax.active_sets import ACTIVE_SETS
from hevcl.syntax.compiled_bits import READER
from hevcl.syntax.ref_pic_set import MAX_REFERENCES
from hevcl.syntax.slice_header import used_count
from hevcl.syntax.slice_records import NO_MSB, REFERENCE_SET, SLICE_HEADER


@native
def place_of(pictures: PICTURE_LIST, poc: int, mask: int) -> int:
    """The place of the first picture whose order count has these bits, or the list's length."""
    place = 0
    while place < pictures.count and (pictures.pocs[place] ^ poc) & mask:
        place += 1
    return place


@native
def put(pictures: PICTURE_LIST, number: int, poc: int) -> None:
    """Add a picture to a list. It takes the place of a picture with the same order count."""
    place = place_of(pictures, poc, -1)
    pictures.numbers[place], pictures.pocs[place] = number, poc
    pictures.count = max(pictures.count, place + 1)


@native
def _add_slot(picture: CODED_PICTURE, number: int, poc: int) -> None:
    picture.slot_numbers[picture.slot_count], picture.slot_poc[picture.slot_count] = number, poc
    picture.slot_count += 1


@native
def _keep(s: SEQUENCER, layer: LAYER, poc: int, is_used: int, kind: int) -> None:
    picture, place = s.picture, place_of(layer.references, poc, -1)
    number = layer.references.numbers[place] if place < layer.references.count else MISSING
    if place < layer.references.count:
        put(s.kept, number, poc)
    else:
        if place_of(s.missing_before, poc, -1) == s.missing_before.count:
            # A recovery point that seems to be this picture's may be that of the lost one.
            layer.after_gap = picture.number + 1 - picture.starts_sequence
            # After an outage, the pictures that seem to be there may be of the sequence before.
            if s.is_live and is_used and kind < nal.BLA_W_LP:
                s.doubt.kind, s.doubt.value, s.doubt.offset = MISSING_REFERENCE, poc, picture.offset
                s.after_doubt = picture.number
        if layer.missing.count < MAX_REFERENCES:
            put(layer.missing, MISSING, poc)
    if is_used:
        _add_slot(picture, number, poc)


@native
def check_reference_count(r: READER, sets: ACTIVE_SETS, wanted: REFERENCE_SET) -> None:
    r.value, r.high = used_count(wanted), CONCEALMENT_SLOT - sets.pps_curr_pic_ref_enabled_flag
    if r.value > r.high:
        raise BitstreamError("a picture refers to {value} others, more than {high}")


@native
def _add_inter_layer_slots(s: SEQUENCER, sets: ACTIVE_SETS, chosen: int) -> None:
    """They count as long-term. Order counts tell a picture of this access unit from one before a loss."""
    picture = s.picture
    for at in range(sets.layer.reference_count):
        if chosen >> at & 1:
            other = layers_of(s)[s.places[sets.layer.references[at]]]
            is_here = other.access_unit == s.access_unit and (other.poc ^ picture.poc) & 15 == 0
            picture.long_term_slots |= 1 << picture.slot_count
            _add_slot(picture, other.number if is_here else MISSING, picture.poc)
            if not is_here:
                layers_of(s)[s.place].after_gap = picture.number + 1


@native
def _order_lists(s: SEQUENCER, before: int, after: int, long_term: int, first_set: int) -> None:
    """Slots hold StCurrBefore, StCurrAfter, LtCurr, the two inter-layer sets, and then the picture itself."""
    ends = (
        0,
        before,
        before + after,
        before + after + long_term,
        before + after + long_term + first_set,
        s.picture.slot_count + 0,
    )
    for which in range(2):
        place = 0
        for part in (1, 4, 0, 2, 3) if which else (0, 3, 1, 2, 4):
            for slot in range(ends[part], ends[part + 1]):
                s.initial_lists[which, place] = slot
                place += 1
        s.initial_lists[which, place] = place


@native
def apply_reference_set(s: SEQUENCER, sets: ACTIVE_SETS, wanted: REFERENCE_SET, kind: int) -> None:
    """Give the picture its slots, and drop the references of its layer that it does not name."""
    picture, short_term, modulus = s.picture, wanted.short_term, 1 << sets.log2_max_poc_lsb
    layers, layer = layers_of(s), layers_of(s)[s.place]
    copy_record(s.missing_before, layer.missing, PICTURE_LIST)
    layer.missing.count = 0
    s.kept.count, picture.slot_count = 0, count_ones(short_term.used)
    for i in range(wanted.long_term_count):
        poc, cycle = wanted.poc_lsb_lt[i], wanted.delta_poc_msb_cycle_lt[i]
        if cycle != NO_MSB:
            poc += (picture.poc & -modulus) - cycle * modulus
        else:
            place = place_of(layer.references, poc, modulus - 1)
            poc = layer.references.pocs[place] if place < layer.references.count else poc
        picture.long_term_slots |= (wanted.long_term_used >> i & 1) << picture.slot_count
        _keep(s, layer, poc, wanted.long_term_used >> i & 1, kind)
    picture.slot_count = 0
    for i in range(short_term.count):
        _keep(s, layer, picture.poc + short_term.delta_poc[i], short_term.used >> i & 1, kind)
    before = count_ones(short_term.used & (1 << short_term.num_negative_pics) - 1)
    after, long_term = picture.slot_count - before, count_ones(wanted.long_term_used)
    picture.slot_count += long_term
    first_set = wanted.inter_layer & ~sets.layer.second_set
    _add_inter_layer_slots(s, sets, first_set)
    _add_inter_layer_slots(s, sets, wanted.inter_layer & sets.layer.second_set)
    _order_lists(s, before, after, long_term, count_ones(first_set))
    picture.slot_poc[picture.slot_count] = picture.poc
    picture.long_term_slots |= 1 << picture.slot_count
    picture.after_gap = layer.after_gap
    copy_record(layer.references, s.kept, PICTURE_LIST)
    for place in range(len(layers)):
        for i in range(layers[place].references.count):
            picture.kept[picture.kept_count] = layers[place].references.numbers[i]
            picture.kept_count += 1


@native
def reference_lists(s: SEQUENCER, header: SLICE_HEADER, segment: SLICE) -> None:
    """RefPicList0 and RefPicList1 as slots."""
    segment.own_slot = s.picture.slot_count
    for which in range(2):
        segment.reference_count[which] = header.num_ref_idx_active[which]
        for ref_idx in range(header.num_ref_idx_active[which]):
            segment.slots[which, ref_idx] = s.initial_lists[which, header.list_entry[which, ref_idx]]
