"""Reading the bits of a NAL unit (7.2, 9.2) in compiled code, with every value checked against its range.

Compiled code can raise only constants. So a message is a template, which `explained` fills in.
"""

import contextlib
import enum
from collections.abc import Iterator

import numpy as np

from hevcl.errors import BitstreamError
from hevcl.native.intrinsics import array_at, leading_zeros
from hevcl.native.marks import native
from hevcl.native.records import (
    BYTE,
    Record,
    address_of_bytes,
    new,
)
from hevcl.syntax.bits import Field

# The syntax elements, for messages and traces.
Element = enum.IntEnum(  # type: ignore[misc]
    "Element",
    """nuh_temporal_id_plus1 slice_pic_parameter_set_id slice_segment_address slice_type colour_plane_id
    short_term_ref_pic_set_idx delta_idx_minus1 abs_delta_rps_minus1 num_negative_pics num_positive_pics
    delta_poc_s0_minus1 delta_poc_s1_minus1 NumDeltaPocs num_long_term_sps num_long_term_pics lt_idx_sps
    delta_poc_msb_cycle_lt num_ref_idx_l0_active_minus1 num_ref_idx_l1_active_minus1 list_entry_l0
    list_entry_l1 collocated_ref_idx five_minus_max_num_merge_cand luma_log2_weight_denom
    delta_chroma_log2_weight_denom delta_luma_weight luma_offset delta_chroma_weight delta_chroma_offset
    slice_qp_delta slice_cb_qp_offset slice_cr_qp_offset slice_beta_offset_div2 slice_tc_offset_div2
    num_entry_point_offsets offset_len_minus1 slice_segment_header_extension_length poc_lsb_lt
    used_by_curr_pic_lt_flag delta_poc_msb_present_flag short_term_ref_pic_set_sps_flag
    ref_pic_list_modification_flag_l1 ref_pic_list_modification_flag_l0 num_ref_idx_active_override_flag
    mvd_l1_zero_flag cabac_init_flag collocated_from_l0_flag cu_chroma_qp_offset_enabled_flag
    deblocking_filter_override_flag slice_deblocking_filter_disabled_flag
    slice_loop_filter_across_slices_enabled_flag slice_reserved_flag pic_output_flag
    slice_pic_order_cnt_lsb slice_temporal_mvp_enabled_flag slice_sao_luma_flag slice_sao_chroma_flag
    first_slice_segment_in_pic_flag no_output_of_prior_pics_flag dependent_slice_segment_flag
    entry_point_offset_minus1 slice_segment_header_extension_data_byte alignment_bit_equal_to_one
    delta_rps_sign used_by_curr_pic_flag use_delta_flag inter_ref_pic_set_prediction_flag
    used_by_curr_pic_s0_flag used_by_curr_pic_s1_flag luma_weight_flag chroma_weight_flag
    discardable_flag cross_layer_bla_flag inter_layer_pred_enabled_flag num_inter_layer_ref_pics_minus1
    inter_layer_pred_layer_idc poc_reset_idc poc_reset_period_id full_poc_reset_flag poc_lsb_val
    poc_msb_cycle_val_present_flag poc_msb_cycle_val use_integer_mv_flag slice_act_y_qp_offset
    slice_act_cb_qp_offset slice_act_cr_qp_offset""",
)


class READER(Record):
    address: int
    size: int
    next: int  # counts escaped bytes
    zeros: int
    byte: int
    position: int  # in bits of the unescaped NAL unit, its header included
    is_in_code: int
    element: int
    value: int
    low: int
    high: int  # for a message
    trace: int  # the address of _TRACE_ROWS of _FIELD, or 0
    trace_count: int


class _FIELD(Record):
    element: int
    value: int


_TRACE_ROWS = 1 << 12  # later elements of a unit are left out

_HEADER_BITS = 16
_LONGEST_PREFIX = 31


def explained(error: BitstreamError, r: READER) -> str:
    name = Element(r.element).name if r.element else ""
    return error.cause.format(element=name, value=r.value, low=r.low, high=r.high)


