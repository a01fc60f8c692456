"""What keeps drivers and pyopencl safe when several queues or threads use the same kernels."""

import sys
import warnings
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pyopencl as cl
import pytest

import hevcl
from hevcl.opencl.runtime import new_kernel
from tests.support.decodes import sample
from tests.support.driver_calls import watching_launches


def test_a_cpu_launches_each_kernel_in_one_size(runtime, device, monkeypatch):
    """PoCL 3 ends the process if a launch is wider than any before, while another is running."""
    if not runtime.is_cpu:
        pytest.skip("a GPU's launches grow with the work")
    sizes, enqueue = defaultdict(set), cl.enqueue_nd_range_kernel

    def record(queue, kernel, items, group):
        sizes[kernel.program.int_ptr, kernel.function_name].add((items, group))

    def recording(queue, kernel, items, group, *rest):
        record(queue, kernel, items, group)
        return enqueue(queue, kernel, items, group, *rest)

    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", recording)
    with watching_launches(record):
        for name in ("tiny.hevc", "slices.hevc", "demo.hevc"):
            for options in ({"output": "rgb"}, {"offload": "inter"}, {"output": "device"}):
                with hevcl.open(sample(name), device=device, transfer="zero-copy", **options) as video:
                    frames = video[:8]
            for plane in frames[0].planes:
                plane.copy().finish()
    kernels = "transform add_inter_residuals inter intra draw_maps deblock sao to_rgb gather"
    assert {name for _, name in sizes} >= set(kernels.split())
    assert {name: seen for (_, name), seen in sizes.items() if len(seen) > 1} == {}


def test_threads_make_the_same_kernel_without_a_warning(runtime):
    names = [f"made_at_once_{number}" for number in range(60)]
    program = runtime.program((), "".join(f"kernel void {name}(global int *a) {{}}" for name in names))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with warnings.catch_warnings(record=True) as caught, ThreadPoolExecutor(4) as pool:
            warnings.simplefilter("always")
            made = list(pool.map(lambda name: new_kernel(program, name), sorted(4 * names)))
    finally:
        sys.setswitchinterval(interval)
    assert [kernel.function_name for kernel in made] == sorted(4 * names)
    assert [str(warning.message) for warning in caught] == []
