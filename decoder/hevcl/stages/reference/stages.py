"""Runs the host stages on a plan, each split among threads."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hevcl.native.memory import Bytes
from hevcl.plan.layout import Layout, Samples
from hevcl.plan.records import Plan
from hevcl.stages.reference import deblock, inter, intra, maps, sao, transform

Task = Callable[[], None]
# Runs a stage's independent tasks, and returns when all are done.
Runner = Callable[[str, Sequence[Task]], None]

_SAMPLES_A_TASK = 1 << 17  # less is not worth waking a thread


class HostStages:
    """The five stages for one plan. Pictures and residuals are the bytes of their buffers."""

    def __init__(self, layout: Layout, plan: Plan, run: Runner, threads: int) -> None:
        self._layout, self._plan, self._run = layout, plan, run
        self._header = plan.header_record
        self._parts = max(1, min(threads, layout.samples // _SAMPLES_A_TASK))
        self._edges, self._motion = np.empty(0, np.int16), np.empty(0, np.int32)

    def _split(
        self, stage: str, function: Callable[..., None], count: int, *arguments: Any, scratch: Any = None
    ) -> None:
        """Call `function(header, *arguments, [scratch,] first, end)` over parts of `range(count)`."""

        def task(first: int, end: int) -> Task:
            own = () if scratch is None else (np.zeros(*scratch),)
            return lambda: function(self._header, *arguments, *own, first, end)

        bounds = sorted({count * part // self._parts for part in range(self._parts + 1)})
        self._run(stage, [task(first, end) for first, end in itertools.pairwise(bounds)])

    def _samples(self, picture: Bytes) -> Samples:
        return picture.view(self._layout.sample_type)

    def _residuals(self, residuals: Bytes) -> Samples:
        return residuals.view(self._layout.format.residual_type)

    def _edge_map(self, needed: int = True) -> Samples:
        if needed and not len(self._edges):
            self._edges = np.empty(self._layout.map_entries, np.int16)
            self._motion = np.empty(self._layout.map_entries, np.int32)
            lists = self._plan.section("leaves"), self._plan.section("prediction_blocks")
            self._run("deblock", [lambda: maps.draw_maps(self._header, *lists, self._edges, self._motion)])
        return self._edges

    def transform(self, residuals: Bytes) -> None:
        blocks, *rest = map(self._plan.section, ("transform_blocks", "coefficients", "scaling_factors"))
        scratch = transform.SCRATCH_SHAPE, np.int64
        self._split(
            "transform",
            transform.transform,
            len(blocks),
            blocks,
            *rest,
            self._residuals(residuals),
            scratch=scratch,
        )

    def inter(self, references: Sequence[Bytes | None], picture: Bytes) -> None:
        blocks, *rest = map(self._plan.section, ("prediction_blocks", "slices", "weights"))
        samples = self._samples(picture)
        slots = tuple(samples if reference is None else self._samples(reference) for reference in references)
        scratch = inter.SCRATCH_SHAPE, np.int32
        self._split("inter", inter.inter, len(blocks), blocks, *rest, slots, samples, scratch=scratch)

    def add_inter_residuals(self, residuals: Bytes, picture: Bytes) -> None:
        blocks = self._plan.section("transform_blocks")
        arguments = blocks, self._residuals(residuals), self._samples(picture)
        self._split("inter", transform.add_inter_residuals, len(blocks), *arguments)

    def intra(self, residuals: Bytes, picture: Bytes) -> None:
        header = self._plan.header
        edges = self._edge_map(header.constrained_intra_pred)
        arguments = (
            self._plan.section("intra_blocks"),
            self._residuals(residuals),
            edges,
            self._samples(picture),
        )
        planes = 3 if header.chroma_format else 1
        self._split("intra", intra.intra, planes, *arguments, scratch=(intra.SCRATCH_SHAPE, np.int64))

    def deblock(self, picture: Bytes) -> None:
        lists = map(self._plan.section, ("slices", "ctbs", "prediction_blocks"))
        arguments = *lists, self._edge_map(), self._motion, self._samples(picture)
        for vertical in (True, False):
            self._split("deblock", deblock.deblock, self._plan.header.height_in_ctbs, *arguments, vertical)

    def sao(self, source: Bytes, frame: Bytes) -> None:
        ctbs, edges = self._plan.section("ctbs"), self._edge_map(self._plan.header.has_unfiltered)
        self._split("sao", sao.sao, len(ctbs), ctbs, edges, self._samples(source), self._samples(frame))
