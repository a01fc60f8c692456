"""Launches an operation's kernel for a plan. Nothing here waits for the device, or imports pyopencl."""

from hevcl.native.intrinsics import array_at, field_address, record_at, size_of
from hevcl.native.jit import entry_point, inlined, native
from hevcl.native.records import INT32, Record, record, words
from hevcl.opencl import calls
from hevcl.opencl.calls import CHANNEL, enqueued, event_slot, functions, note_status
from hevcl.plan.records import HEADER, REFERENCE_SLOTS
from hevcl.stages import order
from hevcl.stages.device.tuning import CPU_GROUPS, IntraSchedule
from hevcl.stages.order import CONVERSION, OPERANDS

UNSET = -1
KERNEL = record(
    **words("handle activity lanes"),
    batch="i8",  # records a work-group
    uses_svm="i8",  # for pictures and residuals
    arguments=("i8", 2 + REFERENCE_SLOTS),  # as they were last set, or UNSET
)
# `kernels` is an array of KERNEL by operation.
PROGRAM = record(**words("kernels has_cpu_shape intra_schedule matrices alarm"))

_IN_ORDER, _BY_TICKET = IntraSchedule.IN_ORDER.value, IntraSchedule.BY_TICKET.value
_BUFFER, _PICTURE, _INTEGER = range(3)  # kinds of argument
_LAST_STAMP = 0xFFFF
# Work-groups that wait for their neighbours hold on to the device, so start few more than can work.
_FEWEST_HOLDERS, _USUAL_HOLDERS, _MOST_HOLDERS = 256, 512, 2048


@native
def _set(channel: Record, kernel: Record, index: int, kind: int, value: int) -> None:
    if kernel.arguments[index] != value and not channel.status:
        cl, channel.value, kernel.arguments[index] = functions(channel), value, value
        if kind == _PICTURE and kernel.uses_svm:
            status = calls.set_svm_argument(cl.clSetKernelArgSVMPointer, kernel.handle, index, value)
        else:
            size, place = 4 if kind == _INTEGER else 8, field_address(channel, "value")
            status = calls.set_argument(cl.clSetKernelArg, kernel.handle, index, size, place)
        note_status(channel, status)


@native
def _launch(channel: Record, kernel: Record, groups: int, rows: int, wait_count: int, waits: int) -> None:
    if not channel.status:
        sizes, place = channel.sizes, field_address(channel, "sizes")
        sizes[0], sizes[1], sizes[2], sizes[3] = groups * kernel.lanes, rows, kernel.lanes, 1
        function, slot = functions(channel).clEnqueueNDRangeKernel, event_slot(channel, kernel.activity)
        status = calls.launch_kernel(
            function, channel.queue, kernel.handle, 2, 0, place, place + 16, wait_count, waits, slot
        )
        enqueued(channel, status, kernel.activity, 0)


@inlined
def _groups(program: Record, kernel: Record, records: int) -> int:
    return CPU_GROUPS if program.has_cpu_shape else (records + kernel.batch - 1) // kernel.batch


@native
def _inter(channel: Record, kernel: Record, o: Record, groups: int) -> None:
    target, waits = (o.target, o.wait_count) if o.operation == order.INTER else (o.residuals, 0)
    _set(channel, kernel, 1, _PICTURE, target)
    for slot in range(REFERENCE_SLOTS):
        # NVIDIA refuses a launch once an argument has changed to or from an SVM pointer.
        _set(channel, kernel, 2 + slot, _PICTURE, o.references[slot] or target * kernel.uses_svm)
    _launch(channel, kernel, groups, 1, waits, field_address(o, "waits") if waits else 0)


@native
def _intra(channel: Record, program: Record, kernel: Record, o: Record, planes: int) -> None:
    h = record_at(o.header, HEADER)
    _set(channel, kernel, 1, _PICTURE, o.residuals)
    _set(channel, kernel, 2, _BUFFER, o.edges)
    _set(channel, kernel, 3, _PICTURE, o.target)
    _set(channel, kernel, 4, _BUFFER, o.mailbox)
    _set(channel, kernel, 5, _BUFFER, program.alarm)
    if program.intra_schedule == _BY_TICKET:
        o.stamp = o.stamp % _LAST_STAMP + 1
        if o.stamp == 1 and not channel.status:
            function, zero = functions(channel).clEnqueueFillBuffer, field_address(channel, "value")
            channel.value = 0
            status = calls.fill_buffer(
                function, channel.queue, o.mailbox, zero, 4, 0, o.mailbox_bytes, 0, 0, 0
            )
            note_status(channel, status)
        count = h.intra_blocks_count + 0
        wanted = 4 * count // h.generations_count if h.generations_count else _USUAL_HOLDERS
        _set(channel, kernel, 6, _INTEGER, o.stamp)
        _launch(channel, kernel, min(max(wanted, _FEWEST_HOLDERS), min(_MOST_HOLDERS, count)), 1, 0, 0)
    elif program.intra_schedule == _IN_ORDER:
        _set(channel, kernel, 6, _INTEGER, 0)
        _launch(channel, kernel, planes, 1, 0, 0)
    else:
        ends, first = array_at(o.header + h.waves_offset, h.waves_count + 0, INT32), 0
        for wave in range(len(ends)):
            _set(channel, kernel, 6, _INTEGER, first)
            _launch(channel, kernel, ends[wave] - first, 1, 0, 0)
            first = ends[wave] + 0


