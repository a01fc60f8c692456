"""Reports on a terminal. Everything goes through `Text`, so no name is read as markup."""

from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from hevcl.output.files import printable
from hevcl.reports.tables import Report, Table


def _text(words: str, style: str = "") -> Text:
    return Text(printable(words), style)


def print_table(console: Console, table: Table) -> None:
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, name in enumerate(table.columns):
        drawn.add_column(
            _text(name), justify="left" if index < table.text_columns else "right", overflow="fold"
        )
    for index, row in enumerate(table.rows):
        drawn.add_row(*map(_text, row), style="bold" if index == table.marked else None)
    if table.title:
        console.print(_text(table.title, "bold"))
    console.print(drawn)
    if table.note:
        console.print(_text(table.note, "dim"))


def print_reports(console: Console, reports: Iterable[Report], details: bool = False) -> None:
    """The answer comes first."""
    for index, report in enumerate(reports):
        console.print("\n" * (index > 0), end="")
        console.print(_text(report.name, "bold"))
        for words, style in ((report.finding, "bold"), (report.advice, "")):
            if words:
                console.print(_text(words, style))
        if report.summary:
            console.print("", *map(_text, report.summary), sep="\n")
        for table in [*report.tables, *(report.details if details else ())]:
            console.print()
            print_table(console, table)
