"""`hevcl profile`"""

from typing import Annotated

import typer

from hevcl.cli import options


def profile(
    source: options.SourceOrSample = None,
    device: options.Device = "auto",
    offload: options.Offload = "all",
    transfer: options.Transfer = "auto",
    threads: options.Threads = None,
    output: Annotated[
        str, typer.Option(metavar="PLACE", help="Where frames end up: host or device.")
    ] = "host",
    repeat: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Timed passes over the stream; by default, a second of them."),
    ] = None,
    frames: options.Frames = None,
    bus: Annotated[float | None, typer.Option(metavar="GBPS", help=options.BUS_HELP)] = None,
    kernels: options.Kernels = None,
    details: options.Details = False,
    json: options.JsonPath = None,
    html: options.HtmlPath = None,
    csv: options.CsvPath = None,
    trace: Annotated[str | None, typer.Option(metavar="PATH", help="Write a trace for Perfetto.")] = None,
) -> None:
    """Time every stage and transfer, and name the bottleneck."""
    from hevcl.cli.reporting import STUDY_SAMPLE, rereadable
    from hevcl.cli.results import records_of, reports_of, show
    from hevcl.output.files import check_outputs
    from hevcl.study import profiling

    with rereadable(source, STUDY_SAMPLE) as path:
        check_outputs((json, html, csv, trace), source or path)
        result = profiling.profile(
            path,
            device=device,
            offload=offload,
            transfer=transfer,
            threads=threads,
            output=output,
            repeat=repeat,
            frames=frames,
            bus=bus,
            kernels=kernels,
            trace=trace is not None,
        )
    for target, write in ((json, result.write_json), (trace, result.write_trace)):
        if target is not None:
            write(target)
    show(reports_of(result), records_of(result), json, trace, html=html, csv=csv, details=details)
    if result.run.damaged:
        raise typer.Exit(options.EXIT_DAMAGED)
