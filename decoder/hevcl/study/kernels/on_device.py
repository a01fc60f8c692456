"""Runs one kernel on a case's inputs."""

import numpy as np

from hevcl.native.memory import Bytes
from hevcl.opencl.runtime import Runtime
from hevcl.plan.layout import SampleFormat, layout_for
from hevcl.plan.records import HEADER, Plan
from hevcl.stages import order
from hevcl.stages.device.by_hand import DECODING, Launcher, plan_for
from hevcl.stages.device.folder import OwnKernels
from hevcl.stages.device.kernels import Kernels
from hevcl.stages.device.tuning import Tuning
from hevcl.study.kernels.case import STEPS, Case, Strip
from hevcl.study.kernels.mismatches import Mismatch, first_mismatch

_WHOLE = [(0, 0)]


class Checker:
    """The check of the kernels of one format and tuning."""

    def __init__(
        self, runtime: Runtime, sample_format: SampleFormat, tuning: Tuning, own: OwnKernels | None = None
    ) -> None:
        self._runtime, self._tuning = runtime, tuning
        self._kernels = Kernels(runtime, layout_for(8, 8, sample_format, False), tuning, DECODING, own=own)

    def check(self, case: Case, step: str) -> Mismatch | None:
        """The step must be one of the case's."""
        launcher, buffers = Launcher(self._runtime, case.layout, self._kernels), case.buffers(step)
        has_tickets = self._tuning.has_tickets
        if not self._tuning.transform_uses_local:
            launcher.make_room_for_tiles(case.plan.header.transform_blocks_count)
        if case.reads_maps(step, has_tickets):
            launcher.write(launcher.edges, case.maps["edges"])
            launcher.write(launcher.motion, case.maps["motion"])
        if step == "intra" and has_tickets:
            _leave_posts(launcher, case)
        plan = (
            plan_for(self._tuning, case.plan_in_order) if step == "intra" and not has_tickets else case.plan
        )
        mismatch = first_mismatch(case, step, _run(launcher, case, plan, step, buffers, _WHOLE))
        if mismatch or step != "deblock" or not case.strips:
            return mismatch
        mismatch = first_mismatch(case, step, _run(launcher, case, plan, step, buffers, case.strips))
        lines = " and ".join(str(top) for top, _ in sorted(case.strips)[1:])
        how = f", in {('two', 'three')[len(case.strips) - 2]} strips that meet at line {lines}"
        return mismatch and mismatch._replace(block=mismatch.block + how)


def _leave_posts(launcher: Launcher, case: Case) -> None:
    """An earlier picture, with other samples and fewer blocks, has used the mailbox and its counter."""
    data = case.plan.data.copy()
    np.frombuffer(data, HEADER, 1)["intra_blocks_count"] = case.plan.header.intra_blocks_count // 3 + 1
    buffers = {name: launcher.upload(np.zeros_like(each)) for name, each in case.buffers("intra").items()}
    launcher.launch(order.INTRA, Plan(data), (), None, _WHOLE[0], plan=launcher.upload(data), **buffers)


def _run(
    launcher: Launcher, case: Case, plan: Plan, step: str, arrays: dict[str, Bytes], strips: list[Strip]
) -> dict[str, Bytes]:
    """Returns the arrays as the kernel leaves them."""
    used = plan.header.used_slots if STEPS[step].stage == "inter" else 0
    references = [
        launcher.upload(picture) if used >> slot & 1 else None
        for slot, picture in enumerate(case.inputs.references)
    ]
    uploaded, buffers = (
        launcher.upload(plan.data),
        {name: launcher.upload(each) for name, each in arrays.items()},
    )
    for strip in strips:
        launcher.launch(STEPS[step].operation, plan, references, None, strip, plan=uploaded, **buffers)
    if step == "draw_maps":
        buffers = {"edges": launcher.edges, "motion": launcher.motion}
    return {name: launcher.download(buffer) for name, buffer in buffers.items()}
