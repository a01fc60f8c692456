"""The result of running one stream under several settings, and its files."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from hevcl.analysis.figures import SCHEMA
from hevcl.errors import UsageError
from hevcl.output import files
from hevcl.output.files import PathLike
from hevcl.reports.comparison_report import comparison_report, comparison_summary, setting_records
from hevcl.reports.ranking import Ranking
from hevcl.reports.spreadsheet import csv_text
from hevcl.reports.verdict import remarks_on, verdict_of


def chart_format(path: PathLike) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in (".png", ".svg"):
        raise UsageError(f"a chart's name must end in .png or .svg: {path}")
    return suffix[1:]


@dataclass(frozen=True)
class Comparison(Ranking):
    @property
    def verdict(self) -> str:
        return verdict_of(self)

    def to_json(self) -> dict[str, Any]:
        """Plain data. Each of `runs` is a profile without its timeline, and with its repeats."""
        index = {id(entry): position for position, entry in enumerate(self.entries)}
        return {
            "schema": SCHEMA,
            "runs": [
                entry.profile.to_json(timeline=False)
                | {
                    "label": self.label(entry),
                    "device_label": entry.device,
                    "fps_repeats": list(entry.fps_repeats),
                    "frame_ms": entry.frame_ms,
                }
                for entry in self.entries
            ],
            "truth": asdict(self.truth),
            "identical": self.identical,
            "fastest": index[id(self.fastest)],
            "within_noise": [index[id(entry)] for entry in self.within_noise],
            "verdict": self.verdict,
            "remarks": remarks_on(self),
            "disturbed": bool(self.disturbed),
            "unavailable": [asdict(mode) for mode in self.unavailable],
            "model_checks": [asdict(check) for check in self.model_checks],
        }

    def write_json(self, path: PathLike) -> None:
        files.write(path, json.dumps(self.to_json(), indent=1) + "\n", self.source)

    def write_html(self, path: PathLike) -> None:
        """Write one self-contained page."""
        from hevcl.reports.pages import page

        files.write(path, page([comparison_report(self)]), self.source)

    def write_csv(self, path: PathLike) -> None:
        """Write a row for each setting."""
        files.write(path, csv_text(setting_records(self)), self.source)

    def write_chart(self, path: PathLike) -> None:
        """Write the stacked bars as PNG or SVG, by the name's ending."""
        from hevcl.reports.charts.bars import bar_chart

        files.write(path, bar_chart(self, chart_format(path), comparison_summary(self)[0]), self.source)
