"""Where a picture begins and ends (7.4.2.4.4, 8.1.3), and its slice segments."""

from hevcl.container.units import IS_DAMAGED, UNIT
from hevcl.errors import BitstreamError, UnsupportedError
from hevcl.limits import MAX_NAL_BYTES, MAX_SLICE_SEGMENTS
from hevcl.native.intrinsics import (
    address_of,
    array_at,
    clear_bytes,
    copy_bytes,
    copy_record,
    record_at,
    size_of,
)
from hevcl.native.marks import entry_point, native
from hevcl.native.records import INT64
from hevcl.plan.records import SLICE, SLICE_I, WEIGHTS
from hevcl.sequence.faults import AFTER_LOSS, FAULT, MISSING_COLLOCATED, NO_FAULT, SPOILED
from hevcl.sequence.order_counts import note_anchor, order_count
from hevcl.sequence.output_order import add_for_output, empty_buffer, make_room
from hevcl.sequence.references import (
    apply_reference_set,
    check_reference_count,
    put,
    reference_lists,
)
from hevcl.sequence.state import (
    CODED_PICTURE,
    MISSING,
    PICTURE_LIST,
    REMEMBERED_POCS,
    SEGMENT,
    SEQUENCER,
    SKIPS_TO_INTRA,
    UNDECIDED,
    layers_of,
    note_damage,
)
from hevcl.syntax import nal
from hevcl.syntax.active_sets import ACTIVE_SETS
from hevcl.syntax.slice_records import SLICE_HEADER

_TOO_MANY_SEGMENTS = f"a picture has more than the limit of {MAX_SLICE_SEGMENTS} slice segments"
_TOO_LARGE = f"a coded picture is larger than the limit of {MAX_NAL_BYTES >> 20} MiB"


class UndecidedStart(Exception):
    """The stream opens with a predicted picture. Set `start`, and read the unit again."""


@native
def _exact_from(recovery_points: PICTURE_LIST, poc: int) -> int:
    """The latest recovery point (D.3.8) that has made pictures exact by this order count."""
    number = MISSING
    for place in range(recovery_points.count):
        if recovery_points.pocs[place] <= poc:
            number = recovery_points.numbers[place]
    return number


@native
def _refers_to_before(picture: CODED_PICTURE, number: int) -> bool:
    found = False
    for slot in range(picture.slot_count):
        found |= MISSING < picture.slot_numbers[slot] < number
    return found


@native
def _pass_on_doubt(s: SEQUENCER) -> None:
    picture = s.picture
    if picture.slice_type != SLICE_I and _refers_to_before(picture, s.after_doubt):
        picture.sound_from = max(picture.sound_from, s.after_doubt)
        if picture.fault.kind == NO_FAULT:
            copy_record(picture.fault, s.doubt, FAULT)


@native
def end_picture(s: SEQUENCER) -> None:
    """No more segments follow for the current picture."""
    s.previous.sets = 0
    if s.is_open:
        s.is_open = 0
        _pass_on_doubt(s)
        s.picture.exact_from = _exact_from(layers_of(s)[s.place].recovery_points, s.picture.poc)
        pictures = array_at(s.pictures.address, s.pictures.capacity, CODED_PICTURE)
        copy_record(pictures[s.pictures.count], s.picture, CODED_PICTURE)
        s.pictures.count += 1
        if s.first.pic_output_flag and s.place == s.layer_count - 1:
            add_for_output(s, record_at(s.picture.sets, ACTIVE_SETS))


@native
def _goes_back(s: SEQUENCER, poc: int) -> bool:
    """Whether a picture that was decoded before would be output after this one."""
    goes_back = poc <= layers_of(s)[s.place].progress.previous_poc
    for place in range(s.waiting.count if s.place == s.layer_count - 1 else 0):
        goes_back |= poc <= s.waiting.pocs[place]
    return goes_back


@native
def _seen_place(s: SEQUENCER, poc: int) -> int:
    return (poc * s.layer_count + s.place) & (REMEMBERED_POCS - 1)


@native
def _follows_lost_start(s: SEQUENCER, poc: int, is_irap: bool) -> bool:
    """Only a lost IDR picture or a splice lets an order count come twice, or an IRAP picture's go back."""
    known = s.lost_starts
    if not known.address:
        place = _seen_place(s, poc)
        is_seen = s.seen_pocs[place] == poc and s.seen_after[place] > layers_of(s)[s.place].first_number
        return is_seen or (is_irap and (s.picture.follows_edit != 0 or _goes_back(s, poc)))
    numbers = array_at(known.address, known.capacity, INT64)
    while known.count < len(numbers) and numbers[known.count] < s.next_number:
        known.count += 1
    return known.count < len(numbers) and numbers[known.count] == s.next_number


@native
def end_sequences(s: SEQUENCER, first_place: int) -> None:
    """End the coded video sequences of this layer and those above it, which then wait for a random-access
    picture.
    """
    for place in range(first_place, s.layer_count):
        layers_of(s)[place].progress.opens_sequence = 1


