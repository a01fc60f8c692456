"""Each operation as an entry point: `entry(operands, row, scratch)`, compiled when first needed."""

from typing import Any

import numpy as np

from hevcl.native.intrinsics import address_of, array_at, record_at
from hevcl.native.marks import inlined, specialised_entry
from hevcl.native.records import INT16, INT32, INT64, View
from hevcl.plan.layout import SampleFormat
from hevcl.plan.records import HEADER, ROW_RUN
from hevcl.stages import order
from hevcl.stages.host import copies, deblock, inter, intra, maps, sao, screen_residuals, transform
from hevcl.stages.order import OPERANDS
from hevcl.stages.reference.copies import keep_halves

_Type = np.dtype[Any]


@inlined
def _runs(operands: int, row: int) -> View[ROW_RUN]:
    plan = record_at(operands, OPERANDS).plan
    h = record_at(plan, HEADER)
    count = h.row_runs_count // h.height_in_ctbs
    first = array_at(plan + h.row_runs_offset, h.row_runs_count + 0, ROW_RUN)[row * count]
    return array_at(address_of(first), count, ROW_RUN)


def _draw_maps() -> Any:
    def run(operands: int, row: int, scratch: int) -> int:
        o, runs = record_at(operands, OPERANDS), _runs(operands, row)
        h = record_at(o.plan, HEADER)
        for at in range(len(runs)):
            maps.draw_maps(o, h, runs[at])
        return 0

    return run


def _transform(sample: _Type, work: _Type, is_extended: bool, adds: bool) -> Any:
    level, coefficient = (INT32, INT64) if is_extended else (INT16, INT32)

    def run(operands: int, row: int, scratch: int) -> int:
        o, runs = record_at(operands, OPERANDS), _runs(operands, row)
        h = record_at(o.plan, HEADER)
        for at in range(len(runs)):
            transform.transform(sample, work, level, coefficient, o, h, runs[at], adds, scratch)
        return 0

    return run


def _inter(sample: _Type, work: _Type) -> Any:
    def run(operands: int, row: int, scratch: int) -> int:
        o, runs = record_at(operands, OPERANDS), _runs(operands, row)
        h = record_at(o.plan, HEADER)
        for at in range(len(runs)):
            inter.inter(sample, work, o, h, runs[at], scratch)
        return 0

    return run


def _add_residuals(sample: _Type, work: _Type) -> Any:
    def run(operands: int, row: int, scratch: int) -> int:
        o, runs = record_at(operands, OPERANDS), _runs(operands, row)
        h = record_at(o.plan, HEADER)
        for at in range(len(runs)):
            transform.add_inter_residuals(sample, work, o, h, runs[at])
        return 0

    return run


def _screen_residuals(work: _Type, coefficient: _Type) -> Any:
    def run(operands: int, row: int, scratch: int) -> int:
        o, runs = record_at(operands, OPERANDS), _runs(operands, row)
        h = record_at(o.plan, HEADER)
        for at in range(len(runs)):
            screen_residuals.screen_residuals(work, coefficient, o, h, runs[at])
        return 0

    return run


def _keep_halves(sample: _Type, work: _Type) -> Any:
    def run(operands: int, row: int, scratch: int) -> int:
        o, runs = record_at(operands, OPERANDS), _runs(operands, row)
        h = record_at(o.plan, HEADER)
        for at in range(len(runs)):
            blocks = runs[at].prediction_blocks
            keep_halves(sample, work, o, h, blocks[0] + 0, blocks[1] + 0, scratch)
        return 0

    return run


def _intra(sample: _Type, work: _Type, has_copies: bool) -> Any:
    predict = copies.intra_and_copies if has_copies else intra.intra

    def run(operands: int, row: int, scratch: int) -> int:
        o, runs = record_at(operands, OPERANDS), _runs(operands, row)
        h = record_at(o.plan, HEADER)
        for at in range(len(runs)):
            predict(sample, work, o, h, runs[at], row, scratch)
        intra.end_row(o, row)
        return 0

    return run


def _deblock(sample: _Type, work: _Type) -> Any:
    def run(operands: int, row: int, scratch: int) -> int:
        o = record_at(operands, OPERANDS)
        h = record_at(o.plan, HEADER)
        deblock.deblock(sample, work, o, h, row, scratch)
        return 0

    return run


def _keep_border(sample: _Type) -> Any:
    def run(operands: int, row: int, scratch: int) -> int:
        o = record_at(operands, OPERANDS)
        h = record_at(o.plan, HEADER)
        sao.keep_border(sample, o, h, row)
        return 0

    return run


def _sao(sample: _Type) -> Any:
    def run(operands: int, row: int, scratch: int) -> int:
        o = record_at(operands, OPERANDS)
        h = record_at(o.plan, HEADER)
        sao.sao(sample, o, h, row, scratch)
        return 0

    return run


def entry_for(operation: int, sample_format: SampleFormat) -> Any:
    sample, work, is_extended = (
        sample_format.sample_type,
        sample_format.residual_type,
        sample_format.extended_precision,
    )
    make, *choices = {
        order.DRAW_MAPS: (_draw_maps,),
        order.TRANSFORM: (_transform, sample, work, bool(is_extended), False),
        order.TRANSFORM_AND_ADD: (_transform, sample, work, bool(is_extended), True),
        order.INTER: (_inter, sample, work),
        order.ADD_RESIDUALS: (_add_residuals, sample, work),
        order.SCREEN_RESIDUALS: (_screen_residuals, work, INT64 if is_extended else INT32),
        order.KEEP_HALVES: (_keep_halves, sample, work),
        order.INTRA: (_intra, sample, work, bool(sample_format.screen_content)),
        order.DEBLOCK: (_deblock, sample, work),
        order.KEEP_BORDER: (_keep_border, sample),
        order.SAO: (_sao, sample),
    }[operation]
    return specialised_entry(make, *choices)
