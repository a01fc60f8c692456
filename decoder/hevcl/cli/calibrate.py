"""`hevcl calibrate`"""

from hevcl.cli import options
from hevcl.errors import Error


def calibrate(device: options.Device = "auto", json: options.JsonPath = None) -> None:
    """Measure what decoding costs here, for `predict` and for the choice of placement."""
    from hevcl.cli.reporting import report_console
    from hevcl.model.known import kept_machine
    from hevcl.output.files import check_outputs
    from hevcl.reports.prediction_report import machine_report
    from hevcl.reports.terminal import print_reports
    from hevcl.study import calibration

    check_outputs([json], None)
    machine = calibration.calibrate(device)
    if machine.disturbed:
        raise Error("other processes, or a quota, held the cores, so nothing is kept; try on an idle machine")
    if json is not None:
        machine.write_json(json)
    print_reports(report_console(json), [machine_report(machine, machine == kept_machine())])
