"""Runs a kernel or a host stage, and the reference, on the same bytes, and compares whole buffers.

Outputs start as noise, so a sample that is left out shows, and so does one written out of place.
"""

from functools import lru_cache, partial

import numpy as np
import pytest

from guard_pages import after_a_guard, ending_at_a_guard
from hevcl.plan import records as p
from hevcl.plan.layout import MAP_SLACK, SampleFormat, layout_for
from hevcl.stages import order
from hevcl.stages.by_hand import run_on_host, run_reference
from hevcl.stages.device.by_hand import DECODING, Launcher
from hevcl.stages.device.kernels import Kernels
from hevcl.stages.device.tuning import IntraSchedule
from random_plans import PlanMaker, Recipe, random_picture
from screen_plans import LARGE_COPIES, ScreenPlanMaker

_OPERATIONS = {
    "transform": order.TRANSFORM,
    "fused_transform": order.TRANSFORM_AND_ADD,
    "add_inter_residuals": order.ADD_RESIDUALS,
    "inter": order.INTER,
    "intra": order.INTRA,
    "draw_maps": order.DRAW_MAPS,
    "deblock": order.DEBLOCK,
    "sao": order.SAO,
    "screen_residuals": order.SCREEN_RESIDUALS,
    "keep_halves": order.KEEP_HALVES,
}
STEPS = tuple(_OPERATIONS)[:-2]
SCREEN_STEPS = tuple(step for step in _OPERATIONS if step != "fused_transform")
_RECORDS = dict.fromkeys((*STEPS[:3], "screen_residuals"), "transform_blocks") | {
    "inter": "prediction_blocks",
    "keep_halves": "prediction_blocks",
    "intra": "intra_blocks",
}

SCREEN_FORMATS = [
    SampleFormat(*fields, screen_content=True)
    for fields in [
        (1, 8, 8, False),
        (3, 8, 10, False),
        (2, 10, 10, False),
        (0, 8, 8, False),
        (3, 16, 9, True),
    ]
]

RECIPES = [
    Recipe(200, 136, 6),
    Recipe(136, 120, 5, constrained=True, split_share=0.4),
    Recipe(256, 192, 6, intra_share=0.1, split_share=0.35, unfiltered=False),  # rows have no padding
    Recipe(296, 232, 5, intra_share=1, split_share=0.15, calm=True),
    Recipe(192, 192, 6, intra_share=0, split_share=0),  # each partition of the largest size
    Recipe(168, 136, 4, intra_share=0.9, split_share=0.5),
    Recipe(2072, 24, 4, intra_share=0.3),  # wider than any work-group's run
    Recipe(8, 8, 4, intra_share=0),
    Recipe(8, 72, 6, intra_share=1),
    Recipe(288, 224, 5, intra_share=0.3, split_share=0, calm=True),
]


def format_name(sample_format):
    chroma, luma_depth, chroma_depth, extended, screen = sample_format
    name = f"{(400, 420, 422, 444)[chroma]}-{luma_depth}-{chroma_depth}"
    return name + "-extended" * extended + "-screen" * screen


def with_steps(formats):
    """As pytest's parameters."""
    return [
        pytest.param(each, step, id=f"{format_name(each)}-{step}")
        for each in formats
        for step in steps_of(each)
    ]


def steps_of(sample_format):
    return SCREEN_STEPS if sample_format.screen_content else STEPS


@lru_cache(maxsize=1)
def cases(sample_format):
    """Each format has its own seeds."""
    seed = int.from_bytes(bytes(sample_format[:4])) * len(RECIPES)
    recipes = RECIPES + [LARGE_COPIES] * sample_format.screen_content
    return [Case(sample_format, recipe, seed + number) for number, recipe in enumerate(recipes)]


