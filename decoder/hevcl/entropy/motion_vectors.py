"""Vector arithmetic, and temporal motion vector prediction (8.5.3.2.8, 8.5.3.2.9)."""

from hevcl.entropy.inter_syntax import pack_mv
from hevcl.entropy.packing import motion_grid_shape
from hevcl.entropy.state import JOB, PARSER
from hevcl.native.intrinsics import array_at, clip3, divide32, load_acquire, record_at
from hevcl.native.locks import acquire_lock
from hevcl.native.marks import inlined, native
from hevcl.native.records import INT32
from hevcl.plan.records import CONCEALED, HEADER, PREDICTION_BLOCK, REFERENCE_SLOTS

NO_MV = 1 << 40
_PAUSE_MICROSECONDS = 30


@inlined
def mv_x(mv: int) -> int:
    return mv << 48 >> 48


@inlined
def mv_y(mv: int) -> int:
    return mv >> 16


@inlined
def covers(block: PREDICTION_BLOCK, x: int, y: int) -> bool:
    right, below = block.x + block.width - 1 - x, block.y + block.height - 1 - y
    return (x - block.x) | (y - block.y) | right | below >= 0


@inlined
def distance(job: JOB, slot: int) -> int:
    return job.poc - job.slot_poc[slot & (REFERENCE_SLOTS - 1)]


@inlined
def is_long_term(job: JOB, slot: int) -> int:
    return job.long_term_slots >> slot & 1


@inlined
def _scale_component(value: int, factor: int) -> int:
    product = factor * value
    return clip3(-32768, 32767, (product + 127 + (product < 0)) >> 8)


@native
def scaled(mv: int, source_distance: int, target_distance: int) -> int:
    """Equations 8-179 to 8-183."""
    if source_distance == target_distance or source_distance == 0:
        return mv
    td, tb = clip3(-128, 127, source_distance), clip3(-128, 127, target_distance)
    tx = divide32(16384 + (abs(td) >> 1), abs(td))
    factor = clip3(-4096, 4095, (tb * (tx if td > 0 else -tx) + 32) >> 6)
    return pack_mv(_scale_component(mv_x(mv), factor), _scale_component(mv_y(mv), factor))


@inlined
def _collocated_mv(s: PARSER, job: JOB, x: int, y: int, which: int, slot: int) -> int:
    other = record_at(job.collocated, JOB)
    header = record_at(other.plan, HEADER)
    columns, rows = motion_grid_shape(header)
    index = array_at(other.plan + header.nbytes, columns * rows, INT32)[(y >> 4) * columns + (x >> 4)]
    count = header.prediction_blocks_count + 0
    if not 0 <= index < count:
        return NO_MV
    block = array_at(other.plan + header.prediction_blocks_offset, count, PREDICTION_BLOCK)[index]
    if not covers(block, x & -16, y & -16) or block.flags & CONCEALED:
        return NO_MV
    # Another thread is deriving that picture's motion, a little ahead of this one.
    while s.collocated_derived <= index:
        s.collocated_derived = load_acquire(job.collocated)
        if s.collocated_derived <= index:
            if load_acquire(s.stop_flag):
                return NO_MV
            acquire_lock(s.pause_lock, _PAUSE_MICROSECONDS)

    source = which if s.no_backward_prediction else s.slice.collocated_from_l0 + 0
    if block.slot[source & 1] < 0:
        source ^= 1
    source_slot, mv = block.slot[source & 1] + 0, block.mv[source & 1] + 0
    if is_long_term(other, source_slot) != is_long_term(job, slot):
        return NO_MV
    return mv if is_long_term(job, slot) else scaled(mv, distance(other, source_slot), distance(job, slot))


@native
def temporal_mv(s: PARSER, job: JOB, x: int, y: int, width: int, height: int, which: int, slot: int) -> int:
    """The predictor for list `which` that points into `slot`, or NO_MV."""
    if not (s.slice.temporal_mvp and job.collocated):
        return NO_MV
    header = s.coding.header
    right, bottom = x + width, y + height
    if right < header.width and bottom < header.height and (y ^ bottom) >> header.ctb_log2 == 0:
        mv = _collocated_mv(s, job, right, bottom, which, slot)
        if mv != NO_MV:
            return mv
    return _collocated_mv(s, job, x + (width >> 1), y + (height >> 1), which, slot)
