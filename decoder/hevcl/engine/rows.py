"""Which CTB rows can take their next steps on the host. All of this needs the engine's mutex.

Steps that follow each other on the host are a *pipeline*. Each row goes through them as soon as its
neighbours and its references allow. So a row stays in one core's cache, and a picture need not wait until its
references are whole.
"""

from hevcl.engine import records as r
from hevcl.engine.records import ENGINE, PICTURE, PIPELINE, STREAM, WORKER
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
from hevcl.native.records import INT16
from hevcl.plan.records import REFERENCE_SLOTS
from hevcl.stages.order import ABOVE_PAST, BELOW_HERE, NOTHING, OPERANDS, REFERENCES, THE_DEVICE

ALL_LINES = 1 << 30


@inlined
def _state_for(pipeline: PIPELINE, row: int) -> int:
    step = pipeline.row_steps[row] + 0
    if step == pipeline.length:
        return r.FINISHED
    awaits = pipeline.awaits[step]
    if awaits == REFERENCES:
        return r.READY if row < pipeline.released_rows else r.WAITING
    if awaits == THE_DEVICE:
        return r.WAITING
    other = row + 1 if awaits == BELOW_HERE else row - 1
    if awaits == NOTHING or not 0 <= other < pipeline.row_count:
        return r.READY
    if awaits != ABOVE_PAST:
        return r.READY if pipeline.row_steps[other] >= step else r.WAITING
    if pipeline.row_steps[other] > step or not pipeline.has_intra[row]:
        return r.READY
    is_under_way = pipeline.row_steps[other] == step and pipeline.row_states[other] == r.TAKEN
    return r.MAY_FOLLOW if is_under_way and pipeline.has_wavefront else r.WAITING


@native
def _set_state(stream: STREAM, pipeline: PIPELINE, row: int, state: int) -> None:
    before, pipeline.row_states[row] = pipeline.row_states[row], state
    ready, following = (
        (state == r.READY) - (before == r.READY),
        (state == r.MAY_FOLLOW) - (before == r.MAY_FOLLOW),
    )
    pipeline.ready_rows, pipeline.following_rows = (
        pipeline.ready_rows + ready,
        pipeline.following_rows + following,
    )
    stream.ready_rows, stream.following_rows = stream.ready_rows + ready, stream.following_rows + following


@native
def _consider(stream: STREAM, pipeline: PIPELINE, row: int) -> None:
    if 0 <= row < pipeline.row_count and pipeline.row_states[row] != r.TAKEN:
        _set_state(stream, pipeline, row, _state_for(pipeline, row))


@native
def _release(stream: STREAM, pipeline: PIPELINE) -> None:
    """Rows are let into inter prediction from the top down, as the lines that they read become final."""
    picture, references = (
        record_at(pipeline.picture, PICTURE),
        record_at(pipeline.operands, OPERANDS).references,
    )
    reaches = array_at(pipeline.reaches, pipeline.row_count * REFERENCE_SLOTS, INT16)
    while pipeline.released_rows < pipeline.row_count:
        for slot in range(REFERENCE_SLOTS):
            lines, address = reaches[pipeline.released_rows * REFERENCE_SLOTS + slot], picture.reads[slot]
            if lines and address > 0:
                if record_at(address, PICTURE).final_lines < lines:
                    pipeline.awaited = address
                    return
                references[slot] = record_at(address, PICTURE).frame_address
        pipeline.released_rows += 1
        _consider(stream, pipeline, pipeline.released_rows - 1)
    pipeline.awaited = 0


@native
def finalise_lines(stream: STREAM, picture: PICTURE, lines: int) -> None:
    """So many luma lines of the frame, and their chroma, may be read at `frame_address`."""
    picture.final_lines, address = lines, stream.pipelines
    while address:
        pipeline = record_at(address, PIPELINE)
        if pipeline.awaited == address_of(picture):
            _release(stream, pipeline)
        address = pipeline.next


