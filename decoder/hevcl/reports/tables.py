"""What every report is made of, as plain text. The terminal and the pages both show these."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

NOISY = 0.25  # a spread that is worth a word


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: list[list[str]]
    note: str = ""
    text_columns: int = 1  # the first ones; the rest are figures
    marked: int | None = None  # the row to look at


@dataclass(frozen=True)
class Chart:
    title: str
    svg: bytes
    note: str = ""


@dataclass(frozen=True)
class Report:
    command: str
    name: str
    summary: list[str]
    finding: str
    advice: str
    tables: list[Table]  # that the finding rests on
    details: Sequence[Table] = ()  # a terminal shows these only on request
    charts: Callable[[], list[Chart]] = list  # only a page draws them, as matplotlib is slow to import
