"""The programs of the stages, and their tuning for a device."""

from dataclasses import asdict, replace
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np
import pyopencl as cl

from hevcl.opencl.allocations import missing_feature
from hevcl.opencl.runtime import Runtime
from hevcl.plan import tables
from hevcl.plan.layout import Layout, SampleFormat
from hevcl.stages import conversion, curves, resampling
from hevcl.stages.colour import arithmetic
from hevcl.stages.device.bundle_launches import BUNDLE, MOST_MEMBERS, SCRATCH_PARTS
from hevcl.stages.device.folder import OwnKernels
from hevcl.stages.device.prelude import FILES, c_struct, c_type, decoding_prelude
from hevcl.stages.device.tuning import TUNINGS, Tuning

BUNDLE_FILES = (*FILES, "bundles.cl")


@cache
def kind_of(runtime: Runtime) -> str:
    if runtime.takes_cpu_shape:
        return "cpu"
    # Tickets are tested on NVIDIA only, and report a failed wait through host-resident memory.
    return "nvidia" if runtime.is_nvidia and missing_feature(runtime, "direct") is None else "gpu"


def tuning_for(runtime: Runtime, own: OwnKernels | None = None) -> Tuning:
    if own:
        return own.tunings[kind_of(runtime)]
    tuning, most = TUNINGS[kind_of(runtime)], runtime.device.max_work_group_size
    too_many = [name for name, count in asdict(tuning).items() if name.endswith("_lanes") and count > most]
    smaller: dict[str, Any] = dict.fromkeys(too_many, 1 << most.bit_length() - 1)
    return replace(tuning, **smaller)


def decoding_program(
    runtime: Runtime, layout: Layout, tuning: Tuning, own: OwnKernels | None = None
) -> cl.Program:
    prelude = decoding_prelude(layout.format, tuning)
    return runtime.program(own.files if own else FILES, prelude, _options_for(runtime, tuning))


def scratch_offsets(tuning: Tuning) -> dict[str, int]:
    """Where each part of a bundle's member begins, and under BYTES where the next member does."""
    offsets = dict(zip((*SCRATCH_PARTS, "BYTES"), accumulate(SCRATCH_PARTS.values(), initial=0), strict=True))
    return offsets if tuning.has_tickets else offsets | {"BYTES": offsets["MAILBOX"]}


def bundle_prelude(sample_format: SampleFormat, tuning: Tuning) -> str:
    defines = {f"SCRATCH_{name}": offset for name, offset in scratch_offsets(tuning).items()}
    lines = [f"#define {name} {value}" for name, value in (defines | {"MOST_MEMBERS": MOST_MEMBERS}).items()]
    return "\n".join([decoding_prelude(sample_format, tuning), *lines, c_struct("bundle", BUNDLE)])


def bundle_program(runtime: Runtime, layout: Layout, tuning: Tuning) -> cl.Program:
    return runtime.program(BUNDLE_FILES, bundle_prelude(layout.format, tuning), _options_for(runtime, tuning))


def _options_for(runtime: Runtime, tuning: Tuning) -> tuple[str, ...]:
    """What lets a CPU run a GPU's shape, which it does only to check it."""
    options = []
    if runtime.takes_cpu_shape and not tuning.on_cpu:
        if "PoCL" in runtime.device.platform.version:  # its optimiser crashes on the inter kernel
            options.append("-cl-opt-disable")
        if tuning.has_tickets:
            # On a busy machine, the awaited thread can be off its core for longer than a GPU would wait.
            options.append(f"-DMOST_POLLS={2**31 - 1}")
    return tuple(options)


def rgb_program(runtime: Runtime, layout: Layout, tuning: Tuning) -> cl.Program:
    sample_format = layout.format
    rgb_type, sum_type, shift = arithmetic(max(sample_format.bit_depth_luma, sample_format.bit_depth_chroma))
    defines = {
        "SAMPLE": c_type(layout.sample_type),
        "RGB": c_type(rgb_type),
        "SUM": c_type(sum_type),
        "SHIFT": shift,
        "WHITE": np.iinfo(rgb_type).max,
        "HAS_CHROMA": int(len(layout.planes) > 1),
        "SHIFT_X": sample_format.shift_x,
        "SHIFT_Y": sample_format.shift_y,
        "LANES": tuning.rgb_lanes,
        "ON_CPU": int(runtime.takes_cpu_shape),
    }
    for module, names in (
        (conversion, "UINT8 UINT16 FLOAT16"),
        (curves, "WEIGHT_BITS GAIN_BITS MANTISSA_BITS MOST_LIGHT"),
        (resampling, "FILTER_BITS BLENDED_BITS RESIZED_BITS"),
    ):
        defines |= {name: getattr(module, name) for name in names.split()}
    lines = [f"#define {name} {value}" for name, value in defines.items()]
    lines += c_struct("rgb_parameters", conversion.RGB_PARAMETERS), c_struct("curves", curves.CURVES)
    return runtime.program(("dialect.cl", "rgb.cl"), "\n".join(lines))


def transform_matrices() -> np.ndarray:
    """The DST and the four DCTs, as transform.cl reads them."""
    matrices = np.zeros((5, 32, 32), np.int32)
    matrices[0, :4, :4] = tables.DST_MATRIX
    for log2_size in range(2, 6):
        size = 1 << log2_size
        matrices[log2_size - 1, :size, :size] = tables.DCT_MATRIX[:: 32 // size, :size]
    return matrices
