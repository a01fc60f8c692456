"""`hevcl predict`"""

import json as jsonlib
from typing import Annotated

import typer

from hevcl.cli import options

_MACHINE_HELP = (
    "A file from `hevcl calibrate --json`, or a shipped machine, such as h100; by default this one."
)


def predict(
    source: options.SourceOrSample = None,
    machine: Annotated[str | None, typer.Option(metavar="FILE|NAME", help=_MACHINE_HELP)] = None,
    threads: options.Threads = None,
    bus: Annotated[
        float | None,
        typer.Option(metavar="GBPS", help="What if copies had this speed; inf is shared memory."),
    ] = None,
    transfer: options.Transfer = "auto",
    offload: Annotated[
        list[str] | None, typer.Option(metavar="STAGES", help="A further offload set. Repeatable.")
    ] = None,
    json: options.JsonPath = None,
) -> None:
    """Estimate each placement's frame rate on this machine or another, without decoding."""
    from hevcl.cli.reporting import STUDY_SAMPLE, report_console, rereadable
    from hevcl.output.files import check_outputs, write
    from hevcl.reports.prediction_report import prediction_report
    from hevcl.reports.terminal import print_reports
    from hevcl.study import prediction

    with rereadable(source, STUDY_SAMPLE) as path:
        for spared in source or path, machine:
            check_outputs([json], spared)
        result = prediction.predict(path, machine, threads, bus, transfer, offload=offload)
    if json is not None:
        write(json, jsonlib.dumps(result.to_json(), indent=1) + "\n")
    print_reports(report_console(json), [prediction_report(result)])
