"""Deblocking on a device in the middle of a pipeline, a strip of CTB rows at a time. The submitter runs it.

The next picture can then be predicted from the top of this one while its bottom is yet to cross the bus.
A strip is its rows moved up by four lines, as in `stages/host/deblock.py`, so it touches no other.
"""

from hevcl.engine.bus import is_on_the_bus
from hevcl.engine.records import PICTURE, PIPELINE, STREAM, WORKSPACE
from hevcl.engine.rows import has_strip, return_strip
from hevcl.engine.signals import A_WORKER, mutex_of, unlock_and_wake
from hevcl.native.intrinsics import record_at
from hevcl.native.locks import lock
from hevcl.native.marks import native
from hevcl.opencl.calls import CHANNEL, DOWNLOAD, UPLOAD, flush, marker
from hevcl.opencl.memory import MEMORY
from hevcl.opencl.storage import STORAGE, copy_part
from hevcl.plan.planes import plane_count, plane_place, plane_size, subsampling
from hevcl.plan.records import HEADER
from hevcl.stages import order
from hevcl.stages.device.launches import PROGRAM, launch


@native
def _copy_strip(stream: STREAM, channel: CHANNEL, frame: STORAGE, o: order.OPERANDS, direction: int) -> None:
    h = record_at(o.header, HEADER)
    for plane in range(plane_count(h)):
        (origin, pitch), shift_y = plane_place(h, plane), subsampling(h, plane)[1]
        first = max((o.top >> shift_y) - 4, 0)
        end = (o.bottom >> shift_y) - 4 if o.bottom < h.height else plane_size(h, plane)[1]
        start, count = origin + first * pitch, (end - first) * pitch
        copy_part(channel, frame, direction, start * stream.sample_size, count * stream.sample_size)


@native
def _take_strip(stream: STREAM, pipeline: PIPELINE, o: order.OPERANDS) -> bool:
    """Give the last strip back to the workers, and set the next one's lines. True if it did either."""
    lock(mutex_of(stream))
    has_returned = pipeline.returned_rows < pipeline.sent_rows
    if has_returned:
        return_strip(stream, pipeline)
    end = pipeline.arrived_rows if has_strip(stream, pipeline) else 0
    if end:
        o.top, o.bottom, pipeline.sent_rows = (
            pipeline.sent_rows << pipeline.ctb_log2,
            end << pipeline.ctb_log2,
            end,
        )
    unlock_and_wake(stream, A_WORKER if has_returned else 0)
    return has_returned or end > 0


@native
def serve_strips(stream: STREAM, picture: PICTURE, workspace: WORKSPACE, channel: CHANNEL) -> bool:
    """Call when the picture awaits no event. Returns whether a strip came back or went on."""
    pipeline, o = workspace.pipeline, workspace.on_device
    is_uploaded = o.bottom != 0  # an emulated bus has kept it waiting
    has_moved = is_uploaded or _take_strip(stream, pipeline, o)
    if not o.bottom:
        return has_moved
    label = channel.label
    label.cargo, label.step, label.row = (
        order.UNFINISHED_PICTURE,
        pipeline.strip_step,
        o.top >> pipeline.ctb_log2,
    )
    if not is_uploaded:
        o.operation, o.target = order.DEBLOCK, record_at(picture.frame.device, MEMORY).handle
        _copy_strip(stream, channel, picture.frame, o, UPLOAD)
    if not is_on_the_bus(stream, picture, channel, UPLOAD):
        launch(channel, record_at(stream.program, PROGRAM), o)
        _copy_strip(stream, channel, picture.frame, o, DOWNLOAD)
        picture.event, channel.is_busy, o.top, o.bottom = marker(channel), 0, 0, 0
        picture.frame.device_is_stale = pipeline.strip_step + 1 < pipeline.length
        flush(channel)
    return True
