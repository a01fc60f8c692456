"""A folder with a user's own kernels and their tuning."""

import dataclasses
import hashlib
import os
import re
import tomllib
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

from hevcl.errors import InputError, OutputError, UsageError
from hevcl.opencl.sources import SourceFile, shipped
from hevcl.plan.layout import SampleFormat
from hevcl.stages.device.prelude import FILES, decoding_prelude, shared_definitions
from hevcl.stages.device.tuning import TUNINGS, IntraSchedule, Tuning

_TUNING_FILE, _LARGEST_VALUE = "tuning.toml", 1024
# The engine's launches depend on these, or do not provide for another value.
_FIXED = ("on_cpu", "intra_schedule", "transform_uses_local", "rgb_lanes")
# PoCL 3 crashes on the inter kernel with more than one lane, and a CPU's intra schedule takes just one.
_FIXED_ON_A_CPU = ("inter_lanes", "intra_lanes")
_DEVICES = {"cpu": "a CPU", "gpu": "a GPU that is not NVIDIA's", "nvidia": "NVIDIA's GPUs"}


@dataclasses.dataclass(frozen=True)
class OwnKernels:
    name: str  # of the folder
    files: tuple[SourceFile, ...]
    tunings: dict[str, Tuning]  # see TUNINGS


@cache
def plan_layout() -> str:
    """Names all that a kernel relies on: the plan's records, the tables, and each kernel's arguments."""
    text = "".join(shipped(name).text for name in FILES)
    signatures = " ".join(re.findall(r"^kernel [^{]*", text, re.MULTILINE)).split()
    return hashlib.sha256(repr([shared_definitions(), signatures]).encode()).hexdigest()[:12]


def export_folder(path: str) -> None:
    """It overwrites nothing, as a file there may hold a day's work."""
    prelude = decoding_prelude(SampleFormat(1, 8, 8, False), TUNINGS["nvidia"])
    texts = dict(map(shipped, FILES)) | {
        _TUNING_FILE: _tuning_text(),
        "README.md": (resources.files("hevcl.kernels") / "README.md").read_text("utf-8"),
        "prelude.h": f"// To read only: the prelude for 8-bit 4:2:0 on NVIDIA's GPUs.\n{prelude}\n",
    }
    if taken := [name for name in texts if os.path.lexists(Path(path, name))]:
        raise OutputError(f"{path} already has {taken[0]}; export to a new folder")
    try:
        Path(path).mkdir(parents=True, exist_ok=True)
        for name, text in texts.items():
            Path(path, name).write_text(text, "utf-8")
    except OSError as error:
        raise OutputError(f"cannot write {error.filename or path}: {error.strerror}") from error


def read_folder(path: str | os.PathLike[str]) -> OwnKernels:
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"kernels must be the path of a folder, not {path!r}")
    place = Path(path, _TUNING_FILE)
    try:
        stated = tomllib.loads(_text(place))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{place}: {error}") from error
    if (layout := stated.pop("plan_layout", "unknown")) != plan_layout():
        raise InputError(
            f"{path}: its kernels are for plan layout {layout}, and this hevcl has {plan_layout()}; "
            "export them again, and carry your changes over"
        )
    tunings = TUNINGS | {kind: _tuning(place, kind, values) for kind, values in stated.items()}
    files = tuple(SourceFile(name, _text(Path(path, name))) for name in FILES)
    return OwnKernels(os.fspath(path), files, tunings)


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", "replace")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; see `hevcl kernels export`") from error


def _adjustable(kind: str) -> dict[str, Any]:
    has_waves = TUNINGS[kind].intra_schedule == IntraSchedule.BY_WAVE
    fixed = _FIXED + _FIXED_ON_A_CPU * (kind == "cpu") + ("intra_teams", "intra_uses_local") * (not has_waves)
    return {name: value for name, value in dataclasses.asdict(TUNINGS[kind]).items() if name not in fixed}


def _tuning_text() -> str:
    lines = ["# README.md explains these.", f'plan_layout = "{plan_layout()}"']
    for kind, devices in _DEVICES.items():
        lines += ["", f"[{kind}]  # for {devices}"]
        lines += [f"{name} = {str(value).lower()}" for name, value in _adjustable(kind).items()]
    return "\n".join(lines) + "\n"


def _tuning(place: Path, kind: str, values: Any) -> Tuning:
    if kind not in TUNINGS or not isinstance(values, dict):
        raise InputError(f"{place}: {kind} is none of the sections {', '.join(TUNINGS)}")
    known = _adjustable(kind)
    for name, value in values.items():
        if name not in known:
            raise InputError(f"{place}: [{kind}] has no setting {name}")
        is_flag = isinstance(known[name], bool)
        if type(value) is not type(known[name]) or not (is_flag or 1 <= value <= _LARGEST_VALUE):
            wanted = "true or false" if is_flag else f"a whole number from 1 to {_LARGEST_VALUE}"
            raise InputError(f"{place}: {name} must be {wanted}, not {value!r}")
    return dataclasses.replace(TUNINGS[kind], **values)