class Case:
    """A random plan with random pictures. Each step has its own inputs, so one fault fails one step."""

    def __init__(self, sample_format, recipe, seed):
        self.recipe = recipe
        maker = (ScreenPlanMaker if sample_format.screen_content else PlanMaker)(sample_format, recipe, seed)
        self.plan_in_order, self.plan = maker.plans()
        self.layout = layout = maker.layout
        rng = np.random.default_rng(seed)
        self.picture = random_picture(layout, rng)
        self.predicted = random_picture(layout, rng, calm=True) if recipe.calm else self.picture
        self.references = [random_picture(layout, rng) for _ in range(p.REFERENCE_SLOTS)]
        self.noise = rng.integers(0, 256, layout.nbytes, np.uint8)
        self.residual_noise = rng.integers(0, 256, layout.residual_bytes, np.uint8)
        self.residuals = self.residual_noise.copy()
        run_reference(order.TRANSFORM, layout, self.plan, residuals=self.residuals)
        self.transformed = self.residuals.copy()
        for operation in (order.SCREEN_RESIDUALS, order.KEEP_HALVES) * sample_format.screen_content:
            run_reference(operation, layout, self.plan, self.references, residuals=self.residuals)

    def arguments(self, step):
        """The step's inputs by name, the name of its output, and what that holds beforehand."""
        return {
            "transform": ({}, "residuals", self.residual_noise),
            "screen_residuals": ({}, "residuals", self.transformed),
            "keep_halves": ({"references": self.references}, "residuals", self.residual_noise),
            "add_inter_residuals": ({"residuals": self.residuals}, "target", self.picture),
            "inter": ({"references": self.references}, "target", self.noise),
            "intra": ({"residuals": self.residuals}, "target", self.predicted),
            "deblock": ({}, "target", self.picture),
            "sao": ({"target": self.picture}, "frame", self.noise),
        }[step]

    def expected_maps(self):
        """They start unlike the device's, so that an entry which both leave out shows."""
        entries = self.layout.map_entries
        maps = {"edges": np.full(entries, -2, "i2"), "motion": np.full(entries, -2, "i4")}
        run_reference(order.DRAW_MAPS, self.layout, self.plan, **maps)
        return maps

    def expected(self, step):
        inputs, name, before = self.arguments(step)
        operands = inputs | self.expected_maps() | {name: before.copy()}
        run_reference(_OPERATIONS[step], self.layout, self.plan, **operands)
        return operands[name]


def records(plans, name):
    return np.concatenate([case.plan.section(name) for case in plans])


def seen(*columns):
    return set(zip(*(column.tolist() for column in columns), strict=True))


def matters(case, step, values, mask):
    """Whether the step's result changes when these bits of the plan are cleared."""
    before, original = case.expected(step), values.copy()
    values &= ~mask
    try:
        return not np.array_equal(case.expected(step), before)
    finally:
        values[:] = original


class Device:
    """The kernels of one format and tuning."""

    def __init__(self, runtime, sample_format, tuning):
        self._runtime, self._tuning = runtime, tuning
        self._kernels = Kernels(runtime, layout_for(8, 8, sample_format, False), tuning, DECODING)

    def check(self, case, step):
        if step in _RECORDS and not len(case.plan.section(_RECORDS[step])):
            return  # the pipeline launches nothing for an empty list
        self._launcher = launcher = Launcher(self._runtime, case.layout, self._kernels)
        if not self._tuning.transform_uses_local:
            launcher.make_room_for_tiles(case.plan.header.transform_blocks_count)
        launch = partial(launcher.launch, header=case.plan, plan=launcher.upload(case.plan.data))
        if _needs_maps(case.plan.header, step, self._tuning.intra_schedule == IntraSchedule.BY_TICKET):
            launch(order.DRAW_MAPS)
        if step == "draw_maps":
            self._check_maps(case)
        elif step == "fused_transform":
            self._check_fused(case, launch)
        else:
            inputs, output, before = case.arguments(step)
            buffers = {name: self._upload(array) for name, array in (inputs | {output: before}).items()}
            for band in _bands(case) if step == "deblock" else [(0, 0)]:
                launch(_OPERATIONS[step], band=band, **buffers)
            _assert_same(case, step, launcher.download(buffers[output]), case.expected(step))

    def _check_maps(self, case):
        edges, motion = self._launcher.edges, self._launcher.motion
        _assert_same_maps(
            case, self._launcher.download(edges).view("i2"), self._launcher.download(motion).view("i4")
        )

    def _check_fused(self, case, launch):
        residuals, picture = self._upload(case.residual_noise), self._upload(case.picture)
        launch(order.TRANSFORM_AND_ADD, residuals=residuals, target=picture)
        _assert_same_fused(case, self._launcher.download(picture), self._launcher.download(residuals))

    def _upload(self, array):
        if isinstance(array, list):
            return [self._upload(each) for each in array]
        return self._launcher.upload(array)


