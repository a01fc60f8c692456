"""Random plans with random pictures. A sample format always has the same ones."""

from functools import lru_cache

import numpy as np

from hevcl.plan.layout import SampleFormat
from hevcl.plan.records import REFERENCE_SLOTS
from hevcl.study.kernels.case import Case, Inputs
from hevcl.study.kernels.random_plans.maker import PlanMaker
from hevcl.study.kernels.random_plans.pictures import random_picture
from hevcl.study.kernels.random_plans.screen import ScreenPlanMaker
from hevcl.study.kernels.random_plans.specs import Spec, specs_for


class RandomCase(Case):
    def __init__(self, sample_format: SampleFormat, spec: Spec, seed: int) -> None:
        self.spec, self.seed = spec, seed
        maker = (ScreenPlanMaker if sample_format.screen_content else PlanMaker)(sample_format, spec, seed)
        plan_in_order, plan = maker.plans()
        layout, rng = maker.layout, np.random.default_rng(seed)
        picture = random_picture(layout, rng)
        before_intra = random_picture(layout, rng, calm=True) if spec.calm else picture
        references = [random_picture(layout, rng) for _ in range(REFERENCE_SLOTS)]
        noise = rng.integers(0, 256, layout.nbytes, np.uint8)
        residual_noise = rng.integers(0, 256, layout.residual_bytes, np.uint8)
        inputs = Inputs(references, noise, picture, before_intra, picture, picture, noise, residual_noise)
        # Strips go from the bottom up, so that none can rely on the one above.
        size, rows = 1 << spec.ctb_log2, plan.header.height_in_ctbs
        last = (rows - 1) * size
        strips = [(last, last + size), (size, last), (0, size)] if rows > 2 else []
        super().__init__(layout, plan, range(len(layout.planes)), inputs, strips)
        self.plan_in_order = plan_in_order


@lru_cache(maxsize=1)
def random_cases(sample_format: SampleFormat) -> list[RandomCase]:
    seed, specs = 10 * int.from_bytes(bytes(sample_format[:4])), specs_for(sample_format.screen_content)
    return [RandomCase(sample_format, spec, seed + number) for number, spec in enumerate(specs)]
