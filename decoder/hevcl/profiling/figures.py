"""The figures of one run, and their JSON."""

from dataclasses import asdict, dataclass, field
from typing import Any

from hevcl.errors import UsageError
from hevcl.profiling.analysis import Load, Machine, StageFigures, wall_ns
from hevcl.profiling.diagnosis import Diagnosis
from hevcl.profiling.model import BusModel
from hevcl.profiling.timeline import Run, Span, Timeline
from hevcl.stages import STAGES

SCHEMA = 1


def offload_name(stages: tuple[str, ...]) -> str:
    return "all" if len(stages) == len(STAGES) else ",".join(stages) or "none"


@dataclass(frozen=True)
class Figures:
    """What reports are made from. `Profile` adds the writing of them."""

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
