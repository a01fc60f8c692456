"""A plan, what each kernel gets for it, and what the reference makes of that."""

from typing import NamedTuple

import numpy as np

from hevcl.native.memory import Bytes
from hevcl.plan.layout import Layout, SampleFormat, Samples
from hevcl.plan.records import Plan
from hevcl.stages import order
from hevcl.stages.by_hand import run_reference
from hevcl.study.plans import facts

Strip = tuple[int, int]  # the luma lines of a launch


class Step(NamedTuple):
    operation: int
    stage: str  # that a fault counts for
    is_for: int  # the engine launches it only for a plan that has this
    output: str  # a name of OPERANDS
    section: str  # that has the blocks of its output
    how: str = ""  # what sets it apart from its stage's first step


_BLOCKS = "transform_blocks"
STEPS = {
    "draw_maps": Step(order.DRAW_MAPS, "maps", -1, "edges", "leaves"),
    "transform": Step(order.TRANSFORM, "transform", order.HAS_RESIDUALS, "residuals", _BLOCKS),
    "screen_residuals": Step(
        order.SCREEN_RESIDUALS,
        "transform",
        order.HAS_SCREEN_RESIDUALS,
        "residuals",
        _BLOCKS,
        ", in `screen_residuals`",
    ),
    "fused_transform": Step(
        order.TRANSFORM_AND_ADD, "transform", order.HAS_RESIDUALS, "target", _BLOCKS, ", with `adds`"
    ),
    "add_inter_residuals": Step(
        order.ADD_RESIDUALS, "transform", order.HAS_RESIDUALS, "target", _BLOCKS, ", in `add_inter_residuals`"
    ),
    "inter": Step(order.INTER, "inter", order.HAS_INTER, "target", "prediction_blocks"),
    "keep_halves": Step(
        order.KEEP_HALVES, "inter", order.HAS_HALVES, "residuals", "prediction_blocks", ", in `keep_halves`"
    ),
    "intra": Step(order.INTRA, "intra", order.HAS_INTRA, "target", "intra_blocks"),
    "deblock": Step(order.DEBLOCK, "deblock", order.HAS_DEBLOCKING, "target", "leaves"),
    "sao": Step(order.SAO, "sao", order.HAS_SAO, "frame", "ctbs"),
}


def steps_of(sample_format: SampleFormat) -> list[str]:
    absent = ("fused_transform",) if sample_format.screen_content else ("screen_residuals", "keep_halves")
    return [step for step in STEPS if step not in absent]


class Inputs(NamedTuple):
    """Whole buffers. Each step has its own, so that one fault fails one step."""

    references: list[Bytes]  # by slot
    blank: Bytes  # before inter prediction
    predicted: Bytes
    with_residuals: Bytes
    unfiltered: Bytes
    deblocked: Bytes
    # What outputs hold beforehand, so that a sample which is left out shows, and one written out of place.
    stale_frame: Bytes
    stale_residuals: Bytes


class Case:
    def __init__(
        self, layout: Layout, plan: Plan, planes: range, inputs: Inputs, strips: list[Strip]
    ) -> None:
        """`planes` are those that the plan is for. Deblocking is tried whole, and then in `strips`."""
        self.layout, self.plan, self.planes, self.inputs, self.strips = layout, plan, planes, inputs, strips
        self.plan_in_order = plan  # with its intra blocks in decoding order, unless it is only for tickets
        self.steps = [step for step in steps_of(layout.format) if facts(plan) & STEPS[step].is_for]
        self.answers: dict[str, Bytes] = {}  # by step, as far as they are known
        self.maps = self._draw_maps()
        self.transformed = inputs.stale_residuals.copy()
        run_reference(order.TRANSFORM, layout, plan, residuals=self.transformed)
        self.residuals = self.transformed.copy()
        for step in ("screen_residuals", "keep_halves"):
            if step in self.steps:
                run_reference(
                    STEPS[step].operation, layout, plan, inputs.references, residuals=self.residuals
                )

    def buffers(self, step: str) -> dict[str, Bytes]:
        """The buffers as they are before the step, by the names of OPERANDS."""
        inputs = self.inputs
        return {
            "draw_maps": {},
            "transform": {"residuals": inputs.stale_residuals},
            "screen_residuals": {"residuals": self.transformed},
            "fused_transform": {"residuals": inputs.stale_residuals, "target": inputs.predicted},
            "add_inter_residuals": {"residuals": self.residuals, "target": inputs.predicted},
            "inter": {"target": inputs.blank},
            "keep_halves": {"residuals": inputs.stale_residuals},
            "intra": {"residuals": self.residuals, "target": inputs.with_residuals},
            "deblock": {"target": inputs.unfiltered},
            "sao": {"target": inputs.deblocked, "frame": inputs.stale_frame},
        }[step]

    def reads_maps(self, step: str, has_tickets: bool) -> bool:
        """Where it does not, the engine may leave them undrawn."""
        header = self.plan.header
        if step == "intra":
            return has_tickets or bool(header.constrained_intra_pred)
        return step == "deblock" or (step == "sao" and bool(header.has_unfiltered))

    def expected(self, step: str) -> Bytes:
        """The step's output. The reference adds residuals only in a pass of their own."""
        step = "add_inter_residuals" if step == "fused_transform" else step
        if step not in self.answers:
            self.answers[step] = self.ask_reference(step)
        return self.answers[step]

    def ask_reference(self, step: str) -> Bytes:
        """The reference's result for the plan as it is now."""
        buffers, name = self.buffers(step), STEPS[step].output
        operands = buffers | self._draw_maps() | {name: buffers[name].copy()}
        run_reference(STEPS[step].operation, self.layout, self.plan, self.inputs.references, **operands)
        return operands[name]

    def views(self, picture: Bytes) -> list[Samples]:
        return self.layout.views(picture)[self.planes.start : self.planes.stop]

    def _draw_maps(self) -> dict[str, np.ndarray]:
        """They start unlike a device's, so that an entry which both leave out shows."""
        entries = self.layout.map_entries
        maps = {"edges": np.full(entries, -2, "i2"), "motion": np.full(entries, -2, "i4")}
        run_reference(order.DRAW_MAPS, self.layout, self.plan, (), **maps)
        return maps
