"""What Annex F adds to the slice segment header (F.7.3.6.1, F.7.4.7.1)."""

from hevcl.errors import BitstreamError
from hevcl.native.marks import native
from hevcl.syntax.active_sets import ACTIVE_SETS, CODED_LAYER
from hevcl.syntax.compiled_bits import READER, Element, fixed, flag, index, u, ue
from hevcl.syntax.nal import BLA_N_LP, BLA_W_LP, CRA_NUT
from hevcl.syntax.slice_records import SLICE_HEADER

RESETS_MSB, RESETS_ALL, RESETS_AS_STATED = range(1, 4)  # poc_reset_idc


@native
def inter_layer_pictures(r: READER, layer: CODED_LAYER, temporal_id: int) -> int:
    """A bit for each direct reference layer that the picture is predicted from."""
    count, usable = layer.reference_count, 0
    for at in range(count):
        usable |= (layer.highest_temporal_ids[at] >= temporal_id) << at
    if layer.default_ref_layers_active_flag:
        return usable
    if not flag(r, Element.inter_layer_pred_enabled_flag):
        return 0
    active, chosen = 1, 0
    if count > 1 and not layer.max_one_active_ref_layer_flag:
        active += index(r, Element.num_inter_layer_ref_pics_minus1, count)
    if active == count or not usable:
        return usable
    for _ in range(active):
        chosen |= 1 << index(r, Element.inter_layer_pred_layer_idc, count)
    return chosen


@native
def order_count_extension(r: READER, sets: ACTIVE_SETS, h: SLICE_HEADER, nbytes: int) -> None:
    """Reads a whole header extension that is not empty."""
    end, kind, layer = r.position + 8 * nbytes, h.nal_unit_type, sets.layer
    if sets.poc_reset_info_present_flag:
        h.poc_reset_idc = fixed(r, Element.poc_reset_idc, 2)
    if h.poc_reset_idc:
        h.poc_reset_period_id = fixed(r, Element.poc_reset_period_id, 6)
    if h.poc_reset_idc == RESETS_AS_STATED:
        h.full_poc_reset_flag = flag(r, Element.full_poc_reset_flag)
        h.poc_lsb_val = fixed(r, Element.poc_lsb_val, sets.log2_max_poc_lsb)
    is_cra_or_bla = BLA_W_LP <= kind <= BLA_N_LP or kind == CRA_NUT
    if is_cra_or_bla and not (layer.vps_poc_lsb_aligned_flag and layer.reference_count):
        h.poc_msb_cycle_val_present_flag = 1
    elif layer.vps_poc_lsb_aligned_flag:
        h.poc_msb_cycle_val_present_flag = flag(r, Element.poc_msb_cycle_val_present_flag)
    if h.poc_msb_cycle_val_present_flag:
        h.poc_msb_cycle_val = ue(r, Element.poc_msb_cycle_val, 1 << (32 - sets.log2_max_poc_lsb))
    if r.position > end:
        raise BitstreamError("a slice header's extension is longer than it says")
    u(r, end - r.position)
