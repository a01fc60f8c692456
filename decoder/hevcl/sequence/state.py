"""The records of a sequencer, and the coded picture that it gives."""

from hevcl.limits import MAX_LAYERS
from hevcl.native.intrinsics import array_at
from hevcl.native.marks import inlined
from hevcl.native.records import Record, Records, record, words
from hevcl.plan.records import REFERENCE_SLOTS, SLICE
from hevcl.sequence.faults import FAULT
from hevcl.syntax.compiled_bits import READER
from hevcl.syntax.ref_pic_set import MAX_REFERENCES
from hevcl.syntax.sei import LONGEST_PICTURE_HASH
from hevcl.syntax.slice_header import PPS_IDS, SLICE_HEADER

MISSING = -1  # in place of a picture's number
MOST_PICTURES = 32  # that are handed over at once
REMEMBERED_POCS = 4096
MOST_KEPT = MAX_LAYERS * (MAX_REFERENCES + 1)
LAYER_IDS = 64
# SEQUENCER.start, for a stream that opens with a predicted picture
UNDECIDED, SKIPS_TO_INTRA, DECODES_AT_ONCE = range(3)

# `slice` has its data's place within the picture's.
SEGMENT = record(slice=SLICE, **words("offset colour_plane"))

# A picture names others by their numbers, which count in decoding order.
CODED_PICTURE = record(
    **words("number poc slice_type offset"),  # the most general of its slices
    base_offset="i8",  # of the base layer's picture in its access unit
    packet="i8",  # see UNIT
    seconds="f8",
    duration="f8",
    is_shown="i8",
    is_key="i8",  # an IRAP picture
    starts_sequence="i8",  # nothing before it matters to it
    follows_lost_start="i8",
    follows_edit="i8",
    follows_another="i8",  # in the same stream: concealment may copy from that one
    may_be_cut="i8",  # the stream ends with it
    sets="i8",  # the address of its ACTIVE_SETS
    **words("first_segment segment_count first_weights weights_count first_byte nbytes"),
    **words("collocated_slot slot_count long_term_slots"),
    slot_numbers=("i8", REFERENCE_SLOTS),
    slot_poc=("i8", REFERENCE_SLOTS),
    kept_count="i8",
    kept=("i4", MOST_KEPT),  # all that this picture or a later one may refer to
    fault=FAULT,  # the first damage that its headers show
    # Decoding that starts at picture `sound_from` or later meets none of the damage that reaches this one.
    # A recovery point says that this one is exact if decoding starts at picture `exact_from`, or MISSING.
    **words("sound_from exact_from"),
    after_gap="i8",  # what `sound_from` becomes at least, if it uses a missing reference
    hash_size="i8",
    hash=("u1", LONGEST_PICTURE_HASH),  # the payload of its decoded picture hash SEI message
)

# Pictures in the order in which they came.
PICTURE_LIST = record(count="i8", **dict.fromkeys(("numbers", "pocs", "latency"), ("i8", MAX_REFERENCES + 2)))
STORE = record(**words("address count capacity"))

# Of one layer: all that decoding from a random-access point must take over from the pictures before it.
LAYER_PROGRESS = record(
    **words("opens_sequence skips_rasl previous_poc reset_period")
)  # the last is 0 or id + 1
LAYER = record(
    active=("i8", PPS_IDS),
    dependents="i8",  # a bit for each layer that is predicted from it, by its place
    recovery_points=PICTURE_LIST,  # the picture that has each, and the first order count that it makes exact
    progress=LAYER_PROGRESS,
    **words("sets number poc access_unit"),  # of its latest picture
    first_number="i8",  # of its sequence
    references=PICTURE_LIST,
    missing=PICTURE_LIST,  # that the latest reference picture set names
    after_gap="i8",  # the first picture that is surely past all missing references
)

SEQUENCER = record(
    # Set by Python
    **words("units unit_count next_unit most_pictures"),
    **words("layers layer_count"),  # those that are decoded, of which the last is shown
    places=("i1", LAYER_IDS),  # among them, by nuh_layer_id; else MISSING
    is_resuming="i8",  # the next picture has been through its layer's progress already
    **words(
        "wants_next_picture wants_sequence_starts wants_irap_pictures reads_pic_timing reads_every_vps start"
    ),
    is_live="i8",  # a missing picture may be the end of a long outage, of which no container tells
    suspicion=FAULT,  # the next picture may be read with an older parameter set in a damaged one's place
    lost_starts=STORE,  # if an earlier pass has found them: the numbers, rising, and how many are past
    # What it gives. `due` is in output order, with ~number for a picture that will never be shown.
    **dict.fromkeys(("pictures", "segments", "weights", "data", "due"), STORE),
    **words("next_number skipped_leading"),  # RASL pictures, which the standard says to drop
    # The latest picture
    picture=CODED_PICTURE,
    **words("is_open is_hidden first_unit_size sps"),
    **words("place access_unit base_offset"),  # the first is that of its layer
    initial_lists=("i1", (2, REFERENCE_SLOTS)),  # RefPicListTemp0 and 1 as slots, before they repeat
    first=SLICE_HEADER,
    # The latest slice segment
    reader=READER,
    header=SLICE_HEADER,
    previous=SLICE_HEADER,
    # The sequence
    has_pictures="i8",
    kept=PICTURE_LIST,
    missing_before=PICTURE_LIST,
    follows_edit="i8",  # of the picture to come
    after_loss="i8",  # the first picture after the container's latest loss
    # The latest loss that headers or times show. It may have taken an IDR picture with it.
    doubt=FAULT,
    after_doubt="i8",  # the first picture past it
    waiting=PICTURE_LIST,  # for output, with ~number for those that an edit list hides
    seen_pocs=("i8", REMEMBERED_POCS),
    seen_after=("i8", REMEMBERED_POCS),  # one more than the number of the picture that had it
)


@inlined
def layers_of(s: Record) -> Records:
    return array_at(s.layers, s.layer_count, LAYER)
