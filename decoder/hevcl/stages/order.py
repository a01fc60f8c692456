"""The order of the stages, and what each reads and writes. A placement turns it into a list of steps."""

from typing import Annotated, NamedTuple

import numpy as np

from hevcl.native.records import Array, Record, Records
from hevcl.plan.layout import MAP_SLACK, SMALLEST_CTB, Layout
from hevcl.plan.records import REFERENCE_SLOTS
from hevcl.stages import STAGES

# What time is spent on. The first two are `opencl.calls.UPLOAD` and `DOWNLOAD`.
ACTIVITIES = ("upload", "download", *STAGES, "rgb", "entropy", "submit")
# What a transfer carries. The output is a finished frame, on its way to the caller.
CARGOES = ("plan", "residual", "picture", "output")
PLAN, RESIDUAL, UNFINISHED_PICTURE, OUTPUT = range(4)

# Operations. The host applies SAO in place, and so first keeps the lines between CTB rows aside.
DRAW_MAPS, TRANSFORM, INTER, ADD_RESIDUALS, TRANSFORM_AND_ADD, INTRA, DEBLOCK, KEEP_BORDER, SAO = range(9)
# Only screen content has the next two.
SCREEN_RESIDUALS, KEEP_HALVES, RGB, OPERATIONS = range(SAO + 1, SAO + 5)

# What a plan holds. A step is skipped unless the plan has one of the things that it is for.
HAS_RESIDUALS, HAS_INTER, HAS_INTER_RESIDUALS, HAS_INTRA, HAS_CONSTRAINED_INTRA = (
    1 << bit for bit in range(5)
)
HAS_DEBLOCKING, HAS_SAO, HAS_SAO_EXCEPTIONS = (1 << bit for bit in range(5, 8))
HAS_SCREEN_RESIDUALS, HAS_HALVES, HAS_COPIES = (1 << bit for bit in range(8, 11))

# How a step uses a storage. The target is the frame, or the picture before SAO if that is on a device.
UNUSED, READS, WRITES = range(3)
# What a CTB row waits for before a step on the host: lines of its references; the row above to end the step,
# or to come to it; the row below to come to it; or a device to take the step for it.
NOTHING, REFERENCES, ABOVE_PAST, ABOVE_HERE, BELOW_HERE, THE_DEVICE = range(6)
ABOVE_UNDER_WAY = 6  # only in a timeline: ABOVE_PAST, for a row that an idle worker may follow
NO_STEP = -1


class STEP(Record):
    operation: int
    activity: int
    is_on_device: int
    is_for: int
    residuals: int
    target: int
    frame: int
    awaits: int


class OPERANDS(Record):
    """All that an operation works on: addresses on the host, kernel arguments on a device."""

    operation: int
    header: int  # the plan on the host, in either case
    plan: int
    residuals: int
    target: int
    frame: int
    edges: int
    motion: int
    references: Annotated[Array[int], REFERENCE_SLOTS]  # 0 where a slot is not used
    picture_bytes: int
    residual_bytes: int
    map_entries: int
    # Only on the host
    borders: int  # see host/sao.py
    progress: int  # see host/intra.py
    pause_lock: int  # a lock that is never free
    stop_flag: int  # the address of a reason to stop waiting
    # Only on a device
    mailbox: int
    mailbox_bytes: int
    stamp: int  # see intra.cl
    top: int  # with the next, the luma lines to deblock, or zeros for all
    bottom: int
    rgb: int
    conversion: int
    batch: int  # a plain buffer in place of `rgb`
    slot: int  # the place in it
    wait_count: int
    waits: Annotated[Array[int], REFERENCE_SLOTS]  # events, of references that are under way on other queues


GAVE_UP_WAITING = "intra prediction gave up waiting for a neighbouring block on the device"

HOST_SCRATCH_BYTES = 1 << 17  # that a thread lends to an operation
PROGRESS_BYTES = 64  # for each CTB row, so that no two share a cache line
BORDER_MARGIN = 64  # bytes around the kept lines, where vectors may reach


class CONVERSION(Record):
    """How one picture becomes RGB on a device. `parameters` and `curves` are buffers; see rgb.cl."""

    width: int
    height: int
    nbytes: int
    is_plain: int
    parameters: int
    curves: int


