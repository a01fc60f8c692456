"""What stands before the kernels' files: the plan's records and tables, the sample format, the tuning."""

import dataclasses
from functools import cache
from typing import Any

import numpy as np

from hevcl.native.records import RecordType
from hevcl.plan import records as plan
from hevcl.plan import tables
from hevcl.plan.layout import SampleFormat
from hevcl.stages.device.tuning import IntraSchedule, Tuning

FILES = (
    "dialect.cl",
    "common.cl",
    "transform.cl",
    "inter.cl",
    "screen.cl",
    "intra.cl",
    "maps.cl",
    "deblock.cl",
    "sao.cl",
)

_C_TYPES = {"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int", "i8": "long"}


def c_type(dtype: np.dtype[Any]) -> str:
    return _C_TYPES[dtype.base.str[1:]]


def c_struct(name: str, kind: RecordType) -> str:
    dtype = kind.dtype
    fields = "".join(
        f" {c_type(dtype[field])} {field}{''.join(f'[{size}]' for size in dtype[field].shape)};"
        for field in dtype.names or ()
    )
    return f"typedef struct {{{fields} }} {name.lower()}_t;"


@cache
def shared_definitions() -> str:
    lines = [f"#define {schedule.name} {schedule.value}" for schedule in IntraSchedule]
    for name, value in (vars(plan) | vars(tables)).items():
        if not name.isupper() or name.startswith("_"):
            continue
        if isinstance(value, int):
            lines.append(f"#define {name} {value}")
        elif isinstance(value, RecordType):
            lines.append(c_struct(name, value))
        elif isinstance(value, np.ndarray):
            lines.append(
                f"constant {c_type(value.dtype)} {name}[] = {{{', '.join(map(str, value.ravel()))}}};"
            )
    return "\n".join(lines)


@cache
def decoding_prelude(sample_format: SampleFormat, tuning: Tuning) -> str:
    numbers = sample_format._asdict() | dataclasses.asdict(tuning)
    types = {
        "SAMPLE": c_type(sample_format.sample_type),
        "RESIDUAL": c_type(sample_format.residual_type),
        "COEFFICIENT": "long" if sample_format.extended_precision else "int",
    }
    defines = {name.upper(): int(value) for name, value in numbers.items()} | types
    prelude = [*(f"#define {name} {value}" for name, value in defines.items()), shared_definitions()]
    return "\n".join(prelude)
