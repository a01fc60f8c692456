"""Which CTB rows can take their next steps on the host. All of this needs the engine's mutex.

Steps that follow each other on the host are a *leg*. Each row goes through them as soon as its neighbours
and its references allow, so a row stays in one core's cache, and a picture need not wait for whole others.
"""

from hevcl.engine import records as r
from hevcl.engine.records import ENGINE, LEG, PICTURE
from hevcl.native.intrinsics import (
    address_of,
    array_at,
    field_address,
    load64,
    record_at,
    store64,
    store_release,
)
from hevcl.native.marks import inlined, native
from hevcl.native.records import INT16, Record
from hevcl.plan.records import REFERENCE_SLOTS
from hevcl.stages.order import ABOVE_PAST, BELOW_HERE, NOTHING, OPERANDS, REFERENCES, THE_DEVICE

ALL_LINES = 1 << 30


@inlined
def _state_for(leg: Record, row: int) -> int:
    step = leg.row_steps[row] + 0
    if step == leg.length:
        return r.FINISHED
    awaits = leg.awaits[step]
    if awaits == REFERENCES:
        return r.READY if row < leg.released_rows else r.WAITING
    if awaits == THE_DEVICE:
        return r.WAITING
    other = row + 1 if awaits == BELOW_HERE else row - 1
    if awaits == NOTHING or not 0 <= other < leg.row_count:
        return r.READY
    if awaits != ABOVE_PAST:
        return r.READY if leg.row_steps[other] >= step else r.WAITING
    if leg.row_steps[other] > step or not leg.has_intra[row]:
        return r.READY
    is_under_way = leg.row_steps[other] == step and leg.row_states[other] == r.TAKEN
    return r.MAY_FOLLOW if is_under_way and leg.has_wavefront else r.WAITING


@native
def _set_state(stream: Record, leg: Record, row: int, state: int) -> None:
    before, leg.row_states[row] = leg.row_states[row], state
    ready, following = (
        (state == r.READY) - (before == r.READY),
        (state == r.MAY_FOLLOW) - (before == r.MAY_FOLLOW),
    )
    leg.ready_rows, leg.following_rows = leg.ready_rows + ready, leg.following_rows + following
    stream.ready_rows, stream.following_rows = stream.ready_rows + ready, stream.following_rows + following


@native
def _consider(stream: Record, leg: Record, row: int) -> None:
    if 0 <= row < leg.row_count and leg.row_states[row] != r.TAKEN:
        _set_state(stream, leg, row, _state_for(leg, row))


@native
def _release(stream: Record, leg: Record) -> None:
    """Rows are let into inter prediction from the top down, as the lines that they read become final."""
    picture, references = record_at(leg.picture, PICTURE), record_at(leg.operands, OPERANDS).references
    reaches = array_at(leg.reaches, leg.row_count * REFERENCE_SLOTS, INT16)
    while leg.released_rows < leg.row_count:
        for slot in range(REFERENCE_SLOTS):
            lines, address = reaches[leg.released_rows * REFERENCE_SLOTS + slot], picture.reads[slot]
            if lines and address > 0:
                if record_at(address, PICTURE).final_lines < lines:
                    leg.awaited = address
                    return
                references[slot] = record_at(address, PICTURE).frame_address
        leg.released_rows += 1
        _consider(stream, leg, leg.released_rows - 1)
    leg.awaited = 0


@native
def finalise_lines(stream: Record, picture: Record, lines: int) -> None:
    """So many luma lines of the frame, and their chroma, may be read at `frame_address`."""
    picture.final_lines, address = lines, stream.legs
    while address:
        leg = record_at(address, LEG)
        if leg.awaited == address_of(picture):
            _release(stream, leg)
        address = leg.next


@native
def open_leg(stream: Record, leg: Record) -> None:
    link = field_address(stream, "legs")
    while load64(link) and record_at(load64(link), LEG).ordinal < leg.ordinal:
        link = field_address(record_at(load64(link), LEG), "next")
    leg.next = load64(link)
    store64(link, address_of(leg))
    _release(stream, leg)
    for row in range(leg.row_count):
        _consider(stream, leg, row)


@native
def take_row(stream: Record, w: Record, state: int) -> None:
    """Of the rows in this state, the highest of the oldest picture among those with the fewest workers."""
    chosen, least, address = 0, 0, stream.legs
    while address:
        leg = record_at(address, LEG)
        if (leg.ready_rows if state == r.READY else leg.following_rows) and (
            not chosen or leg.workers < least
        ):
            chosen, least = address, leg.workers
        address = leg.next
    leg = record_at(chosen, LEG)
    row = leg.finished_rows
    while leg.row_states[row] != state:
        row += 1
    w.task, w.subject, w.row, leg.workers = r.STAGING, chosen, row, leg.workers + 1
    _set_state(stream, leg, row, r.TAKEN)
    _consider(stream, leg, row + 1)


@native
def _close_leg(stream: Record, leg: Record) -> None:
    link = field_address(stream, "legs")
    while load64(link) != address_of(leg):
        link = field_address(record_at(load64(link), LEG), "next")
    store64(link, leg.next)
    store_release(field_address(record_at(leg.picture, PICTURE), "is_with_workers"), 0)


@native
def _count_finished(stream: Record, leg: Record) -> bool:
    """Returns whether all are. The leg is then the submitter's again, at once."""
    row = leg.finished_rows
    while row < leg.row_count and leg.row_states[row] == r.FINISHED:
        row += 1
    if row > leg.finished_rows and leg.is_final:
        lines = ALL_LINES if row == leg.row_count else (row << leg.ctb_log2) - leg.lagging_lines
        finalise_lines(stream, record_at(leg.picture, PICTURE), lines)
    leg.finished_rows = row
    if row < leg.row_count:
        return False
    _close_leg(stream, leg)
    return True


@native
def has_band(stream: Record, leg: Record) -> bool:
    """Whether to send the rows that have arrived. Less than all go only if a worker is idle."""
    count = leg.arrived_rows - leg.sent_rows
    is_awaited = record_at(stream.engine, ENGINE).idle_workers != 0 or stream.least_band_bytes == r.ALWAYS
    is_enough = leg.arrived_rows == leg.row_count or (is_awaited and count >= leg.band_rows)
    return count > 0 and is_enough and leg.returned_rows == leg.sent_rows


@native
def return_band(stream: Record, leg: Record) -> None:
    for row in range(leg.returned_rows, leg.sent_rows):
        leg.row_steps[row] += 1
        _consider(stream, leg, row)
    leg.returned_rows = leg.sent_rows
    _count_finished(stream, leg)


@native
def move_on(stream: Record, leg: Record, row: int, step: int) -> tuple[bool, bool]:
    """The row has come to `step`. Returns whether it stays taken, and whether to tell the submitter."""
    leg.row_steps[row] = step
    state = _state_for(leg, row)
    if state != r.READY:
        _set_state(stream, leg, row, state)
        leg.workers -= 1
    _consider(stream, leg, row - 1)
    _consider(stream, leg, row + 1)
    if step == leg.band_step:
        while leg.arrived_rows < leg.row_count and leg.row_steps[leg.arrived_rows] == step:
            leg.arrived_rows += 1
        return False, has_band(stream, leg)
    is_last = state == r.FINISHED and _count_finished(stream, leg)
    return state == r.READY, is_last
