"""Reads saved results of any release. Their figures are taken as they stand, and not worked out again."""

import dataclasses
import json
import math
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from hevcl.analysis.figures import SCHEMA
from hevcl.analysis.projection import BusModel, Projector
from hevcl.analysis.timeline import Run, Timeline
from hevcl.analysis.utilisation import Hardware
from hevcl.errors import InputError
from hevcl.output.files import PathLike
from hevcl.reports.bandwidth_report import Bandwidth
from hevcl.reports.comparison import Comparison
from hevcl.reports.exactness import Exactness
from hevcl.reports.profile import Profile
from hevcl.reports.ranking import Entry, ModelCheck, Truth, Unavailable

Measured = Profile | list[Comparison] | Bandwidth
Saved = Measured | Exactness
MALFORMED = (
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
    msgspec.ValidationError,
)

Kind = TypeVar("Kind")


def load(path: PathLike) -> Saved:
    try:
        data = json.loads(Path(path).read_bytes(), parse_float=_finite, parse_constant=_finite)
        if data["schema"] != SCHEMA:
            raise InputError(f"{path} has schema {data['schema']!r}, and this version reads {SCHEMA}")
        if "decodes" in data:
            return _typed(Exactness, data)
        if "transfers" in data:
            return _typed(Bandwidth, data)
        if "runs" in data or "comparisons" in data:
            return [_comparison(each) for each in data.get("comparisons") or [data]]
        return _profile(data, data["timeline"])
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except MALFORMED as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(
            f"{path} is no saved profile with its timeline, comparison, bandwidth or check: {cause}"
        ) from error


def load_profile(path: PathLike) -> Profile:
    """Reopen what `Profile.write_json` or `hevcl profile --json` wrote."""
    if not isinstance(saved := load(path), Profile):
        raise InputError(f"{path} is not a profile with its timeline")
    return saved


def _run(data: dict[str, Any], timeline: dict[str, Any] | None) -> Run:
    times = timeline or {"start_ns": 0, "end_ns": round(data["wall_s"] * 1e9)}
    run = _typed(Run, data | {"start_ns": times["start_ns"], "end_ns": times["end_ns"], "timeline": {}})
    if run.frames < 1 or run.end_ns <= run.start_ns:
        raise ValueError("it has no frames, or took no time")
    return dataclasses.replace(run, timeline=_typed(Timeline, timeline or {}))


def _profile(data: dict[str, Any], timeline: dict[str, Any] | None) -> Profile:
    run, machine, model = _run(data, timeline), _typed(Hardware, data["machine"]), None
    if projection := data["projection"]:
        model = _typed(BusModel, projection | projection["model"] | {"projected_fps": projection["fps"]})
        copying = _run(projection["run"], projection["run"]["timeline"]) if projection.get("run") else run
        if copying.timeline.tasks:
            model = dataclasses.replace(model, projector=Projector(copying, machine))
    made = {"run": run, "machine": machine, "model": model}
    return _typed(Profile, data | made)


def _comparison(data: dict[str, Any]) -> Comparison:
    entries = tuple(
        _typed(
            Entry,
            {
                "device": run.get("device_label", run["device"]),
                "profile": _profile(run, None),
                "fps_repeats": run["fps_repeats"],
            },
        )
        for run in data["runs"]
    )
    if min(min(entry.fps_repeats) for entry in entries) <= 0:
        raise ValueError("a frame rate is not above 0")
    if "truth" in data:
        truth = _typed(Truth, data["truth"])
    else:  # the first release ran the host only on request, and then first
        first = entries[0].profile.run
        truth = Truth(first.md5, "the first setting" if first.offload else "the host")
    unavailable = _typed(tuple[Unavailable, ...], data["unavailable"])
    return Comparison(entries, unavailable, truth, _typed(tuple[ModelCheck, ...], data["model_checks"]))


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:40]} is no finite number")
    return number


def _typed(kind: type[Kind], value: Any) -> Kind:
    """JSON's value as this type, which it must fit. Fields that it lacks have their defaults."""
    return msgspec.convert(value, kind, str_keys=True)