def check_host(case, step):
    """Every buffer ends at a page that cannot be touched, and in a second run begins at one."""
    for guarded in (ending_at_a_guard, after_a_guard):

        def held(array, guarded=guarded):
            copy = guarded(array.nbytes).view(array.dtype)
            copy[:] = array
            return copy

        plan, entries = p.Plan(held(case.plan_in_order.data)), case.layout.map_entries + MAP_SLACK
        maps = {"edges": held(np.full(entries, -1, "i2")), "motion": held(np.full(entries, -1, "i4"))}
        run = partial(run_on_host, layout=case.layout, plan=plan, allocate=guarded, **maps)
        if _needs_maps(plan.header, step, False):
            run(order.DRAW_MAPS)
        if step == "draw_maps":
            _assert_same_maps(case, *(each[:-MAP_SLACK] for each in maps.values()))
        elif step == "fused_transform":
            residuals, picture = held(case.residual_noise), held(case.picture)
            run(order.TRANSFORM_AND_ADD, residuals=residuals, target=picture)
            _assert_same_fused(case, picture, residuals)
        elif step == "sao":
            picture, expected = held(case.picture), case.picture.copy()
            run(order.KEEP_BORDER, order.SAO, target=picture)
            run_reference(
                order.SAO, case.layout, case.plan, target=case.picture, frame=expected, **case.expected_maps()
            )
            _assert_same(case, step, picture, expected)
        else:
            inputs, output, before = case.arguments(step)
            operands = {
                name: [*map(held, value)] if isinstance(value, list) else held(value)
                for name, value in (inputs | {output: before}).items()
            }
            run(_OPERATIONS[step], **operands)
            _assert_same(case, step, operands[output], case.expected(step))


def _bands(case):
    """A picture of three CTB rows or more is deblocked in three, and from the bottom up."""
    size, rows = 1 << case.plan.header.ctb_log2, case.plan.header.height_in_ctbs
    last = (rows - 1) * size
    return [(last, last + size), (size, last), (0, size)] if rows > 2 else [(0, 0)]


def _needs_maps(header, step, has_tickets):
    """Elsewhere they stay spoilt, as the engine may leave them."""
    return {
        "draw_maps": True,
        "intra": has_tickets or header.constrained_intra_pred,
        "deblock": True,
        "sao": header.has_unfiltered,
    }.get(step)


def _assert_same_maps(case, edges, motion):
    expected, layout = case.expected_maps(), case.layout

    def grid(entries):
        return entries.reshape(-1, layout.map_pitch)[: layout.height // 4, : layout.width // 4]

    np.testing.assert_array_equal(grid(edges), grid(expected["edges"]))
    inter = grid(edges) & p.IS_INTRA == 0
    np.testing.assert_array_equal(grid(motion)[inter], grid(expected["motion"])[inter])


def _assert_same_fused(case, picture, residuals):
    _assert_same(case, "fused_transform", picture, case.expected("add_inter_residuals"))
    blocks, kind = case.plan.section("transform_blocks"), case.layout.format.residual_type
    of_intra = np.flatnonzero(np.repeat(blocks["flags"] & p.OF_INTRA, 4 ** blocks["log2_size"].astype(int)))
    np.testing.assert_array_equal(residuals.view(kind)[of_intra], case.residuals.view(kind)[of_intra])


def _assert_same(case, step, actual, expected):
    if np.array_equal(actual, expected):
        return
    where = f"{step}, {case.recipe}"
    if step in ("transform", "screen_residuals", "keep_halves"):
        kind, blocks = case.layout.format.residual_type, case.plan.section("transform_blocks")
        index = np.flatnonzero(actual.view(kind) != expected.view(kind))[0]
        block = blocks[np.searchsorted(blocks["residual"], index, "right") - 1]
        fields = dict(zip(block.dtype.names, block.item(), strict=True))
        raise AssertionError(f"{where}: residual {index} differs, in {fields}")
    for plane, (got, wanted) in enumerate(zip(*map(case.layout.views, (actual, expected)), strict=True)):
        if len(wrong := np.argwhere(got != wanted)):
            y, x = wrong[0]
            raise AssertionError(
                f"{where}: {len(wrong)} samples of plane {plane} differ; "
                f"at x={x}, y={y} there is {got[y, x]}, and the reference has {wanted[y, x]}"
            )
    raise AssertionError(f"{where}: there was a write outside the planes")
