"""The records of a sequencer, and the coded picture that it gives."""

from typing import Annotated

from hevcl.limits import MAX_LAYERS
from hevcl.native.intrinsics import array_at
from hevcl.native.marks import inlined, native
from hevcl.native.records import I8, I32, U8, Array, Record, View
from hevcl.plan.records import REFERENCE_SLOTS, SLICE
from hevcl.sequence.faults import FAULT, NO_FAULT
from hevcl.syntax.compiled_bits import READER
from hevcl.syntax.ref_pic_set import MAX_REFERENCES
from hevcl.syntax.sei import LONGEST_PICTURE_HASH
from hevcl.syntax.slice_header import PPS_IDS
from hevcl.syntax.slice_records import SLICE_HEADER

MISSING = -1  # in place of a picture's number
MOST_PICTURES = 32  # that are handed over at once
REMEMBERED_POCS = 4096
MOST_KEPT = MAX_LAYERS * (MAX_REFERENCES + 1)
LAYER_IDS = 64
# SEQUENCER.start, for a stream that opens with a predicted picture
UNDECIDED, SKIPS_TO_INTRA, DECODES_AT_ONCE = range(3)


class SEGMENT(Record):
    """A slice segment of a coded picture. `slice` has its data's place within the picture's."""

    slice: SLICE
    offset: int
    colour_plane: int


class CODED_PICTURE(Record):
    """A picture names others by their numbers, which count in decoding order."""

    number: int
    poc: int
    slice_type: int  # the most general of its slices
    offset: int
    base_offset: int  # of the base layer's picture in its access unit
    packet: int  # see UNIT
    seconds: float
    duration: float
    is_shown: int
    is_key: int  # an IRAP picture
    starts_sequence: int  # nothing before it matters to it
    follows_lost_start: int
    follows_edit: int
    follows_another: int  # in the same stream: concealment may copy from that one
    may_be_cut: int  # the stream ends with it
    sets: int  # the address of its ACTIVE_SETS
    first_segment: int
    segment_count: int
    first_weights: int
    weights_count: int
    first_byte: int
    nbytes: int
    collocated_slot: int
    slot_count: int
    long_term_slots: int
    slot_numbers: Annotated[Array[int], REFERENCE_SLOTS]
    slot_poc: Annotated[Array[int], REFERENCE_SLOTS]
    kept_count: int
    kept: Annotated[Array[I32], MOST_KEPT]  # all that this picture or a later one may refer to
    fault: FAULT  # the first damage that its headers show
    # Decoding that starts at picture `sound_from` or later meets none of the damage that reaches this one.
    # A recovery point says that this one is exact if decoding starts at picture `exact_from`, or MISSING.
    sound_from: int
    exact_from: int
    after_gap: int  # what `sound_from` becomes at least, if it uses a missing reference
    hash_size: int
    hash: Annotated[Array[U8], LONGEST_PICTURE_HASH]  # the payload of its decoded picture hash SEI message


class PICTURE_LIST(Record):
    """Pictures in the order in which they came."""

    count: int
    numbers: Annotated[Array[int], MAX_REFERENCES + 2]
    pocs: Annotated[Array[int], MAX_REFERENCES + 2]
    latency: Annotated[Array[int], MAX_REFERENCES + 2]


class STORE(Record):
    address: int
    count: int
    capacity: int


class LAYER_PROGRESS(Record):
    """What a layer that starts at a random-access point must take over from the pictures before it."""

    opens_sequence: int
    skips_rasl: int
    previous_poc: int
    reset_period: int  # 0, or its id + 1


class LAYER(Record):
    active: Annotated[Array[int], PPS_IDS]
    dependents: int  # a bit for each layer that is predicted from it, by its place
    recovery_points: PICTURE_LIST  # the picture that has each, and the first order count that it makes exact
    progress: LAYER_PROGRESS
    # Of its latest picture
    sets: int
    number: int
    poc: int
    access_unit: int
    first_number: int  # of its sequence
    references: PICTURE_LIST
    missing: PICTURE_LIST  # that the latest reference picture set names
    after_gap: int  # the first picture that is surely past all missing references


class SEQUENCER(Record):
    # Set by Python
    units: int
    unit_count: int
    next_unit: int
    most_pictures: int
    layers: int  # those that are decoded, of which the last is shown
    layer_count: int
    places: Annotated[Array[I8], LAYER_IDS]  # among them, by nuh_layer_id; else MISSING
    is_resuming: int  # the next picture has been through its layer's progress already
    wants_next_picture: int
    wants_sequence_starts: int
    wants_irap_pictures: int
    reads_pic_timing: int
    reads_every_vps: int
    start: int
    is_live: int  # a missing picture may be the end of a long outage, of which no container tells
    suspicion: FAULT  # the next picture may be read with an older parameter set in a damaged one's place
    lost_starts: STORE  # if an earlier pass has found them: the numbers, rising, and how many are past
    # What it gives. `due` is in output order, with ~number for a picture that will never be shown.
    pictures: STORE
    segments: STORE
    weights: STORE
    data: STORE
    due: STORE
    next_number: int
    skipped_leading: int  # RASL pictures, which the standard says to drop
    # The latest picture
    picture: CODED_PICTURE
    is_open: int
    is_hidden: int
    first_unit_size: int
    sps: int
    place: int  # of its layer
    access_unit: int
    base_offset: int
    initial_lists: Annotated[
        Array[I8], 2, REFERENCE_SLOTS
    ]  # RefPicListTemp0 and 1 as slots, before they repeat
    first: SLICE_HEADER
    # The latest slice segment
    reader: READER
    header: SLICE_HEADER
    previous: SLICE_HEADER
    # The sequence
    has_pictures: int
    kept: PICTURE_LIST
    missing_before: PICTURE_LIST
    follows_edit: int  # of the picture to come
    after_loss: int  # the first picture after the container's latest loss
    # The latest loss that headers or times show. It may have taken an IDR picture with it.
    doubt: FAULT
    after_doubt: int  # the first picture past it
    waiting: PICTURE_LIST  # for output, with ~number for those that an edit list hides
    seen_pocs: Annotated[Array[int], REMEMBERED_POCS]
    seen_after: Annotated[Array[int], REMEMBERED_POCS]  # one more than the number of the picture that had it


@inlined
def layers_of(s: SEQUENCER) -> View[LAYER]:
    return array_at(s.layers, s.layer_count, LAYER)


@native
def note_damage(picture: CODED_PICTURE, kind: int, value: int, offset: int, sound_from: int) -> None:
    """Only a picture's first fault is named."""
    fault, picture.sound_from = picture.fault, max(picture.sound_from, sound_from)
    if fault.kind == NO_FAULT:
        fault.kind, fault.value, fault.offset = kind, value, offset
