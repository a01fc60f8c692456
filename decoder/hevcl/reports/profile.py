"""The profile of one run, and its files."""

import json
from dataclasses import dataclass, field, replace

from hevcl.analysis.diagnosis import diagnose
from hevcl.analysis.figures import Figures
from hevcl.analysis.projection import Projector
from hevcl.analysis.timeline import Run
from hevcl.analysis.utilisation import Hardware, measure_load, slowest_pictures, stage_figures
from hevcl.output import files
from hevcl.output.files import PathLike
from hevcl.reports.spreadsheet import csv_text, stage_records
from hevcl.reports.trace import chrome_trace


@dataclass(frozen=True)
class Profile(Figures):
    """Where the time of a decode went. `run` has the settings, and `timeline` every span."""

    traced: Run | None = field(default=None, compare=False, repr=False)  # a further run, with every event

    def write_json(self, path: PathLike) -> None:
        files.write(path, json.dumps(self.to_json()) + "\n", self.run.source)

    def write_trace(self, path: PathLike) -> None:
        """Write Chrome's trace format, which Perfetto opens."""
        files.write(path, json.dumps(chrome_trace(self.traced or self.run)) + "\n", self.run.source)

    def write_html(self, path: PathLike) -> None:
        """Write one self-contained page."""
        from hevcl.reports.pages import page
        from hevcl.reports.profile_report import profile_report

        files.write(path, page([profile_report(self)]), self.run.source)

    def write_csv(self, path: PathLike) -> None:
        """Write a row for each stage."""
        files.write(path, csv_text(stage_records(self)), self.run.source)


def analyse(run: Run, machine: Hardware, projector: Projector | None = None) -> Profile:
    """All that one run tells. Advice, the payoff and the model of a bus take further runs."""
    load, path = measure_load(run, machine), projector.critical_path if projector else {}
    stages, diagnosis = stage_figures(run, machine), diagnose(run, load, machine, path)
    run, slowest = replace(run, runtime=None), slowest_pictures(run)
    return Profile(run, machine, stages, load, diagnosis, None, critical_path=path, slowest_pictures=slowest)
