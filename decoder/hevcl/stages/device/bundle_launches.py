"""Launches the kernels of bundles.cl. A bundle is small pictures, of any streams, that share each launch."""

from typing import Annotated

from hevcl.native.intrinsics import array_at, field_address, record_at, size_of
from hevcl.native.marks import inlined, native
from hevcl.native.records import I32, INT32, U8, Array, Record, View
from hevcl.opencl import calls
from hevcl.opencl.calls import CHANNEL, functions, note_status
from hevcl.plan.layout import Layout
from hevcl.plan.records import HEADER, REFERENCE_SLOTS
from hevcl.stages import order
from hevcl.stages.device import launches
from hevcl.stages.device.launches import AS_BUFFER, AS_INTEGER, KERNEL, PROGRAM, UNSET, enqueue, set_argument
from hevcl.stages.order import STEP

MOST_MEMBERS, MOST_REFERENCES = 16, 64  # OpenCL promises room for 128 pointers among a kernel's arguments
PLAN_BYTES = 2 << 20  # of a BUNDLE and the plans that follow it


class BUNDLE(Record):
    """The head of a bundle, as its kernels read it.

    For each member: its plan's offset from this record, and which of the references is in each of its slots.
    """

    plans: Annotated[Array[I32], MOST_MEMBERS]
    references: Annotated[Array[U8], MOST_MEMBERS, REFERENCE_SLOTS]


# Each member's part of the scratch buffer, in bytes. The mailbox is last, as only tickets need it.
SCRATCH_PARTS = {
    "PICTURE": 1 << 20,
    "RESIDUALS": 2 << 20,
    "EDGES": 1 << 17,
    "MOTION": 1 << 18,
    "MAILBOX": 2 << 20,
}


class BUNDLE_OPERANDS(Record):
    program: int
    header: int  # the BUNDLE and its plans on the host
    plans: int  # the buffer with their copy
    scratch: int
    scratch_bytes: int
    stamp: int
    count: int
    reference_count: int
    facts: Annotated[Array[int], MOST_MEMBERS]  # what each plan holds; see order.py
    frames: Annotated[Array[int], MOST_MEMBERS]
    references: Annotated[Array[int], MOST_REFERENCES]
    ends: Annotated[Array[I32], MOST_MEMBERS]  # of each member's work-groups in the launch at hand


_FIRST_OWN_ARGUMENT = 3  # after those that all these kernels have


def fits_a_bundle(layout: Layout) -> bool:
    entries = layout.map_entries
    needs = layout.nbytes, layout.residual_bytes, 2 * entries, 4 * entries, layout.mailbox_bytes
    fits = all(need <= room for need, room in zip(needs, SCRATCH_PARTS.values(), strict=True))
    return fits and not (layout.separate_planes or layout.format.screen_content)


@inlined
def _plan_of(o: BUNDLE_OPERANDS, member: int) -> int:
    return o.header + record_at(o.header, BUNDLE).plans[member]


@native
def _enqueue_all(channel: CHANNEL, kernel: KERNEL, o: BUNDLE_OPERANDS, groups: int) -> None:
    if groups and not channel.status:
        function, ends = functions(channel).clSetKernelArg, field_address(o, "ends")
        note_status(
            channel, calls.set_argument(function, kernel.handle, 2, MOST_MEMBERS * size_of(INT32), ends)
        )
        enqueue(channel, kernel, groups, 1, 0, 0)


@native
def _launch_waves(channel: CHANNEL, kernel: KERNEL, o: BUNDLE_OPERANDS) -> None:
    wave, groups = 0, 1
    while groups:
        groups = 0
        for member in range(MOST_MEMBERS):
            groups += launches.runs_of_wave(_plan_of(o, member), wave) if member < o.count else 0
            o.ends[member] = groups
        set_argument(channel, kernel, _FIRST_OWN_ARGUMENT + 1, AS_INTEGER, wave)
        _enqueue_all(channel, kernel, o, groups)
        wave += 1


@native
def _set_picture(channel: CHANNEL, kernel: KERNEL, index: int, handle: int) -> None:
    if handle:  # streams come and go, and a freed buffer's handle may come again
        kernel.arguments[_FIRST_OWN_ARGUMENT + index] = UNSET
    set_argument(channel, kernel, _FIRST_OWN_ARGUMENT + index, AS_BUFFER, handle)


@native
def _launch_step(channel: CHANNEL, o: BUNDLE_OPERANDS, step: order.STEP) -> None:
    program, operation = record_at(o.program, PROGRAM), step.operation
    kernel = array_at(program.kernels, order.OPERATIONS, KERNEL)[operation]
    set_argument(channel, kernel, 0, AS_BUFFER, o.plans)
    set_argument(channel, kernel, 1, AS_BUFFER, o.scratch)
    if operation == order.INTER:
        for index in range(MOST_REFERENCES):
            _set_picture(channel, kernel, index, o.references[index] * (index < o.reference_count))
    elif operation == order.SAO:
        for member in range(MOST_MEMBERS):
            _set_picture(channel, kernel, member, o.frames[member] * (member < o.count))
    elif operation == order.TRANSFORM_AND_ADD:
        set_argument(channel, kernel, _FIRST_OWN_ARGUMENT, AS_BUFFER, program.matrices)
    elif operation == order.INTRA:
        set_argument(channel, kernel, _FIRST_OWN_ARGUMENT, AS_BUFFER, program.alarm)
        if program.intra_schedule == launches.BY_WAVE:
            _launch_waves(channel, kernel, o)
            return
        set_argument(channel, kernel, _FIRST_OWN_ARGUMENT + 1, AS_INTEGER, o.stamp)
    groups = 0
    for member in range(MOST_MEMBERS):
        if member < o.count and (o.facts[member] & step.is_for or operation == order.SAO):
            h = record_at(_plan_of(o, member), HEADER)
            rows = launches.crossing_rows(h, 0, 0) if operation == order.DEBLOCK else 1
            groups += rows * launches.groups_for(program, kernel, operation, h)
        o.ends[member] = groups
    _enqueue_all(channel, kernel, o, groups)


@native
def launch_bundle(channel: CHANNEL, o: BUNDLE_OPERANDS, steps: View[STEP]) -> None:
    if record_at(o.program, PROGRAM).intra_schedule != launches.BY_WAVE:
        o.stamp = launches.next_stamp(channel, o.stamp, o.scratch, o.scratch_bytes)  # first: it may clear all
    for index in range(len(steps)):
        _launch_step(channel, o, steps[index])
