"""Runs a host stage on a random case, as `hevcl kernels check` runs a kernel."""

from functools import partial

import numpy as np

from hevcl.plan import records as p
from hevcl.plan.layout import MAP_SLACK
from hevcl.stages import order
from hevcl.stages.by_hand import run_on_host
from hevcl.study.kernels.case import STEPS
from hevcl.study.kernels.mismatches import first_mismatch, in_picture
from tools.robustness.guard_pages import after_a_guard, ending_at_a_guard


def check_host(case, step):
    """Every buffer ends at a page that cannot be touched, and in a second run begins at one."""
    for guarded in (ending_at_a_guard, after_a_guard):
        mismatch = _mismatch(case, step, guarded)
        assert mismatch is None, f"{step}, {case.spec}, {mismatch}"


def _mismatch(case, step, guarded):
    def held(array):
        copy = guarded(array.nbytes).view(array.dtype)
        copy[:] = array
        return copy

    plan, entries = p.Plan(held(case.plan_in_order.data)), case.layout.map_entries + MAP_SLACK
    maps = {"edges": held(np.full(entries, -1, "i2")), "motion": held(np.full(entries, -1, "i4"))}
    run = partial(run_on_host, layout=case.layout, plan=plan, allocate=guarded, **maps)
    if step == "draw_maps" or case.reads_maps(step, has_tickets=False):
        run(order.DRAW_MAPS)
    if step == "draw_maps":
        return first_mismatch(case, step, {name: each[:-MAP_SLACK] for name, each in maps.items()})
    if step == "sao":  # in place
        picture, expected = held(case.inputs.deblocked), case.inputs.deblocked.copy()
        run(order.KEEP_BORDER, order.SAO, target=picture)
        for plane, offset in zip(case.views(expected), case.views(case.expected(step)), strict=True):
            plane[:] = offset
        return in_picture(case, picture, expected, "ctbs")
    buffers = {name: held(array) for name, array in case.buffers(step).items()}
    references = [*map(held, case.inputs.references)] if STEPS[step].stage == "inter" else []
    run(STEPS[step].operation, references=references, **buffers)
    return first_mismatch(case, step, buffers)
