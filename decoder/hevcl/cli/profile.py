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
    repeat: Annotated[int, typer.Option(min=1, metavar="N", help="Timed passes over the stream.")] = 1,
    json: options.JsonPath = None,
    html: options.HtmlPath = None,
    trace: Annotated[str | None, typer.Option(metavar="PATH", help="Write a trace for Perfetto.")] = None,
) -> None:
    """Time every stage and transfer, and name the bottleneck."""
    from hevcl import profiling
    from hevcl.cli.reporting import report_console, rereadable
    from hevcl.output.files import check_outputs
    from hevcl.profiling.terminal import print_profile

    with rereadable(source) as path:
        check_outputs((json, html, trace), source or path)
        result = profiling.profile(
            path,
            device=device,
            offload=offload,
            transfer=transfer,
            threads=threads,
            output=output,
            repeat=repeat,
        )
    # Files first, so that they are written even if the reader of the tables has gone.
    for target, write in ((json, result.write_json), (trace, result.write_trace), (html, result.write_html)):
        if target is not None:
            write(target)
    print_profile(report_console(json, html, trace), result)
    if result.run.damaged:
        raise typer.Exit(options.EXIT_DAMAGED)