@native
def is_left_out(s: SEQUENCER, place: int, kind: int) -> bool:
    """Whether a picture refers to what came before the start of its layer, or of one below it (F.8.1.3)."""
    layers, own = layers_of(s), layers_of(s)[place].progress
    lacks_references = own.skips_rasl != 0 and kind >> 1 == nal.RASL_N >> 1
    for lower in range(place if own.opens_sequence else 0):
        is_reference = layers[lower].dependents >> place & 1 != 0
        lacks_references |= is_reference and (
            kind < nal.BLA_W_LP or layers[lower].progress.opens_sequence != 0
        )
    return lacks_references


@native
def _order_picture(s: SEQUENCER, h: SLICE_HEADER, sets: ACTIVE_SETS) -> None:
    picture, kind, layer = s.picture, h.nal_unit_type, layers_of(s)[s.place]
    is_irap, is_idr = kind >= nal.BLA_W_LP, kind == nal.IDR_W_RADL or kind == nal.IDR_N_LP
    is_shown = s.place == s.layer_count - 1
    picture.starts_sequence = layer.progress.opens_sequence != 0 or (is_irap and kind != nal.CRA_NUT)
    if is_irap:
        # An IDR picture has no RASL pictures. Any that follow belong to a lost CRA picture.
        layer.progress.skips_rasl = picture.starts_sequence != 0 and not is_idr
    if picture.starts_sequence and not (
        sets.layer.id or s.is_resuming or (is_idr and not h.cross_layer_bla_flag)
    ):
        end_sequences(s, 1)  # NoClrasOutputFlag
    picture.poc = order_count(s, h, sets)
    if not (picture.starts_sequence or h.poc_reset_idc):
        picture.follows_lost_start = _follows_lost_start(s, picture.poc, is_irap)
    if picture.starts_sequence or picture.follows_lost_start:
        discards = (
            picture.starts_sequence & is_irap & (h.no_output_of_prior_pics_flag | (kind == nal.CRA_NUT))
        )
        if is_shown:
            empty_buffer(s, discards)
        layer.references.count = layer.missing.count = layer.recovery_points.count = 0
        layer.first_number = picture.number
    apply_reference_set(s, sets, h.references, kind)
    if is_shown:
        make_room(s, sets, layer.references)
    put(layer.references, picture.number, picture.poc)
    place = _seen_place(s, picture.poc)
    s.seen_pocs[place], s.seen_after[place] = picture.poc, picture.number + 1
    note_anchor(s, h, sets)
    layer.sets, layer.number, layer.poc, layer.access_unit = (
        h.sets,
        picture.number,
        picture.poc,
        s.access_unit,
    )
    layer.progress.opens_sequence = s.is_resuming = 0
    if sets.infers_scaling_lists:  # from a PPS that may be another by the next picture
        layer.active[sets.pps_pic_parameter_set_id] = 0


@entry_point(SEQUENCER, SLICE_HEADER, UNIT)
def begin_picture(s: SEQUENCER, h: SLICE_HEADER, unit: UNIT, place: int) -> None:
    is_predicted = h.slice_type != SLICE_I and h.nal_unit_type < nal.BLA_W_LP
    if layers_of(s)[place].progress.opens_sequence and is_predicted and not s.has_pictures:
        if s.start == UNDECIDED:
            raise UndecidedStart
        if s.start == SKIPS_TO_INTRA:
            raise BitstreamError("the stream starts within a group of pictures")
    check_reference_count(s.reader, record_at(h.sets, ACTIVE_SETS), h.references)
    picture, opens_access_unit = s.picture, place <= s.place
    follows_edit, s.follows_edit = s.follows_edit | picture.follows_edit * (not opens_access_unit), 0
    if opens_access_unit and s.base_offset == picture.base_offset:  # its base picture is lost
        s.base_offset = unit.offset
    s.access_unit, s.place = s.access_unit + opens_access_unit, place
    clear_bytes(address_of(picture), size_of(CODED_PICTURE))
    picture.number, picture.sets, picture.slice_type = s.next_number, h.sets, h.slice_type
    picture.offset, picture.packet = unit.offset, unit.packet
    picture.seconds, picture.duration = unit.seconds, unit.duration
    picture.is_shown = h.pic_output_flag & ~unit.is_hidden & (place == s.layer_count - 1)
    picture.first_segment, picture.first_weights = s.segments.count, s.weights.count
    picture.first_byte, picture.collocated_slot = s.data.count, MISSING
    picture.follows_edit, picture.follows_another = follows_edit, s.has_pictures
    picture.is_key, picture.base_offset = h.nal_unit_type >= nal.BLA_W_LP, s.base_offset
    _order_picture(s, h, record_at(h.sets, ACTIVE_SETS))
    copy_record(picture.fault, s.suspicion, FAULT)
    picture.sound_from = picture.number + 1 if picture.fault.kind else 0
    copy_record(s.first, h, SLICE_HEADER)
    s.suspicion.kind, s.is_hidden, s.first_unit_size = NO_FAULT, unit.is_hidden, unit.size
    s.has_pictures = s.is_open = 1
    s.next_number += 1


