"""The sequencer's loop over NAL units. It returns to Python only for what is rare."""

from hevcl.container.units import FOLLOWS_LOSS, UNIT
from hevcl.errors import BitstreamError
from hevcl.native.intrinsics import (
    address_of,
    array_at,
    bytes_differ,
    copy_record,
    field_address,
    move_bytes,
    record_at,
    size_of,
)
from hevcl.native.marks import entry_point, native
from hevcl.native.records import BYTE
from hevcl.plan.records import WEIGHTS
from hevcl.sequence.output_order import empty_buffer
from hevcl.sequence.pictures import add_segment, begin_picture, end_picture, end_sequences, is_left_out
from hevcl.sequence.state import MISSING, SEGMENT, SEQUENCER, STORE, UNDECIDED, layers_of
from hevcl.syntax import nal
from hevcl.syntax.active_sets import ACTIVE_SETS
from hevcl.syntax.compiled_bits import READER, start_reading, u
from hevcl.syntax.sei import (
    ALTERNATIVE_TRANSFER,
    DECODED_PICTURE_HASH,
    DISPLAY_ORIENTATION,
    LONGEST_PICTURE_HASH,
    PIC_TIMING,
    RECOVERY_POINT,
)
from hevcl.syntax.slice_header import slice_segment_header
from hevcl.syntax.slice_records import REFERENCE_SET, SLICE_HEADER

READ, END_PICTURE, END_STREAM = range(3)
# Why `run` returns. After BEGUN the unit is behind `next_unit`; otherwise it is still to be read.
EXHAUSTED, FULL, FOR_PYTHON, BEGUN = range(4)


@native
def _repeats(s: SEQUENCER, unit: UNIT, start: int, size: int) -> bool:
    """Whether the unit is these bytes of the latest picture."""
    return unit.size == size and not bytes_differ(
        unit.address, s.data.address + s.picture.first_byte + start, size
    )


@native
def _is_next_idr(s: SEQUENCER, h: SLICE_HEADER, unit: UNIT) -> bool:
    """IDR pictures share one order count, so if a first segment is lost only an overlap parts them."""
    if h.nal_unit_type != nal.IDR_W_RADL and h.nal_unit_type != nal.IDR_N_LP:
        return False
    segments = array_at(s.segments.address, s.segments.count, SEGMENT)
    for index in range(s.picture.first_segment, len(segments)):
        other = segments[index]
        if other.slice.segment_address == h.slice_segment_address and other.colour_plane == h.colour_plane_id:
            last = segments[len(segments) - 1].slice
            return not _repeats(s, unit, last.data_start + 0, last.data_end - last.data_start)
    return False


@native
def _is_same_picture(s: SEQUENCER, h: SLICE_HEADER, unit: UNIT) -> bool:
    """Tells pictures apart even when a picture's first segment is lost."""
    first = s.first
    if not s.is_open or first.sets != h.sets or first.nal_unit_type != h.nal_unit_type:
        return False
    return first.slice_pic_order_cnt_lsb == h.slice_pic_order_cnt_lsb and not _is_next_idr(s, h, unit)


@native
def _slice_segment(s: SEQUENCER, unit: UNIT, kind: int, place: int) -> bool:
    """Returns whether it begins a picture."""
    is_first = unit.size > 2 and array_at(unit.address, unit.size, BYTE)[2] > 127
    if is_first:
        if kind < nal.BLA_W_LP and _repeats(s, unit, 0, s.first_unit_size):
            raise BitstreamError("a slice is repeated")
        end_picture(s)
    if is_left_out(s, place, kind):
        s.skipped_leading += is_first and place == s.layer_count - 1
        return False
    h = s.header
    slice_segment_header(s.reader, unit, h, s.previous, field_address(layers_of(s)[place], "active"))
    begins = not _is_same_picture(s, h, unit)
    if begins:
        end_picture(s)
        begin_picture(s, h, unit, place)
    copy_record(s.previous, h, SLICE_HEADER)
    if bytes_differ(address_of(h.references), address_of(s.first.references), size_of(REFERENCE_SET)):
        raise BitstreamError("the slices of a picture differ in their reference picture set")
    add_segment(s, h, unit)
    return begins


@native
def _matters_to_python(s: SEQUENCER) -> bool:
    """Of the picture that has just begun."""
    sps, s.sps = s.sps, record_at(s.picture.sets, ACTIVE_SETS).sps
    is_irap = s.first.nal_unit_type >= nal.BLA_W_LP
    wanted = s.wants_next_picture | s.wants_sequence_starts & s.picture.starts_sequence
    return wanted | s.wants_irap_pictures & is_irap != 0 or sps != s.sps


@native
def _extended_byte(r: READER) -> int:
    total, byte = 0, 0xFF
    while byte == 0xFF and r.next + 2 <= r.size:
        byte = u(r, 8)
        total += byte
    return total


