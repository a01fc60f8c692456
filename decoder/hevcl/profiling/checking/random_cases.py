"""Random plans with random pictures. A sample format always has the same ones."""

from functools import lru_cache

import numpy as np

from hevcl.plan.layout import SampleFormat
from hevcl.plan.records import REFERENCE_SLOTS
from hevcl.profiling.checking.case import Case, Inputs
from hevcl.profiling.checking.random_plans.maker import PlanMaker
from hevcl.profiling.checking.random_plans.pictures import random_picture
from hevcl.profiling.checking.random_plans.recipes import Recipe, recipes_for
from hevcl.profiling.checking.random_plans.screen import ScreenPlanMaker


class RandomCase(Case):
    def __init__(self, sample_format: SampleFormat, recipe: Recipe, seed: int) -> None:
        self.recipe, self.seed = recipe, seed
        maker = (ScreenPlanMaker if sample_format.screen_content else PlanMaker)(sample_format, recipe, seed)
        plan_in_order, plan = maker.plans()
        layout, rng = maker.layout, np.random.default_rng(seed)
        picture = random_picture(layout, rng)
        before_intra = random_picture(layout, rng, calm=True) if recipe.calm else picture
        references = [random_picture(layout, rng) for _ in range(REFERENCE_SLOTS)]
        noise = rng.integers(0, 256, layout.nbytes, np.uint8)
        residual_noise = rng.integers(0, 256, layout.residual_bytes, np.uint8)
        inputs = Inputs(references, noise, picture, before_intra, picture, picture, noise, residual_noise)
        # Bands go from the bottom up, so that none can rely on the one above.
        size, rows = 1 << recipe.ctb_log2, plan.header.height_in_ctbs
        last = (rows - 1) * size
        bands = [(last, last + size), (size, last), (0, size)] if rows > 2 else []
        super().__init__(layout, plan, range(len(layout.planes)), inputs, bands)
        self.plan_in_order = plan_in_order


@lru_cache(maxsize=1)
def random_cases(sample_format: SampleFormat) -> list[RandomCase]:
    seed, recipes = 10 * int.from_bytes(bytes(sample_format[:4])), recipes_for(sample_format.screen_content)
    return [RandomCase(sample_format, recipe, seed + number) for number, recipe in enumerate(recipes)]
