"""Shows a result, fresh or saved, on the terminal and in files."""

from dataclasses import asdict

from hevcl.cli.reporting import report_console
from hevcl.output.files import write
from hevcl.reports.bandwidth_report import Bandwidth, bandwidth_report
from hevcl.reports.comparison_report import comparison_report, setting_records, study_report
from hevcl.reports.exactness import Exactness
from hevcl.reports.profile import Profile
from hevcl.reports.profile_report import profile_report
from hevcl.reports.saved import Saved
from hevcl.reports.spreadsheet import Records, csv_text, stage_records
from hevcl.reports.tables import Report
from hevcl.reports.terminal import print_reports


def reports_of(saved: Saved) -> list[Report]:
    if isinstance(saved, Profile):
        return [profile_report(saved)]
    if isinstance(saved, Bandwidth):
        return [bandwidth_report(saved)]
    if isinstance(saved, Exactness):
        return [saved.report()]
    return [*map(comparison_report, saved), *([study_report(saved)] if len(saved) > 1 else [])]


def records_of(saved: Saved) -> Records:
    if isinstance(saved, Profile):
        return stage_records(saved)
    if isinstance(saved, Bandwidth):
        return [{"device": saved.device} | asdict(rate) for rate in saved.every_rate()]
    if isinstance(saved, Exactness):
        return [asdict(decode) for decode in saved.decodes]
    return [record for comparison in saved for record in setting_records(comparison)]


def show(
    reports: list[Report],
    records: Records,
    *written: str | None,
    html: str | None,
    csv: str | None,
    details: bool = False,
) -> None:
    """Files come first, so that they are written even if the reader of the tables has gone."""
    if csv is not None:
        write(csv, csv_text(records))
    if html is not None:
        from hevcl.reports.pages import page

        # What sums several up comes last on a terminal, and first on a page.
        write(html, page([reports[-1], *reports[:-1]]))
    print_reports(report_console(*written, html, csv), reports, details)