@native
def open_pipeline(stream: STREAM, pipeline: PIPELINE) -> None:
    link = field_address(stream, "pipelines")
    while load64(link) and record_at(load64(link), PIPELINE).ordinal < pipeline.ordinal:
        link = field_address(record_at(load64(link), PIPELINE), "next")
    pipeline.next = load64(link)
    store64(link, address_of(pipeline))
    _release(stream, pipeline)
    for row in range(pipeline.row_count):
        _consider(stream, pipeline, row)


@native
def take_row(stream: STREAM, w: WORKER, state: int) -> None:
    """Of the rows in this state, the highest of the oldest picture among those with the fewest workers."""
    chosen, least, address = 0, 0, stream.pipelines
    while address:
        pipeline = record_at(address, PIPELINE)
        if (pipeline.ready_rows if state == r.READY else pipeline.following_rows) and (
            not chosen or pipeline.workers < least
        ):
            chosen, least = address, pipeline.workers
        address = pipeline.next
    pipeline = record_at(chosen, PIPELINE)
    row = pipeline.finished_rows
    while pipeline.row_states[row] != state:
        row += 1
    w.task, w.subject, w.row, pipeline.workers = r.STAGING, chosen, row, pipeline.workers + 1
    _set_state(stream, pipeline, row, r.TAKEN)
    _consider(stream, pipeline, row + 1)


@native
def _close_pipeline(stream: STREAM, pipeline: PIPELINE) -> None:
    link = field_address(stream, "pipelines")
    while load64(link) != address_of(pipeline):
        link = field_address(record_at(load64(link), PIPELINE), "next")
    store64(link, pipeline.next)
    store_release(field_address(record_at(pipeline.picture, PICTURE), "is_with_workers"), 0)


@native
def _count_finished(stream: STREAM, pipeline: PIPELINE) -> bool:
    """Returns whether all are. The pipeline is then the submitter's again, at once."""
    row = pipeline.finished_rows
    while row < pipeline.row_count and pipeline.row_states[row] == r.FINISHED:
        row += 1
    if row > pipeline.finished_rows and pipeline.is_final:
        lines = (
            ALL_LINES if row == pipeline.row_count else (row << pipeline.ctb_log2) - pipeline.lagging_lines
        )
        finalise_lines(stream, record_at(pipeline.picture, PICTURE), lines)
    pipeline.finished_rows = row
    if row < pipeline.row_count:
        return False
    _close_pipeline(stream, pipeline)
    return True


@native
def has_strip(stream: STREAM, pipeline: PIPELINE) -> bool:
    """Whether to send the rows that have arrived. Less than all go only if a worker is idle."""
    count = pipeline.arrived_rows - pipeline.sent_rows
    is_awaited = record_at(stream.engine, ENGINE).idle_workers != 0 or stream.least_strip_bytes == r.ALWAYS
    is_enough = pipeline.arrived_rows == pipeline.row_count or (is_awaited and count >= pipeline.strip_rows)
    return count > 0 and is_enough and pipeline.returned_rows == pipeline.sent_rows


@native
def return_strip(stream: STREAM, pipeline: PIPELINE) -> None:
    for row in range(pipeline.returned_rows, pipeline.sent_rows):
        pipeline.row_steps[row] += 1
        _consider(stream, pipeline, row)
    pipeline.returned_rows = pipeline.sent_rows
    _count_finished(stream, pipeline)


@native
def move_on(stream: STREAM, pipeline: PIPELINE, row: int, step: int) -> tuple[bool, bool]:
    """The row has come to `step`. Returns whether it stays taken, and whether to tell the submitter."""
    pipeline.row_steps[row] = step
    state = _state_for(pipeline, row)
    if state != r.READY:
        _set_state(stream, pipeline, row, state)
        pipeline.workers -= 1
    _consider(stream, pipeline, row - 1)
    _consider(stream, pipeline, row + 1)
    if step == pipeline.strip_step:
        while (
            pipeline.arrived_rows < pipeline.row_count and pipeline.row_steps[pipeline.arrived_rows] == step
        ):
            pipeline.arrived_rows += 1
        return False, has_strip(stream, pipeline)
    is_last = state == r.FINISHED and _count_finished(stream, pipeline)
    return state == r.READY, is_last