@native
def _describe_slice(h: SLICE_HEADER, to: SLICE) -> None:
    to.header_bytes, to.dependent = h.data_offset, h.dependent_slice_segment_flag
    to.escaped_header_bytes, to.entry_points = h.escaped_data_offset, h.num_entry_point_offsets
    to.entry_bits, to.first_entry_bit = h.offset_bits, h.first_offset_bit
    to.segment_address, to.slice_address = h.slice_segment_address, h.slice_address
    to.type, to.qp = h.slice_type, h.slice_qp
    to.sao_luma, to.sao_chroma = h.slice_sao_luma_flag, h.slice_sao_chroma_flag
    to.mvd_l1_zero, to.cabac_init = h.mvd_l1_zero_flag, h.cabac_init_flag
    to.max_merge_candidates = h.max_num_merge_cand
    to.temporal_mvp, to.collocated_from_l0 = h.slice_temporal_mvp_enabled_flag, h.collocated_from_l0_flag
    to.cb_qp_offset, to.cr_qp_offset = h.slice_cb_qp_offset, h.slice_cr_qp_offset
    to.cu_chroma_qp_offset_enabled = h.cu_chroma_qp_offset_enabled_flag
    to.integer_vectors = h.use_integer_mv_flag
    for plane in range(3):
        to.act_qp_offset[plane] = h.slice_act_qp_offset[plane]
    to.deblocking_disabled = h.slice_deblocking_filter_disabled_flag
    to.beta_offset, to.tc_offset = 2 * h.slice_beta_offset_div2, 2 * h.slice_tc_offset_div2
    to.filter_across_slices = h.slice_loop_filter_across_slices_enabled_flag


@native
def _note_collocated(picture: CODED_PICTURE, slot: int, offset: int) -> None:
    """All slices must name the same picture."""
    number, known = picture.slot_numbers[slot], picture.collocated_slot
    if number == MISSING or (known != MISSING and picture.slot_numbers[known] != number):
        sound_from = picture.after_gap if number == MISSING else picture.number + 1
        note_damage(picture, MISSING_COLLOCATED, picture.slot_poc[slot], offset, sound_from)
    elif known == MISSING:
        picture.collocated_slot = slot


@native
def _note_losses(s: SEQUENCER, h: SLICE_HEADER, unit: UNIT) -> None:
    """Order counts can run on across a loss, so that a picture from before it is taken for a lost one."""
    picture = s.picture
    if unit.loss & IS_DAMAGED or s.after_loss > picture.number:
        note_damage(picture, SPOILED, 0, unit.offset, picture.number + 1)
    if h.slice_type != SLICE_I and _refers_to_before(picture, s.after_loss):
        note_damage(picture, AFTER_LOSS, 0, unit.offset, s.after_loss)


@native
def add_segment(s: SEQUENCER, h: SLICE_HEADER, unit: UNIT) -> None:
    """The stores have room for it."""
    picture = s.picture
    if picture.segment_count == MAX_SLICE_SEGMENTS:
        raise UnsupportedError(_TOO_MANY_SEGMENTS)
    if picture.nbytes + unit.size > MAX_NAL_BYTES:
        raise UnsupportedError(_TOO_LARGE)
    segment = array_at(s.segments.address, s.segments.capacity, SEGMENT)[s.segments.count]
    clear_bytes(address_of(segment), size_of(SEGMENT))
    segment.offset, segment.colour_plane = unit.offset, h.colour_plane_id
    segment.slice.data_start, segment.slice.data_end = picture.nbytes, picture.nbytes + unit.size
    _describe_slice(h, segment.slice)
    reference_lists(s, h, segment.slice)
    if h.has_weights:
        copy_record(
            array_at(s.weights.address, s.weights.capacity, WEIGHTS)[s.weights.count], h.weights, WEIGHTS
        )
        s.weights.count += 1
        segment.slice.weights = picture.weights_count = picture.weights_count + 1
    _note_losses(s, h, unit)
    if h.slice_temporal_mvp_enabled_flag and h.slice_type != SLICE_I:
        slot = segment.slice.slots[1 - h.collocated_from_l0_flag, h.collocated_ref_idx] + 0
        if slot == segment.slice.own_slot:
            segment.slice.temporal_mvp = 0
        else:
            _note_collocated(picture, slot, unit.offset)
    copy_bytes(s.data.address + s.data.count, unit.address, unit.size)
    s.segments.count, s.data.count = s.segments.count + 1, s.data.count + unit.size
    picture.segment_count, picture.nbytes = picture.segment_count + 1, picture.nbytes + unit.size
    picture.slice_type = min(picture.slice_type, h.slice_type)