@native
def _skip_bytes(r: READER, count: int) -> None:
    while count and r.next + 2 <= r.size:
        u(r, 8)
        count -= 1


@native
def _has_news(s: SEQUENCER, unit: UNIT) -> bool:
    """Whether a prefix SEI NAL unit (7.3.5) has a recovery point, or says how pictures are shown."""
    r = s.reader
    start_reading(r, unit.address, unit.size)
    while r.next + 2 <= r.size:
        kind = _extended_byte(r)
        if kind == PIC_TIMING and s.reads_pic_timing:
            return True
        if kind == DISPLAY_ORIENTATION or kind == ALTERNATIVE_TRANSFER or kind == RECOVERY_POINT:
            return True
        _skip_bytes(r, _extended_byte(r))
    return False


@native
def _keep_picture_hash(s: SEQUENCER, unit: UNIT) -> None:
    """From a suffix SEI NAL unit. Damage that calls for it may show only long after."""
    r, picture = s.reader, s.picture
    start_reading(r, unit.address, unit.size)
    while r.next + 2 <= r.size and not picture.hash_size:
        kind = _extended_byte(r)
        size = _extended_byte(r)
        wanted = min(size, LONGEST_PICTURE_HASH) if kind == DECODED_PICTURE_HASH else 0
        while picture.hash_size < wanted and r.next + 2 <= r.size:
            picture.hash[picture.hash_size] = u(r, 8)
            picture.hash_size += 1
        _skip_bytes(r, size - wanted)


@native
def _is_for_python(s: SEQUENCER, unit: UNIT, kind: int) -> bool:
    if kind == nal.PREFIX_SEI_NUT:
        return s.next_number == 0 or _has_news(s, unit)
    if kind == nal.VPS_NUT:
        return s.next_number == 0 or s.reads_every_vps != 0
    return kind == nal.SPS_NUT or kind == nal.PPS_NUT or (kind == nal.DOLBY_VISION_RPU and s.next_number == 1)


@native
def _drop_before(store: STORE, first: int, size: int) -> int:
    store.count -= first
    move_bytes(store.address, store.address + first * size, store.count * size if first else 0)
    return 0


@native
def _read_units(s: SEQUENCER) -> int:
    picture = s.picture
    if not s.pictures.count:  # all are handed over. The latest stays, for the next unit may repeat it
        picture.first_segment = _drop_before(s.segments, picture.first_segment, size_of(SEGMENT))
        picture.first_weights = _drop_before(s.weights, picture.first_weights, size_of(WEIGHTS))
        picture.first_byte = _drop_before(s.data, picture.first_byte, 1)
    while s.next_unit < s.unit_count:
        if s.pictures.count >= s.most_pictures:
            return FULL
        unit = array_at(s.units, s.unit_count, UNIT)[s.next_unit]
        head = array_at(unit.address, unit.size, BYTE)
        kind, layer_id, begins = head[0] + 0 >> 1, (head[0] & 1) << 5 | head[1] + 0 >> 3, False
        place, is_slice = s.places[layer_id] + 0, kind <= nal.RASL_R or nal.BLA_W_LP <= kind <= nal.CRA_NUT
        if is_slice and not layer_id and unit.size > 2 and head[2] > 127:
            s.base_offset = unit.offset
            if place == MISSING:
                end_picture(s)
        s.follows_edit |= unit.follows_edit
        if unit.loss & FOLLOWS_LOSS:
            s.after_loss = s.next_number
        if place == MISSING and (layer_id or is_slice):  # the base layer's other units serve all
            pass
        elif is_slice:
            is_full = s.segments.count == s.segments.capacity or s.weights.count == s.weights.capacity
            if is_full or s.data.count + unit.size > s.data.capacity:
                return FULL
            begins = _slice_segment(s, unit, kind, place)
        elif nal.AUD_NUT <= kind <= nal.EOB_NUT:
            end_picture(s)
            if kind != nal.AUD_NUT:
                end_sequences(s, max(place, 0))
            s.first_unit_size = 0
        elif kind == nal.SUFFIX_SEI_NUT and s.is_open and place == s.place:
            _keep_picture_hash(s, unit)
        elif kind > 63:
            raise BitstreamError("forbidden_zero_bit is 1")
        elif _is_for_python(s, unit, kind):
            return FOR_PYTHON
        s.next_unit += 1
        if begins and _matters_to_python(s):
            return BEGUN
    return EXHAUSTED


@entry_point(releases_gil=False)  # a call is shorter than passing the GIL there and back
def run(sequencer: int, action: int) -> int:
    s = record_at(sequencer, SEQUENCER)
    if action == READ:
        return _read_units(s)
    s.picture.may_be_cut = action == END_STREAM
    end_picture(s)
    if action == END_STREAM:
        empty_buffer(s, 0)
        end_sequences(s, 0)
        s.has_pictures, s.first_unit_size, s.start = 0, 0, UNDECIDED
    return EXHAUSTED