@contextlib.contextmanager
def tracing(nal: bytes, fields: list[Field]) -> Iterator[READER]:
    """A reader of this unit, whose errors are explained, and whose elements are added to `fields`."""
    trace = np.empty(_TRACE_ROWS, _FIELD)
    r = new(READER, address=address_of_bytes(nal), size=len(nal), trace=trace.ctypes.data)
    try:
        yield r
    except BitstreamError as error:
        raise BitstreamError(explained(error, r)) from None
    finally:
        fields += [(Element(element).name, value) for element, value in trace[: r.trace_count].tolist()]


@native
def _noted(r: READER, element: Element, value: int) -> int:
    if r.trace and r.trace_count < _TRACE_ROWS:
        field = array_at(r.trace, _TRACE_ROWS, _FIELD)[r.trace_count]
        field.element, field.value, r.trace_count = element.value, value, r.trace_count + 1
    return value


@native
def _load_byte(r: READER) -> None:
    """It leaves out the emulation prevention bytes (7.3.1.1)."""
    data = array_at(r.address, r.size, BYTE)
    if r.zeros >= 2 and r.next < r.size and data[r.next] == 3:
        r.next, r.zeros = r.next + 1, 0
    if r.next >= r.size:
        if r.is_in_code:
            raise BitstreamError("{element} is longer than 32 bits, or the NAL unit ends within it")
        raise BitstreamError("the NAL unit ends within its syntax")
    r.byte = data[r.next]
    r.next, r.zeros = r.next + 1, 0 if r.byte else r.zeros + 1


@native
def u(r: READER, bits: int) -> int:
    """u(n). Zero bits read as 0, and of more than 64 only the last are kept."""
    value = 0
    while bits:
        if r.position & 7 == 0:
            _load_byte(r)
        count = min(bits, 8 - (r.position & 7))
        r.position, bits = r.position + count, bits - count
        value = value << count | r.byte >> (-r.position & 7) & (1 << count) - 1
    return value


@native
def fixed(r: READER, element: Element, bits: int) -> int:
    """An element of u(n)."""
    return _noted(r, element, u(r, bits)) if bits else 0


@native
def flag(r: READER, element: Element) -> int:
    return fixed(r, element, 1)


@native
def start_reading(r: READER, address: int, size: int) -> tuple[int, int]:
    """Read nal_unit_header() (7.3.1.2). Returns nal_unit_type and nuh_temporal_id_plus1."""
    r.address, r.size = address, size
    r.next = r.zeros = r.position = r.is_in_code = 0
    header = u(r, _HEADER_BITS)
    return header >> 9 & 63, header & 7


@native
def in_range(r: READER, element: Element, value: int, low: int, high: int) -> int:
    if not low <= value <= high:
        r.element, r.value, r.low, r.high = element.value, value, low, high
        raise BitstreamError("{element} is {value}, outside {low}..{high}")
    return value


@native
def index(r: READER, element: Element, count: int) -> int:
    """u(v) of Ceil(Log2(count)) bits that picks one of `count` things."""
    return in_range(r, element, fixed(r, element, 64 - leading_zeros(count - 1)), 0, count - 1)


@native
def _exp_golomb(r: READER, element: Element) -> int:
    r.element, r.is_in_code, zeros = element.value, 1, 0
    while not u(r, 1):
        zeros += 1
        if zeros > _LONGEST_PREFIX:
            raise BitstreamError("{element} is longer than 32 bits, or the NAL unit ends within it")
    value = (1 << zeros) - 1 + u(r, zeros)
    r.is_in_code = 0
    return value


@native
def ue(r: READER, element: Element, high: int) -> int:
    return in_range(r, element, _noted(r, element, _exp_golomb(r, element)), 0, high)


@native
def se(r: READER, element: Element, low: int, high: int) -> int:
    code = _exp_golomb(r, element)
    return in_range(r, element, _noted(r, element, (code + 1) >> 1 if code & 1 else -(code >> 1)), low, high)
