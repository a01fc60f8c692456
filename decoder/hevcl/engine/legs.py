"""Sets a picture's next steps on the host up as a leg, and hands that to the workers. See `rows.py`."""

from hevcl.engine import records as r
from hevcl.engine.rows import open_leg
from hevcl.engine.signals import A_WORKER, mutex_of, unlock_and_wake
from hevcl.native.intrinsics import address_of, array_at, record_at, store64
from hevcl.native.locks import lock
from hevcl.native.marks import native
from hevcl.native.records import Record
from hevcl.plan.records import HEADER, REFERENCE_SLOTS, ROW_RUN
from hevcl.stages import order
from hevcl.stages.order import ABOVE_HERE, NOTHING, PROGRESS_BYTES, REFERENCES, THE_DEVICE

DEBLOCKING_LAG = 8  # luma lines of a CTB row that the next row's deblocking changes, with those of chroma


@native
def add_step(stream: Record, leg: Record, step: Record) -> None:
    at = leg.length
    is_met = at > 0 and step.awaits == ABOVE_HERE and leg.awaits[at - 1] == ABOVE_HERE
    leg.entries[at], leg.activities[at] = stream.entries[step.operation], step.activity
    leg.awaits[at], leg.length = NOTHING if is_met else step.awaits, at + 1
    if step.is_on_device:
        leg.band_step, leg.awaits[at] = at, THE_DEVICE
    leg.lagging_lines = DEBLOCKING_LAG * (step.operation == order.DEBLOCK)


@native
def hand_to_workers(stream: Record, picture: Record, leg: Record, o: Record, is_last: bool) -> None:
    h = record_at(o.plan, HEADER)
    leg.picture, leg.operands, leg.ordinal = address_of(picture), address_of(o), picture.ordinal
    leg.row_count, leg.ctb_log2, leg.reaches = h.height_in_ctbs, h.ctb_log2, o.plan + h.reaches_offset
    leg.finished_rows = leg.arrived_rows = leg.sent_rows = leg.returned_rows = 0
    leg.released_rows = leg.row_count
    leg.band_rows = leg.row_count * stream.least_band_bytes // stream.frame_bytes + 1
    for at in range(leg.length):
        if leg.awaits[at] == REFERENCES:
            leg.released_rows = 0
    # Where intra blocks are few, a row would mostly sleep behind the one above.
    leg.has_wavefront = 2 * h.inter_area < h.width * h.height

    runs = array_at(o.plan + h.row_runs_offset, h.row_runs_count + 0, ROW_RUN)
    a_row = len(runs) // leg.row_count
    for row in range(leg.row_count):
        leg.row_steps[row], leg.row_states[row], leg.has_intra[row] = 0, r.WAITING, h.copy_area != 0
        for at in range(row * a_row, (row + 1) * a_row):
            leg.has_intra[row] |= runs[at].intra_blocks[0] < runs[at].intra_blocks[1]
        store64(o.progress + row * PROGRESS_BYTES, 0)
    for slot in range(REFERENCE_SLOTS):
        o.references[slot] = stream.grey_address if picture.reads[slot] == r.GREY else 0

    # Memory that is mapped goes back to the device once more, if a kernel is to read the frame.
    is_unmapped = picture.frame.host == picture.frame.device and stream.output != r.TO_HOST
    leg.is_final = is_last and not (stream.predicts_on_device or is_unmapped)
    if leg.is_final:
        picture.frame_address = o.target
    picture.is_with_workers, picture.leg_count = 1, picture.leg_count + 1
    lock(mutex_of(stream))
    open_leg(stream, leg)
    unlock_and_wake(stream, A_WORKER)
