"""Launches an operation's kernel for a plan. Nothing here waits for the device, or imports pyopencl."""

from typing import Annotated

from hevcl.native.intrinsics import array_at, field_address, record_at
from hevcl.native.marks import entry_point, inlined, native
from hevcl.native.records import INT32, Array, Record
from hevcl.opencl import calls
from hevcl.opencl.calls import CHANNEL, enqueued, event_slot, functions, note_status
from hevcl.plan.records import HEADER, REFERENCE_SLOTS
from hevcl.stages import order
from hevcl.stages.device.tuning import CPU_GROUPS, IntraSchedule
from hevcl.stages.order import CONVERSION, OPERANDS

UNSET = -1
MOST_ARGUMENTS = 67  # those of inter_of_bundle


class KERNEL(Record):
    handle: int
    activity: int
    lanes: int
    batch: int  # records a work-group
    uses_svm: int  # for pictures and residuals
    arguments: Annotated[Array[int], MOST_ARGUMENTS]  # as they were last set, or UNSET


class PROGRAM(Record):
    """All that is needed to launch a stream's kernels. `kernels` is an array of KERNEL by operation."""

    kernels: int
    has_cpu_shape: int
    intra_schedule: int
    matrices: int
    alarm: int


_IN_ORDER, BY_WAVE = IntraSchedule.IN_ORDER.value, IntraSchedule.BY_WAVE.value
AS_BUFFER, AS_PICTURE, AS_INTEGER = range(3)  # kinds of argument
_LAST_STAMP = 0xFFFF
# Work-groups that wait for their neighbours hold on to the device, so start few more than can work.
_FEWEST_HOLDERS, _USUAL_HOLDERS, _MOST_HOLDERS = 256, 512, 2048


@native
def set_argument(channel: CHANNEL, kernel: KERNEL, index: int, kind: int, value: int) -> None:
    if kernel.arguments[index] != value and not channel.status:
        cl, channel.value, kernel.arguments[index] = functions(channel), value, value
        if kind == AS_PICTURE and kernel.uses_svm:
            status = calls.set_svm_argument(cl.clSetKernelArgSVMPointer, kernel.handle, index, value)
        else:
            size, place = 4 if kind == AS_INTEGER else 8, field_address(channel, "value")
            status = calls.set_argument(cl.clSetKernelArg, kernel.handle, index, size, place)
        note_status(channel, status)


@native
def enqueue(channel: CHANNEL, kernel: KERNEL, groups: int, rows: int, wait_count: int, waits: int) -> None:
    if not channel.status:
        sizes, place = channel.sizes, field_address(channel, "sizes")
        sizes[0], sizes[1], sizes[2], sizes[3] = groups * kernel.lanes, rows, kernel.lanes, 1
        function, slot = functions(channel).clEnqueueNDRangeKernel, event_slot(channel, kernel.activity)
        status = calls.launch_kernel(
            function, channel.queue, kernel.handle, 2, 0, place, place + 16, wait_count, waits, slot
        )
        enqueued(channel, status, kernel.activity, 0)


@inlined
def _groups(program: PROGRAM, kernel: KERNEL, records: int) -> int:
    return CPU_GROUPS if program.has_cpu_shape else (records + kernel.batch - 1) // kernel.batch


