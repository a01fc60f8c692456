"""Sets a picture's next steps on the host up as a pipeline, and hands that to the workers. See `rows.py`."""

from hevcl.engine import records as r
from hevcl.engine.rows import open_pipeline
from hevcl.engine.signals import A_WORKER, mutex_of, unlock_and_wake
from hevcl.native.intrinsics import address_of, array_at, record_at, store64
from hevcl.native.locks import lock
from hevcl.native.marks import native
from hevcl.plan.records import HEADER, REFERENCE_SLOTS, ROW_RUN
from hevcl.stages import order
from hevcl.stages.order import ABOVE_HERE, NOTHING, OPERANDS, PROGRESS_BYTES, REFERENCES, STEP, THE_DEVICE

DEBLOCKING_LAG = 8  # luma lines of a CTB row that the next row's deblocking changes, with those of chroma


@native
def add_step(stream: r.STREAM, pipeline: r.PIPELINE, step: STEP) -> None:
    at = pipeline.length
    is_met = at > 0 and step.awaits == ABOVE_HERE and pipeline.awaits[at - 1] == ABOVE_HERE
    pipeline.entries[at], pipeline.activities[at] = stream.entries[step.operation], step.activity
    pipeline.awaits[at], pipeline.length = NOTHING if is_met else step.awaits, at + 1
    if step.is_on_device:
        pipeline.strip_step, pipeline.awaits[at] = at, THE_DEVICE
    pipeline.lagging_lines = DEBLOCKING_LAG * (step.operation == order.DEBLOCK)


@native
def hand_to_workers(
    stream: r.STREAM, picture: r.PICTURE, pipeline: r.PIPELINE, o: OPERANDS, is_last: bool
) -> None:
    h = record_at(o.plan, HEADER)
    pipeline.picture, pipeline.operands, pipeline.ordinal = (
        address_of(picture),
        address_of(o),
        picture.ordinal,
    )
    pipeline.row_count, pipeline.ctb_log2, pipeline.reaches = (
        h.height_in_ctbs,
        h.ctb_log2,
        o.plan + h.reaches_offset,
    )
    pipeline.finished_rows = pipeline.arrived_rows = pipeline.sent_rows = pipeline.returned_rows = 0
    pipeline.released_rows = pipeline.row_count
    pipeline.strip_rows = pipeline.row_count * stream.least_strip_bytes // stream.frame_bytes + 1
    for at in range(pipeline.length):
        if pipeline.awaits[at] == REFERENCES:
            pipeline.released_rows = 0
    # Where intra blocks are few, a row would mostly sleep behind the one above.
    pipeline.has_wavefront = 2 * h.inter_area < h.width * h.height

    runs = array_at(o.plan + h.row_runs_offset, h.row_runs_count + 0, ROW_RUN)
    a_row = len(runs) // pipeline.row_count
    for row in range(pipeline.row_count):
        pipeline.row_steps[row], pipeline.row_states[row], pipeline.has_intra[row] = (
            0,
            r.WAITING,
            h.copy_area != 0,
        )
        for at in range(row * a_row, (row + 1) * a_row):
            pipeline.has_intra[row] |= runs[at].intra_blocks[0] < runs[at].intra_blocks[1]
        store64(o.progress + row * PROGRESS_BYTES, 0)
    for slot in range(REFERENCE_SLOTS):
        o.references[slot] = stream.grey_address if picture.reads[slot] == r.GREY else 0

    # Memory that is mapped goes back to the device once more, if a kernel is to read the frame.
    is_unmapped = picture.frame.host == picture.frame.device and stream.output != r.TO_HOST
    pipeline.is_final = is_last and not (stream.predicts_on_device or is_unmapped)
    if pipeline.is_final:
        picture.frame_address = o.target
    picture.is_with_workers, picture.pipeline_count = 1, picture.pipeline_count + 1
    lock(mutex_of(stream))
    open_pipeline(stream, pipeline)
    unlock_and_wake(stream, A_WORKER)
