"""The profile of one run, and its JSON."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from hevcl.errors import InputError, UsageError
from hevcl.profiling import files
from hevcl.profiling.analysis import Load, Machine, StageFigures, measure_load, stage_figures, wall_ns
from hevcl.profiling.diagnosis import Diagnosis, diagnose
from hevcl.profiling.files import PathLike
from hevcl.profiling.model import BusModel, fit, traffic_of
from hevcl.profiling.timeline import Run, Span, Timeline
from hevcl.profiling.trace import chrome_trace

SCHEMA = 1


@dataclass(frozen=True)
class Profile:
    """Where the time of a decode went. `run` has the settings, and `timeline` every span."""

    run: Run = field(repr=False)
    machine: Machine = field(repr=False)
    stages: dict[str, StageFigures] = field(repr=False)
    load: Load
    diagnosis: Diagnosis
    model: BusModel | None = field(repr=False)  # None if nothing would cross a bus

    @property
    def timeline(self) -> Timeline:
        return self.run.timeline

    @property
    def frames(self) -> int:
        return self.run.frames

    @property
    def wall_s(self) -> float:
        return wall_ns(self.run) / 1e9

    @property
    def fps(self) -> float:
        return self.run.frames / self.wall_s

    @property
    def bottleneck(self) -> str:
        """A stage's name. `diagnosis` says whether it really saturated anything."""
        return self.diagnosis.stage

    def predict_fps(self, upload_gbps: float, download_gbps: float) -> float:
        """The frame rate that the model expects over another bus; `math.inf` is shared memory."""
        if self.model is None:
            raise UsageError("nothing crosses a bus in this run, so there is no model of one")
        return self.model.predict_fps(upload_gbps, download_gbps)

    def to_json(self, *, timeline: bool = True) -> dict[str, Any]:
        """Plain data. `load_profile` needs the timeline, which is most of it."""
        run, model = self.run, self.model
        data: dict[str, Any] = {
            "schema": SCHEMA,
            "source": run.source,
            "device": run.device,
            "offload": list(run.offload),
            "transfer": run.transfer,
            "output": run.output,
            "threads": run.threads,
            "frames": run.frames,
            "damaged": run.damaged,
            "md5": run.md5,
            "wall_s": self.wall_s,
            "fps": self.fps,
            "stages": {name: asdict(figures) for name, figures in self.stages.items()},
            "load": asdict(self.load),
            "bottleneck": self.bottleneck,
            "diagnosis": asdict(self.diagnosis),
            "projection": model
            and {
                "model": asdict(model),
                "break_even_gbps": model.break_even_gbps,
                "fps": model.projected_fps,
            },
            "machine": asdict(self.machine),
        }
        if timeline:
            data["timeline"] = {
                "start_ns": int(run.start_ns),
                "end_ns": int(run.end_ns),
                "threads": dict(self.timeline.threads),
                "picture_types": {
                    str(picture): kind for picture, kind in self.timeline.picture_types.items()
                },
                "span_fields": list(Span._fields),
                "spans": [[span.stage, span.resource, *map(int, span[2:])] for span in self.timeline.spans],
            }
        return data

    def write_json(self, path: PathLike) -> None:
        files.write(path, json.dumps(self.to_json()) + "\n", self.run.source)

    def write_trace(self, path: PathLike) -> None:
        """Write Chrome's trace format, which Perfetto opens."""
        files.write(path, json.dumps(chrome_trace(self.run)) + "\n", self.run.source)

    def write_html(self, path: PathLike) -> None:
        """Write one self-contained page."""
        from hevcl.profiling.pages import profile_page

        files.write(path, profile_page(self), self.run.source)


def analyse(run: Run, machine: Machine, traffic: tuple[float, float] | None = None) -> Profile:
    """`traffic` is what a frame would upload and download over a bus, if not what this run copied."""
    load = measure_load(run, machine)
    model = fit(run, load, traffic or traffic_of(run))
    stages, diagnosis = stage_figures(run, machine), diagnose(run, load, machine)
    return Profile(replace(run, runtime=None), machine, stages, load, diagnosis, model)


def load_profile(path: PathLike) -> Profile:
    """Reopen what `Profile.write_json` or `hevcl profile --json` wrote."""
    try:
        data = json.loads(Path(path).read_bytes())
        if data["schema"] != SCHEMA:
            raise InputError(f"{path} has schema {data['schema']!r}, and this version reads {SCHEMA}")
        saved = data["timeline"]
        types = {int(picture): kind for picture, kind in saved["picture_types"].items()}
        copied = ("source", "device", "transfer", "output", "threads", "frames", "md5", "damaged")
        run = Run(
            **{key: data[key] for key in copied},
            offload=tuple(data["offload"]),
            start_ns=saved["start_ns"],
            end_ns=saved["end_ns"],
            timeline=Timeline([Span(*span) for span in saved["spans"]], types, saved["threads"]),
        )
        model = data["projection"] and data["projection"]["model"]
        traffic = model and (model["upload_bytes"], model["download_bytes"])
        return analyse(run, Machine(**data["machine"]), traffic)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is not a profile with its timeline") from error
