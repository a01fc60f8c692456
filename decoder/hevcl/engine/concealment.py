"""Which pictures are damaged, and which picture stands in for what is lost."""

from hevcl.engine.pools import parse_of
from hevcl.engine.records import GREY, PICTURE, STREAM
from hevcl.native.intrinsics import copy_record, record_at
from hevcl.native.marks import native
from hevcl.plan.records import CONCEALMENT_SLOT, HEADER, REFERENCE_SLOTS, SLICE_I
from hevcl.sequence.faults import FAULT, MISSING_DATA, MISSING_REFERENCE, STRAY_COPY
from hevcl.sequence.state import MISSING, note_damage


@native
def _nearest(picture: PICTURE, poc: int) -> int:
    """A good picture if there is one, as close to `poc` as can be."""
    chosen, least = GREY, 0
    for slot in range(REFERENCE_SLOTS):
        if picture.sources[slot]:
            other = record_at(picture.sources[slot], PICTURE).coded
            rank = (1 << 62) * (other.fault.kind != 0) + abs(other.poc - poc)
            if chosen == GREY or rank < least:
                chosen, least = picture.sources[slot], rank
    return chosen


@native
def _lacks_a_stand_in(picture: PICTURE) -> bool:
    """Whether a pass that has left pictures out may lack one that concealment would choose.

    The index sees to the references of inter pictures.
    """
    coded, lacks = picture.coded, False
    for slot in range(coded.slot_count if coded.slice_type == SLICE_I else 0):
        lacks |= not picture.sources[slot]
    return lacks or (coded.number > 0 and not picture.sources[CONCEALMENT_SLOT])


@native
def _later_damaged(chosen: int, other: int) -> int:
    """Of two pictures, the one whose damage is the more recent. 0 stands for none."""
    if not other or not record_at(other, PICTURE).coded.fault.kind:
        return chosen
    if chosen and record_at(chosen, PICTURE).coded.sound_from > record_at(other, PICTURE).coded.sound_from:
        return chosen
    return other


@native
def assess(stream: STREAM, picture: PICTURE) -> None:
    """Set the fault of a parsed picture, and what its prediction reads. Call in decoding order."""
    coded, fault, used = picture.coded, picture.coded.fault, 0
    for plane in range(stream.planes):
        parse = parse_of(picture, plane)
        header = record_at(parse.job.plan, HEADER)
        used |= header.used_slots
        if parse.fault.kind:
            coded.sound_from = coded.number + 1
            if not fault.kind:
                copy_record(fault, parse.fault, FAULT)
        if header.concealed_ctbs:
            note_damage(coded, MISSING_DATA, header.concealed_ctbs + 0, coded.offset, coded.number + 1)
        if header.stray_copies:
            note_damage(coded, STRAY_COPY, header.stray_copies + 0, coded.offset, coded.number + 1)

    giver = _later_damaged(
        0, 0 if coded.collocated_slot == MISSING else picture.sources[coded.collocated_slot]
    )
    for slot in range(coded.slot_count):
        source = picture.sources[slot]
        if used >> slot & 1:
            picture.reads[slot] = source or _nearest(picture, coded.slot_poc[slot])
            giver = _later_damaged(giver, source)
            if not source:
                sound_from = coded.after_gap if coded.slot_numbers[slot] == MISSING else coded.number + 1
                note_damage(coded, MISSING_REFERENCE, coded.slot_poc[slot], coded.offset, sound_from)
    if used >> CONCEALMENT_SLOT:
        picture.reads[CONCEALMENT_SLOT] = _nearest(picture, coded.poc)
    for slot in range(REFERENCE_SLOTS):
        source = picture.sources[slot] if slot == coded.collocated_slot else picture.reads[slot]
        picture.source_numbers[slot] = record_at(source, PICTURE).coded.number if source > 0 else MISSING
    if giver:
        inherited = record_at(giver, PICTURE).coded
        if not fault.kind:
            copy_record(fault, inherited.fault, FAULT)
        coded.sound_from = max(coded.sound_from, inherited.sound_from)

    if picture.opens_pass:
        stream.has_doubts = 0
    stream.has_doubts |= fault.kind != 0 and _lacks_a_stand_in(picture)
    picture.is_doubtful, picture.is_assessed = stream.has_doubts, 1
