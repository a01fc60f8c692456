"""The order of the stages, and what each reads and writes. A placement turns it into a list of steps."""

from typing import NamedTuple

import numpy as np

from hevcl.native.records import Records, record, words
from hevcl.plan.records import REFERENCE_SLOTS
from hevcl.stages import STAGES

# What time is spent on. The first two are `opencl.calls.UPLOAD` and `DOWNLOAD`.
ACTIVITIES = ("upload", "download", *STAGES, "rgb", "entropy", "submit")

# Operations. A kernel deblocks in both directions at once, and the host in two passes.
DRAW_MAPS, TRANSFORM, INTER, ADD_RESIDUALS, TRANSFORM_AND_ADD, INTRA, DEBLOCK, DEBLOCK_ACROSS, SAO, RGB = (
    range(10)
)
OPERATIONS = RGB + 1

# What a plan holds. A step is skipped unless the plan has one of the things that it is for.
HAS_RESIDUALS, HAS_INTER, HAS_INTER_RESIDUALS, HAS_INTRA, HAS_CONSTRAINED_INTRA = (
    1 << bit for bit in range(5)
)
HAS_DEBLOCKING, HAS_SAO, HAS_SAO_EXCEPTIONS = (1 << bit for bit in range(5, 8))

# How a step uses a storage. The target is the picture before SAO, which is the frame if there is no SAO.
UNUSED, READS, WRITES = range(3)
STEP = record(**words("operation activity is_on_device is_for residuals target frame"))

# All that an operation works on: addresses on the host, kernel arguments on a device.
OPERANDS = record(
    operation="i8",
    header="i8",  # the plan on the host, in either case
    **words("plan residuals target frame edges motion"),
    references=("i8", REFERENCE_SLOTS),  # 0 where a slot is not used
    **words("picture_bytes residual_bytes map_entries"),
    # Only on a device
    **words("mailbox mailbox_bytes stamp"),  # see intra.cl
    **words("rgb conversion"),
    wait_count="i8",
    waits=("i8", REFERENCE_SLOTS),  # events, of references that are under way on other queues
)

HOST_SCRATCH_BYTES = 1 << 17  # that a thread lends to an operation

# How one picture becomes RGB; see rgb.cl.
CONVERSION = record(place=("i4", 8), weights=("i8", 16), **words("height nbytes"))


class _Step(NamedTuple):
    operation: int
    stage: str
    is_for: int
    residuals: int = UNUSED
    target: int = UNUSED
    frame: int = UNUSED


_TRANSFORM = _Step(TRANSFORM, "transform", HAS_RESIDUALS, residuals=WRITES)
_INTER = _Step(INTER, "inter", HAS_INTER, target=WRITES)
_ADD_RESIDUALS = _Step(ADD_RESIDUALS, "inter", HAS_INTER_RESIDUALS, residuals=READS, target=WRITES)
# With both on a device, the transform comes second and adds to the prediction, which saves a pass.
_TRANSFORM_AND_ADD = _Step(TRANSFORM_AND_ADD, "transform", HAS_RESIDUALS, residuals=WRITES, target=WRITES)
_INTRA = _Step(INTRA, "intra", HAS_INTRA, residuals=READS, target=WRITES)
_DEBLOCK = _Step(DEBLOCK, "deblock", HAS_DEBLOCKING, target=WRITES)
_SAO = _Step(SAO, "sao", HAS_SAO, target=READS, frame=WRITES)


def steps_for(offload: tuple[str, ...], intra_has_tickets: bool) -> Records:
    is_fused = "transform" in offload and "inter" in offload
    prediction = [_INTER, _TRANSFORM_AND_ADD] if is_fused else [_TRANSFORM, _INTER, _ADD_RESIDUALS]
    deblocking = (
        [_DEBLOCK] if "deblock" in offload else [_DEBLOCK, _DEBLOCK._replace(operation=DEBLOCK_ACROSS)]
    )
    # Each side draws the maps that its own stages read. That comes first, as it waits for no reference.
    read_maps = {
        "intra": HAS_INTRA if intra_has_tickets else HAS_CONSTRAINED_INTRA,
        "deblock": HAS_DEBLOCKING,
        "sao": HAS_SAO_EXCEPTIONS,
    }
    placed = []
    for side in (True, False):
        if is_for := sum(facts for stage, facts in read_maps.items() if (stage in offload) == side):
            placed.append((_Step(DRAW_MAPS, "deblock", is_for), side))
    placed += [(step, step.stage in offload) for step in (*prediction, _INTRA, *deblocking, _SAO)]

    steps = np.zeros(len(placed), STEP)
    for row, (step, is_on_device) in zip(steps, placed, strict=True):
        row["activity"], row["is_on_device"] = ACTIVITIES.index(step.stage), is_on_device
        for name in step._fields:
            if name != "stage":
                row[name] = getattr(step, name)
    return steps
