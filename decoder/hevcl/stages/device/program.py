"""The decoding program: its tuning for a device, and the prelude derived from the plan's records."""

import dataclasses
from functools import cache
from typing import Any

import numpy as np
import pyopencl as cl

from hevcl.opencl.allocations import missing_feature
from hevcl.opencl.runtime import Runtime
from hevcl.plan import records as plan
from hevcl.plan import tables
from hevcl.plan.layout import Layout, SampleFormat
from hevcl.stages.colour import arithmetic
from hevcl.stages.device.tuning import ANY_GPU_TUNING, CPU_TUNING, IntraSchedule, Tuning

FILES = ("dialect.cl", "common.cl", "transform.cl", "inter.cl", "intra.cl", "maps.cl", "deblock.cl", "sao.cl")

_C_TYPES = {"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int", "i8": "long"}


@cache
def tuning_for(runtime: Runtime) -> Tuning:
    if runtime.takes_cpu_shape:
        return CPU_TUNING
    # Tickets are tested on NVIDIA only, and report a failed wait through host-resident memory.
    if runtime.is_nvidia and missing_feature(runtime, "direct") is None:
        return Tuning(intra_schedule=IntraSchedule.BY_TICKET)
    return ANY_GPU_TUNING


def c_type(dtype: np.dtype[Any]) -> str:
    return _C_TYPES[dtype.base.str[1:]]


def _struct(name: str, dtype: np.dtype[Any]) -> str:
    fields = "".join(
        f" {c_type(dtype[field])} {field}{''.join(f'[{size}]' for size in dtype[field].shape)};"
        for field in dtype.names or ()
    )
    return f"typedef struct {{{fields} }} {name.lower()}_t;"


@cache
def _shared_definitions() -> str:
    lines = [f"#define {schedule.name} {schedule.value}" for schedule in IntraSchedule]
    for name, value in (vars(plan) | vars(tables)).items():
        if not name.isupper() or name.startswith("_"):
            continue
        if isinstance(value, int):
            lines.append(f"#define {name} {value}")
        elif isinstance(value, np.dtype):
            lines.append(_struct(name, value))
        elif isinstance(value, np.ndarray):
            lines.append(
                f"constant {c_type(value.dtype)} {name}[] = {{{', '.join(map(str, value.ravel()))}}};"
            )
    return "\n".join(lines)


def decoding_program(runtime: Runtime, layout: Layout, tuning: Tuning) -> cl.Program:
    return runtime.program(FILES, decoding_prelude(layout.format, tuning))


@cache
def decoding_prelude(sample_format: SampleFormat, tuning: Tuning) -> str:
    numbers = sample_format._asdict() | dataclasses.asdict(tuning)
    types = {
        "SAMPLE": c_type(sample_format.sample_type),
        "RESIDUAL": c_type(sample_format.residual_type),
        "COEFFICIENT": "long" if sample_format.extended_precision else "int",
    }
    defines = {name.upper(): int(value) for name, value in numbers.items()} | types
    prelude = [*(f"#define {name} {value}" for name, value in defines.items()), _shared_definitions()]
    return "\n".join(prelude)


def rgb_program(runtime: Runtime, layout: Layout, tuning: Tuning) -> cl.Program:
    sample_format = layout.format
    rgb_type, sum_type, shift = arithmetic((sample_format.bit_depth_luma, sample_format.bit_depth_chroma))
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
    prelude = "\n".join(f"#define {name} {value}" for name, value in defines.items())
    return runtime.program(("dialect.cl", "rgb.cl"), prelude)


def transform_matrices() -> np.ndarray:
    """The DST and the four DCTs, as transform.cl reads them."""
    matrices = np.zeros((5, 32, 32), np.int32)
    matrices[0, :4, :4] = tables.DST_MATRIX
    for log2_size in range(2, 6):
        size = 1 << log2_size
        matrices[log2_size - 1, :size, :size] = tables.DCT_MATRIX[:: 32 // size, :size]
    return matrices
