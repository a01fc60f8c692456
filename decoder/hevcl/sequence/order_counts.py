"""Picture order counts (8.3.1), and how a stream of several layers resets them (F.8.3.1)."""

from hevcl.native.marks import native
from hevcl.sequence.state import PICTURE_LIST, SEQUENCER, layers_of
from hevcl.syntax import nal
from hevcl.syntax.active_sets import ACTIVE_SETS
from hevcl.syntax.layered_slices import RESETS_ALL, RESETS_AS_STATED, RESETS_MSB
from hevcl.syntax.slice_records import SLICE_HEADER


@native
def picture_order_count(poc_lsb: int, modulus: int, previous_poc: int) -> int:
    """`previous_poc` is that of prevTid0Pic."""
    step = (poc_lsb - previous_poc) & (modulus - 1)
    return previous_poc + (step - modulus if step > modulus >> 1 else step)


@native
def _lower(pictures: PICTURE_LIST, amount: int) -> None:
    for place in range(pictures.count):
        pictures.pocs[place] -= amount


@native
def _affected_layers(s: SEQUENCER, sets: ACTIVE_SETS) -> int:
    return 1 << s.place | layers_of(s)[s.place].dependents * sets.layer.vps_poc_lsb_aligned_flag


@native
def _reset(s: SEQUENCER, h: SLICE_HEADER, sets: ACTIVE_SETS, modulus: int) -> int:
    """Moves the pictures before this one back, so that their distances to it stay. Returns its own count."""
    layers, lsb, is_stated = layers_of(s), h.slice_pic_order_cnt_lsb, h.poc_reset_idc == RESETS_AS_STATED
    old_lsb = h.poc_lsb_val if is_stated else lsb
    new_lsb = 0 if h.poc_reset_idc == RESETS_ALL or h.full_poc_reset_flag else old_lsb
    old = picture_order_count(old_lsb, modulus, layers[s.place].progress.previous_poc)
    amount = (h.poc_msb_cycle_val * modulus + old_lsb if h.poc_msb_cycle_val_present_flag else old) - new_lsb
    for place in range(len(layers)):
        layer = layers[place]
        if (
            _affected_layers(s, sets) >> place & 1
            and layer.progress.reset_period != h.poc_reset_period_id + 1
        ):
            layer.progress.reset_period, layer.progress.previous_poc = h.poc_reset_period_id + 1, new_lsb
            layer.first_number = s.picture.number
            _lower(layer.references, amount)
            _lower(layer.missing, amount)
            _lower(layer.recovery_points, amount)
            if place == len(layers) - 1:
                _lower(s.waiting, amount)
    if is_stated:
        return picture_order_count(lsb, modulus, new_lsb)
    return lsb if h.poc_reset_idc == RESETS_MSB else 0


@native
def order_count(s: SEQUENCER, h: SLICE_HEADER, sets: ACTIVE_SETS) -> int:
    """The order count of the picture that begins."""
    progress, modulus = layers_of(s)[s.place].progress, 1 << sets.log2_max_poc_lsb
    if s.is_resuming:
        return progress.previous_poc + 0
    if h.poc_reset_idc and progress.reset_period != h.poc_reset_period_id + 1:
        return _reset(s, h, sets, modulus)
    if h.poc_msb_cycle_val_present_flag and not h.poc_reset_idc:
        return h.poc_msb_cycle_val * modulus + h.slice_pic_order_cnt_lsb
    if h.poc_reset_idc == RESETS_ALL:  # a lower layer has done the rest
        return 0
    if s.picture.starts_sequence:
        return h.slice_pic_order_cnt_lsb + 0
    return picture_order_count(h.slice_pic_order_cnt_lsb, modulus, progress.previous_poc)


@native
def note_anchor(s: SEQUENCER, h: SLICE_HEADER, sets: ACTIVE_SETS) -> None:
    """Later pictures count from this one, if it is a prevTid0Pic."""
    kind, layers = h.nal_unit_type, layers_of(s)
    is_anchor = kind >= nal.BLA_W_LP or (kind < nal.RADL_N and kind & 1 != 0 and not h.discardable_flag)
    if s.picture.starts_sequence or (h.temporal_id == 0 and is_anchor):
        for place in range(len(layers)):
            if _affected_layers(s, sets) >> place & 1:
                layers[place].progress.previous_poc = s.picture.poc
