"""One picture's slice segments, packed for the workers."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hevcl.entropy.inputs import References, Segment
from hevcl.entropy.state import JOB
from hevcl.native.memory import Bytes
from hevcl.plan.records import REFERENCE_SLOTS, SLICE, WEIGHTS
from hevcl.syntax.weights import Weights


class Outcome(NamedTuple):
    """The part of a JOB record that workers write."""

    derived: int
    plan: int
    slab: int
    block_bytes: int
    parse_worker: int
    parse_start: int
    parse_end: int
    motion_worker: int
    motion_start: int
    motion_end: int


# NumPy takes several times as long to fill a record. These follow the order of the records' fields.
OUTCOME = struct.Struct(f"{len(Outcome._fields)}q")
_REQUEST = struct.Struct(f"{OUTCOME.size}x{(JOB.itemsize - OUTCOME.size) // 8}q")
_SLICE = struct.Struct(f"{(SLICE.itemsize - 32) // 4}i32s")
_NO_POCS = (0,) * REFERENCE_SLOTS


def _weights_record(weights: Weights) -> bytes:
    lists = [b"".join([struct.pack("6h", *entry) for entry in entries]) for entries in weights.entries]
    list_bytes = WEIGHTS["weight_and_offset"].itemsize // 2
    denominators = struct.pack("2h", weights.luma_log2_denom, weights.chroma_log2_denom)
    return denominators + b"".join(entries.ljust(list_bytes, b"\0") for entries in lists)


def pack_job(
    segments: Sequence[Segment],
    references: References,
    *,
    coding: int,
    collocated: tuple[int, int],
    luma_origin: int,
    may_be_cut: bool,
    interleaves: bool,
) -> Bytes:
    """`coding` is an address; `collocated` is that job's address and number, or 0 and -1."""
    weights = [_weights_record(segment.header.weights) for segment in segments if segment.header.weights]
    end = JOB.itemsize + len(segments) * SLICE.itemsize + len(weights) * WEIGHTS.itemsize
    slices, data, weighted = [], [], 0
    for h, unit, slots in segments:
        start, end = end, end + len(unit.data)
        weighted += h.weights is not None
        data.append(unit.data)
        slices.append(
            _SLICE.pack(
                start,
                end,
                h.data_offset,
                h.slice_segment_address,
                h.slice_address,
                h.dependent_slice_segment_flag,
                h.slice_type,
                h.slice_qp,
                h.slice_sao_luma_flag,
                h.slice_sao_chroma_flag,
                h.mvd_l1_zero_flag,
                h.cabac_init_flag,
                h.max_num_merge_cand,
                h.slice_temporal_mvp_enabled_flag,
                h.collocated_from_l0_flag,
                h.slice_cb_qp_offset,
                h.slice_cr_qp_offset,
                h.cu_chroma_qp_offset_enabled_flag,
                h.slice_deblocking_filter_disabled_flag,
                2 * h.slice_beta_offset_div2,
                2 * h.slice_tc_offset_div2,
                h.slice_loop_filter_across_slices_enabled_flag,
                weighted if h.weights else 0,
                *h.num_ref_idx_active,
                slots,
            )
        )
    poc, slot_pocs, long_term_slots = references
    request = _REQUEST.pack(
        coding,
        *collocated,
        end,
        len(slices),
        len(weights),
        luma_origin,
        may_be_cut,
        interleaves,
        poc,
        long_term_slots,
        *slot_pocs,
        *_NO_POCS[len(slot_pocs) :],
    )
    return np.frombuffer(bytearray().join([request, *slices, *weights, *data]), np.uint8)
