"""The HTML reports: one file each, with no script and nothing to fetch."""

from dataclasses import dataclass
from importlib import resources

import jinja2
from markupsafe import Markup

from hevcl.profiling import charts, tables
from hevcl.profiling.comparison import Comparison
from hevcl.profiling.result import Profile


@dataclass(frozen=True)
class _Chart:
    title: str
    svg: Markup
    note: str


def _chart(title: str, svg: bytes, note: str = "") -> _Chart:
    text = svg.decode()  # matplotlib has escaped the words in it
    return _Chart(title, Markup(text[text.index("<svg") :]), note)


def profile_page(profile: Profile) -> str:
    whole = charts.close_up_window(profile)[0] == profile.run.start_ns
    rows = [
        [
            _chart(
                "Load over the run", charts.load_chart(profile), "A full band is a resource that never rests."
            )
        ],
        [
            _chart(
                "Timeline",
                charts.timeline_chart(profile),
                "A row is a thread or a queue."
                + (
                    ""
                    if whole
                    else " This is the stretch between the dashed lines above; --trace has it all."
                ),
            )
        ],
        [_chart("Time a frame", charts.stage_chart(profile))],
        [tables.stage_table(profile)],
        [tables.resource_table(profile), tables.type_table(profile)],
        [tables.projection_table(profile)],
    ]
    diagnosis = profile.diagnosis
    summary = tables.profile_summary(profile)
    return _render("profile", profile.run.source, summary, diagnosis.finding, diagnosis.advice, rows)


def comparison_page(comparison: Comparison) -> str:
    note = "The three overlap, so a bar can be longer than the wall time of a frame."
    shown = tables.comparison_tables(comparison)
    rows = [
        [_chart("Where a frame's time goes", charts.comparison_chart(comparison), note)],
        *([table] for table in shown if len(table.columns) > 4),
        [table for table in shown if len(table.columns) <= 4],
    ]
    return _render(
        "compare", comparison.source, tables.comparison_summary(comparison), comparison.verdict, "", rows
    )


def _render(command: str, source: str, summary: list[str], finding: str, advice: str, rows: list) -> str:
    text = (resources.files("hevcl.profiling") / "report.html").read_text("utf-8")
    template = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string(text)
    name = tables.file_name(source)
    return template.render(
        command=command, name=name, summary=summary, finding=finding, advice=advice, rows=rows
    )
