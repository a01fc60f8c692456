"""The result of running one stream under several settings, and its files."""

import json
from dataclasses import dataclass
from pathlib import Path

from hevcl.errors import UsageError
from hevcl.output import files
from hevcl.output.files import PathLike
from hevcl.profiling.comparison_report import comparison_report, comparison_summary, setting_records
from hevcl.profiling.ranking import Ranking
from hevcl.profiling.spreadsheet import csv_text


def chart_format(path: PathLike) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in (".png", ".svg"):
        raise UsageError(f"a chart's name must end in .png or .svg: {path}")
    return suffix[1:]


@dataclass(frozen=True)
class Comparison(Ranking):
    def write_json(self, path: PathLike) -> None:
        files.write(path, json.dumps(self.to_json(), indent=1) + "\n", self.source)

    def write_html(self, path: PathLike) -> None:
        """Write one self-contained page."""
        from hevcl.profiling.pages import page

        files.write(path, page([comparison_report(self)]), self.source)

    def write_csv(self, path: PathLike) -> None:
        """Write a row for each setting."""
        files.write(path, csv_text(setting_records(self)), self.source)

    def write_chart(self, path: PathLike) -> None:
        """Write the stacked bars as PNG or SVG, by the name's ending."""
        from hevcl.profiling.charts.bars import bar_chart

        files.write(path, bar_chart(self, chart_format(path), comparison_summary(self)[0]), self.source)
