"""What a part of a split picture takes from the CTB row above, while another thread parses that (9.3.1)."""

from hevcl.entropy.splitting import parts_of, runs_of
from hevcl.entropy.state import CONTEXT_WORDS, CTB_RUN, DIAGONAL_MASK, PARSER, SHARED_CTB, SPLIT, item
from hevcl.errors import BitstreamError
from hevcl.native.intrinsics import (
    array_at,
    copy_bytes,
    copy_record,
    field_address,
    load_acquire,
    record_at,
    size_of,
    store_release,
)
from hevcl.native.locks import await_word
from hevcl.native.marks import inlined, native
from hevcl.native.records import INT64
from hevcl.plan.records import CTB


@inlined
def _shared(s: PARSER, address: int) -> SHARED_CTB:
    split = record_at(s.split, SPLIT)
    return array_at(split.ctbs, split.ctb_count, SHARED_CTB)[address]


@native
def _await_ctb(s: PARSER, address: int) -> int:
    """Returns the part that has parsed it."""
    has_failed = field_address(record_at(s.split, SPLIT), "has_failed")
    while not await_word(field_address(_shared(s, address), "is_parsed"), 1, s.pause_lock):
        if load_acquire(has_failed) or load_acquire(s.stop_flag):
            raise BitstreamError("the part above has stopped")
    return _shared(s, address).part + 0


@native
def take_from_above(s: PARSER, column: int) -> None:
    """`column` counts within the tile."""
    header = s.coding.header
    above, units = (s.ctb_y - 1) * header.width_in_ctbs + s.ctb_x, 1 << (header.ctb_log2 - 3)
    if column == 0 and s.has_top_right:
        part = parts_of(record_at(s.split, SPLIT))[_await_ctb(s, above + 1)]
        own, saved = field_address(s, "wavefront_contexts"), field_address(part, "wavefront_contexts")
        copy_bytes(own, saved, CONTEXT_WORDS * size_of(INT64))
    if s.has_top:
        _await_ctb(s, above)
        shared = _shared(s, above)
        copy_record(item(s.ctbs, above, CTB), shared.ctb, CTB)
        for unit in range(units):
            s.cu_diagonals[((s.ctb_x - s.ctb_y) * units + unit + 1) & DIAGONAL_MASK] = shared.bottom[unit]


@native
def share_ctb(s: PARSER, column: int) -> None:
    header = s.coding.header
    address, units = s.ctb_y * header.width_in_ctbs + s.ctb_x, 1 << (header.ctb_log2 - 3)
    shared = _shared(s, address)
    if column == 1 and s.coding.wavefronts:
        saved = field_address(parts_of(record_at(s.split, SPLIT))[s.part], "wavefront_contexts")
        copy_bytes(saved, field_address(s, "wavefront_contexts"), CONTEXT_WORDS * size_of(INT64))
    copy_record(shared.ctb, item(s.ctbs, address, CTB), CTB)
    copy_record(runs_of(record_at(s.split, SPLIT))[address], item(s.ctb_runs, address, CTB_RUN), CTB_RUN)
    for unit in range(units):
        shared.bottom[unit] = s.cu_diagonals[((s.ctb_x - s.ctb_y - 1) * units + unit + 1) & DIAGONAL_MASK]
    shared.part = s.part
    store_release(field_address(shared, "is_parsed"), 1)
