"""`hevcl report`"""

from typing import Annotated

import typer

from hevcl.cli import options
from hevcl.errors import Error, InputError, UsageError

_GATE_HELP = "Fail if any rate in OTHER is lower than in SAVED by more than this."


def report(
    saved: Annotated[
        str, typer.Argument(metavar="SAVED.json", help="From profile, compare, bandwidth or check.")
    ],
    other: Annotated[
        str | None, typer.Argument(metavar="[OTHER.json]", help="One of the same kind, to set beside it.")
    ] = None,
    details: options.Details = False,
    html: options.HtmlPath = None,
    csv: options.CsvPath = None,
    fail_slower: Annotated[float | None, typer.Option(metavar="PERCENT", help=_GATE_HELP)] = None,
) -> None:
    """Draw a saved result again, or set two side by side."""
    from hevcl.cli.results import records_of, reports_of, show
    from hevcl.output.files import check_outputs
    from hevcl.reports.saved import MALFORMED, load
    from hevcl.reports.side_by_side import SideBySide

    if fail_slower is not None and other is None:
        raise UsageError("--fail-slower needs two files: the earlier result, and the one to judge")
    if fail_slower is not None and not 0 <= fail_slower < 100:
        raise UsageError(f"--fail-slower must be from 0 to below 100, not {fail_slower:g}")
    for source in (saved, other):
        check_outputs((html, csv), source)
    first = load(saved)
    both = None if other is None else SideBySide((saved, other), first, load(other))
    try:
        reports, records = (
            ([both.report()], both.records()) if both else (reports_of(first), records_of(first))
        )
        show(reports, records, html=html, csv=csv, details=details)
    except MALFORMED as error:
        raise InputError(
            f"{saved if other is None else f'{saved} or {other}'} has impossible figures: {error}"
        ) from error
    if both and fail_slower is not None and (failure := both.failure(fail_slower)):
        raise Error(failure)
