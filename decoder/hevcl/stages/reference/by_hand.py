"""Runs one operation of the reference from Python, in the calling thread."""

from collections.abc import Sequence

import numpy as np

from hevcl.native.memory import Bytes
from hevcl.native.records import address, new
from hevcl.plan.layout import Layout
from hevcl.plan.records import Plan
from hevcl.stages.order import HOST_SCRATCH_BYTES, OPERANDS
from hevcl.stages.reference.entries import entry_for


def run_reference(
    operation: int, layout: Layout, plan: Plan, references: Sequence[Bytes] = (), **operands: np.ndarray
) -> None:
    """The operands have the names of OPERANDS, and the sizes that the layout gives them."""
    record = new(
        OPERANDS,
        operation=operation,
        plan=plan.data.ctypes.data,
        references=tuple(reference.ctypes.data for reference in references),
        picture_bytes=layout.nbytes,
        residual_bytes=operands["residuals"].nbytes if "residuals" in operands else 0,
        map_entries=layout.map_entries if "edges" in operands else 0,
        **{name: array.ctypes.data for name, array in operands.items()},
    )
    scratch = np.zeros(HOST_SCRATCH_BYTES, np.uint8)
    entry_for(operation, layout.format)(address(record), 1, scratch.ctypes.data)
