"""The HTML reports: one file each, with no script and nothing to fetch."""

from dataclasses import dataclass
from importlib import resources

import jinja2
from markupsafe import Markup

from hevcl.profiling import charts, tables
from hevcl.profiling.figures import Figures


@dataclass(frozen=True)
class _Chart:
    title: str
    svg: Markup
    note: str


def chart(title: str, svg: bytes, note: str = "") -> _Chart:
    text = svg.decode()  # matplotlib has escaped the words in it
    return _Chart(title, Markup(text[text.index("<svg") :]), note)


def profile_page(profile: Figures) -> str:
    whole = charts.close_up_window(profile)[0] == profile.run.start_ns
    rows = [
        [
            chart(
                "Load over the run", charts.load_chart(profile), "A full band is a resource that never rests."
            )
        ],
        [
            chart(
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
        [chart("Time a frame", charts.stage_chart(profile))],
        [tables.stage_table(profile)],
        [tables.resource_table(profile), tables.type_table(profile)],
        [tables.projection_table(profile)],
    ]
    diagnosis = profile.diagnosis
    summary = tables.profile_summary(profile)
    return render("profile", profile.run.source, summary, diagnosis.finding, diagnosis.advice, rows)


def render(command: str, source: str, summary: list[str], finding: str, advice: str, rows: list) -> str:
    text = (resources.files("hevcl.profiling") / "report.html").read_text("utf-8")
    template = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string(text)
    name = tables.file_name(source)
    return template.render(
        command=command, name=name, summary=summary, finding=finding, advice=advice, rows=rows
    )
