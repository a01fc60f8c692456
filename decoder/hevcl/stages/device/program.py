"""The decoding program: its tuning for a device, and the prelude derived from the plan's records."""

import dataclasses
import enum
from functools import cache
from typing import Any

import numpy as np
import pyopencl as cl

from hevcl.opencl.allocations import missing_feature
from hevcl.opencl.runtime import Runtime
from hevcl.plan import records as plan
from hevcl.plan import tables
from hevcl.plan.layout import SampleFormat

FILES = ("dialect.cl", "common.cl", "transform.cl", "inter.cl", "intra.cl", "maps.cl", "deblock.cl", "sao.cl")

# On a CPU, all launches of a kernel have one size. PoCL 3 ends the process if a kernel is launched
# wider than ever before while another queue is running it.
CPU_GROUPS = 64

_C_TYPES = {"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int", "i8": "long"}


class IntraSchedule(enum.IntEnum):
    """See intra.cl."""

    IN_ORDER = 0
    BY_GENERATION = 1
    BY_TICKET = 2


@dataclasses.dataclass(frozen=True)
class Tuning:
    """Work-items a group (lanes), samples a vector (width) and records a group (batch), for a GPU."""

    on_cpu: bool = False
    transform_lanes: int = 32
    transform_width: int = 4
    transform_batch: int = 1
    transform_uses_local: bool = True
    inter_lanes: int = 64
    inter_width: int = 4
    inter_batch: int = 1
    inter_tile: int = 32
    inter_uses_local: bool = True
    intra_lanes: int = 128
    intra_schedule: IntraSchedule = IntraSchedule.BY_GENERATION
    maps_lanes: int = 64
    maps_batch: int = 16
    deblock_lanes: int = 64
    deblock_width: int = 4
    deblock_batch: int = 64
    deblock_uses_local: bool = False
    sao_lanes: int = 128
    sao_width: int = 4
    sao_batch: int = 1

    def groups(self, records: int, batch: int) -> int:
        return CPU_GROUPS if self.on_cpu else -(-records // batch)


ANY_GPU_TUNING = Tuning(intra_lanes=64, sao_lanes=64)  # the largest group that every GPU runs
CPU_TUNING = Tuning(
    on_cpu=True,
    transform_lanes=1,
    transform_width=8,
    inter_lanes=1,
    inter_width=16,
    inter_tile=64,
    intra_lanes=1,
    intra_schedule=IntraSchedule.IN_ORDER,
    maps_lanes=1,
    deblock_lanes=1,
    deblock_width=8,
    deblock_batch=256,
    sao_lanes=1,
    sao_width=16,
)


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


def decoding_program(runtime: Runtime, sample_format: SampleFormat, tuning: Tuning) -> cl.Program:
    return runtime.program(FILES, decoding_prelude(sample_format, tuning))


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


def transform_matrices() -> np.ndarray:
    """The DST and the four DCTs, as transform.cl reads them."""
    matrices = np.zeros((5, 32, 32), np.int32)
    matrices[0, :4, :4] = tables.DST_MATRIX
    for log2_size in range(2, 6):
        size = 1 << log2_size
        matrices[log2_size - 1, :size, :size] = tables.DCT_MATRIX[:: 32 // size, :size]
    return matrices
