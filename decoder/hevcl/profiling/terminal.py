"""Reports on a terminal. Everything goes through `Text`, so no name is read as markup."""

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from hevcl.profiling import tables
from hevcl.profiling.comparison import Comparison
from hevcl.profiling.comparison_tables import comparison_summary, comparison_tables
from hevcl.profiling.result import Profile


def print_table(console: Console, table: tables.Table) -> None:
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, name in enumerate(table.columns):
        drawn.add_column(
            Text(name), justify="left" if index < table.text_columns else "right", overflow="fold"
        )
    for index, row in enumerate(table.rows):
        drawn.add_row(*map(Text, row), style="bold" if index == table.marked else None)
    console.print(Text(table.title, "bold"), drawn)
    if table.note:
        console.print(Text(table.note, "dim"))


def print_profile(console: Console, profile: Profile) -> None:
    makers = (tables.stage_table, tables.type_table, tables.resource_table, tables.projection_table)
    shown = [table for make in makers if (table := make(profile))]
    _print_report(console, profile.run.source, tables.profile_summary(profile), shown)
    console.print(Text.assemble((profile.diagnosis.finding, "bold"), " ", profile.diagnosis.advice))


def print_comparison(console: Console, comparison: Comparison) -> None:
    summary = comparison_summary(comparison)
    _print_report(console, comparison.source, summary, comparison_tables(comparison))
    console.print(Text(comparison.verdict, "bold"))


def _print_report(console: Console, source: str, summary: list[str], shown: list[tables.Table]) -> None:
    console.print(Text(tables.file_name(source), "bold"))
    console.print(Text("\n".join(summary) + "\n"))
    for table in shown:
        print_table(console, table)
        console.print()
