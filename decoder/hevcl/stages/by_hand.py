"""Runs operations from Python, in the calling thread. Operands have the names of OPERANDS."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from hevcl.native.marks import prepare
from hevcl.native.memory import Bytes, page_aligned
from hevcl.native.records import address, new
from hevcl.plan.layout import Layout, SampleFormat
from hevcl.plan.records import Plan
from hevcl.stages import order
from hevcl.stages.host import entries as host
from hevcl.stages.order import HOST_SCRATCH_BYTES, OPERANDS, host_operand_bytes
from hevcl.stages.reference import entries as reference


def _operands(
    layout: Layout, plan: Plan, references: Sequence[Bytes], arrays: dict[str, np.ndarray]
) -> OPERANDS:
    return new(
        OPERANDS,
        plan=plan.data.ctypes.data,
        references=tuple(picture.ctypes.data for picture in references),
        picture_bytes=layout.nbytes,
        residual_bytes=arrays["residuals"].nbytes if "residuals" in arrays else 0,
        map_entries=layout.map_entries if "edges" in arrays else 0,
        **{name: array.ctypes.data for name, array in arrays.items()},
    )


@cache
def _prepare_reference(sample_format: SampleFormat) -> None:
    """Compile all of a format's steps together, as each start of a compiler takes seconds."""
    steps = [order.DRAW_MAPS, order.TRANSFORM, order.INTER, order.ADD_RESIDUALS, order.INTRA, order.DEBLOCK]
    steps += [order.SAO, *(order.SCREEN_RESIDUALS, order.KEEP_HALVES) * sample_format.screen_content]
    prepare(*(reference.entry_for(step, sample_format) for step in steps))


def run_reference(
    operation: int, layout: Layout, plan: Plan, references: Sequence[Bytes] = (), **arrays: np.ndarray
) -> None:
    operands, scratch = _operands(layout, plan, references, arrays), np.zeros(HOST_SCRATCH_BYTES, np.uint8)
    _prepare_reference(layout.format)
    reference.entry_for(operation, layout.format)(address(operands), scratch.ctypes.data)


def run_on_host(
    *operations: int,
    layout: Layout,
    plan: Plan,
    references: Sequence[Bytes] = (),
    allocate: Callable[[int], Bytes] = page_aligned,
    **arrays: np.ndarray,
) -> None:
    rows, scratch = plan.header.height_in_ctbs, allocate(HOST_SCRATCH_BYTES)
    arrays = {name: allocate(nbytes) for name, nbytes in host_operand_bytes(layout).items()} | arrays
    operands = _operands(layout, plan, references, arrays)
    for operation in operations:
        for row in range(rows):
            host.entry_for(operation, layout.format)(address(operands), row, scratch.ctypes.data)