@native
def groups_for(program: PROGRAM, kernel: KERNEL, operation: int, h: HEADER) -> int:
    """Of the operation's one launch; for deblocking, in each of its rows. Waves have a launch each."""
    planes = 3 if h.chroma_format else 1
    if operation == order.INTER or operation == order.KEEP_HALVES:
        return _groups(program, kernel, h.prediction_blocks_count + 0) * planes
    if operation == order.DRAW_MAPS:
        return _groups(program, kernel, h.leaves_count + h.prediction_blocks_count)
    if operation == order.DEBLOCK:
        return _groups(program, kernel, h.width // 8 + 1)
    if operation == order.SAO:
        return _groups(program, kernel, h.ctbs_count + 0) * planes
    if operation != order.INTRA:
        return _groups(program, kernel, h.transform_blocks_count + 0)
    if program.intra_schedule == _IN_ORDER:
        return planes
    count = h.intra_blocks_count + 0
    wanted = 4 * count // h.generations_count if h.generations_count else _USUAL_HOLDERS
    return min(max(wanted, _FEWEST_HOLDERS), min(_MOST_HOLDERS, count))


@native
def crossing_rows(h: HEADER, top: int, bottom: int) -> int:
    """Of all planes, between these luma lines. A `bottom` of 0 is the picture's."""
    planes, reaches_end = 3 if h.chroma_format else 1, not 0 < bottom < h.height
    lines = (h.height if reaches_end else bottom) - top
    return lines // 8 + (planes - 1) * ((lines >> (h.chroma_format == 1)) // 8) + planes * reaches_end


@native
def runs_of_wave(plan: int, wave: int) -> int:
    """0 past the last wave."""
    h = record_at(plan, HEADER)
    ends = array_at(plan + h.waves_offset, h.waves_count + 0, INT32)
    return ends[wave] - (ends[wave - 1] if wave else 0) if wave < len(ends) else 0


@native
def next_stamp(channel: CHANNEL, stamp: int, mailbox: int, nbytes: int) -> int:
    """The mailbox is cleared before the first, and whenever stamps come round."""
    if stamp % _LAST_STAMP == 0 and not channel.status:
        function, zero = functions(channel).clEnqueueFillBuffer, field_address(channel, "value")
        channel.value = 0
        note_status(channel, calls.fill_buffer(function, channel.queue, mailbox, zero, 4, 0, nbytes, 0, 0, 0))
    return stamp % _LAST_STAMP + 1


@native
def _inter(channel: CHANNEL, kernel: KERNEL, o: OPERANDS, groups: int) -> None:
    target, waits = (o.target, o.wait_count) if o.operation == order.INTER else (o.residuals, 0)
    set_argument(channel, kernel, 1, AS_PICTURE, target)
    for slot in range(REFERENCE_SLOTS):
        # NVIDIA refuses a launch once an argument has changed to or from an SVM pointer.
        set_argument(channel, kernel, 2 + slot, AS_PICTURE, o.references[slot] or target * kernel.uses_svm)
    enqueue(channel, kernel, groups, 1, waits, field_address(o, "waits") if waits else 0)


@native
def _intra(channel: CHANNEL, program: PROGRAM, kernel: KERNEL, o: OPERANDS, groups: int) -> None:
    set_argument(channel, kernel, 1, AS_PICTURE, o.residuals)
    set_argument(channel, kernel, 2, AS_BUFFER, o.edges)
    set_argument(channel, kernel, 3, AS_PICTURE, o.target)
    set_argument(channel, kernel, 4, AS_BUFFER, o.mailbox)
    set_argument(channel, kernel, 5, AS_BUFFER, program.alarm)
    if program.intra_schedule == BY_WAVE:
        first = 0
        for wave in range(record_at(o.header, HEADER).waves_count):
            set_argument(channel, kernel, 6, AS_INTEGER, first)
            enqueue(channel, kernel, runs_of_wave(o.header, wave), 1, 0, 0)
            first += runs_of_wave(o.header, wave)
        return
    if program.intra_schedule != _IN_ORDER:
        o.stamp = next_stamp(channel, o.stamp, o.mailbox, o.mailbox_bytes)
    set_argument(channel, kernel, 6, AS_INTEGER, o.stamp)
    enqueue(channel, kernel, groups, 1, 0, 0)


@native
def to_rgb(channel: CHANNEL, kernel: KERNEL, o: OPERANDS) -> None:
    conversion = record_at(o.conversion, CONVERSION)
    for index in range(4):  # these buffers do not last, and a freed one's handle may come again
        kernel.arguments[index] = UNSET
    set_argument(channel, kernel, 0, AS_PICTURE, o.frame)
    set_argument(channel, kernel, 1, AS_BUFFER if o.batch else AS_PICTURE, o.batch or o.rgb)
    set_argument(channel, kernel, 2, AS_BUFFER, conversion.parameters)
    set_argument(channel, kernel, 3, AS_BUFFER, conversion.curves)
    set_argument(channel, kernel, 4, AS_INTEGER, o.slot)
    pixels = conversion.width * conversion.height
    groups = conversion.height if conversion.is_plain else (pixels - 1) // kernel.lanes + 1
    enqueue(channel, kernel, CPU_GROUPS if kernel.lanes == 1 else groups, 1, 0, 0)


@entry_point(CHANNEL, PROGRAM, OPERANDS)
def launch(channel: CHANNEL, program: PROGRAM, o: OPERANDS) -> None:
    operation = o.operation
    kernel = array_at(program.kernels, order.OPERATIONS, KERNEL)[operation]
    if operation == order.RGB:
        to_rgb(channel, kernel, o)
        return
    h = record_at(o.header, HEADER)
    groups, rows = groups_for(program, kernel, operation, h), 1
    set_argument(channel, kernel, 0, AS_BUFFER, o.plan)
    if operation == order.INTER or operation == order.KEEP_HALVES:
        _inter(channel, kernel, o, groups)
        return
    if operation == order.INTRA:
        _intra(channel, program, kernel, o, groups)
        return
    if operation == order.DRAW_MAPS:
        set_argument(channel, kernel, 1, AS_BUFFER, o.edges)
        set_argument(channel, kernel, 2, AS_BUFFER, o.motion)
    elif operation == order.DEBLOCK:
        set_argument(channel, kernel, 1, AS_BUFFER, o.edges)
        set_argument(channel, kernel, 2, AS_BUFFER, o.motion)
        set_argument(channel, kernel, 3, AS_PICTURE, o.target)
        set_argument(channel, kernel, 4, AS_INTEGER, o.top)
        set_argument(channel, kernel, 5, AS_INTEGER, o.bottom or h.height + 0)
        rows = 1 if program.has_cpu_shape else crossing_rows(h, o.top, o.bottom)
    elif operation == order.SAO:
        set_argument(channel, kernel, 1, AS_BUFFER, o.edges)
        set_argument(channel, kernel, 2, AS_PICTURE, o.target)
        set_argument(channel, kernel, 3, AS_PICTURE, o.frame)
    elif operation == order.SCREEN_RESIDUALS:
        set_argument(channel, kernel, 1, AS_PICTURE, o.residuals)
    elif operation == order.ADD_RESIDUALS:
        set_argument(channel, kernel, 1, AS_PICTURE, o.residuals)
        set_argument(channel, kernel, 2, AS_PICTURE, o.target)
    else:
        adds = int(operation == order.TRANSFORM_AND_ADD)
        set_argument(channel, kernel, 1, AS_BUFFER, program.matrices)
        set_argument(channel, kernel, 2, AS_PICTURE, o.residuals)
        set_argument(channel, kernel, 3, AS_PICTURE if adds else AS_BUFFER, o.target * adds)
        set_argument(channel, kernel, 4, AS_INTEGER, adds)
    enqueue(channel, kernel, groups, rows, 0, 0)