@native
def _rgb(channel: Record, program: Record, kernel: Record, o: Record) -> None:
    conversion, function = record_at(o.conversion, CONVERSION), functions(channel).clSetKernelArg
    _set(channel, kernel, 0, _PICTURE, o.frame)
    _set(channel, kernel, 1, _PICTURE, o.rgb)
    place, weights = field_address(conversion, "place"), field_address(conversion, "weights")
    note_status(channel, calls.set_argument(function, kernel.handle, 2, 8 * size_of(INT32), place))
    note_status(channel, calls.set_argument(function, kernel.handle, 3, 32 * size_of(INT32), weights))
    _launch(channel, kernel, CPU_GROUPS if kernel.lanes == 1 else conversion.height, 1, 0, 0)


@native
def render(channel: Record, kernel: Record, o: Record) -> None:
    conversion = record_at(o.conversion, CONVERSION)
    for index in range(4):  # these buffers do not last, and a freed one's handle may come again
        kernel.arguments[index] = UNSET
    _set(channel, kernel, 0, _PICTURE, o.frame)
    _set(channel, kernel, 1, _BUFFER if o.batch else _PICTURE, o.batch or o.rgb)
    _set(channel, kernel, 2, _BUFFER, conversion.recipe)
    _set(channel, kernel, 3, _BUFFER, conversion.curves)
    _set(channel, kernel, 4, _INTEGER, o.slot)
    groups = (conversion.width * conversion.height - 1) // kernel.lanes + 1
    _launch(channel, kernel, CPU_GROUPS if kernel.lanes == 1 else groups, 1, 0, 0)


@native
def launch(channel: Record, program: Record, o: Record) -> None:
    operation = o.operation
    kernel = array_at(program.kernels, order.OPERATIONS, KERNEL)[operation]
    if operation == order.RGB:
        _rgb(channel, program, kernel, o)
        return
    if operation == order.RENDER:
        render(channel, kernel, o)
        return
    h = record_at(o.header, HEADER)
    planes, rows = 3 if h.chroma_format else 1, 1
    _set(channel, kernel, 0, _BUFFER, o.plan)
    if operation == order.INTER or operation == order.KEEP_HALVES:
        _inter(channel, kernel, o, _groups(program, kernel, h.prediction_blocks_count + 0) * planes)
        return
    if operation == order.INTRA:
        _intra(channel, program, kernel, o, planes)
        return
    if operation == order.DRAW_MAPS:
        _set(channel, kernel, 1, _BUFFER, o.edges)
        _set(channel, kernel, 2, _BUFFER, o.motion)
        groups = _groups(program, kernel, h.leaves_count + h.prediction_blocks_count)
    elif operation == order.DEBLOCK:
        _set(channel, kernel, 1, _BUFFER, o.edges)
        _set(channel, kernel, 2, _BUFFER, o.motion)
        _set(channel, kernel, 3, _PICTURE, o.target)
        _set(channel, kernel, 4, _INTEGER, o.top)
        _set(channel, kernel, 5, _INTEGER, o.bottom or h.height + 0)
        groups = _groups(program, kernel, h.width // 8 + 1)
        if not program.has_cpu_shape:
            reaches_end = not 0 < o.bottom < h.height
            lines = (h.height if reaches_end else o.bottom) - o.top
            rows = lines // 8 + (planes - 1) * ((lines >> (h.chroma_format == 1)) // 8) + planes * reaches_end
    elif operation == order.SAO:
        _set(channel, kernel, 1, _BUFFER, o.edges)
        _set(channel, kernel, 2, _PICTURE, o.target)
        _set(channel, kernel, 3, _PICTURE, o.frame)
        groups = _groups(program, kernel, h.ctbs_count + 0) * planes
    elif operation == order.SCREEN_RESIDUALS:
        _set(channel, kernel, 1, _PICTURE, o.residuals)
        groups = _groups(program, kernel, h.transform_blocks_count + 0)
    elif operation == order.ADD_RESIDUALS:
        _set(channel, kernel, 1, _PICTURE, o.residuals)
        _set(channel, kernel, 2, _PICTURE, o.target)
        groups = _groups(program, kernel, h.transform_blocks_count + 0)
    else:
        adds = int(operation == order.TRANSFORM_AND_ADD)
        _set(channel, kernel, 1, _BUFFER, program.matrices)
        _set(channel, kernel, 2, _PICTURE, o.residuals)
        _set(channel, kernel, 3, _PICTURE if adds else _BUFFER, o.target * adds)
        _set(channel, kernel, 4, _INTEGER, adds)
        groups = _groups(program, kernel, h.transform_blocks_count + 0)
    _launch(channel, kernel, groups, rows, 0, 0)


@entry_point()
def launch_from_python(channel: int, program: int, operands: int) -> None:
    launch(record_at(channel, CHANNEL), record_at(program, PROGRAM), record_at(operands, OPERANDS))
