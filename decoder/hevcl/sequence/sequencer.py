"""NAL units to pictures, in decoding order and in output order. No slice data is read here."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hevcl.container.annexb import Unit
from hevcl.entropy.inputs import Segment
from hevcl.errors import BitstreamError, UnsupportedError
from hevcl.limits import MAX_NAL_BYTES, MAX_SLICE_SEGMENTS
from hevcl.plan.records import SLICE_I
from hevcl.sequence.display import NO_HINTS, DisplayHints, next_hints
from hevcl.sequence.output_order import OutputOrder
from hevcl.sequence.picture import Picture
from hevcl.sequence.references import apply_reference_set, picture_order_count, reference_lists
from hevcl.syntax import nal
from hevcl.syntax.pps import Pps, parse_pps
from hevcl.syntax.slice_header import SliceHeader, parse_slice_header
from hevcl.syntax.sps import Sps, parse_sps

_KEPT_SEI_UNITS = 16
_REMEMBERED_POCS = 4096
_IDR_TYPES = nal.IDR_W_RADL, nal.IDR_N_LP


class Checkpoint(NamedTuple):
    """All that a sequencer needs to go on from the first slice of an IRAP picture."""

    number: int
    poc: int
    starts_sequence: bool
    sps_by_id: dict[int, Sps]
    pps_by_id: dict[int, Pps]
    hints: DisplayHints
    fault: BitstreamError | None


@dataclass
class Opening:
    """What describes a stream: the headers of its first picture."""

    sps: Sps
    hints: DisplayHints
    prefix_sei: Sequence[bytes]
    has_dolby_vision: bool = False


class Sequencer:
    """Push units in. Take pictures from `coded` and `due`, and damage outside any picture from `faults`."""

    def __init__(self) -> None:
        self.coded: deque[Picture] = deque()
        self.faults: list[BitstreamError] = []
        self.sps_by_id: dict[int, Sps] = {}
        self.pps_by_id: dict[int, Pps] = {}
        self.pictures = 0  # the next picture's number
        self.skipped_leading = 0  # RASL pictures, which the standard says to drop
        self.current: Picture | None = None
        self.opening: Opening | None = None
        self.on_opening: Callable[[Opening], None] | None = None
        self.lost_starts: set[int] | None = None  # if set, collects the pictures that follow a lost IDR
        self._known_lost_starts: set[int] | None = None
        self._hints = NO_HINTS
        self._resumed_hints: DisplayHints | None = None
        self._order = OutputOrder()
        self.due = self._order.due
        self._references: dict[int, Picture] = {}
        self._previous: Picture | None = None
        self._header: SliceHeader | None = None
        self._first_unit = b""
        self._idr_places: set[tuple[int, int]] = set()
        self._set_sizes = (0, 0, 0)
        self._previous_poc = 0
        self._seen_pocs: dict[int, None] = {}
        self._opens_sequence = True
        self._skips_rasl = False
        self._prefix_sei: list[bytes] = []
        self._suspicion: BitstreamError | None = None
        self._refusal: UnsupportedError | None = None

    def push(self, unit: Unit) -> None:
        data = unit.data
        kind = data[0] >> 1
        if data[0] & 1 or data[1] >> 3:  # a higher layer
            return
        try:
            if kind <= nal.RASL_R or nal.BLA_W_LP <= kind <= nal.CRA_NUT:
                self._slice_segment(unit, kind)
            elif kind == nal.SPS_NUT or kind == nal.PPS_NUT:
                self._parameter_set(unit, kind)
            elif kind == nal.PREFIX_SEI_NUT:
                self._prefix_sei = [*self._prefix_sei[-_KEPT_SEI_UNITS:], data]
            elif kind == nal.SUFFIX_SEI_NUT and self.current:
                self.current.suffix_sei = [*self.current.suffix_sei[:_KEPT_SEI_UNITS], data]
            elif nal.AUD_NUT <= kind <= nal.EOB_NUT:
                self.end_picture()
                self._opens_sequence |= kind != nal.AUD_NUT
                self._first_unit = b""
            elif kind == nal.DOLBY_VISION_RPU and self.opening and self.pictures == 1:
                self.opening.has_dolby_vision = True
            elif kind > 63:
                raise BitstreamError("forbidden_zero_bit is 1")
        except BitstreamError as error:
            self.faults.append(BitstreamError(error.cause, unit.offset))
        except UnsupportedError as error:
            if self.current and self.current.number == 0 and kind < nal.VPS_NUT:
                self.current, self.pictures = None, 0  # the first picture is past a limit
            if not self.pictures:
                raise
            # In mid-stream this may be damage, so wait for parameter sets that can be decoded.
            (self.sps_by_id if kind == nal.SPS_NUT else self.pps_by_id).clear()
            self.faults.append(BitstreamError(str(error), unit.offset))
            self._refusal = error

    def foresee(self, head: bytes) -> None:
        """End the current picture if these first bytes of the next unit show that `push` will."""
        if len(head) < 2 or head[0] & 1 or head[1] >> 3:
            return
        kind = head[0] >> 1
        is_slice = kind <= nal.RASL_R or nal.BLA_W_LP <= kind <= nal.CRA_NUT
        may_repeat = kind < nal.BLA_W_LP and self._first_unit.startswith(head)
        if nal.AUD_NUT <= kind <= nal.EOB_NUT or (is_slice and head[2:] >= b"\x80" and not may_repeat):
            self.end_picture()

    def checkpoint(self, earlier: Checkpoint | None) -> Checkpoint:
        """Call right after the picture's first slice. Shares what has not changed since `earlier`."""
        picture, sets = self.current, (self.sps_by_id, self.pps_by_id)
        assert picture
        if earlier and sets == (earlier.sps_by_id, earlier.pps_by_id):
            sets = earlier.sps_by_id, earlier.pps_by_id
        else:
            sets = dict(self.sps_by_id), dict(self.pps_by_id)
        return Checkpoint(
            picture.number, picture.poc, picture.starts_sequence, *sets, picture.hints, picture.fault
        )

    def resume(self, checkpoint: Checkpoint, lost_starts: set[int]) -> None:
        """Make a new sequencer give the same pictures as the one that made `checkpoint` and `lost_starts`.

        Only references to earlier pictures are missing, and `due` means nothing.
        """
        self.pictures, self._previous_poc = checkpoint.number, checkpoint.poc
        self.sps_by_id, self.pps_by_id = dict(checkpoint.sps_by_id), dict(checkpoint.pps_by_id)
        self._opens_sequence, self._suspicion = checkpoint.starts_sequence, checkpoint.fault
        self._resumed_hints, self._known_lost_starts = checkpoint.hints, lost_starts

    def end_picture(self) -> None:
        """No more segments follow for the current picture."""
        picture, self.current, self._header = self.current, None, None
        if picture:
            self.coded.append(picture)
            self._order.add(picture)

    def end_stream(self) -> None:
        """Make all pictures due. Raises if the stream's last part was refused."""
        if self.current:
            self.current.may_be_cut = True
        self.end_picture()
        self._order.flush()
        self._references, self._previous, self._opens_sequence = {}, None, True
        self._first_unit = b""
        refusal, self._refusal = self._refusal, None
        if refusal:
            raise refusal

    def _parameter_set(self, unit: Unit, kind: int) -> None:
        try:
            if kind == nal.SPS_NUT:
                sps = parse_sps(unit.data)
                self.sps_by_id[sps.sps_seq_parameter_set_id] = sps
            else:
                pps = parse_pps(unit.data)
                self.pps_by_id[pps.pps_pic_parameter_set_id] = pps
        except BitstreamError as error:
            # The next picture may be read with an older set in this one's place.
            self._suspicion = BitstreamError(f"a parameter set is damaged: {error.cause}", unit.offset)
            raise

    def _slice_segment(self, unit: Unit, kind: int) -> None:
        data = unit.data
        is_first = len(data) > 2 and data[2] > 127
        if is_first:
            if kind < nal.BLA_W_LP and data == self._first_unit:
                raise BitstreamError("a slice is repeated")
            self.end_picture()
        if self._skips_rasl and kind >> 1 == nal.RASL_N >> 1:
            self.skipped_leading += is_first
            return
        header = self._header = parse_slice_header(data, self.pps_by_id, self.sps_by_id, self._header)
        picture = self.current
        if picture is None or not _same_picture(picture.header, header) or self._is_next_idr(header, data):
            self.end_picture()
            picture = self.current = self._begin_picture(header, unit)
            self._header, self._first_unit, self._idr_places = header, data, set()
        elif header.short_term != picture.header.short_term or header.long_term != picture.header.long_term:
            raise BitstreamError("the slices of a picture differ in their reference picture set")

        if len(picture.segments) == MAX_SLICE_SEGMENTS:
            raise UnsupportedError(
                f"a picture has more than the limit of {MAX_SLICE_SEGMENTS} slice segments"
            )
        if picture.coded_bytes + len(data) > MAX_NAL_BYTES:
            raise UnsupportedError(f"a coded picture is larger than the limit of {MAX_NAL_BYTES >> 20} MiB")
        slots = reference_lists(self._set_sizes, header.num_ref_idx_active, header.list_entries)
        if header.slice_temporal_mvp_enabled_flag and header.slice_type != SLICE_I:
            slot = slots[header.collocated_ref_idx + (0 if header.collocated_from_l0_flag else 16)]
            other = picture.slots[slot]
            if other is None or picture.collocated not in (None, other):
                cause = f"the collocated picture, POC {picture.references.slot_pocs[slot]}, is missing"
                picture.fault = picture.fault or BitstreamError(cause, unit.offset)
            picture.collocated = picture.collocated or other
        picture.segments.append(Segment(header, unit, slots))
        picture.coded_bytes += len(data)
        picture.slice_type = min(picture.slice_type, header.slice_type)

    def _is_next_idr(self, header: SliceHeader, data: bytes) -> bool:
        """IDR pictures share one order count, so if a first segment is lost only an overlap parts them."""
        if header.nal_unit_type not in _IDR_TYPES:
            return False
        assert self.current
        last = self.current.segments[-1]
        self._idr_places.add((last.header.slice_segment_address, last.header.colour_plane_id))
        place = header.slice_segment_address, header.colour_plane_id
        return place in self._idr_places and data != last.unit.data

    def _begin_picture(self, header: SliceHeader, unit: Unit) -> Picture:
        kind = header.nal_unit_type
        is_irap = kind >= nal.BLA_W_LP
        if self._opens_sequence and header.slice_type != SLICE_I and not self._previous:
            raise BitstreamError("the stream starts within a group of pictures")
        picture = Picture(self.pictures, header, unit)
        picture.starts_sequence = self._opens_sequence or (is_irap and kind != nal.CRA_NUT)
        if is_irap:
            # An IDR picture has no RASL pictures. Any that follow belong to a lost CRA picture.
            self._skips_rasl = picture.starts_sequence and kind not in _IDR_TYPES
        if picture.starts_sequence:
            picture.poc = header.slice_pic_order_cnt_lsb
        else:
            picture.poc = picture_order_count(header, self._previous_poc)
        if picture.starts_sequence or self._follows_lost_start(picture):
            if (
                is_irap
                and picture.starts_sequence
                and (kind == nal.CRA_NUT or header.no_output_of_prior_pics_flag)
            ):
                self._order.discard()
            self._order.flush()
            self._references, self._seen_pocs = {}, {}
        self._references, self._set_sizes = apply_reference_set(picture, self._references)
        self._order.make_room(header.sps, self._references)

        self._references[picture.poc] = picture
        self._seen_pocs[picture.poc] = None
        if len(self._seen_pocs) > _REMEMBERED_POCS:
            self._seen_pocs = dict.fromkeys(list(self._seen_pocs)[-_REMEMBERED_POCS // 2 :])
        is_anchor = is_irap or (kind < nal.RADL_N and kind & 1)
        if picture.starts_sequence or (header.temporal_id == 0 and is_anchor):
            self._previous_poc = picture.poc
        picture.is_output = bool(header.pic_output_flag)
        picture.prefix_sei, self._prefix_sei = self._prefix_sei, []
        if picture.prefix_sei or self._hints is not NO_HINTS or self._resumed_hints:
            self._update_hints(picture)
        if not self.pictures:
            self.opening = Opening(header.sps, picture.hints, picture.prefix_sei)
            if self.on_opening:
                self.on_opening(self.opening)
        picture.fault, self._suspicion = self._suspicion, None
        picture.previous, self._previous = self._previous, picture
        self._opens_sequence, self._refusal = False, None
        self.pictures += 1
        return picture

    def _follows_lost_start(self, picture: Picture) -> bool:
        """An order count comes twice only if the IDR picture in between was lost."""
        if self._known_lost_starts is not None:
            return picture.number in self._known_lost_starts
        is_repeat = picture.poc in self._seen_pocs
        if is_repeat and self.lost_starts is not None:
            self.lost_starts.add(picture.number)
        return is_repeat

    def _update_hints(self, picture: Picture) -> None:
        before = NO_HINTS if picture.starts_sequence else self._hints
        hints = self._resumed_hints or next_hints(before, picture.prefix_sei, picture.header.sps)
        picture.hints = self._hints = NO_HINTS if hints == NO_HINTS else hints
        self._resumed_hints = None


def _same_picture(first: SliceHeader, other: SliceHeader) -> bool:
    """Tells pictures apart even when a picture's first segment is lost."""
    return (
        first.slice_pic_order_cnt_lsb == other.slice_pic_order_cnt_lsb
        and first.nal_unit_type == other.nal_unit_type
        and first.pps is other.pps
        and first.sps is other.sps
    )
