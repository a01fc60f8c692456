"""The figures of one run, and their JSON."""

from dataclasses import asdict, dataclass, field
from typing import Any

from hevcl.analysis.advice import Remedy
from hevcl.analysis.diagnosis import Diagnosis
from hevcl.analysis.payoff import Payoff
from hevcl.analysis.projection import BusModel
from hevcl.analysis.provenance import Provenance
from hevcl.analysis.timeline import Run, Span, Timeline
from hevcl.analysis.utilisation import Hardware, Load, SlowPicture, StageFigures, wall_ns
from hevcl.errors import UsageError
from hevcl.stages import STAGES

SCHEMA = 1


def offload_name(stages: tuple[str, ...]) -> str:
    return "all" if len(stages) == len(STAGES) else ",".join(stages) or "none"


@dataclass(frozen=True)
class Figures:
    """What reports are made from. `Profile` adds the writing of them."""

    run: Run = field(repr=False)
    machine: Hardware = field(repr=False)
    stages: dict[str, StageFigures] = field(repr=False)
    load: Load
    diagnosis: Diagnosis
    model: BusModel | None = field(repr=False)  # None if nothing would cross a bus
    critical_path: dict[str, float] = field(default_factory=dict, repr=False)  # shares, the largest first
    remedies: tuple[Remedy, ...] = field(default=(), repr=False)
    payoff: Payoff | None = field(default=None, repr=False)
    unprofiled_fps: float | None = field(default=None, repr=False)  # of such a run with no clocks or events
    provenance: Provenance | None = field(default=None, repr=False)
    slowest_pictures: tuple[SlowPicture, ...] = field(default=(), repr=False)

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
        return self.run.fps

    @property
    def cpu_s_per_frame(self) -> float | None:
        return self.run.cpu_s_per_frame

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
        data: dict[str, Any] = {"schema": SCHEMA} | _run_json(self.run, timeline)
        return data | {
            "unprofiled_fps": self.unprofiled_fps,
            "stages": {name: asdict(figures) for name, figures in self.stages.items()},
            "slowest_pictures": [asdict(picture) for picture in self.slowest_pictures],
            "load": asdict(self.load),
            "disturbed": self.load.is_disturbed,
            "bottleneck": self.bottleneck,
            "diagnosis": asdict(self.diagnosis),
            "critical_path": self.critical_path,
            "remedies": [asdict(remedy) for remedy in self.remedies],
            "payoff": self.payoff and asdict(self.payoff),
            "projection": self.model and _model_json(self.model, self.run, timeline),
            "machine": asdict(self.machine),
            "provenance": self.provenance and asdict(self.provenance),
        }


def _model_json(model: BusModel, run: Run, timeline: bool) -> dict[str, Any]:
    names = "upload_bytes", "download_bytes", "other_ns", "waiting_ns"
    data = {
        "model": {name: getattr(model, name) for name in names},
        "break_even_gbps": model.break_even_gbps,
        "fps": model.projected_fps,
        "curve": [list(point) for point in model.curve],
        "crossover_gbps": model.crossover_gbps,
        "host_fps": model.host_fps,
    }
    if timeline and model.projector and model.projector.run.timeline is not run.timeline:
        data["run"] = _run_json(model.projector.run, timeline)
    return data


def _run_json(run: Run, timeline: bool) -> dict[str, Any]:
    names = "source device transfer output threads bus kernels frames damaged md5 fps cpu_ns copying_ns"
    data = {name: getattr(run, name) for name in names.split()}
    data |= {
        "offload": list(run.offload),
        "wall_s": wall_ns(run) / 1e9,
        "cpu_s_per_frame": run.cpu_s_per_frame,
    }
    if timeline:
        line = run.timeline
        data["timeline"] = {
            "start_ns": int(run.start_ns),
            "end_ns": int(run.end_ns),
            "threads": dict(line.threads),
            "picture_types": {str(picture): kind for picture, kind in line.picture_types.items()},
            "span_fields": list(Span._fields),
            "spans": [[span.stage, span.resource, *map(int, span[2:])] for span in line.spans],
            "tasks": list(map(list, line.tasks)),
            "reads": {str(number): {str(k): v for k, v in own.items()} for number, own in line.reads.items()},
            "limits": list(map(list, line.limits)),
            "pictures_a_pass": line.pictures_a_pass,
            "untimed": line.untimed,
        }
    return data
