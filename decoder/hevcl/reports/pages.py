"""The HTML reports: one file each, with no script and nothing to fetch."""

from collections.abc import Sequence
from importlib import resources
from typing import Any

import jinja2
from markupsafe import Markup

from hevcl.output.files import printable
from hevcl.reports.tables import Chart, Report

_NARROW_COLUMNS = 4  # such tables share a row


def page(reports: Sequence[Report]) -> str:
    text = (resources.files("hevcl.reports") / "report.html").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True, finalize=_as_text)
    return environment.from_string(text).render(reports=[(report, _rows(report)) for report in reports])


def _as_text(value: Any) -> Any:
    return printable(value) if type(value) is str else value


def _rows(report: Report) -> list[list[Any]]:
    narrow = [table for table in report.details if len(table.columns) <= _NARROW_COLUMNS]
    wide = [table for table in report.details if table not in narrow]
    return [*([part] for part in (*report.tables, *map(_inline, report.charts()), *wide)), narrow]


def _inline(chart: Chart) -> dict[str, Any]:
    text = chart.svg.decode()  # matplotlib has escaped the words in it
    return {"title": chart.title, "svg": Markup(text[text.index("<svg") :]), "note": chart.note}
