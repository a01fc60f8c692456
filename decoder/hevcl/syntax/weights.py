"""The table of explicit prediction weights in a slice header (7.3.6.3, 7.4.7.3)."""

from hevcl.native.intrinsics import address_of, clear_bytes, clip3, size_of
from hevcl.native.marks import native
from hevcl.plan.records import WEIGHTS
from hevcl.syntax.active_sets import ACTIVE_SETS
from hevcl.syntax.compiled_bits import READER, Element, flag, se, ue
from hevcl.syntax.slice_records import SLICE_HEADER

# The offset that it gives is clipped, so a value past the standard's tighter range does no harm.
_MAX_DELTA_CHROMA_OFFSET = 1 << 17


@native
def _weight_and_offset(r: READER, sets: ACTIVE_SETS, plane: int, denom: int) -> tuple[int, int]:
    """The offset is scaled to the bit depth, by WpOffsetHalfRange and WpOffsetBdShift (7.4.3.2.2)."""
    bit_depth = sets.bit_depth_chroma if plane else sets.bit_depth_luma
    precision = bit_depth if sets.high_precision_offsets_enabled_flag else 8
    half_range = 1 << (precision - 1)
    weight = (1 << denom) + se(
        r, Element.delta_chroma_weight if plane else Element.delta_luma_weight, -128, 127
    )
    if plane:
        delta = se(r, Element.delta_chroma_offset, -_MAX_DELTA_CHROMA_OFFSET, _MAX_DELTA_CHROMA_OFFSET)
        offset = clip3(-half_range, half_range - 1, half_range + delta - (half_range * weight >> denom))
    else:
        offset = se(r, Element.luma_offset, -half_range, half_range - 1)
    return weight, offset << (bit_depth - precision)


@native
def _flags(r: READER, element: Element, h: SLICE_HEADER, which: int, own_entry: int) -> int:
    flags = 0
    for ref_idx in range(h.num_ref_idx_active[which]):
        if h.list_entry[which, ref_idx] != own_entry:
            flags |= flag(r, element) << ref_idx
    return flags


@native
def pred_weight_table(r: READER, sets: ACTIVE_SETS, h: SLICE_HEADER, own_entry: int) -> None:
    """7.3.6.3. The picture itself, which may be this entry of a list, has no weights."""
    table = h.weights
    clear_bytes(address_of(table), size_of(WEIGHTS))
    luma_denom = chroma_denom = ue(r, Element.luma_log2_weight_denom, 7)
    if sets.chroma_array_type:
        chroma_denom += se(r, Element.delta_chroma_log2_weight_denom, -luma_denom, 7 - luma_denom)
    table.log2_denominator[0], table.log2_denominator[1] = luma_denom, chroma_denom
    for which in range(2):
        count = h.num_ref_idx_active[which]
        luma_flags = _flags(r, Element.luma_weight_flag, h, which, own_entry)
        chroma_flags = (
            _flags(r, Element.chroma_weight_flag, h, which, own_entry) if sets.chroma_array_type else 0
        )
        for ref_idx in range(count):
            for plane in range(3):
                denom, flags = (chroma_denom, chroma_flags) if plane else (luma_denom, luma_flags)
                is_coded = flags >> ref_idx & 1
                weight, offset = _weight_and_offset(r, sets, plane, denom) if is_coded else (1 << denom, 0)
                table.weight_and_offset[which, ref_idx, plane, 0] = weight
                table.weight_and_offset[which, ref_idx, plane, 1] = offset
