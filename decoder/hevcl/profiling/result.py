"""The profile of one run, and its files."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from hevcl.errors import InputError
from hevcl.output import files
from hevcl.output.files import PathLike
from hevcl.profiling.analysis import Machine, measure_load, stage_figures
from hevcl.profiling.diagnosis import diagnose
from hevcl.profiling.figures import SCHEMA, Figures
from hevcl.profiling.model import fit, traffic_of
from hevcl.profiling.timeline import Run, Span, Timeline
from hevcl.profiling.trace import chrome_trace


@dataclass(frozen=True)
class Profile(Figures):
    """Where the time of a decode went. `run` has the settings, and `timeline` every span."""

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