class _Step(NamedTuple):
    operation: int
    stage: str
    is_for: int
    residuals: int = UNUSED
    target: int = UNUSED
    frame: int = UNUSED
    awaits: int = NOTHING


_TRANSFORM = _Step(TRANSFORM, "transform", HAS_RESIDUALS, residuals=WRITES)
_INTER = _Step(INTER, "inter", HAS_INTER, target=WRITES, awaits=REFERENCES)
_ADD_RESIDUALS = _Step(ADD_RESIDUALS, "inter", HAS_INTER_RESIDUALS, residuals=READS, target=WRITES)
# With both on one side, the transform comes second and adds to the prediction, which saves a pass.
_TRANSFORM_AND_ADD = _Step(TRANSFORM_AND_ADD, "transform", HAS_RESIDUALS, residuals=WRITES, target=WRITES)
_SCREEN_RESIDUALS = _Step(SCREEN_RESIDUALS, "transform", HAS_SCREEN_RESIDUALS, residuals=WRITES)
_KEEP_HALVES = _Step(KEEP_HALVES, "inter", HAS_HALVES, residuals=WRITES)
_INTRA = _Step(INTRA, "intra", HAS_INTRA, residuals=READS, target=WRITES, awaits=ABOVE_PAST)
_DEBLOCK = _Step(DEBLOCK, "deblock", HAS_DEBLOCKING, target=WRITES, awaits=ABOVE_HERE)
_SAO_ON_DEVICE = [_Step(SAO, "sao", HAS_SAO, target=READS, frame=WRITES)]
_SAO_ON_HOST = [
    _Step(KEEP_BORDER, "sao", HAS_SAO, target=WRITES, awaits=ABOVE_HERE),
    _Step(SAO, "sao", HAS_SAO, target=WRITES, awaits=BELOW_HERE),
]


def steps_for(offload: tuple[str, ...], intra_has_tickets: bool, screen_content: bool) -> Records:
    is_fused = ("transform" in offload) == ("inter" in offload)
    prediction = [_INTER, _TRANSFORM_AND_ADD] if is_fused else [_TRANSFORM, _INTER, _ADD_RESIDUALS]
    if screen_content:  # the colour transform needs all three residuals before one is added
        prediction = [_TRANSFORM, _SCREEN_RESIDUALS, _INTER, _KEEP_HALVES, _ADD_RESIDUALS]
    sao = _SAO_ON_DEVICE if "sao" in offload else _SAO_ON_HOST
    placed = [(step, step.stage in offload) for step in (*prediction, _INTRA, _DEBLOCK, *sao)]
    # Each side draws the maps that its own stages read. A device does so first, as that waits for no
    # reference; the host as late as it can, so that they are in its cache.
    read_maps = {
        "intra": HAS_INTRA if intra_has_tickets else HAS_CONSTRAINED_INTRA,
        "deblock": HAS_DEBLOCKING,
        "sao": HAS_SAO_EXCEPTIONS,
    }
    for side in (False, True):
        if readers := [stage for stage in read_maps if (stage in offload) == side]:
            place = 0 if side else [step.stage for step, _ in placed].index(readers[0])
            is_for = sum(read_maps[stage] for stage in readers)
            placed.insert(place, (_Step(DRAW_MAPS, "deblock", is_for), side))

    steps = np.zeros(len(placed), STEP)
    for row, (step, is_on_device) in zip(steps, placed, strict=True):
        row["activity"], row["is_on_device"] = ACTIVITIES.index(step.stage), is_on_device
        for name in step._fields:
            if name != "stage":
                row[name] = getattr(step, name)
    return steps


def first_unread_section(offload: tuple[str, ...]) -> str:
    """Of a plan. A device needs only what comes before it."""
    if "intra" in offload:
        return "waves"
    return "intra_blocks" if "transform" in offload or "inter" in offload else "transform_blocks"


def host_operand_bytes(layout: Layout) -> dict[str, int]:
    """Of the scratch memory that only the host's stages use."""
    rows, entries = layout.height // SMALLEST_CTB + 2, layout.map_entries + MAP_SLACK
    line_bytes = layout.planes[0].pitch * layout.sample_type.itemsize
    return {
        "edges": 2 * entries,
        "motion": 4 * entries,
        "borders": 2 * BORDER_MARGIN + rows * 3 * 2 * line_bytes,
        "progress": rows * PROGRESS_BYTES,
    }
