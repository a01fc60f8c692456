"""Runs a kernel and its host twin on the same bytes, and compares whole buffers.

Outputs start as noise, so a sample that is left out shows, and so does one written out of place.
"""

from functools import lru_cache

import numpy as np
import pyopencl as cl

from hevcl.opencl.lane import Lane
from hevcl.opencl.transfer import choose_transfer
from hevcl.plan import records as p
from hevcl.stages.device.kernels import DeviceStages, Kernels
from hevcl.stages.reference.stages import HostStages
from random_plans import Recipe, random_picture, random_plan

STEPS = (
    "transform",
    "fused_transform",
    "add_inter_residuals",
    "inter",
    "intra",
    "draw_maps",
    "deblock",
    "sao",
)
_RECORDS = dict.fromkeys(STEPS[:3], "transform_blocks") | {
    "inter": "prediction_blocks",
    "intra": "intra_blocks",
}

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
    chroma, luma_depth, chroma_depth, extended = sample_format
    return f"{(400, 420, 422, 444)[chroma]}-{luma_depth}-{chroma_depth}" + "-extended" * extended


@lru_cache(maxsize=1)
def cases(sample_format):
    """Each format has its own seeds."""
    seed = int.from_bytes(bytes(sample_format)) * len(RECIPES)
    return [Case(sample_format, recipe, seed + number) for number, recipe in enumerate(RECIPES)]


def _run_tasks(stage, tasks):
    for task in tasks:
        task()


class Case:
    """A random plan with random pictures. Each step has its own inputs, so one fault fails one step."""

    def __init__(self, sample_format, recipe, seed):
        self.recipe = recipe
        self.layout, self.plan = layout, _ = random_plan(sample_format, recipe, seed)
        rng = np.random.default_rng(seed)
        self.picture = random_picture(layout, rng)
        self.predicted = random_picture(layout, rng, calm=True) if recipe.calm else self.picture
        self.references = [random_picture(layout, rng) for _ in range(p.REFERENCE_SLOTS)]
        self.noise = rng.integers(0, 256, layout.nbytes, np.uint8)
        self.residual_noise = rng.integers(0, 256, layout.residual_bytes, np.uint8)
        self.residuals = self.residual_noise.copy()
        self.host().transform(self.residuals)

    def host(self):
        return HostStages(self.layout, self.plan, _run_tasks, 1)

    def arguments(self, step):
        """The step's inputs, and what its output holds beforehand."""
        return {
            "transform": ((), self.residual_noise),
            "add_inter_residuals": ((self.residuals,), self.picture),
            "inter": ((self.references,), self.noise),
            "intra": ((self.residuals,), self.predicted),
            "deblock": ((), self.picture),
            "sao": ((self.picture,), self.noise),
        }[step]

    def on_host(self, step):
        inputs, before = self.arguments(step)
        output = before.copy()
        getattr(self.host(), step)(*inputs, output)
        return output


class Device:
    """The kernels of one format and tuning."""

    def __init__(self, runtime, sample_format, tuning):
        self._runtime, self._kernels = runtime, Kernels(runtime, sample_format, tuning)
        self._transfer = choose_transfer(runtime, "copy")
        if not tuning.transform_uses_local:
            self._matrices = self._kernels.matrices

    def check(self, case, step):
        if step in _RECORDS and not len(case.plan.section(_RECORDS[step])):
            return  # the pipeline launches nothing for an empty list
        self._lane = Lane(self._runtime, self._transfer, False)
        if not self._kernels.tuning.transform_uses_local:
            self._make_room_for_tiles(case.plan.header.transform_blocks_count)
        stages = DeviceStages(self._kernels, self._lane, case.layout, case.plan)
        self._spoil_maps(case.layout)
        if step == "draw_maps":
            self._check_maps(case, stages)
        elif step == "fused_transform":
            self._check_fused(case, stages)
        else:
            inputs, before = case.arguments(step)
            buffers, output = [self._upload(array) for array in inputs], self._upload(before)
            getattr(stages, step)(*buffers, output)
            _assert_same(case, step, self._download(output), case.on_host(step))
        self._kernels.check()

    def _make_room_for_tiles(self, groups):
        tiles = np.zeros(groups * 3 * 4 * (32 * 33 + 16), np.uint8)
        self._kernels.matrices = self._upload(np.concatenate([self._download(self._matrices), tiles]))

    def _spoil_maps(self, layout):
        for name, size in (("edges", 2), ("motion", 4)):
            nbytes = size * layout.map_entries
            cl.enqueue_copy(
                self._lane.queue, self._lane.scratch(name, nbytes), np.full(nbytes, 0xFF, np.uint8)
            )

    def _check_maps(self, case, stages):
        host, layout = case.host(), case.layout
        inside = np.s_[: layout.height // 4, : layout.width // 4]

        def grid(entries):
            return entries.reshape(-1, layout.map_pitch)[inside]

        edges = grid(host._edge_map())
        np.testing.assert_array_equal(grid(self._download(stages._edge_map()).view("i2")), edges)
        inter = edges & p.IS_INTRA == 0
        motion = grid(self._download(stages._motion).view("i4"))
        np.testing.assert_array_equal(motion[inter], grid(host._motion)[inter])

    def _check_fused(self, case, stages):
        residuals, picture = self._upload(case.residual_noise), self._upload(case.picture)
        stages.transform(residuals, picture)
        _assert_same(case, "fused_transform", self._download(picture), case.on_host("add_inter_residuals"))
        blocks, kind = case.plan.section("transform_blocks"), case.layout.format.residual_type
        of_intra = np.flatnonzero(
            np.repeat(blocks["flags"] & p.OF_INTRA, 4 ** blocks["log2_size"].astype(int))
        )
        actual, expected = self._download(residuals).view(kind), case.residuals.view(kind)
        np.testing.assert_array_equal(actual[of_intra], expected[of_intra])

    def _upload(self, array):
        if isinstance(array, list):
            return [self._upload(each) for each in array]
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        return cl.Buffer(self._runtime.context, flags, hostbuf=array)

    def _download(self, buffer):
        array = np.empty(buffer.size, np.uint8)
        cl.enqueue_copy(self._lane.queue, array, buffer)
        return array


def _assert_same(case, step, actual, expected):
    if np.array_equal(actual, expected):
        return
    where = f"{step}, {case.recipe}"
    if step == "transform":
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
                f"at x={x}, y={y} the kernel gives {got[y, x]} and the host {wanted[y, x]}"
            )
    raise AssertionError(f"{where}: the kernel wrote outside the planes")
